"""K-SVD and its distributed forms: cloud, lean and asynchronous."""

import functools

import networkx as nx
import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import netsim
from algorithms.coding.atoms import unit
from algorithms.review.ksvd import KSVD
from algorithms.short_forms import LeanKSVD
from netsim.protocols import Quantized, TopK

SMALL = {
    "seed": 1,
    "topology": {"kind": "ring", "sites": 5},
    "data": {"kind": "synthetic", "dim": 8, "atoms": 12, "sparsity": 2, "samples_per_site": 120},
    "algorithm": {"kind": "cloud_ksvd", "atoms": 12, "sparsity": 2, "iterations": 4},
    "baselines": ["centralized"],
}


def run(algorithm=None, **changes):
    return netsim.run(SMALL | {"algorithm": SMALL["algorithm"] | (algorithm or {})} | changes)


def alone(algorithm, samples):
    async def program(site):
        return algorithm.initial_dictionary(site, samples.shape[1]), await algorithm.run(site)

    return netsim.simulate(program, nx.empty_graph(1), data={0: samples}).values[0]


@pytest.mark.parametrize("count", [60, 3000])  # the two ways of finding the singular vector
def test_an_iteration_equals_the_textbook_one(count):
    samples = np.random.default_rng(0).normal(size=(count, 8))
    atoms, learned = alone(KSVD(atoms=10, sparsity=2, iterations=1), samples)
    codes = orthogonal_mp(atoms.T, samples.T, n_nonzero_coefs=2).T
    for k in range(10):
        users = np.flatnonzero(codes[:, k])
        codes[users, k] = 0
        left, values, right = np.linalg.svd((samples - codes @ atoms)[users], full_matrices=False)
        atoms[k], codes[users, k] = right[0], values[0] * left[:, 0]
    np.testing.assert_allclose(np.abs(np.sum(atoms * learned, axis=1)), 1, atol=1e-12)


def test_unused_atoms_stay_unless_they_are_to_be_replaced():
    samples = np.outer(np.arange(1, 9), np.eye(8)[0])  # one atom explains them all
    start, kept = alone(KSVD(atoms=6, sparsity=1, iterations=2), samples)
    _, renewed = alone(KSVD(atoms=6, sparsity=1, iterations=2, replace_atoms=True), samples)
    assert np.isclose(np.abs(np.sum(start * kept, axis=1)), 1).sum() == 5
    assert not np.isclose(np.abs(np.sum(start * renewed, axis=1)), 1).any()


@pytest.mark.parametrize("options", [{}, {"coder": "lasso"}, {"replace_atoms": True}])
def test_with_enough_iterations_and_rounds_cloud_ksvd_is_centralized_ksvd(options):
    result = run({"power_iterations": 80, "consensus": {"rounds": 50}, "iterations": 3} | options)
    assert result.metrics["distance_to_centralized"] < 1e-6
    assert result.messages.sent == 3 * 12 * 80 * 50 * 2 * 5
    assert result.bytes.payload == result.messages.sent * 8 * 8
    assert result.engine.fused_share == 1


def test_the_stopping_rules_reach_it_with_fewer_rounds():
    options = {"power_iterations": 500, "power_tolerance": 1e-9, "iterations": 1}
    result = run(options | {"consensus": {"rounds": 50}})
    assert result.metrics["distance_to_centralized"] < 1e-6
    assert result.phases["main"].messages.sent < 12 * 100 * 50 * 10
    assert result.phases["stopping_rule"].messages.sent > 0
    assert run({"tolerance": 0.5, "iterations": 50}).curve["step"][-1] < 10


@pytest.mark.parametrize(
    "consensus", [{"kind": "tree"}, {"kind": "chebyshev", "rounds": 12}], ids=["tree", "chebyshev"]
)
def test_a_warm_start_and_quicker_averaging_reach_it_too(consensus):
    result = run(
        {"warm_start": True, "power_iterations": 20, "iterations": 1, "consensus": consensus}
    )
    assert result.metrics["distance_to_centralized"] < 1e-3
    assert result.metrics["disagreement"] < 1e-6


@pytest.mark.parametrize(
    "kind",
    [
        "lean_ksvd",
        *(pytest.param(own, marks=pytest.mark.ci) for own in ("cloud_ksvd", "async_ksvd")),
    ],
)
def test_one_site_works_and_sends_nothing(kind):
    one = {"topology": {"kind": "complete", "sites": 1}}
    seeds = range(1, 31)  # one local minimum moves the mean of five by a tenth
    results = [run({"kind": kind, "iterations": 15}, **one, seed=seed) for seed in seeds]
    assert {result.messages.sent for result in results} == {0}
    errors = np.mean(
        [(r.metrics["error"], r.baselines["centralized"]["error"]) for r in results], 0
    )
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("kind", ["cloud_ksvd", "lean_ksvd", "async_ksvd"])
@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_the_dictionary_does_not_depend_on_the_scale_of_the_data(kind, scale, tmp_path):
    samples, found = np.random.default_rng(0).normal(size=(200, 8)), []
    for factor in (1, scale):
        np.save(tmp_path / "data.npy", factor * samples)
        data = {"kind": "file", "path": str(tmp_path / "data.npy"), "normalize": False}
        found.append(run({"kind": kind}, data=data, baselines=[]).arrays["dictionaries"])
    np.testing.assert_allclose(*found, atol=1e-9)


def test_lean_ksvd_without_compression_takes_the_step_of_the_pooled_data():
    samples = np.random.default_rng(0).normal(size=(5, 40, 8))
    block = {"kind": "lean_ksvd", "atoms": 12, "sparsity": 2, "iterations": 1, "compression": None}
    lean = netsim.Algorithm.parse(block)
    start, _ = alone(lean, samples[0])
    ring = nx.cycle_graph(5)
    learned = netsim.simulate(lean.run, ring, data=dict(enumerate(samples))).values
    pooled = samples.reshape(-1, 8)
    codes = orthogonal_mp(start.T, pooled.T, n_nonzero_coefs=2).T
    step = codes.T @ (pooled - codes @ start) / (codes**2).sum(axis=0)[:, None]
    for atoms in learned.values():
        np.testing.assert_allclose(atoms, unit(start + step), atol=1e-12)


def test_lean_ksvd_sends_what_its_formula_says():
    result = run({"kind": "lean_ksvd"})
    packed = 8 + 12 + 12 * 8 // 2  # the peak, a scale for each atom, and 4 bits an entry
    up, down, header = packed + (8 + 2 * 12) + 8, packed + 8, 11
    assert result.phases["main"].messages.sent == 4 * 2 * 4
    assert result.phases["main"].bytes.payload == 4 * 4 * (up + down + 2 * header)
    assert result.metrics["disagreement"] < 1e-15


def test_loss_costs_lean_ksvd_retries_and_nothing_else():
    lean = {"kind": "lean_ksvd", "compression": None}
    clean, lossy = run(lean), run(lean, links={"loss": 0.3})
    np.testing.assert_allclose(
        lossy.arrays["dictionaries"], clean.arrays["dictionaries"], atol=1e-9
    )
    assert lossy.phases["reliable.retry"].messages.sent > 0


@pytest.mark.parametrize("until", [None, "6s"])
def test_lean_ksvd_outlives_its_root(until):
    crash = {"kind": "crash", "sites": [0], "at": {"iteration": 5}, "until": until}
    result = run({"kind": "lean_ksvd", "iterations": 60}, links={"loss": 0.1}, faults=[crash])
    assert result.curve["step"][-1] == 59
    assert result.arrays["alive"].sum() == 4 + bool(until)
    assert result.metrics["disagreement"] < 1e-12


@pytest.mark.parametrize("until", [None, "2s"])
def test_a_root_that_holds_no_samples_takes_nothing_from_lean_ksvd_when_it_crashes(until):
    """A new tree starts without momentum, and from atoms in single precision."""
    lean = LeanKSVD(atoms=6, sparsity=2, iterations=40, momentum=0, compression=None)
    samples = np.random.default_rng(0).normal(size=(5, 12, 8))
    data = {site: rows[: 12 * bool(site)] for site, rows in enumerate(samples)}
    crash = {"kind": "crash", "sites": [0], "at": {"iteration": 2}, "until": until}
    calm, hit = (
        netsim.simulate(lean.run, nx.cycle_graph(5), data=data, faults=faults).values
        for faults in ([], [crash])
    )
    assert len(hit) == 4 + bool(until)
    np.testing.assert_allclose(list(hit.values()), [calm[0]] * len(hit), atol=1e-5)


def test_async_ksvd_is_not_held_up_by_a_straggler_and_records_staleness():
    settings = {"links": {"latency": "1us"}, "topology": {"kind": "complete", "sites": 5}}
    algorithm = {"kind": "async_ksvd", "iterations": 60, "period": 0}
    even = run(algorithm, **settings)
    slowed = run(algorithm, **settings, faults=[{"kind": "slow", "sites": [0], "factor": 10}])
    assert even.messages.sent == 60 * 20
    assert even.bytes.payload == 60 * 20 * 8 * (12 * 8 + 1)
    assert slowed.virtual_time_s < 1.2 * even.virtual_time_s
    assert slowed.sites["waiting_s"] == [0] * 5
    assert slowed.sites["sent"][0] < 8 * 4
    assert np.mean(slowed.curve["staleness_s"]) > 1.5 * np.mean(even.curve["staleness_s"]) > 0


@functools.cache
def lean_error(codec):
    lean = {"kind": "lean_ksvd", "iterations": 30, "compression": codec}
    quick = {"baselines": [], "evaluation": {"every": 30}}
    return np.mean([run(lean, seed=seed, **quick).metrics["error"] for seed in range(1, 16)])


@pytest.mark.parametrize("codec", [Quantized(bits=2), TopK()], ids=["2 bits", "top_k"])
@pytest.mark.ci
def test_lean_ksvd_still_learns_under_a_coarse_codec(codec):
    """Local minima can move a mean over five seeds by a tenth, so this takes fifteen."""
    assert lean_error(codec) < 1.25 * lean_error(None)
