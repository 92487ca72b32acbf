"""Time and memory at a number of sites and at ten times as many, each in a process of its own.

    python tests/benchmarks/large_networks.py learning|averaging SITES

Learning is 10 iterations of scenarios/ten_thousand.yaml, without its baselines and report.
Averaging is 100 rounds of `mix` at degree 8, with loss, jitter and a bandwidth.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import netsim

SCENARIO = Path(__file__).parents[2] / "scenarios/ten_thousand.yaml"


def learning(sites):
    changes = {"topology.sites": sites, "algorithm.iterations": 10, "baselines": []}
    errors = netsim.run(SCENARIO, set=changes).curve["error"]
    return f"error from {errors[0]:.4f} to {errors[-1]:.4f}"


def averaging(sites):
    async def program(site):
        return await site.mix(np.full(20, site.index / sites), 100)

    graph = {"kind": "random_regular", "sites": sites, "degree": 8}
    links = {"loss": 0.1, "jitter": "2ms", "bandwidth": "100Mbps"}
    means = netsim.simulate(program, graph, links=links).values.values()
    return f"means within {np.ptp([mean[0] for mean in means]):.1g}"


def measure(work, sites):
    work(10)  # loads the compiled code
    began = time.process_time()
    outcome = work(sites)
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, outcome


def main(name, fewer):
    first = None
    for sites in (fewer, 10 * fewer):
        command = [sys.executable, __file__, name, str(sites), "once"]
        seconds, kilobytes, outcome = json.loads(subprocess.check_output(command))
        first = first or seconds
        cost = f"{seconds:.1f} CPU-s, {seconds / first:.1f} x, {kilobytes * 1024 / 1e9:.2f} GB"
        print(f"{sites:,} sites: {cost}; {outcome}", flush=True)


if __name__ == "__main__":
    if sys.argv[3:]:
        work = {"learning": learning, "averaging": averaging}[sys.argv[1]]
        print(json.dumps(measure(work, int(sys.argv[2]))))
    else:
        main(sys.argv[1], int(sys.argv[2]))
