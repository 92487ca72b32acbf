"""From files to the vectors that sites would send: one individual moves them by at most 1."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

import netsim
from netsim.protocols import PrivateSum

PEOPLE = 14


def tables(rng, most):
    """A table for each person, who has from 1 to `most` rows."""
    frames = [pd.DataFrame(rng.normal(size=(rng.integers(1, most + 1), 4))) for _ in range(PEOPLE)]
    return [
        frame.round(n % 3)
        .add_prefix("x")
        .assign(who=f"p{n}", home=n % 2, ill=["no", "yes"][n // 7])
        for n, frame in enumerate(frames)
    ]


def in_one_table(most):
    def make(rng):
        frames = tables(rng, most)
        return lambda kept: pd.concat([frames[n] for n in kept]).to_csv("data/x.csv", index=False)

    return make


def in_files(suffix, shape, write, files=1):
    """Of any size that `shape` draws, in a subfolder for each person."""

    def make(rng):
        values = [
            [rng.integers(256, size=shape(rng), dtype=np.uint8) for _ in range(files)]
            for _ in range(PEOPLE)
        ]

        def save(kept):
            for n in kept:
                Path(f"data/p{n}").mkdir()
                for number, own in enumerate(values[n]):
                    write(f"data/p{n}/{number}{suffix}", own)

        return save

    return make


def picture(name, pixels):
    Image.fromarray(pixels).save(name)


def sound(name, values):
    soundfile.write(name, values / 256, 8000)


def sides(rng):
    return rng.choice([3, 4, 9, 40], 2)


def length(rng):
    return rng.choice([3, 8, 30, 400]), rng.integers(1, 3)


TABLE = {"path": "data/x.csv", "columns": ["x0", "x1", "x2", "x3"]}
CLASSES = {"label": "ill", "classes": ["no", "yes"]}
CASES = {
    "rows": (in_one_table(1), TABLE | {"center": True}, "row"),
    "rows by site": (in_one_table(1), TABLE | {"site": "home"}, "row"),
    "rows by class": (in_one_table(1), TABLE | CLASSES | {"split": "by_class"}, "row"),
    "persons": (in_one_table(30), TABLE | {"person": "who", "split": "unequal"}, "person"),
    "labelled persons": (
        in_one_table(30),
        TABLE | CLASSES | {"person": "who", "split": "dirichlet"},
        "person",
    ),
    "persons' signals": (in_one_table(90), TABLE | {"person": "who", "window": 4}, "person"),
    "whole pictures": (in_files(".png", lambda _: (2, 3), picture), {}, "row"),
    "small pictures": (in_files(".png", lambda _: (4, 4), picture), {"patch": 4}, "file"),
    "pictures": (in_files(".png", sides, picture), {"patch": [3, 4], "hop": 1}, "file"),
    "albums": (in_files(".png", sides, picture, 3), {"patch": 3, "person": "folder"}, "person"),
    "sounds": (in_files(".wav", length, sound), {"window": 8, "hop": 3}, "file"),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(keys, holdout=0.1, seed=1, **algorithm):
    private = {"kind": "private_ksvd", "atoms": 3, "sparsity": 1, "iterations": 1, "epsilon": 1000}
    scenario = {
        "seed": seed,
        "topology": {"kind": "complete", "sites": 2},
        "data": {"kind": "file", "path": "data", **keys},
        "algorithm": private | algorithm,
        "baselines": [],
        "evaluation": {"holdout": holdout, "sites": 1},
    }
    return netsim.run(scenario)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 9))]
)
@pytest.mark.parametrize("case", CASES)
def test_removing_one_individual_moves_what_sites_send_by_at_most_one(case, seed, monkeypatch):
    make, keys, unit = CASES[case]
    rng, sent, release = np.random.default_rng(seed), {}, PrivateSum.sum
    save, holdout = make(rng), rng.choice([0.1, 0.3, 0.5])
    most = {"rows_per_person": 5} if unit == "person" else {}

    def overheard(self, x, *more, **options):
        sent[self._site.index] = np.ravel(x)
        return release(self, x, *more, **options)

    def vectors(kept):
        shutil.rmtree("data", ignore_errors=True)
        Path("data").mkdir()
        save(kept)
        assert run(keys, float(holdout), seed, **most).privacy.unit == unit
        return np.concatenate([sent.pop(0), sent.pop(1)])

    monkeypatch.setattr(PrivateSum, "sum", overheard)
    everyone = vectors(range(PEOPLE))
    moves = [
        np.linalg.norm(everyone - vectors([n for n in range(PEOPLE) if n != gone]))
        for gone in rng.choice(PEOPLE, 2 if seed == 1 else PEOPLE, replace=False)
    ]
    assert everyone.any()
    assert max(moves) <= 1 + 1e-9


def test_a_few_files_are_refused_however_many_rows_they_give():
    Path("data").mkdir()
    in_files(".png", lambda _: (90, 90), picture)(np.random.default_rng(1))(range(PEOPLE))
    with pytest.raises(netsim.InputError, match=r"each file whole, .* rows come from only 14;"):
        run({"patch": 8, "hop": 1}, epsilon=1, rows_per_person=5000)


def test_a_guarantee_for_one_row_is_refused_on_cut_data():
    class ByRow(netsim.Algorithm):
        def guarantee(self):
            return netsim.protocols.Guarantee(epsilon=1, delta=1e-6)

    np.save("x.npy", np.arange(100.0))
    data = {"kind": "file", "path": "x.npy", "window": 4}
    with pytest.raises(netsim.InputError, match="one row, but one file of this data has many"):
        netsim.run({"topology": {"kind": "ring", "sites": 3}, "data": data, "algorithm": ByRow()})
