"""Non-negative atoms and codes."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import nnls

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.lasso import lasso
from algorithms.coding.omp import ormp
from algorithms.data.rows import Rows
from algorithms.models.sparse import Sparse
from algorithms.models.sums import Parameters
from algorithms.models.visit import Cargo, Visit
from algorithms.schemes.tree import TreeScheme

RNG = np.random.default_rng(0)
ATOMS, ROWS = unit(RNG.random((8, 20)) ** 2), RNG.normal(1, 1, (200, 20))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_codes_are_the_non_negative_least_squares_of_their_atoms(missing):
    rows = np.where(np.random.default_rng(1).random(ROWS.shape) < missing, np.nan, ROWS)
    found, best = 0, 0
    for row, code in zip(rows, ormp(rows, ATOMS, 8, nonnegative=True).dense(), strict=True):
        known = ~np.isnan(row)
        expected, left = nnls(ATOMS[code != 0][:, known].T, row[known])
        np.testing.assert_allclose(code[code != 0], expected, atol=1e-9)
        found, best = found + left**2, best + nnls(ATOMS[:, known].T, row[known])[1] ** 2
    assert found < 1.001 * best


def test_the_lasso_can_keep_codes_non_negative():
    from sklearn.linear_model import Lasso

    rows = unit(ROWS[:5] - 0.7)
    expected = Lasso(0.05 / 20, fit_intercept=False, positive=True, tol=1e-12).fit(ATOMS.T, rows.T)
    np.testing.assert_allclose(
        lasso(rows, ATOMS, 0.05, nonnegative=True), expected.coef_, atol=1e-6
    )


def test_the_atoms_are_the_pure_spectra_and_not_any_that_enclose_the_mixtures():
    rng = np.random.default_rng(2)
    pure = unit(0.5 + rng.random((3, 20)) ** 4 * 3)
    data = {site: rng.dirichlet([0.1] * 3, 200) @ pure for site in range(2)}
    method = TreeScheme(model=Sparse(atoms=3, sparsity=3, nonnegative=True))
    atoms = netsim.simulate(method.run, nx.path_graph(2), data=data).values[0]
    assert np.degrees(np.arccos((atoms @ pure.T).max(axis=0))).max() < 3


def test_a_dark_material_is_not_replaced_as_little_used():
    rng = np.random.default_rng(3)
    pure = unit(0.5 + rng.random((3, 20)) ** 4 * 3)
    rows = np.repeat(pure * [[1], [1], [0.2]], 60, axis=0) + 0.002 * rng.normal(size=(180, 20))
    model = Sparse(atoms=3, sparsity=1, nonnegative=True)
    came = Cargo(pure, model.encode(rows, Parameters(pure)).pull()[1], 0.0)
    visit = Visit(model, came, progress=0, remembered=10, renew=True)
    list(visit.steps(Rows.of(rows[:120]), 4, rng))  # a site that has none of it
    assert np.sum(visit.result.directions * pure, axis=1).min() > 0.999


@pytest.mark.parametrize(("sparsity", "expected"), [(5, [5, 5, 5, 5]), (11, [1, 6, 11, 11])])
def test_long_codes_start_short_in_a_walk(sparsity, expected):
    model = Sparse(atoms=20, sparsity=sparsity)
    assert [model.thorough(progress).sparsity for progress in (0, 0.151, 0.3, 1)] == expected
