"""How well the emulator predicts three real sites, joined through a slow proxy.

    NETSIM_DATA=... python -m tests.benchmarks.real_sites [--kbps 1000] [KIND...]

The proxy adds 20 ms each way, and limits the rate. The emulator is told that, and the speed of this
machine's sparse coding. Real times are by the wall clock, so they need idle cores.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from algorithms.coding.atoms import unit
from algorithms.coding.omp import omp
from tests.deploy.owners import Owners
from tests.deploy.proxy import Proxy

SITES = ["oslo", "bergen", "tromso"]
METHODS = {
    "lean_ksvd": {"iterations": 60},
    "relay_ksvd": {"iterations": 4},
    "cloud_ksvd": {"atoms": 16, "iterations": 2, "power_iterations": 3, "consensus": {"rounds": 4}},
}


def coding_speed(rows):
    atoms, seconds = unit(np.random.default_rng(0).normal(size=(128, 64))), []
    for _ in range(9):
        began = time.perf_counter()
        flops = omp(rows, atoms, 5).flops
        seconds.append(time.perf_counter() - began)
    return flops / np.median(seconds)


def measure(kind, rate, folder):
    ecg = Path(os.environ["NETSIM_DATA"], "ecg/train")
    samples = {site: np.load(ecg / f"{3 + n}.npy") for n, site in enumerate(SITES)}
    owners = Owners(
        folder,
        [["oslo", "bergen"], ["oslo", "tromso"]],
        samples,
        {"kind": kind, "atoms": 128, "sparsity": 5} | METHODS[kind],
        dialling=SITES[1:],
        data={"center": True},
        links={"latency": "20ms", "bandwidth": rate},
        compute={"speed": coding_speed(samples["oslo"].astype(float))},
    )
    emulated = owners.emulated()
    with owners, Proxy(owners.addresses["oslo"], delay=0.02, rate=rate) as proxy:
        owners.listens["oslo"], owners.addresses["oslo"] = owners.addresses["oslo"], proxy.address
        results = owners.run("--no-privacy-guarantee")
    payload = sum(result.bytes.payload for result in results)
    frames = sum(result.bytes.wire for result in results)
    seconds = max(result.virtual_time_s for result in results)
    cells = [
        f"`{kind}`",
        f"{emulated.bytes.payload:,}",
        f"{payload:,}",
        f"{frames - payload:,}",
        f"{proxy.bytes - frames:,}",
        f"{emulated.virtual_time_s:.1f} s",
        f"{seconds:.1f} s ({seconds / emulated.virtual_time_s - 1:+.0%})",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    for phase in sorted({phase for result in results for phase in result.phases} - {"connection"}):
        real = sum(r.phases[phase].bytes.payload for r in results if phase in r.phases)
        if real != (
            predicted := emulated.phases[phase].bytes.payload if phase in emulated.phases else 0
        ):
            print(f"  {phase}: {predicted:,} bytes emulated, {real:,} real")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kinds", nargs="*", default=METHODS)
    parser.add_argument("--kbps", type=float, default=1000)
    arguments = parser.parse_args()
    print("| method | payload, emulated | real | framing | TLS and gRPC | time, emulated | real |")
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as folder:
            measure(kind, 1000 * arguments.kbps, Path(folder))
