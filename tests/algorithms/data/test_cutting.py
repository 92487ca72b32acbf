"""Signals and pictures as samples, and what is held out of them."""

import shutil
from dataclasses import replace
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.image import extract_patches_2d

from algorithms.data.files import Files
from algorithms.use.inputs import Reader
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation

soundfile = pytest.importorskip("soundfile")
RAMP = np.arange(1000, dtype=np.int16)  # each value tells its own place
PIXELS = np.random.default_rng(1).integers(256, size=(12, 20, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(path, sites="a", holdout=0, hosted=None, **block):
    setting = Setting(tuple(sites), 1, Evaluation(holdout=holdout), hosted or range(len(sites)))
    return Files.parse({"path": path, **block}).load(setting)


def windows(signal, size, hop):
    return [signal[at : at + size].tolist() for at in range(0, len(signal) - size + 1, hop)]


def sound(name, values=RAMP, rate=8000, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, values, rate, **options)


def picture(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name)


@pytest.mark.parametrize(
    ("name", "write", "scale", "block"),
    [
        ("x.wav", sound, 2**15, {}),
        ("x.WAV", lambda p: sound(p, subtype="PCM_24"), 2**15, {}),
        ("x.wav", lambda p: sound(p, RAMP / 2**15, subtype="FLOAT"), 2**15, {}),
        ("x.flac", sound, 2**15, {}),
        ("x.npy", lambda p: np.save(p, RAMP), 1, {}),
        ("x.npy", lambda p: np.save(p, RAMP[None]), 1, {}),
        ("x.npz", lambda p: np.savez(p, RAMP), 1, {}),
        ("x.txt", lambda p: np.savetxt(p, RAMP), 1, {}),
        ("x.csv", lambda p: pd.DataFrame({"mV": RAMP}).to_csv(p), 1, {}),
        ("x.csv", lambda p: pd.DataFrame({"t": 0.5, "mV": RAMP}).to_csv(p), 1, {"columns": "mV"}),
    ],
)
def test_a_signal_gives_the_same_windows_from_any_file(name, write, scale, block):
    write(name)
    assert (load(name, window=64, hop=24, **block).local[0] * scale).tolist() == windows(
        RAMP, 64, 24
    )
    assert (load(name, window=64, **block).local[0] * scale).tolist() == windows(RAMP, 64, 64)


@pytest.mark.parametrize("empty", ['""', "", "NA"])
def test_an_empty_cell_in_a_signal_is_missing_and_shifts_nothing(empty):
    Path("x.csv").write_text(f"mV\n{empty}\n1.5\n# a remark\n{empty}\n4\n\n\n")
    data = load("x.csv", window=2)
    np.testing.assert_array_equal(data.local[0], [[np.nan, 1.5], [np.nan, 4]])
    assert data.missing == 2


@pytest.mark.parametrize("name", ["x.wav", "x.aiff"])
def test_a_sound_that_is_cut_short_is_refused(name):
    sound(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-1500])
    with pytest.raises(InputError, match=r"is cut short, with 50\d of its 2,00\d bytes"):
        load(name, window=10)


@pytest.mark.parametrize("promised", [2044, 0x7FFFF000, 0xFFFFFFFF])
def test_a_sound_whose_writer_did_not_know_its_length_is_read(promised):
    sound("x.wav")
    whole = Path("x.wav").read_bytes()
    Path("x.wav").write_bytes(whole[:40] + promised.to_bytes(4, "little") + whole[44:])
    np.testing.assert_array_equal(2**15 * load("x.wav", window=10).local[0].ravel(), RAMP)


def test_each_channel_is_a_signal_of_its_own():
    sound("x.wav", np.column_stack([RAMP, -RAMP]))
    rows = 2**15 * load("x.wav", window=10).local[0]
    assert (rows[::2].tolist(), rows[1::2].tolist()) == (
        windows(RAMP, 10, 10),
        windows(-RAMP, 10, 10),
    )


def test_center_takes_each_samples_own_mean_before_it_is_normalized():
    np.save("x.npy", np.array([[1, 2, 6], [250, 250, 250]], np.uint8))
    rows = load({"a": "x.npy"}, center=True).local[0]
    assert rows.tolist() == [[-2, -1, 3], [0, 0, 0]]
    np.testing.assert_allclose(
        load({"a": "x.npy"}, center=True, normalize=True).local[0], rows / 14**0.5
    )


@pytest.mark.parametrize("sites", ["a", "abc"])
def test_no_value_is_in_both_a_training_and_a_held_out_window(sites):
    np.save("x.npy", RAMP)
    data = load("x.npy", sites, holdout=0.2, window=16, hop=1)
    seen = [np.unique(rows) for rows in (*data.local.values(), *data.held_out.values())]
    assert sorted(np.concatenate(seen)) == RAMP.tolist()  # nor at two sites
    assert sum(map(len, seen[len(sites) :])) == pytest.approx(200, abs=2)
    assert all(data.local[i].max() < data.held_out[i].min() for i in data.local)


def test_no_window_spans_two_sites_persons_or_labels():
    table = pd.DataFrame(
        {"v": RAMP[:40], "home": list("ab") * 20, "state": ["up"] * 14 + ["down"] * 26}
    )
    table.to_csv("x.csv", index=False)
    data = load("x.csv", "ab", site="home", label="state", window=5)
    assert data.local[1].tolist() == windows(RAMP[1:14:2], 5, 5) + windows(RAMP[15:40:2], 5, 5)
    assert [data.classes[label] for label in data.labels[1]] == ["up", "down", "down"]


@pytest.mark.parametrize("color", [False, True])
def test_patches_are_scikit_learns(color):
    pixels = PIXELS if color else PIXELS[..., 0]
    picture("a/1.png", pixels)
    picture("a/2.png", pixels[:5].astype(np.uint8) if color else pixels[:5].astype(np.uint16) * 257)
    expected = np.concatenate([extract_patches_2d(own, (3, 4)) for own in (pixels, pixels[:5])])
    data = load("*", patch=[3, 4], hop=1, color=color)
    assert np.array_equal(data.local[0], expected.reshape(len(expected), -1) / 255)
    assert data.image_shape == expected.shape[1:]
    np.save("stack.npy", pixels[None])
    tiles = load("stack.npy", patch=4, color=color).local[0]
    assert len(tiles) == 3 * 5
    assert np.array_equal(tiles[6], pixels[4:8, 4:8].ravel())


def test_no_pixel_is_in_both_a_training_and_a_held_out_patch():
    numbered = np.arange(50 * 40, dtype=np.uint16).reshape(50, 40)
    picture("a/large.png", numbered)
    for n in range(10):  # too narrow to give their right side
        picture(f"b/{n}.png", numbered[5 * n : 5 * n + 5, :6])
    data = load("*", "ab", holdout=0.2, patch=4, hop=1)
    for index, width in enumerate((40, 6)):
        tests = np.concatenate([data.held_out_rows(index)[:], data.new_rows(index)[:]])
        train, test = (np.unique(np.rint(65535 * own)) for own in (data.local[index], tests))
        assert sorted([*train, *test]) == numbered[:, :width].ravel().tolist()
        assert len(test) >= 0.2 * 50 * width


def test_folders_of_sound_have_subfolders_for_classes():
    for name, count in (("no/1.wav", 100), ("yes/1.wav", 50), ("yes/blip.wav", 5)):
        sound(f"a/{name}", RAMP[:count])
    data = load("*", window=25)
    assert [data.classes[label] for label in data.labels[0]] == ["no"] * 4 + ["yes"] * 2
    assert data.notes[0].endswith("1 of 3 items hold no window of 25")
    assert data.preparation.sample_rate == 8000


def test_subfolders_are_no_classes_where_another_site_has_none():
    for name in ("a/anna/1.wav", "a/bo/1.wav", "b/1.wav"):
        sound(name)
    data = load({"a": "a", "b": "b"}, "ab", window=100)
    assert (data.classes, len(data.local[0]), len(data.local[1])) == ([], 20, 10)


def test_pictures_go_with_floats_but_not_with_whole_numbers_in_other_units():
    picture("a.png", grey := PIXELS[..., 0])
    np.save("b.npy", grey / 255)
    np.save("c.npy", grey)
    data = load({"a": "a.png", "b": "b.npy"}, "ab", patch=4)
    np.testing.assert_array_equal(data.local[0], data.local[1])
    (given,) = Reader(data.preparation, 16, {}).read(Path("a.png"))
    np.testing.assert_array_equal(given.rows(given.cut(None)), data.local[0])
    with pytest.raises(InputError, match=r"a\.png runs up to 1, .*c\.npy has whole numbers"):
        load({"a": "a.png", "b": "c.npy"}, "ab", patch=4)


def test_a_run_keeps_the_units_of_all_its_files():
    signals = [edfio.EdfSignal(1.0 * RAMP, 100, physical_dimension=own) for own in ("uV", "K")]
    edfio.Edf(signals[:1]).write("a.edf")
    edfio.Edf(signals).write("b.edf")
    assert load("*.edf", "ab", window=100).preparation.units == ("K", "uV")


@pytest.mark.parametrize(("second", "together"), [("Bo\n", False), ("", True)])
def test_a_private_run_keeps_no_heading_that_is_one_files_own(second, together):
    Path("a").mkdir()
    for name, heading in {"a/1.csv": "Anna\n", "a/2.csv": second}.items():
        Path(name).write_text(heading + "0.5\n1.5\n" * 20)
    files = Files.parse({"path": {"a": "a"}, "window": 4, "together": together})
    setting = Setting(("a",), 1, Evaluation(holdout=0), [0])
    assert files.load(setting).preparation.headings == ("Anna",)
    assert files.load(replace(setting, private=True)).preparation.headings == ()


def test_a_worker_without_files_knows_the_length_of_a_cut():
    assert load("*.wav", "ab", hosted=[1], window=9).local[1].shape == (0, 9)
    assert load("*", "ab", hosted=[1], patch=[2, 3], color=True).local[1].shape == (0, 18)


def test_held_out_files_take_the_place_of_a_share():
    for folder, first in (("train", 0), ("test", 500)):
        Path(folder).mkdir()
        for n, site in enumerate("ab"):
            np.save(f"{folder}/{site}.npy", RAMP[first + 100 * n :][:100].reshape(25, 4))
    data = load("train/*.npy", "ab", holdout=0.5, held_out="test/*.npy")
    assert data.local[1].ravel().tolist() == list(range(100, 200))
    assert data.held_out[1].ravel().tolist() == list(range(600, 700))
    assert len(data.files) == 4
    dealt = load("train/*.npy", "ab", held_out="test/a.npy").held_out
    assert sorted(np.concatenate([dealt[0], dealt[1]]).ravel()) == list(range(500, 600))

    with pytest.raises(InputError, match=r"^held_out: .*a.npy is under `path` too"):
        load("train/*.npy", "ab", held_out="train/a.npy")
    np.save("wide.npy", np.ones((3, 5)))
    with pytest.raises(InputError, match=r"^held_out: .*wide.npy has samples of 5 numbers"):
        load("train/*.npy", "ab", held_out="wide.npy")


def visits(persons):
    who = np.random.default_rng(1).permutation(np.repeat(persons, 3))
    return pd.DataFrame({"who": [f"p{n}" for n in who], "x": who, "y": 0.5})


def test_some_persons_are_new_and_the_others_give_rows_to_test_on():
    visits(range(300)).assign(y=np.arange(900) % 7).to_csv("x.csv", index=False)
    data = load("x.csv", "abc", holdout=0.25, person="who")
    homes = [set(data.local[i][:, 0]) | set(data.held_out[i][:, 0]) for i in range(3)]
    new = [set(data.new[i][:, 0]) for i in range(3)]
    assert [len(own) for own in (*homes, *new)] == [75] * 3 + [25] * 3
    assert len(set().union(*homes, *new)) == 300
    for index, rows in data.local.items():
        assert data.persons[index].tolist() == [f"p{n:.0f}" for n in rows[:, 0]]
    assert (data.unit, data.notes) == ("person", [])


def test_a_classifier_is_tested_on_persons_that_it_never_saw():
    visits(range(100)).assign(ill=["no", "yes"] * 150).to_csv("x.csv", index=False)
    data = load("x.csv", holdout=0.25, person="who", label="ill")
    seen, tested = (set(rows[0][:, 0]) for rows in (data.local, data.held_out))
    assert (len(seen), len(tested), len(seen | tested)) == (75, 25, 100)


def test_persons_at_several_sites_or_among_the_new_are_pointed_out():
    for name, persons in (("a", [1, 2]), ("b", [2, 3]), ("new", [3, 4])):
        visits(persons).to_csv(f"{name}.csv", index=False)
    first, second = load({"a": "a.csv", "b": "b.csv"}, "ab", person="who", new="new.csv").notes
    assert "1 of the persons have rows at several sites" in first
    assert "1 of the persons have rows both for training and under `new`" in second


@pytest.mark.parametrize(
    ("person", "unit", "groups"),
    [
        (None, "file", [0, 0, 1, 2]),
        ("file", "person", [0, 0, 1, 2]),
        ("folder", "person", [0] * 3 + [1]),
    ],
)
def test_files_or_folders_are_the_individuals_of_cut_data(person, unit, groups):
    for name, count in (("ann/1.wav", 20), ("ann/2.wav", 10), ("bob/1.wav", 10)):
        sound(f"a/{name}", RAMP[:count])
    data = load("*", window=10, person=person)
    assert (data.unit, data.groups(0).tolist()) == (unit, groups)


def test_a_scans_blank_edge_is_not_what_is_held_out():
    scan = np.zeros((40, 100), np.uint8)
    scan[:, 10:50] = np.random.default_rng(1).integers(1, 256, (40, 40))
    picture("scan.png", scan)
    data = load("scan.png", holdout=0.1, patch=5)
    assert (len(data.local[0]), len(data.held_out[0])) == (8 * 18, 8 * 2)
    assert data.held_out[0].all()


def test_only_classes_that_the_scenario_lists_are_shown_to_neighbours():
    visits([1, 2]).assign(home="a", diagnosis="rare").to_csv("x.csv", index=False)
    keys = {"site": "home", "label": "diagnosis", "ignore": "who"}
    assert "rare" not in str(load("x.csv", **keys).terms())
    assert load("x.csv", **keys, classes=["usual", "rare"]).terms()["classes"] == ["usual", "rare"]
    with pytest.raises(InputError, match="classes: list them"):
        Files.parse({"path": "x.csv", **keys}).at_site("a")


def test_it_is_said_when_nothing_can_be_held_out():
    np.save("x.npy", RAMP[:20])
    assert "to hold any out" in load("x.npy", holdout=0.1, window=16).notes[0]


def two_rates():
    sound("a/1.wav")
    sound("b/1.wav", rate=44100)


def text(name, content):
    return lambda: Path(name).write_text(content)


@pytest.mark.parametrize(
    ("path", "write", "block", "message"),
    [
        ("*", two_rates, {"window": 8}, r"b is sampled at 44,100 Hz, but .*a at 8,000 Hz"),
        (".", two_rates, {"window": 8}, r"1.wav is sampled at 44,100 Hz, but .*1.wav at 8,000"),
        ("a", two_rates, {"window": 8, "sample_rate": 125}, "`sample_rate` is 125 Hz"),
        ("a", two_rates, {}, "1.wav is a signal; set `window`"),
        ("a/1.wav", two_rates, {}, "is a signal; set `window`"),
        ("a/1.wav", two_rates, {"window": 2000}, r"holds no window of 2000.* \(1000,\)"),
        ("a/1.wav", two_rates, {"window": 800}, "too small to give a sample to any of the sites"),
        ("x.wav", text("x.wav", "RIFF and no more"), {"window": 8}, "can't read .*x.wav as sound"),
        ("x.wav", text("x.wav", ""), {"window": 8}, "can't read .*x.wav as sound"),
        ("x.wav", lambda: None, {"window": 8}, "x.wav: No such file"),
        ("x.wav", lambda: sound("x.wav", [0, np.inf], subtype="FLOAT"), {"window": 2}, "time 2"),
        ("x.png", lambda: picture("x.png", PIXELS), {}, "is one picture; set `patch`"),
        ("x.png", lambda: picture("x.png", PIXELS), {"window": 4}, "is no signal"),
        ("x.png", lambda: picture("x.png", PIXELS), {"patch": 13}, r"no patch of \[13, 13\]"),
        ("x.png", lambda: shutil.copy(__file__, "x.png"), {"patch": 2}, "as an image"),
        (
            "x.csv",
            text("x.csv", "t,v\n.1,5\n.2,7\n"),
            {"window": 2},
            "list the signals as `columns`",
        ),
        ("x.csv", text("x.csv", "v\nabout 0.1\n2\n3\n"), {"window": 2}, "row 2, .*its text is not"),
        ("x.csv", text("x.csv", "t,v\n0,5\n1,7\n--\n2,6"), {"window": 2, "columns": "v"}, "row 4"),
        ("x.npy", lambda: np.save("x", np.ones((3, 99))), {"window": 2}, "set transpose: true"),
        ("x.npy", lambda: np.save("x", np.ones(99)), {"patch": 8}, r"not \(y, x\) .* its `axes`"),
        ("x.npy", lambda: np.save("x", np.ones((9, 9, 15))), {}, "may be a cube or a stack"),
        ("x.png", lambda: picture("x.png", PIXELS), {"patch": [2, 2, 2]}, "is no volume"),
        ("x.npy", lambda: np.save("x", RAMP), {}, "for a signal set `window`"),
        ("x.npy", lambda: np.save("x", RAMP), {"window": 8, "dim": 9}, "but `dim` is 9"),
        ("x.npy", lambda: None, {"hop": 2}, "^hop: this is the step"),
        ("x.npy", lambda: None, {"window": 2, "patch": 2}, "not both"),
    ],
)
def test_mistakes_are_named(path, write, block, message):
    write()
    with pytest.raises(InputError, match=message):
        load(path, "ab", **block)
