"""Link models against their closed forms, measured as a site sees them."""

import asyncio
import itertools
import math

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import netsim
from netsim.network.links import PRESETS

PAIR = nx.path_graph(2)
N = 5000


class Stream:
    """Site 0 sends `count` numbered messages, `gap` seconds apart. Times are in ms."""

    def __init__(self, links, count=N, *, gap=0, size=0, seed=1):
        async def program(site):
            for number in range(count if site.id == 0 else 0):
                site.send(1, number, size=size)
                if gap:
                    await asyncio.sleep(gap)
            while site.id == 1:
                message = await site.recv()
                arrivals.append((message.payload, message.sent_at, site.now))

        arrivals = []
        with pytest.raises(netsim.Stalled) as end:  # the receiver has read all that there is
            netsim.simulate(program, PAIR, links=links, seed=seed)
        self.ledger = end.value.result.ledger
        assert self.ledger.balanced
        numbers, sent, read = np.array(arrivals).reshape(-1, 3).T
        self.numbers = numbers.astype(int)
        self.times, self.delays = np.round(1e3 * read, 6), np.round(1e3 * (read - sent), 6)
        self.lost = ~np.isin(np.arange(count), self.numbers)

    @property
    def bursts(self):
        return [len(list(run)) for lost, run in itertools.groupby(self.lost) if lost]


def near(share, p, n=N):
    """Within four standard errors of a binomial share."""
    return abs(share - p) <= 4 * math.sqrt(p * (1 - p) / n)


@pytest.mark.parametrize(
    ("links", "law"),
    [
        ({"latency": "10ms", "jitter": "4ms"}, stats.uniform(6, 8)),
        ({"latency": {"kind": "uniform", "low": "5ms", "high": "25ms"}}, stats.uniform(5, 20)),
        ({"latency": {"kind": "normal", "mean": "20ms", "std": "3ms"}}, stats.norm(20, 3)),
        (
            {"latency": {"kind": "lognormal", "median": "8ms", "sigma": 0.7}},
            stats.lognorm(0.7, scale=8),
        ),
        (
            {"latency": {"kind": "pareto", "minimum": "4ms", "alpha": 1.5}},
            stats.pareto(1.5, scale=4),
        ),
        (
            {"latency": {"kind": "uniform", "low": "8ms", "high": "12ms"}, "jitter": "2ms"},
            stats.uniform(6, 8),
        ),
    ],
    ids=["jitter", "uniform", "normal", "lognormal", "pareto", "uniform-with-jitter"],
)
def test_delay_quantiles(links, law):
    stream = Stream(links | {"loss": 0.2})  # which must not depend on the delay
    for q in (0.01, 0.1, 0.5, 0.9, 0.99):
        assert near(np.mean(stream.delays <= law.ppf(q)), q, len(stream.delays))
    assert stats.kstest(stream.delays, law.cdf).pvalue > 1e-3
    in_order = stream.delays[np.argsort(stream.numbers)]
    assert abs(stats.spearmanr(in_order[:-1], in_order[1:]).statistic) < 4 / math.sqrt(N)


def test_a_delay_is_never_negative():
    delays = Stream({"latency": {"kind": "normal", "mean": "1ms", "std": "2ms"}}).delays
    assert delays.min() == 0
    assert near(np.mean(delays == 0), stats.norm.cdf(-0.5))


def test_replayed_delays_come_in_order_and_wrap(tmp_path):
    (tmp_path / "ping.csv").write_text("5\n7.5\n30\n1\n")
    stream = Stream({"latency": {"kind": "replay", "path": tmp_path / "ping.csv"}}, 8, gap=1)
    assert stream.delays.tolist() in [np.roll([5, 7.5, 30, 1] * 2, n).tolist() for n in range(4)]


@pytest.mark.parametrize("p", [0.02, 0.3])
def test_independent_loss_has_its_rate_and_geometric_bursts(p):
    stream = Stream({"loss": p})
    assert near(stream.lost.mean(), p)
    assert near(1 - 1 / np.mean(stream.bursts), p, stream.lost.sum())
    assert stream.ledger.drops == {"loss": stream.lost.sum()}


@pytest.mark.parametrize(("rate", "burst"), [(0.1, 5), (0.3, 20), (0.45, 1.2), (0.5, 1)])
def test_bursty_loss_is_the_two_state_chain(rate, burst):
    stream = Stream({"loss": {"kind": "bursty", "rate": rate, "burst": burst}}, 3 * N)
    to_good, to_bad = 1 / burst, rate / (1 - rate) / burst
    before, after = stream.lost[:-1], stream.lost[1:]
    assert near(after[~before].mean(), to_bad, (~before).sum())
    assert near(1 - after[before].mean(), to_good, before.sum())
    memory = 1 - to_good - to_bad  # the correlation of neighbours, which thins the sample
    assert near(stream.lost.mean(), rate, 3 * N * (1 - memory) / max(1 + memory, 1e-9))
    error = math.sqrt(burst * (burst - 1) / len(stream.bursts))
    assert abs(np.mean(stream.bursts) - burst) <= 4 * error


def test_each_state_of_the_chain_has_its_own_loss():
    lost = Stream({"loss": {"rate": 0.25, "burst": 4, "bad_loss": 0.6, "good_loss": 0.04}}).lost
    assert near(lost.mean(), 0.25 * 0.6 + 0.75 * 0.04, N / 3)


def test_more_loss_drops_the_same_messages_and_more_and_moves_no_delay():
    some, more = (Stream({"jitter": "5ms", "loss": p}, 500) for p in (0.1, 0.3))
    kept = np.isin(some.numbers, more.numbers)
    assert np.array_equal(some.numbers[kept], more.numbers)
    assert np.array_equal(some.times[kept], more.times)


def test_links_and_seeds_are_independent():
    async def program(site):
        return [len(await site.exchange(0)) for _ in range(2000)]

    runs = [netsim.simulate(program, PAIR, links={"loss": 0.5}, seed=seed) for seed in (1, 2)]
    correlations = np.corrcoef([heard for run in runs for heard in run.values.values()])
    assert np.abs(correlations - np.eye(4)).max() < 4 / math.sqrt(2000)


def test_throughput_is_the_bandwidth_less_headers_and_lost_messages_take_their_turn():
    stream = Stream({"bandwidth": "8Mbps", "loss": 0.2}, 1000, size=972)  # 1 ms each
    assert np.array_equal(stream.times, 10 + 1 + stream.numbers)
    assert (stream.ledger.bytes.payload, stream.ledger.bytes.wire) == (972_000, 1_000_000)


def test_poisson_traffic_waits_as_in_an_md1_queue():
    async def program(site):
        waits = []
        for _ in range(N):
            if site.id == 0:
                site.send(1, None, size=972)
                await asyncio.sleep(site.rng.exponential(0.002))
            else:
                message = await site.recv()
                waits.append(site.now - message.sent_at - 0.011)
        return waits

    waits = netsim.simulate(program, PAIR, links={"bandwidth": "8Mbps"}).values[1]
    assert np.mean(waits) == pytest.approx(0.001 * 0.5 / (2 * (1 - 0.5)), rel=0.1)


def test_a_full_queue_drops_its_tail():
    stream = Stream({"bandwidth": "8Mbps", "queue": 4}, 10, size=972)
    assert (stream.numbers.tolist(), stream.ledger.drops) == ([0, 1, 2, 3], {"queue": 6})


def test_an_overloaded_queue_passes_the_bandwidth_at_a_bounded_delay():
    stream = Stream({"bandwidth": "8Mbps", "queue": 4}, 1000, gap=0.00025, size=972)
    assert np.array_equal(stream.times, 11 + np.arange(1000 / 4 + 3))
    assert stream.delays.max() == 10 + 4


async def first_arrivals(site):
    """Everybody broadcasts 1,000 bytes on the wire; when each neighbour's came, in ms."""
    site.broadcast(None, size=972)
    arrivals = {}
    for _ in site.in_neighbors:
        sender = (await site.recv()).sender
        arrivals[sender] = round(site.now * 1e3, 6)
    return arrivals


@pytest.mark.parametrize(
    ("links", "outward", "inward"),
    [
        ({"bandwidth": "8Mbps"}, [11, 11, 11], 11),
        ({"uplink": "8Mbps"}, [11, 12, 13], 11),
        ({"uplink": "8Mbps", "bandwidth": "4Mbps"}, [13, 14, 15], 13),
    ],
)
def test_a_sites_links_share_its_uplink(links, outward, inward):
    arrivals = netsim.simulate(first_arrivals, nx.star_graph(3), links=links).values
    assert [arrivals[leaf][0] for leaf in (1, 2, 3)] == outward
    assert set(arrivals[0].values()) == {inward}


@pytest.mark.parametrize(
    ("links", "inward", "outward"),
    [
        ({"downlink": "8Mbps"}, [11, 12, 13], [11, 11, 11]),
        ({"downlink": "4Mbps", "uplink": "8Mbps"}, [13, 15, 17], [13, 14, 15]),
        # The hub's downlink takes messages as they come, and stands idle until the last does.
        (
            {"downlink": "8Mbps", "overrides": [{"sender": 1, "latency": "20ms"}]},
            [21, 11, 12],
            [11] * 3,
        ),
    ],
)
def test_the_links_to_a_site_share_its_downlink(links, inward, outward):
    arrivals = netsim.simulate(first_arrivals, nx.star_graph(3), links=links).values
    assert [arrivals[0][leaf] for leaf in (1, 2, 3)] == inward
    assert [arrivals[leaf][0] for leaf in (1, 2, 3)] == outward


def test_a_round_waits_for_the_downlink_which_lost_messages_do_not_use():
    async def program(site):
        heard = await site.exchange(None, size=972)
        return len(heard), round(site.now * 1e3, 6)

    links = {"downlink": "8Mbps", "overrides": [{"sender": 1, "loss": 1}]}
    assert netsim.simulate(program, nx.star_graph(100), links=links).values[0] == (99, 109)
    cut_short = netsim.simulate(
        program, nx.star_graph(100), links=links, stop={"virtual_time": "50ms"}
    )
    assert cut_short.ledger.where(receiver=0).messages.in_flight == 99 - 40
    assert cut_short.ledger.balanced


def test_duplicates_come_at_their_rate_each_with_its_own_delay():
    stream = Stream({"duplicate": 0.2, "loss": 0.1, "jitter": "4ms"})
    copies = np.bincount(stream.numbers)
    assert (copies == 2).sum() == stream.ledger.messages.duplicated
    assert near((copies == 2).sum() / N, 0.9 * 0.2)
    assert len(set(stream.delays)) > 0.99 * len(stream.delays)
    assert stats.kstest(stream.delays, stats.uniform(6, 8).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("links", "late"), [({}, 30), ({"reorder_delay": "5ms"}, 15)])
def test_reordered_messages_are_held_back_at_their_rate(links, late):
    stream = Stream({"reorder": 0.25, **links}, gap=0.001)
    assert set(stream.delays) == {10, late}
    assert near(np.mean(stream.delays == late), 0.25)


def test_jitter_reorders_unless_order_is_kept():
    free = Stream({"jitter": "5ms"}, gap=0.002)
    kept = Stream({"jitter": "5ms", "ordered": True}, gap=0.002)
    times = free.times[np.argsort(free.numbers)]
    assert near(np.mean(np.diff(times) < 0), (1 - 2 / 10) ** 2 / 2)
    assert np.array_equal(kept.numbers, np.arange(N))
    assert np.array_equal(kept.times, np.maximum.accumulate(times))


@pytest.mark.parametrize(
    ("preset", "median_ms", "bits_a_second", "loss", "header"),
    [
        ("lan", 0.25, 1e9, 0, 28),
        ("wan", 40, 100e6, 0.001, 28),
        ("wifi", 3, 50e6, 0.02, 28),
        ("satellite", 300, 10e6, 0.01, 28),
        ("lora", 50, 5470, 0.1, 13),
    ],
)
def test_presets_have_their_documented_figures(preset, median_ms, bits_a_second, loss, header):
    assert len(PRESETS) == 5
    stream = Stream({"preset": preset}, 2000, gap=1, size=500)
    sending_ms = 8e3 * (500 + header) / bits_a_second
    assert np.median(stream.delays) - sending_ms == pytest.approx(median_ms, rel=0.05)
    assert near(stream.lost.mean(), loss, 2000 / 5)
    steady = Stream({"preset": preset, "latency": 0, "jitter": 0, "loss": 0}, 1, size=500)
    assert steady.delays[0] == pytest.approx(sending_ms, abs=1e-6)


def test_overrides_pick_links_by_pair_and_direction_and_later_ones_win():
    overrides = [
        {"between": [0, 1], "latency": "20ms"},
        {"sender": 2, "latency": "30ms"},
        {"receiver": 0, "bandwidth": "8Mbps"},
        {"sender": 2, "receiver": 1, "latency": "40ms"},
    ]
    links = {"overrides": overrides}
    arrivals = netsim.simulate(first_arrivals, nx.complete_graph(3), links=links).values
    assert arrivals == {0: {1: 21, 2: 31}, 1: {0: 20, 2: 40}, 2: {0: 10, 1: 10}}


def test_an_override_may_be_a_preset_and_beats_the_graphs_own_latency():
    graph = nx.path_graph(3)
    nx.set_edge_attributes(graph, 0.007, "latency_s")
    links = {"overrides": [{"between": [1, 2], "preset": "lora", "loss": 0}]}
    arrivals = netsim.simulate(first_arrivals, graph, links=links).values
    assert arrivals[1] == {0: 7, 2: pytest.approx(50 + 8e3 * (972 + 13) / 5470)}


@pytest.mark.parametrize(
    "links",
    [
        {"latency": {"kind": "normal", "mean": "3ms", "std": "3ms"}},
        {"latency": {"kind": "pareto", "minimum": "4ms", "alpha": 1.5}},
        {"preset": "wifi"},
        {"overrides": [{"sender": 1, "preset": "lora"}, {"between": [2, 3], "preset": "wifi"}]},
    ],
)
def test_mix_stays_fused_on_these_links_and_between_faults(links):
    async def program(site):
        value = site.rng.normal(size=2)
        for step in range(40):
            value = await site.mix(value, 4)
            site.record(step)
        return value

    cut = {"kind": "partition", "groups": [[0]], "at": {"iteration": 9}, "until": {"iteration": 19}}
    fused, plain = (
        netsim.simulate(program, nx.cycle_graph(5), links=links, faults=[cut], engine=engine)
        for engine in ("auto", "messages")
    )
    assert fused.engine.fused_share > 0.85
    assert (fused.ledger, fused.virtual_time_s) == (plain.ledger, plain.virtual_time_s)
    np.testing.assert_allclose(list(fused.values.values()), list(plain.values.values()))


def test_a_directed_link_carries_one_way():
    ring = nx.cycle_graph(3, nx.DiGraph)
    assert netsim.simulate(first_arrivals, ring).values == {0: {2: 10}, 1: {0: 10}, 2: {1: 10}}
    with pytest.raises(netsim.SiteFailed, match="site 0 has no link to 2"):
        netsim.simulate(lambda site: site.send(site.in_neighbors[0], None), ring)


def test_on_a_schedule_idle_edges_send_nothing():
    halves = [[(0, 1), (2, 3)], [(1, 2), (3, 0)]]
    square = netsim.Topology(nx.cycle_graph(4), schedule=halves)
    once = netsim.simulate(lambda site: site.mix(site.id, 1), square)
    assert list(once.values.values()) == [0.5, 0.5, 2.5, 2.5]
    assert once.ledger.where(sender=1, receiver=2).messages.sent == 0
    twice = netsim.simulate(lambda site: site.mix(site.id, 2), square)
    assert list(twice.values.values()) == [1.5] * 4
    assert twice.ledger.by_link()["sent"].tolist() == [1] * 8


class EveryThird(netsim.LinkModel):
    delay: netsim.Duration

    def transit(self, packet):
        packet.state["bytes"] = packet.state.get("bytes", 0) + packet.size
        assert packet.state["bytes"] == 1000 * (packet.number + 1)
        assert (packet.sender, packet.receiver, packet.now) == (0, 1, packet.number)
        return None if packet.number % 3 == 2 else self.delay


class Exponential(netsim.LinkModel):
    def transit(self, packet):
        return packet.rng.exponential(0.005)


def test_an_own_model_replaces_delay_and_loss_and_keeps_the_bandwidth():
    links = {"model": EveryThird(delay="7ms"), "loss": 1, "bandwidth": "8Mbps"}
    stream = Stream(links, 6, gap=1, size=972)
    assert (stream.numbers.tolist(), set(stream.delays)) == ([0, 1, 3, 4], {8})
    assert stream.ledger.drops == {"loss": 2}


def test_an_own_models_draws_follow_the_seed():
    first, again, other = (Stream({"model": Exponential()}, 1000, seed=s).delays for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert stats.kstest(first, stats.expon(scale=5).cdf).pvalue > 1e-3


@pytest.mark.parametrize("delay", [-1, math.nan, math.inf, "5ms", False])
def test_an_own_model_that_gives_no_delay_is_named(delay):
    class Broken(netsim.LinkModel):
        def transit(self, packet):
            return delay

    with pytest.raises(netsim.SiteFailed, match=f"Broken gave a delay of {delay!r}") as failure:
        netsim.simulate(lambda site: site.exchange(0), PAIR, links={"model": Broken()})
    assert failure.value.result.ledger.balanced


def test_a_scenario_names_a_model_beside_it_and_its_stored_copy_reruns(tmp_path):
    (tmp_path / "radio.py").write_text(
        "import netsim\n"
        "class Periodic(netsim.LinkModel):\n"
        "    every: int\n"
        "    def transit(self, packet):\n"
        "        return 0.5 if (packet.number + 1) % self.every else None\n"
    )
    (tmp_path / "radio.yaml").write_text(
        "topology: {kind: ring, sites: 3}\n"
        "links: {overrides: [{sender: 0, model: {kind: 'radio:Periodic', every: 4}}]}\n"
        "data: {kind: synthetic, dim: 4, atoms: 4, sparsity: 1, samples_per_site: 20}\n"
        "algorithm: {kind: cloud_ksvd, atoms: 4, iterations: 1, power_iterations: 1}\n"
        "baselines: []\n"
    )
    result = netsim.run(tmp_path / "radio.yaml")
    assert result.links["dropped"] == [10, 10, 0, 0, 0, 0]
    assert netsim.run(result.scenario).links == result.links


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({"preset": "wi-fi"}, "links.preset: unknown preset 'wi-fi'; did you mean 'wifi'"),
        ({"latency": "-1ms"}, "links.latency: should be greater than or equal to 0"),
        ({"latency": "1ms", "jitter": "2ms"}, "links.jitter: should be at most the latency, 1ms"),
        ({"latency": {"kind": "gauss"}}, "links.latency.kind: unknown kind"),
        ({"latency": {"kind": "pareto", "minimum": 1, "alpha": 1}}, "links.latency.alpha"),
        ({"latency": {"kind": "uniform", "low": 2, "high": 1}}, "high: should be at least `low`"),
        ({"loss": 30}, "links.loss: should be less than or equal to 1, not 30"),
        ({"loss": {"rate": 0.9, "burst": 2}}, "links.loss.rate: .* at most 0.667"),
        ({"loss": {"kind": "gilbert", "rate": 0.1, "burst": 2}}, "links.loss.kind: .*'bursty'"),
        ({"bandwidth": "10MBps"}, "links.bandwidth: unknown unit"),
        ({"queue": 5}, "links.queue: nothing queues"),
        ({"ordered": True, "reorder": 0.1}, "links.ordered: a link can't both"),
        ({"deadline": 1, "detection_delay": 1}, "links.deadline: `deadline` replaces"),
        ({"overrides": [{"latency": 1}]}, "links.overrides.0: give either `between`"),
        ({"overrides": [{"sender": 5}]}, "links.overrides.0: there is no site 5"),
        ({"overrides": [{"sender": 0, "queue": 5}]}, "links.overrides.0.queue: nothing queues"),
        ({"ordered": True, "overrides": [{"sender": 0, "reorder": 1}]}, "overrides.0.ordered"),
        (
            {"overrides": [{"sender": 0, "latency": {"kind": "replay", "path": "none.csv"}}]},
            "links.overrides.0.latency.path: .*none.csv",
        ),
    ],
)
def test_impossible_links_are_refused(links, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.simulate(first_arrivals, PAIR, links=links)
