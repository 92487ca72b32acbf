import networkx as nx
import numpy as np
import pytest
from scipy.special import log_softmax

import netsim
from algorithms.coding.atoms import unit
from algorithms.data.stream_feed import Feed
from algorithms.review.d4l import D4L


@pytest.mark.parametrize("classes", [2, 4])
def test_gradients_match_central_differences(samples, classes):
    method, rng = D4L(atoms=8, coding_steps=1000), np.random.default_rng(3)
    rows, labels = samples[0][:5], np.arange(5) % classes
    atoms = unit(rng.normal(size=(8, 6)))
    classifier = rng.normal(size=(1 if classes == 2 else classes, 9))

    def loss(atoms, classifier):
        scores = np.column_stack([method.code(rows, atoms), np.ones(5)]) @ classifier.T
        if classes == 2:
            return np.logaddexp(0, -(2 * labels - 1) * scores[:, 0]).mean()
        return -log_softmax(scores, axis=1)[range(5), labels].mean()

    by_atoms, by_classifier = method.gradients(rows, labels, atoms, classifier)
    for _ in range(3):
        a, z = 1e-6 * rng.normal(size=atoms.shape), 1e-6 * rng.normal(size=classifier.shape)
        along_a = (loss(atoms + a, classifier) - loss(atoms - a, classifier)) / 2
        along_z = (loss(atoms, classifier + z) - loss(atoms, classifier - z)) / 2
        assert np.sum(by_atoms * a) == pytest.approx(along_a, rel=1e-7, abs=0)
        assert np.sum(by_classifier * z) == pytest.approx(along_z, rel=1e-7, abs=0)


def test_one_sample_of_huge_scores_leaves_the_gradients_finite():
    classifier = np.array([[5000, 0, 0], [0, 0, 0], [0, 0, 0]])
    gradients = D4L(atoms=2).gradients(np.eye(2), np.array([0, 1]), np.eye(2), classifier)
    np.testing.assert_allclose(gradients[1][:, -1], np.array([1, -2, 1]) / 6)


def test_identical_streams_reproduce_gradient_descent_at_one_site(graph, samples, first_dictionary):
    method, rows, labels = D4L(atoms=8, iterations=12, batch=20), samples[0], np.arange(20) % 3
    data = dict.fromkeys(graph, Feed(rows, labels, 3))
    outcome = netsim.simulate(method.run, graph, data=data)

    atoms, classifier = first_dictionary(method, 6), np.zeros((3, 9))
    for t in range(12):
        by_atoms, by_classifier = method.gradients(rows, labels, atoms, classifier)
        atoms = atoms - min(1, 3 / (t + 1)) * 0.2 * by_atoms
        atoms /= np.maximum(1, np.linalg.norm(atoms, axis=1, keepdims=True))
        classifier = classifier - min(1, 3 / (t + 1)) * 5 * by_classifier
    for records in outcome.records.values():
        np.testing.assert_allclose(records[-1].values["dictionary"], atoms, atol=1e-11)
        np.testing.assert_allclose(records[-1].values["classifier"], classifier, atol=1e-11)


def test_a_common_stream_gives_the_same_steps_as_at_one_site(graph, samples):
    method = D4L(atoms=8, iterations=12)
    data = dict.fromkeys(graph, Feed(samples[0], np.arange(20) % 3, 3, observers=5))
    alone = netsim.simulate(method.run, nx.empty_graph(1), data={0: data[0]}).values[0]
    for found in netsim.simulate(method.run, graph, data=data).values.values():
        np.testing.assert_allclose(found, alone, atol=1e-11)


def test_two_classes_take_one_row_of_weights_and_are_told_apart(small):
    result = small("d4l", **{"data.digits": [0, 1], "algorithm.iterations": 40})
    assert result.arrays["classifiers"].shape == (4, 1, 7)
    assert result.arrays["classes"].tolist() == ["0", "1"]
    assert result.bytes.payload == 40 * 8 * 8 * (6 * 64 + 7)
    assert result.headline == "accuracy"
    assert min(result.metrics[name] for name in ("accuracy", "detection.0", "detection.1")) > 0.9


@pytest.mark.parametrize("data", [{"kind": "synthetic"}, {"kind": "digits", "digits": [7]}])
def test_data_without_two_classes_is_refused(small, data):
    with pytest.raises(netsim.InputError, match=r"data: d4l .* needs labels of two classes"):
        small("d4l", data=data)
