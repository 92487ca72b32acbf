import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms.data.rows import Rows
from algorithms.models.pca import PCA
from algorithms.models.sums import Parameters
from algorithms.schemes.tree import TreeScheme


def learned(model, rows, **keys):
    data = dict(enumerate(np.array_split(rows, 4)))
    return netsim.simulate(TreeScheme(model=model, **keys).run, nx.path_graph(4), data=data)


def spread(dim):
    rng = np.random.default_rng(dim)
    return rng.normal(size=(200, dim)) * 0.7 ** np.arange(dim) @ rng.normal(size=(dim, dim))


@pytest.mark.parametrize(("dim", "rank"), [(1, 1), (6, 6), (7, 3), (12, 3)])
def test_one_sum_gives_numpys_singular_vectors(dim, rank):
    outcome = learned(PCA(rank=rank), rows := spread(dim))
    expected = np.linalg.svd(rows).Vh[:rank]
    np.testing.assert_allclose(np.abs(outcome.values[3] @ expected.T), np.eye(rank), atol=1e-9)
    assert len(outcome.records[0]) == 1


def test_long_rows_get_there_by_small_sums(monkeypatch):
    monkeypatch.setattr(PCA, "one_sum", 11)
    outcome = learned(PCA(rank=3), rows := spread(12), compression=None)
    expected = np.linalg.svd(rows).Vh[:3]
    np.testing.assert_allclose(np.abs(outcome.values[3] @ expected.T), np.eye(3), atol=1e-6)


@pytest.mark.parametrize("strength", [0, 0.1, 10])
def test_adapting_adds_the_rows_shared_projections_to_them(strength):
    rng, model = np.random.default_rng(0), PCA(rank=3)
    rows, shared = rng.normal(size=(100, 8)), model.start(rng, (8,))
    both = np.vstack([rows, np.sqrt(10 * strength) * rows @ shared.T @ shared])
    found = model.adapted(Rows.of(rows), Parameters(shared), strength, rng).directions
    np.testing.assert_allclose(abs(found @ np.linalg.svd(both)[2][:3].T), np.eye(3), atol=1e-9)
