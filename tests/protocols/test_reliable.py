import asyncio

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.api import emulate
from netsim.base.units import SECOND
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


async def sum_for_ever(site):
    async with Tree(site) as tree:
        while True:
            if tree.is_new:
                await tree.agree(0, key=int)
            else:
                await tree.reduce(np.zeros(50), sum)


@pytest.mark.parametrize("slow", [{"uplink": "50kbps"}, {"downlink": "50kbps"}], ids=str)
def test_once_faults_end_traffic_returns_to_the_rate_of_a_calm_run(slow):
    def late_traffic(faults):
        settings = {"links": slow | {"jitter": "8ms"}, "faults": faults, "seed": 110}
        network = emulate(sum_for_ever, nx.complete_graph(6), **settings)
        network.advance(20 * SECOND)
        before = network.ledger().messages
        network.advance(30 * SECOND)
        after = network.ledger().messages
        network.close()
        assert after.in_flight < 20
        return after.sent - before.sent

    churn = {"kind": "churn", "sites": [3, 4], "up": "460ms", "down": "140ms", "until": "4s"}
    assert late_traffic([churn]) == pytest.approx(late_traffic([]), rel=0.35)


def test_the_timeout_follows_round_trips_that_are_longer_than_the_links_say():
    async def program(site):
        async with Reliable(site) as link:
            for number in range(40):
                assert await link.exchange(number) == {1 - site.id: number}

    faults = [{"kind": "delay", "by": "200ms"}]
    result = netsim.simulate(program, nx.path_graph(2), faults=faults)
    assert result.ledger.where(phase="reliable.retry").messages.sent < 30  # all in the first rounds


def test_a_message_that_waits_for_the_uplink_is_not_sent_again():
    async def program(site):
        async with Reliable(site) as link:
            for peer in site.neighbors if site.id == 0 else ():
                link.send(peer, np.zeros(1000))
            return site.id and (await link.recv())[0]

    result = netsim.simulate(program, nx.star_graph(20), links={"uplink": "1Mbps"})
    # Only those that left within a round trip of their first timeout look lost.
    assert result.ledger.where(phase="reliable.retry").messages.sent <= 2


@pytest.mark.parametrize("seed", range(5))
def test_two_sites_whose_messages_collide_fall_out_of_step(seed):
    async def program(site):
        async with Reliable(site) as link:
            return await link.exchange(site.id)

    links = {"radio": {"access": "aloha"}}
    result = netsim.simulate(program, nx.path_graph(2), links=links, seed=seed)
    assert result.values == {0: {1: 1}, 1: {0: 0}}
    assert 2 <= result.ledger.drops["collision"] <= 8


def test_many_messages_in_one_instant_are_no_endless_loop(monkeypatch):
    for name in ("loop.WATCH_EVERY", "diagnosis.WATCH_EVERY", "diagnosis.SPIN_WAKEUPS"):
        monkeypatch.setattr(f"netsim.emulator.{name}", 20)
    assert netsim.simulate(stream, nx.path_graph(2)).status == "completed"


def test_a_site_is_woken_once_for_a_round_and_not_for_each_message_or_ack():
    class Counting(Reliable):
        async def _listen(self, *arguments):
            wakes.append(self.site.id)
            return await super()._listen(*arguments)

    async def program(site):
        async with Counting(site) as link:
            await link.mix(np.ones(3), 4)
            return wakes.count(site.id)

    wakes, links = [], {"jitter": "5ms"}
    assert set(netsim.simulate(program, nx.complete_graph(8), links=links).values.values()) == {4}


def test_neither_a_sender_nor_a_reader_can_change_what_another_gets():
    async def program(site):
        async with Reliable(site) as link:
            x, nested = np.full(2, site.id), (1, [site.id])
            for peer in site.neighbors:
                link.send(peer, nested)
            nested[1].clear()
            heard = await link.exchange(x)
            kept = {peer: theirs.tolist() for peer, theirs in heard.items()}
            for array in (x, *heard.values()):
                array[:] = -1
            return kept, sorted([await link.recv() for _ in site.neighbors])

    result = netsim.simulate(program, nx.complete_graph(4), links=HOSTILE)
    for site, (kept, mail) in result.values.items():
        peers = [peer for peer in range(4) if peer != site]
        assert kept == {peer: [peer, peer] for peer in peers}
        assert mail == [(peer, (1, [peer])) for peer in peers]
