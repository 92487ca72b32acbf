"""Every tag that can tell of a patient is marked, and the mark is sought in all that comes out."""

import base64
import io
import re
import shutil
import warnings
import zipfile
from pathlib import Path

import edfio
import nibabel
import numpy as np
import pydicom
import pytest
import wfdb
from pydicom.data import get_testdata_file
from typer.testing import CliRunner

import netsim
from algorithms.data import reading, writing
from algorithms.data.layout import Layout
from netsim import InputError
from netsim.cli import app
from netsim.deploy.sent_log import read_sent
from tests.deploy.owners import Owners

MARK, UID = "QZ" * 7, "1.2.7731902"
SIGNAL = np.random.default_rng(1).integers(-99, 99, (2, 600))


def dicom(path):
    data = pydicom.dcmread(get_testdata_file("CT_small.dcm", download=False))
    data.set_pixel_data(data.pixel_array[::4, ::4], "MONOCHROME2", 16)
    with warnings.catch_warnings(action="ignore"):  # a date that is no date makes pydicom talk
        for element in data.iterall():
            if element.VR in ("PN", "LO", "SH", "LT", "ST", "DA"):
                element.value = MARK
        data.StudyInstanceUID, data.SeriesInstanceUID = UID, f"{UID}.1"
        data.save_as(path)


def edf(path):
    signals = [edfio.EdfSignal(1.0 * own, 100, label=f"e{n}") for n, own in enumerate(SIGNAL)]
    patient = edfio.Patient(code=MARK, name=MARK, additional=[MARK, MARK])
    recording = edfio.Recording(hospital_administration_code=MARK, additional=[MARK] * 3)
    notes = [edfio.EdfAnnotation(0.5, None, MARK)]
    edfio.Edf(signals, patient=patient, recording=recording, annotations=notes).write(path)


def record(path):
    stated = {"fmt": ["16"] * 2, "adc_gain": [200.0] * 2, "baseline": [0, 0], "comments": [MARK]}
    names, folder = ["e0", "e1"], str(path.parent)
    wfdb.wrsamp(path.stem, 100, ["mV"] * 2, names, d_signal=SIGNAL.T, write_dir=folder, **stated)


def nifti(path):
    image = nibabel.Nifti1Image(SIGNAL.reshape(20, 20, 3).astype("i2"), np.eye(4))
    image.header["descrip"] = image.header["db_name"] = MARK
    image.to_filename(path)


KINDS = {
    "x.dcm": (dicom, {"patch": 2}),
    "x.edf": (edf, {"window": 4}),
    "x.hea": (record, {"window": 4}),
    "x.nii": (nifti, {"patch": 2}),
}


def is_marked(content):
    """In an archive too, and as NumPy stores text."""
    if zipfile.is_zipfile(file := io.BytesIO(content)):
        with zipfile.ZipFile(file) as archive:
            return any(is_marked(archive.read(name)) for name in archive.namelist())
    marks = (own.encode(code) for own in (MARK[:6], UID) for code in ("ascii", "utf-32-le"))
    return any(mark in content for mark in marks)


def marked_files(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix() for file in files if is_marked(file.read_bytes())}


@pytest.mark.parametrize("path", ["wards/*", {0: "wards/a", 1: "wards/b"}])
def test_a_result_has_a_hash_for_each_folder_and_no_name_from_within(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in (files := [tmp_path / "wards" / site / MARK / "x.npy" for site in "ab"]):
        file.parent.mkdir(parents=True)
        np.save(file, SIGNAL.T)
    scenario = {
        "topology": {"kind": "complete", "sites": 2},
        "data": {"kind": "file", "path": path},
        "algorithm": {"kind": "lean_ksvd", "atoms": 2, "sparsity": 1, "iterations": 1},
        "baselines": [],
    }
    before = netsim.run(scenario)
    assert MARK not in before.model_dump_json()
    np.save(files[1], -SIGNAL.T)
    after = netsim.run(scenario).data_hashes
    changed = [name for name, digest in before.data_hashes.items() if after[name] != digest]
    assert (len(after), changed) == (2, [str(tmp_path / "wards/b")])


def test_neither_a_warning_nor_a_sweep_names_a_file_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ward").mkdir()
    np.savetxt(f"ward/{MARK} 1.csv", SIGNAL.T, delimiter=",")
    np.savetxt(f"ward/{MARK} 2.csv", SIGNAL.T, delimiter=",", header="A title", comments="")
    Path(f"ward/{MARK} 3.doc").write_text("A letter")
    scenario = {
        "topology": {"kind": "complete", "sites": 2},
        "data": {"kind": "file", "path": "ward", "decimal": ".", "separator": ","},
        "algorithm": {"kind": "lean_ksvd", "atoms": 2, "sparsity": 1, "iterations": 1},
        "baselines": [],
    }
    said = " ".join(netsim.run(scenario, out="run").warnings)
    assert re.search(r"such as file 3 of \S*ward.*file 2 of \S*ward: skipped a title", said)
    netsim.sweep(scenario | {"sweep": {"trials": 1}}, out="sweep", jobs=1)
    assert (Path("sweep/sweep.json").exists(), Path("run/result.json").exists()) == (True, True)
    assert not marked_files(Path("run")) | marked_files(Path("sweep"))


@pytest.mark.parametrize("cell", [MARK, f"12 {MARK}", "1961-03-04", "4/3/61", "04.03.1961"])
def test_a_refusal_quotes_no_name_and_no_date(cell, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1.5,2\n" * 3 + f"{cell},3\n1,2\n")
    with pytest.raises(InputError, match=r"row 5, column 1 \(a\): its text is not a finite"):
        reading.read(tmp_path / "x.csv", Layout())


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_only_the_restored_file_tells_of_its_patient(name, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    (save, keys), ending = KINDS[name], Path(name).suffix
    for site in "ab":
        (tmp_path / site).mkdir()
        save(tmp_path / site / name)
    cut = " ".join(f"--{key} {size}" for key, size in keys.items())
    lines = [
        f"learn a b {cut} --atoms 4 --laps 1 --out run",
        "audit run/scenario.yaml --out audit",
        f"apply run a/{name} --task denoise --out denoised{ending}",
        "apply run b --task inpaint --drop 0.1 --out filled",
        f"apply run a/{name} --task denoise --lossy --out denoised.npy",
        "apply run b --task score --out scores.csv",
        "apply run b --task encode --out codes.npz",
        "apply run codes.npz --task decode --out decoded.npy",
    ]
    for line in lines:
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert (done.exit_code, is_marked(done.output_bytes)) == (0, False), line
    assert not is_marked(" ".join(str(own.message) for own in recwarn).encode())
    own = {f"a/{name}", f"b/{name}", f"denoised{ending}", f"filled/{name}"}
    assert marked_files(tmp_path) == own


@pytest.mark.parametrize(
    "name", [pytest.param(own, marks=[pytest.mark.slow] * (own != "x.dcm")) for own in KINDS]
)
def test_real_sites_send_and_store_nothing_of_their_patients(name, tmp_path):
    save, keys = KINDS[name]
    data = {"path": dict.fromkeys("ab", name), "sample_rate": 100, "units": "mV", **keys}
    method = {"kind": "relay_ksvd", "atoms": 4, "sparsity": 2, "iterations": 1, "batches": 2}
    owners = Owners(tmp_path, [["a", "b"]], {}, method, data=data, baselines=[])
    for site in "ab":
        save(tmp_path / site / name)
    owners.run_in_threads(no_privacy_guarantee=True)
    lines = [line for site in "ab" for line in read_sent(tmp_path / site / "out")]
    assert {"hello", "message"} <= {line["kind"] for line in lines}
    assert not any(is_marked(base64.b64decode(line["frame"])) for line in lines)
    assert marked_files(tmp_path) == {f"a/{name}", f"b/{name}"}


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", KINDS)
def test_no_damage_makes_a_message_quote_a_tag(name, count, tmp_path, recwarn, capfd):
    (save, keys), rng, messages = KINDS[name], np.random.default_rng(1), []
    save(file := tmp_path / name)
    whole = file.read_bytes()
    for place in rng.integers(min(len(whole), 300 if name != "x.dcm" else 6000), size=count):
        new, skipped = rng.bytes(rng.integers(3)) * rng.choice([1, 9]), rng.choice([0, 1, 2, 20])
        file.write_bytes(whole[:place] + new + whole[place + skipped :])
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        try:
            writing.write(reading.read(file, Layout.parse(keys)), tmp_path / "out" / name)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert [message for message in messages if name not in message] == []
    messages += [*capfd.readouterr(), *(str(own.message) for own in recwarn)]
    assert [message for message in messages if is_marked(message.encode())] == []


@pytest.mark.parametrize(
    ("text", "keys", "said"),
    [
        ("Patient: {0}\nx,y\n1.5,2\n3,4\n", {}, "skipped a title"),
        ("who,x,y\n{0},1,2\n{0}.,3,4\n", {"person": "who"}, "row 2 and the name in row 3"),
        ("who,x,y\n{0},1,2\n{0},3,4\n", {}, r"column 1 \(who\): this is not a number"),
        ("x,y\n1,2\n3,4\n5,{0}\n", {}, r"row 4, column 2 \(y\): its text is not a finite number"),
        ("{0},2\n3,4\n5,6\n", {}, "row 1, column 1: its text is not a number"),
    ],
)
def test_no_note_or_refusal_quotes_a_name_from_a_table(text, keys, said, tmp_path):
    (file := tmp_path / "x.csv").write_text(text.format(MARK))
    try:
        (message,) = reading.read(file, Layout.parse(keys)).notes
    except InputError as error:
        message = str(error)
    assert re.search(said, message)
    assert MARK not in message.replace(str(file), "")
