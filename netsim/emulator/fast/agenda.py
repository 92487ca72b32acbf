"""When each site must next be attended to.

A message has no event of its own. A site gets one at the earliest moment that its round could
close, and takes in all that has arrived by then. The events are the leaves of a tree, in which each
node holds the (time, order) of the earlier of its two children.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.base.compiling import inlined
from netsim.emulator.fast.records import (
    BETWEEN,
    LEAVING,
    NEVER,
    NONE,
    RANK_SHIFT,
    WAITING,
    State,
)
from netsim.emulator.loop import DELIVERY, EXIT, TIMER


@inlined
def before(time: int, order: int, other_time: int, other_order: int) -> bool:
    return (time < other_time) | ((time == other_time) & (order < other_order))


@inlined
def upcoming(state: State) -> tuple[int, int]:
    """The next event. A message that nobody awaits keeps the run going until it arrives."""
    clock = state.clock[0]
    if state.agenda[1, 0] == NEVER and clock.last_arrival >= clock.time:
        return clock.last_arrival, (EXIT << RANK_SHIFT) - 1
    return state.agenda[1, 0], state.agenda[1, 1]


@inlined
def plan(state: State, i: int) -> None:
    """Work out a site's event afresh."""
    site = state.sites[i]
    if site.stage == WAITING:
        # A paused site closes no round, but each message may move its deadline.
        unsent, time, position = 0, NEVER if site.paused else NONE, 0
        for link in state.links[site.in_first : site.in_end]:
            if link.pending == NONE:
                unsent += link.awaited
            elif link.awaited or site.paused:
                message = state.messages[np.uint32(link.pending)]
                if before(message.arrival, message.position, time, position) == site.paused:
                    time, position = message.arrival, message.position
        site.unsent, site.due_time, site.due_position = 0 if site.paused else unsent, time, position
    schedule(state.agenda, site, i, state.clock[0].time)


@inlined
def schedule(agenda: np.ndarray, site: Any, i: int, now: int) -> None:
    time, order = NEVER, 0
    if site.stage == WAITING:
        if not site.unsent:
            time, order = site.due_time, DELIVERY << RANK_SHIFT | site.due_position
        deadline = site.deadline if site.deadline > now else now
        if deadline < time and not site.held:
            time, order = deadline, TIMER << RANK_SHIFT | i
    elif site.stage == LEAVING or (site.stage == BETWEEN and not site.held):
        time, order = site.due_time, EXIT << RANK_SHIFT | i
    node = len(agenda) // 2 + i
    while node and (agenda[node, 0] != time or agenda[node, 1] != order):
        agenda[node, 0], agenda[node, 1] = time, order
        if before(agenda[node ^ 1, 0], agenda[node ^ 1, 1], time, order):
            time, order = agenda[node ^ 1, 0], agenda[node ^ 1, 1]
        node >>= 1
