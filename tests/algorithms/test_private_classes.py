"""Private PCA in one sum, and classifiers whose classes share every release."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import netsim
from algorithms.coding.atoms import unit
from algorithms.models.pca import PCA
from algorithms.models.sums import Parameters
from algorithms.schemes.private import Private
from netsim.protocols import PrivateSum
from tests.deploy.owners import Owners

LEARNERS = {
    "pca": {"kind": "private", "model": {"kind": "pca", "rank": 6}},
    "sparse": {"kind": "private_ksvd", "atoms": 8, "sparsity": 2},
}


def digits():
    rows, labels = load_digits(return_X_y=True)
    return pd.DataFrame(rows).add_prefix("x").assign(digit=labels)


DIGITS = {"label": "digit", "classes": list("0123456789"), "columns": [f"x{n}" for n in range(64)]}


def classify(path, learner, data=DIGITS, sites=3):
    scenario = {
        "topology": {"kind": "complete", "sites": sites},
        "data": {"kind": "file", "path": str(path), **data},
        "algorithm": {"kind": "per_class", "rule": "separate", "learner": learner},
        "baselines": [],
        "evaluation": {"every": 100, "sites": 1},
    }
    return netsim.run(scenario)


@pytest.mark.parametrize("dim", [1, 6, 7])
@pytest.mark.parametrize("most", [1, 9])
def test_one_individual_moves_the_scatter_by_at_most_one(dim, most):
    rng, model, moves = np.random.default_rng(0), PCA(rank=1), []
    bounds, rows, persons = model.bounds(0.3, most), rng.normal(size=(20, dim)), np.arange(20) // 3

    def sums(rows, persons):
        codes = model.encode(rows, Parameters(np.eye(1, dim)))
        return bounds.sums(codes, persons if most > 1 else None)

    for count, scale, spread in itertools.product({1, most, 30 * most - 29}, (1e-99, 1e99), (0, 9)):
        theirs = scale * (rng.normal(size=dim) + spread * rng.normal(size=(count, dim)))
        after = sums(np.vstack([theirs, rows]), np.append([7] * count, persons))
        moves.append(np.linalg.norm(after - sums(rows, persons)))
    assert max(moves) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("dim", [6, 7])
def test_private_pca_is_one_sum_and_tends_to_the_svd_of_unit_rows(dim):
    rows = np.random.default_rng(0).normal(size=(3, 2000, dim)) * 0.6 ** np.arange(dim)
    method = Private(model=PCA(rank=3), epsilon=500)
    outcome = netsim.simulate(method.run, nx.path_graph(3), data=dict(enumerate(rows)))
    expected = np.linalg.svd(unit(np.vstack(rows)), full_matrices=False)[2][:3]
    np.testing.assert_allclose(np.abs(outcome.values[2] @ expected.T), np.eye(3), atol=1e-3)
    assert outcome.ledger.where(phase="secure_sum.ready").messages.sent == 4


@pytest.mark.parametrize("learner", LEARNERS)
def test_classes_share_the_budget_and_classify(tmp_path, learner):
    digits().to_csv(tmp_path / "digits.csv", index=False)
    result = classify(tmp_path / "digits.csv", LEARNERS[learner] | {"epsilon": 100})
    assert result.metrics["accuracy"] > 0.93
    assert result.metrics["epsilon_spent"] == pytest.approx(100)
    assert (result.privacy.epsilon, result.privacy.unit) == (100, "row")


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_person_with_rows_in_many_classes_moves_all_together_by_at_most_one(
    tmp_path, monkeypatch, learner
):
    sent, release = [], PrivateSum.sum
    monkeypatch.setattr(PrivateSum, "sum", lambda it, x, n: sent.append(x) or release(it, x, n))
    table = digits()[:900].assign(who=["talker"] * 300 + [f"p{n // 4}" for n in range(600)])
    keys = {"epsilon": 500, "iterations": 1, "rows_per_person": 4}
    for first in (0, 300):
        table[first:].to_csv(tmp_path / "digits.csv", index=False)
        data = DIGITS | {"person": "who"}
        result = classify(tmp_path / "digits.csv", LEARNERS[learner] | keys, data, sites=1)
    assert 0.95 < np.linalg.norm(sent[0] - sent[1]) <= 1 + 1e-9
    assert result.privacy.unit == "person"


@pytest.mark.slow
def test_real_sites_learn_one_private_classifier(tmp_path):
    algorithm = {"kind": "per_class", "rule": "separate"}
    algorithm["learner"] = LEARNERS["pca"] | {"epsilon": 100}
    owners = Owners(tmp_path, [["a", "b"], ["b", "c"]], {}, algorithm, data=DIGITS)
    owners.scenario["data"]["path"] = {site: f"{site}.csv" for site in "abc"}
    for number, site in enumerate("abc"):
        own = digits().query(f"digit % 3 != {number}")  # each lacks some digits
        own[number::3].to_csv(tmp_path / site / f"{site}.csv", index=False)
    results = owners.run_in_threads()
    for result in results:
        assert result.metrics["accuracy"] > 0.9
        assert result.site.epsilon_of_all_runs == pytest.approx(100)
        np.testing.assert_array_equal(*(it.arrays["dictionaries"] for it in (result, results[0])))
