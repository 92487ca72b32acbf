import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

import netsim
from algorithms.coding.atoms import unit
from algorithms.review.partial import Partial

ATOMS = unit(np.random.default_rng(4).normal(size=(10, 6)))
L1, L2 = 0.2, 0.5


def code_together(graph, rows, observers, **parameters):
    """The stacked codes, and each site's nu."""
    method = Partial(atoms=10, penalty=L1, l2=L2, **parameters)

    async def program(site):
        observed = rows * (site.id in observers) / len(observers)
        return await method.code(site, site, observed, ATOMS[2 * site.id : 2 * site.id + 2], 0)

    codes, residuals = zip(*netsim.simulate(program, graph).values.values(), strict=True)
    return np.hstack(codes), residuals


def elastic_net(rows):
    model = ElasticNet((L1 + L2) / 6, l1_ratio=L1 / (L1 + L2), fit_intercept=False, tol=1e-15)
    return model.fit(ATOMS.T, rows.T).coef_


@pytest.mark.parametrize("observers", [[3], range(5)], ids=["one", "all"])
def test_exact_diffusion_finds_the_centralized_codes(graph, samples, observers):
    rows = samples[0]
    codes, residuals = code_together(graph, rows, observers, rounds=400)
    np.testing.assert_allclose(codes, elastic_net(rows), atol=1e-9)
    for nu in residuals:
        np.testing.assert_allclose(nu, rows - codes @ ATOMS, atol=1e-12)


def test_the_default_rounds_are_enough(graph, samples):
    codes, _ = code_together(graph, samples[0], [3])
    exact = elastic_net(samples[0])
    assert np.linalg.norm(codes - exact) < 0.01 * np.linalg.norm(exact)


def test_plain_diffusion_is_biased_and_a_smaller_step_helps(graph, samples):
    def error(dual_step):
        codes, _ = code_together(
            graph, samples[0], range(5), diffusion="plain", dual_step=dual_step, rounds=1500
        )
        return np.linalg.norm(codes - elastic_net(samples[0]))

    assert error(1.0) > 5 * error(0.1) > 1e-3


def test_every_sample_of_a_batch_comes_from_one_site_and_each_is_used_once_a_pass(graph, feeds):
    method = Partial(atoms=10, batch=4)  # fewer than the sites

    async def program(site):
        return np.concatenate([await method.observe(site, t) for t in range(25)])

    observed = netsim.simulate(program, graph, data=feeds).values
    assert (sum(own.any(axis=1) for own in observed.values()) == 1).all()
    supplied = observed[0][observed[0].any(axis=1)]
    np.testing.assert_allclose(np.sort(supplied, axis=0), np.sort(feeds[0].rows, axis=0))


def test_too_few_rounds_are_reported(small):
    assert any("too few for the codes" in warning for warning in small("partial").warnings)
    assert not small("partial", **{"algorithm.rounds": None}).warnings


@pytest.mark.parametrize(("atoms", "owners"), [(6, [0, 0, 1, 2, 2, 3]), (3, [0, 1, 2])])
def test_the_stored_dictionary_is_the_blocks_put_together(small, atoms, owners):
    result = small("partial", **{"algorithm.atoms": atoms})
    assert result.arrays["atom_owner"].tolist() == owners
    whole = np.concatenate([result.values[site] for site in range(4)])
    np.testing.assert_array_equal(result.arrays["dictionaries"], [whole] * 4)


def test_a_crashed_site_takes_its_atoms_with_it(small):
    crash = {"kind": "crash", "sites": [0], "at": {"iteration": 9}}
    full = {"algorithm.sparsity": 6}  # so that only a missing direction leaves a residual
    whole, broken = (small("partial", **full, faults=faults) for faults in ([], [crash]))
    assert whole.metrics["error"] < 1e-12 < 0.01 < broken.metrics["error"]


def test_a_restarted_site_still_has_its_block(small):
    crash = {"kind": "crash", "sites": [0], "at": {"iteration": 8}, "until": {"iteration": 9}}
    learned = {"algorithm.rounds": 20, "algorithm.iterations": 14}
    start = small("partial", **learned, **{"algorithm.step": 0}).values[0]
    whole, restarted = (small("partial", faults=f, **learned).values[0] for f in ([], [crash]))
    assert np.linalg.norm(restarted - whole) < 0.5 * np.linalg.norm(start - whole)


def test_every_block_is_judged_on_more_than_a_hundred_sites(small):
    """With an atom for each dimension, no residual is left unless a block is."""
    sizes = dict.fromkeys(["data.dim", "algorithm.atoms", "algorithm.sparsity"], 102)
    changes = {**sizes, "algorithm.iterations": 1, "data.samples_per_site": 1}
    result = small("partial", topology={"kind": "star", "sites": 102}, **changes)
    assert result.metrics["error"] < 1e-12
