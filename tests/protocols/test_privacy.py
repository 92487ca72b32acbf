"""The noise is what the account says, and the account is what an outside library says."""

import asyncio
import io
import math
from collections import Counter
from functools import reduce

import mpmath
import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import netsim
from netsim.emulator.secrets import SeededSecrets
from netsim.protocols import Guarantee, PrivateSum, noise, secure_sum
from netsim.protocols.privacy import ACCOUNT, ROUNDING, STEPS, epsilon_of
from netsim.protocols.tree import Tree


def spending(guarantee, value, pause=0):
    """A program that spends the whole budget, and returns the totals and the epsilon spent."""

    async def program(site):
        totals = []
        async with PrivateSum(site, guarantee) as secure:
            while secure.is_new or not secure.is_spent:
                if secure.is_new:
                    await secure.agree(0, key=int)
                elif (total := await secure.sum(value(site))) is not None:
                    totals.append(total)
                    await asyncio.sleep(pause)
            with pytest.raises(RuntimeError, match="are spent"):
                await secure.sum(value(site))
        return totals, secure.epsilon_spent

    return program


@pytest.fixture
def shares(monkeypatch):
    """The noise in what each site is about to mask: (site, attempt, noise, its stored account)."""
    seen, add = [], PrivateSum._add

    async def note(self, steps, grid, rounded, coarse):
        site, number = self._site, self.attempts

        def noted(centres):
            whole = rounded(centres)
            seen.append((site.index, number, (whole - centres) * grid, site.storage[ACCOUNT]))
            return whole

        return await add(self, steps, grid, noted, coarse)

    monkeypatch.setattr(PrivateSum, "_add", note)
    return seen


@pytest.mark.parametrize(
    ("epsilon", "delta", "releases"), [(0.1, 1e-9, 1), (1, 1e-6, 40), (8, 1e-6, 40), (30, 0.01, 7)]
)
def test_the_honest_sites_noise_gives_the_epsilon_of_dp_accounting(epsilon, delta, releases):
    oracle = pytest.importorskip("dp_accounting", reason="see .ci/run for how to install it")
    guarantee = Guarantee(epsilon=epsilon, delta=delta, colluders=3, releases=releases)
    accountant = oracle.pld.PLDAccountant(value_discretization_interval=epsilon / 2000)
    accountant.compose(oracle.GaussianDpEvent(guarantee.noise(10) * math.sqrt(7)), releases)
    assert accountant.get_epsilon(delta) == pytest.approx(epsilon, rel=2e-3)


@pytest.mark.parametrize("epsilon", [1e-3, 1, 1000])
@pytest.mark.parametrize("delta", [1e-20, 1e-6, 0.5])
def test_mu_never_spends_more_than_epsilon(epsilon, delta):
    spent = epsilon_of(Guarantee(epsilon=epsilon, delta=delta).mu, delta)
    assert epsilon * (1 - 1e-4) < spent <= epsilon


@pytest.mark.parametrize(("sites", "colluders"), [(1, 1), (2, 5), (5, 0), (5, 2)])
def test_summed_noise_has_the_accounted_variance(shares, sites, colluders):
    guarantee = Guarantee(epsilon=1, delta=1e-6, colluders=colluders, releases=2)
    accounted = 2 * 4.224679**2  # the deviation for one release, by dp-accounting
    program = spending(guarantee, lambda _: np.full(20_000, 0.3))
    totals, _ = netsim.simulate(program, nx.path_graph(sites)).values[0]
    honest = max(1, sites - colluders)
    left = sum(value for site, number, value, _ in shares if site < honest and not number)
    assert left.var() == pytest.approx(accounted, rel=0.04)  # four standard errors
    assert abs(left.mean()) < 4 * math.sqrt(accounted / left.size)
    assert np.var(totals) == pytest.approx(1.05 * accounted * sites / honest, rel=0.03)
    assert np.std(totals) == pytest.approx(guarantee.deviation(sites), rel=0.015)
    assert np.mean(totals) == pytest.approx(0.3 * sites, abs=4 * np.std(totals) / 200)
    assert abs(np.corrcoef(totals)[0, 1]) < 0.03


@pytest.mark.parametrize("centre", [0, 0.5, -0.37, 2.0**51 + 0.5])
def test_draws_follow_the_rounded_normal_law(centre):
    draws = noise.rounded_normal(SeededSecrets(1, 0, 0).random, np.full(200_000, centre), STEPS)
    offsets = np.clip(draws - math.floor(centre), -9, 9)
    edges = [-np.inf, *np.arange(-8.5, 9), np.inf]
    law = np.diff(stats.norm.cdf(edges, centre % 1, STEPS))
    assert stats.chisquare(np.bincount(offsets + 9), 200_000 * law).pvalue > 1e-3


@pytest.mark.parametrize("edge", [0.5, -4.5, 19.5, -60.5])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_draw_is_exact_at_a_hair_from_the_edge_and_has_no_last_tail(edge, side):
    """The uniform number is that of the edge between two draws, but for its 400th bit."""
    with mpmath.workprec(500):
        uniform = int(mpmath.ncdf(edge, 0.25, STEPS) * 2**400) + 2 * side
    digits = uniform.to_bytes(50) + bytes(16)
    random = io.BytesIO(digits[:4][::-1] + digits[4:]).read  # the first word is little-endian
    assert noise.rounded_normal(random, np.array([0.25]), STEPS) == [edge + side / 2]


def test_the_quick_inverse_is_well_within_its_margin():
    words = np.unique(np.geomspace(1, 2**31, 150).astype(int))
    for uniform in np.concatenate([words, 2**32 - words]) / 2**32:
        with mpmath.workprec(120):
            exact = mpmath.sqrt(2) * mpmath.erfinv(2 * mpmath.mpf(uniform) - 1)
        assert abs(special.ndtri(uniform) - exact) < noise.MARGIN / 10_000


def test_delta_covers_the_rounding_of_all_draws():
    """Step 4 of the proof: the density of a fractional part, at half of a site's variance."""
    with mpmath.workprec(200):
        deviation = STEPS / mpmath.sqrt(2)
        errors = [
            abs(sum(mpmath.npdf(part + k, 0, deviation) for k in range(-40, 41)) - 1)
            for part in (0, 0.25, 0.5)
        ]
    assert 0 < 2e15 * max(errors) < ROUNDING
    assert epsilon_of(1, 1e-20) > epsilon_of(1, 1e-20 + ROUNDING)


@pytest.mark.parametrize(("deviation", "hidden"), [(STEPS, True), (0.3, False)])
def test_rounding_at_each_site_tells_nothing_beyond_the_total(deviation, hidden):
    """The exact law of the total, for two ways to divide one sum among three sites."""

    def law(parts):
        edges = np.arange(-120.5, 121)
        return reduce(np.convolve, [np.diff(stats.norm.cdf(edges, x, deviation)) for x in parts])

    assert (np.abs(law([0.5, 0.5, 0.25]) - law([1.25, 0, 0])).sum() < 1e-13) == hidden


def test_every_attempt_is_charged_before_it_is_sent_and_restarts_forgive_nothing(shares):
    guarantee = Guarantee(epsilon=1, delta=1e-6, releases=12)
    faults = [
        {"kind": "crash", "fraction": 1, "at": "1.2s", "until": "1.3s"},
        {"kind": "crash", "sites": [0], "at": "4.2s", "until": "20s"},
    ]
    program = spending(guarantee, lambda _: np.zeros(50), pause=2)
    outcome = netsim.simulate(program, nx.complete_graph(5), faults=faults, links={"loss": 0.1})
    for index, (_, spent) in outcome.values.items():
        own = [(number, account) for site, number, _, account in shares if site == index]
        numbers = [number for number, _ in own]
        assert numbers == sorted(set(numbers))
        assert (numbers[0], numbers[-1]) == (0, 11)
        for count, (number, account) in enumerate(own, 1):
            charged = pytest.approx(count / 12 * guarantee.mu**2)
            assert account == {"next": number + 1, "spent": charged}
        assert spent <= 1
    assert min(Counter(number for _, number, _, _ in shares).values()) < 5  # one was away
    assert len({value.tobytes() for _, _, value, _ in shares}) == len(shares)  # noise is fresh


def test_a_root_that_fakes_dropouts_gets_no_extra_sums(shares, monkeypatch):
    send = PrivateSum._pass

    def deny(self, words, terms, width, conclude):
        return send(self, words, terms, width, lambda total: secure_sum.SIZE.pack(1e30))

    monkeypatch.setattr(PrivateSum, "_pass", deny)
    guarantee = Guarantee(epsilon=1, delta=1e-6, releases=5)
    values = netsim.simulate(spending(guarantee, lambda _: np.zeros(99)), nx.path_graph(3)).values
    assert values[2] == ([], pytest.approx(1))
    assert len(shares) == 3 * 5  # sending again, wider, draws no new noise


def test_a_sum_that_takes_several_releases_is_charged_for_all_and_has_less_noise(shares):
    guarantee = Guarantee(epsilon=1, delta=1e-6, releases=10)

    async def program(site):
        async with PrivateSum(site, guarantee) as secure:
            await secure.agree(0, key=int)
            totals = [await secure.sum(np.zeros(9000), releases) for releases in (1, 4)]
            for releases in (0, 6):
                with pytest.raises(ValueError, match="from 1 to the 5 left"):
                    await secure.sum(0, releases)
            return np.std(totals, axis=1) / secure.deviation

    np.testing.assert_allclose(netsim.simulate(program, nx.path_graph(3)).values[2], [1, 0.5], 0.03)
    assert shares[-1][-1] == {"next": 5, "spent": pytest.approx(guarantee.mu**2 / 2)}


def test_sites_that_leave_between_sums_cost_no_release():
    guarantee = Guarantee(epsilon=1, delta=1e-6, releases=6)
    faults = [{"kind": "crash", "sites": [site], "at": 0.5 + 8 * site} for site in (0, 1, 2)]
    program = spending(guarantee, lambda _: np.zeros(50), pause=4)
    totals, spent = netsim.simulate(program, nx.complete_graph(7), faults=faults).values[6]
    assert (len(totals), spent) == (6, pytest.approx(1))


def test_a_count_of_attempts_cannot_bring_its_type():
    async def program(site):
        sums = 0
        async with PrivateSum(site, Guarantee(epsilon=1, delta=1e-6, releases=258)) as secure:
            if site.index == 2:
                secure.attempts = np.uint8(255)
            await secure.agree(0, key=int)
            while not secure.is_spent:
                sums += await secure.sum(0) is not None
        return sums, secure.attempts

    assert netsim.simulate(program, nx.path_graph(3)).values[1] == (3, 258)


def spoilt(message):
    """Wrong types and wrong lengths, as a faulty or hostile neighbour might send them."""
    others = [None, 3, np.uint8(1), "text", np.zeros(len(message)), (message,), b""]
    return [*others, message[: len(message) // 2], message + b"\0", b"\xff" * len(message)]


@pytest.mark.parametrize("sender", [0, 2], ids=["parent", "child"])
@pytest.mark.parametrize("which", range(3), ids=["roll", "sample", "sum"])
@pytest.mark.parametrize("how", range(len(spoilt(b""))))
def test_what_the_protocol_does_not_allow_is_refused_or_harmless(
    shares, monkeypatch, sender, which, how
):
    enter, sent = Tree.__aenter__, []

    async def tamper(tree):
        send = tree._link.send

        def spoil(peer, payload):
            if isinstance(payload, tuple) and isinstance(payload[0], bytes) and payload[0]:
                sent.append(payload)
                payload = (spoilt(payload[0])[how],) if len(sent) == which + 1 else payload
            send(peer, payload)

        if tree._site.index == sender:
            tree._link.send = spoil
        return await enter(tree)

    monkeypatch.setattr(Tree, "__aenter__", tamper)
    program = spending(Guarantee(epsilon=1, delta=1e-6, releases=2), lambda _: np.full(40, 100))
    try:
        totals, _ = netsim.simulate(program, nx.path_graph(3), stop={"virtual_time": 9}).values[1]
    except netsim.SiteFailed as error:
        assert "which the secure sum does not allow" in str(error)  # noqa: PT017
    else:
        np.testing.assert_allclose(totals, 300, atol=40)
    assert len(sent) > which
    assert max(Counter((site, number) for site, number, *_ in shares).values(), default=1) == 1


@pytest.mark.parametrize("value", [200_000, -3e11, np.linspace(-1e9, 1e9, 99)])
def test_a_large_value_is_added_whole(value):
    guarantee = Guarantee(epsilon=8, delta=1e-6)
    (total,), _ = netsim.simulate(spending(guarantee, lambda _: value), nx.star_graph(9)).values[0]
    np.testing.assert_allclose(total, 10 * value, rtol=0, atol=4 * guarantee.deviation(10))


@pytest.mark.parametrize("value", [1e300, 1e16, -np.inf, np.nan])
def test_a_value_that_no_total_could_hold_is_refused_before_anything_is_spent(shares, value):
    program = spending(Guarantee(epsilon=8, delta=1e-6), lambda _: [0, value])
    with pytest.raises(netsim.SiteFailed, match="a sum of 3 sites at this precision can take"):
        netsim.simulate(program, nx.path_graph(3))
    assert not shares


def test_a_total_that_wraps_is_noticed_and_costs_only_bytes(shares):
    """Each total is a thousand times the last, which is all that sets the modulus."""
    guarantee, x = Guarantee(epsilon=1, delta=1e-6, releases=4), np.sin(np.arange(500))
    scales = {site: iter([0, 1e3, 1e6, 1e9, 0]) for site in range(3)}
    program = spending(guarantee, lambda site: next(scales[site.index]) * x)
    totals, spent = netsim.simulate(program, nx.path_graph(3)).values[2]
    errors = np.array(totals) - 3 * np.outer([0, 1e3, 1e6, 1e9], x)
    np.testing.assert_allclose(errors.std(axis=1), guarantee.deviation(3), rtol=0.12)
    assert (len(shares), spent) == (3 * 4, pytest.approx(1))


def test_a_sum_near_its_noise_takes_under_twelve_bits_there_and_back():
    spike = np.eye(1, 8000)[0] * 100  # unrotated, it alone would need 11 on the way up
    program = spending(Guarantee(epsilon=1, delta=1e-6, releases=5), lambda _: spike)
    ledger = netsim.simulate(program, nx.path_graph(10)).ledger
    assert 8 * ledger.bytes.payload / (9 * 5 * 8000) < 12


def test_the_statement_rounds_the_odds_up():
    def says(epsilon, **rest):
        return Guarantee(epsilon=epsilon, delta=1e-6, **rest).statement()

    assert "one row at a site makes no outcome more than 1.11 times" in says(0.1)
    assert "2,981 times" in says(8)
    assert "10^435 times" in says(1000)
    assert "all rows of one person" in says(1, unit="person")
    assert "one whole file" in says(1, unit="file")
    assert "up to 3 other sites" in says(1, colluders=3)
