"""The one check of what a method needs of a scenario."""

from __future__ import annotations

from typing import Literal

from netsim import Algorithm, InputError, Topology

Need = Literal["undirected", "still", "unscheduled", "exact", "whole", "gapless"]
FOR_A_TREE: frozenset[Need] = frozenset({"undirected", "still", "unscheduled"})


def check_needs(method: Algorithm, needs: set[Need], topology: Topology, missing: int) -> None:
    """Raise `InputError` for the first that the scenario does not meet."""
    codec = method.compression
    unmet = {
        "undirected": topology.directed
        and "an undirected graph; cloud_ksvd with consensus kind push_sum runs on a directed one",
        "still": topology.moves
        and "a graph that does not change, and these sites move; cloud_ksvd can follow them",
        "unscheduled": topology.schedule is not None
        and "a graph that does not change, and this one follows a schedule; cloud_ksvd keeps to it",
        "exact": codec and "its messages to arrive exactly, so it can't compress them",
        "whole": codec
        and codec.damping() < 1
        and "each message whole, and this codec leaves much of one for later; try quantized",
        "gapless": missing
        and f"data without gaps, and {missing:,} values are missing; relay, tree and the other "
        "schemes learn around gaps",
    }
    for need, why in unmet.items():
        if why and need in needs:
            key = "compression" if need in ("exact", "whole") else "kind"
            raise InputError(f"{method.kind} needs {why}", key)
