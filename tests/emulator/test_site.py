import asyncio
import gc
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import netsim

PAIR = nx.path_graph(2)
ENGINES = pytest.mark.parametrize("engine", ["auto", "messages"])


def metropolis(graph):
    adjacency = nx.to_numpy_array(graph)
    degree = adjacency.sum(axis=1)
    weights = adjacency / (1 + np.maximum.outer(degree, degree))
    return weights + np.diag(1 - weights.sum(axis=1))


def test_messages_queue_behind_each_other_and_arrive_to_the_nanosecond():
    async def program(site):
        if site.id == 0:
            site.send(1, np.zeros(9))  # 72 + 28 bytes: 800 microseconds
            site.send(1, np.zeros(9))
            return None
        return [(await site.recv(), site.now)[1] for _ in range(2)]

    result = netsim.simulate(program, PAIR, links={"latency": "10ms", "bandwidth": "1Mbps"})
    assert result.values[1] == [0.0108, 0.0116]
    assert (result.bytes.payload, result.bytes.wire) == (144, 200)


def test_recv_picks_by_tag_and_a_timeout_loses_nothing():
    async def program(site):
        if site.id == 0:
            site.send(1, "first", tag="a")
            site.send(1, "second", tag="b")
            return None
        with pytest.raises(TimeoutError):
            await site.recv(timeout=0.009)
        on_the_deadline = await site.recv("b", timeout=0.001)
        return on_the_deadline[:3], (await site.recv())[:3], site.now

    assert netsim.simulate(program, PAIR).values[1] == ((0, "b", "second"), (0, "a", "first"), 0.01)


def test_deliveries_at_one_instant_come_by_sender_then_number():
    async def program(site):
        if site.id:
            await asyncio.sleep(0)
            for number in range(2):
                site.send(0, number)
            return None
        return [(m.sender, m.payload) for m in [await site.recv() for _ in range(6)]]

    heard = netsim.simulate(program, nx.star_graph(3)).values[0]
    assert heard == [(sender, number) for sender in (1, 2, 3) for number in (0, 1)]


def test_neither_end_can_change_what_another_holds():
    async def program(site):
        if site.id == 0:
            sent = {"x": np.ones(2)}
            site.broadcast(sent)
            sent["x"] += 100
            await asyncio.sleep(1)
            return sent["x"].tolist()
        got = (await site.recv()).payload["x"]
        got += site.id
        return got.tolist()

    result = netsim.simulate(program, nx.star_graph(2))
    assert result.values == {0: [101, 101], 1: [2, 2], 2: [3, 3]}
    assert (result.messages.sent, result.messages.transmissions) == (2, 1)


def test_a_duplicate_is_a_copy_of_its_own():
    async def program(site):
        site.send(1 - site.id, np.ones(1))
        (await site.recv()).payload[:] = 7
        return (await site.recv()).payload.tolist()

    assert netsim.simulate(program, PAIR, links={"duplicate": 1}).values == {0: [1], 1: [1]}


@pytest.mark.parametrize(
    ("payload", "size"),
    [(np.zeros(3, np.float32), 12), (7, 8), ("naïve", 6), ([1.0, ("ab", b"c")], 11), (None, 0)],
)
def test_what_a_payload_weighs(payload, size):
    async def program(site):
        site.broadcast(payload)

    assert netsim.simulate(program, PAIR).bytes.payload == 2 * size


def test_an_object_needs_a_size():
    async def program(site):
        with pytest.raises(TypeError, match="pass size="):
            site.broadcast(range(3))
        site.broadcast(range(3), size=5)

    assert netsim.simulate(program, PAIR).bytes.payload == 10


@ENGINES
def test_mix_is_a_power_of_the_weight_matrix(engine):
    graph = nx.lollipop_graph(4, 3)
    start = np.random.default_rng(0).normal(size=(7, 2, 3))

    async def program(site):
        return await site.mix(site.data, 6)

    result = netsim.simulate(program, graph, data=dict(enumerate(start)), engine=engine)
    expected = np.tensordot(np.linalg.matrix_power(metropolis(graph), 6), start, 1)
    np.testing.assert_allclose(list(result.values.values()), expected, atol=1e-14)
    assert result.messages.sent == result.messages.delivered == 6 * 2 * 9
    assert result.virtual_time_s == 0.06


@ENGINES
def test_a_missing_neighbours_weight_stays_with_the_site(engine):
    async def program(site):
        return float(await site.mix([3.0, 6.0, 12.0][site.id]))

    links = {"overrides": [{"sender": 0, "loss": 1}]}
    result = netsim.simulate(program, nx.path_graph(3), links=links, engine=engine)
    assert result.values == pytest.approx({0: 4, 1: 8, 2: 10})
    assert result.virtual_time_s == 0.01  # a drop is known when the message would have arrived


def test_a_neighbour_on_a_later_step_is_missing_and_rounds_never_reach_recv():
    async def program(site):
        heard = [await site.exchange(step, step=step) for step in ([1, 2], [2])[site.id]]
        return heard, site.poll()

    assert netsim.simulate(program, PAIR).values == {0: ([{}, {1: 2}], []), 1: ([{0: 2}], [])}


def test_a_deadline_closes_a_round_and_what_follows_is_late():
    async def program(site):
        await asyncio.sleep(0.1 * site.id)
        heard = await site.exchange(site.id), site.now
        await asyncio.sleep(1)
        return heard

    result = netsim.simulate(program, PAIR, links={"deadline": "30ms"})
    assert result.values == {0: ({}, 0.03), 1: ({0: 0}, 0.1)}
    assert result.messages.late == 1


def test_asyncio_works_inside_a_site_for_years_of_virtual_time():
    async def program(site):
        queue = asyncio.Queue()

        async def put(delay):
            await asyncio.sleep(delay)
            await queue.put(site.now)

        async with asyncio.TaskGroup() as group:
            group.create_task(put(2**26))
            await asyncio.gather(put(0.2), put(0.1))
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(1):
                await asyncio.Event().wait()
        return [queue.get_nowait() for _ in range(3)], site.now

    assert netsim.simulate(program, PAIR).values[0] == ([0.1, 0.2, 2**26], 2**26 + 1)


def test_a_sites_tasks_share_one_processor():
    async def program(site):
        await asyncio.gather(site.compute(flops=2e9), site.compute(seconds=1))
        await asyncio.sleep(0.5)
        return site.now

    result = netsim.simulate(program, PAIR, compute={"sites": {1: "2GFLOP/s"}})
    assert result.values == {0: 3.5, 1: 2.5}
    assert result.times[0] == (3, 0.5, 0)


def test_phases_label_the_ledger_and_records_keep_values_as_they_were():
    async def program(site):
        x = np.zeros(1)
        with site.phase("greeting"):
            site.broadcast("hi")
        site.record(0, x=x)
        x += 1
        await site.mix(x, 3)

    result = netsim.simulate(program, PAIR)
    assert result.ledger.where(phase="greeting").messages.sent == 2
    assert result.ledger.where(phase="main", sender=0).messages.sent == 3
    assert result.records[0][0].values["x"] == 0


def test_sites_share_one_generator_and_own_another():
    async def program(site):
        return site.shared_rng.random(), site.rng.random()

    (shared, own), (also_shared, other) = netsim.simulate(program, PAIR).values.values()
    assert shared == also_shared
    assert own != other


def test_a_stall_says_who_waits_for_whom():
    async def program(site):
        await (site.mix(1.0) if site.id == "a" else site.recv("go"))

    with pytest.raises(netsim.Stalled) as stall:
        netsim.simulate(program, nx.Graph([("a", "b")]))
    assert "site 'a' waits for 'b' in `mix`" in str(stall.value)
    assert "site 'b' waits in `recv` for tag 'go'" in str(stall.value)
    assert stall.value.result.messages.sent == 1


def test_an_exception_names_the_site_the_time_and_the_line():
    async def program(site):
        await asyncio.sleep(1.5)
        return 1 / (site.id - 1)

    with pytest.raises(netsim.SiteFailed, match=r"(?s)site 1 failed at 1.5 s.*1 / \(site") as error:
        netsim.simulate(program, PAIR)
    assert isinstance(error.value.__cause__, ZeroDivisionError)


@ENGINES
def test_a_budget_ends_the_run_with_messages_in_flight(engine):
    async def program(site):
        await site.mix(np.zeros(9), 1000)

    timed = netsim.simulate(program, PAIR, stop={"virtual_time": "25ms"}, engine=engine)
    assert (timed.status, timed.virtual_time_s) == ("budget", 0.025)
    assert (timed.messages.sent, timed.messages.in_flight) == (6, 2)
    metered = netsim.simulate(program, PAIR, stop={"bytes": "1kB"}, engine=engine)
    assert (metered.status, metered.bytes.wire) == ("budget", 1000)


def test_misuse_is_named():
    async def program(site):
        with pytest.raises(ValueError, match="no link to 7"):
            site.send(7, "hello")
        await site.exchange(1, step=5)
        with pytest.raises(ValueError, match="steps must increase"):
            await site.exchange(1, step=5)
        return site.neighbors, site.in_neighbors

    assert netsim.simulate(program, nx.cycle_graph(3, nx.DiGraph)).values[0] == ((1,), (2,))


async def test_simulate_works_where_a_loop_is_already_running():
    async def program(site):
        return float(await site.mix(site.id))

    assert netsim.simulate(program, PAIR).values == {0: 0.5, 1: 0.5}


@pytest.mark.ci
def test_a_seed_gives_the_same_result_in_another_process(monkeypatch):
    script = """
import netsim, networkx as nx
async def program(site):
    site.broadcast(site.rng.random())
    return (await site.mix(site.rng.normal(size=2), 5)).tolist(), site.poll()
links = {"jitter": "5ms", "loss": 0.2}
result = netsim.simulate(program, nx.cycle_graph("abcdef"), links=links, seed=3)
print(result.values, result.messages, result.virtual_time_s)
"""
    outputs = set()
    for hash_seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        outputs.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(outputs) == 1


def test_the_garbage_collector_is_left_as_it_was_found():
    async def program(site):
        await site.exchange(1)
        raise ValueError

    before = gc.get_threshold()
    with pytest.raises(netsim.SiteFailed):
        netsim.simulate(program, PAIR)
    assert gc.get_threshold() == before


def test_a_callback_that_outlives_its_site_sends_nothing():
    async def program(site):
        asyncio.get_running_loop().call_soon(site.broadcast, "too late")

    outcome = netsim.simulate(program, nx.path_graph(2))
    assert (outcome.status, outcome.messages.sent) == ("completed", 0)


def test_a_sites_arithmetic_does_not_depend_on_the_number_of_cores():
    async def program(site):
        x = site.rng.normal(size=10**6)
        return x @ x

    def values(threads):
        with threadpool_limits(threads):
            return netsim.simulate(program, nx.path_graph(3)).values

    assert values(1) == values(2)
