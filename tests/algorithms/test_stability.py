import itertools

import numpy as np
import pytest
from sklearn.linear_model import Lasso

import netsim
from algorithms.coding.atoms import unit
from algorithms.review.ksvd import KSVD
from algorithms.tasks import stability

RNG = np.random.default_rng(0)
SAMPLES, ATOMS = unit(RNG.normal(size=(40, 6))), unit(RNG.normal(size=(8, 6)))


def run(scenarios, power, rounds, seed=1):
    settings = {
        "seed": seed,
        "topology": {"kind": "path", "sites": 4},
        "algorithm.iterations": 2,
        "algorithm.power_iterations": power,
        "algorithm.consensus.rounds": rounds,
    }
    return netsim.run(scenarios / "theorem.yaml", set=settings)


def test_p1_is_the_margin_of_scikit_learns_lasso():
    codes = Lasso(0.3 / 6, fit_intercept=False, tol=1e-14).fit(ATOMS.T, SAMPLES.T).coef_
    margin = 0.3 - np.abs((SAMPLES - codes @ ATOMS) @ ATOMS.T)[codes == 0].max()
    found = stability.lasso_margin(SAMPLES, ATOMS, np.full((40, 1), 0.3))
    assert found == pytest.approx((margin, np.count_nonzero(codes, axis=1).max()))


def test_p2_for_pairs_is_one_less_the_coherence():
    pairs = np.array(list(itertools.combinations(range(8), 2)))
    coherence = np.abs(ATOMS @ ATOMS.T - np.eye(8)).max()
    assert stability.least_eigenvalue(ATOMS, pairs) == pytest.approx(1 - coherence)


def test_p3_is_that_of_k_svd_written_out():
    learner, atoms, ratios = KSVD(atoms=8), ATOMS.copy(), []
    codes = learner.code(SAMPLES, atoms).dense()
    for k in range(8):
        users = codes[:, k] != 0
        error = (SAMPLES - codes @ atoms + np.outer(codes[:, k], atoms[k]))[users]
        values, vectors = np.linalg.eigh(error.T @ error)
        atoms[k], codes[users, k] = vectors[:, -1], error @ vectors[:, -1]
        ratios.append(values[-2] / values[-1])
    assert stability.eigenvalue_ratio(learner, SAMPLES, ATOMS, atoms) == pytest.approx(max(ratios))


def falls(scenarios, few, more):
    """For seeds 1 to 5, the factor by which each of 20 further steps shrinks the distance.

    About one draw in four falls at another rate than the theorem's, so compare the median.
    """
    for seed in range(1, 6):
        before, after = run(scenarios, *few, seed=seed), run(scenarios, *more, seed=seed)
        ratio = after.metrics["distance_to_centralized"] / before.metrics["distance_to_centralized"]
        yield ratio ** (1 / 20), after


def test_the_distance_falls_by_c3_with_each_power_iteration(scenarios):
    found = [(f, r.baselines["centralized"]) for f, r in falls(scenarios, (30, 200), (50, 200))]
    assert np.median([fall / own["c3"] for fall, own in found]) == pytest.approx(1, rel=0.05)
    assert all(own["c2_coverage"] == 1 for _, own in found)


@pytest.mark.ci
def test_the_distance_falls_by_the_second_eigenvalue_with_each_round(scenarios):
    found = [f / (1 - r.topology.spectral_gap) for f, r in falls(scenarios, (100, 30), (100, 50))]
    assert np.median(found) == pytest.approx(1, rel=0.01)


def test_a_sample_of_subsets_says_so_and_bounds_c2_from_above(scenarios, monkeypatch):
    every = run(scenarios, 1, 1).baselines["centralized"]
    monkeypatch.setattr(stability, "SUBSETS", 100)
    some = run(scenarios, 1, 1).baselines["centralized"]
    assert some["c2_coverage"] < 0.1
    assert some["c2"] > every["c2"]
