"""The shipped scenarios, with every default, as means over seeds 1 to 5."""

import numpy as np
import pytest

import netsim

pytestmark = pytest.mark.slow


def means(path, metric):
    """Of the method, and of local learning."""
    results = [netsim.run(path, set={"evaluation.every": 1000, "seed": s}) for s in range(1, 6)]
    assert not any(result.warnings for result in results)
    return np.mean([(r.metrics[metric], r.baselines["local"][metric]) for r in results], axis=0)


@pytest.mark.parametrize(
    ("kind", "target"),
    [("diffusion", 0.8), ("extra_ao", 0.8), ("admm_ksvd", 0.8), ("drls", 0.8), ("partial", 0.7)],
)
def test_cooperation_recovers_atoms_that_local_learning_cannot(scenarios, kind, target):
    together, alone = means(scenarios / "methods" / f"{kind}.yaml", "recovery")
    assert together >= target
    assert together > alone + 0.5


def test_d4l_classifies_digits(scenarios):
    together, alone = means(scenarios / "methods" / "d4l.yaml", "accuracy")
    assert together >= 0.93
    assert together > alone


@pytest.mark.parametrize("kind", ["diffusion", "extra_ao", "admm_ksvd", "drls", "d4l", "partial"])
def test_at_full_size_it_outlasts_loss_and_a_crash(scenarios, kind):
    crash = {"kind": "crash", "sites": [3], "at": {"iteration": 10}}
    changes = {"links.loss": 0.1, "faults": [crash], "baselines": [], "evaluation.every": 1000}
    result = netsim.run(scenarios / "methods" / f"{kind}.yaml", set=changes)
    assert result.status == "completed"
    assert np.isfinite(list(result.metrics.values())).all()
    assert result.metrics["error"] < result.curve["error"][0]
