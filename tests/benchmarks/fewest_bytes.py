"""Accuracy against bytes, and `netsim learn` against pooled learners. About 20 CPU-minutes.

NETSIM_DATA=FOLDER python tests/benchmarks/fewest_bytes.py results/fewest_bytes

It needs the `benchmarks` and `sklearn` extras, and in FOLDER `mnist/` and, for `photos` and `ecg`,
an array a site in `train/` and `test/`. Each finished measurement is kept in the results folder,
and is not made again. The picture is drawn there too.
"""

import functools
import gzip
import json
import os
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import spams
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter
from sklearn.decomposition import MiniBatchDictionaryLearning
from threadpoolctl import threadpool_limits

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.omp import omp, ormp
from algorithms.data.synthetic import Synthetic
from netsim.experiment.interfaces import Evaluation

DATA, OUT = Path(os.environ["NETSIM_DATA"]), Path(sys.argv[1])
SEEDS = range(1, 6)
EFFORTS = {"coarse": {"rounding": 0.04}, "default": {}, "long": {"iterations": 4}}
REAL = ("photos", "ecg", "mnist")
ATOMS, SPARSITY = 128, 5
EIGHT_BITS = 1e-4  # the `noise` of rounding samples about as finely as photographs are stored


def over_seeds(measure):
    """Gives the mean of each figure that `measure` returns."""

    def mean(*arguments):
        found = []
        for seed in SEEDS:
            file = OUT / f"{'-'.join(map(str, (measure.__name__, *arguments, seed)))}.json"
            if not file.exists():
                file.write_text(json.dumps(measure(*arguments, seed)))
            found.append(json.loads(file.read_text()))
        return {key: np.mean([own[key] for own in found]) for key in found[0]}

    return mean


@functools.cache
def folder(name):
    """MNIST becomes 30,000 training digits at 20 sites, and its 10,000 test digits."""
    if name != "mnist":
        return DATA / name
    for part, file, count in (("train", "train", 30_000), ("test", "t10k", 10_000)):
        raw = gzip.decompress((DATA / f"mnist/{file}-images-idx3-ubyte.gz").read_bytes())
        digits = np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 784)[:count]
        (OUT / name / part).mkdir(parents=True, exist_ok=True)
        for site, rows in enumerate(np.split(digits, 20)):
            np.save(OUT / name / part / f"{site}.npy", rows)
    return OUT.absolute() / name


def files(name, part):
    return sorted((folder(name) / part).glob("*.npy"))


def pooled(name, part):
    rows = np.vstack([np.load(file) for file in files(name, part)]).astype(float)
    return rows - rows.mean(axis=1, keepdims=True)


def synthetic(seed):
    return Synthetic().load(netsim.Setting(tuple(range(100)), seed, Evaluation(), range(100)))


def error(name, atoms, seed):
    """The held-out squared residual over the energy; on the paper's data, by the paper's OMP."""
    if name == "paper":
        rows = np.vstack(list(synthetic(seed).held_out.values()))
        codes = omp(rows, unit(atoms), 3)
    else:
        rows = pooled(name, "test")
        codes = ormp(rows, unit(atoms), SPARSITY)
    return (codes.residual**2).sum() / (rows**2).sum()


def run(name, seed, **algorithm):
    if name == "paper":
        topology, data = {"kind": "erdos_renyi", "sites": 100, "p": 0.5}, {"kind": "synthetic"}
        algorithm |= {"atoms": 50, "sparsity": 3}
    else:
        topology = {"kind": "complete", "sites": len(files(name, "train"))}
        data = {"kind": "file", "path": f"{folder(name)}/train/*.npy", "center": True}
        algorithm |= {"atoms": ATOMS, "sparsity": SPARSITY}
    result = netsim.run(
        {
            "seed": seed,
            "topology": topology,
            "links": {"latency": "10ms", "jitter": "2ms", "bandwidth": "100Mbps"},
            "data": data,
            "algorithm": algorithm,
            "baselines": [],
            "evaluation": {"holdout": 0, "sites": 1, "samples": 1},
        }
    )
    build, acks = (result.phases[phase] for phase in ("tree.build", "reliable.ack"))
    return {
        "error": error(name, result.arrays["dictionaries"][0], seed),
        "recovery": result.metrics.get("recovery", 0),
        "bytes": result.bytes.wire,
        "set_up": build.bytes.wire + build.messages.sent * acks.bytes.wire / acks.messages.sent,
        "zipped": result.raw_data.compressed_moved_bytes,
    }


@over_seeds
def relay(name, effort, seed):
    return run(name, seed, kind="relay_ksvd", **EFFORTS[effort])


@over_seeds
def ship(name, effort, fine, seed):
    noise = {"noise": EIGHT_BITS} if fine else {}
    return run(name, seed, kind="ship_samples", budget=relay(name, effort)["bytes"], **noise)


@over_seeds
def true_atoms(seed):
    return {"error": error("paper", synthetic(seed).truth, seed)}


@over_seeds
def learn(name, seed):
    """The whole command, and its scenario without the start-up, the scoring and the report."""
    words = [*files(name, "train"), "--atoms", ATOMS, "--sparsity", SPARSITY, "--center"]
    words += ["--held-out", folder(name) / "test/*.npy"]
    words += ["--seed", seed, "--out", OUT / "learned", "--overwrite", "--set", "adapt=false"]
    began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "netsim", "learn", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began
    atoms = netsim.load(OUT / "learned").arrays["dictionaries"][0]
    began = time.process_time()
    again = netsim.run(OUT / "learned/scenario.yaml", set={"evaluation.samples": 1})
    learning = time.process_time() - began
    assert np.array_equal(again.arrays["dictionaries"][0], atoms)
    return {"error": error(name, atoms, seed), "seconds": seconds, "learning": learning}


@over_seeds
def pooled_spams(name, as_long_as_learn, seed):
    """1,000 batches of 512, or as many more as fit in the time of `netsim learn`."""
    batches = 1000
    if as_long_as_learn:
        batches = round(batches * learn(name)["seconds"] / pooled_spams(name, False)["seconds"])
    rows = np.random.default_rng(seed).permutation(pooled(name, "train"))
    settings = {"K": ATOMS, "mode": 3, "lambda1": SPARSITY, "batchsize": 512, "iter": batches}
    began = time.process_time()
    atoms = spams.trainDL(rows.T, numThreads=1, verbose=False, **settings).T
    seconds = time.process_time() - began
    return {"error": error(name, atoms, seed), "seconds": seconds}


@over_seeds
def pooled_sklearn(name, seed):
    """For the time of `netsim learn`, with its quicker solver and a well-chosen `alpha`."""
    rows, rng = pooled(name, "train"), np.random.default_rng(seed)
    rows /= np.sqrt((rows**2).sum(axis=1).mean())
    alpha = 0.2 if name == "photos" else 0.1
    model = MiniBatchDictionaryLearning(ATOMS, alpha=alpha, fit_algorithm="cd", random_state=seed)
    seconds, began = learn(name)["seconds"], time.process_time()
    with warnings.catch_warnings(action="ignore"):
        while time.process_time() - began < seconds:
            model.partial_fit(rows[rng.integers(len(rows), size=256)])
    return {"error": error(name, model.components_, seed), "seconds": seconds}


def print_bytes(name):
    best = true_atoms() if name == "paper" else pooled_spams(name, False)
    usual, fine = relay(name, "default"), ship(name, "default", True)
    print(
        f"{name}: {'true atoms' if name == 'paper' else 'SPAMS'} {best['error']:.4f}; "
        f"all data zipped {usual['zipped'] / 1e3:,.0f} kB; set-up {usual['set_up'] / 1e3:,.0f} kB; "
        f"ship_samples at 8 bits, for the default's bytes, {fine['error']:.4f}"
    )
    for effort in EFFORTS:
        own, rival = relay(name, effort), ship(name, effort, False)
        print(
            f"  {effort}: relay_ksvd {own['error']:.4f} for {own['bytes'] / 1e3:,.0f} kB; "
            f"ship_samples {rival['error']:.4f}"
            + f"; the relay's recovery {own['recovery']:.3f}"
            * (name == "paper"),
            flush=True,
        )


def print_learn(name):
    rivals = {"netsim learn": learn(name), "SPAMS": pooled_spams(name, False)}
    if rivals["SPAMS"]["seconds"] < learn(name)["seconds"]:
        rivals["SPAMS for as long"] = pooled_spams(name, True)
    rivals["scikit-learn"] = pooled_sklearn(name)
    cells = (f"{who} {own['error']:.4f} in {own['seconds']:.1f} s" for who, own in rivals.items())
    print(f"{name}:", "; ".join(cells))
    print(f"  learning alone takes netsim {learn(name)['learning']:.1f} s", flush=True)


def draw():
    figure = Figure(figsize=(7.5, 5.2), layout="constrained")
    titles = ("Photographs, 10 sites", "ECG, 6 sites", "MNIST, 20 sites", "The review's, 100 sites")
    for axes, name, title in zip(figure.subplots(2, 2).flat, (*REAL, "paper"), titles, strict=True):
        lines = {
            "relay_ksvd": ([relay(name, effort) for effort in EFFORTS], "o-", "#0072B2"),
            "ship_samples": ([ship(name, effort, False) for effort in EFFORTS], "s-", "#D55E00"),
            "ship_samples at 8 bits": ([ship(name, "default", True)], "^", "#E69F00"),
        }
        for label, (points, shape, color) in lines.items():
            sizes, errors = ([point[key] for point in points] for key in ("bytes", "error"))
            axes.plot(sizes, errors, shape, color=color, label=label)
        best = true_atoms() if name == "paper" else pooled_spams(name, False)
        axes.axhline(best["error"], color="k", ls="--", lw=1, label="pooled SPAMS, or true atoms")
        axes.axvline(
            relay(name, "default")["zipped"], color="grey", ls=":", label="all data, zipped"
        )
        axes.set(title=title, xscale="log", xlabel="bytes on the wire", ylabel="held-out error")
        low, high = axes.get_xlim()
        ticks = [size * 10**power for power in range(4, 8) for size in (1, 2, 5)]
        axes.set_xticks([tick for tick in ticks if low <= tick <= high])
        axes.xaxis.set(major_formatter=EngFormatter("B"), minor_formatter=NullFormatter())
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    figure.savefig(OUT / "fewest-bytes.png", dpi=130)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for name in ("paper", *REAL):
            print_bytes(name)
        for name in REAL:
            print_learn(name)
        draw()
