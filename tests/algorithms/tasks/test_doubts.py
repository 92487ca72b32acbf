"""No run ends with a useless model in silence."""

import numpy as np
import pytest

import netsim
from algorithms.use.trained import Trained

SIZES = {"atoms": 12, "sparsity": 2}
QUICK = {"relay_ksvd": {"batches": 100}, "ship_samples": {"batches": 100}}
DATA = {"kind": "synthetic", "dim": 16, **SIZES, "noise_variance": 0.001, "samples_per_site": 200}


def run(kind, keys=(), sites=4, **blocks):
    scenario = {
        "seed": 1,
        "topology": {"kind": "complete", "sites": sites},
        "data": DATA,
        "algorithm": {"kind": kind, **SIZES, **QUICK.get(kind, {}), **dict(keys)},
        "baselines": [],
        "evaluation": {"every": 1000},
    }
    return netsim.run(scenario | blocks)


def is_doubted(result):
    return any("the model is worse than" in warning for warning in result.warnings)


@pytest.fixture(scope="module")
def error_alone():
    return run("ksvd").metrics["error"]


@pytest.mark.parametrize("liar", [0, 3])
@pytest.mark.parametrize("attack", ["nan", "flip", "noise"])
@pytest.mark.parametrize("kind", ["lean_ksvd", "relay_ksvd", "ship_samples"])
def test_a_lie_leaves_a_good_model_or_a_warning(kind, attack, liar, error_alone):
    result = run(kind, faults=[{"kind": "lie", "sites": [liar], "attack": attack}])
    assert result.status == "completed"
    np.testing.assert_allclose(np.linalg.norm(Trained.of(result).atoms, axis=1), 1)
    # Local minima differ by this much even without lies.
    assert result.metrics["error"] < 1.3 * error_alone or is_doubted(result)


@pytest.mark.parametrize("liars", [1, 2])
def test_more_liars_than_tolerated_are_noticed(liars):
    lie = {"kind": "lie", "count": liars, "attack": "flip"}
    assert is_doubted(run("robust_ksvd", {"tolerate": 1}, 5, faults=[lie])) == (liars > 1)


@pytest.mark.parametrize("liars", [0, 2])
def test_a_classifier_is_judged_by_its_mistakes_and_not_by_its_residuals(liars):
    """So few iterations leave larger residuals than a site has alone."""
    learner = {"kind": "lean_ksvd", "atoms": 10, "iterations": 3}
    result = run(
        "per_class",
        sites=3,
        data={"kind": "digits", "digits": [0, 3, 8]},
        algorithm={"kind": "per_class", "learner": learner},
        evaluation={"holdout": 0.3, "every": 1000},
        faults=[{"kind": "lie", "count": liars, "attack": "noise"}] * bool(liars),
    )
    assert is_doubted(result) == (result.metrics["accuracy"] < 0.9) == bool(liars)


def from_rows(tmp_path, rows):
    np.save(tmp_path / "rows.npy", rows)
    return {"kind": "file", "path": tmp_path / "rows.npy"}


@pytest.mark.parametrize("kind", ["ship_samples", "relay_ksvd"])
def test_an_offset_costs_one_atom_of_a_code_and_no_more(tmp_path, kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1200, 1)) * rng.normal(size=(6, 16))[rng.integers(6, size=1200)]
    result = run(kind, data=from_rows(tmp_path, 100 + rows + 0.1 * rng.normal(size=rows.shape)))
    assert result.metrics["error"] < 1.5 * 14 * 0.1**2


def test_too_few_rows_are_refused_where_they_would_be_the_atoms_and_else_named(tmp_path):
    data = from_rows(tmp_path, np.random.default_rng(0).normal(size=(20, 16)))
    with pytest.raises(netsim.InputError, match=r"rows are too few for 12 atoms"):
        run("relay_ksvd", data=data)
    assert any("give them away" in warning for warning in run("lean_ksvd", data=data).warnings)


def test_a_dictionary_of_zeros_is_named_and_never_used(monkeypatch):
    async def vanish(self, site, link, state, t):
        state.dictionary = 0 * state.dictionary

    monkeypatch.setattr("algorithms.review.ksvd.KSVD.iterate", vanish)
    result = run("ksvd", {"iterations": 1})
    assert "12 of the model's 12 directions are zero or not finite" in result.warnings
    with pytest.raises(netsim.RunError, match="no live site has a dictionary"):
        Trained.of(result)


def test_a_run_that_stalls_on_an_offset_names_it_and_the_advice_works(tmp_path):
    rows = netsim.load_task(
        {"topology": {"kind": "complete", "sites": 4}, "data": DATA}
        | {"algorithm": {"kind": "ksvd", **SIZES}}
    ).pooled_data()
    np.save(tmp_path / "rows.npy", rows + 10)
    data, keys = {"kind": "file", "path": tmp_path / "rows.npy"}, {"atoms": 13, "sparsity": 3}
    stalled = run("lean_ksvd", keys, data=data)
    assert "share a large offset" in " ".join(stalled.warnings)
    for advised in (
        run("lean_ksvd", keys, data=data | {"center": True}),
        run("relay_ksvd", keys, data=data),
    ):
        assert not is_doubted(advised)
        assert advised.metrics["error"] < stalled.metrics["error"] / 2
