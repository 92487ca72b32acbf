"""Samples in their stored type, and the preparation that leads from them to rows."""

import copy
import pickle
import tracemalloc
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.image import reconstruct_from_patches_2d

import netsim
from algorithms.data.cuts import BATCH, Cuts
from algorithms.data.preparation import Preparation
from algorithms.data.recording import Recording, slabs
from algorithms.data.rows import Rows
from algorithms.models.sparse import Sparse
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation

BYTES = np.random.default_rng(1).integers(256, size=(30, 20), dtype=np.uint8)
CENTRED = Preparation(center=True, normalize=True, full_scale=True)


def load(block, sites=1, holdout=0):
    setting = Setting(tuple(range(sites)), 1, Evaluation(holdout=holdout), range(sites))
    return netsim.DataSource.parse(block).load(setting)


def run(data, algorithm=None):
    algorithm = algorithm or {"kind": "ksvd", "atoms": 4, "sparsity": 2, "iterations": 1}
    ring = {"kind": "ring", "sites": 3}
    return netsim.run({"topology": ring, "data": data, "algorithm": algorithm, "baselines": []})


def test_rows_answer_as_the_array_that_they_stand_for():
    rng = np.random.default_rng(1)
    first = Rows([BYTES[:4], BYTES[4:4], BYTES[4:10]], CENTRED).take(np.array([9, 0, 5]))
    rows = Rows.joined([first, Rows([BYTES[10:]], CENTRED)])
    stored = BYTES[[9, 0, 5, *range(10, 30)]]
    plain = stored - stored.mean(axis=1, keepdims=True)
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    assert rows.shape == plain.shape
    for which in (slice(None), slice(2, 9, 3), rng.integers(-23, 23, 50), rng.random(23) < 0.5):
        np.testing.assert_allclose(rows[which], plain[which])
        np.testing.assert_allclose(rows.take(which), plain[which])
        np.testing.assert_array_equal(rows.stored(which), stored[which], strict=True)
    assert len(np.unique(rows.sample(rng, 99), axis=0)) == 23
    assert copy.deepcopy(rows) is rows
    assert np.array_equal(pickle.loads(pickle.dumps(rows)), rows[:])
    assert len(pickle.dumps(Rows.of(np.ones((10_000, 4))).take(slice(2)))) < 2000


def test_a_large_file_is_mapped_and_never_all_converted(tmp_path, monkeypatch):
    stored = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (20_000, 1000))
    stored[:, 0] = 7
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**7}))
    tracemalloc.start()
    data = load({"kind": "file", "path": tmp_path / "x.npy"}, sites=2, holdout=0.1)
    batch = data.rows(1).sample(np.random.default_rng(1), 100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < stored.nbytes / 5
    assert (batch.dtype, batch.sum()) == (float, 700)
    with pytest.raises(InputError, match="holds them all as floats, and 18,000 of 1,000 numbers"):
        data.local[0]


class Shows(netsim.Algorithm):
    task: ClassVar = netsim.Algorithm.parse({"kind": "ksvd", "atoms": 1}).task
    atoms: int = 2
    sparsity: int = 1
    batched: bool = False
    model: ClassVar = Sparse(atoms=2, sparsity=1)

    async def run(self, site):
        site.record(0, dictionary=np.eye(2, 20))
        return site.data


def test_only_a_batched_learner_gets_rows_and_both_are_scored_alike(tmp_path):
    np.save(tmp_path / "x.npy", BYTES)
    data = {"kind": "file", "path": tmp_path / "x.npy"}
    plain, batched = (run(data, Shows(batched=flag)) for flag in (False, True))
    assert type(plain.values[0]) is np.ndarray
    assert plain.values[0].flags.writeable
    np.testing.assert_array_equal(batched.values[0][:], plain.values[0], strict=True)
    assert batched.values[0].stored().dtype == np.uint8
    assert batched.metrics == plain.metrics


def raw_bytes(data):
    return sum(block.nbytes for index in data.local for block in data.raw(index))


@pytest.mark.parametrize(
    ("name", "write", "block", "expected"),
    [
        ("x.npy", lambda p: np.save(p, BYTES), {"center": True}, 600),
        ("x.npy", lambda p: np.save(p, BYTES.astype(">f4")), {}, 2400),
        ("x.npy", lambda p: np.save(p, BYTES.ravel()), {"window": 8, "hop": 1}, 600),
        ("x.csv", lambda p: np.savetxt(p, BYTES - 200.0), {}, 1200),
        ("x.csv", lambda p: np.savetxt(p, BYTES / 7), {}, 4800),
        ("x.parquet", lambda p: pd.DataFrame(BYTES.astype("i4")).to_parquet(p), {}, 2400),
        ("x.png", lambda p: Image.fromarray(BYTES).save(p), {"patch": 4, "hop": 1}, 600),
    ],
)
def test_raw_data_is_what_the_files_store(name, write, block, expected, tmp_path):
    write(tmp_path / name)
    block = {"kind": "file", "path": tmp_path / name, **block}
    assert raw_bytes(load(block, sites=2)) == expected
    assert raw_bytes(load({"kind": "stream", "source": block, "observers": [0, 1]}, 2)) == expected


def test_built_in_pictures_take_a_byte_a_pixel(tmp_path):
    assert raw_bytes(load({"kind": "digits"}, sites=3)) == 1797 * 64
    Image.fromarray(BYTES).save(tmp_path / "x.png")
    patches = {"kind": "patches", "path": tmp_path / "x.png", "samples_per_site": 50}
    assert raw_bytes(load(patches)) == raw_bytes(load(patches | {"noise": 0.1})) == 50 * 64


def test_preparing_leaves_the_missing_missing():
    holed = np.array([[1, np.nan, 5], [np.nan] * 3])
    np.testing.assert_allclose(
        CENTRED.prepare(holed), [[-(0.5**0.5), np.nan, 0.5**0.5], [np.nan] * 3]
    )


def test_joining_averages_overlaps_as_scikit_learn_does():
    cuts = Cuts(BYTES, (3, 4), (1, 1))
    rows = np.random.default_rng(1).normal(size=cuts.shape)
    expected = reconstruct_from_patches_2d(rows.reshape(-1, 3, 4), BYTES.shape)
    np.testing.assert_allclose(cuts.join(np.array_split(rows, 7)), expected)


@pytest.mark.parametrize("hop", [1, 3, 5])
@pytest.mark.parametrize("size", [(5,), (5, 1), (5, 6), (1, 6, 5), (5, 5, 5)])
def test_cuts_cover_the_whole_at_any_hop_and_with_any_weights(size, hop):
    whole = BYTES.reshape(10, 10, 6)
    cuts = Cuts(whole, size, tuple(min(hop, side) for side in size), cover=True)
    weights = np.random.default_rng(1).uniform(1, 2, len(cuts))
    np.testing.assert_allclose(cuts.join(cuts.batches(), weights), whole)


def test_a_result_keeps_its_preparation(tmp_path):
    Image.fromarray(BYTES).save(tmp_path / "x.png")
    data = {"kind": "file", "path": tmp_path / "x.png", "patch": 4, "center": True}
    preparation = Preparation.of(run(data))
    assert preparation == Preparation(patch=(4, 4), center=True, full_scale=True)


def test_the_preparation_of_a_result_that_kept_none_comes_from_its_scenario():
    result = run({"kind": "stream", "source": {"kind": "digits", "digits": [1, 7]}})
    kept = Preparation.of(result)
    del result.arrays["preparation"]
    assert Preparation.of(result) == kept
    assert len(kept.offset) == 64


@pytest.mark.parametrize("shape", [(2, 3, 1000, 700), (2, 2**21 + 1), (5,)])
def test_no_slab_is_large_however_short_the_first_axis(shape):
    counts = np.zeros(shape, "u1")
    for slab in slabs(counts):
        assert counts[slab].ndim == len(shape)
        assert counts[slab].size <= BATCH
        counts[slab] += 1
    assert (counts == 1).all()


def test_an_infinite_value_is_placed_in_any_slab():
    values = np.zeros((2, 3, 1000, 700), "f2")
    values[1, 2, 900, 5] = np.inf
    with pytest.raises(InputError, match="at time 2, z 3, y 901, x 6, channel 1"):
        Recording(Path("x"), values, ("time", "z", "y", "x")).count_missing()
