import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.omp import omp
from algorithms.data.stream_feed import Feed
from algorithms.review.drls import DRLS, count_streams


def feed_of(rows, **rest):
    return Feed(rows, np.zeros(len(rows), int), 0, **rest)


def test_with_frozen_statistics_every_site_finds_the_pooled_solution(
    graph, samples, first_dictionary
):
    method = DRLS(atoms=8, iterations=1, batch=20, rounds=500, forgetting=0.99)
    data = {site: feed_of(rows[:20]) for site, rows in samples.items()}
    outcome = netsim.simulate(method.run, graph, data=data)

    first, prior = first_dictionary(method, 6), 5 * (0.1 * 0.99**20 + 1e-9)
    pooled = np.concatenate([feed.rows for feed in data.values()])
    x = omp(pooled, first, 3).dense()
    expected = np.linalg.solve(x.T @ x + prior * np.eye(8), x.T @ pooled + prior * first)
    for found in outcome.values.values():
        np.testing.assert_allclose(found, unit(expected), atol=1e-10)


def test_a_lone_site_solves_exponentially_weighted_least_squares(samples, first_dictionary):
    method, rows = DRLS(atoms=8, iterations=6, batch=20, forgetting=0.98), samples[0]
    outcome = netsim.simulate(method.run, nx.empty_graph(1), data={0: feed_of(rows)})

    first, z = first_dictionary(method, 6), 0.98**20
    dictionaries = [first, *(record.values["dictionary"] for record in outcome.records[0])]
    roots = [z ** ((5 - t) / 2) for t in range(6)]
    prior = np.sqrt(0.1 * z**6 + 1e-9)
    codes = [root * omp(rows, dictionaries[t], 3).dense() for t, root in enumerate(roots)]
    targets = [root * rows for root in roots]
    fit = np.linalg.lstsq(
        np.vstack([*codes, prior * np.eye(8)]), np.vstack([*targets, prior * first])
    )
    np.testing.assert_allclose(dictionaries[-1], unit(fit[0]), atol=1e-12)


@pytest.mark.parametrize(("holding", "observers", "streams"), [(5, 0, 5), (2, 0, 2), (3, 3, 1)])
def test_sites_agree_on_how_many_streams_there_are(graph, samples, holding, observers, streams):
    async def program(site):
        return await count_streams(site, site, (0,))

    data = {i: feed_of(samples[0][: 20 * (i < holding)], observers=observers) for i in graph}
    (estimate,) = set(netsim.simulate(program, graph, data=data).values.values())
    assert estimate == pytest.approx(streams, rel=0.15)
