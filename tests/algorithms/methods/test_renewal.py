"""`from_samples` and `renew`: atoms that come from the data."""

import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms.coding.atoms import recovery, unit
from algorithms.coding.omp import omp
from algorithms.common.learner import State
from algorithms.common.renewal import Offers, needless
from algorithms.data.stream_feed import Feed
from algorithms.review.diffusion import Diffusion
from algorithms.review.drls import DRLS
from netsim.experiment.experiment import Experiment
from netsim.experiment.source import Source

RENEWING = ["ksvd", "cloud_ksvd", "lean_ksvd", "admm_ksvd", "diffusion", "extra_ao", "drls"]
KINDS = [*RENEWING, "async_ksvd", "d4l", "partial"]
CHEAP = {"cloud_ksvd": {"power_iterations": 2, "consensus": {"rounds": 4}}}


def keys_of(kind, on=True):
    keys = {"from_samples": on} | ({"renew": on} if kind in RENEWING else {})
    return {f"algorithm.{key}": value for key, value in (keys | CHEAP.get(kind, {})).items()}


def first_atoms(data, atoms, seed=0):
    method = Diffusion(atoms=atoms, iterations=1, step=1e-15, from_samples=True)
    return netsim.simulate(method.run, nx.path_graph(len(data)), data=data, seed=seed).values


def test_every_site_starts_from_the_same_samples_and_any_sample_is_as_likely():
    rows = np.eye(12)
    data, drawn = dict(enumerate([rows[:9], rows[:0], 5 * rows[9:]])), np.zeros(12)
    for seed in range(60):
        first, *others = first_atoms(data, 4, seed).values()
        np.testing.assert_allclose(others, [first] * 2, atol=1e-12)
        assert sorted(first.sum(axis=0).round(9)) == 8 * [0] + 4 * [1]
        drawn += first.sum(axis=0)
    assert drawn[9:].sum() == pytest.approx(60, abs=4 * np.sqrt(60 * 0.55))  # hypergeometric


def test_atoms_stay_random_where_distinct_samples_run_out(first_dictionary):
    found = first_atoms({0: np.eye(5)[[0, 0, 0]], 1: np.eye(5)[[0, 0]] * [[2], [0]]}, 3)[1]
    expected = [np.eye(5)[0], *first_dictionary(Diffusion(atoms=3), 5)[1:]]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_merged_offers_do_not_depend_on_order_or_repeats():
    rng, offers = np.random.default_rng(0), Offers(3, 4, 2)
    ranks, rows, usage = rng.random((3, 5)), unit(rng.normal(size=(3, 5, 4))), rng.random((3, 2))
    a, b, c = map(offers.pack, ranks, np.arange(15).reshape(3, 5), rows, usage)
    assert offers.merge([a, b, c]) == offers.merge([offers.merge([c, a]), offers.merge([a, b]), c])
    best, most = offers.unpack(offers.merge([a, b, c]))
    np.testing.assert_allclose(best, np.vstack(rows)[np.argsort(-ranks.ravel())[:3]], atol=1e-3)
    np.testing.assert_allclose(most, usage.max(axis=0))


def test_of_rows_with_one_origin_only_the_best_is_offered():
    offers = Offers(3, 4)
    message = offers.pack(np.array([1, 4, 3, 2]), np.array([0, 7, 7, 1]), np.eye(4), usage=0)
    assert offers.unpack(message)[0].argmax(axis=1).tolist() == [1, 3, 0]


def test_a_tap_can_read_the_rows_of_an_offer_and_a_lie_can_change_them():
    offers, rows = Offers(2, 4), np.eye(4)[:2]
    message = offers.pack(np.array([2, 1]), np.arange(2), rows, usage=0)
    assert np.array_equal(message.read(message), rows)
    assert np.array_equal(offers.unpack(message.write(-rows))[0], -rows)


def test_an_atom_that_stands_for_two_directions_gets_the_best_helper():
    atoms, samples = np.eye(4)[:3], np.array([[2, 0, 0, 1], [2, 0, 0, -1], [0, 1, 0, 0.1]])
    gains, helpers = omp(samples, atoms, 1).helpers()
    np.testing.assert_allclose(gains, [2 * (2 * 1) ** 2, 0.1**2, 0])
    np.testing.assert_allclose(helpers * 2**0.5, [[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 0, 0]])


def test_the_needless_are_the_unused_and_the_lesser_of_twins():
    atoms = unit(np.vstack([np.eye(7), [-1, 0.2, 0, 0, 0, 0, 0]]))
    assert needless(atoms, np.array([9, 10, 0, 10, 4.4, 4.9, 10, 12])).tolist() == [2, 0]
    assert needless(np.eye(5), np.array([10, 4.4, 10, 4.6, 10])).tolist() == [1]


@pytest.mark.parametrize("kind", RENEWING)
def test_renewal_moves_a_twin_to_where_one_atom_stood_for_two(kind, tmp_path):
    """Only site 0 has samples of the last true atom, which the first has to stand for too."""
    truth = unit(np.vstack([np.eye(4)[:3], [1, 0, 0, 2]]))
    np.save(tmp_path / "twins.npy", truth[[0, 1, 2, 2]])
    rows = [truth[np.arange(12) % held] for held in (4, 3, 3)]
    online = {i: Feed(own, np.zeros(12, int), 0) for i, own in enumerate(rows)}
    block = {"kind": kind, "atoms": 4, "sparsity": 1, "iterations": 12} | CHEAP.get(kind, {})

    def learned(renew):
        extra = {"drls": {"batch": 12}, "extra_ao": {"iterations": 100}}.get(kind, {})
        given = {"renew": renew, "init": tmp_path / "twins.npy"}
        method = netsim.Algorithm.parse(block | extra | given)
        data = online if kind == "drls" else dict(enumerate(rows))
        values = netsim.simulate(method.run, nx.path_graph(3), data=data).values
        return recovery(unit(values[0 if kind == "ksvd" else 2]), truth)

    assert learned(False) < learned(True) == 1


@pytest.mark.parametrize("kind", KINDS[1:])
def test_their_traffic_is_counted_and_predicted(small, kind):
    short = {"algorithm.iterations": 5}
    plain, result = (small(kind, **short, **keys_of(kind, on)) for on in (False, True))
    dim, messages = 64 if kind == "d4l" else 6, 2 * 3 if kind == "lean_ksvd" else 2 * 8
    header = 11 if kind == "lean_ksvd" else 0
    sizes = {"from_samples": [6 * (12 + 2 * dim)], "renewal": [12 + 2 * dim + 4 * 6] * 3}
    for phase in list(sizes)[: 1 + (kind in RENEWING)]:
        assert result.phases[phase].messages.sent == messages * len(sizes[phase])
        assert result.phases[phase].bytes.payload == messages * sum(
            s + header for s in sizes[phase]
        )
    before, after = (Experiment(Source.of(r.scenario).parse()).predict() for r in (plain, result))
    assert after.messages - before.messages == result.messages.sent - plain.messages.sent
    assert after.payload_bytes - before.payload_bytes == result.bytes.payload - plain.bytes.payload


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("when", [{"at": "5ms", "until": "45ms"}, {"at": {"iteration": 2}}])
def test_they_outlast_loss_and_a_crash(small, kind, when):
    trouble = {"links.loss": 0.2, "faults": [{"kind": "crash", "sites": [0], **when}]}
    result = small(kind, **keys_of(kind), **trouble, **{"algorithm.iterations": 6})
    assert (result.status, result.curve["step"][-1]) == ("completed", 5)
    assert np.isfinite(list(result.metrics.values())).all()


def test_loss_changes_nothing_over_reliable_links(small):
    keys = keys_of("diffusion") | {"algorithm.reliable": True, "algorithm.iterations": 5}
    clean, lossy = (small("diffusion", **keys, **{"links.loss": p}).values[3] for p in (0, 0.3))
    np.testing.assert_allclose(lossy, clean, atol=1e-12)


@pytest.mark.parametrize("kind", RENEWING)
def test_a_method_forgets_all_that_it_knew_of_a_replaced_atom(kind):
    knows = {
        "lean_ksvd": ["last_move"],
        "admm_ksvd": ["gaps"],
        "diffusion": ["codes"],
        "extra_ao": ["codes", "multiplier"],
        "drls": ["phi", "p", "gap", "multiplier"],
    }.get(kind, [])
    copies = ["dictionary", *["estimate", "first"] * (kind == "drls")]
    state = State(**{name: np.ones((3, 3)) for name in knows + copies})
    netsim.Algorithm.parse({"kind": kind, "atoms": 3}).replace(state, 1, np.full(3, 7))
    others = np.array([1, 0, 1])
    left = {"codes": others, "phi": np.outer(others, others)}
    assert all((getattr(state, name) == left.get(name, others[:, None])).all() for name in knows)
    assert all((getattr(state, name).T == [1, 7, 1]).all() for name in copies)


@pytest.mark.parametrize(("done", "first", "end"), [(0, 0, 2), (3, 0, 15), (5, 5, 25)])
def test_an_online_method_offers_only_samples_that_have_arrived(done, first, end):
    async def program(site):
        seen, time = await DRLS(atoms=2, batch=5).samples_seen(site, done), site.now
        return seen, time, (await site.data.take(site, first, end - first))[0]

    feed = Feed(np.eye(40), np.zeros(40, int), 0, rate=1)
    seen, time, expected = netsim.simulate(program, nx.empty_graph(1), data={0: feed}).values[0]
    assert time == end
    assert np.array_equal(seen, expected)
