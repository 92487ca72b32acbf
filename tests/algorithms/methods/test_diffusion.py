import networkx as nx
import numpy as np

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.lasso import fista, penalties
from algorithms.review.diffusion import Diffusion


def test_with_uniform_weights_an_iteration_is_a_gradient_step_on_the_pooled_data(
    samples, first_dictionary
):
    method = Diffusion(atoms=8, iterations=1)
    atoms = first_dictionary(method, 6)

    def code(rows):
        return fista(rows, atoms, penalties(rows, None), method.coding_steps)

    # Scaled so that every site's step size is 1.
    data = {site: rows / np.linalg.norm(code(rows), 2) for site, rows in samples.items()}
    outcome = netsim.simulate(method.run, nx.complete_graph(5), data=data)

    pooled = np.concatenate(list(data.values()))
    codes = code(pooled)
    expected = unit(atoms + codes.T @ (pooled - codes @ atoms) / 5)
    for found in outcome.values.values():
        np.testing.assert_allclose(found, expected, atol=1e-14)


def test_sites_that_end_far_apart_say_so(small):
    path = {"topology": {"kind": "path", "sites": 30}}
    warnings = " ".join(small("diffusion", **path, **{"algorithm.iterations": 2}).warnings)
    assert "algorithm.iterations is too low for this graph" in warnings
    assert "neighbours still differed" in warnings
