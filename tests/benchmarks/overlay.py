"""Memory and time of an overlay in which each site sends to five random peers a round.

python tests/benchmarks/overlay.py [ROUNDS]
"""

import asyncio
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import netsim
from netsim.graphs.kinds import GraphKind

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 10


async def gossip(site):
    x = np.full(10, float(site.id))
    for _ in range(ROUNDS):
        for peer in site.rng.choice(site.neighbors, 5, replace=False):
            site.send(peer, x)
        await asyncio.sleep(1)
        x = np.mean([x, *(message.payload for message in site.poll())], axis=0)


def measure(sites):
    def run(sites):
        return netsim.simulate(
            gossip, GraphKind.parse({"kind": "overlay", "sites": sites}).build(0)
        )

    run(10)  # which loads the compiled code
    began = time.process_time()
    sent = run(sites).messages.sent
    return sent, time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    for sites in (2000, 20_000):
        with ProcessPoolExecutor(1) as fresh:
            sent, seconds, kilobytes = fresh.submit(measure, sites).result()
        print(
            f"{sites:6,} sites: {sent:9,} messages, {seconds:5.1f} CPU s, {kilobytes / 1e6:.2f} GB"
        )
