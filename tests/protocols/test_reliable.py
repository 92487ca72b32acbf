import asyncio

import networkx as nx
import pytest

import netsim
from netsim.protocols import Reliable, Tree

HOSTILE = {"jitter": "8ms", "loss": 0.3, "duplicate": 0.2, "reorder": 0.2}


async def stream(site):
    async with Reliable(site) as link:
        for number in range(50):
            link.send(1 - site.id, number)
        return [(await link.recv())[1] for _ in range(50)]


@pytest.mark.parametrize("seed", range(5))
def test_everything_arrives_once_and_in_order_with_the_overhead_counted_apart(seed):
    result = netsim.simulate(stream, nx.path_graph(2), links=HOSTILE, seed=seed)
    assert result.values == {0: list(range(50)), 1: list(range(50))}
    assert result.ledger.where(phase="main").messages.sent == 100
    assert result.ledger.phases == ["main", "reliable.ack", "reliable.retry"]


def test_a_clean_link_needs_one_ack_a_message_and_no_retry():
    result = netsim.simulate(stream, nx.path_graph(2))
    assert result.ledger.phases == ["main", "reliable.ack"]
    assert result.messages.sent == 200


def test_a_dead_neighbour_is_waited_for_once():
    async def program(site):
        async with Reliable(site) as link:
            times = []
            for _ in range(3):
                assert await link.exchange(1) == {}
                times.append(site.now)
            return times, link.suspected

    result = netsim.simulate(program, nx.path_graph(2), faults=[{"kind": "crash", "sites": [1]}])
    times, suspected = result.values[0]
    assert suspected == {1}
    assert times[0] > 2
    assert times[2] - times[0] == pytest.approx(2 * 0.02)  # alone, it keeps a round trip's pace


async def count_heads(site):
    """Ten steps, each of which sums a bit for every site in the tree."""
    totals = []
    async with Tree(site) as tree:
        while len(totals) < 10:
            if tree.is_new:
                totals = await tree.agree(totals, key=len)
            elif (total := await tree.reduce(1 << site.index, sum)) is not None:
                totals.append(total)
                await asyncio.sleep(1)
    return totals


def test_a_reduction_is_one_message_each_way_on_each_edge_of_the_tree():
    result = netsim.simulate(count_heads, nx.complete_graph(6))
    assert list(result.values.values()) == [[63] * 10] * 6
    assert result.ledger.where(phase="main").messages.sent == (10 + 1) * 2 * 5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", [0.7, 0.8, 0.9])
def test_under_heavy_loss_the_tree_holds_or_says_that_it_fell_apart(loss, seed):
    settings = {"links": {"loss": loss}, "stop": {"bytes": "20MB"}, "seed": seed}
    result = netsim.simulate(count_heads, nx.wheel_graph(6), **settings)
    assert result.status == "completed"
    whole = [totals[-1] for totals in result.values.values()] == [63] * 6
    assert whole or (loss > 0.7 and "ended alone" in result.warnings[0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("graph", [nx.cycle_graph(6), nx.complete_graph(6)])
def test_the_tree_is_rebuilt_when_its_root_crashes_and_when_it_returns(graph, seed):
    links = {"jitter": "5ms", "loss": 0.1}
    crash = {"kind": "crash", "sites": [0], "at": "2.5s"}
    without = netsim.simulate(count_heads, graph, links=links, faults=[crash], seed=seed).values
    assert without.keys() == {1, 2, 3, 4, 5}
    assert all(totals == without[1] for totals in without.values())
    assert (without[1][0], without[1][-1]) == (63, 62)

    crash["until"] = "9s"
    back = netsim.simulate(count_heads, graph, links=links, faults=[crash], seed=seed).values
    assert all(back[site] == back[1] for site in graph)
    assert back[0][-1] == 63
