"""Loads all that a private real site will need, before sites are forked from this process."""

import netsim.cli
import netsim.experiment.site_check
import netsim.report.site

netsim.run(
    {
        "topology": {"kind": "ring", "sites": 3},
        "data": {"kind": "synthetic", "dim": 6, "atoms": 8, "sparsity": 2, "samples_per_site": 50},
        "algorithm": {"kind": "private_ksvd", "atoms": 8, "iterations": 2, "epsilon": 1},
        "baselines": [],
    }
)
