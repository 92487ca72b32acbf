"""What a radio, batteries or motion ask of a run, and the medium that it then gets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from netsim.base.errors import InputError
from netsim.emulator.batteries import capacities
from netsim.emulator.medium import Medium
from netsim.emulator.radio_medium import RadioMedium
from netsim.graphs.topology import Topology
from netsim.network.links import Links


def beyond_wires(links: Links, topology: Topology) -> str | None:
    """The key that asks for more than fixed wires and mains power, if one does."""
    asked = {"links.radio": links.radio, "links.energy": links.energy, "topology": topology.moves}
    return next((key for key, value in asked.items() if value), None)


def require_wires(links: Links, topology: Topology, where: str) -> None:
    """For a run in real time, whose sites have no common clock to share a channel by."""
    if key := beyond_wires(links, topology):
        what = "moving sites" if key == "topology" else "this"
        raise InputError(f"only the emulator can model {what}, and not {where}", *key.split("."))


def check_medium(links: Links, topology: Topology) -> None:
    if links.radio and topology.directed:
        problem = "a radio needs an undirected graph, in which neighbours hear each other"
        raise InputError(problem, "links", "radio")
    if links.energy:
        capacities(topology, links.energy)


def medium(links: Links, seed: int, crash: Callable[[int], object], *parts: Any) -> Medium:
    """`parts` are those that any `Transport` is made of."""
    if links.radio:
        return RadioMedium(*parts, crash=crash, seed=seed)
    return Medium(*parts, crash=crash)
