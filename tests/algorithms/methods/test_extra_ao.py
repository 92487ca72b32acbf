import numpy as np
import pytest

import netsim
from algorithms.review import networked
from algorithms.review.extra_ao import ExtraAO


@pytest.fixture
def frozen_codes(monkeypatch, samples):
    rng = np.random.default_rng(1)
    codes = {len(rows): rng.normal(size=(len(rows), 4)) for rows in samples.values()}
    monkeypatch.setattr(networked, "fista", lambda rows, *_, **__: codes[len(rows)])
    return [codes[len(rows)] for rows in samples.values()]


def test_it_is_the_recursion_of_the_review(graph, samples, frozen_codes, first_dictionary):
    method = ExtraAO(atoms=4, iterations=25, form="ridge", penalty=0.2)
    outcome = netsim.simulate(method.run, graph, data=samples)

    topology = netsim.Topology(graph)
    w = topology.matrix(topology.weight).toarray() + np.diag(topology.own_weight)
    gammas = [0.2 * len(rows) / 4 for rows in samples.values()]
    problems = list(zip(frozen_codes, samples.values(), gammas, strict=True))
    alpha = 0.5 / max(np.linalg.norm(x, 2) ** 2 + gamma for x, _, gamma in problems)

    def gradients(atoms):
        pairs = zip(atoms, problems, strict=True)
        return np.array([x.T @ (x @ d - y) + gamma * d for d, (x, y, gamma) in pairs])

    before = np.array([first_dictionary(method, 6)] * 5)
    now = np.tensordot(w, before, 1) - alpha * gradients(before)
    for t in range(25):
        found = [outcome.records[site][t].values["dictionary"] for site in graph]
        np.testing.assert_allclose(found, now, atol=1e-13)
        mean_step = alpha * gradients(before).mean(axis=0)
        np.testing.assert_allclose(np.mean(found, 0), before.mean(axis=0) - mean_step, atol=1e-13)
        mixed = np.tensordot(w, now, 1) - np.tensordot((w + np.eye(5)) / 2, before, 1)
        before, now = now, now + mixed - alpha * (gradients(now) - gradients(before))


def test_with_frozen_codes_every_site_finds_the_pooled_least_squares(graph, samples, frozen_codes):
    method = ExtraAO(atoms=4, iterations=300, form="ridge", ridge=0)
    outcome = netsim.simulate(method.run, graph, data=samples)
    pooled = np.concatenate(frozen_codes), np.concatenate(list(samples.values()))
    for found in outcome.values.values():
        np.testing.assert_allclose(found, np.linalg.lstsq(*pooled)[0], atol=1e-12)


def test_the_projected_form_keeps_atoms_in_the_unit_ball(graph, samples):
    outcome = netsim.simulate(ExtraAO(atoms=8, iterations=30).run, graph, data=samples)
    lengths = np.linalg.norm(list(outcome.values.values()), axis=-1)
    assert lengths.max() == pytest.approx(1, abs=1e-12)


def test_the_ridge_form_comes_with_a_warning(small):
    assert "deleting atoms" in small("extra_ao", **{"algorithm.form": "ridge"}).warnings[0]


def test_too_long_a_step_is_reported_and_the_results_stay_finite(small):
    changes = {"algorithm.form": "ridge", "algorithm.step": 1000, "algorithm.iterations": 200}
    result = small("extra_ao", **changes)
    assert any("extra_ao diverged" in warning for warning in result.warnings)
    assert np.isfinite(result.arrays["dictionaries"]).all()


def test_atoms_that_rattle_inside_the_ball_are_reported(small):
    result = small("extra_ao", **{"algorithm.step": 50})
    assert any("lower algorithm.step" in warning for warning in result.warnings)
