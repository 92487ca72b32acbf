from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms.coding.atoms import turn, unit
from algorithms.coding.sphere import best_on_sphere, spectrum
from algorithms.review.admm_ksvd import AdmmKSVD
from algorithms.review.ksvd import KSVD


def errors_of(rows_at_sites):
    rng = np.random.default_rng(2)
    stretch = np.array([2.5, 1, 1, 1, 1, 1]) * np.linalg.qr(rng.normal(size=(6, 6)))[0]
    return {site: rng.normal(size=(rows, 6)) @ stretch.T for site, rows in enumerate(rows_at_sites)}


def update_one_atom(graph, errors, rounds):
    """Each site's atom, and the multiplier that its rounds add up to."""

    async def program(site):
        multiplier = np.zeros(6)

        async def mix(x, step):
            mixed = await site.mix(x, step=step)
            multiplier[:] += x - mixed
            return mixed

        link = SimpleNamespace(mix=mix, exchange=site.exchange)
        method = AdmmKSVD(atoms=1, rounds=rounds)
        atom, _ = await method.agree(site, link, site.data, unit(np.ones(6)), np.zeros(6), (0,))
        return atom, multiplier

    values = netsim.simulate(program, graph, data=errors).values.values()
    return map(np.array, zip(*values, strict=True))


@pytest.mark.parametrize("rows", [(9, 12, 30, 8, 15), (0, 3, 0, 0, 20)], ids=["all", "two"])
def test_an_atom_tends_to_the_top_eigenvector_of_the_summed_errors(graph, rows):
    errors = errors_of(rows)
    top = np.linalg.svd(np.concatenate(list(errors.values())))[2][0]
    distances = []
    for rounds in (10, 30, 300):
        atoms, multipliers = update_one_atom(graph, errors, rounds)
        np.testing.assert_allclose(multipliers.sum(axis=0), 0, atol=1e-13)
        distances.append(turn(top, atoms))
    assert distances[0] > distances[1] > 1e-9 > distances[2]


def test_an_atom_that_nobody_uses_is_kept(graph):
    atoms, _ = update_one_atom(graph, errors_of([0] * 5), rounds=5)
    np.testing.assert_allclose(atoms, unit(np.ones((5, 6))), atol=1e-15)


def test_with_enough_rounds_an_iteration_is_that_of_centralized_ksvd(graph, samples):
    method = AdmmKSVD(atoms=4, sparsity=2, iterations=1, rounds=400)
    outcome = netsim.simulate(method.run, graph, data=samples)
    pooled = {0: np.concatenate(list(samples.values()))}
    alone = KSVD(atoms=4, sparsity=2, iterations=1)
    expected = netsim.simulate(alone.run, nx.empty_graph(1), data=pooled).values[0]
    assert max(turn(expected, found) for found in outcome.values.values()) < 1e-6


@pytest.mark.parametrize("rows", [1, 3, 6, 20])
@pytest.mark.parametrize("pull", [0, 1e-14, 1e-3, 1, 1e3])
@pytest.mark.parametrize("across_the_top", [False, True])
def test_the_point_on_the_sphere_is_the_global_maximum(rows, pull, across_the_top):
    """Its certificate: (m I - M) d = b for a number m no less than M's top eigenvalue."""
    rng = np.random.default_rng(rows)
    error, b = rng.normal(size=(rows, 6)), pull * rng.normal(size=6)
    matrix = error.T @ error
    values, vectors = np.linalg.eigh(matrix)
    if across_the_top:
        b -= (b @ vectors[:, -1]) * vectors[:, -1]

    d = best_on_sphere(*spectrum(error), b, unit(np.ones(6)))

    m, tolerance = d @ matrix @ d + b @ d, 1e-9 * (values[-1] + pull)
    assert d @ d == pytest.approx(1)
    np.testing.assert_allclose(m * d - matrix @ d, b, atol=tolerance)
    assert m >= values[-1] - tolerance


@pytest.mark.parametrize("sign", [1, -1])
def test_of_two_equal_maxima_it_takes_the_one_nearer_the_previous_atom(sign):
    d = best_on_sphere(*spectrum(np.diag([3.0, 1.0])), np.zeros(2), sign * np.array([0.6, 0.8]))
    np.testing.assert_allclose(d, [sign, 0], atol=1e-12)


def test_too_few_rounds_for_the_graph_are_reported(small):
    result = small("admm_ksvd", topology={"kind": "path", "sites": 8}, **{"algorithm.rounds": 1})
    assert "algorithm.rounds is too low for this graph" in result.warnings[0]
