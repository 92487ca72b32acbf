import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import netsim
from algorithms.coding.atoms import disagreement, recovery, turn, unit
from algorithms.data.samples import Samples
from algorithms.review.ksvd import KSVD
from algorithms.tasks.representation import Representation
from netsim import Setting, Snapshot
from netsim.experiment.interfaces import Evaluation

RNG = np.random.default_rng(0)
LOCAL = {0: RNG.normal(size=(30, 6)), 1: RNG.normal(size=(10, 6))}
HELD_OUT = {0: RNG.normal(size=(4, 6)), 1: RNG.normal(size=(9, 6))}
ATOMS = unit(RNG.normal(size=(2, 8, 6)))
STATES = {index: {"dictionary": own} for index, own in enumerate(ATOMS)}


def evaluate(snapshot, hosted=(0, 1), samples=2000):
    data = Samples(local=LOCAL, held_out=HELD_OUT, dim=6, truth=ATOMS[0])
    setting = Setting((0, 1), 1, Evaluation(samples=samples), hosted)
    return Representation(data, KSVD(atoms=8, sparsity=2), setting).evaluate(snapshot)


def residual_norms(samples, atoms):
    codes = orthogonal_mp(atoms.T, samples.T, n_nonzero_coefs=2)
    return np.linalg.norm(samples - codes.T @ atoms, axis=1)


def test_errors_are_those_of_scikit_learns_codes():
    metrics = evaluate(Snapshot(STATES, [0, 1], final=True))
    pooled = np.concatenate(list(HELD_OUT.values()))
    error = np.mean([residual_norms(pooled, own) ** 2 for own in ATOMS])
    paper = sum(residual_norms(LOCAL[i], ATOMS[i]).sum() for i in (0, 1)) / (6 * 40)
    assert np.divide(*metrics["error"]) == pytest.approx(error)
    assert np.divide(*metrics["paper_error"]) == pytest.approx(paper)
    assert metrics["recovery"] == 0.5


@pytest.mark.parametrize("name", ["error", "paper_error"])
def test_errors_add_up_across_machines(name):
    snapshot = Snapshot(STATES, [0, 1], final=True)
    parts = [evaluate(snapshot, hosted=[index])[name] for index in (0, 1)]
    assert np.sum(parts, axis=0) == pytest.approx(evaluate(snapshot)[name])


def test_an_atom_is_unused_if_no_machines_held_out_samples_use_it():
    held_out = {0: np.eye(6)[[0, 1]], 1: np.eye(6)[[1, 2]]}
    states = {0: {"dictionary": np.eye(6)[:5]}, 1: {"dictionary": np.eye(6)[1:]}}
    data, usages = Samples(local=LOCAL, held_out=held_out, dim=6), []
    for hosted in ([0], [1]):
        task = Representation(data, KSVD(atoms=5), Setting((0, 1), 1, Evaluation(), hosted))
        usages.append(task.evaluate(Snapshot(states, [0, 1], final=True))["unused_atoms"].total)
    assert task.summarize({"unused_atoms": sum(usages)}) == {"unused_atoms": (2 + 3) / 2}


def test_a_point_of_a_curve_has_a_bounded_cost():
    metrics = evaluate(Snapshot(STATES, [0], final=False), samples=5)
    assert metrics["error"].count == metrics["paper_error"].count == 5


def test_a_dictionary_that_is_not_finite_has_no_error():
    states = STATES | {1: {"dictionary": np.full((8, 6), np.inf)}}
    assert np.isnan(evaluate(Snapshot(states, [0], final=True))["error"])


def test_the_distance_pairs_atoms_off_before_it_takes_their_angles():
    near = unit(ATOMS[0] + 0.1 * ATOMS[1]) * RNG.choice([-1, 1], size=(8, 1))
    pairs = zip(ATOMS[0], near, strict=True)
    sines = [np.linalg.norm(np.outer(a, a) - np.outer(b, b), 2) for a, b in pairs]
    assert turn(ATOMS[0], near) == pytest.approx(max(sines))  # the left side of (27)
    expected, states = np.mean(sines), STATES | {1: {"dictionary": 3 * near[::-1]}}
    metrics = evaluate(Snapshot(states, [0, 1], final=True, centralized=STATES[0]))
    assert metrics["distance_to_centralized"] == pytest.approx(expected)


def test_a_tiny_angle_is_not_lost_to_rounding():
    assert turn(np.array([[1.0, 0]]), np.array([[1, 1e-12]])) == pytest.approx(1e-12, abs=0)


def test_recovery_ignores_sign_and_order_and_needs_a_cosine_over_099():
    atoms = [[0, -1, 0, 0], [0.991, 0, 0, 0.134], [0, 0, 0.989, 0.148]]
    assert recovery(np.array(atoms), np.eye(4)) == 0.5


def test_disagreement_is_that_of_the_furthest_site():
    assert disagreement([ATOMS[0], ATOMS[0], 4 * ATOMS[0]]) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_unit_rows_at_any_scale(scale):
    assert np.allclose(unit(scale * np.array([[3, -4], [0, 0]])), [[0.6, -0.8], [0, 0]])


def test_nothing_held_out_leaves_the_training_error():
    result = netsim.run(
        {
            "topology": {"kind": "ring", "sites": 3},
            "data": {"kind": "synthetic", "samples_per_site": 20},
            "algorithm": {"kind": "ksvd", "atoms": 5, "iterations": 1},
            "evaluation": {"holdout": 0},
        }
    )
    assert "error" not in result.metrics
    assert result.headline == "paper_error"


def test_the_review_s_error_ends_its_curve_near_its_final_value(tmp_path):
    """The rows grow, so a curve of the first ones would end far too low."""
    np.save(tmp_path / "a.npy", RNG.normal(size=(3000, 6)) * np.linspace(1, 9, 3000)[:, None])
    result = netsim.run(
        {
            "topology": {"kind": "complete", "sites": 1},
            "data": {"kind": "file", "path": str(tmp_path / "a.npy")},
            "algorithm": {"kind": "ksvd", "atoms": 4, "sparsity": 1, "iterations": 2},
            "evaluation": {"samples": 500},
            "baselines": [],
        }
    )
    assert result.curve["paper_error"][-1] == pytest.approx(result.metrics["paper_error"], rel=0.05)
