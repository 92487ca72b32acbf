"""How much sooner `netsim sweep` ends with two jobs than with one. The target is 1.7 times.

    python tests/benchmarks/sweep_jobs.py [--trials 12]

It times the whole command, start-up and report included, so it needs two idle cores. It also adds
up CPU time, which a busy machine distorts less: the client's and the busiest worker's together
are about what the sweep would take if each worker had a core to itself.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

SCENARIO = Path(__file__).parents[2] / "scenarios" / "quickstart.yaml"
TARGET = 1.7


class Timing(NamedTuple):
    wall: float
    client: float  # CPU seconds
    workers: list[float]
    rows: bytes


def sweep(jobs: int, trials: int) -> Timing:
    with tempfile.TemporaryDirectory() as out:
        options = ["--vary=links.loss=0,0.1,0.3", f"--trials={trials}", f"--jobs={jobs}"]
        command = [sys.executable, "-m", "netsim", "sweep", SCENARIO, *options, "--out", out]
        started, cpu = time.perf_counter(), {}
        client = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while client.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in (client, *client.children()):
                    cpu[process.pid] = sum(process.cpu_times()[:2])
            time.sleep(0.25)
        wall, rows = time.perf_counter() - started, Path(out, "results.csv").read_bytes()
    if client.returncode:
        sys.exit(f"the sweep ended with {client.returncode}")
    return Timing(wall, cpu.pop(client.pid), sorted(cpu.values())[-jobs:], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=12, help="of each of three loss rates")
    trials = parser.parse_args().trials
    sweep(1, 1)  # so that neither pays for compiling kernels
    one, two = sweep(1, trials), sweep(2, trials)
    workers = " and ".join(f"{seconds:.1f} s" for seconds in two.workers)
    print(f"1 job:  {one.wall:.1f} s; CPU {one.client:.1f} s")
    print(f"2 jobs: {two.wall:.1f} s; CPU {two.client:.1f} s in the client, {workers} in workers")
    print(f"speed-up by the clock:  {one.wall / two.wall:.2f} (target {TARGET})")
    print(f"speed-up by CPU time:   {one.client / (two.client + max(two.workers)):.2f}")
    print(f"rows are {'identical' if one.rows == two.rows else 'DIFFERENT'}")
    sys.exit(one.rows != two.rows or one.wall / two.wall < TARGET)


if __name__ == "__main__":
    main()
