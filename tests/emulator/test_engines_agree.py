"""The fast engine against the message engine, which defines the meaning."""

import asyncio
import functools
import re
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim import protocols
from netsim.base.plugins import kinds
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import Emulation
from netsim.emulator.fast import numbering, whole_recursion
from netsim.emulator.trace import TraceWindow
from netsim.layers.codecs import Codec
from netsim.layers.compression import Compression
from netsim.network.delays import Distribution
from netsim.network.faults import Fault
from netsim.network.links import Links
from netsim.protocols.consensus import Chebyshev, PushSum, Weighted

GRAPHS = [nx.cycle_graph, nx.path_graph, nx.complete_graph, nx.star_graph, nx.wheel_graph]
DELAYS = [
    {"latency": "10ms"},
    {"latency": "10ms"},
    {"latency": 0},
    {"latency": "10ms", "jitter": "9ms"},
    {"latency": {"kind": "normal", "mean": "5ms", "std": "5ms"}},
    {"latency": {"kind": "lognormal", "median": "5ms", "sigma": 1}},
    {"latency": {"kind": "pareto", "minimum": "3ms", "alpha": 2}},
    {"latency": {"kind": "uniform", "low": "8ms", "high": "12ms"}, "header_bytes": 0},
    {"latency": {"kind": "replay", "path": str(Path(__file__).with_name("delays.csv"))}},
    {"preset": "wan", "overrides": [{"between": [0, 1], "loss": 0.5, "duplicate": 0.5}]},
    {"latency": "10ms", "overrides": [{"sender": 1, "latency": "35ms", "header_bytes": 3}]},
    {"latency": "5ms", "overrides": [{"receiver": 1, "latency": 0}]},
]
HOURS = str(Path(__file__).with_name("hours.csv"))
BURSTS = {"kind": "bursty", "rate": 0.3, "burst": 3}
LOSSES = [0, 0, 0, 0.2, 0.6, 1, BURSTS, BURSTS | {"burst": 500, "bad_loss": 0.7, "good_loss": 0.1}]
# Times lie on a grid of 5 ms, so that timers, faults and deliveries coincide.
LINK_KEYS = [
    [{"queue": 1, "bandwidth": "20kbps"}, {"queue": 5, "bandwidth": "10kbps"}],
    [{"uplink": "100kbps"}, {"uplink": {"kind": "lognormal", "median": "100kbps", "sigma": 1}}],
    [{"duplicate": 0.4}],
    [{"reorder": 0.3}, {"reorder": 0.3, "reorder_delay": "45ms"}, {"ordered": True}],
    [{"deadline": f"{ms}ms"} for ms in (5, 10, 15, 40, 1000)]
    + [{"detection_delay": delay} for delay in (0, "35ms")],
]
CODECS = [protocols.Quantized(), protocols.TopK(), protocols.Float16(), protocols.Float32()]
CODECS += [protocols.Quantized(bits=2), protocols.Quantized(error_feedback=False)]
CONSENSUS = [Weighted, functools.partial(Weighted, tolerance=0.2), Chebyshev, PushSum]
CALLS = [
    "iterate",
    "iterate",
    "gather",
    "bundle",
    "exchange",
    "objects",
    "alike",
    "max",
    "push_sum",
    "chebyshev",
    "steady",
    "varied",
]
QUIRKS = [
    *("stagger", "cancel", "send", "listen", "calls", "calls", "skip", "leave", "record", "budget"),
    *("faults", "faults", "faults", "codec", "single", "trace"),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_fault(rng, sites):
    start = 5 * int(rng.integers(40))
    when = {"at": f"{start}ms", "until": f"{start + 5 * int(rng.integers(1, 30))}ms"}
    if rng.random() < 0.15:
        when = {"at": {"iteration": int(rng.integers(3))}, "until": {"iteration": 3}}
    site = int(rng.integers(sites))
    return pick(
        rng,
        [
            {"kind": "crash", "sites": [site], "at": when["at"]},
            {"kind": "crash", "sites": [site], **when},
            {"kind": "churn", "count": 2, "up": "40ms", "down": "15ms", "until": "200ms"},
            {"kind": "pause", "sites": [site], **when},
            {"kind": "slow", "sites": [site], **when},
            {"kind": "lie", "sites": [site], **when},
            {"kind": "partition", "groups": [[site]], "one_way": bool(rng.integers(2)), **when},
            {"kind": "link_down", "count": 1, **when},
            {"kind": "flap", "count": 1, "down": "15ms", "up": "25ms", "at": when["at"]},
            {"kind": "drop", "sender": site, "nth": 3, **when},
            {"kind": "drop", "nth": int(rng.integers(1, 80)), "phase": pick(rng, [None, "odd"])},
            {"kind": "drop", "tag": "hello"},
            {"kind": "delay", "receiver": site, "by": "25ms", **when},
            {"kind": "duplicate", "sender": site, "by": pick(rng, [0, "15ms"]), **when},
            {"kind": "crash", "sites": [site], "after_sending": 2, **when},
            {"kind": "availability", "path": HOURS, "away": pick(rng, ["crash", "pause"])},
        ],
    )


async def call(site, kind, x, rounds, step):
    if kind == "varied":  # sites make different calls in one round
        kind, rounds = ["mix", "gather", "exchange", "single"][site.index % 4], 1
    if kind == "gather":
        heard = await site.gather(x, step=step)
        assert len(heard.senders) + len(heard.missing) == len(site.neighbors)
        return protocols.weighted_mean(heard) + sum(heard.missing) / 8
    if kind == "exchange":
        return x + sum(peer * y for peer, y in (await site.exchange(x, step=step)).items()) / 8
    if kind == "objects":
        heard = await site.exchange({"x": x, "text": "a" * site.index}, step=step)
        return x + sum(it["x"] * len(it["text"]) for it in heard.values()) / 8
    if kind == "alike":
        heard = await site.exchange((x, site.index), step=step)
        return x + sum(y * index for y, index in heard.values()) / 8
    if kind == "bundle":
        return (await site.mix({"x": x, "more": np.ones((2, 2), x.dtype)}, rounds, step=step))["x"]
    if kind == "max":
        return x + await protocols.network_max(site, x[0], step=step) / 8
    if kind in ("push_sum", "chebyshev"):
        return await getattr(protocols, kind)(site, x, rounds, step=step)
    if kind == "steady":
        async with Weighted(rounds=rounds, tolerance=0.2).open(site) as average:
            return await average(x, step)
    if kind == "iterate":
        async with CONSENSUS[(step + rounds) % 4](rounds=rounds).open(site) as average:
            change = functools.partial(np.multiply, site.rng.uniform(0.5, 1.5, len(x)))
            return await protocols.iterate(average, change, x, 1 + step % 3, step=step)
    if kind == "single":
        return (await site.mix(np.round(x, 2).astype(np.float32), 1, step=step)).astype(float)
    return await site.mix(x, rounds, step=step)


def draw_case(seed):
    rng = np.random.default_rng(seed)
    chance = pick(rng, [0.1, 0.3])
    quirks = {quirk for quirk in QUIRKS if rng.random() < chance}
    graph = pick(rng, GRAPHS)(int(rng.integers(3, 9)))
    links = {**pick(rng, DELAYS), "loss": pick(rng, LOSSES)}
    links["bandwidth"] = pick(rng, [None, None, "50kbps"])
    for options in LINK_KEYS:
        links |= pick(rng, options) if rng.random() < chance else {}
    settings, options = {"links": links, "seed": seed}, {}
    if "faults" in quirks:
        settings["faults"] = [draw_fault(rng, len(graph)) for _ in range(rng.integers(1, 4))]
    if "budget" in quirks:
        settings["stop"] = pick(rng, [{"virtual_time": "120ms"}, {"bytes": "9kB"}])
    if "codec" in quirks:
        options["layers"] = [functools.partial(Compression, pick(rng, CODECS))]
    if "trace" in quirks:
        options["trace"] = TraceWindow(at=0.015, until=0.06)
    rounds = rng.integers(1, 7, size=6).tolist()
    calls = [
        pick(rng, CALLS) if "calls" in quirks and rng.random() < 0.6 else "mix" for _ in rounds
    ]

    async def program(site):
        def sometimes(quirk, chance):
            return quirk in quirks and site.rng.random() < chance

        def chatter(delay):
            asyncio.get_running_loop().call_later(delay, site.broadcast, "hi", "hello")

        x, seen = site.rng.normal(size=3), []
        for step, (kind, count) in enumerate(zip(calls, rounds, strict=True)):
            if sometimes("stagger", 0.5):
                await site.compute(seconds=0.005 * site.rng.integers(12))
            if sometimes("leave", 0.04):
                break
            if sometimes("skip", 0.08):
                continue
            if sometimes("send", 0.2):
                chatter(0.005 * site.rng.integers(6))
            if sometimes("listen", 0.05):
                with suppress(TimeoutError):
                    await site.recv(timeout=pick(site.rng, [0.02, 0.02, None]))
            patience = 0.005 * site.rng.integers(6) if sometimes("cancel", 0.1) else None
            with suppress(TimeoutError), site.phase("odd" if step % 2 else "even"):
                async with asyncio.timeout(patience):
                    y = await call(site, kind, x.astype(dtype), count, step)
                    x = y.astype(float)
            mail = [(m.sender, m.sent_at) for m in site.poll()]
            seen.append((site.now, sorted(site.port.down()), mail))
            if "record" in quirks:
                site.record(step, time=site.now)
        return x, seen

    dtype = np.float32 if "single" in quirks else float
    # In single precision, a sum taken in another order may round the other way.
    coarse = "single" in quirks or "varied" in calls
    tolerance = 0 if "codec" in quirks else 1e-5 if coarse else 1e-11
    return program, graph, settings, options, tolerance


def run(program, graph, settings, options, engine):
    conditions = Conditions.parse({**settings, "engine": engine})
    return Emulation(program, netsim.Topology(graph), conditions, **options).run()


def waits(outcome):
    """A stall's diagnosis, but for the lines of code that sites are at."""
    return re.sub(r"; it is in [^;\n]*", "", outcome.cause or "")


def compare(seed):
    *case, tolerance = draw_case(seed)
    fast, plain = run(*case, "auto"), run(*case, "messages")
    assert plain.status != "failed", plain.cause
    assert (fast.status, waits(fast)) == (plain.status, waits(plain))
    assert fast.virtual_time_s == plain.virtual_time_s
    assert fast.ledger.balanced
    assert fast.ledger == plain.ledger
    assert (fast.records, fast.faults, fast.times) == (plain.records, plain.faults, plain.times)
    assert not plain.trace or fast.trace.messages == plain.trace.messages
    assert fast.values.keys() == plain.values.keys()
    for site, (x, seen) in plain.values.items():
        np.testing.assert_allclose(fast.values[site][0], x, rtol=tolerance, atol=tolerance)
        assert fast.values[site][1] == seen
    assert plain.engine.fused_share == 0
    return fast.engine.fused_share


@pytest.mark.parametrize(
    "seeds",
    [
        range(100),
        pytest.param(range(100, 300), marks=pytest.mark.ci),
        pytest.param(range(300, 10_000), marks=pytest.mark.slow),
    ],
)
def test_both_engines_give_the_same_counts_times_and_values(seeds, monkeypatch):
    monkeypatch.setattr(numbering, "STRIDE", 1)  # so that steps are often labelled afresh
    monkeypatch.setattr(numbering, "MOST_NEW", 3)
    shares = []
    for seed in seeds:
        monkeypatch.setattr(whole_recursion, "FEWEST_LINKS", 500 * (seed % 4 == 0))
        try:
            shares.append(compare(seed))
        except Exception as error:
            error.add_note(f"in case {seed}")
            raise
    assert np.mean(shares) > 0.8
    assert any(0 < share < 1 for share in shares)


@pytest.mark.parametrize("codec", CODECS, ids=repr)
@pytest.mark.parametrize("shape", [(), (7,), (3, 4)], ids=str)
def test_under_a_codec_they_agree_to_the_last_digit_however_long_the_run(codec, shape):
    async def program(site):
        x = site.rng.normal(size=shape)
        for _ in range(3):
            x = await site.mix(x + site.index % 2, 20)
            heard = await site.gather(x)
            x = heard.own_weight * x + np.tensordot(heard.weights, heard.values, 1)
        return x

    settings = {"links": {"loss": 0.5}, "compression": codec}
    fast, plain = (
        netsim.simulate(program, nx.wheel_graph(20), engine=engine, **settings)
        for engine in ("auto", "messages")
    )
    assert fast.engine.fused_share == 1
    np.testing.assert_equal(fast.values, plain.values)


def test_the_cases_draw_on_every_link_key_fault_and_codec():
    links, faults, codecs = [], [], []
    for _, _, settings, options, _ in map(draw_case, range(300)):
        links.append(settings["links"])
        faults += settings.get("faults", [])
        codecs += [layer.args[0] for layer in options.get("layers", [])]
    by_messages_only = {"model", "downlink", "radio", "energy"}
    assert set().union(*links) == Links.model_fields.keys() - by_messages_only
    laws = {it["latency"]["kind"] for it in links if isinstance(it.get("latency"), dict)}
    assert laws >= kinds(Distribution).keys()
    assert {fault["kind"] for fault in faults} >= kinds(Fault).keys()
    assert {codec.kind for codec in codecs} >= kinds(Codec).keys()


@pytest.mark.parametrize("engine", ["auto", "messages"])
@pytest.mark.parametrize("graph", [nx.cycle_graph(16), nx.gnp_random_graph(12, 0.5, seed=1)])
def test_no_message_is_late_under_loss_jitter_and_staggered_entry(graph, engine):
    async def program(site):
        for _ in range(5):
            await asyncio.sleep(site.rng.uniform(0, 0.2))
            await site.mix(np.ones(2), 4)

    links = {"latency": "10ms", "jitter": "9ms", "loss": 0.2}
    result = netsim.simulate(program, graph, links=links, engine=engine, seed=1)
    assert result.messages.late == 0
    assert result.messages.dropped > 0
    assert result.engine.fused_share == (engine == "auto")


def test_a_site_leaves_a_mix_before_a_distant_one_has_entered():
    async def program(site):
        await asyncio.sleep(60 if site.id == 5 else 0)
        await site.mix(1.0, 2)
        return site.now

    result = netsim.simulate(program, nx.path_graph(6))
    assert result.values == {0: 0.02, 1: 0.02, 2: 0.02, 3: 60.02, 4: 60.01, 5: 60.02}
    assert result.engine.fused_share == 1


@pytest.mark.parametrize("seed", range(1120, 1130))
def test_the_engines_agree_where_an_average_cancels(seed):
    """Two lossy Chebyshev rounds must leave 0, since the power method would scale up 1e-16."""
    scenario = {
        "seed": seed,
        "topology": {"kind": "path", "sites": 4},
        "links": {"loss": 0.6, "bandwidth": "10Mbps"},
        "faults": [{"kind": "partition", "groups": [[0]], "at": {"iteration": 1}}],
        "data": {"kind": "synthetic", "dim": 5, "atoms": 8, "sparsity": 2, "samples_per_site": 1},
        "algorithm": {"kind": "cloud_ksvd", "atoms": 4, "sparsity": 2, "iterations": 3}
        | {"power_iterations": 2, "consensus": {"kind": "chebyshev", "rounds": 2}},
        "baselines": [],
    }
    fast, plain = (netsim.run(scenario | {"engine": engine}) for engine in ("auto", "messages"))
    assert fast.engine.fused_share == 1
    np.testing.assert_allclose(*(it.arrays["dictionaries"] for it in (fast, plain)), atol=1e-12)


def test_a_calm_run_does_without_fused_rounds_which_are_slow_to_compile(monkeypatch):
    monkeypatch.delattr("netsim.emulator.fast.fused_rounds.FusedRounds")
    quickstart = Path(__file__).parents[2] / "scenarios/quickstart.yaml"
    result = netsim.run(quickstart, set={"algorithm.iterations": 2, "baselines": []})
    assert (result.status, result.engine.fused_share) == ("completed", 1)
