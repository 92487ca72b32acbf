"""The shared channel, against closed forms and timelines worked out by hand."""

import asyncio
import math

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.network.radio import Radio
from netsim.protocols import Reliable

BYTE = 32e-6  # seconds at 250 kbps
FULL = 116  # bytes of a message in one frame, which adds 17


def play(graph, radio, sends, until=60, faults=(), **links):
    """`sends` lists (time, sender, receiver or None, bytes). Sites return who reached them when."""

    async def program(site):
        async def speak():
            for time, sender, receiver, size in sends:
                if sender == site.id:
                    await asyncio.sleep(time - site.now)
                    if receiver is None:
                        site.broadcast(b"", size=size)
                    else:
                        site.send(receiver, b"", size=size)

        speaking, heard = asyncio.create_task(speak()), []
        try:
            while True:
                message = await site.recv(timeout=until - site.now)
                heard.append((message.sender, site.now))
        except TimeoutError:
            await speaking
            return heard

    outcome = netsim.simulate(program, graph, links={"radio": radio, **links}, faults=faults)
    assert outcome.ledger.balanced
    return outcome


def at(sender, time):
    return sender, pytest.approx(time, abs=1e-10)


def test_a_broadcast_is_one_transmission():
    outcome = play(nx.star_graph(10), {"access": "ideal"}, [(0, 0, None, 8000)])
    on_air = 8000 + 69 * 17
    assert [outcome.values[leaf] for leaf in range(1, 11)] == [[at(0, on_air * BYTE)]] * 10
    assert (outcome.bytes.payload, outcome.bytes.wire) == (8000, on_air)
    assert (outcome.messages.transmissions, outcome.messages.delivered) == (1, 10)


@pytest.mark.parametrize("load", [0.25, 0.5, 1])
def test_pure_aloha_delivers_exp_of_minus_twice_the_load(load):
    senders, frames, airtime = 200, 4000, (FULL + 17) * BYTE
    rng = np.random.default_rng(1)
    times = np.cumsum(rng.exponential(airtime / load, frames))
    sends = [(time, 1 + n % senders, 0, FULL) for n, time in enumerate(times)]
    outcome = play(nx.star_graph(senders), {"access": "aloha"}, sends, until=times[-1] + 1)
    expected = math.exp(-2 * load)
    error = math.sqrt(2 * expected * (1 - expected) / frames)  # frames are lost in pairs
    assert outcome.messages.delivered / frames == pytest.approx(expected, abs=3 * error)
    gaps = np.diff(times, prepend=-1, append=times[-1] + 1) >= airtime
    assert outcome.ledger.drops == {"collision": frames - (gaps[:-1] & gaps[1:]).sum()}


def test_a_lone_sender_has_the_throughput_of_the_standard():
    # Microseconds: mean backoff, sensing, turnaround, frame, turnaround, acknowledgement, gap.
    cycle, frames = 3.5 * 320 + 128 + 192 + 4256 + 192 + 352 + 640, 3000
    outcome = play(nx.path_graph(2), "802.15.4", [(0, 0, 1, FULL)] * frames)
    gaps = np.round(np.diff([time for _, time in outcome.values[1]]) * 1e6)
    assert set(gaps) == {cycle + 320 * (periods - 3.5) for periods in range(8)}
    assert 8e6 * FULL / gaps.mean() == pytest.approx(134_884, rel=0.006)
    assert outcome.bytes.wire == frames * (133 + 11)


@pytest.mark.parametrize(("start", "collides"), [(0.004255, True), (0.004256, False)])
def test_hidden_terminals_collide_if_they_overlap_at_all(start, collides):
    # 3 - 0 - 1 - 2: site 1 hears both senders, and site 3 only the first.
    graph = nx.Graph([(0, 1), (1, 2), (0, 3)])
    outcome = play(graph, {"access": "aloha"}, [(0, 0, None, FULL), (start, 2, None, FULL)])
    assert outcome.values[3] == [at(0, 0.004256)]
    assert outcome.values[1] == ([] if collides else [at(0, 0.004256), at(2, 0.008512)])
    assert outcome.ledger.drops == ({"collision": 2} if collides else {})


@pytest.mark.parametrize(("later", "heard"), [([2], [1]), ([2, 3], []), ([0], [])])
def test_capture_keeps_the_first_frame_against_one_other_sender(later, heard):
    sends = [(0, 1, 0, FULL), *((0.001, site, None, FULL) for site in later)]
    outcome = play(nx.star_graph(3), {"access": "aloha", "capture": 1}, sends)
    assert [sender for sender, _ in outcome.values[0]] == heard


@pytest.mark.parametrize(("graph", "lost"), [(nx.path_graph(3), 2), (nx.complete_graph(3), 0)])
def test_sensing_helps_only_senders_that_hear_each_other(graph, lost):
    # The first frame is on the air from at most 2.56 ms until at least 8.51 ms.
    radio = {"retries": 0, "frame_bytes": 250, "backoffs": 20}
    outcome = play(graph, radio, [(0, 0, 1, 239), (0.003, 2, 1, 239)])
    assert outcome.messages.dropped == lost


def test_a_site_that_sends_is_deaf():
    outcome = play(nx.path_graph(2), {"access": "aloha"}, [(0, 0, 1, FULL), (0.002, 1, 0, 1)])
    assert outcome.ledger.drops == {"collision": 2}


def test_a_message_is_lost_with_one_of_its_frames():
    sends = [(0, 0, 1, 10 * FULL), (0.02, 2, 1, 1)]
    outcome = play(nx.path_graph(3), {"access": "aloha"}, sends)
    assert outcome.values[1] == []
    assert outcome.bytes.wire == 10 * 133 + 18


@pytest.mark.parametrize(
    ("radio", "receiver", "expected"),
    [({}, None, 0.7**2), ({"retries": 0}, 1, 0.7**3), ({"retries": 1}, 1, 0.7399 * 0.91)],
)
def test_only_frames_for_one_site_are_sent_again(radio, receiver, expected):
    # The first of two frames must be answered: 1 - 0.51^2 with a retry. The last need only come.
    sends = [(0, 0, receiver, 2 * FULL)] * 1500
    outcome = play(nx.path_graph(2), {"frame_loss": 0.3, **radio}, sends)
    assert len(outcome.values[1]) / 1500 == pytest.approx(expected, abs=0.04)
    assert set(outcome.ledger.drops) == {"loss"}


def test_a_sender_gives_up_on_a_dead_site_after_three_retries():
    faults = [{"kind": "crash", "sites": [1]}]
    outcome = play(nx.path_graph(2), {}, [(1, 0, 1, 5 * FULL)], faults=faults)
    assert (outcome.ledger.drops, outcome.bytes.wire) == ({"crash": 1}, 4 * 133)


def test_a_sender_gives_up_on_a_channel_that_stays_busy():
    sends = [(0, 0, None, 5000), (0.01, 1, None, 1)]
    assert play(nx.path_graph(2), {"frame_bytes": 6000}, sends).ledger.drops == {"busy": 1}


def test_a_crash_loses_the_queue_and_a_full_queue_refuses():
    faults = [{"kind": "crash", "sites": [0], "at": "6ms"}]
    radio = {"access": "ideal", "queue": 3}
    outcome = play(nx.path_graph(2), radio, [(0, 0, 1, FULL)] * 5, faults=faults)
    assert outcome.values[1] == [at(0, 0.004256)]
    assert outcome.ledger.drops == {"queue": 2, "crash": 2}


def test_a_schedule_shares_the_channel_only_where_frames_would_meet():
    sends = [(0, 0, 1, FULL), (0, 2, 1, FULL), (0, 5, 4, FULL)]
    values = play(nx.path_graph(6), {"access": "ideal"}, sends).values
    assert (values[1], values[4]) == ([at(0, 0.004256), at(2, 0.008512)], [at(5, 0.004256)])


def test_a_frame_takes_a_free_slot_before_one_that_is_booked():
    # Site 2 has to wait for site 0, and site 4 only has to avoid site 2.
    sends = [(0, 0, 1, FULL), (0, 2, None, FULL), (0, 4, 3, FULL)]
    values = play(nx.path_graph(5), {"access": "ideal"}, sends).values
    assert values[3] == [at(4, 0.004256), at(2, 0.008512)]


def test_frames_on_a_schedule_never_overlap_at_a_receiver():
    graph = nx.random_geometric_graph(25, 0.35, seed=1)
    outcome = play(graph, {"access": "ideal"}, [(0, site, None, FULL) for site in graph])
    ends = {sender: time for heard in outcome.values.values() for sender, time in heard}
    for site, heard in outcome.values.items():
        assert len(heard) == graph.degree[site]
        assert np.diff(sorted([ends[site], *dict(heard).values()])).min() > 0.004255


def test_lora_has_semtechs_airtime_and_rests_99_times_as_long():
    radio = Radio.parse("lora")
    for length in range(13, 236):
        symbols = 12.25 + 8 + 5 * math.ceil((8 * length + 16) / 28)
        assert radio.airtime(length) / 1e6 == pytest.approx(1.024 * symbols, abs=3)
    airtime = radio.airtime(63) / 1e9
    heard = play(nx.path_graph(2), "lora", [(0, 0, 1, 50)] * 2).values[1]
    assert heard == [at(0, airtime), at(0, 101 * airtime)]


def test_a_links_own_settings_apply_to_the_whole_message():
    links = {"latency": "1s", "header_bytes": 28}
    outcome = play(nx.path_graph(2), {"access": "aloha"}, [(0, 0, 1, 100)], **links)
    assert outcome.values[1] == [at(0, 1 + (128 + 2 * 17) * BYTE)]
    assert (outcome.bytes.payload, outcome.bytes.wire) == (100, 162)


def test_a_cut_link_carries_neither_frames_nor_interference():
    faults = [{"kind": "link_down", "links": [[1, 2]]}]
    sends = [(1, 0, 1, FULL), (1, 2, 1, FULL)]
    outcome = play(nx.path_graph(3), {"access": "aloha"}, sends, faults=faults)
    assert (outcome.values[1], outcome.ledger.drops) == ([at(0, 1.004256)], {"link_down": 1})


@pytest.mark.parametrize("seed", range(12))
def test_any_run_balances_and_repeats(seed):
    rng = np.random.default_rng(seed)
    radio = {"access": ["ideal", "aloha", "csma"][seed % 3], "frame_loss": 0.05, "stagger": "20ms"}
    radio |= {"retries": 2} if seed % 3 else {}
    links = {"radio": radio, "energy": {"preset": "cc2420", "battery": rng.uniform(0.01, 0.1)}}
    links |= {"deadline": "100ms"} if seed % 2 else {"loss": 0.1, "duplicate": 0.1}
    faults = [
        {"kind": "crash", "count": 2, "at": rng.uniform(0, 0.3), "until": 0.4},
        {"kind": "pause", "count": 1, "at": 0.1, "until": 0.2},
    ]

    async def program(site):
        for step in range(8):
            site.send(site.neighbors[0], bytes(300))
            await site.mix(site.rng.normal(size=20), step=step)
        return len(site.poll())

    def run():
        graph, stop = nx.connected_watts_strogatz_graph(8, 4, 0.3, seed=seed), {"virtual_time": 1}
        return netsim.simulate(program, graph, links=links, faults=faults, seed=seed, stop=stop)

    first, again = run(), run()
    assert first.ledger.balanced
    assert first.messages.delivered
    assert first.messages.dropped
    assert (first.ledger, first.energy, first.values) == (again.ledger, again.energy, again.values)


@pytest.mark.parametrize(("lost", "retries"), [(None, 0), (2, 1)])
def test_a_long_message_neither_provokes_retries_nor_delays_them(lost, retries):
    # Site 1 spends 4.3 s on one message, and its answer to site 0 has to wait behind that.
    async def program(site):
        async with Reliable(site) as link:
            if site.index == 0:
                await asyncio.sleep(0.1)
                link.expect(1000 * FULL)
                link.send(1, b"")
            elif site.index == 1:
                link.send(2, bytes(1000 * FULL))
                link.send(2, b"")
            else:
                await link.recv(), await link.recv()

    faults = [{"kind": "drop", "sender": 1, "receiver": 2, "nth": lost}] if lost else []
    links = {"radio": {"access": "ideal"}}
    outcome = netsim.simulate(program, nx.path_graph(3), links=links, faults=faults)
    assert outcome.ledger.where(phase="reliable.retry").messages.sent == retries
    assert outcome.virtual_time_s < 8


@pytest.mark.parametrize("access", ["aloha", "csma"])
def test_acknowledgements_keep_to_the_duty_cycle(access):
    sends = [(10 * n + site / 2, site, 0, 10) for n in range(10) for site in range(1, 21)]
    radio = {"preset": "lora", "access": access, "retries": 1}
    outcome = play(nx.star_graph(20), radio, sends, until=300, energy={"transmit": "1W"})
    on_air, ack = outcome.energy.by_site[0].total_j, 23 * 8 / 5470  # a joule is a second
    assert 0.005 * 100 < on_air <= 0.01 * 170 + ack  # the senders are done in 170 s


def test_the_backoff_doubles_with_each_busy_channel_up_to_32_periods():
    # Site 0 holds the channel for 9.6 s, and site 1 tries its messages one after another.
    radio = {"frame_bytes": 300_000, "retries": 0, "queue": 1}
    sends = [(0, 0, None, 299_000), *((0.01 + n / 1000, 1, None, 1) for n in range(9000))]
    given_up = play(nx.path_graph(2), radio, sends).ledger.drops["busy"]
    periods = sum((window - 1) / 2 for window in (8, 16, 32, 32, 32))
    each = periods * 320e-6 + 5 * 128e-6 + 0.0005  # the last is the wait for the next message
    assert given_up == pytest.approx(9 / each, rel=0.04)


@pytest.mark.parametrize("radio", ["802.15.4", "lora"])
def test_the_messages_of_a_round_spread_out_unless_told_not_to(radio):
    def share_heard(**keys):
        links = {"radio": {"preset": radio, **keys}}
        run = netsim.simulate(
            lambda site: site.mix(np.zeros(100), 20), nx.path_graph(5), links=links
        )
        return run.messages.delivered / run.messages.sent

    assert share_heard() > 0.8
    assert share_heard(stagger=0) < 0.4
