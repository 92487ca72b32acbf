import asyncio
import itertools
import re
from contextlib import suppress

import networkx as nx
import pytest
from ruamel.yaml import YAML

import netsim
from netsim.testing import Counterexample, replay, search_faults
from netsim.testing.search import KINDS
from tests.testing.planted import PLANTED

PAIR = nx.path_graph(2)


async def trusting(site):
    site.broadcast("hello")
    return [(await site.recv()).payload for _ in site.neighbors]


async def patient(site):
    for _ in range(5):
        await site.compute(seconds=0.001)
        await site.exchange(site.index)


def test_a_stall_shrinks_to_one_fault_whose_block_and_test_replay_it(capsys):
    grid = nx.grid_2d_graph(2, 2)  # its sites' names are tuples, which YAML lacks
    with pytest.raises(Counterexample, match="waits in `recv`") as caught:
        search_faults(trusting, grid, seed=4)
    block = YAML(typ="safe").load(str(caught.value).partition("This replays it:")[2])
    assert block == {"seed": 4, "faults": caught.value.faults}
    assert len(block["faults"]) == 1
    with pytest.raises(netsim.Stalled) as again:
        netsim.simulate(trusting, grid, **block)
    assert again.value.result.ledger == caught.value.result.ledger

    names = {"netsim": netsim, "nx": nx, "trusting": trusting, "graph": grid}
    exec(capsys.readouterr().out, names)
    with pytest.raises(Counterexample, match="waits in `recv`"):
        names["test_the_faults_that_were_found"]()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_tried_alone(kind):
    spans = []
    tried = search_faults(
        patient, PAIR, kinds=[kind], examples=15, check=lambda outcome: spans.extend(outcome.faults)
    )
    assert 5 < tried <= 15
    assert {span.kind for span in spans} == {"crash" if kind == "restart" else kind}
    ends = kind not in ("crash", "drop", "delay", "duplicate")
    assert any(span.end_s for span in spans) == ends


def test_it_says_how_much_it_covered(capsys):
    """Ten messages can each be dropped, and then any one of the other nine."""
    assert search_faults(patient, PAIR, kinds=["drop"], max_faults=2) == 10 + 45
    printed = capsys.readouterr().out
    assert "10 of the 10 single faults" in printed
    assert "45 schedules of more" in printed
    assert "none is left" in printed


def test_a_late_reply_is_found_though_an_idle_timeout_is_a_hundred_times_as_long():
    with pytest.raises(Counterexample) as caught:
        search_faults(**PLANTED["stale_reply"][0](bug=True), kinds=["delay"])
    [fault] = caught.value.faults
    sender, receiver = fault["sender"], fault["receiver"]
    [marked] = [line for line in str(caught.value).splitlines() if line.startswith("!")]
    assert re.search(rf"{sender} -> {receiver}: .*, delayed until", marked)


def test_an_invariant_is_checked_at_every_record_and_forgets_a_crashed_site():
    async def take_turns(site):
        await asyncio.sleep(site.id)
        site.record(0, holds=True)
        await asyncio.sleep(0.5)
        site.record(1, holds=False)

    def alone(states):
        return sum(state["holds"] for state in states.values()) <= 1

    crash, pause = ({"kind": kind, "sites": [0], "at": 0.2} for kind in ("crash", "pause"))
    replay(take_turns, PAIR, invariant=alone, faults=[crash])
    with pytest.raises(Counterexample, match="`invariant` returned False at 1 s") as caught:
        replay(take_turns, PAIR, invariant=alone, faults=[pause | {"until": 3}])
    assert str(caught.value).split("\n\n")[1].splitlines() == [
        "        0 s  0 recorded {holds: True}",
        "!    200 ms  pause of site 0 begins",
        "        1 s  1 recorded {holds: True}",
    ]


def planted_cases():
    for name, seed in itertools.product(PLANTED, range(1, 6)):
        quick = seed == 1 and PLANTED[name][1] == 1
        yield pytest.param(name, seed, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(("name", "seed"), list(planted_cases()))
def test_a_planted_bug_is_found_with_the_fewest_faults(name, seed):
    make, needed = PLANTED[name]
    with pytest.raises(Counterexample, match=r"^`(check|invariant)` returned False") as caught:
        search_faults(**make(bug=True), seed=seed)
    assert len(caught.value.faults) == needed
    replay(**make(bug=False), faults=caught.value.faults)


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_its_correct_twin_passes(name):
    assert search_faults(**PLANTED[name][0](bug=False), seed=1) > 1000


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
    [fault] = caught.value.faults
    assert (fault["kind"], "until" in fault) == ("partition", False)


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
