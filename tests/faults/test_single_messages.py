"""Faults that are aimed at one message."""

import asyncio

import networkx as nx
import pytest

import netsim

pytestmark = pytest.mark.parametrize("engine", ["auto", "messages"])


async def announce(site):
    if site.id:
        await asyncio.sleep(1)
        return [message.payload for message in site.poll()]
    if not site.incarnation:
        for word in "ab":
            site.broadcast(word)
            site.storage[word] = True
    return site.now, set(site.storage)


def simulate(engine, fault, program=announce):
    return netsim.simulate(program, nx.star_graph(3), faults=[fault], engine=engine)


@pytest.mark.parametrize(
    ("count", "heard", "stored"),
    [(1, ["a", "", ""], ""), (3, ["a", "a", "a"], ""), (5, ["ab", "ab", "a"], "a")],
)
def test_a_crash_cuts_a_broadcast_short_and_nothing_after_it_is_done(engine, count, heard, stored):
    crash = {"kind": "crash", "sites": [0], "after_sending": count, "until": 0.5}
    outcome = simulate(engine, crash)
    assert outcome.values.pop(0) == (0.5, set(stored))
    assert ["".join(words) for words in outcome.values.values()] == heard
    assert outcome.messages.sent == outcome.messages.delivered == count


def test_a_crash_that_waits_for_too_many_messages_says_so(engine):
    outcome = simulate(engine, {"kind": "crash", "sites": [0], "after_sending": 7})
    assert outcome.values[0] == (0, {"a", "b"})
    assert "fewer messages than `after_sending`" in outcome.warnings[0]


def test_a_copy_arrives_as_much_later_as_was_asked(engine):
    async def listen(site):
        if site.id != 2:
            return await announce(site)
        return [((await site.recv()).payload, site.now) for _ in range(3)]

    outcome = simulate(engine, {"kind": "duplicate", "receiver": 2, "nth": 1, "by": 0.3}, listen)
    assert outcome.values[2] == [("a", 0.01), ("b", 0.01), ("a", 0.31)]
    assert (outcome.messages.duplicated, outcome.ledger.balanced) == (1, True)


def test_a_round_takes_a_repeated_message_once(engine):
    def mix(site):
        return site.mix(float(site.id), rounds=3)

    outcome = simulate(engine, {"kind": "duplicate", "sender": 3, "by": "1ms"}, mix)
    assert outcome.values == pytest.approx(netsim.simulate(mix, nx.star_graph(3)).values)
    assert (outcome.messages.duplicated, outcome.ledger.balanced) == (3, True)
