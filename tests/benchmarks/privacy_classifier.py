"""A private classifier of MNIST's digits at 14 x 14, beside its rivals, over seeds 1 to 5.

    NETSIM_DATA=folder python tests/benchmarks/privacy_classifier.py [--real]

Ten sites on a ring share the training file unequally, and all are judged on the test file. With
--real, the first seed also runs at real sites on this machine. diffprivlib is used if installed;
its version 0.6.6 needs scikit-learn 1.6.
"""

import gzip
import itertools
import os
import sys
import tempfile
import warnings
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import netsim

SITES, SEEDS, RANK = 10, range(1, 6), 10
COLUMNS = [f"x{number}" for number in range(196)]
DATA = {"label": "digit", "classes": list("0123456789"), "columns": COLUMNS, "normalize": True}
LEARNER = {"kind": "private", "epsilon": 1, "model": {"kind": "pca", "rank": RANK}}
ALGORITHM = {"kind": "per_class", "rule": "separate", "learner": LEARNER}


def mnist(part):
    def read(name, offset):
        packed = Path(os.environ["NETSIM_DATA"], f"mnist/{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=offset)

    pixels = read("images-idx3", 16).reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
    return pixels.round().astype(np.uint8).reshape(-1, 196), read("labels-idx1", 8)


def homes(labels, seed):
    """Each digit is divided among the sites in shares drawn from a Dirichlet law of 0.5."""
    rng, sites = np.random.default_rng(seed), np.zeros(len(labels), int)
    for digit in range(10):
        shares = rng.dirichlet([0.5] * SITES)
        sites[labels == digit] = rng.choice(SITES, (labels == digit).sum(), p=shares)
    return sites


def write(path, rows, labels):
    pd.DataFrame(rows, columns=COLUMNS).assign(digit=labels).to_csv(path, index=False)


def unit(rows):
    return rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)


def nearest_subspace(bases, test):
    """The accuracy of a basis for each class."""
    fits = [np.linalg.norm(test[0] @ basis.T, axis=1) for basis in bases]
    return np.mean(np.argmax(fits, axis=0) == test[1])


def without_privacy(rows, labels, test):
    classes = (unit(rows[labels == digit]) for digit in range(10))
    bases = [np.linalg.eigh(own.T @ own)[1].T[::-1][: min(RANK, len(own))] for own in classes]
    return nearest_subspace(bases, test)


def trusted_centre(train, test, seed):
    """diffprivlib's classifiers at epsilon 1, which see all rows. Their delta is 0."""
    from diffprivlib import models

    rows, keys = unit(train[0]), {"epsilon": 1, "random_state": seed}
    bounds = {"bounds": (np.zeros(196), np.full(196, 0.3))}
    rivals = {
        f"logistic, C={c}": models.LogisticRegression(**keys, data_norm=1, C=c, fit_intercept=False)
        for c in (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03)
    }
    rivals["naive Bayes"] = models.GaussianNB(**keys, **bounds)
    rivals["forest"] = models.RandomForestClassifier(**keys, **bounds, classes=range(10))
    with warnings.catch_warnings(action="ignore"):
        return {
            name: it.fit(rows, train[1]).score(unit(test[0]), test[1])
            for name, it in rivals.items()
        }


def at_real_sites(folder, own, test):
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from tests.deploy.owners import Owners

    ring = [[f"s{a}", f"s{b}"] for a, b in itertools.pairwise([*range(SITES), 0])]
    data = DATA | {"held_out": str(folder / "test.csv")}
    with Owners(folder, ring, {}, ALGORITHM, data=data, baselines=[]) as owners:
        owners.scenario["data"]["path"] = {site: f"{site}.csv" for site in owners.sites}
        for site, (rows, labels) in zip(owners.sites, own, strict=True):
            write(folder / site / f"{site}.csv", rows, labels)
        results = owners.run_in_threads()
    bases = np.split(results[0].arrays["dictionaries"][0], 10)
    megabytes = sum(result.bytes.wire for result in results) / 1e6
    print(f"real sites: accuracy {nearest_subspace(bases, test):.4f} on {megabytes:.2f} MB")


def measure(folder, train, test, seed):
    sites = homes(train[1], seed)
    own = [(train[0][sites == site], train[1][sites == site]) for site in range(SITES)]
    paths = {site: str(folder / f"{site}.csv") for site in range(SITES)}
    for site, path in paths.items():
        write(path, *own[site])
    alone = [without_privacy(*it, test) for it in own]
    found = {"pooled, no privacy": without_privacy(*train, test)}
    found |= {"alone, mean": np.mean(alone), "alone, best": max(alone), "alone, worst": min(alone)}
    found["zipped MB"] = sum(len(zlib.compress(rows.tobytes(), 9)) for rows, _ in own) / 1e6
    scenario = {
        "seed": seed,
        "topology": {"kind": "ring", "sites": SITES},
        "data": {"kind": "file", "path": paths, "held_out": str(folder / "test.csv"), **DATA},
        "algorithm": ALGORITHM,
        "baselines": [],
        "evaluation": {"every": 1000, "sites": 1},
    }
    result = netsim.run(scenario)
    found |= {"private": result.metrics["accuracy"], "private MB": result.bytes.wire / 1e6}
    if "--real" in sys.argv and seed == SEEDS[0]:
        at_real_sites(folder, own, test)
    return found


def show(runs):
    print(pd.DataFrame(runs).agg(["mean", "min", "max"]).T.round(4).to_string(), flush=True)


def main():
    train, test = mnist("train"), mnist("t10k")
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "test.csv"), *test)
        show([measure(Path(folder), train, test, seed) for seed in SEEDS])
    if find_spec("diffprivlib"):
        show([trusted_centre(train, test, seed) for seed in SEEDS])


if __name__ == "__main__":
    main()
