"""The wall time of `netsim learn` against SPAMS on the pooled rows, each as a whole command.

    NETSIM_DATA=FOLDER python tests/benchmarks/against_spams.py results/fewest_bytes

Both may use two cores, so the machine must be idle. The data is that of `fewest_bytes.py`. Figures
are means over seeds 1 to 5, but adapting is timed on seed 1.
"""

import subprocess
import sys
import time

import numpy as np
from fewest_bytes import ATOMS, OUT, REAL, SEEDS, SPARSITY, error, files, folder

import netsim

SPAMS = f"""
import sys, numpy as np, spams
seed, out, *files = sys.argv[1:]
rows = np.vstack([np.load(file) for file in files]).astype(float)
rows = np.random.default_rng(int(seed)).permutation(rows - rows.mean(axis=1, keepdims=True))
settings = dict(K={ATOMS}, mode=3, lambda1={SPARSITY}, batchsize=512, iter=1000)
np.save(out, spams.trainDL(rows.T, numThreads=2, verbose=False, **settings).T)
"""


def seconds(*words):
    began = time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - began


def by_spams(name, seed):
    took = seconds("-c", SPAMS, seed, OUT / "spams.npy", *files(name, "train"))
    return error(name, np.load(OUT / "spams.npy"), seed), took


def by_netsim(name, seed, adapt=False):
    words = [*files(name, "train"), "--atoms", ATOMS, "--sparsity", SPARSITY, "--center"]
    words += ["--held-out", folder(name) / "test/*.npy", "--seed", seed, "--set", f"adapt={adapt}"]
    took = seconds("-m", "netsim", "learn", *words, "--out", OUT / "learned", "--overwrite")
    return error(name, netsim.load(OUT / "learned").arrays["dictionaries"][0], seed), took


def main():
    OUT.mkdir(parents=True, exist_ok=True)
    by_netsim("ecg", 1)  # compiles
    for name in REAL:
        ours, theirs = np.mean([(by_netsim(name, s), by_spams(name, s)) for s in SEEDS], axis=0)
        print(
            f"{name}: netsim {ours[0]:.4f} in {ours[1]:.1f} s; "
            f"SPAMS {theirs[0]:.4f} in {theirs[1]:.1f} s; "
            f"netsim with adapting {by_netsim(name, 1, adapt=True)[1]:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
