import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import netsim

ATTACKS = ["flip", "noise", "little", "nan"]


def scenario(sites, tolerate, faults=(), **keys):
    sizes = {"atoms": 12, "sparsity": 2}
    return {
        "topology": {"kind": "complete", "sites": sites},
        "data": {"kind": "synthetic", "dim": 8, "samples_per_site": 150, **sizes},
        "algorithm": {"kind": "robust_ksvd", "tolerate": tolerate, **sizes, **keys},
        "faults": faults,
        "baselines": [],
        "evaluation": {"every": 100},
    }


def test_it_follows_its_equations(tmp_path):
    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def robust(values):  # one of five may lie
        distances = [[np.linalg.norm(a - b) for b in values] for a in values]
        mixed = np.array(values)[np.argsort(distances)[:, :4]].mean(axis=1)
        return np.sort(mixed, axis=0)[1:-1].mean(axis=0)

    atoms, move = unit(np.random.default_rng(0).normal(size=(12, 8))), 0
    np.save(tmp_path / "start.npy", atoms)
    given = scenario(5, 1, iterations=3, init=str(tmp_path / "start.npy"))
    data = netsim.load_task(given).data.local.values()
    for _ in range(3):
        codes = [orthogonal_mp(atoms.T, y.T, n_nonzero_coefs=2).T for y in data]
        usage = robust([(x**2).sum(axis=0) for x in codes])[:, None]
        asked = [atoms + x.T @ (y - x @ atoms) / usage for x, y in zip(codes, data, strict=True)]
        moved = unit(robust(asked) + 0.5 * move)
        atoms, move = moved, moved - atoms
    result = netsim.run(given)
    np.testing.assert_allclose(result.arrays["dictionaries"], [atoms] * 5, atol=1e-10)
    assert result.bytes.payload == 3 * 20 * 8 * (12 + 12 * 8)


def mean_error(given, seeds):
    return np.mean([netsim.run(given, set={"seed": seed}).metrics["error"] for seed in seeds])


@pytest.mark.ci
def test_a_liar_ruins_the_plain_mean_and_not_the_robust_one():
    liar = [{"kind": "lie", "sites": [0], "attack": "flip"}]
    calm, robust, plain = (
        mean_error(scenario(5, tolerate, faults, iterations=15), range(1, 21))
        for tolerate, faults in ((1, []), (1, liar), (0, liar))
    )
    assert robust < 1.25 * calm < plain / 1.5


@pytest.mark.slow
def test_four_liars_in_twenty_cost_under_12_percent(scenarios):
    runs = netsim.sweep(
        scenarios / "liars.yaml",
        vary={"algorithm": [{"kind": "robust_ksvd", "atoms": 50, "tolerate": 4}]},
        set={"baselines": []},
    ).runs
    errors = runs.groupby("faults")["metrics.error"].mean()
    assert (errors[ATTACKS] < 1.12 * errors["no liar"]).all()


def test_a_graph_that_cant_outvote_the_liars_is_refused():
    with pytest.raises(netsim.InputError, match=r"tolerate: .* must hear 4 others, .* hears 3"):
        netsim.run(scenario(4, 2))
