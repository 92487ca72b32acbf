"""Every kind of fault, to the nanosecond. Links take 10 ms."""

import asyncio
import itertools
from contextlib import suppress

import networkx as nx
import numpy as np
import pytest

import netsim

PAIR, TRIANGLE = nx.path_graph(2), nx.complete_graph(3)


def ms(seconds):
    return round(seconds * 1e9) / 1e6


def chatter(sends, senders=(0,), end=200):
    """A program that broadcasts at these times (ms), and the log of what each site reads."""
    log = {}

    async def speak(site):
        for time in sends:
            if time >= ms(site.now):
                await asyncio.sleep(time / 1000 - site.now)
                site.broadcast(time)

    async def program(site):
        if site.id in senders:
            speaking = asyncio.create_task(speak(site))
        with suppress(TimeoutError):
            while True:
                message = await site.recv(timeout=end / 1000 - site.now)
                log.setdefault((message.sender, site.id), []).append(
                    (message.payload, ms(site.now))
                )
        if site.id in senders:
            await speaking

    return program, log


def heard(faults, sends, graph=PAIR, senders=(0,), **arguments):
    """For each (sender, receiver), the (sent, read) times; and the drops by cause."""
    program, log = chatter(sends, senders)
    outcome = netsim.simulate(program, graph, faults=faults, **arguments)
    assert outcome.ledger.balanced
    return log, outcome.ledger.drops


def window(kind, at, until, **settings):
    return {"kind": kind, "at": f"{at}ms", "until": f"{until}ms", **settings}


def on_time(*sends):
    return [(time, time + 10) for time in sends]


# Crashes.


def test_a_crashed_site_misses_what_arrives_while_it_is_down():
    log, drops = heard([window("crash", 30, 60, sites=[1])], [19, 20, 40, 49, 50, 55])
    assert log == {(0, 1): on_time(19, 50, 55)}
    assert drops == {"crash": 3}


def test_what_a_site_sent_before_it_crashed_still_arrives():
    log, drops = heard([{"kind": "crash", "sites": [0], "at": "30ms"}], [29, 30, 31])
    assert (log, drops) == ({(0, 1): on_time(29)}, {})


def test_a_restart_keeps_storage_and_loses_memory_and_inbox(network):
    async def program(site):
        if site.id == 0:
            return site.send(1, "unread")
        site.storage.setdefault("boots", []).append(ms(site.now))
        untouched = site.data == [1]
        site.data.append(2)
        await asyncio.sleep(0.1)
        return site.incarnation, site.storage, untouched, site.poll()

    network.start(program, PAIR, data={1: [1]})
    network.advance("30ms")
    network.crash(1)
    network.advance("20ms")
    network.restart(1)
    outcome = network.finish()
    assert outcome.values[1] == (1, {"boots": [0, 50]}, True, [])
    assert (outcome.messages.delivered, outcome.messages.dropped) == (1, 0)
    assert outcome.times[1] == pytest.approx((0, 0.13, 0.02))


def test_a_crash_gives_cleanup_code_no_last_word(network):
    async def program(site):
        if site.incarnation or site.id == 0:
            await asyncio.sleep(1)
            return site.storage, site.poll()
        try:
            await site.recv()
        finally:
            site.storage["farewell"] = True
            site.broadcast("farewell")

    network.start(program, PAIR)
    network.advance("10ms")
    network.crash(1)
    network.restart(1)
    assert network.finish().values == {0: ({}, []), 1: ({}, [])}


def test_a_crash_ends_a_sites_other_tasks_and_timers(network):
    ticks = []

    async def program(site):
        async def tick():
            while True:
                ticks.append(ms(site.now))
                await asyncio.sleep(0.01)

        asyncio.get_running_loop().call_later(0.05, ticks.append, "timer")
        await asyncio.gather(tick())

    network.start(program, nx.empty_graph(1))
    network.advance("25ms")
    network.crash(0)
    network.advance("1s")
    assert ticks == [0, 10, 20]


def test_a_site_that_has_returned_is_neither_crashed_nor_restarted():
    async def program(site):
        await asyncio.sleep(site.id)
        return site.incarnation

    outcome = netsim.simulate(program, PAIR, faults=[window("crash", 10, 20, sites=[0])])
    assert (outcome.values, outcome.alive) == ({0: 0, 1: 0}, {0: True, 1: True})


async def five_rounds(site):
    return [(sorted(await site.exchange(0)), ms(site.now)) for _ in range(5)]


@pytest.mark.parametrize(
    ("links", "closes"),
    [
        ({}, [10, 20, 35, 35, 35]),
        ({"detection_delay": "100ms"}, [10, 20, 115, 115, 115]),
        ({"deadline": "50ms"}, [10, 20, 70, 120, 170]),
    ],
)
def test_a_round_closes_once_the_crash_is_known(links, closes):
    crash = {"kind": "crash", "sites": [1], "at": "15ms"}
    rounds = netsim.simulate(five_rounds, PAIR, links=links, faults=[crash]).values[0]
    assert rounds == list(zip([[1], [1], [], [], []], closes, strict=True))


# Pauses and stragglers.


def test_a_paused_site_reads_its_mail_when_it_resumes():
    log, drops = heard([window("pause", 30, 60, sites=[1])], [19, 20, 40, 55])
    assert (log, drops) == ({(0, 1): [(19, 29), (20, 60), (40, 60), (55, 65)]}, {})


def test_a_paused_sites_timers_fire_late():
    log, _ = heard([window("pause", 30, 60, sites=[0])], [29, 30, 70])
    assert log == {(0, 1): [(29, 39), (30, 70), (70, 80)]}


def test_a_pause_stops_work_in_progress():
    pause = window("pause", 30, 60, sites=[0])
    outcome = netsim.simulate(lambda site: site.compute(seconds=0.05), PAIR, faults=[pause])
    assert outcome.virtual_time_s == 0.08
    assert outcome.times[0] == pytest.approx((0.05, 0, 0.03))


def test_neighbours_wait_for_a_paused_site():
    outcome = netsim.simulate(five_rounds, PAIR, faults=[window("pause", 15, 100, sites=[1])])
    assert outcome.values[0] == [([1], time) for time in (10, 20, 110, 110, 130)]


def test_a_pause_for_good_is_a_stall_that_names_it():
    with pytest.raises(netsim.Stalled, match="site 1 is paused"):
        netsim.simulate(five_rounds, PAIR, faults=[{"kind": "pause", "sites": [1], "at": "15ms"}])


async def four_jobs(site):
    ends = []
    for _ in range(4):
        await site.compute(flops=1e7)
        ends.append(ms(site.now))
    return ends


def test_a_straggler_is_slow_at_the_work_that_it_starts_meanwhile():
    outcome = netsim.simulate(four_jobs, PAIR, faults=[window("slow", 5, 50, sites=[1], factor=3)])
    assert outcome.values == {0: [10, 20, 30, 40], 1: [10, 40, 70, 80]}


def test_slowdowns_multiply_with_each_other_and_a_sites_own_speed():
    faults = [{"kind": "slow", "sites": [1], "factor": 2}, window("slow", 0, 1, sites=[1])]
    outcome = netsim.simulate(four_jobs, PAIR, faults=faults, compute={"sites": {1: "2GFLOP/s"}})
    assert outcome.values[1] == [100, 110, 120, 130]


# Cuts.


@pytest.mark.parametrize(
    "cut", [{"kind": "partition", "groups": [[1]]}, {"kind": "link_down", "links": [[1, 0]]}]
)
def test_a_cut_drops_what_is_sent_or_would_arrive_while_it_holds(cut):
    log, drops = heard([cut | {"at": "30ms", "until": "60ms"}], [19, 20, 59, 60], senders=(0, 1))
    assert log == {(0, 1): on_time(19, 60), (1, 0): on_time(19, 60)}
    assert drops == {cut["kind"]: 4}


def test_a_message_survives_a_cut_that_falls_within_its_flight():
    assert heard([window("partition", 2, 8, groups=[[0]])], [0]) == ({(0, 1): on_time(0)}, {})


@pytest.mark.parametrize(
    ("fault", "working"),
    [
        ({"kind": "partition", "groups": [[0, 1]]}, "01 10 23 32"),
        ({"kind": "partition", "groups": [[0], [1]]}, "23 32"),
        ({"kind": "partition", "groups": [[0, 1]], "one_way": True}, "01 10 20 21 23 30 31 32"),
        ({"kind": "partition", "groups": [[0], [1]], "one_way": True}, "20 21 23 30 31 32"),
        ({"kind": "link_down", "links": [[0, 1], [2, 3]]}, "02 03 12 13 20 21 30 31"),
        (
            {"kind": "link_down", "links": [[0, 1], [3, 2]], "one_way": True},
            "02 03 10 12 13 20 21 23 30 31",
        ),
        ({"kind": "drop", "sender": 0}, "10 12 13 20 21 23 30 31 32"),
        ({"kind": "drop", "receiver": 0}, "01 02 03 12 13 21 23 31 32"),
    ],
)
def test_which_links_a_fault_cuts(fault, working):
    log, _ = heard([fault], [0], nx.complete_graph(4), senders=range(4))
    assert sorted(f"{a}{b}" for a, b in log) == working.split()


def test_a_flapping_link_starts_down_and_is_left_up():
    flap = window("flap", 20, 125, links=[[0, 1]], down="20ms", up="30ms")  # down at 20, 70, 120
    log, drops = heard([flap], [5, 15, 35, 40, 59, 60, 90, 109, 124, 125, 145])
    assert log == {(0, 1): on_time(5, 40, 59, 90, 109, 125, 145)}
    assert drops == {"link_down": 4}


def test_endless_flapping_does_not_hide_a_stall():
    flap = {"kind": "flap", "links": [[0, 1]], "down": "1ms", "up": "1ms"}
    with pytest.raises(netsim.Stalled):
        netsim.simulate(lambda site: site.recv(), PAIR, faults=[flap])


def test_a_partition_heals_and_sites_agree(network):
    async def average(site):
        value = float(site.id)
        for step in range(200):
            value = await site.mix(value)
            site.record(step, value=value)
        return value

    network.start(average, nx.complete_graph(4))
    network.partition([0, 1])
    network.advance("1s")
    apart = [records[-1].values["value"] for records in network.outcome.records.values()]
    assert apart == pytest.approx([0.5, 0.5, 2.5, 2.5])
    network.heal()
    outcome = network.finish()
    assert list(outcome.values.values()) == pytest.approx([1.5] * 4)
    assert outcome.ledger.drops == {"partition": 101 * 8}
    assert outcome.virtual_time_s == 2


# Rules.


def test_the_third_message_with_a_tag_from_a_to_b_is_dropped():
    async def program(site):
        for number, tag in itertools.product(range(4), "xy"):
            site.broadcast(number, tag)
        await asyncio.sleep(1)
        return [(message.sender, message.tag, message.payload) for message in site.poll()]

    rule = {"kind": "drop", "sender": 0, "receiver": 1, "tag": "y", "nth": 3}
    calm, outcome = (netsim.simulate(program, TRIANGLE, faults=f) for f in ([], [rule]))
    calm.values[1].remove((0, "y", 2))
    assert (outcome.values, outcome.ledger.drops) == (calm.values, {"rule": 1})


def test_a_rule_counts_from_its_start_and_spares_what_is_in_flight():
    log, _ = heard([window("drop", 5, 100, nth=2)], [0, 10, 20, 30])
    assert log == {(0, 1): on_time(0, 10, 30)}


def test_a_rule_picks_rounds_by_phase():
    async def program(site):
        with site.phase("vote"):
            first = await site.exchange(1)
        return first, await site.exchange(2), ms(site.now)

    outcome = netsim.simulate(program, PAIR, faults=[{"kind": "drop", "phase": "vote"}])
    assert outcome.values[0] == ({}, {1: 2}, 20)


def test_a_delayed_message_is_overtaken_and_delays_add_up():
    faults = [window("delay", 0, 15, by="30ms"), {"kind": "delay", "by": "5ms", "nth": 2}]
    assert heard(faults, [0, 10, 20]) == ({(0, 1): [(20, 30), (0, 40), (10, 55)]}, {})


def test_a_delay_holds_a_messages_duplicate_too():
    log, _ = heard([{"kind": "delay", "by": "30ms"}], [0], links={"duplicate": 1})
    assert log == {(0, 1): [(0, 40), (0, 40)]}


# Overlaps.


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "crash", "sites": [1]},
        {"kind": "partition", "groups": [[1]]},
        {"kind": "link_down", "links": [[0, 1]]},
    ],
)
def test_overlapping_faults_hold_until_the_last_ends(fault):
    faults = [fault | {"at": "20ms", "until": "60ms"}, fault | {"at": "40ms", "until": "100ms"}]
    assert heard(faults, [0, 70, 100]) == ({(0, 1): on_time(0, 100)}, {fault["kind"]: 1})


def test_overlapping_pauses_hold_until_the_last_ends():
    faults = [window("pause", 20, 60, sites=[1]), window("pause", 40, 100, sites=[1])]
    assert heard(faults, [15]) == ({(0, 1): [(15, 100)]}, {})


def test_a_crash_for_good_outlasts_a_restart_that_was_due():
    faults = [window("crash", 20, 60, sites=[1]), {"kind": "crash", "sites": [1], "at": "40ms"}]
    assert heard(faults, [0, 70]) == ({(0, 1): on_time(0)}, {"crash": 1})


def test_a_site_that_restarts_while_paused_has_lost_its_mail_and_boots_on_resuming():
    faults = [window("pause", 5, 100, sites=[1]), window("crash", 20, 40, sites=[1])]
    assert heard(faults, [0, 20, 50]) == ({(0, 1): [(50, 100)]}, {"crash": 1})


def test_a_drop_with_several_causes_counts_once_under_the_first():
    faults = [
        window("link_down", 0, 20, links=[[0, 1]]),
        window("partition", 0, 40, groups=[[0]]),
        window("drop", 0, 60),
        window("crash", 0, 80, sites=[1]),
    ]
    _, drops = heard(faults, [0, 20, 40, 60])
    assert drops == {"link_down": 1, "partition": 1, "rule": 1, "crash": 1}
    _, drops = heard(faults, [0, 20, 40, 60], links={"loss": 1})
    assert drops == {"link_down": 1, "partition": 1, "loss": 2}


# Moments, and draws from the seed.


def test_an_iteration_comes_when_the_first_site_records_it():
    async def program(site):
        for step in range(10):
            await asyncio.sleep(1 + site.id)
            site.record(step)

    fault = {"kind": "slow", "sites": [1], "at": {"iteration": 2}, "until": {"iteration": 5}}
    (span,) = netsim.simulate(program, PAIR, faults=[fault]).faults
    assert (span.start_s, span.start_step, span.end_s, span.end_step) == (3, 2, 6, 5)


def test_drawn_sites_and_times_follow_the_seed_and_cover_their_range():
    def drawn(seed):
        crash = {"kind": "crash", "fraction": 0.2, "at": {"between": ["1s", "3s"]}}
        ring = nx.cycle_graph(10)
        outcome = netsim.simulate(lambda _: asyncio.sleep(4), ring, faults=[crash], seed=seed)
        return outcome.faults[0].start_s, {site for site, up in outcome.alive.items() if not up}

    times, victims = zip(*map(drawn, range(40)), strict=True)
    assert drawn(0) == (times[0], victims[0])
    assert {len(sites) for sites in victims} == {2}
    assert set().union(*victims) == set(range(10))
    assert 1 <= min(times) < 1.3 < 2.7 < max(times) <= 3


def test_drawn_links_go_down_both_ways():
    log, drops = heard([{"kind": "link_down", "count": 2}], [0], nx.complete_graph(4), range(4))
    assert drops == {"link_down": 4}
    assert all((b, a) in log for a, b in log)


def test_churn_keeps_sites_down_for_their_share_of_the_time():
    async def program(site):
        await asyncio.sleep(1001 - site.now)
        return site.incarnation

    churn = {"kind": "churn", "fraction": 1, "up": "3s", "down": "1s", "until": "1000s"}
    outcome = netsim.simulate(program, nx.empty_graph(8), faults=[churn])
    down = [times.down for times in outcome.times.values()]
    assert np.mean(down) == pytest.approx(1000 * 1 / (3 + 1), rel=0.1)
    assert np.mean(list(outcome.values.values())) == pytest.approx(1000 / (3 + 1), rel=0.1)
    assert len(set(down)) == len(outcome.values) == 8


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "crash"}, "faults.0: give one of `sites`, `count` and `fraction`"),
        ({"kind": "crash", "sites": [0], "count": 1}, "give one of"),
        ({"kind": "crash", "sites": [9]}, "faults.0.sites: there is no site 9"),
        ({"kind": "crash", "sites": 1}, "faults.0.sites: should be a list"),
        ({"kind": "crash", "count": 4}, "faults.0.count: there are only 3 sites"),
        (window("pause", 20, 20, sites=[0]), "faults.0.until: should come after `at`"),
        ({"kind": "drop", "at": "soon"}, "faults.0.at: 'soon' is not a quantity"),
        ({"kind": "drop", "at": {"between": [2, 1]}}, "the earlier time comes first"),
        ({"kind": "drop", "at": {"step": 1}}, "faults.0.at.step: unknown key"),
        ({"kind": "drop", "sender": 0, "receiver": 2}, "there is no link from 0 to 2"),
        ({"kind": "partition", "groups": [0, 1]}, "faults.0.groups.0: should be a list"),
        ({"kind": "partition", "groups": [[9]]}, "faults.0.groups: there is no site 9"),
        ({"kind": "partition", "groups": [[0], [0]]}, "site 0 is in two groups"),
        ({"kind": "link_down", "links": [[0, 2]]}, "faults.0.links: there is no link from 0 to 2"),
        ({"kind": "churn", "count": 1, "up": 1, "down": 1}, "until: this key is required"),
        ({"kind": "churn", "count": 1, "up": 0, "down": 1, "until": 1}, "faults.0.up: should be"),
        ({"kind": "flap", "count": 1, "up": 0, "down": 0}, "faults.0.down: should be"),
        ({"kind": "reboot"}, "unknown kind 'reboot'"),
    ],
)
def test_a_fault_that_cannot_apply_is_refused(fault, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.simulate(five_rounds, nx.path_graph(3), faults=[fault])
