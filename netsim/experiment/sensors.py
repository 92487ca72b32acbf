"""What a radio, batteries and places add to a result: columns of its tables, and warnings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from netsim.base.units import LENGTH, TIME
from netsim.emulator.outcome import Outcome
from netsim.graphs.building import components, cut_off
from netsim.graphs.motion import MovingTopology
from netsim.graphs.topology import Topology
from netsim.network.energy import CAUSES
from netsim.network.links import Links

CROWDED = 0.5  # of the messages sent
LOOKS = 20  # moments at which a moving field is checked
REMEDIES = {
    "aloha": "sites that send together always collide; raise links.radio.stagger",
    "csma": "a message is lost with any one of its frames; send shorter ones, raise "
    "links.radio.stagger",
}


def site_columns(topology: Topology, outcome: Outcome) -> dict[str, list[Any]]:
    """Each site's joules, and its place as the run ended."""
    columns: dict[str, list[Any]] = {}
    if outcome.energy:
        sites = outcome.energy.by_site.values()
        columns = {
            "energy_j": [site.total_j for site in sites],
            **{f"{cause}_j": [site.by_cause[cause] for site in sites] for cause in CAUSES},
            "remaining_j": [site.remaining_j for site in sites],
            "died_s": [site.died_s for site in sites],
        }
    places = topology.attributes
    if isinstance(topology, MovingTopology):
        [graph] = topology.graphs([outcome.virtual_time_s])
        places = [place for _, place in graph.nodes(data=True)]
    if all("x_m" in place for place in places):
        columns |= {axis: [place[axis] for place in places] for axis in ("x_m", "y_m")}
    for axis in ("longitude", "latitude"):
        if any(axis in place for place in places):
            columns[axis] = [place.get(axis) for place in places]
    return columns


def sensor_warnings(links: Links, topology: Topology, outcome: Outcome) -> Iterator[str]:
    drops, sent = outcome.ledger.drops, outcome.messages.sent
    jammed = drops.get("collision", 0) + drops.get("busy", 0)
    if links.radio and jammed > CROWDED * sent:
        yield (
            f"{jammed:,} of {sent:,} messages collided or found the channel busy: "
            f"{REMEDIES[links.radio.access]}, or use links.radio.access: ideal"
        )
    if (energy := outcome.energy) and links.energy:
        talks = links.energy.transmit or links.energy.receive
        paid = energy.by_cause["transmit"] + energy.by_cause["receive"]
        if talks and sent and not links.radio and not paid:
            yield (
                "messages took no time to send, and so cost no energy; "
                "set links.bandwidth or links.radio"
            )
        if energy.first_death_s is not None:
            yield (
                f"{energy.deaths:,} of {topology.sites:,} batteries ran out, the first at "
                f"{TIME.show(energy.first_death_s)}{_survivors(topology, outcome)}"
            )
    if isinstance(topology, MovingTopology):
        yield from _drifting_apart(topology, outcome.virtual_time_s)


def _survivors(topology: Topology, outcome: Outcome) -> str:
    parts = components(topology.graph.subgraph(s for s, alive in outcome.alive.items() if alive))
    return f", and the network fell apart: {cut_off(parts)}" if len(parts) > 1 else ""


def _drifting_apart(topology: MovingTopology, seconds: float) -> Iterator[str]:
    times = np.linspace(0, seconds, LOOKS).tolist()
    looks = zip(times, map(components, topology.graphs(times)), strict=True)
    if apart := [(time, parts) for time, parts in looks if len(parts) > 1]:
        time, parts = apart[0]
        yield (
            f"the field was in parts at {len(apart)} of {LOOKS} moments checked. At "
            f"{TIME.show(time)} {cut_off(parts)}; a site with nobody in range goes on alone, so "
            f"raise topology.range from {LENGTH.show(topology.reach)} if they should stay in touch"
        )
