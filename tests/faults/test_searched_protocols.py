"""The fault search on netsim's own protocols, each held to what its documentation promises."""

import asyncio
from contextlib import suppress

import networkx as nx
import numpy as np
import pytest

from netsim.protocols import CatchUp, Reliable, SecureSum, Tree, Walk
from netsim.testing import search_faults

pytestmark = pytest.mark.slow
BRIEF = {"kinds": ["drop", "delay", "duplicate", "link_down", "pause"], "horizon": "300ms"}
SEARCH = {"examples": 1500, "seed": 1}
RING = nx.cycle_graph(3)


async def talk(site):
    heard = []
    async with Reliable(site) as link:
        for n in range(3):
            link.send(1 - site.id, (site.incarnation, n))
            await asyncio.sleep(0.01)
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while len(heard) < 3:
                    heard.append((await link.recv())[1])
    return heard


def test_reliable_delivers_once_and_in_order():
    def check(outcome):
        assert all(heard == sorted(set(heard)) for heard in outcome.values.values())

    search_faults(talk, nx.path_graph(2), check=check, **SEARCH)


def test_reliable_delivers_everything_through_brief_faults():
    def check(outcome):
        assert list(outcome.values.values()) == [[(0, 0), (0, 1), (0, 2)]] * 2

    search_faults(talk, nx.path_graph(2), check=check, **BRIEF, **SEARCH)


async def census(site):
    """Each site adds a bit of its own, so a total shows who is in it, and that none is twice."""
    totals = []
    async with Tree(site) as tree:
        while len(totals) < 2:
            if tree.is_new:
                totals = await tree.agree(totals, key=len)
            elif (total := await tree.reduce(10**site.id, sum)) is not None:
                assert total // 10**site.id % 10 == 1
                totals.append(total)
    return totals


def nobody_twice(outcome):
    assert all(set(str(round(n))) <= set("01") for own in outcome.values.values() for n in own)


def everybody_once(outcome):
    assert list(outcome.values.values()) == [[111, 111]] * 3


def test_a_tree_counts_nobody_twice():
    search_faults(census, RING, check=nobody_twice, **SEARCH)


def test_a_tree_counts_everybody_through_brief_faults():
    search_faults(census, RING, check=everybody_once, **BRIEF, **SEARCH)


async def wander(site):
    async with Walk(site, stops=3) as walk:
        while await walk.arrives():
            walk.pass_on([*(walk.cargo or ()), site.id])
        return walk.cargo


def test_a_walk_ends_with_all_its_stops():
    def check(outcome):
        assert all(len(cargo) == 3 for cargo in outcome.values.values())

    search_faults(wander, RING, check=check, **SEARCH)


def test_a_walk_calls_at_every_site_through_brief_faults():
    def check(outcome):
        first, *others = outcome.values.values()
        assert (sorted(first), others) == ([0, 1, 2], [first, first])

    search_faults(wander, RING, check=check, **BRIEF, **SEARCH)


async def count_on(site):
    catch_up = CatchUp(site)
    first, x = await catch_up.resume(0.0)
    for t in range(first, 4):
        await catch_up.keep_pace()
        x = await site.mix(x, step=t) + 1
        catch_up.offer(t + 1, x)
    return x


def test_catching_up_neither_skips_nor_repeats_an_iteration():
    def check(outcome):
        assert all(x == pytest.approx(4) for x in outcome.values.values())

    search_faults(count_on, RING, check=check, **SEARCH)


async def secret_census(site):
    totals = []
    with suppress(TimeoutError):  # for want of a quorum
        async with SecureSum(site, colluders=0, patience=5) as secure:
            while len(totals) < 2:
                if secure.is_new:
                    totals = await secure.agree(totals, key=len)
                elif (total := await secure.sum(10**site.id, limit=100)) is not None:
                    assert np.isclose(total, sum(10**member for member in secure.present))
                    totals.append(round(float(total)))
    return totals


def test_a_secure_sum_is_that_of_its_members():
    search_faults(secret_census, RING, check=nobody_twice, **SEARCH)


def test_a_secure_sum_has_everybody_through_brief_faults():
    search_faults(secret_census, RING, check=everybody_once, **BRIEF, **SEARCH)
