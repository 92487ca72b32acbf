"""Messages per CPU-second, as ratios to plain SimPy in the same run.

    python tests/benchmarks/throughput.py [--repeats 5] [--whole]

Every row averages 20 floats over 100 sites with p = 0.5, 30 rounds at a time, with the ledger on.
Rows take turns, and each shows its median. --whole adds `netsim run scenarios/erdos_renyi.yaml`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import networkx as nx
import numpy as np
from peers import plain_simpy, tuned_simpy, workload
from threadpoolctl import threadpool_limits

import netsim

ROUNDS = 30
NEIGHBORS, WEIGHTS, START = workload()
GRAPH = nx.from_dict_of_lists(dict(enumerate(NEIGHBORS)))
MESSAGES = ROUNDS * sum(map(len, NEIGHBORS))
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


async def by_exchange(site):
    x, peers = START[site.id], site.neighbors
    own_weight, weights = WEIGHTS[site.id, site.id], WEIGHTS[site.id, peers]
    for _ in range(ROUNDS):
        heard = await site.exchange(x)
        x = own_weight * x + weights @ np.array([heard[peer] for peer in peers])
    return x


async def by_mix(site):
    return await site.mix(START[site.id], ROUNDS)


def emulated(once, calls, **settings):
    async def program(site):
        for _ in range(calls):
            x = await once(site)
        return x

    def run():
        result = netsim.simulate(program, GRAPH, **settings)
        assert result.messages.sent == calls * MESSAGES
        assert result.ledger.balanced
        return calls, None if result.messages.dropped else list(result.values.values())

    return run


def bare_product():
    for _ in range(1000):
        z = START
        for _ in range(ROUNDS):
            z = WEIGHTS @ z
    return 1000, z


ROWS = {
    "plain SimPy": lambda: (1, plain_simpy(NEIGHBORS, WEIGHTS, START, ROUNDS)),
    "tuned SimPy": lambda: (1, tuned_simpy(NEIGHBORS, WEIGHTS, START, ROUNDS)),
    "send and recv": emulated(by_send_and_recv, 1),
    "exchange": emulated(by_exchange, 3, engine="messages"),
    "mix by messages": emulated(by_mix, 3, engine="messages"),
    "fused mix, loss and jitter": emulated(by_mix, 300, links={"loss": 0.1, "jitter": "2ms"}),
    "fused mix, fixed links": emulated(by_mix, 1000),
    "bare W @ Z": bare_product,
}


def rate(row):
    began = time.process_time()
    calls, values = row()
    seconds = time.process_time() - began
    if values is not None:
        np.testing.assert_allclose(values, EXPECTED, rtol=0, atol=1e-12)
    return calls * MESSAGES / seconds


def whole_run():
    """The command, from start-up to the report, with both baselines."""
    scenario = Path(__file__).parents[2] / "scenarios/erdos_renyi.yaml"
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "netsim", "run", scenario, "--out", out]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        sent = json.loads(Path(out, "result.json").read_text())["messages"]["sent"]
    seconds = usage.ru_utime + usage.ru_stime
    print(f"erdos_renyi.yaml: {seconds:.1f} CPU-seconds, {usage.ru_maxrss / 1e3:.0f} MB at peak")
    return sent / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    rates = defaultdict(list)
    emulated(by_mix, 2, links={"loss": 0.1})()  # loads the compiled kernels
    with threadpool_limits(1):
        for _ in range(arguments.repeats):
            for name, row in ROWS.items():
                rates[name].append(rate(row))
            if arguments.whole:
                rates["all of erdos_renyi.yaml"].append(whole_run())
    peer = statistics.median(rates["plain SimPy"])
    for name, measured in rates.items():
        median = statistics.median(measured)
        print(f"{name:28}{median / 1e6:9.2f} M/s{median / peer:9.1f} x")


if __name__ == "__main__":
    main()
