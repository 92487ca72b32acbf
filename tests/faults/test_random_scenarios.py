"""Any mixture of methods, networks, codecs and faults is refused, or ends with a sound result."""

import random

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import netsim

SPARSE = {"atoms": 8, "sparsity": 2}
MODELS = [{"kind": "sparse", **SPARSE}, {"kind": "pca", "rank": 3}]
SCHEMES = [
    *({"kind": kind} for kind in ("tree", "relay", "ship", "asynchronous")),
    {"kind": "robust", "tolerate": 1},
    {"kind": "private", "epsilon": 50},
]
REVIEW = [
    {"kind": "cloud_ksvd", "power_iterations": 1, "consensus": {"kind": kind, "rounds": 3}}
    for kind in ("weighted", "push_sum", "gossip")
] + [{"kind": "diffusion"}, {"kind": "diffusion", "reliable": True}, {"kind": "extra_ao"}]
FIELD = {"kind": "field", "sites": 5, "width": 100, "range": 90}
GRAPHS = [
    *({"kind": kind, "sites": 5} for kind in ("complete", "complete", "ring", "star")),
    {"kind": "ring", "sites": 4, "schedule": [[[0, 1], [2, 3]], [[1, 2], [3, 0]]]},
    FIELD,
    FIELD | {"speed": 5},
]
WIRES = [
    {},
    {"jitter": "8ms", "loss": 0.2, "duplicate": 0.1, "reorder": 0.1},
    {"uplink": "100kbps", "jitter": "8ms"},
    {"loss": 0.1, "deadline": "40ms"},
]
RADIOS = [{"radio": {"preset": "802.15.4", "access": access}} for access in ("csma", "aloha")]
CODECS = [None, None, None, "float16", "quantized", {"kind": "quantized", "bits": 2}, "top_k"]


def passing_fault(rng):
    start = rng.choice([0.001, 0.02, 0.1])
    site, span = rng.randrange(4), {"at": start, "until": start + rng.choice([0.03, 0.3])}
    return span | rng.choice(
        [
            {"kind": "crash", "sites": [site]},
            {"kind": "pause", "sites": [site]},
            {"kind": "slow", "sites": [site]},
            {"kind": "partition", "groups": [[site]]},
            {"kind": "churn", "count": 2, "up": "50ms", "down": "20ms"},
        ]
    )


def drawn(rng, iterations):
    algorithm = rng.choice(SCHEMES) | {"model": rng.choice(MODELS)}
    if rng.random() < 0.3:
        algorithm = rng.choice(REVIEW) | SPARSE
    if algorithm["kind"] not in ("relay", "ship"):
        algorithm["iterations"] = iterations
    return {
        "seed": rng.randrange(1000),
        "topology": rng.choice(GRAPHS),
        "data": {"kind": "synthetic", "dim": 8, "samples_per_site": 100, **SPARSE},
        "algorithm": algorithm,
        "links": rng.choice(WIRES + RADIOS),
        "compute": {"speed": "10MFLOP/s"},
        "baselines": [],
    }


def errors(rows, dictionaries, sparsity):
    """By scikit-learn's coder."""
    for atoms in dictionaries:
        atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
        codes = orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=sparsity)
        yield np.mean((rows.T - atoms.T @ codes) ** 2)


def seeds(quick, in_all):
    return [pytest.param(n, marks=() if n < quick else pytest.mark.slow) for n in range(in_all)]


@pytest.mark.filterwarnings("ignore:Orthogonal matching pursuit ended prematurely")
@pytest.mark.parametrize("seed", seeds(12, 400))
def test_no_traceback_no_curve_that_goes_back_and_no_ruin_in_silence(seed):
    rng = random.Random(seed)
    scenario = drawn(rng, iterations=10)
    scenario["algorithm"]["compression"] = rng.choice(CODECS)
    scenario["faults"] = [passing_fault(rng) for _ in range(rng.randrange(3))]
    liars = rng.sample(range(4), rng.choice([0, 0, 1, 2]))
    for liar in liars:
        attack = rng.choice(["flip", "noise", "little", "nan"])
        scenario["faults"].append({"kind": "lie", "sites": [liar], "attack": attack})
    scenario["stop"] = rng.choice([{}, {}, {"virtual_time": 0.3}, {"bytes": "20kB"}])
    try:
        data = netsim.load_task(scenario).data
    except netsim.InputError:
        return  # refused before it runs

    result = netsim.run(scenario)
    assert result.messages.balanced
    for cost in ("time_s", "messages", "wire_bytes"):
        assert np.all(np.diff(result.curve.get(cost, [])) >= 0), cost
    if "error" not in result.metrics or any("model" in it for it in result.warnings):
        return
    honest = np.delete(result.arrays["dictionaries"], liars, axis=0)
    finished = [own for own in honest if not np.isnan(own).all()]
    assert all(np.isfinite(own).all() and own.any(axis=1).all() for own in finished)
    rows, size = np.vstack([own[:20] for own in data.local.values()]), len(finished[0])
    unlearned = np.random.default_rng(seed).normal(size=(5, size, 8))
    ours, theirs = (
        np.mean(list(errors(rows, it, 2 if size == 8 else size))) for it in (finished, unlearned)
    )
    assert ours < theirs


@pytest.mark.parametrize("seed", seeds(2, 60))
def test_once_faults_end_traffic_returns_to_the_calm_rate(seed):
    rng = random.Random(seed)
    while True:
        scenario = drawn(rng, iterations=80) | {"evaluation": {"every": 10, "sites": 1}}
        algorithm = scenario["algorithm"]  # pca may end after one sum, and so has no rate
        iterates = "iterations" in algorithm and algorithm.get("model") != MODELS[1]
        if iterates and "speed" not in scenario["topology"]:
            try:
                calm = netsim.run(scenario)
                break
            except netsim.InputError:
                continue
    end = calm.virtual_time_s / 10
    churn = {"kind": "churn", "count": 2, "up": end / 4, "down": end / 8, "until": end}
    faulty = netsim.run(scenario | {"faults": [churn]})

    def rate(curve):
        """Messages for each iteration, from half-way to the last point but one."""
        half = np.searchsorted(curve["step"], 40)
        return np.divide(*(curve[it][-2] - curve[it][half] for it in ("messages", "step")))

    assert rate(faulty.curve) <= 1.5 * rate(calm.curve)
