"""The figures of docs/models.md, as means over seeds 1 to 5.

NETSIM_DATA=data python tests/benchmarks/models.py [pca] [spectra] [gaps] [speech]
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.omp import ormp
from algorithms.use.trained import Trained

DATA, SEEDS = Path(os.environ["NETSIM_DATA"]), range(1, 6)
SCHEMES = {
    "tree": {},
    "relay": {},
    "ship": {},
    "private": {"epsilon": 3},
    "robust": {"tolerate": 1},
    "asynchronous": {},
}


def files(name, part):
    return sorted((DATA / name / part).glob("*.npy"))


def pooled(name, part):
    rows = np.vstack([np.load(file) for file in files(name, part)]).astype(float)
    return rows - rows.mean(axis=1, keepdims=True)


def run(paths, algorithm, seed, **preparation):
    scenario = {
        "seed": seed,
        "topology": {"kind": "complete", "sites": len(paths)},
        "data": {"kind": "file", "path": dict(enumerate(paths)), **preparation},
        "algorithm": algorithm,
        "baselines": [],
        "evaluation": {"holdout": 0, "every": 1000},
    }
    return netsim.run(scenario)


def learn(paths, folder, seed, *flags):
    out = ["--out", folder / "learned", "--overwrite", "--seed", seed, "--set", "adapt=false"]
    words = [sys.executable, "-m", "netsim", "learn", *paths, *flags, *out]
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    return netsim.load(folder / "learned")


def error(coder, rows):
    return coder.errors(rows).sum() / np.vdot(rows, rows)


def pca(folder, rank=10):
    test, best = pooled("photos", "test"), np.linalg.svd(pooled("photos", "train"), False).Vh[:rank]
    print(f"SVD: {1 - ((test @ best.T) ** 2).sum() / np.vdot(test, test):.4f}")
    for kind, keys in SCHEMES.items():
        algorithm = {"kind": kind, "model": {"kind": "pca", "rank": rank}, **keys}
        results = [run(files("photos", "train"), algorithm, seed, center=True) for seed in SEEDS]
        found = [Trained.of(result) for result in results]
        apart = max(np.abs(np.abs(own.atoms) - np.abs(best)).max() for own in found)
        size = np.mean([result.bytes.wire for result in results]) / 1000
        mean = np.mean([error(own.coder(), test) for own in found])
        print(f"{kind}: {mean:.4f} on {size:,.0f} kB; entries differ by up to {apart:.1g}")


def spectra(folder):
    scene = np.load(DATA / "samson.npz")
    rows, truth = scene["cube"].reshape(-1, 156), unit(scene["materials"].reshape(3, 156))
    paths = [folder / f"{site}.npy" for site in range(4)]
    for path, part in zip(paths, np.array_split(rows, 4), strict=True):
        np.save(path, part)

    def degrees(result):
        trained = Trained.of(result)
        assert trained.coder().encode(rows).min() >= 0
        angles = np.degrees(np.arccos((truth @ trained.atoms.T).clip(-1, 1)))
        return min(angles[range(3), order].mean() for order in itertools.permutations(range(3)))

    model = {"kind": "sparse", "atoms": 3, "sparsity": 2, "nonnegative": True}
    flags = ["--model", "nonnegative", "--atoms", 3, "--sparsity", 2]
    for normalize in (True, False):
        for kind in ("tree", "relay"):
            block = {"kind": kind, "model": model}
            found = [degrees(run(paths, block, seed, normalize=normalize)) for seed in SEEDS]
            print(
                f"{kind}, normalize {normalize}: {np.mean(found):.2f} degrees, {np.round(found, 1)}"
            )
    found = [degrees(learn(paths, folder, seed, *flags, "--normalize")) for seed in SEEDS]
    print(f"netsim learn --normalize: {np.mean(found):.2f} degrees, {np.round(found, 1)}")


def gaps(folder):
    test, whole = pooled("photos", "test"), files("photos", "train")
    sparse = {"kind": "sparse", "atoms": 128, "sparsity": 5, "pursuit": "ormp"}
    for kind, model in (("relay", sparse), ("tree", {"kind": "pca", "rank": 10})):
        found = []
        for seed in SEEDS:
            rng, gapped = np.random.default_rng(seed), [folder / file.name for file in whole]
            for path, rows in zip(gapped, map(np.load, whole), strict=True):
                np.save(path, np.where(rng.random(rows.shape) < 0.2, np.nan, rows))
            block = {"kind": kind, "model": model}
            results = (run(paths, block, seed, center=True) for paths in (whole, gapped))
            found.append([error(Trained.of(result).coder(), test) for result in results])
        print(f"{model['kind']} over {kind}: whole, then gapped {np.mean(found, axis=0).round(4)}")


def speech(folder):
    import spams

    train, test, found = pooled("speech", "train"), pooled("speech", "test"), []
    flags = ["--atoms", 128, "--sparsity", 10, "--center", "--held-out", DATA / "speech/test/*.npy"]
    for seed in SEEDS:
        ours = Trained.of(learn(files("speech", "train"), folder, seed, *flags)).atoms
        keys = {"K": 128, "mode": 3, "lambda1": 10, "batchsize": 512, "iter": 1000}
        rows = np.random.default_rng(seed).permutation(train)
        theirs = unit(spams.trainDL(rows.T, numThreads=1, verbose=False, **keys).T)
        found.append([ormp(test, atoms, 10).errors().sum() for atoms in (ours, theirs)])
    print(f"netsim learn, then SPAMS: {(np.mean(found, axis=0) / np.vdot(test, test)).round(4)}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["pca", "spectra", "gaps", "speech"]:
        with tempfile.TemporaryDirectory() as folder:
            globals()[name](Path(folder))
