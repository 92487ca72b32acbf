"""Time and memory at a number of sites and at ten times as many, each in a process of its own.

    python tests/benchmarks/large_networks.py 10000

A run is 10 iterations of scenarios/ten_thousand.yaml, without its baselines and report.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import netsim

SCENARIO = Path(__file__).parents[2] / "scenarios/ten_thousand.yaml"


def measure(sites):
    changes = {"algorithm.iterations": 10, "baselines": []}
    netsim.run(SCENARIO, set=changes | {"topology.sites": 10})  # loads the compiled code
    began = time.process_time()
    error = netsim.run(SCENARIO, set=changes | {"topology.sites": sites}).metrics["error"]
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, error


def main(fewer):
    first = None
    for sites in (fewer, 10 * fewer):
        command = [sys.executable, __file__, str(sites), "once"]
        seconds, kilobytes, error = json.loads(subprocess.check_output(command))
        first = first or seconds
        cost = f"{seconds:.1f} CPU-s, {seconds / first:.1f} x, {kilobytes * 1024 / 1e9:.2f} GB"
        print(f"{sites:,} sites: {cost}; error {error:.4f}", flush=True)


if __name__ == "__main__":
    if sys.argv[2:]:
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        main(int(sys.argv[1]))
