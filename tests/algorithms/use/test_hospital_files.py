"""From a scan or a recording to a restored file that its format's own library opens."""

import shutil
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pydicom
import pytest
import wfdb
from pydicom.data import get_testdata_file
from pydicom.uid import generate_uid
from typer.testing import CliRunner

from algorithms.data.files import Files
from algorithms.use.leads import filled_from_others
from netsim import InputError, Setting
from netsim.cli import app
from netsim.experiment.interfaces import Evaluation

QUICK = "--atoms 32 --center --laps 2 --set algorithm.batches=20 --out run"
ANATOMY = Path(nibabel.__file__).parent / "tests/data/anatomical.nii"
NAME, NUMBER = "Wergeland^Camilla", "HOSP-7731902"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def load(path, **keys):
    return Files.parse({"path": path, **keys}).load(Setting((0,), 1, Evaluation(holdout=0), [0]))


def series(folder, volume, slopes):
    """Saved as a scanner does: with no suffix, and in no order."""
    data = pydicom.dcmread(get_testdata_file("CT_small.dcm", download=False))
    data.PatientName, data.PatientID, data.SeriesInstanceUID = NAME, NUMBER, generate_uid()
    Path(folder).mkdir(parents=True)
    for name, z in enumerate(np.random.default_rng(1).permutation(len(volume))):
        data.ImagePositionPatient, data.RescaleSlope = [0, 0, 2 * z - 5], slopes[z]
        data.set_pixel_data(volume[z].astype("i2"), "MONOCHROME2", 16)
        data.save_as(f"{folder}/IM{name}")


def slices(folder):
    found = map(pydicom.dcmread, Path(folder).iterdir())
    return sorted(found, key=lambda data: data.ImagePositionPatient[2])


def hounsfield(folder):
    return np.array([pydicom.pixels.apply_rescale(own.pixel_array, own) for own in slices(folder)])


@pytest.mark.parametrize("slopes", [[2] * 4, [1, 2, 0.5, 4]])
def test_a_series_is_one_volume_in_its_own_units(slopes):
    series("ct/a", np.arange(4 * 2 * 3).reshape(4, 2, 3), slopes)
    data = load("ct", patch=[4, 2, 3])
    np.testing.assert_array_equal(data.local[0], hounsfield("ct/a").reshape(1, -1))
    assert (data.groups(0).tolist(), len(data.files)) == ([0], 4)


def test_a_series_with_a_copied_slice_is_no_volume():
    series("ct", np.zeros((3, 8, 8)), [1, 1, 1])
    Path("ct/IM0 copy").write_bytes(Path("ct/IM0").read_bytes())
    with pytest.raises(InputError, match="ct has 2 slices at one place and 1 at another"):
        load("ct", patch=[2, 2, 2])


def test_a_series_is_not_restored_into_one_file():
    series("ct", np.zeros((2, 8, 8)), [1, 1])
    with pytest.raises(
        InputError, match=r"out\.dcm is one file, but a series needs a folder; name"
    ):
        command("apply cosine ct --task denoise --out out.dcm")


@pytest.mark.slow
@pytest.mark.parametrize("slopes", [[1] * 25, np.linspace(0.5, 2, 25).round(2)])
def test_a_restored_series_is_derived_and_has_new_identifiers(slopes):
    clean = nibabel.load(ANATOMY).get_fdata().T / 20
    noisy = np.random.default_rng(1).normal(clean, 80)
    series("ct", noisy / np.array(slopes)[:, None, None], slopes)
    command(f"learn ct --patch 4x4x4 --hop 1 {QUICK}")
    command("apply run ct --task denoise --noise 80 --out restored")
    assert np.std(hounsfield("restored") + 1024 - clean) < 0.8 * 80
    old, new = slices("ct"), slices("restored")
    for key, count in {"SOPInstanceUID": 50, "SeriesInstanceUID": 2, "StudyInstanceUID": 1}.items():
        assert len({data[key].value for data in old + new}) == count
    for before, after in zip(old, new, strict=True):
        assert (after.ImageType[0], after.PatientName) == ("DERIVED", NAME)
        assert after.SourceImageSequence[0].ReferencedSOPInstanceUID == before.SOPInstanceUID


@pytest.mark.slow
def test_blocks_beat_slices_on_a_real_volume_in_nifti_and_hdf5():
    image, errors = nibabel.load(ANATOMY), {}
    clean = image.get_fdata()
    noisy = np.random.default_rng(1).normal(clean, 2000).astype("f4")
    nibabel.save(nibabel.Nifti1Image(noisy, image.affine), "noisy.nii.gz")
    for patch in ("8", "4x4x4"):
        command(f"learn noisy.nii.gz --patch {patch} --hop 1 {QUICK} --overwrite")
        command("apply run noisy.nii.gz --task denoise --noise 2000 --out out.nii --overwrite")
        errors[patch] = np.std(nibabel.load("out.nii").get_fdata() - clean)
    assert errors["4x4x4"] < errors["8"] < 2000
    with h5py.File("noisy.h5", "w") as file:
        file["scan/mri"], file.attrs["coil"] = noisy.T, "head"
    command("apply run noisy.h5 --task denoise --noise 2000 --out out.h5")
    with h5py.File("out.h5") as file:
        np.testing.assert_allclose(file["scan/mri"], nibabel.load("out.nii").get_fdata().T)
        assert file.attrs["coil"] == "head"


@pytest.mark.slow
@pytest.mark.parametrize("together", ["", "--together"])
def test_two_seconds_of_a_lead_come_back_from_the_others(real_data, together):
    record = wfdb.rdrecord(real_data / "records/s0010_re", physical=False)
    clean = record.dac()[18_000:20_000, 6]  # v1, which the others explain least
    record.d_signal[18_000:20_000, 6] = -32768
    record.wrsamp()
    command(f"learn {real_data}/records/s0010_re.hea --window 16 {together} {QUICK}")
    said = command("apply run s0010_re.hea --task inpaint --out filled.hea")
    assert "Filled 2,000 of 576,000 values by the other channels." in said
    filled = wfdb.rdrecord("filled").p_signal[18_000:20_000, 6]
    assert 10 * np.log10(clean.var() / np.mean((filled - clean) ** 2)) > 15


def test_a_dropout_is_filled_only_from_channels_that_explain_it():
    signal = np.random.default_rng(1).normal(size=(3000, 3))
    signal[:, 2] = 5 + 2 * np.roll(signal[:, 0], 1)
    gapped = signal.copy()
    gapped[1000:1100, 2] = gapped[2000:2100, 1] = np.nan
    filled = filled_from_others(gapped, 8)
    np.testing.assert_allclose(filled[:, 2], signal[:, 2], atol=0.01)
    assert np.isnan(filled[2000:2100, 1]).all()


def test_a_record_gives_physical_windows_with_its_gaps(real_data):
    path = real_data / "records/v102s"
    expected = wfdb.rdrecord(path).p_signal
    data = load(path, window=50, together=True)
    np.testing.assert_array_equal(data.local[0], expected.reshape(-1, 200))
    assert (data.missing, data.cut_shape) == (23, (50, 4))
    leads = load(path, window=50, columns=["v", "II"], units="mV", sample_rate=250).local[0]
    np.testing.assert_array_equal(leads[::2].ravel(), expected[:, 1])
    with pytest.raises(InputError, match="is in mV, mV, NU, NU, but `units` is mV"):
        load(path, window=50, units="mV")


def test_the_pixels_of_a_cube_are_samples(real_data):
    shutil.copy(real_data / "samson.npz", "x.npz")
    rows = load("x.npz", variable="cube", patch=1).local[0]
    np.testing.assert_array_equal(rows, np.load("x.npz")["cube"].reshape(-1, 156))
