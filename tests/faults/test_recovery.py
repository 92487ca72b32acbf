"""Cloud K-SVD and its kin carry on past faults, and come to agree again."""

import asyncio

import networkx as nx
import pytest

import netsim
from netsim.protocols import CatchUp, Reliable

COMPLETE = {"kind": "complete", "sites": 4}  # one round of `mix` gives the exact mean
CLOSINGS = pytest.mark.parametrize(
    "links", [{}, {"deadline": "50ms"}], ids=["detector", "deadline"]
)
NO_ANSWER = "a restarted site got no answer, and went on from what it had saved"


def cloud(consensus="weighted", **settings):
    block = {"kind": consensus} | ({} if consensus == "tree" else {"rounds": 2})
    defaults = {"kind": "cloud_ksvd", "iterations": 20, "power_iterations": 1, "consensus": block}
    return defaults | settings


@pytest.mark.parametrize(
    ("links", "extra"),
    [({"detection_delay": "1s"}, 1 - 0.005), ({"deadline": "1s"}, 3 * (1 - 0.01))],
    ids=["detector", "deadline"],
)
def test_a_dead_neighbour_is_waited_for_at_first_and_then_no_more(small, links, extra):
    crash = {"kind": "crash", "sites": [3], "at": "505ms"}
    result = netsim.run(small(cloud(), topology=COMPLETE, links=links, faults=[crash]))
    assert result.virtual_time_s == pytest.approx(20 * 3 * 2 * 0.01 + extra, abs=0.011)


@CLOSINGS
@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "crash", "sites": [3]},
        {"kind": "crash", "sites": [1, 2, 3]},
        {"kind": "crash", "fraction": 1},
        {"kind": "partition", "groups": [[3]]},
        {"kind": "partition", "groups": [[2, 3]]},
        {"kind": "partition", "groups": [[3]], "one_way": True},
        {"kind": "pause", "sites": [3]},
    ],
    ids=["restart", "most_restart", "power_cut", "alone", "halves", "unheard", "pause"],
)
def test_sites_agree_again_after(small, fault, links):
    faults = [fault | {"at": "205ms", "until": "605ms"}]
    result = netsim.run(small(cloud(), topology=COMPLETE, links=links, faults=faults))
    assert result.arrays["alive"].all()
    assert result.metrics["disagreement"] < 1e-12


@pytest.mark.parametrize(
    "algorithm",
    [
        cloud("reliable", iterations=60),
        cloud("tree", iterations=60),
        {"kind": "lean_ksvd", "iterations": 150},
    ],
    ids=["reliable", "tree", "lean_ksvd"],
)
def test_a_site_cut_off_for_long_rejoins(small, algorithm):
    cut = {"kind": "partition", "groups": [[0]], "at": "1s", "until": "4.5s"}
    result = netsim.run(small(algorithm, topology={"kind": "complete", "sites": 3}, faults=[cut]))
    assert result.metrics["disagreement"] < 1e-12


@CLOSINGS
def test_leaves_keep_their_pace_while_their_hub_is_down_and_rejoin_it(small, links):
    pair, crash = {"kind": "path", "sites": 2}, {"kind": "crash", "sites": [0], "at": "205ms"}
    alone = netsim.run(small(cloud(), topology=pair, links=links, faults=[crash]))
    assert alone.virtual_time_s == pytest.approx(20 * 3 * 2 * 0.01, abs=0.15)
    star, restart = {"kind": "star", "sites": 4}, crash | {"at": "1s", "until": "4s"}
    scenario = small(cloud(), topology=star, links=links, faults=[restart])
    result = netsim.run(scenario, set={"algorithm.consensus.rounds": 15})
    assert result.metrics["disagreement"] < 0.05
    assert not [warning for warning in result.warnings if NO_ANSWER in warning]


@pytest.mark.parametrize("seed", range(1, 6))
def test_warm_started_atoms_that_parted_agree_in_sign_again(small, seed):
    cut = {"kind": "partition", "groups": [[0], [1], [2]], "until": {"iteration": 14}}
    algorithm = cloud(warm_start=True, atoms=12, sparsity=2)
    scenario = small(algorithm, topology=COMPLETE, faults=[cut], seed=seed)
    roomy = {"data.dim": 8, "data.atoms": 12, "data.sparsity": 2}  # for atoms to drift far apart
    assert netsim.run(scenario, set=roomy).metrics["disagreement"] < 1e-12


async def count_together(site):
    """Ten iterations of 100 ms. The state says who passed it on, and the log who was heard."""
    catch_up = CatchUp(site)
    first, state = await catch_up.resume("start")
    resumed, heard = (first, state, round(site.now, 6)), []
    for iteration in range(first, 10):
        await asyncio.sleep(0.09)
        heard.append(sorted(await site.exchange(None, step=iteration)))
        catch_up.offer(iteration + 1, f"from {site.id}")
    return resumed, heard


def test_a_restarted_site_starts_the_next_iteration_with_a_neighbours_state(network):
    network.start(count_together, nx.path_graph(3))
    network.advance("250ms")
    network.crash(0)
    network.advance("300ms")
    assert "catch_up" not in network.ledger.phases
    network.restart(0)
    outcome = network.finish()
    assert outcome.values[0] == ((6, "from 1", 0.61), [[1]] * 4)
    assert outcome.values[1][1][-1] == [0, 2]
    assert outcome.ledger.where(phase="catch_up").messages.sent == 2
    assert not outcome.warnings


def test_a_lost_request_is_made_again(network):
    network.start(count_together, nx.path_graph(3))
    network.advance("250ms")
    network.crash(0)
    network.restart(0)
    network.inject("drop", phase="catch_up", nth=1)
    assert network.finish().values[0][0][:2] == (5, "from 1")


def test_a_site_whose_neighbours_have_finished_goes_on_from_storage_and_says_so(network):
    network.start(count_together, nx.path_graph(2))
    network.advance("250ms")
    network.crash(0)
    network.advance("1min")
    network.restart(0)
    outcome = network.finish()
    (first, state, _), heard = outcome.values[0]
    assert (first, state, len(heard)) == (2, "from 0", 8)
    assert outcome.warnings == [f"{NO_ANSWER} (1 of 2 sites)"]


def test_after_a_power_cut_sites_take_one_state_and_hear_each_other(network):
    network.start(count_together, nx.path_graph(3))
    network.advance("250ms")
    network.crash(0, 1, 2)
    for site in range(3):
        network.advance("50ms")
        network.restart(site)
    values = network.finish().values
    assert {resumed[:2] for resumed, _ in values.values()} == {(2, "from 0")}
    assert [heard for _, heard in values.values()] == [[[1]] * 8, [[0, 2]] * 8, [[1]] * 8]


def test_a_site_does_not_ask_where_no_answer_could_come(network):
    network.start(count_together, nx.cycle_graph(3, nx.DiGraph))
    network.advance("250ms")
    network.crash(0)
    network.restart(0)
    assert network.finish().values[0][0] == (2, "from 0", 0.25)


def test_a_restarted_site_does_not_wait_for_frames_that_its_last_life_acknowledged(network):
    async def program(site):
        async with Reliable(site) as link:
            if site.id == 1:
                return (await link.recv())[1], (await link.recv())[1]
            link.send(1, "retried")
            link.send(1, "acknowledged, and lost in the crash")
            await asyncio.sleep(0.03)
            link.send(1, "sent after the restart")

    network.start(program, nx.path_graph(2))
    network.inject("drop", sender=0, nth=1)
    network.advance("25ms")
    network.crash(1)
    network.restart(1)
    assert network.finish().values[1] == ("retried", "sent after the restart")
