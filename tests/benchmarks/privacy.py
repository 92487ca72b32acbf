"""What privacy costs: error and bytes at epsilon 1 on three data sets, as means over seeds 1 to 5.

    NETSIM_DATA=folder python tests/benchmarks/privacy.py results/privacy

The folder holds photos/ and ecg/. Finished runs are kept, so it can be stopped and started again.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np

import netsim

SEEDS = range(1, 6)
SETS = ("paper", "photos", "ecg")
SUBSPACES = {"kind": "subspaces", "count": 26, "rank": 5}  # the dictionary's sizes


def scenario(name):
    """Its blocks but for the algorithm, and the size of the dictionary."""
    if name == "paper":
        blocks = {
            "topology": {"kind": "erdos_renyi", "sites": 100, "p": 0.5},
            "links": {"latency": "10ms", "jitter": "2ms", "bandwidth": "100Mbps"},
            "data": {"kind": "synthetic"},
        }
        return blocks, {"atoms": 50, "sparsity": 3}
    folder = Path(os.environ["NETSIM_DATA"], name)
    files = {"path": f"{folder}/train/*.npy", "held_out": f"{folder}/test/*.npy"}
    blocks = {
        "topology": {"kind": "ring", "sites": len(list(folder.glob("train/*.npy")))},
        "data": {"kind": "file", **files, "center": True, "normalize": True},
    }
    return blocks, {"atoms": 128, "sparsity": 5}


def crashes(sites):
    """A tenth of the sites, the root first, one by one, so that each crash can cost a release."""
    return [
        {"kind": "crash", "sites": [10 * n], "at": {"iteration": 3 + 3 * n}}
        for n in range(-(-sites // 10))
    ]


def measure(name, case, seed):
    """`case` is an epsilon, "faults", a baseline that `relay_ksvd` learns, or subspaces' scheme."""
    blocks, size = scenario(name)
    blocks |= {"seed": seed, "baselines": [], "evaluation": {"every": 1000, "sites": 1}}
    if case in ("centralized", "local"):
        result = netsim.run(
            blocks | {"algorithm": {"kind": "relay_ksvd", **size}, "baselines": [case]}
        )
        return {"error": result.baselines[case]["error"]}
    if case in ("private", "relay"):
        algorithm = {"kind": case, "model": SUBSPACES} | (
            {"epsilon": 1} if case == "private" else {}
        )
        result = netsim.run(blocks | {"algorithm": algorithm})
        return {"error": result.metrics["error"], "megabytes": result.bytes.wire / 1e6}
    if case == "faults":
        if (
            name == "paper"
        ):  # a sparser graph has fewer messages to emulate, and the same calm error
            blocks["topology"]["p"] = 0.1
        blocks["links"] = blocks.get("links", {}) | {"loss": 0.1}
        blocks["faults"] = crashes(blocks["topology"]["sites"])
    epsilon = 1 if case == "faults" else case
    result = netsim.run(
        blocks | {"algorithm": {"kind": "private_ksvd", **size, "epsilon": epsilon}}
    )
    assert result.status == "completed", result.cause
    found = {key: result.metrics[key] for key in ("error", "epsilon_spent", "disagreement")}
    return found | {"megabytes": result.bytes.wire / 1e6, "seconds": result.virtual_time_s}


def runs(folder, name, case):
    """Each measure's value for every seed."""
    found = []
    for seed in SEEDS:
        path = folder / f"{name}-{case}-{seed}.json"
        if not path.exists():
            path.write_text(json.dumps(measure(name, case, seed)))
        found.append(json.loads(path.read_text()))
    return {key: np.array([run[key] for run in found]) for key in found[0]}


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    of_subspaces = itertools.product(("private", "relay"), SETS[1:])
    for case, name in (
        *itertools.product((1, "faults", "centralized", "local"), SETS),
        *of_subspaces,
    ):
        means = (f"{key} {it.mean():.4g}" for key, it in runs(folder, name, case).items())
        print(f"{name:7}{case!s:12}", *means, sep="  ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
