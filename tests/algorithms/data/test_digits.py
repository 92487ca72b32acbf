import numpy as np
import pytest
from sklearn.datasets import load_digits

import netsim
from algorithms.data.digits import Digits
from netsim.experiment.interfaces import Evaluation


def load(hosted=range(5), **keys):
    return Digits.parse(keys).load(netsim.Setting(tuple(range(5)), 1, Evaluation(), hosted))


def joined(*tables):
    return np.concatenate([rows for table in tables for rows in table.values()])


def test_every_picture_is_dealt_once_with_its_label():
    data = load(center=False, normalize=False)
    rows, labels = joined(data.local, data.held_out), joined(data.labels, data.held_out_labels)
    found = np.column_stack([rows, labels]).tolist()
    assert sorted(found) == sorted(np.column_stack(load_digits(return_X_y=True)).tolist())
    assert (data.dim, data.image_shape, data.classes) == (64, (8, 8), list("0123456789"))


def test_pictures_are_centred_and_then_of_unit_length():
    centred, scaled = load(normalize=False), load()
    np.testing.assert_allclose(joined(centred.local, centred.held_out).mean(axis=0), 0, atol=1e-12)
    norms = np.linalg.norm(centred.local[0], axis=1, keepdims=True)
    np.testing.assert_allclose(scaled.local[0], centred.local[0] / norms)


def test_classes_are_the_chosen_digits_or_their_parity():
    assert load(digits=[8, 3]).classes == ["3", "8"]
    data = load(digits=[1, 2, 4], labels="parity")
    assert data.classes == ["even", "odd"]
    assert np.bincount(joined(data.labels, data.held_out_labels)).tolist() == [177 + 181, 182]


def test_a_machine_that_hosts_one_site_gets_the_same_rows_for_it():
    np.testing.assert_array_equal(load(hosted=[3]).local[3], load().local[3])


@pytest.mark.parametrize("digits", [[], [10], [True], 3])
def test_what_is_not_a_list_of_digits_is_refused(digits):
    with pytest.raises(netsim.InputError, match=r"^digits"):
        load(digits=digits)
