import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_sparse_coded_signal
from sklearn.decomposition import TruncatedSVD, sparse_encode
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import check_estimator

import netsim
from algorithms import DistributedDictionaryLearning
from algorithms.coding.atoms import recovery, unit
from netsim.experiment import store

QUICK = {"kind": "cloud_ksvd", "power_iterations": 3, "consensus": {"rounds": 1}}
X, TRUTH, _ = make_sparse_coded_signal(
    120, n_components=8, n_features=6, n_nonzero_coefs=2, random_state=1
)


def learner(**parameters):
    defaults = {"sparsity": 2, "algorithm": QUICK, "max_iter": 3, "random_state": 1}
    return DistributedDictionaryLearning(**{"n_components": 8} | defaults | parameters)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(DistributedDictionaryLearning(algorithm=QUICK, max_iter=2))
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_them_with_its_defaults():
    assert check_estimator(DistributedDictionaryLearning())


def test_it_works_in_a_pipeline():
    images, digits = load_digits(n_class=4, return_X_y=True)
    coder = learner(n_components=12, sparsity=3, max_iter=6)
    pipeline = make_pipeline(Normalizer(), coder, LogisticRegression(C=100, max_iter=500))
    sites = np.where(digits[:500] < 2, "north", "south")
    pipeline.fit(images[:500], digits[:500], distributeddictionarylearning__sites=sites)
    assert pipeline.score(images[500:], digits[500:]) > 0.8
    assert coder.site_components_.shape == (2, 12, 64)
    assert pipeline[:-1].get_feature_names_out()[-1] == "distributeddictionarylearning11"


def test_codes_are_scikit_learns_omp():
    model = learner().fit(X)
    codes = sparse_encode(X, model.components_, algorithm="omp", n_nonzero_coefs=2)
    np.testing.assert_allclose(model.transform(X), codes, atol=1e-9)
    residual = X - model.inverse_transform(codes)
    assert model.score(X) == pytest.approx(-(residual**2).sum() / len(X))


def test_traffic_is_the_formula():
    model = learner(links={"latency": "1s"}).fit(X)
    rounds = 3 * 8 * 3
    assert model.traffic_ == {
        "messages": 12 * rounds,
        "payload_bytes": 12 * rounds * 6 * 8,
        "wire_bytes": 12 * rounds * (6 * 8 + 28),
        "virtual_time_s": pytest.approx(rounds, abs=0.01),
    }
    assert model.n_iter_ == 3


def test_each_site_gets_its_own_rows():
    graph = nx.Graph([("b", "a")])
    rows, sites = [[1, 0, 0], [0, 0, 2], [3, 0, 0]], ["a", "b", "a"]
    model = learner(n_components=1, sparsity=1, algorithm="ksvd", topology=graph)
    model.fit(rows, sites=sites)
    own = dict(zip(model.site_ids_, np.abs(model.site_components_[:, 0]).tolist(), strict=True))
    assert own == {"a": pytest.approx([1, 0, 0]), "b": pytest.approx([0, 0, 1])}


def test_a_crashed_sites_dictionary_is_not_chosen():
    faults = [{"kind": "crash", "sites": [0, 1, 2], "at": {"iteration": 1}}]
    model = learner(faults=faults).fit(X)
    np.testing.assert_allclose(model.components_, model.site_components_[3])


def test_a_stored_run_loads_and_its_settings_fit_again(tmp_path):
    np.save(tmp_path / "x.npy", X)
    scenario = {
        "topology": {"kind": "complete", "sites": 3},
        "data": {"kind": "file", "path": tmp_path / "x.npy"},
        "algorithm": QUICK | {"atoms": 8, "sparsity": 2, "iterations": 3},
        "evaluation": {"holdout": 0},
        "baselines": [],
    }
    result = netsim.run(scenario)
    store.save(result, tmp_path / "run")
    model = DistributedDictionaryLearning.from_result(tmp_path / "run")
    np.testing.assert_allclose(model.components_, result.arrays["dictionaries"][0], atol=1e-12)
    assert model.traffic_["messages"] == result.messages.sent
    np.testing.assert_array_equal(clone(model).fit(X).transform(X), model.transform(X))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(X), model.transform(X)
    )


def test_mistakes_and_warnings_reach_the_caller():
    with pytest.raises(ValueError, match=r"sites: has shape \(2,\), for 120 rows"):
        learner().fit(X, sites=[0, 1])
    with pytest.raises(ValueError, match="`n_components`"):
        learner(algorithm={"kind": "ksvd", "atoms": 3}).fit(X)
    with pytest.warns(UserWarning, match="too few for this graph"):
        learner(topology="ring", n_sites=12).fit(X)


def test_the_coder_is_chosen_after_fitting():
    model = learner().fit(X)
    atoms, plain = model.components_, model.score(X)
    assert model.set_params(coder="ormp", sparsity=np.int64(2)).score(X) > plain
    errors = ((X - model.inverse_transform(model.transform(X))) ** 2).sum(axis=1)
    np.testing.assert_allclose(model.score_samples(X), -errors, atol=1e-12)
    assert model.set_params(max_error=0.01).score_samples(X).min() >= -0.01 > -errors.max()
    codes = model.set_params(coder="lasso", max_error=None, penalty=0.2, sparse_output=True)
    codes = codes.transform(unit(X))
    assert isinstance(codes, sparse.csr_array)
    expected = sparse_encode(unit(X), atoms, alpha=0.2)
    np.testing.assert_allclose(model.inverse_transform(codes), expected @ atoms, atol=1e-6)


def test_gaps_are_filled_and_means_come_back():
    rng = np.random.default_rng(1)
    atoms = rng.normal(size=(6, 24))
    atoms = unit(atoms - atoms.mean(axis=1, keepdims=True))
    rows = atoms[np.arange(60) % 6] * rng.uniform(1, 2, (60, 1)) + rng.normal(0, 9, (60, 1))
    gapped = np.where(rng.random(rows.shape) < 0.3, np.nan, rows)
    model = learner(n_components=None, sparsity=1, dict_init=atoms, center=True)
    model.fit(rows, sites=np.arange(60) % 3)
    np.testing.assert_allclose(np.abs(model.components_), np.abs(atoms), atol=1e-9)
    np.testing.assert_allclose(model.reconstruct(gapped), rows, atol=1e-8)


def test_rows_with_gaps_are_learned_from_and_a_column_never_seen_is_named():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(10, 2)))[0].T
    rows = rng.normal(size=(200, 2)) @ basis
    rows[np.arange(200), np.arange(200) % 10] = np.nan  # no row is whole
    model = DistributedDictionaryLearning(2, model="pca", random_state=0)
    with pytest.warns(UserWarning, match="200 values are missing"):
        model.fit(rows)
    np.testing.assert_allclose(model.components_.T @ model.components_, basis.T @ basis, atol=2e-3)
    rows[:, 3] = np.nan
    with pytest.warns(UserWarning, match="are missing"), pytest.warns(match="at place 4"):
        model.fit(rows)


def test_the_model_pca_is_scikit_learns_truncated_svd():
    ours = DistributedDictionaryLearning(3, model="pca", random_state=0).fit(X)
    theirs = TruncatedSVD(3, algorithm="arpack", random_state=0).fit(X)
    np.testing.assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=1e-9)
    again = DistributedDictionaryLearning.from_result(ours.result_)
    np.testing.assert_allclose(clone(again).fit(X).components_, ours.components_)


@pytest.mark.parametrize("coder", [None, "omp", "lasso"])
def test_no_coder_gives_a_non_negative_model_a_negative_code(coder):
    model = DistributedDictionaryLearning(4, model="nonnegative", max_iter=5, random_state=0)
    codes = model.fit(np.abs(X)).set_params(coder=coder).transform(X)
    assert codes.min() == 0 < codes.max()
    assert model.components_.min() >= 0


def test_small_batches_add_up_and_undo_little():
    rows, truth, _ = make_sparse_coded_signal(
        600, n_components=12, n_features=10, n_nonzero_coefs=2, random_state=1
    )
    rows += np.random.default_rng(1).normal(0, 0.05, rows.shape)
    lean = {"kind": "lean_ksvd", "renew": False}  # so that every run sends as much
    model = learner(n_components=12, algorithm=lean, max_iter=4, n_sites=2)
    first, sent = model.partial_fit(rows[:60]).score(rows), model.traffic_["messages"]
    for batch in np.split(rows[60:], 9):
        model.partial_fit(batch)
    assert model.score(rows) > 0.5 * first
    assert model.traffic_["messages"] == 10 * sent
    model.set_params(dict_init=truth).fit(rows).partial_fit(np.eye(10))
    assert recovery(model.components_, truth) == 1


@pytest.mark.parametrize(
    ("parameters", "rows", "message"),
    [
        ({"coder": "lars"}, X, "coder: should be 'omp', 'ormp' or 'lasso'"),
        ({"penalty": 0.1}, X, "penalty: this is for the lasso"),
        ({"coder": "lasso", "max_error": 1}, X, "max_error: the lasso takes a penalty"),
        ({"dict_init": TRUTH.T}, X, r"dict_init: has shape \(6, 8\), and should have \(8, 6\)"),
        ({"model": "pca"}, X, "algorithm: cloud_ksvd takes no model"),
        ({"algorithm": "tree", "model": {"kind": "pca", "rank": 2}}, X, "not the model's size"),
        ({"algorithm": "diffusion"}, X * [np.nan, 1, 1, 1, 1, 1], "needs data without gaps"),
    ],
)
def test_mistakes_in_coding_show_before_the_run(parameters, rows, message):
    with pytest.raises(ValueError, match=message):
        learner(**parameters).fit(rows)


def test_importing_the_package_does_not_load_scikit_learn():
    code = "import sys, algorithms.review.cloud_ksvd; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
