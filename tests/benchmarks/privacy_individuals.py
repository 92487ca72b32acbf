"""How many individuals an epsilon needs, as means over seeds 1 to 5.

    NETSIM_DATA=folder python tests/benchmarks/privacy_individuals.py

An individual is one of MNIST's pictures, which gives one 7 x 7 patch or sixteen. Ten sites share
the pictures, and learn 64 atoms. The error is on patches of the test file.
"""

import functools
import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import netsim
from algorithms import Samples

SITES = 10
COUNTS = {16: (1000, 3000, 10_000), 1: (1000, 3000, 10_000, 30_000)}


@functools.cache
def pictures(part):
    packed = Path(os.environ["NETSIM_DATA"], f"mnist/{part}-images-idx3-ubyte.gz").read_bytes()
    return np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 28, 28)


@functools.lru_cache(4)
def patches(part, count, each, seed):
    """Of so many pictures, so many patches each that hold some ink, centred and at unit length."""
    rng = np.random.default_rng(seed)
    cuts = sliding_window_view(rng.permutation(pictures(part))[:count], (7, 7), (1, 2))[:, ::2, ::2]
    cuts = cuts.reshape(count, -1, 49)
    lots = rng.random(cuts.shape[:2]) + (np.ptp(cuts, axis=2) < 100)
    rows = np.take_along_axis(cuts, lots.argsort(axis=1)[:, :each, None], axis=1).astype(float)
    rows -= rows.mean(axis=2, keepdims=True)
    return rows / np.linalg.norm(rows, axis=2, keepdims=True).clip(min=1e-9)


class Patches(netsim.DataSource):
    count: int
    each: int
    draw: int

    def load(self, setting):
        own = np.split(patches("train", self.count, self.each, self.draw), SITES)
        test = np.split(patches("t10k", 3000, 1, 0)[:, 0], SITES)
        owners = np.arange(self.count // SITES).repeat(self.each)
        return Samples(
            local={site: rows.reshape(-1, 49) for site, rows in enumerate(own)},
            held_out=dict(enumerate(test)),
            dim=49,
            image_shape=(7, 7),
            persons=dict.fromkeys(range(SITES), owners) if self.each > 1 else None,
        )


def errors(count, each, seed):
    scenario = {
        "seed": seed,
        "topology": {"kind": "ring", "sites": SITES},
        "data": Patches(count=count, each=each, draw=seed),
        "evaluation": {"every": 1000, "sites": 1},
    }
    size, found = {"atoms": 64, "sparsity": 3}, {}
    for epsilon in (0.3, 1, 3):
        keys = {"kind": "private_ksvd", "epsilon": epsilon, **size}
        keys |= {"rows_per_person": each} if each > 1 else {}
        try:
            found[epsilon] = netsim.run(scenario | {"algorithm": keys, "baselines": []}).metrics
        except netsim.InputError:  # too few
            found[epsilon] = {"error": np.nan}
    rival = netsim.run(
        scenario | {"algorithm": {"kind": "relay_ksvd", **size}, "baselines": ["local"]}
    )
    found |= {"no privacy": rival.metrics, "alone": rival.baselines["local"]}
    return {name: metrics["error"] for name, metrics in found.items()}


def main():
    for each, counts in COUNTS.items():
        for count in counts:
            means = pd.DataFrame(errors(count, each, seed) for seed in range(1, 6)).mean()
            print(f"{count:,} with {each} each:", means.round(4).to_dict(), flush=True)


if __name__ == "__main__":
    main()
