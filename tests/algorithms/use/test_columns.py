"""A real table whose columns are in unlike units, which differ in size by 200,000 times."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

import netsim
from netsim import InputError
from tests.algorithms.use.test_hospital_files import command

AS_MEASURED = np.random.default_rng(1).permutation(load_breast_cancer().data)
STANDARD = (AS_MEASURED - AS_MEASURED.mean(axis=0)) / AS_MEASURED.std(axis=0)
NOISE = np.random.default_rng(2).normal(size=STANDARD[300:].shape)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(netsim, "write_report", lambda *_: "page", raising=False)
    monkeypatch.setattr("netsim.report.run.page.write_report", lambda *_: None)


def learned(table, options=""):
    """The run's warnings."""
    np.save("own.npy", table[:300])
    command(f"learn own.npy {options} --atoms 12 --set algorithm.batches=100 --out run")
    return " ".join(netsim.load("run").warnings)


def restored(rows, task):
    np.save("x.npy", rows)
    said = command(f"apply run x.npy --task {task} --out out.npy --overwrite")
    return said, np.load("out.npy")


def test_small_columns_are_not_spoiled_in_silence():
    assert "columns worse than their means would, such as column 5" in learned(AS_MEASURED)
    clean, spreads = AS_MEASURED[300:], AS_MEASURED.std(axis=0)
    with pytest.raises(InputError, match=r"column \d+ varies far less than that"):
        restored(clean + 0.2 * spreads * NOISE, "denoise")
    said, filled = restored(gapped := np.where(NOISE > 1.2, np.nan, clean), "inpaint")
    errors = np.ma.array((filled - clean) / spreads, mask=~np.isnan(gapped))
    assert "a column's mean was used" in said
    assert "note: of the run: the model fits" in said
    assert (errors**2).mean() < 1  # that of each column's mean
    assert (errors[:, 0] ** 2).mean() < 0.2  # a large column is still filled by the model
    with pytest.raises(InputError, match="it takes 10 rows to find and spare them"):
        restored(gapped[:3], "inpaint")


def test_columns_on_one_scale_are_left_to_the_model_and_a_constant_one_stays():
    table = np.column_stack([STANDARD, np.ones(len(STANDARD))])
    assert not learned(table)
    clean, noise = table[300:], np.pad(NOISE, ((0, 0), (0, 1)))
    _, denoised = restored(clean + noise, "denoise")
    assert (denoised - clean).std() < 0.75
    assert (denoised[:, -1] == 1).all()
    assert "missing" not in restored(clean + noise, "denoise --drop 0.1")[0]
    assert "mean" not in restored(np.where(noise > 1.2, np.nan, clean), "inpaint")[0]


def test_the_blank_rim_of_pictures_is_not_taken_for_small_units():
    assert not learned(load_digits().data)


def test_a_small_lead_beside_a_large_one_is_not_spoiled_in_silence():
    times = np.c_[:4000]
    clean = (np.sin(times / [5, 7]) + np.sin(times / [13, 3])) * [1, 1000]
    said = learned(clean, "--window 16 --hop 2 --together --center")
    assert "1 of the 2 columns worse than their means would, such as column 1" in said
    gapped = np.where(np.random.default_rng(1).random(clean.shape) < 0.1, np.nan, clean)
    assert ((restored(gapped, "inpaint")[1] - clean).std(axis=0) < [0.02, 100]).all()


def test_the_small_bands_of_a_cube_are_not_spoiled_by_filling():
    learned(AS_MEASURED[:300].reshape(20, 15, 30), "--patch 1 --set data.axes=[y,x,channel]")
    clean = AS_MEASURED[300:560].reshape(20, 13, 30)
    missing = NOISE[:260].reshape(clean.shape) > 1.2
    _, filled = restored(np.where(missing, np.nan, clean), "inpaint")
    assert (((filled - clean) / AS_MEASURED.std(axis=0))[missing] ** 2).mean() < 1
