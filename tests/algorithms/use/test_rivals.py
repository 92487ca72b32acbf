"""However a model was learned, restoring must not lose badly to doing nothing, or to a line."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import netsim
from tests.algorithms.use.test_hospital_files import command

TIMES = np.arange(6000)
KELVIN = 310 + np.sin(TIMES / 300) + 0.3 * np.sin(TIMES / 11)  # far from zero, for what it varies
LATER, RANDOM = KELVIN[5000:], np.random.default_rng(1)
NOISY = LATER + 0.05 * RANDOM.normal(size=1000)
SCATTERED, HOLES = RANDOM.random(1000) < 0.2, abs(TIMES[:1000] % 100 - 50) < 6
MODELS = {
    "sparse": "--atoms 16 --set algorithm.batches=50",
    "pca": "--model pca --atoms 4 --center",
    "nonnegative": "--model nonnegative --atoms 8 --set algorithm.iterations=10",
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(netsim, "write_report", lambda *_: "page", raising=False)
    monkeypatch.setattr("netsim.report.run.page.write_report", lambda *_: None)


def learn(model):
    np.save("own.npy", KELVIN[:5000])
    command(f"learn own.npy --window 32 --hop 4 {MODELS[model]} --out run")


def error(signal, task):
    np.save("x.npy", signal)
    command(f"apply run x.npy --task {task} --out out.npy --overwrite")
    return np.linalg.norm(np.load("out.npy") - LATER)


def over_a_line(missing):
    line = np.interp(TIMES[:1000], np.flatnonzero(~missing), LATER[~missing])
    return error(np.where(missing, np.nan, LATER), "inpaint") / np.linalg.norm(line - LATER)


def test_a_hole_keeps_its_level_under_a_dictionary_that_was_not_centred():
    learn("sparse")
    assert over_a_line(HOLES) < 2


def test_centred_components_fill_a_signal_that_lies_in_their_span():
    learn("pca")
    assert max(over_a_line(SCATTERED), over_a_line(HOLES)) < 0.01


def test_a_hum_is_carried_through_a_gap_of_many_windows():
    np.save("own.npy", hum := np.sin(TIMES / 2))
    command("learn own.npy --window 16 --set algorithm.batches=30 --out run")
    np.save("x.npy", np.where(abs(TIMES - 500) < 80, np.nan, hum)[:1000])
    command("apply run x.npy --task inpaint --out out.npy")
    assert (np.load("out.npy") - hum[:1000])[420:580].std() < 0.3 * hum.std()


def test_a_model_that_misses_the_signal_does_no_harm():
    learn("nonnegative")
    assert over_a_line(SCATTERED) == pytest.approx(1)
    for task in ("denoise", "denoise --noise 0.05"):
        assert error(NOISY, task) < 1.05 * np.linalg.norm(NOISY - LATER)


def test_a_table_gets_no_worse_though_short_codes_miss_more_than_its_noise():
    rows = np.random.default_rng(1).permutation(load_digits().data)
    np.save("own.npy", rows[200:])
    command("learn own.npy --set algorithm.batches=50 --out run")
    np.save("x.npy", rows[:200] + 1.5 * np.random.default_rng(2).normal(size=(200, 64)))
    command("apply run x.npy --task denoise --out out.npy")
    assert (np.load("out.npy") - rows[:200]).std() < 0.95 * 1.5


def test_guesses_do_not_grow_in_a_gap_of_many_windows(real_data):
    learned, later = (np.load(real_data / f"wards/{part}/a/103.npy") for part in ("train", "later"))
    np.save("own.npy", learned.ravel()[:20_000])
    command("learn own.npy --window 64 --set algorithm.batches=60 --out run")
    clean = later.ravel().astype(float)
    missing = np.arange(len(clean)) % 1013 > 413
    np.save("x.npy", np.where(missing, np.nan, clean))
    command("apply run x.npy --task inpaint --out out.npy")
    assert (np.load("out.npy") - clean)[missing].std() < 1.1 * clean.std()
