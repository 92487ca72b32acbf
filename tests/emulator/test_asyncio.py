"""asyncio's corners behave in virtual time as they do in real time, or end with a diagnosis."""

import asyncio

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.emulator import diagnosis

PAIR = nx.path_graph(2)


def test_what_wait_returns_has_the_same_order_in_every_run():
    async def program(site):
        futures = [asyncio.get_running_loop().create_future() for _ in range(10)]
        for number, future in enumerate(futures):
            future.set_result(-number)
        tasks = [asyncio.create_task(asyncio.sleep(0, number)) for number in range(10)]
        kept.append((futures, tasks))  # so that the next run's lie elsewhere in memory
        done, _ = await asyncio.wait([*tasks, *futures])
        return tuple(each.result() for each in done)

    kept = []
    assert len({netsim.simulate(program, PAIR).values[0] for _ in range(8)}) == 1


def test_tasks_of_different_sites_have_different_hashes():
    """They share one set inside asyncio, where equal hashes take time quadratic in the sites."""

    async def program(site):
        return hash(asyncio.current_task()), hash(asyncio.create_task(asyncio.sleep(0)))

    hashes = netsim.simulate(program, nx.cycle_graph(50)).values.values()
    assert len({each for pair in hashes for each in pair}) == 100


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("netsim.emulator.loop.WATCH_EVERY", 100)
    monkeypatch.setattr(diagnosis, "SPIN_WAKEUPS_A_SITE", 1)


@pytest.mark.usefixtures("impatient")
def test_polling_without_waiting_is_a_stall():
    async def program(site):
        site.broadcast("hello")
        while site.id == 1 and not site.poll():
            await asyncio.sleep(0)

    with pytest.raises(netsim.Stalled, match=r"site 1 keeps running.*sleep\(0\)") as stall:
        netsim.simulate(program, PAIR)
    assert stall.value.result.messages.in_flight == 2


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("call", ["exchange", "mix"])
def test_endless_rounds_at_one_instant_are_a_stall(call):
    async def program(site):
        while True:
            await getattr(site, call)(1.0)

    with pytest.raises(netsim.Stalled, match="clock stands still; give links a latency"):
        netsim.simulate(program, PAIR, links={"latency": 0}, stop={"virtual_time": "1s"})


@pytest.mark.usefixtures("impatient")
def test_a_long_run_at_one_instant_goes_on_while_it_records():
    async def program(site):
        for step in range(1500):
            await site.exchange(1.0)
            site.record(step)

    assert netsim.simulate(program, PAIR, links={"latency": 0}).messages.sent == 3000


WAITS = {
    "recv": lambda site: site.recv(),
    "mix": lambda site: site.mix(1.0),
    "exchange": lambda site: site.exchange(1.0),
    "compute": lambda site: site.compute(seconds=1),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_crashed_site_that_swallows_its_cancellation_is_named(wait):
    async def program(site):
        while site.now < 1:
            try:
                site.broadcast("still here", "unread")
                await (wait(site) if site.id else asyncio.sleep(1))
            except asyncio.CancelledError:
                continue

    with pytest.raises(netsim.SiteFailed, match=r"(?s)site 1 .* catching CancelledError"):
        netsim.simulate(program, PAIR, faults=[{"kind": "crash", "sites": [1], "at": "5ms"}])


@pytest.mark.parametrize("goes_on", [0, 5])
def test_an_abandoned_generator_finishes_its_cleanup(goes_on):
    async def numbers(site):
        try:
            yield 1
            yield 2
        finally:
            await asyncio.sleep(2)
            site.record(0)

    async def program(site):
        async for _ in numbers(site):
            break
        if goes_on:
            await asyncio.sleep(goes_on)

    outcome = netsim.simulate(program, PAIR)
    assert [own[0].time_s for own in outcome.records.values()] == [2, 2]


@pytest.mark.parametrize("three", [np.int32(3), np.uint8(3), np.float16(3), np.float32(3)])
def test_numpy_numbers_are_times_like_any_other(three):
    async def program(site):
        await asyncio.sleep(three)
        await site.compute(seconds=three)
        with pytest.raises(TimeoutError):
            await site.recv(timeout=three)
        return site.now

    assert netsim.simulate(program, PAIR).values[0] == 9


def test_as_completed_starts_coroutines_in_the_order_given():
    async def program(site):
        async def work(number):
            await asyncio.sleep(1)
            return number

        jobs = [work(number) for number in range(50)]
        order = site.rng.permutation(50).tolist()
        return order, [await job for job in asyncio.as_completed([jobs[n] for n in order])]

    given, found = netsim.simulate(program, nx.empty_graph(1)).values[0]
    assert found == given


def test_a_site_sees_and_cancels_only_its_own_tasks():
    async def program(site):
        helper = asyncio.create_task(asyncio.sleep(9))
        await asyncio.sleep(1 + site.id)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        return others == {helper}

    assert netsim.simulate(program, nx.path_graph(3)).values == {0: True, 1: True, 2: True}
