"""How the first spanning tree comes about."""

import asyncio

import networkx as nx
import pytest

import netsim
from netsim.protocols import Tree


async def census(site):
    async with Tree(site) as tree:
        while True:
            await tree.agree(0, key=int)
            if (count := await tree.reduce(1, sum)) is not None:
                return count


def test_it_takes_one_announcement_on_each_link():
    outcome = netsim.simulate(census, nx.random_regular_graph(4, 60, seed=1))
    assert set(outcome.values.values()) == {60}
    assert outcome.ledger.where(phase="tree.build").messages.sent == 4 * 60


@pytest.mark.parametrize(("sites", "crashed"), [(6, [0]), (150, [])])
def test_sites_that_hear_nothing_from_site_0_elect_a_root(sites, crashed):
    faults = [{"kind": "crash", "sites": crashed, "at": "0s"}] if crashed else []
    outcome = netsim.simulate(census, nx.cycle_graph(sites), faults=faults)
    assert set(outcome.values.values()) == {sites - len(crashed)}


def test_a_site_that_gives_up_waiting_leaves_no_task_behind():
    async def impatient(site):
        if site.id == 1:
            before = asyncio.all_tasks()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(census(site), 0.1)
            await asyncio.sleep(1)
            return asyncio.all_tasks() - before

    assert netsim.simulate(impatient, nx.path_graph(2)).values[1] == set()
