import asyncio
import sys
from contextlib import suppress

import networkx as nx
import pytest
from ruamel.yaml import YAML

import netsim
from netsim.testing import Counterexample, search_faults
from netsim.testing.search import KINDS

PAIR = nx.path_graph(2)


async def trusting(site):
    site.broadcast("hello")
    return [(await site.recv()).payload for _ in site.neighbors]


async def patient(site):
    for _ in range(5):
        await site.compute(seconds=0.001)
        await site.exchange(site.index)


def test_a_stall_shrinks_to_one_fault_whose_printed_block_replays_it(capsys):
    grid = nx.grid_2d_graph(2, 2)  # its sites' names are tuples, which YAML lacks
    with pytest.raises(Counterexample, match="waits in `recv`") as caught:
        search_faults(trusting, grid, seed=4)
    printed = capsys.readouterr().out
    replay = YAML(typ="safe").load(printed)
    assert printed.strip() in str(caught.value)
    assert replay == {"seed": 4, "faults": caught.value.faults}
    assert len(replay["faults"]) == 1
    with pytest.raises(netsim.Stalled) as again:
        netsim.simulate(trusting, grid, **replay)
    assert again.value.result.ledger == caught.value.result.ledger


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_drawn_alone_and_only_a_crash_lasts(kind):
    spans = []
    tried = search_faults(
        patient, PAIR, kinds=[kind], examples=15, check=lambda outcome: spans.extend(outcome.faults)
    )
    assert 5 < tried <= 15
    assert {span.kind for span in spans} == {"crash" if kind == "restart" else kind}
    assert any(span.end_s for span in spans) == (kind != "crash")


def test_the_same_seed_tries_the_same_schedules():
    def tried(seed):
        seen = []
        search_faults(patient, PAIR, seed=seed, examples=15, check=lambda o: seen.append(o.faults))
        return seen

    assert tried(1) == tried(1) != tried(2)


def test_retrying_for_ever_is_a_hang_only_under_a_permanent_fault():
    async def insistent(site):
        while site.id == 0:
            site.send(1, "are you there?")
            with suppress(TimeoutError):
                return await site.recv(timeout=0.1)
        await site.recv()
        for _ in range(10):
            site.send(0, "yes")
            await asyncio.sleep(0.1)

    options = {"kinds": ["partition"], "examples": 50, "horizon": "50ms", "timeout": "5s"}
    search_faults(insistent, PAIR, **options)
    with pytest.raises(Counterexample, match="still going after 5 s") as caught:
        search_faults(insistent, PAIR, permanent=True, **options)
    assert caught.value.faults == [{"kind": "partition", "groups": [[0]], "at": "0s"}]


def test_the_end_of_a_given_budget_is_no_hang():
    assert search_faults(lambda _: asyncio.sleep(9), PAIR, stop={"virtual_time": 1}, examples=5)


def lossless(outcome):
    assert not outcome.messages.dropped, "something was dropped"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lossless, "raised AssertionError: something was dropped"),
        (lambda outcome: not outcome.messages.dropped, "returned False"),
        (lambda outcome: pytest.fail("no") if outcome.messages.dropped else None, "Failed: no"),
    ],
)
def test_a_check_may_raise_or_return_false(check, message):
    with pytest.raises(Counterexample, match=message):
        search_faults(patient, PAIR, kinds=["link_down"], check=check)


def test_given_faults_are_kept_and_a_failure_without_any_search_says_so():
    given = [{"kind": "drop", "sender": 0}]
    with pytest.raises(Counterexample, match="before the search adds any fault") as caught:
        search_faults(trusting, PAIR, faults=iter(given))
    assert caught.value.faults == given


def test_a_lone_site_gets_the_faults_that_need_no_link():
    assert search_faults(patient, nx.empty_graph(1), examples=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ["partiton"]}, "kinds: unknown kind 'partiton'; did you mean 'partition'"),
        ({"kinds": "crash"}, "kinds: should be a list"),
        ({"examples": 0}, "examples: should be greater"),
        ({"horizon": "soon"}, "horizon: 'soon' is not a quantity"),
        ({"links": {"los": 0.1}}, "links.los: unknown key"),
    ],
)
def test_bad_options_are_not_counterexamples(options, message):
    with pytest.raises(netsim.InputError, match=message):
        search_faults(patient, PAIR, **options)


def test_without_hypothesis_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(netsim.InputError, match="'testing' extra"):
        search_faults(patient, PAIR)
