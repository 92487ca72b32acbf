"""This code's time over an earlier release's, with the two taking turns.

    python tests/benchmarks/against_release.py PYTHON [--repeats 3] [WORD ...]

PYTHON is that of an environment with the release installed. The three methods run on 1,000 sites of
degree 8, with 20 samples each and 5% loss, and are timed without start-up, baselines and report.
The paper's experiment is the whole command. WORDs pick the rows whose names hold one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SCENARIOS = Path(__file__).absolute().parents[2] / "scenarios"
METHODS = {  # with the iterations that both have by default
    "lean_ksvd": {"iterations": 60},
    "relay_ksvd": {"iterations": 2},
    "private_ksvd": {"iterations": 40, "epsilon": 1},
}
TIMING = """
import json, sys, time, netsim
scenario = json.loads(sys.argv[1])
netsim.run(scenario, set={"topology.sites": 10})  # loads the compiled code
cpu, wall = time.process_time(), time.perf_counter()
error = netsim.run(scenario).metrics["error"]
print(json.dumps([time.process_time() - cpu, time.perf_counter() - wall, error]))
"""


def method(python, kind, folder):
    scenario = {
        "topology": {"kind": "random_regular", "sites": 1000, "degree": 8},
        "links": {"loss": 0.05, "jitter": "2ms"},
        "data": {"kind": "synthetic", "samples_per_site": 20},
        "algorithm": {"kind": kind, "atoms": 50, **METHODS[kind]},
        "baselines": [],
    }
    command = [python, "-c", TIMING, json.dumps(scenario)]
    return json.loads(subprocess.check_output(command, cwd=folder))


def command(python, scenario, folder):
    def run(name):
        words = [python, "-m", "netsim", "run", SCENARIOS / name, "--out", "out", "--overwrite"]
        subprocess.run(words, capture_output=True, check=True, cwd=folder)

    run("quickstart.yaml")  # compiles
    cpu, wall = sum(os.times()[2:4]), time.perf_counter()
    run(scenario)
    cpu, wall = sum(os.times()[2:4]) - cpu, time.perf_counter() - wall
    return cpu, wall, json.loads(Path(folder, "out/result.json").read_text())["metrics"]["error"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python")
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    for name, measure in (dict.fromkeys(METHODS, method) | {"erdos_renyi.yaml": command}).items():
        if not any(word in name for word in arguments.words or [""]):
            continue
        turns = []
        for python in [os.path.abspath(arguments.python), sys.executable] * arguments.repeats:
            with tempfile.TemporaryDirectory() as folder:
                turns.append(measure(python, name, folder))
        then, now = np.median(turns[::2], axis=0), np.median(turns[1::2], axis=0)
        times = [
            f"{what} {now[n]:.1f} s over {then[n]:.1f} s is {now[n] / then[n]:.2f}"
            for n, what in enumerate(("CPU", "wall"))
        ]
        print(f"{name}: {'; '.join(times)}; error {now[2]:.5f}, was {then[2]:.5f}")
        pairs = np.array(turns[1::2])[:, :2] / np.array(turns[::2])[:, :2]
        print(f"  by turn: CPU {pairs[:, 0].round(2)}, wall {pairs[:, 1].round(2)}", flush=True)


if __name__ == "__main__":
    main()
