"""What a private run costs a site, at 100 and at 1,000 sites, as means over seeds 1 to 5.

    python tests/benchmarks/privacy_scaling.py

Each site has 500 rows of the review's data and about 12 neighbours, so the larger network has ten
times the data.
"""

import itertools
import time

import pandas as pd

import netsim


def measure(sites, seed):
    scenario = {
        "seed": seed,
        "topology": {"kind": "erdos_renyi", "sites": sites, "p": min(1, 12 / sites)},
        "links": {"latency": "10ms", "jitter": "2ms", "bandwidth": "100Mbps"},
        "data": {"kind": "synthetic"},
        "algorithm": {"kind": "private_ksvd", "atoms": 50, "sparsity": 3, "epsilon": 1},
        "baselines": [],
        "evaluation": {"every": 1000, "sites": 1},
    }
    began = time.process_time()
    result = netsim.run(scenario)
    return {
        "CPU s": time.process_time() - began,
        "kB a site": result.bytes.wire / sites / 1e3,
        "kB, busiest": max(result.sites["wire_bytes"]) / 1e3,
        "kB of keys": result.phases["secure_sum.keys"].bytes.wire / sites / 1e3,
        "error": result.metrics["error"],
    }


def main():
    measure(6, 1)  # to load the compiled code
    runs = {100: [], 1000: []}
    for seed, sites in itertools.product(range(1, 6), runs):
        runs[sites].append(measure(sites, seed))
        print(sites, runs[sites][-1], flush=True)
    table = pd.DataFrame({sites: pd.DataFrame(own).mean() for sites, own in runs.items()})
    print(table.assign(ratio=table[1000] / table[100]).round(3))


if __name__ == "__main__":
    main()
