"""What restoring must leave alone, and what it must not pick or pass over in silence."""

import shutil
from pathlib import Path

import edfio
import h5py
import numpy as np
import pydicom
import pytest
import scipy.io
import soundfile
import tifffile
from PIL import Image
from pydicom.data import get_testdata_file

import netsim
from algorithms.data.preparation import Preparation
from algorithms.use.inputs import Reader
from netsim import InputError
from tests.algorithms.use.test_apply import PICTURE, WAVES, stored_run
from tests.algorithms.use.test_hospital_files import command

NOISE = np.random.default_rng(1).normal(size=(3, *PICTURE.shape))
SIGNALS = 0.1 * NOISE[:2].reshape(2, -1).T
CT = get_testdata_file("CT_small.dcm", download=False)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(netsim, "write_report", lambda *_: "page", raising=False)


def denoise(line):
    return command(f"apply cosine {line} --task denoise")


def test_two_inputs_are_not_restored_into_one_file():
    Path("in").mkdir()
    for name in ("in/a.png", "in/a.tif"):
        Image.fromarray(PICTURE).save(name)
    with pytest.raises(InputError, match=r"two of the inputs would be written as a\.png"):
        denoise("in --suffix png --out out")
    assert not Path("out").exists()


def test_a_file_is_not_named_as_gzipped_unless_it_is():
    np.save("x.npy", PICTURE)
    with pytest.raises(InputError, match=r"out\.npy\.gz can't be gzipped; write \.npy"):
        denoise("x.npy --out out.npy.gz")


def test_no_restored_value_becomes_the_mark_of_a_missing_one():
    values = np.where(PICTURE == 120, 121, PICTURE)
    values[0, 0] = 120
    Image.fromarray(values).save("x.png", transparency=120)
    Image.fromarray(np.dstack([values] * 3)).save("rgb.png", transparency=(120,) * 3)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=values).attrs["_FillValue"] = 120
    for name in ("x.png", "rgb.png", "x.h5"):
        denoise(f"{name} --noise 5 --out new_{name}")
    with h5py.File("new_x.h5") as file:
        for restored in (file["x"][()], Image.open("new_x.png"), Image.open("new_rgb.png")):
            assert np.argwhere((np.atleast_3d(restored) == 120).all(axis=2)).tolist() == [[0, 0]]


def test_a_scans_padding_stays_unless_it_is_masked():
    data = pydicom.dcmread(CT)
    pixels = data.pixel_array[::4, ::4].copy()
    pixels[padded := np.tri(32, k=-20, dtype=bool)] = data.PixelPaddingValue
    data.set_pixel_data(pixels, "MONOCHROME2", 16)
    data.save_as("x.dcm")
    denoise("x.dcm --noise 50 --out out.dcm")
    np.testing.assert_array_equal(pydicom.dcmread("out.dcm").pixel_array == -2000, padded)
    np.save("mask.npy", padded)
    command("apply cosine x.dcm --task inpaint --mask mask.npy --out filled.dcm")
    assert pydicom.dcmread("filled.dcm").pixel_array.min() > -2000


def test_the_event_codes_of_a_bdf_file_are_no_signal():
    codes = edfio.BdfSignal(np.arange(1920) % 50 // 48 * 7.0, 96, label="Status")
    edfio.Bdf([edfio.BdfSignal(SIGNALS[:, 0], 96, label="Fp1"), codes]).write("x.bdf")
    denoise("x.bdf --set window=16 --noise 1 --out out.bdf")
    lead, status = edfio.read_bdf("out.bdf").signals
    np.testing.assert_array_equal(status.digital, codes.digital)
    assert lead.data.std() < 0.05


@pytest.mark.parametrize("name", ["x.wav", "x.flac"])
@pytest.mark.parametrize("choice", ["columns=2", "ignore=1"])
def test_only_the_chosen_channel_of_a_sound_is_restored(name, choice):
    soundfile.write("x.wav", SIGNALS, 8000)
    denoise(f"x.wav --set window=16 --set {choice} --noise 1 --out new_{name}")
    (before, _), (after, _) = soundfile.read("x.wav"), soundfile.read(f"new_{name}")
    np.testing.assert_array_equal(after[:, 0], before[:, 0])
    assert after[:, 1].std() < 0.05


def test_the_number_of_a_tables_column_says_nothing_of_a_recordings_channels():
    np.savetxt("x.csv", SIGNALS, delimiter=",")
    stored_run(WAVES, "x.csv", window=16, ignore=[1])
    edfio.Edf([edfio.EdfSignal(own, 96) for own in SIGNALS.T]).write("x.edf")
    assert "Scored 240 windows" in command("apply run x.edf --task score --out s.npy")


@pytest.mark.parametrize("name", ["cube.npy", "cube.tif"])
def test_a_choice_of_a_pictures_channels_is_refused(name):
    np.save("cube.npy", NOISE.T)
    tifffile.imwrite("cube.tif", NOISE.T, photometric="rgb")
    with pytest.raises(InputError, match="can't pick among the channels of a picture"):
        denoise(f"{name} --set ignore=1 --lossy --out out.npy")


def test_the_pages_of_a_tiff_may_be_named_as_its_channels():
    tifffile.imwrite("cube.tif", cube := NOISE.reshape(16, 18, 20), photometric="minisblack")
    stored_run(WAVES, "cube.tif", patch=1, axes=["channel", "y", "x"], center=False)
    command("apply run cube.tif --task denoise --sparsity 6 --out out.tif")
    projected = np.einsum("ac,ad,dyx->cyx", WAVES, WAVES, cube)
    np.testing.assert_allclose(tifffile.imread("out.tif"), projected, atol=1e-6)


def test_a_quiet_channel_gets_none_of_the_noise_of_two_others():
    noisy = PICTURE + NOISE * np.array([1, 10, 40])[:, None, None]
    tifffile.imwrite("x.tif", noisy.astype("f4"), imagej=True, metadata={"axes": "CYX"})
    denoise("x.tif --out out.tif")
    assert ((tifffile.imread("out.tif") - PICTURE).std(axis=(1, 2)) < [1, 5, 20]).all()


def test_a_small_matrix_is_not_taken_for_the_long_signal_beside_it():
    scipy.io.savemat("x.mat", {"ecg": SIGNALS.ravel(), "beats": SIGNALS[:40]})
    with pytest.raises(InputError, match=r"holds ecg \(1, 3840\), beats \(40, 2\); name one"):
        denoise("x.mat --set window=16 --out out.mat")


def test_a_dataset_with_no_shape_is_no_rival_of_the_matrix():
    with h5py.File("x.h5", "w") as file:
        file["x"], file["nothing"] = PICTURE, h5py.Empty("f")
    assert "Denoised" in denoise("x.h5 --noise 0 --out out.h5")


def test_codes_of_a_transposed_array_are_decoded_as_it_was_stored():
    np.save("x.npy", columns := (NOISE[0, :, :6] @ WAVES).T)
    stored_run(WAVES, "x.npy", transpose=True)
    command("apply run x.npy --task encode --sparsity 6 --out codes.npz")
    command("apply run codes.npz --task decode --out out.npy")
    np.testing.assert_allclose(np.load("out.npy"), columns, atol=1e-9)


def test_dicom_is_known_by_any_name_and_a_file_of_no_format_is_not_passed_over():
    Path("in").mkdir()
    shutil.copy(CT, "in/a.img")
    Path("in/b.nrrd").write_bytes(b"NRRD0004\n\xff")
    assert "left out 1 of its files, such as in/b.nrrd" in denoise("in --noise 0 --out out")
    assert pydicom.dcmread("out/a.img").ImageType[0] == "DERIVED"
    with pytest.raises(InputError, match=r"b\.nrrd: .* of no format that is read"):
        denoise("in/b.nrrd --out out.npy")


def test_a_link_that_is_not_followed_is_not_passed_over():
    Path("in").mkdir()
    shutil.copy(CT, "in/a.dcm")
    Path("in/more").symlink_to(Path(CT).parent)
    assert "left out 1 of its files, such as in/more" in denoise("in --noise 0 --out out")
    Path("in/b.dcm").symlink_to("unfetched")
    with pytest.raises(InputError, match=r"b\.dcm: No such file"):
        denoise("in --noise 0 --out other")


def test_a_time_column_does_not_stand_in_for_the_signal_that_is_not_there():
    Path("x.csv").write_text("t,lead\n" + "".join(f"{t},{t % 5}\n" for t in range(200)))
    stored_run(WAVES, "x.csv", window=16, columns=["lead"])
    Path("t.csv").write_text("t\n" + "".join(f"{t}\n" for t in range(200)))
    with pytest.raises(InputError, match="lacks the run's column 'lead'"):
        command("apply run t.csv --task denoise --out out.csv")
    private = Reader(Preparation(window=16), 16, {}, keys={"columns": ["lead"]})  # no headings
    with pytest.raises(InputError, match="lacks the run's column 'lead'"):
        next(private.read(Path("t.csv")))


def test_a_quiet_lead_is_spared_where_a_window_holds_all_leads():
    clean = np.sin(np.arange(1920) * np.pi / 4)[:, None] + [0.05, 0] * np.sin(np.c_[:1920] / 3)
    np.save("x.npy", clean + SIGNALS * [0.02, 2])
    stored_run(np.kron(WAVES, np.eye(2)), "x.npy", window=16, together=True)
    command("apply run x.npy --task denoise --out out.npy")
    assert ((np.load("out.npy") - clean).std(axis=0) < [0.003, 0.15]).all()


@pytest.mark.parametrize("model", ["cosine", pytest.param("run", marks=pytest.mark.slow)])
def test_a_slice_with_no_values_stays_so_and_the_others_are_denoised(model):
    stack = PICTURE + 10 * NOISE
    stack[0] = np.nan
    np.save("x.npy", stack)
    if model == "run":
        command("learn x.npy --patch 4 --laps 1 --out run")
    said = command(f"apply {model} x.npy --task denoise --out out.npy")
    assert "1,920 of the values stay missing" in said
    empty, *others = np.load("out.npy") - PICTURE
    assert np.isnan(empty).all()
    assert np.std(others) < 5
