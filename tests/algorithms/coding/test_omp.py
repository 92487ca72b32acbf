import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

from algorithms.coding.atoms import unit
from algorithms.coding.omp import omp

RNG = np.random.default_rng(0)
ATOMS, SAMPLES = unit(RNG.normal(size=(50, 20))), RNG.normal(size=(300, 20))


@pytest.mark.parametrize("sparsity", [1, 3, 10])
def test_it_agrees_with_scikit_learn(sparsity):
    codes = omp(SAMPLES, ATOMS, sparsity)
    expected = orthogonal_mp(ATOMS.T, SAMPLES.T, n_nonzero_coefs=sparsity).T
    np.testing.assert_allclose(codes.dense(), expected, atol=1e-10)
    np.testing.assert_allclose(codes.residual, SAMPLES - expected @ ATOMS, atol=1e-10)


def test_a_tolerance_stops_it_where_scikit_learn_stops():
    samples = unit(SAMPLES)
    expected = orthogonal_mp(ATOMS.T, samples.T, tol=0.2).T
    np.testing.assert_allclose(omp(samples, ATOMS, 20, 0.2).dense(), expected, atol=1e-10)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_codes_scale_with_the_data(scale):
    scaled = omp(scale * SAMPLES, ATOMS, 3).dense() / scale
    np.testing.assert_allclose(scaled, omp(SAMPLES, ATOMS, 3).dense(), atol=1e-12)


def test_duplicate_atoms_and_zero_samples_are_safe():
    atoms = np.array([[1.0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0]])
    codes = omp(np.array([[2.0, 1, 5], [0, 0, 0], [3, 0, 0]]), atoms, 3)
    assert codes.dense().tolist() == [[2, 0, 0, 1], [0, 0, 0, 0], [3, 0, 0, 0]]
    assert omp(np.empty((0, 3)), atoms, 2).dense().shape == (0, 4)
