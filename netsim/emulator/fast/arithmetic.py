"""What a site makes of a round: `weighted_mean`, and the recursions of `protocols`, compiled.

Each writes the site's next payload, or the call's result, in the row of its `next_broadcast`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.base.compiling import inlined, inner
from netsim.emulator.fast.messages import release
from netsim.emulator.fast.records import (
    CHEBYSHEV,
    MAXIMUM,
    NONE,
    OBJECT,
    PUSH_SUM,
    STEADY,
    State,
)
from netsim.layers.quantizing import round_off
from netsim.site.recursion import CANCELLED


@inlined
def collect(state: State, site: Any) -> None:
    """List the broadcasts that came, and note whether all have the form of the site's own."""
    clock, form = state.clock[0], state.broadcasts[site.broadcast].form
    found, missing, alike = np.uint64(0), 0.0, form != OBJECT
    for n, link in enumerate(state.links[site.in_first : site.in_end]):
        state.came[n] = link.came
        state.found[found], state.weights[found] = link.heard, link.weight
        alike &= (state.broadcasts[link.heard].form == form) | (not link.came)
        found += np.uint64(link.came)
        missing += link.weight * (not link.came)
    state.found[found] = site.broadcast
    clock.found, clock.own_weight, clock.alike = found, site.own_weight + missing, alike


@inlined
def start(state: State, i: int) -> None:
    """Turn the value in a site's next broadcast into its first payload."""
    site, call = state.sites[i], state.calls[i]
    if call.rule == PUSH_SUM:
        for link in state.links[site.in_first : site.in_end]:
            if link.taken != NONE:
                release(state, np.int64(link.taken))
            link.taken = NONE
        out, mass, value = state.rows[site.next_broadcast], state.memory[i, 0], state.memory[i, 1]
        for n in range(call.width):
            value[n] = out[n]
            mass[n] = out[n] = out[n] / (site.end - site.first + 1)


@inlined
def combine(state: State, i: int) -> None:
    """Close round `done`, given what `collect` found."""
    site, call, clock = state.sites[i], state.calls[i], state.clock[0]
    own, out = (
        state.rows[site.broadcast][: call.width],
        state.rows[site.next_broadcast][: call.width],
    )
    found, memory = state.found[: clock.found], state.memory[i, 0]
    hop = call.done % (call.hops + 1)
    if call.rule == PUSH_SUM:
        _push_sum(state, i, own, out)
    elif call.rule == MAXIMUM or hop:
        out[0] = own[0]
        for broadcast in found:
            out[0] = state.rows[broadcast, 0] if state.rows[broadcast, 0] > out[0] else out[0]
    elif call.encoded:
        _change(state.rows, found, state.weights, own, out)
    else:
        _mean(state.rows, found, state.weights, clock.own_weight, own, out, call.single)
    call.done += 1
    if call.bits:
        _quantize(state, i, out)
    elif call.rule == CHEBYSHEV:
        _chebyshev(call, own, out, memory)
    elif call.rule == STEADY and not hop:
        _measure_move(own, out, memory)
    elif call.rule == STEADY and hop == call.hops:
        call.rounds = call.done if out[0] <= call.tolerance else call.rounds
        for n in range(len(out)):
            out[n] = memory[n]


@inner(_nrt=False, fastmath={"contract"})
def _mean(
    rows: np.ndarray,
    found: np.ndarray,
    weights: np.ndarray,
    own_weight: float,
    own: np.ndarray,
    out: np.ndarray,
    single: int,
) -> None:
    for n in range(len(out)):
        out[n] = own[n] * (own_weight if len(found) else 1.0)
    for n in range(len(out) if single and len(found) else 0):
        out[n] = np.float32(np.float32(own[n]) * np.float32(own_weight))
    # Four at a time: rows are short, so the cost of a loop is mostly in starting it.
    last = len(found) - len(found) % 4
    for k in range(0, last, 4):
        a, b, c, d = rows[found[k]], rows[found[k + 1]], rows[found[k + 2]], rows[found[k + 3]]
        p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for n in range(len(out)):
            out[n] += p * a[n] + q * b[n] + r * c[n] + s * d[n]
    for k in range(last, len(found)):
        a, p = rows[found[k]], weights[k]
        for n in range(len(out)):
            out[n] += p * a[n]
    for n in range(len(out) if single else 0):
        out[n] = np.float32(out[n])


@inner(_nrt=False)
def _change(
    rows: np.ndarray, found: np.ndarray, weights: np.ndarray, own: np.ndarray, out: np.ndarray
) -> None:
    """That of `averaged`, to the last digit."""
    for n in range(len(out)):
        out[n] = 0
    for k in range(len(found)):
        theirs, weight = rows[found[k]], weights[k]
        for n in range(len(out)):
            out[n] += weight * (theirs[n] - own[n])


@inlined
def _quantize(state: State, i: int, out: np.ndarray) -> None:
    """Move by the change in `out`, and put there what the next round sends, or else the result."""
    call, width = state.calls[i], len(out)
    value, owed = state.memory[i, 0], state.memory[i, 1, :width]
    for n in range(width):
        out[n] = value[n] = value[n] + call.damping * out[n]
    if call.done < call.rounds:
        for n in range(width):
            owed[n] = value[n] + owed[n] if call.feedback else value[n]
        round_off(owed, call.length, state.lifts[i, call.done * width :], call.bits, out)
        for n in range(width):
            owed[n] -= out[n]


@inlined
def _chebyshev(call: Any, value: np.ndarray, out: np.ndarray, before: np.ndarray) -> None:
    call.boost = 1 / (1 - call.contraction * call.boost / 4) if call.done > 1 else 2.0
    for n in range(len(out)):
        shifted = (out[n] - call.centre * value[n]) / (1 - call.centre)
        last = before[n] if call.done > 1 else value[n]
        total = last + call.boost * (shifted - last) if call.done > 1 else shifted
        out[n] = 0.0 if abs(total) < CANCELLED * (abs(value[n]) + abs(last)) else total
        before[n] = value[n]


@inlined
def _push_sum(state: State, i: int, given: np.ndarray, out: np.ndarray) -> None:
    """A link holds on to the broadcast last `taken` from it, which has its running sum."""
    site, call = state.sites[i], state.calls[i]
    mass, value = state.memory[i, 0], state.memory[i, 1]
    for link in state.links[site.in_first : site.in_end]:
        if not link.came:
            continue
        total = state.rows[link.heard]
        if link.taken == NONE:
            for n in range(len(out)):
                mass[n] += total[n]
        else:
            taken = state.rows[link.taken]
            for n in range(len(out)):
                mass[n] += total[n] - taken[n]
            release(state, np.int64(link.taken))
        link.taken, link.heard = link.heard, NONE
    weight, is_last = mass[len(out) - 1], call.done + 1 == call.rounds
    for n in range(len(out)):
        value[n] = mass[n] / weight if weight > 1e-100 else value[n]
        mass[n] /= site.end - site.first + 1
        out[n] = value[n] if is_last else given[n] + mass[n]


@inlined
def _measure_move(before: np.ndarray, out: np.ndarray, value: np.ndarray) -> None:
    """Set the new value aside, and send in its place the share by which it moved."""
    moved = peak = 0.0
    for n in range(len(out)):
        value[n], change = out[n], abs(out[n] - before[n])
        moved = change if change > moved or change != change else moved
        peak = abs(out[n]) if abs(out[n]) > peak else peak
    out[0] = moved / (peak if peak else 1.0)
