"""Masked sums: the total is right, and nothing less than the total can be read."""

import asyncio
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import netsim
from netsim.emulator.secrets import SeededSecrets
from netsim.protocols import PrivateSum, SecureSum, bits, masks
from netsim.protocols.masks import Masks, Member, partners
from netsim.protocols.privacy import Guarantee
from netsim.protocols.secure_sum import MaskedTree
from netsim.protocols.tree import Tree

UPHEAVAL = [
    {"kind": "crash", "sites": [0], "at": "450ms", "until": "6s"},
    {"kind": "crash", "sites": [3], "at": "4.1s", "until": "4.2s"},
    {"kind": "crash", "sites": [4], "at": "8s"},
]


def adding(value, count=1, limit=100, pause=0, error=0, **options):
    """A program that returns `count` totals of `value(site)`."""

    async def program(site):
        totals = []
        async with SecureSum(site, **options) as secure:
            while len(totals) < count:
                if secure.is_new:
                    totals = await secure.agree(totals, key=len)
                elif (total := await secure.sum(value(site), limit, error=error)) is not None:
                    totals.append(total)
                    await asyncio.sleep(pause)
        return totals

    return program


def group(sites, colluders=1):
    everyone = [Masks(SeededSecrets(0, i, 0), i, sites, colluders) for i in range(sites)]
    return everyone, {one.own.site: one.own for one in everyone}


def is_uniform(words):
    """Every one of the bytes, since a small value would only disturb the lowest."""
    counts = [np.bincount(byte, minlength=256) for byte in words.view("u1").reshape(-1, 8).T]
    return stats.chisquare(np.concatenate(counts)).pvalue > 1e-6


@pytest.mark.parametrize("graph", [nx.path_graph(5), nx.star_graph("habc"), nx.cycle_graph(12)])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_every_site_gets_the_exact_total_over_hostile_links(graph, shape):
    values = np.random.default_rng(0).integers(-800, 800, (len(graph), *shape)) / 8
    hostile = {"loss": 0.2, "duplicate": 0.1, "reorder": 0.1}
    outcome = netsim.simulate(adding(lambda site: values[site.index], 2), graph, links=hostile)
    for totals in outcome.values.values():
        np.testing.assert_array_equal(totals, [values.sum(axis=0)] * 2)


@pytest.mark.parametrize("limit", [1e-9, 1, 4 / 3, 2**28, 1e30])
def test_a_total_at_the_limit_does_not_wrap(limit):
    program = adding(lambda _: [limit, -limit], limit=limit)
    (total,) = netsim.simulate(program, nx.path_graph(4)).values[0]
    np.testing.assert_allclose(total, [4 * limit, -4 * limit], rtol=4 / 2**29)


@pytest.mark.parametrize("value", [100.5, np.nan])
def test_a_value_that_could_wrap_is_refused(value):
    with pytest.raises(netsim.SiteFailed, match="beyond the limit of 100"):
        netsim.simulate(adding(lambda _: value), nx.path_graph(3))


@pytest.mark.parametrize("error", [1e-6, 0.5])
def test_a_sum_that_may_be_off_is_off_by_that_much_in_fewer_bytes(error):
    values = np.random.default_rng(0).standard_t(3, (6, 50, 80)).clip(-100, 100)
    exact, rough = (
        netsim.simulate(adding(lambda site: values[site.index], 2, error=it), nx.path_graph(6))
        for it in (0, error)
    )
    assert np.std(rough.values[5] - values.sum(axis=0)) == pytest.approx(error, rel=0.04)
    assert rough.ledger.bytes.payload < (0.209 if error > 0.1 else 1) * exact.ledger.bytes.payload


@pytest.mark.parametrize("width", [1, 7, 8, 33, 56])
def test_numbers_come_back_from_their_bytes(width):
    most = 2 ** (width - 1)
    for numbers in ([], [0, 0], [-most, most - 1, 0, -1, most // 3]):
        whole = np.array(numbers, np.int64)
        packed = bits.pack(whole, width)
        assert len(packed) == np.ceil(len(numbers) * width / 8)
        assert bits.signed(bits.unpack(packed, len(numbers), width), width).tolist() == numbers
        assert bits.inflate(bits.deflate(whole), len(numbers)).tolist() == numbers


@pytest.mark.parametrize("deviation", [5, 60, 300, 10**6])
def test_a_total_takes_little_more_than_its_entropy(deviation):
    numbers = np.rint(np.random.default_rng(1).normal(0, deviation, 1000)).astype(np.int64)
    entropy = np.log2(deviation * np.sqrt(2 * np.pi * np.e))
    assert 8 * len(bits.deflate(numbers)) / 1000 < entropy + 0.3


def test_too_few_sites_to_hide_among_are_refused():
    with pytest.raises(netsim.SiteFailed, match="a total of 2 sites hides nothing"):
        netsim.simulate(adding(lambda _: 1), nx.path_graph(2))


def test_only_the_total_crosses_a_link_unmasked(monkeypatch):
    sent, reduce = {}, Tree.reduce

    async def overhear(tree, value, *rest):
        if isinstance(value, np.ndarray):
            sent[tree._site.index] = value
        return await reduce(tree, value, *rest)

    monkeypatch.setattr(Tree, "reduce", overhear)
    netsim.simulate(adding(lambda _: np.zeros(4096)), nx.path_graph(4))
    for chosen in range(1, 15):
        assert is_uniform(sum(sent[i] for i in range(4) if chosen >> i & 1))
    assert not sum(sent.values()).any()


def test_totals_follow_the_sites_that_are_up():
    program = adding(lambda site: 2**site.index, 12, pause=0.5)
    outcome = netsim.simulate(program, nx.complete_graph(6), faults=UPHEAVAL, links={"loss": 0.1})
    missing = [63 - int(total) for total in outcome.values[1]]
    assert (missing[0], missing[1], missing[-1]) == (0, 1, 16)
    assert set(missing) <= {0, 1, 8, 9, 16, 17}


def test_no_mask_is_used_twice_across_wraps_retries_and_restarts(monkeypatch):
    keys, numbers, cipher, draw = [], [], masks.ChaCha20Poly1305, Masks.draw

    def note_keys(self, number, *rest):
        def spy(key):
            keys.append((self.own.site, key))
            return cipher(key)

        with monkeypatch.context() as patch:
            patch.setattr(masks, "ChaCha20Poly1305", spy)
            numbers.append((self.own.site, number))
            return draw(self, number, *rest)

    monkeypatch.setattr(Masks, "draw", note_keys)
    # After a power cut all sites count from 0 again, with the same members: only new keys help.
    power_cut = {"kind": "crash", "fraction": 1, "at": "100ms", "until": "120ms"}
    program = adding(lambda site: np.full(40, 99 ** (site.now % 3)), 12, 1e6, pause=0.5, error=1)
    netsim.simulate(program, nx.complete_graph(6), faults=[power_cut, *UPHEAVAL])
    assert len(set(numbers)) < len(numbers)
    assert len(set(keys)) == len(keys) > 250
    uses = Counter(Counter(key for _, key in keys).values())
    assert set(uses) == {1, 2}  # by both ends of a pair or, in a failed attempt, by one


@pytest.mark.parametrize("members", [1, 2, 9, 10, 24])
@pytest.mark.parametrize("colluders", [0, 1, 8, 11, 10**9])
def test_colluders_cannot_cut_the_others_in_two(members, colluders):
    circle = list(range(members))
    pairs = nx.DiGraph({site: partners(circle, site, 1, colluders) for site in circle})
    assert all(pairs.has_edge(b, a) for a, b in pairs.edges)
    assert nx.node_connectivity(nx.Graph(pairs)) >= min(colluders + 1, members - 1)


@pytest.mark.parametrize("colluders", [1, 13])
@pytest.mark.parametrize("seed", range(3))
def test_every_site_gets_its_partners_keys_on_any_tree(seed, colluders):
    graph = nx.random_labeled_tree(15 + 6 * seed, seed=seed)
    values = netsim.simulate(adding(lambda _: 1, colluders=colluders), graph).values
    assert list(values.values()) == [[len(graph)]] * len(graph)


@pytest.mark.parametrize("graph", [nx.path_graph, nx.star_graph])
def test_a_link_carries_few_keys_however_many_sites_there_are(graph):
    keys = netsim.simulate(adding(lambda _: 1), graph(60)).ledger.where(phase="secure_sum.keys")
    assert keys.bytes.payload / 60 < 16 * 100 + 150  # all keys would be 6,000 bytes


@pytest.mark.parametrize("differs", ["nothing", "members", "order", "terms"])
def test_masks_cancel_only_if_all_were_told_the_same(differs):
    everyone, keys = group(12)
    # Sites 5 to 7 are no partners of site 0, whose partners are the same in these circles.
    told = {"members": [0, 1, 2, 3, 4, 5, *range(7, 12)], "order": [*range(6), 7, 6, *range(8, 12)]}
    for one in everyone:
        one.meet(told.get(differs, list(keys)) if one is everyone[0] else list(keys), keys)
    total = everyone[0].draw(b"other" if differs == "terms" else b"usual", 4096)
    total += sum(one.draw(b"usual", 4096) for one in everyone[1:])
    assert not total.any() if differs == "nothing" else is_uniform(total)


@pytest.mark.parametrize("differs", ["limit", "shape"])
def test_sites_that_add_unlike_things_get_no_total(differs):
    async def program(site):
        odd = differs if site.index == 2 else None
        async with SecureSum(site) as secure:
            await secure.agree(0, key=int)
            x = np.ones((2, 3) if odd == "shape" else (3, 2))
            return await secure.sum(x, 4 if odd == "limit" else 1)

    assert set(netsim.simulate(program, nx.path_graph(4)).values.values()) == {None}


def test_a_forged_list_of_members_is_refused():
    (site, *_), keys = group(3)
    forgeries = [
        ("is not its own", [0, 1, 2], keys | {1: keys[1]._replace(key=keys[2].key)}),
        ("without the keys", [0, 1, 2], {1: keys[1]}),
        *(("is forged", circle, keys) for circle in ([0, 1, 1, 2], [0, 1, 2, 3], [1, 2])),
    ]
    for message, circle, given in forgeries:
        with pytest.raises(ValueError, match=message):
            site.meet(circle, given)


def test_a_colluder_gains_nothing_by_copying_a_key():
    (_, victim, _), keys = group(3)
    copy = Member(2, keys[0].key, SeededSecrets(0, 2, 0).sign(masks._claim(2, keys[0].key)))
    victim.meet([0, 1, 2], keys | {2: copy})
    assert is_uniform(victim.draw(b"", 4096))


def test_a_total_whose_masks_did_not_cancel_is_not_used(monkeypatch):
    send = MaskedTree._pass

    def spoil(self, words, terms, *rest):
        return send(self, words, terms * (1 + ((self._site.index, self.attempts) == (2, 1))), *rest)

    monkeypatch.setattr(MaskedTree, "_pass", spoil)
    assert netsim.simulate(adding(lambda _: 1), nx.path_graph(4)).values[0] == [4]


@pytest.mark.parametrize(("until", "last"), [("20s", 5), (None, 3)])
def test_a_minority_waits_and_spends_nothing(until, last):
    async def program(site):
        members = []
        async with PrivateSum(site, Guarantee(epsilon=1, delta=1e-6, releases=30)) as secure:
            while secure.is_new or not secure.is_spent:
                if secure.is_new:
                    try:
                        await secure.agree(0, key=int)
                    except TimeoutError:
                        break
                elif await secure.sum(0) is not None:
                    members.append(secure.members)
                    await asyncio.sleep(1)
        return members, secure.attempts, site.now

    split = {"kind": "partition", "groups": [[3, 4]], "at": "2.5s", "until": until}
    values = netsim.simulate(program, nx.complete_graph(5), faults=[split]).values
    assert (values[0][0][-1], set(values[0][0]), set(values[4][0])) == (last, {3, 5}, {5})
    _, attempts, ended = values[4]
    assert attempts == 30 if until else (attempts == 3 and ended > 60)
