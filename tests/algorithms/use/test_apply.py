"""Dictionaries here are cosines, and inputs are made of a few, so the right answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image
from scipy import sparse
from scipy.fft import idct
from typer.testing import CliRunner

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.coders import Pursuit
from algorithms.use.noise import estimate_noise
from netsim import InputError
from netsim.cli import app
from netsim.experiment import store

COSINES = idct(np.eye(16), norm="ortho")[1:]
PATCHES = np.kron(*[idct(np.eye(8), norm="ortho")] * 2)[1:]
TIME = np.arange(16)
WAVES = unit(np.array([f(TIME * np.pi * k / 8) for k in (1, 2, 3) for f in (np.sin, np.cos)]))
CODES = np.eye(15)[np.arange(40) % 15] * np.arange(1, 41)[:, None]
ROWS = CODES @ COSINES + np.arange(40)[:, None]
DOWN, ACROSS = np.mgrid[:40, :48]
PICTURE = np.rint(120 + 60 * np.sin(DOWN / 7) + 50 * np.cos(ACROSS / 5)).astype(np.uint8)
TONE = 0.4 * np.sin(np.arange(800) * np.pi / 4) + 0.1


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if "page" not in request.node.name:  # drawing takes most of the time
        monkeypatch.setattr(netsim, "write_report", lambda *_: "page", raising=False)


def stored_run(atoms, path, algorithm=None, **data):
    """A real run on the file `path`, but with these atoms, if any are given."""
    learner = {"kind": "ksvd", "atoms": 2 if atoms is None else len(atoms), "iterations": 1}
    learner["sparsity"] = 2
    scenario = {
        "topology": {"kind": "complete", "sites": 1},
        "data": {"kind": "file", "path": Path(path).absolute(), "center": True, **data},
        "algorithm": {"kind": algorithm, "learner": learner} if algorithm else learner,
        "baselines": [],
        "evaluation": {"holdout": 0.3},
    }
    result = netsim.run(scenario)
    if atoms is not None:
        result.arrays["dictionaries"] = atoms[None]
    store.save(result, Path("run"))


def apply(source, task, out, *options):
    arguments = ["apply", "run", source, "--task", task, "--out", out, *map(str, options)]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def error_of(path, clean):
    return np.sqrt(np.mean((np.asarray(Image.open(path), float) - clean) ** 2))


@pytest.fixture
def rows():
    np.save("rows.npy", ROWS)
    stored_run(COSINES, "rows.npy")


@pytest.fixture
def picture():
    Image.fromarray(PICTURE).save("clean.png")
    stored_run(PATCHES, "clean.png", patch=8)


@pytest.fixture
def tone():
    soundfile.write("tone.wav", TONE, 8000)
    stored_run(WAVES, "tone.wav", window=16)


def test_codes_are_written_in_every_format(rows):
    for out in ("c.npz", "c.npy", "c.csv"):
        assert "1.0 atoms each" in apply("rows.npy", "encode", out)
    for codes in (sparse.load_npz("c.npz").toarray(), np.load("c.npy"), pd.read_csv("c.csv")):
        np.testing.assert_allclose(codes, CODES, atol=1e-9)


def test_the_odd_row_scores_what_its_code_leaves_out(rows):
    np.save("odd.npy", ROWS + (np.arange(40) == 30)[:, None] * ([3, 2] @ COSINES[4:6]))
    assert "the highest is 4, at row 30" in apply("odd.npy", "score", "s.npy")
    np.testing.assert_allclose(np.load("s.npy"), 4 * (np.arange(40) == 30), atol=1e-9)


def test_a_table_keeps_its_other_columns_and_may_arrange_them_unlike_the_run():
    table = pd.DataFrame(ROWS).add_prefix("x").assign(name="=1+1", ward="b")
    table.to_csv("train.csv", index=False)
    stored_run(COSINES, "train.csv", ignore=["name", "ward"])
    gapped = table.drop(columns="ward").astype(object)
    gapped.iloc[3, 2], gapped.iloc[7, 0], gapped.iloc[39, 15] = "", "NaN", "NA"
    gapped = gapped.iloc[:, ::-1].assign(remark="new")
    gapped.to_csv("new.csv", index=False, sep=";")
    assert "Filled 3 of 640" in apply("new.csv", "inpaint", "filled.csv")
    filled = pd.read_csv("filled.csv", sep=";")
    assert list(filled) == list(gapped)
    assert set(filled.pop("name")) == {"=1+1"}
    np.testing.assert_allclose(filled.iloc[:, 15::-1], ROWS, atol=1e-9)


@pytest.mark.parametrize("options", [(), ("--noise", 20)])
@pytest.mark.parametrize("colours", [(), (3,)])
def test_a_picture_is_denoised_in_its_own_colours(picture, colours, options):
    clean = np.dstack([PICTURE, 255 - PICTURE, PICTURE // 2 + 60]) if colours else PICTURE
    noise = np.random.default_rng(1).normal(0, 20, clean.shape)
    Image.fromarray((clean + noise).clip(0, 255).astype(np.uint8)).save("noisy.png")
    apply("noisy.png", "denoise", "out.png", *options)
    assert error_of("out.png", clean) < 0.4 * error_of("noisy.png", clean)


@pytest.mark.parametrize("deviation", [0.02, 0.1])
def test_noise_is_estimated_where_the_signal_fills_every_direction(deviation):
    rng = np.random.default_rng(1)
    atoms = unit(rng.normal(size=(50, 20)))
    codes = rng.normal(size=(500, 50)) * (rng.random((500, 50)).argsort(axis=1) < 3)
    noisy = codes @ atoms + rng.normal(0, deviation, (500, 20))
    estimate = estimate_noise(noisy, Pursuit(atoms=atoms, kind="ormp", sparsity=3))
    assert estimate == pytest.approx(deviation, rel=0.1)


@pytest.mark.parametrize("marked_by", ["mask", "transparency"])
@pytest.mark.parametrize(("gaps", "coder"), [("scattered", "ORMP"), ("hole", "lasso")])
def test_only_missing_pixels_change(picture, gaps, coder, marked_by):
    missing = (abs(DOWN - 11) < 9) & (abs(ACROSS - 20) < 9)  # wider than two patches
    if gaps == "scattered":
        missing = np.random.default_rng(1).random(PICTURE.shape) < 0.5
    damaged = Image.fromarray(PICTURE * ~missing)
    Image.fromarray(missing).save("mask.png")
    if marked_by == "transparency":
        damaged.putalpha(Image.fromarray(~missing))
    damaged.save("damaged.png")
    options = ["--mask", "mask.png"] * (marked_by == "mask")
    assert coder in apply("damaged.png", "inpaint", "out.png", *options)
    filled = np.asarray(Image.open("out.png").convert("LA"))
    np.testing.assert_array_equal(filled[~missing, 0], PICTURE[~missing])
    assert (filled[..., 1] == 255).all()
    Image.fromarray(filled[..., 0]).save("out.png")
    assert error_of("out.png", PICTURE) < (3 if gaps == "scattered" else 12)


def test_atoms_of_ready_cut_rows_serve_pictures_and_signals():
    np.save("patches.npy", np.random.default_rng(1).normal(size=(20, 64)))
    stored_run(PATCHES, "patches.npy")
    Image.fromarray(PICTURE).save("clean.png")
    assert "taken as 8 by 8 patches" in apply("clean.png", "score", "s.npy")
    patches = PICTURE.reshape(5, 8, 6, 8).swapaxes(1, 2).reshape(5, 6, 64)
    beyond_the_best_two = np.sort((patches @ PATCHES.T) ** 2)[..., :-2].sum(axis=2)
    np.testing.assert_allclose(np.load("s.npy"), beyond_the_best_two)
    np.save("long.npy", np.arange(150.0))
    assert "taken as windows of 64" in apply("long.npy", "score", "s.csv")
    assert pd.read_csv("s.csv")["start"].tolist() == [0, 64, 86]


def test_sound_is_denoised_at_its_own_rate_and_level(tone):
    stereo = np.column_stack([TONE, -TONE])
    soundfile.write("noisy.wav", stereo + np.random.default_rng(1).normal(0, 0.05, (800, 2)), 8000)
    assert "estimated at 0.0" in apply("noisy.wav", "denoise", "out.wav")
    restored, rate = soundfile.read("out.wav")
    assert rate == 8000
    assert np.sqrt(np.mean((restored - stereo) ** 2)) < 0.025
    soundfile.write("fast.wav", TONE, 16000)
    with pytest.raises(InputError, match="16,000 Hz, but the run's `sample_rate` is 8,000 Hz"):
        apply("fast.wav", "denoise", "other.wav")


def test_a_long_column_is_inpainted(tone):
    np.save("gapped.npy", np.where(np.arange(800) % 5 == 2, np.nan, TONE))
    apply("gapped.npy", "inpaint", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), TONE, atol=1e-9)


def test_rows_are_classified_with_or_without_their_labels():
    names = np.array(["low", "high"])[np.arange(40) % 2]
    table = pd.DataFrame(COSINES[np.arange(40) % 2 * 9] * np.arange(1, 41)[:, None])
    table.add_prefix("x").assign(pitch=names).to_csv("train.csv", index=False)
    stored_run(None, "train.csv", "per_class", label="pitch")
    assert "100.0% agree" in apply("train.csv", "classify", "a.csv")
    np.save("bare.npy", table)
    apply("bare.npy", "classify", "b.npy")
    assert pd.read_csv("a.csv")["class"].tolist() == np.load("b.npy").tolist() == names.tolist()


def test_a_folder_is_restored_into_another():
    Path("faces/new").mkdir(parents=True)
    for number in range(9):
        Image.fromarray(PICTURE[number : number + 4, :4]).save(f"faces/new/{number}.png")
    stored_run(COSINES, "faces", normalize=True)
    assert "9 files" in apply("faces", "denoise", "out", "--noise", 1e-6, "--suffix", "tif")
    restored = [Image.open(f"out/new/{number}.tif") for number in range(9)]
    np.testing.assert_array_equal(restored, [PICTURE[n : n + 4, :4] for n in range(9)])


@pytest.mark.parametrize("codes", ["c.npz", "c.npy", "c.csv"])
def test_codes_are_decoded_with_their_means_and_lengths(codes):
    Image.fromarray(PICTURE[:37, :45]).save("clean.png")
    stored_run(PATCHES, "clean.png", patch=8, normalize=True)
    apply("clean.png", "encode", codes, "--sparsity", 63)
    apply(codes, "decode", "back.png")
    np.testing.assert_array_equal(Image.open("back.png"), PICTURE[:37, :45], strict=True)


def test_what_an_array_means_comes_from_the_runs_cut_and_not_from_its_width(tone):
    clean = TONE[:, None].repeat(16, axis=1)
    np.save("wide.npy", clean + np.random.default_rng(1).normal(0, 0.05, clean.shape))
    apply("wide.npy", "denoise", "out.npy", "--noise", 0.05)
    assert np.std(np.load("out.npy") - clean) < 0.025


def test_each_channel_gets_its_own_noise(tone):
    noise = np.random.default_rng(1).normal(0, [0.01, 0.1], (800, 2))
    np.save("noisy.npy", TONE[:, None] + noise)
    apply("noisy.npy", "denoise", "out.npy")
    assert (np.std(np.load("out.npy") - TONE[:, None], axis=0) < [0.005, 0.05]).all()


def test_only_the_runs_columns_are_restored_and_each_by_its_heading():
    pd.DataFrame({"lead": TONE}).to_csv("train.csv", index=False)
    stored_run(WAVES, "train.csv", window=16)
    table = pd.DataFrame({"t": np.arange(800) / 4, "lead": TONE + np.arange(800) % 2 / 50})
    table.to_csv("in.csv", index=False)
    apply("in.csv", "denoise", "out.csv", "--noise", 0.1)
    np.testing.assert_allclose(pd.read_csv("out.csv"), table.assign(lead=TONE + 0.01), atol=1e-9)
    table.rename(columns={"lead": "II"}).to_csv("other.csv", index=False)
    with pytest.raises(InputError, match="lacks the run's column 'lead'"):
        apply("other.csv", "score", "s.csv")


def test_tiles_give_what_the_whole_gives(picture, monkeypatch):
    np.save("noisy.npy", np.random.default_rng(1).normal(np.tile(PICTURE, (3, 2)), 20))
    apply("noisy.npy", "denoise", "whole.npy", "--noise", 20, "--hop", 3)
    monkeypatch.setattr("algorithms.use.tiles.TILE", 500)
    apply("noisy.npy", "denoise", "tiled.npy", "--noise", 20, "--hop", 3)
    np.testing.assert_allclose(np.load("tiled.npy"), np.load("whole.npy"))


def test_a_page_that_is_there_is_not_replaced_unasked(rows):
    Path("c.npy.report").mkdir()
    Path("c.npy.report/report.html").write_text("mine")
    with pytest.raises(InputError, match=r"c.npy.report is already there"):
        apply("rows.npy", "score", "c.npy")


def test_each_recording_of_a_folder_gets_one_class():
    for name, step in {"low": 8, "high": 2}.items():
        Path("sounds", name).mkdir(parents=True)
        soundfile.write(f"sounds/{name}/1.wav", 0.5 * np.sin(np.arange(400) * np.pi / step), 8000)
    stored_run(None, "sounds", "per_class", window=16, hop=3)
    assert "2 files. 100.0% agree" in apply("sounds", "classify", "a.csv")
    assert Path("a.csv").read_text() == "file,class\nhigh/1.wav,high\nlow/1.wav,low\n"
    assert "As a whole, it is low." in apply("sounds/low/1.wav", "classify", "b.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wide.npy encode c.npy", "has 16 rows of 40 numbers, .* have 16; if a column is a sample"),
        ("rows.npy classify c.npy", "ksvd learned no classes"),
        ("rows.npy inpaint c.npy", "nothing is missing"),
        ("rows.npy inpaint c.npy --mask wide.npy", r"wide.npy has the shape \(16, 40\)"),
        ("rows.npy denoise rows.npy", "rows.npy is already there"),
        ("rows.npy denoise c.png", "holds one picture; write .npy"),
        ("rows.npy score c.npy --noise 1", "--task score takes no --noise"),
        ("rows.npy denoise c.npy --noise inf", "--noise should be a finite number"),
        ("rows.npy denoise c.npy --noise 1 --coder lasso", "--noise can't go with"),
        ("rows.npy encode c.npy --set colums=1", "did you mean 'columns'"),
        ("infinite.npy score c.npy", "infinite value, at sample 1, channel 1"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(rows, arguments, message):
    np.save("wide.npy", ROWS.T)
    np.save("infinite.npy", ROWS + np.inf)
    with pytest.raises(InputError, match=message):
        apply(*arguments.split())
    assert not list(Path().glob("c.*"))


def test_the_page_of_a_trial_shows_what_was_measured(picture):
    said = apply("clean.png", "denoise", "out.npy", "--add-noise", 25)
    psnr = 10 * np.log10(255**2 / np.mean((np.load("out.npy") - 1.0 * PICTURE) ** 2))
    assert f"the PSNR is {psnr:.2f} dB, from 20." in said
    assert f"{psnr:.2f} dB" in Path("out.npy.report/report.html").read_text()
    assert Path("out.npy.report/figures/before_and_after.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["encode", "score", "denoise --drop 0.2", "inpaint --drop 0.2"])
@pytest.mark.parametrize(
    ("run", "source"), [("rows", "rows.npy"), ("picture", "clean.png"), ("tone", "tone.wav")]
)
def test_every_page_is_drawn(run, source, task, request):
    request.getfixturevalue(run)
    name, *options = task.split()
    apply(source, name, "out.npy", *options, *["--lossy"] * bool(options))
    assert "could not be drawn" not in Path("out.npy.report/report.html").read_text()
    assert Path("out.npy.report/figures/before_and_after.png").exists()
