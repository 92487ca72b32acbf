import functools

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim import protocols
from netsim.protocols import Consensus, chebyshev, network_max, push_sum

GRAPH = nx.connected_watts_strogatz_graph(12, 4, 0.3, seed=1)
ONE_WAY = nx.DiGraph([*nx.cycle_graph(12, nx.DiGraph).edges, (0, 5), (7, 2), (9, 4), (3, 10)])
START = np.random.default_rng(0).normal(size=(12, 3))
HOSTILE = {"jitter": "8ms", "loss": 0.3, "duplicate": 0.2, "reorder": 0.2}


def furthest_from_mean(result):
    return np.abs(np.array(list(result.values.values())) - START.mean(axis=0)).max()


def average(block, **settings):
    async def program(site):
        async with Consensus.parse(block).open(site) as mean:
            return await mean(START[site.index], (0,))

    return netsim.simulate(program, GRAPH, **settings)


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("graph", [GRAPH, ONE_WAY])
@pytest.mark.parametrize("closing", [{}, {"deadline": "25ms"}])
def test_push_sum_is_exact_under_loss_duplication_and_reordering(graph, closing, seed):
    async def program(site):
        return await push_sum(site, START[site.index], 300)

    result = netsim.simulate(program, graph, links=HOSTILE | closing, seed=seed)
    assert furthest_from_mean(result) < 1e-9
    assert result.messages.dropped > 0.25 * result.messages.sent
    assert result.messages.duplicated > 0


@pytest.mark.parametrize(
    "block",
    [
        {"kind": "weighted", "rounds": 200},
        {"kind": "chebyshev", "rounds": 50},
        {"kind": "push_sum", "rounds": 200},
        {"kind": "gossip", "rounds": 200},
        {"kind": "reliable", "rounds": 200},
        {"kind": "tree"},
    ],
    ids=lambda block: block["kind"],
)
def test_every_kind_finds_the_mean_and_predicts_its_traffic(block):
    result = average(block, links={"jitter": "3ms"})
    assert furthest_from_mean(result) < 1e-9
    predicted = Consensus.parse(block).traffic(netsim.Topology(GRAPH), 3)
    if block["kind"] != "tree":  # which has to be built first
        assert result.messages.sent == predicted.messages
        assert result.bytes.payload == predicted.payload_bytes


def test_loss_biases_plain_averaging_but_not_reliable_or_tree():
    assert furthest_from_mean(average({"rounds": 200}, links=HOSTILE)) > 1e-3
    assert furthest_from_mean(average({"kind": "tree"}, links=HOSTILE)) < 1e-12
    assert furthest_from_mean(average({"kind": "reliable", "rounds": 150}, links=HOSTILE)) < 1e-9


def test_the_stopping_rule_ends_averaging_early_by_counted_messages():
    result = average({"rounds": 10_000, "tolerance": 1e-6})
    rounds = result.ledger.where(phase="main").messages.sent // 48
    assert 10 < rounds < 200
    assert furthest_from_mean(result) < 1e-5
    maxima = result.ledger.where(phase="stopping_rule").messages.sent
    assert maxima == rounds * nx.diameter(GRAPH) * 48


def test_chebyshev_meets_its_closed_form_on_a_ring():
    sites, rounds = 40, 30
    slowest = np.cos(2 * np.pi * np.arange(sites) / sites)

    async def program(site):
        return await chebyshev(site, slowest[site.index], rounds)

    result = netsim.simulate(program, nx.cycle_graph(sites))
    lowest, highest = -1 / 3, (1 + 2 * np.cos(2 * np.pi / sites)) / 3
    shrunk = 1 / np.cosh(rounds * np.arccosh((2 - highest - lowest) / (highest - lowest)))
    np.testing.assert_allclose(list(result.values.values()), shrunk * slowest, atol=1e-12)
    assert result.prior_knowledge == ["spectral bounds"]


def test_the_maximum_takes_a_diameter_of_rounds():
    async def program(site):
        return await network_max(site, site.id)

    result = netsim.simulate(program, nx.path_graph(6))
    assert set(result.values.values()) == {5}
    assert (result.messages.sent, result.bytes.payload) == (5 * 10, 5 * 10 * 8)


@pytest.mark.parametrize("fault", [None, "stacking", "changing"])
def test_stacked_changes_stand_in_for_the_sites_own_unless_they_fail(fault):
    stacks = []

    class Scale(functools.partial):
        @staticmethod
        def stacked(each):
            stacks.append(len(each))
            factors = np.array([change.args[0] for change in each])[:, None]
            if fault == "stacking":
                raise ValueError
            return functools.partial(np.multiply, "text" if fault else factors)

    async def program(site):
        async with protocols.Weighted(rounds=2).open(site) as average:
            change = Scale(np.multiply, 1.0 + site.id)
            return await protocols.iterate(average, change, np.ones(3), 4, step=0)

    values = netsim.simulate(program, nx.complete_graph(5)).values
    np.testing.assert_allclose([*values.values()], 3.0**4)  # the mean factor, four times
    assert stacks == [5]
