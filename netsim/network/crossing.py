"""The link function: what links do to a message.

Both engines call it, but for whole calls on plain links: see `emulator/fast/passes.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.base.compiling import inlined, inner, kernel
from netsim.base.units import SECOND
from netsim.network import fate
from netsim.network.ledger import LOSS, QUEUE


@inlined
def cross(wires: Any, site: int, first: int, end: int, size: int, now: int) -> None:
    """Send `size` bytes on a site's links `first:end`, given `WireArrays`, and fill `crossings`."""
    for link in range(np.uint64(first), np.uint64(end)):
        law, out = wires.laws[wires.profile[link]], wires.crossings[link - np.uint64(first)]
        key, number, length = wires.key[link], wires.number[link], size + law.header
        wires.number[link] = number + 1
        out.cause, out.echo = 0, -1

        # It is refused if the message that many places ahead of it has yet to leave.
        room = wires.departures.shape[1]
        if (
            0 < law.queue <= room
            and wires.departures[link, (wires.departed[link] - law.queue) & (room - 1)] > now
        ):
            out.arrival, out.cause = now + wires.nominal[link], QUEUE
            continue

        # Its last bit leaves the site's uplink, and then the link.
        departure = now
        if wires.uplink[site]:
            departure = _later(now, wires.uplink_free_at[site])
            departure += int(np.rint(8.0 * SECOND * length / wires.uplink[site]))
            wires.uplink_free_at[site] = departure
        departure = _later(departure, wires.free_at[link]) + int(np.rint(length * law.per_byte))
        wires.free_at[link] = departure
        if law.queue:
            wires.departures[link, wires.departed[link] & (room - 1)] = departure
            wires.departed[link] += 1
            if law.queue > room and wires.departures[link, wires.departed[link] & (room - 1)] > now:
                wires.crowded[0] = True

        low, loss = wires.low[link], law.loss
        if law.law:
            low += fate.extra_delay(key, number, law, wires.samples)
        if law.to_good:
            bad = fate.in_burst(key, number, law, wires.burst[link])
            wires.burst[link], loss = 2 * number + bad, law.bad_loss if bad else loss
        delay, luck = fate.delay_and_luck(key, number, low, law.span)
        lost = luck < loss
        if law.modelled:
            delay, lost = out.arrival, out.refused
        out.arrival, out.cause = departure + delay, LOSS if lost else 0
        if not (law.duplicate or law.reorder or law.ordered) or lost:
            continue

        u, v = fate.uniforms(key, number, fate.EXTRAS)
        if u < law.duplicate:
            if not law.modelled:  # the copy draws its own delay, under another key
                low = wires.low[link]
                if law.law:
                    low += fate.extra_delay(~key, number, law, wires.samples)
                delay = fate.delay_and_luck(~key, number, low, law.span)[0]
            out.echo = departure + delay
        if v < law.reorder:
            out.arrival += 2 * wires.nominal[link] if law.reorder_delay < 0 else law.reorder_delay
        if law.ordered:
            out.arrival = wires.last_arrival[link] = _later(out.arrival, wires.last_arrival[link])
            out.echo = out.arrival if out.echo >= 0 else -1


@kernel(_nrt=False)
def cross_from_python(wires: Any, site: int, first: int, end: int, size: int, now: int) -> None:
    cross(wires, site, first, end, size, now)


@inner
def _later(a: int, b: int) -> int:
    return a if a > b else b
