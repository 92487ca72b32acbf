import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import check_estimator

import netsim
from algorithms import DistributedDictionaryClassifier, DistributedDictionaryLearning

X, Y = load_digits(n_class=4, return_X_y=True)
NAMES = np.array(["zero", "one", "two", "three"])
LEARNER = {"kind": "lean_ksvd", "atoms": 4, "sparsity": 2, "iterations": 3, "pursuit": "ormp"}
ALGORITHMS = {
    "joint": {"kind": "per_class", "learner": LEARNER, "rule": "joint"},
    "separate": {"kind": "per_class", "learner": LEARNER, "rule": "separate"},
    "d4l": {"kind": "d4l", "atoms": 8, "iterations": 30, "l1": 0.05},
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algorithm", ["per_class", "d4l"])
def test_it_passes_scikit_learns_checks(algorithm):
    model = DistributedDictionaryClassifier(algorithm=algorithm, max_iter=3, n_sites=2)
    assert sum(result["status"] == "passed" for result in check_estimator(model)) > 45


@pytest.mark.parametrize(("algorithm", "iterations"), [("per_class", 4), ("d4l", 60)])
def test_sites_with_two_digits_each_learn_all_four(algorithm, iterations):
    model = DistributedDictionaryClassifier(
        8, algorithm=algorithm, max_iter=iterations, center=True, random_state=1
    )
    model.fit(X[:500], NAMES[Y[:500]], sites=Y[:500] % 2)
    assert model.score(X[500:], NAMES[Y[500:]]) > 0.8
    assert model.decision_function(X[:3]).shape == (3, 4)
    assert model.site_components_.shape[0] == 2


def run_on_digits(algorithm, folder):
    for name, rows in {"train": slice(300), "test": slice(300, None)}.items():
        np.savez(folder / name, x=X[rows], y=NAMES[Y[rows]])
    files = {"path": folder / "train.npz", "held_out": folder / "test.npz"}
    scenario = {
        "topology": {"kind": "complete", "sites": 1},
        "data": {"kind": "file", "label": "y", "center": True, **files},
        "algorithm": algorithm,
        "baselines": [],
        "evaluation": {"samples": 5},
    }
    return netsim.run(scenario)


@pytest.mark.filterwarnings("ignore:d4l will see only")
@pytest.mark.parametrize("algorithm", ALGORITHMS.values(), ids=ALGORITHMS)
def test_a_run_gives_the_accuracy_that_it_reported(algorithm, tmp_path):
    result = run_on_digits(algorithm, tmp_path)
    model = DistributedDictionaryClassifier.from_result(result)
    assert model.score(X[300:], NAMES[Y[300:]]) == pytest.approx(result.metrics["accuracy"])
    again = clone(model).fit(X[:300], NAMES[Y[:300]])
    np.testing.assert_allclose(again.components_, model.components_, atol=1e-9)


def test_the_codes_of_a_d4l_run_are_those_that_its_classifier_takes(tmp_path):
    result = run_on_digits(ALGORITHMS["d4l"], tmp_path)
    codes = DistributedDictionaryLearning.from_result(result).transform(X[300:])
    weights = result.arrays["classifiers"][0]
    picked = result.arrays["classes"][(codes @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1)]
    assert (picked == NAMES[Y[300:]]).mean() == pytest.approx(result.metrics["accuracy"])


def test_raw_digits_are_prepared_as_the_run_prepared_them():
    scenario = {
        "topology": {"kind": "complete", "sites": 1},
        "data": {"kind": "digits", "digits": [0, 1, 2, 3]},
        "algorithm": ALGORITHMS["separate"],
        "baselines": [],
    }
    result, centred = netsim.run(scenario), X - X.mean(axis=0)
    model = DistributedDictionaryClassifier.from_result(result)
    np.testing.assert_allclose(model.prepare(X), normalize(centred), atol=1e-12)
    assert model.score(model.prepare(X), Y.astype(str)) > 0.9
    for use in (model.predict, DistributedDictionaryLearning.from_result(result).transform):
        with warnings.catch_warnings(action="error"):
            use(centred[:1])
        with pytest.warns(UserWarning, match="pass them through `prepare`"):
            use(X[:1])


def test_what_learns_no_classes_is_refused(tmp_path):
    with pytest.raises(ValueError, match="should be per_class or d4l, not 'ksvd'"):
        DistributedDictionaryClassifier(algorithm="ksvd").fit(X, Y)
    with pytest.raises(ValueError, match="lean_ksvd learned no classes"):
        DistributedDictionaryClassifier.from_result(run_on_digits(LEARNER, tmp_path))


def test_classes_that_differ_in_level_are_not_confused_in_silence():
    labels = np.arange(200) % 2
    rows = np.random.default_rng(1).normal(size=(200, 6)) + 4 * labels[:, None] - 2
    with pytest.warns(UserWarning, match="and the nearest class mean only 0.0%"):
        DistributedDictionaryClassifier(3, max_iter=3, random_state=1).fit(rows, labels)
