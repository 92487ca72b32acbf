"""How time and memory grow, with each run in a process of its own.

    python tests/benchmarks/scaling.py

Time is that of the experiment alone, without start-up and the report, which would flatter ratios.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import netsim

BASE = {"sites": 1000, "samples": 20, "iterations": 3}
ALGORITHMS = {
    "cloud_ksvd": {"power_iterations": 1, "warm_start": True},
    "lean_ksvd": {},
}


def measure(kind, sites, samples, iterations):
    scenario = {
        "topology": {"kind": "random_regular", "sites": sites, "degree": 8},
        "links": {"jitter": "2ms"},
        "data": {"kind": "synthetic", "samples_per_site": samples},
        "algorithm": {"kind": kind, "atoms": 50, "iterations": iterations, **ALGORITHMS[kind]},
    }
    netsim.run(scenario, set={"topology.sites": 10, "algorithm.iterations": 1})  # loads kernels
    began = time.process_time()
    sent = netsim.run(scenario).messages.sent
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return time.process_time() - began, peak, sent


def in_a_process(kind, sizes):
    command = [sys.executable, Path(__file__), kind, json.dumps(sizes)]
    return json.loads(subprocess.check_output(command))


def main():
    for kind in ALGORITHMS:
        base = None
        for grown in (None, *BASE):
            sizes = {name: size * (10 if name == grown else 1) for name, size in BASE.items()}
            seconds, peak, sent = in_a_process(kind, sizes)
            base = base or seconds
            print(
                f"{kind:11}{f'10 x {grown}' if grown else 'base':16}{sent:>13,} messages"
                f"{seconds:7.1f} s{seconds / base:6.1f} x{peak:7.0f} MB"
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], **json.loads(sys.argv[2]))))
    else:
        main()
