"""Which engine a run gets, and how long it will take, as far as that is known before a run."""

from __future__ import annotations

from netsim.emulator.beyond_wires import beyond_wires
from netsim.emulator.conditions import Conditions
from netsim.graphs.topology import Topology
from netsim.network.link_specs import LinkSpecs
from netsim.protocols import Codec, Quantized, Traffic

# Seconds, on the machine of docs/performance.md.
BY_ITSELF = 32e-6  # a message outside rounds
# A message of a round: on the message engine, in fused rounds, and in a whole call.
PLAINLY, IN_ORDER, ALL_AT_ONCE = 12e-6, 120e-9, 10e-9
A_BYTE = 0.05e-9
A_CALL = 25e-6  # waking a site, and the little that it usually does before its next call
ENCODING, QUANTIZING = 35e-6, 5e-6  # a site's message of one round, in Python and in fused rounds


def why_message_by_message(
    conditions: Conditions, topology: Topology, specs: LinkSpecs
) -> str | None:
    """The setting that only the message engine can serve, if there is one."""
    if conditions.engine == "messages":
        return "`engine` is messages"
    if key := beyond_wires(conditions.links, topology):
        return "sites move" if key == "topology" else f"{key} is set"
    if specs.downlink.any():
        return "links.downlink is set"
    if topology.schedule or topology.overlay:
        return "the graph changes by round" if topology.schedule else "the graph is an overlay"
    return "links.model is set" if specs.uses("modelled") else None


def network_seconds(
    conditions: Conditions,
    topology: Topology,
    specs: LinkSpecs,
    traffic: Traffic,
    codec: Codec | None,
) -> float:
    """Roughly the real time that moving this traffic takes."""
    lasting = any(fault.until is None for fault in conditions.faults)
    times_out = conditions.links.deadline is not None and specs.uses("loss", "to_good")
    each = IN_ORDER if codec or lasting or times_out or not specs.least_delay else ALL_AT_ONCE
    if why_message_by_message(conditions, topology, specs):
        each = PLAINLY
    seconds = (traffic.messages - traffic.in_rounds) * BY_ITSELF + traffic.in_rounds * each
    if codec:
        encoding = QUANTIZING if type(codec) is Quantized and each == IN_ORDER else ENCODING
        seconds += traffic.in_rounds * topology.sites / (topology.links or 1) * encoding
    return seconds + traffic.calls * A_CALL + traffic.payload_bytes * A_BYTE
