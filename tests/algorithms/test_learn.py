"""`netsim learn`."""

import sys
from pathlib import Path

import numpy as np
import pytest

import netsim
from algorithms.coding.atoms import recovery, unit
from algorithms.commands.defaults import named
from netsim.cli import app, main

TRUTH = unit(np.random.default_rng(0).normal(size=(8, 12)))
QUICK = ["--atoms", "8", "--sparsity", "1", "--laps", "4", "--set", "algorithm.batches=50"]


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Runs in a folder that holds three sites' files, and gives the exit code and the output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("netsim.report.run.page.write_report", lambda *_, **__: None)
    rng = np.random.default_rng(1)
    for name in ("oslo", "bergen", "tromsø 2"):
        rows = rng.normal(size=(200, 1)) * TRUTH[rng.integers(8, size=200)]
        np.save(f"{name}.npy", rows + 0.01 * rng.normal(size=rows.shape))

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["netsim", "learn", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capsys.readouterr())

    return run


def test_files_become_a_dictionary_and_a_scenario_that_gives_it_again(command):
    code, said = command("oslo.npy", "bergen.npy", "tromsø 2.npy", *QUICK, "--out", "out")
    assert not code
    assert "relay_ksvd" in said
    dictionaries = netsim.load("out").arrays["dictionaries"]
    assert dictionaries.shape == (3, 8, 12)
    assert recovery(dictionaries[0], TRUTH) == 1
    assert np.array_equal(netsim.run("out/scenario.yaml").arrays["dictionaries"], dictionaries)


def test_one_long_signal_is_cut_and_prepared_as_the_flags_say(command):
    np.save("signal.npy", 5 + np.sin(np.arange(3000) / 3)[:, None])
    flags = ["--window", "16", "--hop", "4", "--center", "--normalize", "--out", "out"]
    assert not command("signal.npy", *QUICK, *flags)[0]
    result = netsim.load("out")
    assert result.arrays["dictionaries"].shape == (1, 8, 16)
    assert result.metrics["error"] < 0.03
    assert result.scenario["data"]["hop"] == 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.npy"], "'missing.npy' does not exist"),
        (["oslo.npy", "short.npy"], "short.npy has samples of 5 numbers"),
        (["oslo.npy", "--patch", "big"], "'big' is not a size"),
        (["oslo.npy", "--hop", "2"], "error: data.hop: this is the step"),
        (["oslo.npy", "--sparsity", "9"], "error: algorithm.sparsity: 9 is more than"),
        (["oslo.npy", "--set", "links.los=0.1"], "error: links.los: unknown key"),
    ],
)
def test_bad_input_is_named(command, words, message):
    np.save("short.npy", np.ones((9, 5)))
    code, said = command(*words, "--atoms", "8")
    assert code == 2
    assert message in said
    assert "learn.yaml" not in said


def test_signals_get_subspaces_and_each_site_can_apply_its_own(command, monkeypatch):
    monkeypatch.setattr("netsim.write_report", lambda *_: "")
    rng, times = np.random.default_rng(0), np.arange(500)
    for name, period in (("slow", 23), ("quick", 9)):
        np.save(
            name, 40 + np.sign(np.sin(times * 2 * np.pi / period)) + 0.02 * rng.normal(size=500)
        )
    flags = ["--window", "16", "--laps", "2", "--set", "algorithm.batches=1", "--out", "out"]
    code, said = command("slow.npy", "quick.npy", *flags)
    result = netsim.load("out")
    assert not code
    assert "of 2 sites gained by joining" in said.split("\n\n")[1]
    assert result.sites["id"] == ["quick", "slow"]
    assert result.scenario["algorithm"]["model"] == {"kind": "subspaces", "count": 14, "rank": 6}
    clean = np.load("slow.npy")
    np.save("noisy.npy", clean + 0.3 * rng.normal(size=500))
    errors = []
    for words in (["out", "--site", "slow"], ["cosine", "--set", "window=16"]):
        task = ["--task", "denoise", "--noise", "0.3", "--out", "after.npy", "--overwrite"]
        app(["apply", words[0], "noisy.npy", *words[1:], *task], standalone_mode=False)
        errors.append(np.std(np.load("after.npy") - clean))
    assert 2 * errors[0] < min(errors[1], 0.3)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a/oslo.csv.gz", "a/st. olav.npy"], ["oslo", "st. olav"]),
        (["oslo/ecg.npy", "bergen/ecg.npy"], ["bergen", "oslo"]),
        (["a/1.npy", "a/1.csv"], ["1.csv", "1.npy"]),
    ],
)
def test_sites_are_named_after_what_tells_their_files_apart(files, names):
    assert list(named(list(map(Path, files)))) == names
