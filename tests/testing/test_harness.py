import asyncio

import networkx as nx
import pytest

import netsim
from netsim.testing import Network

PAIR = nx.path_graph(2)


async def count_pings(site):
    """Each site pings once a second, three times, and returns how many it heard."""
    for _ in range(3):
        site.broadcast("ping")
        await asyncio.sleep(1)
    return len(site.poll())


def test_time_passes_only_when_the_test_says(network):
    network.start(count_pings, PAIR)
    assert (network.now, network.ledger.messages.sent) == (0, 0)
    network.advance("9ms")
    assert (network.now, network.ledger.messages.in_flight) == (0.009, 2)
    network.advance(0.001)
    assert (network.now, network.ledger.messages.delivered) == (0.01, 2)
    assert network.outcome.status == "running"
    outcome = network.finish()
    assert (outcome.status, outcome.values, network.now) == ("completed", {0: 3, 1: 3}, 3)


async def test_it_works_inside_a_running_loop(network):
    network.start(count_pings, PAIR)
    network.advance("500ms")
    network.partition([0])
    await asyncio.sleep(0)
    network.advance("1s")
    network.heal()
    network.crash(1)
    network.restart(1)
    assert network.finish().values == {0: 3, 1: 1}


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_faults_by_hand_equal_the_same_faults_on_a_schedule(network, engine):
    async def average(site):
        value = site.rng.normal(size=2)
        for step in range(6):
            value = await site.mix(value, rounds=5, step=step)
        return value.tolist()

    ring, settings = nx.cycle_graph(6), {"links": {"jitter": "3ms", "loss": 0.1}, "seed": 3}
    network.start(average, ring, engine=engine, **settings)
    network.advance("35ms")
    network.partition([0, 1])
    network.advance("40ms")
    network.heal()
    network.crash(3)
    network.pause(5)
    network.advance("50ms")
    network.restart(3)
    network.resume(5)
    network.crash(1)
    faults = [
        {"kind": "partition", "groups": [[0, 1]], "at": "35ms", "until": "75ms"},
        {"kind": "crash", "sites": [3], "at": "75ms", "until": "125ms"},
        {"kind": "pause", "sites": [5], "at": "75ms", "until": "125ms"},
        {"kind": "crash", "sites": [1], "at": "125ms"},
    ]
    by_hand, scheduled = network.finish(), netsim.simulate(average, ring, faults=faults, **settings)
    assert by_hand.ledger == scheduled.ledger
    assert (by_hand.virtual_time_s, by_hand.faults) == (scheduled.virtual_time_s, scheduled.faults)
    assert by_hand.values == {site: pytest.approx(x) for site, x in scheduled.values.items()}


def test_the_run_waits_for_a_crashed_site_until_it_is_finished(network):
    network.start(count_pings, PAIR)
    network.crash(0, 1)
    assert network.outcome.alive == {0: False, 1: False}
    network.advance("1min")
    network.restart(0)
    outcome = network.finish()
    assert (outcome.values, outcome.virtual_time_s) == ({0: 0}, 63)


def test_waiting_sites_are_a_stall_only_at_the_finish(network):
    network.start(lambda site: site.recv("never"), PAIR)
    network.advance("1h")
    assert network.now == 3600
    with pytest.raises(netsim.Stalled, match="site 1 waits in `recv` for tag 'never'"):
        network.finish()


def test_a_site_that_raises_fails_the_step_in_which_it_does(network):
    async def fragile(site):
        await asyncio.sleep(2)
        raise KeyError("gone")

    network.start(fragile, PAIR)
    network.advance("1s")
    with pytest.raises(netsim.SiteFailed, match="site 0 failed at 2 s"):
        network.advance("5s")


def test_a_budget_stops_advance(network):
    network.start(count_pings, PAIR, stop={"virtual_time": "1.5s"})
    network.advance("1min")
    assert (network.now, network.finish().status) == (1.5, "budget")


def test_an_outcome_is_a_snapshot(network):
    async def tick(site):
        for step in range(3):
            site.record(step)
            await asyncio.sleep(1)

    network.start(tick, PAIR)
    network.partition([0])
    network.advance(0)
    early = network.outcome
    network.heal()
    network.finish()
    assert (len(early.records[0]), early.faults[0].end_s) == (1, None)


def test_any_fault_can_be_injected_now_or_later_and_ended_early(network):
    network.start(count_pings, PAIR)
    mend = network.inject("drop", sender=0)
    network.inject("link_down", links=[(1, 0)], one_way=True, at="1.5s")
    network.advance("0.5s")
    mend()
    assert network.finish().ledger.drops == {"link_down": 1, "rule": 1}


def test_an_iteration_that_has_passed_means_now(network):
    async def record_then_ping(site):
        site.record(3)
        return await count_pings(site)

    network.start(record_then_ping, PAIR)
    network.advance("0.5s")
    network.inject("drop", at={"iteration": 2})
    assert network.finish().values == {0: 1, 1: 1}


def test_leaving_unwinds_sites_that_are_still_running():
    unwound = []

    async def forever(site):
        try:
            await site.recv()
        finally:
            unwound.append(site.id)

    with Network() as network:
        network.start(forever, PAIR)
        network.advance("1s")
    assert unwound == [0, 1]


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda n: n.start(count_pings, PAIR), RuntimeError, "has been started"),
        (lambda n: n.advance("3 weeks"), netsim.InputError, "unknown unit"),
        (lambda n: n.advance(-1), netsim.InputError, "greater than or equal to 0"),
        (lambda n: n.crash(7), netsim.InputError, "there is no site 7"),
        (lambda n: n.crash(), TypeError, "at least one site"),
        (lambda n: n.partition([7]), netsim.InputError, "^groups: there is no site 7"),
        (lambda n: n.partition(0, 1), netsim.InputError, "groups.0: should be a list"),
        (lambda n: n.restart(0), RuntimeError, "has not crashed site 0"),
        (lambda n: n.inject("crash", sites=[0])(), RuntimeError, "is for good"),
        (lambda n: n.inject("crush"), netsim.InputError, "did you mean 'crash'"),
        (lambda n: n.inject("drop", until="0.5s"), netsim.InputError, "until: 0.5 s has passed"),
        (lambda n: (n.finish(), n.crash(0)), RuntimeError, "the run ended at 3 s"),
        (lambda _: Network().advance("1s"), RuntimeError, "call `start` first"),
    ],
)
def test_misuse_is_named(network, misuse, error, message):
    network.start(count_pings, PAIR)
    network.advance("1s")
    with pytest.raises(error, match=message):
        misuse(network)
