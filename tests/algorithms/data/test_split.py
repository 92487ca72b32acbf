import numpy as np
import pytest

from algorithms.data.samples import hold_out
from algorithms.data.split import Split
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation

KINDS = ["even", "unequal", "by_class", "dirichlet"]
LABELS = np.arange(4000) % 4


def setting(sites, seed=1):
    return Setting(tuple(range(sites)), seed, Evaluation(), range(sites))


def deal(block, sites=8, labels=LABELS, seed=1):
    return Split.parse(block).deal(setting(sites, seed), len(labels), labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("sites", "rows"), [(1, 10), (7, 100), (20, 3), (3, 0)])
def test_every_row_goes_to_exactly_one_site(kind, sites, rows):
    shares = deal(kind, sites, LABELS[:rows])
    assert len(shares) == sites
    assert sorted(np.concatenate(shares)) == list(range(rows))


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_decides(kind):
    first, again, other = (np.concatenate(deal(kind, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_even_shares_are_equal_and_mixed_though_the_rows_were_sorted():
    labels = np.sort(LABELS)
    shares = deal("even", 7, labels)
    assert {len(own) for own in shares} == {571, 572}
    assert all(set(labels[own]) == {0, 1, 2, 3} for own in shares)


def test_by_class_gives_each_site_one_class_where_the_numbers_allow():
    assert [set(LABELS[own]) for own in deal("by_class")] == [{site // 2} for site in range(8)]


@pytest.mark.parametrize("alpha", [0.3, 1, 10])
def test_random_shares_have_the_dirichlet_variance(alpha):
    variance = (1 / 8) * (7 / 8) / (8 * alpha + 1)
    sizes, classes = [], []
    for seed in range(200):
        sizes += [len(own) / 4000 for own in deal({"kind": "unequal", "alpha": alpha}, seed=seed)]
        shares = deal({"kind": "dirichlet", "alpha": alpha}, seed=seed)
        classes += [np.bincount(LABELS[own], minlength=4) / 1000 for own in shares]
    assert np.var(sizes) == pytest.approx(variance, rel=0.15)
    # Each class is dealt out independently of the others.
    assert np.cov(np.transpose(classes)) == pytest.approx(variance * np.eye(4), abs=0.2 * variance)


@pytest.mark.parametrize("kind", ["by_class", "dirichlet"])
def test_a_split_by_label_needs_labels(kind):
    with pytest.raises(InputError, match=f"split: a {kind} split needs data with labels"):
        Split(kind=kind).deal(setting(2), 10, None)


def test_holding_out_takes_its_share_of_small_sites_and_keeps_labels_with_rows():
    labels = dict(enumerate(np.arange(3000).reshape(1000, 3)))
    data = hold_out(setting(1000), {i: own[:, None] for i, own in labels.items()}, labels)
    assert sum(map(len, data.held_out.values())) == pytest.approx(300, abs=45)  # 3 deviations
    for index, own in labels.items():
        assert sorted([*data.labels[index], *data.held_out_labels[index]]) == list(own)
        assert np.array_equal(data.local[index][:, 0], data.labels[index])
        assert np.array_equal(data.held_out[index][:, 0], data.held_out_labels[index])
