"""Pausing without a quorum, and ending together. Sites are threads, and gRPC is real."""

import asyncio
import threading
import time

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.deploy.frames import Span
from netsim.deploy.neighbours import GaveUp
from netsim.deploy.sent_log import read_sent
from netsim.experiment.took_part import absences, stretches
from netsim.protocols import Tree
from tests.deploy.test_links import behind_a_proxy, heard
from tests.ports.real_sites import PATIENCE, Network

STAR = nx.star_graph(["hub", "a", "b"])
QUICK = {"timeout": "1s"}


def counting(steps=4, before=lambda site, step: None):
    """In each step, the model grows by the number of sites that took part."""

    async def program(site):
        step, model = site.storage.get("state", (0, 0))
        async with Tree(site) as tree:
            while step < steps:
                before(site, step)
                if tree.is_new:
                    step, model = await tree.agree((step, model), key=lambda state: state)
                elif (total := await tree.reduce(1, sum)) is not None:
                    site.record(step, model=np.array([model + total]))
                    site.storage["state"] = step, model = step + 1, model + total
        return model

    return program


def b_fails_at(step):
    def before(site, now):
        if site.id == "b" and now == step and not site.incarnation:
            raise ZeroDivisionError

    return before


def test_sites_without_a_quorum_send_nothing_and_go_on_where_they_were(tmp_path):
    network, cut = Network(tmp_path, STAR, deploy=QUICK), threading.Event()
    network.addresses |= {"a": None, "b": None}

    def before(site, step):
        if site.id == "hub" and step == 2 and not cut.is_set():
            proxy.blocked = True
            proxy.cut()
            cut.set()

    with behind_a_proxy(network, "hub") as proxy:
        sites = [network.site(site, ends_alike=True) for site in STAR]
        runs = [network.submit(site.run(counting(4, before), None)) for site in sites]
        heard(network, "a", "paused with no final model, since it takes 2 sites to go on")
        sent = len(list(read_sent(tmp_path / "a")))
        time.sleep(1.5)
        assert len(list(read_sent(tmp_path / "a"))) == sent
        for site in sites:  # the pause has outlasted the timeout; now all may take their time
            vars(site.roster)["timeout"] = PATIENCE
        proxy.blocked = False
        for run in runs:
            run.result()
    assert [network.checkpoint(site).kept.recorded["model"] for site in STAR] == [12] * 3
    assert network.checkpoint("a").kept.spans == [Span(0, 3, frozenset({0, 1, 2}))]
    assert not [line for news in network.news.values() for line in news if "without" in line]


def test_a_site_counts_for_the_step_in_which_its_link_breaks_but_not_for_the_next(tmp_path):
    network = Network(tmp_path, STAR)
    network.addresses |= {"hub": None}

    async def program(site):
        await site.exchange(None)  # so that b has begun
        if site.id == "a":
            site.record(0)
            site.send("hub", "step 0 is over")
            await site.recv()
            site.record(1)
            site.record(2)
            proxy.blocked = False
        elif site.id == "hub":
            await site.recv()
            proxy.blocked = True
            proxy.cut()
            await asyncio.to_thread(heard, network, "hub", "lost the connection to b")
            site.send("a", "the total of step 1")
        else:
            await asyncio.to_thread(heard, network, "b", "hub is back")

    with behind_a_proxy(network, "b") as proxy:
        network.run(program)
    assert network.checkpoint("a").kept.spans == [(0, 1, {0, 1, 2}), (2, 2, {0, 1})]


def test_a_site_that_gives_up_a_pause_can_go_on_later(tmp_path):
    network, program = Network(tmp_path, nx.path_graph("ab")), counting(4, b_fails_at(2))
    runs = [network.start("b", program), network.start("a", program, wait=2)]
    assert [type(run.exception()) for run in runs] == [ZeroDivisionError, GaveUp]
    assert not network.checkpoint("a").kept.finished
    assert network.run(program) == {"a": 8, "b": 8}


@pytest.mark.parametrize("alike", [True, pytest.param(False, marks=pytest.mark.ci)])
def test_a_site_that_returns_after_the_end_gets_the_model_or_says_it_has_none(tmp_path, alike):
    network, program = Network(tmp_path, STAR, deploy=QUICK), counting(4, b_fails_at(2))
    runs = {site: network.start(site, program, ends_alike=alike) for site in STAR}
    assert runs["a"].exception() is runs["hub"].exception() is None
    assert network.checkpoint("hub").kept.served == {1}
    assert network.checkpoint("a").kept.spans[-1][1:] == (3, {0, 1})
    with pytest.raises(GaveUp, match="no final model"):
        network.start("b", program, ends_alike=alike, wait=0.1).result()

    staying = network.submit(network.site("hub", ends_alike=alike).stay(PATIENCE if alike else 3))
    late = network.start("b", program, ends_alike=alike)
    if alike:
        late.result()
        kept = network.checkpoint("b").kept
        assert (kept.finished, kept.step, kept.recorded["model"].tolist()) == (
            True,
            3,
            [3 + 3 + 2 + 2],
        )
        assert kept.spans == network.checkpoint("hub").kept.spans
    else:
        with pytest.raises(netsim.RunError, match="the others finished while this site was away"):
            late.result()
    staying.result()


def test_sites_that_end_with_different_models_settle_on_one(tmp_path):
    async def program(site):
        await site.exchange(None)
        site.record(0, model=np.array([site.index]), own=site.index)

    network = Network(tmp_path, nx.cycle_graph(4))
    for run in [network.start(site, program, ends_alike=True) for site in range(4)]:
        run.result()
    records = [network.checkpoint(site).kept.recorded for site in range(4)]
    assert len({record["model"].item() for record in records}) == 1
    assert [record["own"] for record in records] == [0, 1, 2, 3]
    assert not [line for news in network.news.values() for line in news if "lost" in line]


def test_a_site_that_is_lost_from_a_cycle_drops_out_of_reach_everywhere(tmp_path):
    async def program(site):
        site.port._neighbours._wait = 3  # for the pause, however long it took to gather
        await site.exchange(None)
        await site.exchange(None)
        if site.id == 0:
            raise ZeroDivisionError
        await asyncio.to_thread(runs[0].exception)
        while True:
            await site.port.await_quorum(5)
            await asyncio.sleep(0.05)

    network = Network(tmp_path, nx.Graph([(0, 1), (1, 2), (2, 3), (3, 1), (3, 4)]))
    runs = {}
    for site in range(5):
        runs[site] = network.start(site, program)
    for site in range(1, 5):
        assert "it takes 5 sites to go on" in str(runs[site].exception())


def test_absences_are_named_by_iteration():
    everyone, two = frozenset({0, 1, 2}), frozenset({0, 1})
    spans = [Span(0, 0, everyone), Span(2, 5, two), Span(6, 7, everyone), Span(8, 8, two)]
    took_part = stretches("abc", spans)
    assert took_part == {"a": [(0, 0), (2, 8)], "b": [(0, 0), (2, 8)], "c": [(0, 0), (6, 7)]}
    first, second = absences(took_part, "a", 8)
    assert first == "c took no part in iterations 3 to 6, 9"
    assert second.startswith("a saw no end to iteration 2:")
