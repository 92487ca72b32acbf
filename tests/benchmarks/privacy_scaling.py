"""What a private run costs a site, at 100 and at 1,000 sites, as means over seeds 1 to 5.

    python tests/benchmarks/privacy_scaling.py

Each site has 500 rows of the review's data and about 12 neighbours, so the larger network has ten
times the data. It then makes more sums by default, so both also run with a fixed number of them.
"""

import time

import pandas as pd

import netsim


def measure(sites, keys, seed):
    scenario = {
        "seed": seed,
        "topology": {"kind": "erdos_renyi", "sites": sites, "p": min(1, 12 / sites)},
        "links": {"latency": "10ms", "jitter": "2ms", "bandwidth": "100Mbps"},
        "data": {"kind": "synthetic"},
        "algorithm": {"kind": "private_ksvd", "atoms": 50, "sparsity": 3, "epsilon": 1, **keys},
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
    measure(6, {}, 1)  # to load the compiled code
    for keys in ({}, {"iterations": 20}):
        runs = {n: [measure(n, keys, seed) for seed in range(1, 6)] for n in (100, 1000)}
        table = pd.DataFrame({sites: pd.DataFrame(own).mean() for sites, own in runs.items()})
        print(keys or "defaults", table.assign(ratio=table[1000] / table[100]).round(3), sep="\n")


if __name__ == "__main__":
    main()
