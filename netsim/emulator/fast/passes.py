"""The inner loops of a whole call, which pass over all links, round by round.

The first run after installing waits for these to compile, so they keep to plain loops.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from netsim.base.compiling import inner, kernel
from netsim.network.crossing import cross
from netsim.network.fate import counted_from, delay_and_luck
from netsim.network.ledger import (
    DELIVERED,
    DUPLICATED,
    LATE,
    LOSS,
    PAYLOAD,
    QUEUE,
    SENT,
    TRANSMISSIONS,
)

# The rows of a `mishaps` array, which counts them by link. It may have only the first, or none.
LOST, REFUSED, DOUBLED, BELATED = range(4)
GAVE_UP = -1


class Graph(NamedTuple):
    """See `Topology`. It is undirected, and arrays named `in_` are ordered by receiver."""

    starts: np.ndarray
    receiver: np.ndarray
    in_link: np.ndarray
    in_sender: np.ndarray
    in_weight: np.ndarray
    in_key: np.ndarray
    in_low: np.ndarray
    own_weight: np.ndarray
    dense: np.ndarray  # W, or empty where a dense product would not pay


@kernel
def over_any_links(
    graph: Graph,
    wires: Any,
    size: int,
    patience: int,
    single: bool,
    times: np.ndarray,
    values: np.ndarray,
    rounds: int,
    mishaps: np.ndarray,
) -> int:
    """Every message through the link function. Returns the time of the last arrival or exit.

    It gives up where the order of events matters: if a deadline of `patience` might be reached, or
    a duplicate arrives just as its round closes. It also does if a queue outgrows its ring.
    """
    starts, receiver, crossings, links = (
        graph.starts,
        graph.receiver,
        wires.crossings,
        len(wires.key),
    )
    closes, echoes, over_at = times.copy(), np.empty(links, np.int64), 0
    dropped, missing = np.empty(links, np.bool_), np.empty(links, np.bool_)
    before, after = values, np.empty(values.shape)
    weights, is_dense = graph.dense.copy(), _is_dense(graph.dense, values)
    for _ in range(rounds):
        doubled = False
        for i in range(len(times)):
            first, end = np.int64(starts[i]), np.int64(starts[i + 1])
            cross(wires, i, first, end, size, times[i])
            for link in range(np.uint64(first), np.uint64(end)):
                crossing, j = crossings[link - np.uint64(first)], receiver[link]
                arrival, echo = crossing.arrival, crossing.echo
                if 0 <= echo < arrival:
                    arrival, echo = echo, arrival
                closes[j] = arrival if arrival > closes[j] else closes[j]
                dropped[link], echoes[link] = crossing.cause != 0, echo
                mishaps[np.uint64(crossing.cause == QUEUE), link] += crossing.cause != 0
                doubled |= echo >= 0
        for link in range(links if doubled else 0):
            if echoes[link] == closes[receiver[link]]:
                return GAVE_UP
            mishaps[DOUBLED, link] += echoes[link] >= 0
            mishaps[BELATED, link] += echoes[link] > closes[receiver[link]]
            over_at = echoes[link] if echoes[link] > over_at else over_at
        any_missing = False
        for place in range(links):
            missing[place] = dropped[graph.in_link[place]]
            any_missing |= missing[place]
        if wires.crowded[0] or (any_missing and patience):
            return GAVE_UP
        for i in range(len(times)):
            if patience and closes[i] - times[i] > patience:
                return GAVE_UP
            times[i], over_at = closes[i], closes[i] if closes[i] > over_at else over_at
        if is_dense:
            _weigh(graph, missing, weights)
            np.dot(weights, before, after)
        else:
            _average(graph, missing, before, after)
        if single:
            _round_to_single(graph, missing, before, after)
        before, after = after, before
    _copy(before, values)
    return over_at


@kernel
def over_plain_links(
    graph: Graph,
    number: np.ndarray,
    free_at: np.ndarray,
    span: int,
    loss: int,
    serial: int,
    times: np.ndarray,
    values: np.ndarray,
    rounds: int,
    mishaps: np.ndarray,
) -> int:
    """As `over_any_links`, in loops that vectorize, for plain links that differ only in latency.

    A site's links then queue as one. If they are not level as it enters, this gives up.
    """
    starts, in_sender, links, sites = graph.starts, graph.in_sender, len(number), len(times)
    departures = np.empty(sites, np.int64)
    for i in range(sites):
        soonest, latest = 2**62, times[i]
        for link in range(starts[i], starts[i + 1]):
            soonest = free_at[link] if free_at[link] < soonest else soonest
            latest = free_at[link] if free_at[link] > latest else latest
        if latest > soonest and latest > times[i]:
            return GAVE_UP
        departures[i] = latest

    lows, losable = graph.in_low, links if loss else 0
    keys, delays = np.empty(links, np.int64), np.empty(links, np.int64)
    missing, losses = np.empty(losable, np.bool_), np.empty(losable, np.int64)
    fixed = not span
    for place in range(links):
        keys[place] = counted_from(graph.in_key[place], number[graph.in_link[place]])
        delays[place] = lows[place]
        fixed &= lows[place] == lows[0]
    for place in range(losable):
        losses[place] = 0
    before, after = values, np.empty(values.shape)
    weights = np.empty(graph.dense.shape) if loss else graph.dense
    _copy(graph.dense[: len(weights) if loss else 0], weights)
    is_dense = _is_dense(weights, values)

    for r in range(rounds):
        in_step = fixed
        for i in range(sites):
            departures[i] = (times[i] if times[i] > departures[i] else departures[i]) + serial
            in_step &= departures[i] == departures[0]
        for place in range(losable):
            delays[place], luck = delay_and_luck(keys[place], r, lows[place], span)
            missing[place] = luck < loss
            losses[place] += luck < loss
        for i in range(sites):
            latest = times[i]
            for place in range(starts[i], starts[i] + np.uint32(1) if in_step else starts[i + 1]):
                arrival = departures[in_sender[place]]
                if span and not loss:
                    arrival += delay_and_luck(keys[place], r, lows[place], span)[0]
                else:
                    arrival += delays[place]
                latest = arrival if arrival > latest else latest
            times[i] = latest
        if is_dense and loss:
            _weigh(graph, missing, weights)
        if is_dense:
            np.dot(weights, before, after)
        else:
            _average(graph, missing, before, after)
        before, after = after, before

    _copy(before, values)
    over_at = 0
    for i in range(sites):
        over_at = times[i] if times[i] > over_at else over_at
        for link in range(starts[i], starts[i + 1]):
            free_at[link] = departures[i]
    for link in range(links):
        number[link] += rounds
    for place in range(losable):
        mishaps[LOST, graph.in_link[place]] = losses[place]
    return over_at


@kernel(_nrt=False)
def count(
    counts: np.ndarray, starts: np.ndarray, rounds: int, size: int, mishaps: np.ndarray
) -> None:
    """Add whole rounds to an account's counters."""
    for link in range(counts.shape[1]):
        counts[SENT, link] += rounds
        counts[PAYLOAD, link] += rounds * size
        counts[DELIVERED, link] += rounds
    for mishap in range(len(mishaps)):
        row, delivered = (LOSS, QUEUE, DUPLICATED, LATE)[mishap], (-1, -1, 1, 0)[mishap]
        for link in range(counts.shape[1]):
            counts[row, link] += mishaps[mishap, link]
            counts[DELIVERED, link] += delivered * mishaps[mishap, link]
    for i in range(len(starts) - 1):
        counts[TRANSMISSIONS, starts[i]] += rounds


@kernel(_nrt=False)
def take_sums(
    graph: Graph, missing: np.ndarray, given: np.ndarray, taken: np.ndarray, mass: np.ndarray
) -> None:
    """A round of push-sum: each site gains what its neighbours have given since it last heard."""
    for i in range(len(mass)):
        for place in range(graph.starts[i], graph.starts[i + 1]):
            j = graph.in_sender[place]
            for n in range(0 if missing[place] else mass.shape[1]):
                mass[i, n] += given[j, n] - taken[place, n]
                taken[place, n] = given[j, n]


@inner(_nrt=False)
def _is_dense(dense: np.ndarray, values: np.ndarray) -> bool:
    """In a dense product, one site's NaN would reach sites that its messages have not."""
    finite = True
    for i in range(len(dense)):
        for n in range(values.shape[1]):
            finite &= values[i, n] - values[i, n] == 0
    return finite and len(dense) > 0 and values.shape[1] > 0


@inner(_nrt=False, fastmath={"contract"})
def _average(graph: Graph, missing: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    """One round's values. `missing` is by receiver, or empty."""
    for i in range(len(before) if before.shape[1] else 0):
        own = graph.own_weight[i]
        for n in range(before.shape[1]):
            after[i, n] = 0
        for place in range(graph.starts[i], graph.starts[i + 1]):
            j, weight = graph.in_sender[place], graph.in_weight[place]
            if len(missing) and missing[place]:
                own += weight
            else:
                for n in range(before.shape[1]):
                    after[i, n] += weight * before[j, n]
        for n in range(before.shape[1]):
            after[i, n] += own * before[i, n]


@inner(_nrt=False)
def _weigh(graph: Graph, missing: np.ndarray, weights: np.ndarray) -> None:
    """This round's W, in which the weight of each lost message stays with its receiver."""
    for i in range(len(weights)):
        own = graph.own_weight[i]
        for place in range(graph.starts[i], graph.starts[i + 1]):
            kept = graph.in_weight[place] * missing[place]
            weights[i, graph.in_sender[place]] = graph.in_weight[place] - kept
            own += kept
        weights[i, i] = own


@inner(_nrt=False)
def _round_to_single(
    graph: Graph, missing: np.ndarray, before: np.ndarray, after: np.ndarray
) -> None:
    """As `weighted_mean` does for float32: first the site's own share, and then the sum."""
    for i in range(len(before)):
        own = graph.own_weight[i]
        for place in range(graph.starts[i], graph.starts[i + 1]):
            own += graph.in_weight[place] * missing[place]
        for n in range(before.shape[1]):
            share = np.float32(own) * np.float32(before[i, n])
            after[i, n] = np.float32(after[i, n] - own * before[i, n] + share)


@inner(_nrt=False)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        for n in range(source.shape[1]):
            target[i, n] = source[i, n]
