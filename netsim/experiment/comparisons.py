"""Side calculations that put a run's cost and its network in proportion."""

from __future__ import annotations

import numpy as np

from netsim.base import seeds
from netsim.emulator.beyond_wires import beyond_wires
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import Emulation
from netsim.experiment.raw_data import RawSize
from netsim.experiment.result import AveragingBias, RawData
from netsim.graphs.mixing import EXACT_UP_TO
from netsim.graphs.topology import Topology
from netsim.site.site import Site

CANDIDATES = 32  # on a large graph, the sites of highest degree that are tried as the collector
PROBE_MESSAGES = 200_000


def raw_data_cost(topology: Topology, sizes: dict[int, RawSize]) -> RawData:
    """Every site's data sent along shortest paths to the best-placed site, counted at each hop."""
    from scipy.sparse.csgraph import shortest_path

    stored, compressed = np.array(list(sizes.values()), float).T  # NaN where it is unknown
    exact = topology.sites <= EXACT_UP_TO or topology.overlay
    if topology.overlay:  # every site is one hop from the one that holds most
        candidates = np.array([list(sizes)[stored.argmax()]])
        hops = np.arange(topology.sites) != candidates[:, None]
    else:
        candidates = np.argsort(-topology.degree, kind="stable")[: None if exact else CANDIDATES]
        towards = topology.matrix(np.ones(topology.links)).T.tocsr()
        hops = shortest_path(towards, unweighted=True, indices=candidates)
    costs = hops[:, list(sizes)] @ stored
    zipped = hops[costs.argmin(), list(sizes)] @ compressed
    return RawData(
        bytes=int(stored.sum()),
        moved_bytes=int(costs.min()),
        compressed_moved_bytes=round(zipped) if np.isfinite(zipped) else None,
        site=str(topology.ids[candidates[costs.argmin()]]),
        exact=exact,
    )


def averaging_bias(topology: Topology, conditions: Conditions) -> AveragingBias | None:
    """How far loss moves the mean in one plain averaging of random values, in a run of its own."""
    if topology.directed or topology.overlay or not topology.links:
        return None
    if beyond_wires(conditions.links, topology):
        return None
    rounds = min(topology.mixing.rounds_for(1e-3) or 1, max(1, PROBE_MESSAGES // topology.links))
    start = seeds.stream(conditions.seed, "bias").normal(size=(topology.sites, 64))

    async def average(site: Site) -> np.ndarray:
        return await site.mix(start[site.index], rounds)

    probe = Conditions(seed=conditions.seed, links=conditions.links)
    ends = Emulation(average, topology, probe).run().values
    if len(ends) < topology.sites:
        return None
    shift = np.mean(list(ends.values()), axis=0) - start.mean(axis=0)
    return AveragingBias(rounds=rounds, bias=float(np.sqrt(np.mean(shift**2)) / start.std()))
