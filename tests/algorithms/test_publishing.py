"""Models that may be published: their noise is the system's, and nothing else comes with them."""

import pickle
import random

import numpy as np
import pytest
from sklearn.datasets import load_digits
from typer.testing import CliRunner

import netsim
from algorithms import DistributedDictionaryClassifier, DistributedDictionaryLearning
from netsim.cli import app
from netsim.protocols import noise, privacy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return " ".join(done.output.split())


def learn(folder, seed, *flags):
    """From files whose names, sizes and values all follow from the seed."""
    rng = np.random.default_rng(seed)
    files = [folder / f"patient-{rng.integers(10**6)}.npy" for _ in range(3)]
    for file in files:
        np.save(file, rng.normal(size=(rng.integers(100, 300), 6)) * 0.5 ** np.arange(6))
    out = folder / "out"
    said = command("learn", *files, "--out", out, "--overwrite", "--atoms", 3, *flags)
    return said, out / "public", files[0]


@pytest.fixture
def _fixed_totals(monkeypatch):
    def without_data(_, centres, deviation):
        same = random.Random(0).randbytes
        return noise.rounded_normal(same, np.full(len(centres), 99.0), deviation)

    monkeypatch.setattr(privacy, "rounded_normal", without_data)


@pytest.mark.usefixtures("_fixed_totals")
@pytest.mark.usefixtures("rough_figures")
def test_the_public_folder_depends_on_the_data_only_through_the_totals(tmp_path):
    def stored(seed):
        _, public, _ = learn(tmp_path, seed, "--epsilon", 2, "--sparsity", 2)
        texts = {file.name: file.read_text() for file in public.iterdir() if file.suffix != ".npz"}
        return texts, dict(np.load(public / "state.npz"))

    np.testing.assert_equal(stored(1), stored(2))


@pytest.mark.slow
def test_a_published_model_has_fresh_noise_and_can_be_used(tmp_path):
    models = []
    for _ in range(2):
        said, public, rows = learn(tmp_path, 1, "--epsilon", 50, "--model", "pca")
        models.append(DistributedDictionaryLearning.from_result(public).components_)
    assert 0 < np.abs(np.abs(models[0]) - np.abs(models[1])).max() < 0.1
    assert "rehearsal" not in said
    assert "only the folder public may be published" in said
    command("apply", public, rows, "--task", "score", "--out", tmp_path / "scores.npy")
    learn(tmp_path, 1)  # without privacy, in the same folder
    assert not (public / "state.npz").exists()


def test_no_individuals_heading_is_published(tmp_path):
    for person in range(40):
        np.savetxt(tmp_path / f"{person}.csv", np.arange(9.0), header=f"Ann {person}", comments="")
    algorithm = {"kind": "private_ksvd", "atoms": 3, "epsilon": 50, "iterations": 1}
    scenario = {
        "topology": {"kind": "ring", "sites": 3},
        "data": {"kind": "file", "path": tmp_path, "window": 4},
        "algorithm": algorithm | {"system_noise": True},
        "baselines": [],
    }
    assert "Ann" not in str(netsim.public_part(netsim.run(scenario)).arrays)


def test_a_published_model_stays_private_in_an_estimator():
    rows = np.random.default_rng(1).normal(size=(60, 4))
    published = DistributedDictionaryLearning(3, epsilon=2, max_iter=1).fit(rows).result_
    estimator = DistributedDictionaryLearning.from_result(published)
    with pytest.raises(netsim.InputError, match="would spend it anew"):
        estimator.partial_fit(rows)
    refitted = estimator.fit(rows).result_
    assert (refitted.privacy.epsilon, refitted.metrics) == (2, {})


def test_gaps_are_not_taken_for_zeros():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(6000, 1)) * [3, 1, 1, 1] + 0.1 * rng.normal(size=(6000, 4))
    rows[rng.random(6000) < 0.6, 0] = np.nan
    with pytest.raises(netsim.InputError, match="take for zeros; the model subspaces"):
        DistributedDictionaryLearning(1, model="pca", epsilon=50).fit(rows)
    model = {"kind": "subspaces", "count": 1, "rank": 1}
    found = DistributedDictionaryLearning(model=model, epsilon=50).fit(rows).components_
    assert abs(found[0] @ [3, 1, 1, 1]) / 12**0.5 > 0.99  # with zeros it would be 0.9


def test_a_rehearsal_has_no_public_part():
    scenario = {
        "topology": {"kind": "ring", "sites": 3},
        "data": {"kind": "synthetic", "samples_per_site": 50},
        "algorithm": {"kind": "private_ksvd", "atoms": 4, "epsilon": 9, "iterations": 1},
        "baselines": [],
    }
    assert netsim.public_part(netsim.run(scenario)) is None
    assert netsim.public_part(netsim.run(scenario, set={"algorithm.system_noise": True}))


@pytest.mark.usefixtures("_fixed_totals")
@pytest.mark.parametrize(
    "estimator",
    [
        DistributedDictionaryLearning(4, epsilon=1, random_state=0),
        DistributedDictionaryClassifier(
            2, model="pca", epsilon=1, classes=range(10), random_state=0
        ),
    ],
)
def test_a_fitted_estimator_depends_on_the_data_only_through_the_totals(estimator):
    rows, labels = load_digits(return_X_y=True)
    kept = [slice(300), (labels < 7) & (np.arange(len(rows)) > 900)]
    one, other = (pickle.dumps(estimator.fit(rows[own], labels[own])) for own in kept)
    assert one == other


def test_a_private_classifier_classifies_with_other_noise_each_time():
    rows, labels = load_digits(return_X_y=True)
    keys = {"model": "pca", "epsilon": 100, "classes": range(10), "random_state": 0}
    one, other = (DistributedDictionaryClassifier(6, **keys).fit(rows, labels) for _ in range(2))
    assert one.score(rows, labels) > 0.93
    assert not np.array_equal(one.components_, other.components_)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (DistributedDictionaryClassifier(epsilon=1).fit, "would give rows away"),
        (DistributedDictionaryClassifier(classes=[0, 2]).fit, "has the label 1"),
        (DistributedDictionaryClassifier(classes={0, 2}).fit, "has the label 1"),
        (DistributedDictionaryLearning(epsilon=1).partial_fit, "would spend it anew"),
        (DistributedDictionaryLearning(algorithm="tree", epsilon=1).fit, "takes no epsilon"),
    ],
)
def test_what_would_break_the_guarantee_is_refused(fit, message):
    with pytest.raises(netsim.InputError, match=message):
        fit(np.eye(4), [0, 1, 0, 1])
