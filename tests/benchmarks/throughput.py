"""Messages per CPU-second, as ratios to plain SimPy in the same run.

    python tests/benchmarks/throughput.py [--repeats 3] [--whole] [WORD ...]

Every row averages 20 floats over 100 sites with p = 0.5, 30 rounds at a time, with the ledger on.
Links have 10% loss, jitter and bandwidth, unless the row says otherwise. Rows take turns, and each
shows its median. --whole adds whole runs, and WORDs pick the rows whose names hold one.
The word "million" adds a row of that many sites.
"""

import argparse
import asyncio
import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import networkx as nx
import numpy as np
from peers import acknowledged_simpy, plain_simpy, tuned_simpy, workload
from threadpoolctl import threadpool_limits

import netsim
from netsim.protocols import CatchUp, Reliable

ROUNDS = 30
NEIGHBORS, WEIGHTS, START = workload()
GRAPH = nx.from_dict_of_lists(dict(enumerate(NEIGHBORS)))
MESSAGES = ROUNDS * sum(map(len, NEIGHBORS))
ROUGH = {"loss": 0.1, "jitter": "2ms", "bandwidth": "100Mbps"}
SCENARIOS = Path(__file__).parents[2] / "scenarios"
EXPECTED = np.linalg.matrix_power(WEIGHTS, ROUNDS) @ START


async def by_send_and_recv(site):
    x, peers, received = START[site.id], site.neighbors, defaultdict(dict)
    own_weight, weights = WEIGHTS[site.id, site.id], WEIGHTS[site.id, peers]
    for step in range(ROUNDS):
        for peer in peers:
            site.send(peer, x, step)
        while len(received[step]) < len(peers):
            message = await site.recv()
            received[message.tag][message.sender] = message.payload
        heard = received.pop(step)
        x = own_weight * x + weights @ np.array([heard[peer] for peer in peers])
    return x


async def by_broadcast_and_poll(site):
    x, weights = START[site.id], site.weights
    for _ in range(ROUNDS):
        site.broadcast(x)
        await asyncio.sleep(0.02)
        mail = site.poll()
        heard = np.array([weights[message.sender] for message in mail])
        x = (1 - heard.sum()) * x + heard @ np.array([message.payload for message in mail])
    return x


async def by_exchange(site):
    x, weights = START[site.id], WEIGHTS[site.id]
    for _ in range(ROUNDS):
        mail = await site.exchange(x)
        heard = weights[list(mail)]
        x = (1 - heard.sum()) * x + heard @ np.array(list(mail.values()))
    return x


async def by_gather(site):
    x = START[site.id]
    for _ in range(ROUNDS):
        heard = await site.gather(x)
        x = heard.own_weight * x + heard.weights @ heard.values
    return x


async def by_mix(site):
    return await site.mix(START[site.id], ROUNDS)


async def in_single_precision(site):
    return await site.mix(START[site.id].astype(np.float32), ROUNDS)


def emulated(once, calls, links=ROUGH, **settings):
    async def program(site):
        for _ in range(calls):
            x = await once(site)
        return x

    def run():
        result = netsim.simulate(program, GRAPH, links=links, **settings)
        assert result.messages.sent == calls * MESSAGES
        assert result.ledger.balanced
        if not result.messages.dropped:
            np.testing.assert_allclose(list(result.values.values()), EXPECTED, rtol=0, atol=1e-12)
        return result.messages.sent

    return run


def mix_with(calls=60, **links):
    return emulated(by_mix, calls, ROUGH | links)


def under_churn():
    """A tenth of the sites keep crashing, some five times in each call, and catching up."""

    async def program(site):
        catch_up = CatchUp(site)
        step, x = await catch_up.resume(START[site.id])
        while step < 40:
            x, step = await site.mix(x, ROUNDS, step=step), step + 1
            catch_up.offer(step, x)

    churn = {"kind": "churn", "count": 10, "up": "500ms", "down": "200ms", "until": "12s"}
    return netsim.simulate(program, GRAPH, links=ROUGH, faults=[churn]).messages.sent


def reliably():
    """At 5% loss. Like its peer's, its acks and retries are not among the messages returned."""

    async def program(site):
        async with Reliable(site) as link:
            return await link.mix(START[site.id], ROUNDS)

    result = netsim.simulate(program, GRAPH, links={"loss": 0.05, "jitter": "2ms"})
    np.testing.assert_allclose(list(result.values.values()), EXPECTED, rtol=0, atol=1e-12)
    return result.ledger.where(phase="main").messages.sent


def in_simpy(peer):
    def run():
        np.testing.assert_allclose(peer(NEIGHBORS, WEIGHTS, START, ROUNDS), EXPECTED, atol=1e-12)
        return MESSAGES

    return run


def cloud_ksvd(consensus):
    """One iteration of erdos_renyi.yaml, without its baselines."""
    changes = {"algorithm.iterations": 1, "baselines": [], "algorithm.consensus": consensus}
    return lambda: netsim.run(SCENARIOS / "erdos_renyi.yaml", set=changes).messages.sent


def command(scenario, *changes, compiling=False):
    """A whole run, from start-up to the report, with both baselines."""

    def run():
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
            words = [SCENARIOS / scenario, *(f"--set={it}" for it in changes), "--out", out]
            env = os.environ | ({"NUMBA_CACHE_DIR": cache} if compiling else {})
            line = [sys.executable, "-m", "netsim", "run", *words]
            subprocess.run(line, capture_output=True, check=True, env=env)
            return json.loads(Path(out, "result.json").read_text())["messages"]["sent"]

    return run


def many_sites(sites):
    """100 rounds at degree 8, from making the graph to the outcome."""

    async def program(site):
        return await site.mix(np.full(20, float(site.index)), 100)

    def run():
        graph = netsim.Topology(nx.random_regular_graph(8, sites, seed=1))
        return netsim.simulate(program, graph, links=ROUGH).messages.sent

    return run


PEER = "plain SimPy"
ROWS = {
    PEER: in_simpy(plain_simpy),
    "tuned SimPy": in_simpy(tuned_simpy),
    "acknowledged SimPy": in_simpy(acknowledged_simpy),
    "acknowledged by Reliable": reliably,
    "send and recv, fixed links": emulated(by_send_and_recv, 1, {}),
    "exchange by messages, fixed links": emulated(by_exchange, 2, {}, engine="messages"),
    "mix by messages, fixed links": emulated(by_mix, 2, {}, engine="messages"),
    "broadcast and poll": emulated(by_broadcast_and_poll, 2),
    "exchange": emulated(by_exchange, 4),
    "gather": emulated(by_gather, 8),
    "mix, fixed links": emulated(by_mix, 500, {}),
    "mix": mix_with(200),
    "mix, queue": mix_with(queue=100),
    "mix, uplink": mix_with(uplink="1Gbps"),
    "mix, duplicate": mix_with(duplicate=0.1),
    "mix, reorder": mix_with(reorder=0.1),
    "mix, ordered": mix_with(ordered=True),
    "mix, bursts of 10,000": mix_with(loss={"kind": "bursty", "rate": 0.1, "burst": 10_000}),
    "mix, deadline not reached, no loss": mix_with(deadline="1s", loss=0),
    "mix, deadline that bites": mix_with(deadline="30ms"),
    "mix, one drop": emulated(by_mix, 60, faults=[{"kind": "drop", "nth": 5_000_000}]),
    "mix, float32": emulated(in_single_precision, 60),
    "mix, 8-bit compression": emulated(by_mix, 20, compression="quantized"),
    "mix, churn": under_churn,
}
WHOLE = {
    "cloud K-SVD, weighted": cloud_ksvd({"kind": "weighted"}),
    "cloud K-SVD, tolerance": cloud_ksvd({"kind": "weighted", "tolerance": 1e-3}),
    "cloud K-SVD, chebyshev": cloud_ksvd({"kind": "chebyshev"}),
    "cloud K-SVD, push_sum": cloud_ksvd({"kind": "push_sum"}),
    "erdos_renyi.yaml": command("erdos_renyi.yaml"),
    "erdos_renyi.yaml, deadline and queue": command(
        "erdos_renyi.yaml", "links.deadline=1s", "links.queue=100"
    ),
    "quickstart.yaml": command("quickstart.yaml"),
    "quickstart.yaml, compiling": command("quickstart.yaml", compiling=True),
    "10,000 sites": many_sites(10_000),
    "100,000 sites": many_sites(100_000),
}


def measure(row):
    """Its messages for each CPU-second, and those seconds."""
    gc.collect()  # or it pays for the garbage of the row before
    began = sum(os.times()[2:4]) + time.process_time()
    messages = row()
    seconds = sum(os.times()[2:4]) + time.process_time() - began
    return messages / seconds, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    rows = {
        name: row
        for name, row in (ROWS | WHOLE if arguments.whole else ROWS).items()
        if name == PEER or any(word in name for word in arguments.words or [""])
    }
    if "million" in arguments.words:
        rows["a million sites"] = many_sites(1_000_000)
    for links in ({}, ROUGH, ROUGH | {"ordered": True}, ROUGH | {"deadline": "30ms"}):
        emulated(by_mix, 1, links)()  # loads the compiled code
    turns = defaultdict(list)
    with threadpool_limits(1):
        for _ in range(arguments.repeats):
            for name, row in rows.items():
                turns[name].append(measure(row))
    peer = np.median(turns[PEER], axis=0)[0]
    for name, measured in turns.items():
        rate, seconds = np.median(measured, axis=0)
        print(f"{name:38}{rate / 1e6:9.2f} M/s{rate / peer:9.1f} x{seconds:7.1f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:,.0f} MB")


if __name__ == "__main__":
    main()
