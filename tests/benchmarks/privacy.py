"""What privacy costs: error against epsilon on three data sets, as means over seeds 1 to 5.

    NETSIM_DATA=folder python tests/benchmarks/privacy.py results/privacy

The folder holds photos/ and ecg/. Finished runs are kept, so it can be stopped and started again.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import netsim

SEEDS = range(1, 6)
EPSILONS = (0.3, 1, 3, 8)
TITLES = {
    "paper": "The paper's experiment, 50,000 rows",
    "photos": "Photographs, 100,000 rows",
    "ecg": "ECG, 18,000 rows",
}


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
    """`case` is an epsilon, "faults", or the name of a baseline, which `relay_ksvd` learns."""
    blocks, size = scenario(name)
    blocks |= {"seed": seed, "baselines": [], "evaluation": {"every": 1000, "sites": 1}}
    if case in ("centralized", "local"):
        result = netsim.run(
            blocks | {"algorithm": {"kind": "relay_ksvd", **size}, "baselines": [case]}
        )
        return {"error": result.baselines[case]["error"]}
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


def draw(folder):
    figure = Figure(figsize=(9.6, 3), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 3), TITLES.items(), strict=True):
        errors = np.array([runs(folder, name, epsilon)["error"] for epsilon in EPSILONS])
        axes.plot(EPSILONS, errors.mean(axis=1), "o-", color="#0072B2", label="private_ksvd")
        axes.fill_between(EPSILONS, errors.min(axis=1), errors.max(axis=1), alpha=0.2, linewidth=0)
        for case, label, style in [
            ("local", "each site alone", ":"),
            ("centralized", "pooled", "--"),
        ]:
            level = runs(folder, name, case)["error"].mean()
            axes.axhline(level, color="black", linestyle=style, linewidth=1, label=label)
        axes.set(xscale="log", xlabel="epsilon (lower is more private)")
        axes.set_xticks(EPSILONS, map(str, EPSILONS))
        axes.set_title(title, fontsize=10)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("held-out error")
    figure.axes[0].legend(frameon=False, loc="center right")
    figure.savefig(folder / "privacy.png", dpi=130)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for case, name in itertools.product((1, "faults", 0.3, 3, 8, "centralized", "local"), TITLES):
        means = (f"{key} {it.mean():.4g}" for key, it in runs(folder, name, case).items())
        print(f"{name:7}{case!s:12}", *means, sep="  ", flush=True)
    draw(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
