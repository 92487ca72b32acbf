"""The union of subspaces, against closed forms."""

import numpy as np
import pytest
from scipy.fft import idctn
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.decomposition import TruncatedSVD

import netsim
from algorithms.coding.atoms import unit
from algorithms.data.cuts import Cuts
from algorithms.data.rows import Rows
from algorithms.models.conditional import TEMPER
from algorithms.models.mixture import Mixture
from algorithms.models.subspaces import Subspaces
from algorithms.models.sums import Parameters
from algorithms.use.cosine import cosine_atoms
from algorithms.use.grouping import refined
from algorithms.use.restore import Restorer, inpaint
from algorithms.use.trained import Coding, Trained

DIM = 12
MODEL = Subspaces(count=3, rank=2)
BASES = MODEL.start(np.random.default_rng(0), (DIM,))
TRUE = Parameters(BASES, np.array([6, 3.9, 12, 7.8, 6, 3.9, 0.1, 0.2, 0.1]))
SHARES = np.array([0.25, 0.5, 0.25])
COVARIANCES = [
    basis.T @ np.diag([0.599, 0.389]) @ basis + 0.001 * np.eye(DIM)
    for basis in BASES.reshape(3, 2, DIM)
]


def drawn(count, seed=1):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, count, p=SHARES)
    rows = [rng.multivariate_normal(np.zeros(DIM), own, count) for own in COVARIANCES]
    return np.array(rows)[labels, np.arange(count)], labels


def log_densities(rows, noise=0.0):
    gaussians = (multivariate_normal(cov=own + noise**2 * np.eye(DIM)) for own in COVARIANCES)
    return np.log(SHARES) + np.column_stack([own.logpdf(rows) for own in gaussians])


def test_a_score_is_the_negative_log_likelihood_at_the_rows_own_scale():
    rows = drawn(50)[0] * np.geomspace(1e-3, 1e3, 50)[:, None]
    scales = np.linalg.norm(rows, axis=1) * np.geomspace(0.2, 20, 1000)[:, None]
    densities = log_densities((rows / scales[..., None]).reshape(-1, DIM)).max(axis=1)
    expected = (DIM * np.log(scales) - densities.reshape(scales.shape)).min(axis=0)
    constant = DIM / 2 * np.log(2 * np.pi)
    assert MODEL.coder(TRUE).scores(rows) + constant == pytest.approx(expected, abs=1e-3)


def test_an_odd_row_is_coded_by_a_near_subspace_but_teaches_a_vague_one():
    sharp_and_vague = Parameters(np.eye(DIM)[:2], np.array([1, 1, 0.001, 0.1]))
    row = np.eye(DIM)[:1] + 0.3 * np.eye(DIM)[5]
    model = Subspaces(count=2, rank=1)
    assert model.encode(row, sharp_and_vague).errors() == pytest.approx(0.09)
    assert model.thorough().encode(row, sharp_and_vague).errors() == pytest.approx(1.09)


def test_denoising_is_the_wiener_filter_of_the_likeliest_subspace():
    noise = 1 / 8
    rows = unit(drawn(50)[0]) * np.sqrt(1 + DIM * noise**2)  # so that the signal's energy is 1
    filters = [own @ np.linalg.inv(own + noise**2 * np.eye(DIM)) for own in COVARIANCES]
    likeliest = log_densities(rows, noise).argmax(axis=1)
    expected = np.array([filters[k] @ row for k, row in zip(likeliest, rows, strict=True)])
    for scale in (1, 1e4):
        found = MODEL.coder(TRUE, noise=scale * noise).reconstruct(scale * rows)
        assert np.allclose(found / scale, expected)


def test_a_gap_gets_the_conditional_means_weighted_by_their_posteriors():
    gap = np.isin(np.arange(DIM), [0, 4, 5, 6, 11])
    rows = np.where(gap, np.nan, drawn(20)[0])
    means, logs = [], []
    for share, own in zip(SHARES, COVARIANCES, strict=True):
        solved = np.linalg.solve(own[~gap][:, ~gap], rows[:, ~gap].T)
        means.append((own[gap][:, ~gap] @ solved).T)
        cost = np.linalg.slogdet(own[~gap][:, ~gap])[1]
        logs.append(np.log(share) - (cost + 7 * np.log((solved.T * rows[:, ~gap]).sum(1))) / 2)
    expected = np.einsum("ks,ksn->sn", softmax(np.array(logs) / TEMPER, axis=0), means)
    filled = Mixture.of(TRUE).filled(rows, center=False)
    assert np.allclose(filled[:, gap], expected)
    assert np.array_equal(filled[:, ~gap], rows[:, ~gap])


def test_a_stretch_that_rows_miss_is_filled_from_all_subspaces():
    model, rng = Subspaces(count=12, rank=2), np.random.default_rng(0)
    many = Parameters(model.start(rng, (DIM,)), np.ones(model.size + model.tallies))
    rows = rng.normal(size=(20, DIM))
    rows[:, 3:9] = np.nan
    filled = Restorer(Trained(model, *many, {}), Coding(), center=False).fill(rows)
    assert np.allclose(filled, Mixture.of(many).filled(rows, center=False))
    assert not np.allclose(filled, Mixture.of(many).filled(rows, center=False, tries=4))


def learned(tmp_path, rows, count, **scheme):
    np.save(tmp_path / "rows.npy", rows)
    scenario = {
        "topology": {"kind": "ring", "sites": 3},
        "data": {"kind": "file", "path": str(tmp_path / "rows.npy")},
        "algorithm": {"model": {"kind": "subspaces", "count": count, "rank": 2}, **scheme},
        "baselines": [],
        "evaluation": {"holdout": 0, "every": 1000},
    }
    arrays = netsim.run(scenario).arrays
    return Parameters(arrays["dictionaries"][0], arrays["usage"][0])


def test_one_subspace_is_the_principal_one_with_its_variances(tmp_path):
    rows = np.random.default_rng(0).normal(size=(300, DIM)) * 0.7 ** np.arange(DIM)
    found = learned(tmp_path, rows, 1, kind="tree", compression=None, iterations=40)
    svd = TruncatedSVD(2, algorithm="arpack").fit(rows)
    assert np.allclose(np.abs(found.directions @ svd.components_.T), np.eye(2), atol=1e-3)
    shares = svd.singular_values_**2 / (rows**2).sum()
    assert Mixture.of(found).variances[0] == pytest.approx(shares, rel=1e-3)


@pytest.mark.parametrize(
    "scheme",
    [{"kind": "tree", "iterations": 30}, {"kind": "relay", "iterations": 10, "batches": 240}],
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_planted_subspaces_are_found(tmp_path, scheme, missing):
    rows = drawn(600)[0]
    rows[np.random.default_rng(0).random(rows.shape) < missing] = np.nan
    found, unseen = learned(tmp_path, rows, 5, **scheme), drawn(300, 2)[0]
    assert MODEL.encode(unseen, found).errors().mean() < 1.3 * (DIM - 2) * 0.001


def test_a_split_leaves_the_other_subspaces_exactly_as_they_were():
    """Or else schemes would take them for moved, and drop their momentum."""
    rare = Parameters(BASES, TRUE.usage * [1, 1, 1, 1, 0, 0, 1, 1, 0])
    directions, usage = MODEL.split(rare, np.random.default_rng(0))
    assert np.array_equal(directions[:2], BASES[:2])
    assert np.allclose(MODEL.project(directions), directions)
    assert usage.tolist() == [6, 3.9, 6, 3.9, 6, 3.9, 0.1, 0.1, 0.1]


def test_adapting_learns_a_sites_own_subspace_and_keeps_those_that_it_does_not_use():
    rng = np.random.default_rng(3)
    own = MODEL.project(BASES + 0.03 * rng.normal(size=BASES.shape))[:2]
    rows = rng.normal(size=(500, 2)) @ own
    adapted = MODEL.adapted(Rows.of(rows), TRUE, 0.01, rng)
    before, after = (MODEL.encode(rows, p).errors().mean() for p in (TRUE, adapted))
    assert after < before / 100
    assert np.allclose(Mixture.of(adapted).covariances()[1:], COVARIANCES[1:], atol=0.02)


def test_one_person_moves_the_bounded_sums_by_at_most_one():
    rng, bounds = np.random.default_rng(0), MODEL.bounds(0.3, 4)
    for count in (1, 4, 40):
        for rows in (rng.normal(size=(count, DIM)), np.tile(rng.normal(size=DIM), (count, 1))):
            sums = bounds.sums(MODEL.encode(unit(rows), TRUE), np.zeros(count, int))
            assert sums.size == bounds.entries(MODEL.size, DIM)
            assert np.linalg.norm(sums) <= 1 + 1e-9
    codes = MODEL.encode(unit(drawn(30)[0]), TRUE)
    assert np.allclose(bounds.split(bounds.sums(codes)).usage, MODEL.pull(codes).usage)


@pytest.mark.parametrize(("shape", "size"), [((2000,), (32,)), ((2, 40, 40), (1, 4, 4))])
def test_cuts_that_repeat_are_denoised_further_together(shape, size):
    rng = np.random.default_rng(0)
    clean = np.sign(np.sin(np.indices(shape).sum(axis=0) * np.pi / 4 + 0.1))
    noisy, first = (clean + deviation * rng.normal(size=shape) for deviation in (0.5, 0.2))
    second = refined(Cuts(noisy, size, size), first, 0.5, center=True)
    assert np.std(second - clean) < 0.7 * np.std(first - clean)


@pytest.mark.parametrize("hop", [1, 5, 6])
@pytest.mark.parametrize("hole", [slice(0, 40), slice(31, 90), slice(77, 120)])
def test_a_wave_is_carried_gradually_through_a_hole_of_many_cuts(hole, hop):
    wave, phases = np.sin(0.7 * np.arange(120)), 0.7 * np.arange(DIM)
    model = Subspaces(count=1, rank=2)
    plane = Parameters(model.project(np.array([np.sin(phases), np.cos(phases)])), np.r_[1.0, 1, 0])
    gapped = wave.copy()
    gapped[hole] = np.nan
    cuts = Cuts(gapped, (DIM,), (hop,), cover=True)
    assert np.allclose(inpaint(cuts, model.coder(plane, noise=0), gradually=True), wave, atol=1e-4)


def test_each_classes_subspaces_tell_digits_apart():
    learner = {
        "kind": "tree",
        "iterations": 8,
        "model": {"kind": "subspaces", "count": 2, "rank": 6},
    }
    scenario = {
        "topology": {"kind": "ring", "sites": 3},
        "data": {"kind": "digits", "center": False, "digits": [3, 4, 5]},
        "algorithm": {"kind": "per_class", "rule": "separate", "learner": learner},
        "baselines": [],
        "evaluation": {"holdout": 0.3, "every": 100},
    }
    assert netsim.run(scenario).metrics["accuracy"] > 0.97


def test_the_cosine_dictionary_holds_the_cosine_transforms_basis():
    basis = idctn(np.eye(12).reshape(12, 3, 4), axes=(1, 2), norm="ortho").reshape(12, 12)[1:]
    assert np.allclose((basis @ cosine_atoms((3, 4)).T).max(axis=1), 1)
