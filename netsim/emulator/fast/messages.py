"""Posting a round's messages, and taking them in: `Transport`, `Rounds` and `Detector` compiled."""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.base.compiling import inlined
from netsim.emulator.detector import SUSPECT_AFTER
from netsim.emulator.fast.agenda import before, plan, schedule
from netsim.emulator.fast.records import (
    BATCH_SHIFT,
    CRASHED,
    NEVER,
    NONE,
    RUNNING,
    STEP_SHIFT,
    WAITING,
    State,
    wide,
)
from netsim.network.ledger import CRASH, DELIVERED, LATE


@inlined
def post(state: State, link_number: int, broadcast: int, arrival: int, lost: bool) -> None:
    """Put a broadcast, or word that it is lost, among a link's pending messages."""
    clock, place = state.clock[0], np.uint64(state.place[np.uint64(link_number)])
    link, new = state.links[place], clock.free_message
    message = state.messages[np.uint64(new)]
    clock.free_message, clock.spare_messages = message.next, clock.spare_messages - 1
    batch = clock.batch if arrival == clock.time and clock.delivering else 0
    position = batch << BATCH_SHIFT | wide(place) << 1 | state.broadcasts[np.uint64(broadcast)].gone
    message.arrival, message.position, message.broadcast, message.lost, message.flying = (
        arrival,
        position,
        broadcast,
        lost,
        not lost,
    )
    state.broadcasts[np.uint64(broadcast)].readers += 1
    clock.last_arrival = arrival if arrival > clock.last_arrival else clock.last_arrival

    ahead, behind = NONE, wide(link.pending)
    if behind != NONE and not _overtakes(message, state.messages[np.uint32(link.newest)]):
        ahead, behind = link.newest, NONE
    while behind != NONE and not _overtakes(message, state.messages[behind]):
        ahead, behind = behind, state.messages[behind].next
    message.next = behind
    if behind == NONE:
        link.newest = new
    if ahead != NONE:
        state.messages[np.uint64(ahead)].next = new
        return

    link.pending, site = new, state.sites[np.uint32(link.receiver)]
    if site.paused or (link.awaited and behind != NONE):
        plan(state, wide(link.receiver))
    elif link.awaited:
        site.unsent -= 1
        if before(site.due_time, site.due_position, arrival, position):
            site.due_time, site.due_position = arrival, position
        if not site.unsent:
            schedule(state.agenda, site, wide(link.receiver), clock.time)


@inlined
def deliver(state: State, i: int, position: int) -> None:
    """Take in a site's messages that arrive before this position of the present instant.

    Links have no bearing on each other until the round closes, so it goes link by link.
    """
    site, clock = state.sites[i], state.clock[0]
    for link in state.links[site.in_first : site.in_end]:
        while link.pending != NONE:
            first = wide(link.pending)
            message = state.messages[np.uint64(first)]
            if not before(message.arrival, message.position, clock.time, position):
                break
            link.pending = message.next
            if not (_reaches(state, site, link, message) and _arrive(state, site, link, first)):
                _discard(state, first)


@inlined
def _reaches(state: State, site: Any, link: Any, message: Any) -> bool:
    """Count it as delivered or dropped. Returns whether its receiver learns of it."""
    if message.lost:
        return True
    crashed, number = site.state == CRASHED, np.uint32(link.link)
    row = state.cut[number] or (CRASH if crashed else DELIVERED)
    account = state.broadcasts[np.uint32(message.broadcast)].account
    state.counts[np.uint32(account), np.uint64(row), number] += 1
    message.flying, message.lost = False, row != DELIVERED
    return row == DELIVERED or crashed or state.clock[0].patience == NONE


@inlined
def _arrive(state: State, site: Any, link: Any, index: int) -> bool:
    """`Rounds.arrive`. Returns whether the message is kept for a later round."""
    message, kept = state.messages[np.uint64(index)], False
    broadcast = state.broadcasts[np.uint32(message.broadcast)]
    _learn(link, broadcast, site.last)
    answered = _excused(link, site.last)
    if broadcast.gone:
        pass
    elif site.state == CRASHED:
        link.lost = broadcast.round if broadcast.round > link.lost else link.lost
    elif broadcast.round == site.last and site.stage == WAITING:
        answered = True
        _hear(state, link, message)
        if broadcast.sent_at + state.clock[0].patience > site.deadline:
            site.deadline, site.held = broadcast.sent_at + state.clock[0].patience, False
    elif broadcast.round > site.last:
        answered |= broadcast.previous < site.last
        kept = site.state == RUNNING and _keep(state, link, index)
    elif not message.lost:
        state.counts[broadcast.account, LATE, link.link] += 1
    if answered and link.awaited:
        link.awaited, site.awaited = False, site.awaited - 1
    return kept


@inlined
def _learn(link: Any, broadcast: Any, last: int) -> None:
    link.misses = 0
    if broadcast.incarnation < link.ended:
        return
    if broadcast.gone:
        link.ended, link.down = broadcast.incarnation + 1, broadcast.previous
        return
    if broadcast.incarnation > link.ended:  # it restarted before it was missed
        link.ended, link.down = broadcast.incarnation, NONE
    if broadcast.round >> STEP_SHIFT >= last >> STEP_SHIFT:
        link.down = NEVER


@inlined
def _excused(link: Any, round: int) -> bool:
    return (link.down < round) | (round <= link.lost) | (link.misses >= SUSPECT_AFTER)


@inlined
def _hear(state: State, link: Any, message: Any) -> None:
    """The first broadcast of a round counts, unless a later life of its sender sends another."""
    if link.heard != NONE:
        if (
            state.broadcasts[link.heard].incarnation
            >= state.broadcasts[message.broadcast].incarnation
        ):
            return
        release(state, wide(link.heard))
    link.heard, link.came = message.broadcast, not message.lost
    state.broadcasts[np.uint32(message.broadcast)].readers += 1


@inlined
def _keep(state: State, link: Any, index: int) -> bool:
    """As `_hear`, for a later round. Returns whether this message has joined the list."""
    message, ahead, behind = state.messages[index], NONE, wide(link.kept)
    broadcast = state.broadcasts[message.broadcast]
    while behind != NONE:
        other = state.messages[behind]
        rival = state.broadcasts[other.broadcast]
        if rival.round == broadcast.round:
            if rival.incarnation < broadcast.incarnation:
                other.broadcast, message.broadcast, other.lost = (
                    message.broadcast,
                    other.broadcast,
                    message.lost,
                )
            return False
        if rival.round < broadcast.round:
            break
        ahead, behind = behind, other.next
    message.next = behind
    if ahead == NONE:
        link.kept = index
    else:
        state.messages[ahead].next = index
    return True


@inlined
def open_round(state: State, i: int) -> None:
    """`Rounds._open`: whom to wait for in the round just sent, and until when."""
    site, clock, awaited, suspects = state.sites[i], state.clock[0], 0, 0
    for link in state.links[site.in_first : site.in_end]:
        if link.heard != NONE:
            release(state, wide(link.heard))
        link.heard, link.came, answered = NONE, False, _excused(link, site.last)
        ahead, index = NONE, wide(link.kept)
        while index != NONE:
            message = state.messages[index]
            broadcast, following = state.broadcasts[message.broadcast], message.next
            if broadcast.round > site.last:
                answered |= broadcast.previous < site.last
                ahead = index
            else:
                if broadcast.round == site.last:
                    answered = True
                    _hear(state, link, message)
                if ahead == NONE:
                    link.kept = NONE
                else:
                    state.messages[ahead].next = NONE
                _discard(state, index)
            index = following
        link.awaited = not answered
        awaited += not answered
        suspects += link.misses >= SUSPECT_AFTER
    site.awaited = awaited
    if awaited and clock.patience != NONE:
        site.deadline = clock.time + clock.patience
    elif suspects and suspects == site.in_end - site.in_first:
        site.awaited, site.deadline = suspects, clock.time + site.usual_delay
        for link in state.links[site.in_first : site.in_end]:
            link.awaited = True


@inlined
def stop_waiting(state: State, site: Any, missed: bool) -> None:
    for link in state.links[site.in_first : site.in_end]:
        link.misses += missed & link.awaited
        link.awaited = False
    site.awaited, site.deadline, site.held = 0, NEVER, False


@inlined
def forget(state: State, site: Any) -> None:
    """A site that stops loses its messages, and must not wait for them if it restarts."""
    for link in state.links[site.in_first : site.in_end]:
        link.lost = site.last if site.last > link.lost else link.lost
        while link.kept != NONE:
            index = wide(link.kept)
            link.kept, round = (
                state.messages[index].next,
                state.broadcasts[state.messages[index].broadcast].round,
            )
            link.lost = round if round > link.lost else link.lost
            _discard(state, index)


@inlined
def release(state: State, index: int) -> None:
    broadcast, clock = state.broadcasts[np.uint64(index)], state.clock[0]
    broadcast.readers -= 1
    if not broadcast.readers:
        broadcast.next, clock.free_broadcast = clock.free_broadcast, index
        clock.spare_broadcasts += 1


@inlined
def _discard(state: State, index: int) -> None:
    message, clock = state.messages[np.uint64(index)], state.clock[0]
    release(state, wide(message.broadcast))
    message.next, clock.free_message, clock.spare_messages = (
        clock.free_message,
        index,
        clock.spare_messages + 1,
    )


@inlined
def _overtakes(message: Any, other: Any) -> bool:
    return before(message.arrival, message.position, other.arrival, other.position)
