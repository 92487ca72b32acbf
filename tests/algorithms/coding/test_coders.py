import numpy as np
import pytest
from sklearn.decomposition import sparse_encode

import netsim
from algorithms import Codes, Model, Parameters
from algorithms.coding import coders
from algorithms.coding.atoms import unit
from algorithms.coding.coders import Lasso, Pursuit
from algorithms.coding.omp import omp, ormp

RNG = np.random.default_rng(0)
ATOMS = unit(RNG.normal(size=(30, 16)) + 0.7)  # alike, so that the two pursuits differ
ROWS = RNG.normal(size=(25, 16)) + 1
GAPPED = np.where(RNG.random(ROWS.shape) < 0.25, np.nan, ROWS)


def forward_selection(row, atoms, sparsity, tolerance=0, constant=False):
    """The definition: refit with every atom in turn, and keep the best."""
    known, chosen = ~np.isnan(row), []

    def refit(numbers):
        basis = np.vstack([atoms[numbers], np.ones((int(constant), len(row)))])
        weights = np.linalg.lstsq(basis[:, known].T, row[known])[0]
        return np.nansum((row - weights @ basis) ** 2), weights @ basis

    while len(chosen) < sparsity and refit(chosen)[0] > tolerance * known.mean():
        chosen.append(min(range(len(atoms)), key=lambda k: refit([*chosen, k])[0]))
    return refit(chosen)[1]


def test_ormp_takes_the_atom_that_most_lowers_the_residual():
    codes = ormp(ROWS, ATOMS, 4)
    expected = [forward_selection(row, ATOMS, 4) for row in ROWS]
    np.testing.assert_allclose(codes.dense() @ ATOMS, expected, atol=1e-10)
    np.testing.assert_allclose(codes.residual, ROWS - expected, atol=1e-10)
    assert (codes.residual**2).sum() < 0.97 * (omp(ROWS, ATOMS, 4).residual ** 2).sum()


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_ormp_scales_with_the_data(scale):
    scaled = ormp(scale * ROWS, ATOMS, 3).dense() / scale
    np.testing.assert_allclose(scaled, ormp(ROWS, ATOMS, 3).dense(), atol=1e-12)


def test_ormp_is_safe_with_twin_atoms_and_zero_samples():
    atoms = np.array([[1.0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, 0, 0]])
    codes = ormp(np.array([[2.0, 1, 5], [0, 0, 0], [3, 0, 0]]), atoms, 3)
    assert codes.dense().tolist() == [[2, 0, 0, 1, 0], [0, 0, 0, 0, 0], [3, 0, 0, 0, 0]]
    assert ormp(np.empty((0, 3)), atoms, 2).dense().shape == (0, 5)


@pytest.mark.parametrize("center", [False, True])
def test_missing_entries_are_left_out_of_the_fit(center):
    rows = GAPPED[np.isnan(GAPPED).any(axis=1)]
    expected = np.array([forward_selection(row, ATOMS, 3, constant=center) for row in rows])
    coder = Pursuit(atoms=ATOMS, sparsity=3, center=center)
    np.testing.assert_allclose(coder.reconstruct(rows), expected, atol=1e-9)
    np.testing.assert_allclose(coder.errors(rows), 16 * np.nanmean((rows - expected) ** 2, axis=1))


def test_an_error_bound_overrides_sparsity_and_shrinks_with_the_known_share():
    rows = np.vstack([ROWS[:6], GAPPED[:6]])
    coder = Pursuit(atoms=ATOMS, kind="ormp", sparsity=1, max_error=7)
    expected = [forward_selection(row, ATOMS, 16, tolerance=7) for row in rows]
    np.testing.assert_allclose(coder.reconstruct(rows), expected, atol=1e-9)
    assert coder.encode(rows).nnz > len(rows)


def test_a_row_is_coded_alike_in_any_company(monkeypatch):
    coder = Pursuit(atoms=ATOMS, sparsity=3)
    alone = coder.encode(ROWS).toarray()
    np.testing.assert_allclose(alone, omp(ROWS, ATOMS, 3).dense(), atol=1e-12)
    monkeypatch.setattr(coders, "BLOCK", 7)
    np.testing.assert_allclose(coder.encode(np.vstack([GAPPED, ROWS])).toarray()[25:], alone)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("make", [Lasso, lambda **given: Pursuit(sparsity=2, **given)])
def test_a_row_with_nothing_known_stays_missing(make, center):
    coder, rows = make(atoms=ATOMS, center=center), np.full((1, 16), np.nan)
    assert coder.encode(rows).nnz == 0
    assert np.isnan(coder.reconstruct(rows)).all()
    assert np.isnan(coder.errors(rows)).all()


def test_the_lasso_is_scikit_learns_on_the_known_entries():
    rows = np.vstack([ROWS[:10], GAPPED[:10]])
    for row, code in zip(rows, Lasso(atoms=ATOMS, penalty=0.1).encode(rows).toarray(), strict=True):
        known = ~np.isnan(row)
        alpha = 0.1 * np.linalg.norm(row[known]) * np.sqrt(known.mean())
        expected = sparse_encode(row[None, known], ATOMS[:, known], alpha=alpha)
        np.testing.assert_allclose(code, expected[0], atol=1e-6)


@pytest.mark.parametrize("kind", ["ksvd", "lean_ksvd", "async_ksvd", "admm_ksvd", "drls"])
def test_the_key_pursuit_serves_learning_measuring_and_baselines(kind, tmp_path):
    for name, rows in {"atoms": ATOMS, "test": ROWS, "train": np.tile(ROWS[::-1], (2, 1))}.items():
        np.save(tmp_path / name, rows)
    algorithm = {"kind": kind, "atoms": 30, "iterations": 1, "init": tmp_path / "atoms.npy"}
    scenario = {
        "topology": {"kind": "complete", "sites": 2},
        "data": {"kind": "file", "path": tmp_path / "train.npy", "held_out": tmp_path / "test.npy"},
        "algorithm": algorithm,
        "baselines": ["centralized"],
    }
    plain, better = (netsim.run(scenario, set={"algorithm.pursuit": p}) for p in ("omp", "ormp"))
    learned = better.arrays["dictionaries"]
    assert not np.allclose(learned, plain.arrays["dictionaries"])
    errors = [(ormp(ROWS, unit(atoms), 3).residual ** 2).sum(axis=1) for atoms in learned]
    assert better.metrics["error"] == pytest.approx(np.mean(errors))
    assert better.baselines["centralized"]["error"] != plain.baselines["centralized"]["error"]


class Plane(Model):
    """As a user would write it, with a gap taken for zero."""

    size = property(lambda self: 2)

    def encode(self, rows, parameters):
        along = np.nan_to_num(rows) @ parameters.directions.T
        return Codes.from_dense(rows, parameters.directions, along)


@pytest.mark.parametrize("center", [False, True])
def test_a_users_model_fills_gaps_as_least_squares_would(center):
    rng, angles = np.random.default_rng(0), np.arange(32) * 2 * np.pi / 32
    waves = unit(np.array([np.cos(angles), np.sin(angles)]))
    rows = rng.normal(size=(20, 2)) @ waves + center * rng.normal(size=(20, 1))
    gapped = rows.copy()
    gapped[1:, 4:10] = gapped[-1] = np.nan
    fits = Plane().coder(Parameters(waves), center=center).reconstruct(gapped)
    np.testing.assert_allclose(fits[:-1], rows[:-1], atol=1e-6)
    assert np.isnan(fits[-1]).all()
