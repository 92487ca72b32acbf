"""Takes sites through their rounds in the order of time, until Python is needed."""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.base.compiling import inlined, kernel
from netsim.emulator.fast import agenda, arithmetic, messages
from netsim.emulator.fast import records as r
from netsim.emulator.fast.records import BATCH_SHIFT, NEVER, NONE, RANK_SHIFT, State, wide
from netsim.emulator.loop import DELIVERY
from netsim.network.crossing import cross
from netsim.network.ledger import DUPLICATED, PAYLOAD, SENT, TRANSMISSIONS

TURN = 100_000  # events in one call, after which Python gets a chance to see Ctrl-C


@kernel(_nrt=False, error_model="numpy")
def act(
    state: State, wires: Any, command: int, i: int, time: int, order: int
) -> tuple[int, int, int, int, int]:
    """RUN the events before (`time`, `order`), or obey another command for site i at `time`.

    For another, `order` is the loop's epoch, or NONE before the instant's deliveries. CONTINUE goes
    on from a request. Returns a request and its site, the time, and the next event.
    """
    clock, request, position, events = state.clock[0], r.DONE, 0, 0
    running = command == r.RUN
    if not running and command != r.CONTINUE:
        position = _set_clock(clock, time, order)
    while True:
        if running:
            next_time, next_order = agenda.upcoming(state)
            events += 1
            due = next_time != NEVER and agenda.before(next_time, next_order, time, order)
            if not due or (events > TURN and next_time > clock.time):
                break
            clock.time, clock.delivering = next_time, True
            if state.agenda[1, 0] == NEVER:
                clock.last_arrival = NONE
                break
            command, i, position = _take_event(state, next_order)
        if command != r.CONTINUE:
            messages.deliver(state, i, position)
        request = _obey(state, command, i) or _advance(state, wires, i)
        if request <= r.HOLD:
            agenda.plan(state, i)
        if request or not running:
            break
    next_time, next_order = agenda.upcoming(state)
    return request, i, clock.time, next_time, next_order


@kernel(_nrt=False, error_model="numpy")
def deliver_all(state: State, time: int, epoch: int) -> None:
    """Take in all that has arrived, which closes no round that `act` has left open."""
    position = _set_clock(state.clock[0], time, epoch) if time != NONE else 0
    for i in range(len(state.sites)):
        messages.deliver(state, i, position)
        agenda.plan(state, i)


@inlined
def _set_clock(clock: Any, time: int, epoch: int) -> int:
    """Returns the position before which this instant's messages have arrived."""
    clock.time, clock.delivering = time, epoch != NONE
    if clock.delivering and epoch != clock.epoch:
        clock.epoch, clock.batch = epoch, clock.batch + 1
    return clock.batch << BATCH_SHIFT if clock.delivering else 0


@inlined
def _take_event(state: State, order: int) -> tuple[int, int, int]:
    """Its command and site, and the position before which messages have arrived."""
    clock, position = state.clock[0], order & (1 << RANK_SHIFT) - 1
    clock.closing = order >> RANK_SHIFT == DELIVERY
    if not clock.closing:
        clock.batch += 1
        return r.DUE, position, clock.batch << BATCH_SHIFT
    if position >> BATCH_SHIFT >= clock.batch:
        clock.batch = (position >> BATCH_SHIFT) + 1
    link = state.links[(position & (1 << BATCH_SHIFT) - 1) >> 1]
    state.messages[
        link.pending
    ].position -= 1  # so that it arrives, and not yet a duplicate right behind it
    return r.DELIVER, wide(link.receiver), position


@inlined
def _obey(state: State, command: int, i: int) -> int:
    site = state.sites[i]
    if command == r.DUE and site.stage == r.LEAVING:
        site.stage = r.IDLE
        if state.calls[i].rule == r.KEEP:
            arithmetic.collect(state, site)
        return r.LEAVE
    if command == r.DUE and (site.stage == r.BETWEEN or site.deadline <= state.clock[0].time):
        site.held, command = True, r.GO_ON
        if site.paused:
            return r.HOLD
    if (command == r.GO_ON and site.held) or r.ABANDON <= command <= r.CRASH:
        messages.stop_waiting(state, site, command == r.GO_ON)
        if command == r.GO_ON:
            site.stage = r.SENDING if site.stage == r.BETWEEN else r.WAITING
        elif command == r.ABANDON:
            site.stage = r.IDLE
        else:
            messages.forget(state, site)
            site.state = r.CRASHED if command == r.CRASH else r.FINISHED
            site.stage = r.STOPPING if state.clock[0].patience == NONE else r.IDLE
    elif command == r.ENTER:
        site.stage = r.SENDING
        arithmetic.start(state, i)
    elif command == r.RESTART:
        site.state, site.last, site.incarnation = r.RUNNING, NONE, site.incarnation + 1
    elif r.PAUSE <= command <= r.RESUME:
        site.paused = command == r.PAUSE
    return r.DONE


@inlined
def _advance(state: State, wires: Any, i: int) -> int:
    """`Rounds.advance`: close each round that waits for nobody, and send the next."""
    site, call, clock = state.sites[i], state.calls[i], state.clock[0]
    while True:
        stopping = site.stage == r.STOPPING
        if site.stage == r.SENDING or stopping:
            full = clock.spare_messages < 2 * (site.end - site.first) or not clock.spare_broadcasts
            if full or wires.crowded[0]:
                return r.GROW
            size, site.stage = _seal(state, i), r.ROUTED
            if stopping:
                for n, delay in enumerate(state.notice_delay[site.first : site.end]):
                    wires.crossings[n].arrival, wires.crossings[n].echo = clock.time + delay, NONE
            elif _is_watched(state, i, size):
                return r.ROUTE
            else:
                cross(wires, i, site.first, site.end, size, clock.time)
                _count(state, site, size, wires.crossings)
        if site.stage == r.ROUTED:
            _post(state, site, wires.crossings)
            site.stage = r.IDLE if stopping else r.WAITING
            if not stopping:
                messages.open_round(state, i)
        if site.stage != r.WAITING or site.awaited or site.paused:
            return r.DONE

        site.deadline, site.held, site.due_time = NEVER, False, clock.time
        request = r.DONE
        if call.rule != r.KEEP:
            arithmetic.collect(state, site)
            by_python = call.encoded and not call.bits
            request = r.COMBINE if not clock.alike else r.ENCODE if by_python else r.DONE
        if call.rule == r.KEEP or request == r.COMBINE:
            call.done += 1
        else:
            arithmetic.combine(state, i)
        following = r.SENDING if call.rule == r.MEAN else r.BETWEEN
        site.stage = r.LEAVING if call.done == call.rounds else following
        if request:
            return request


@inlined
def _seal(state: State, i: int) -> int:
    """Make a site's next broadcast its latest, and give it another. Returns the size to send."""
    site, call, clock = state.sites[i], state.calls[i], state.clock[0]
    broadcast, size = state.broadcasts[site.next_broadcast], call.size
    broadcast.account, broadcast.form, broadcast.gone = (
        call.account,
        call.form,
        site.stage == r.STOPPING,
    )
    broadcast.previous, broadcast.incarnation, broadcast.sent_at = (
        site.last,
        site.incarnation,
        clock.time,
    )
    if not broadcast.gone:
        site.last = call.first + call.done if call.rule <= r.MEAN else state.ids[i, call.done]
    broadcast.round = site.last
    if call.done % (call.hops + 1):
        broadcast.account, broadcast.form, size = call.second_account, r.SCALAR, 8
    messages.release(state, site.broadcast)
    site.broadcast, site.next_broadcast = site.next_broadcast, clock.free_broadcast
    following = state.broadcasts[site.next_broadcast]
    following.readers, clock.free_broadcast, clock.spare_broadcasts = (
        1,
        following.next,
        clock.spare_broadcasts - 1,
    )
    return size


@inlined
def _is_watched(state: State, i: int, size: int) -> bool:
    """Whether the trace, the budget or a rule must see this broadcast. If not, it is spent."""
    site, clock, account = (
        state.sites[i],
        state.clock[0],
        state.broadcasts[state.sites[i].broadcast].account,
    )
    cost = (site.end - site.first) * size + site.headers if clock.budget != NEVER else 0
    watched = clock.traced or state.spent[0] + cost >= clock.budget
    for rule, left in enumerate(state.rules_left):
        applies = state.rules[rule, 0] == NONE or state.rules[rule, 0] == account
        watched |= applies and 0 <= left < state.rules[rule, 1 + i]
    if watched:
        return True
    for rule in range(len(state.rules_left)):
        if state.rules[rule, 0] == NONE or state.rules[rule, 0] == account:
            state.rules_left[rule] -= state.rules[rule, 1 + i]
    state.spent[0] += cost
    return False


@inlined
def _count(state: State, site: Any, size: int, crossings: np.ndarray) -> None:
    """As `Transport.route` does."""
    counts, first = state.counts[state.broadcasts[site.broadcast].account], np.uint64(site.first)
    for link in range(first, np.uint64(site.end)):
        crossing = crossings[link - first]
        crossing.cause = state.cut[link] or crossing.cause
        counts[SENT, link] += 1
        counts[PAYLOAD, link] += size
        if crossing.cause:
            counts[np.uint64(crossing.cause), link] += 1
        elif crossing.echo != NONE:
            counts[DUPLICATED, link] += 1
    if site.end > site.first:
        counts[TRANSMISSIONS, first] += 1
    state.clock[0].sent += site.end - site.first


@inlined
def _post(state: State, site: Any, crossings: np.ndarray) -> None:
    gone, detector = state.broadcasts[site.broadcast].gone, state.clock[0].patience == NONE
    for n in range(site.end - site.first):
        crossing = crossings[n]
        lost, arrival = gone | (crossing.cause != 0), crossing.arrival
        copies = wide(detector) if lost else 1 + (crossing.echo != NONE)
        for _ in range(copies):
            messages.post(state, site.first + n, site.broadcast, arrival, lost)
            arrival = crossing.echo
