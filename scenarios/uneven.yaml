# Twenty sites of very different speeds and connections, half of which each leave three times. How
# soon does each way of learning reach the target? Run it with `netsim sweep`.
seed: 1
topology: {kind: random_regular, sites: 20, degree: 4}
links:
  latency: 20ms
  uplink: {kind: lognormal, median: 2Mbps, sigma: 1}
  downlink: {kind: lognormal, median: 10Mbps, sigma: 1}
compute:
  speed: {kind: lognormal, median: 4MFLOP/s, sigma: 1}
faults: [{kind: availability, path: uneven.csv}]
data: {kind: synthetic, dim: 20, atoms: 32, sparsity: 3, samples_per_site: 100}
algorithm: &tree {kind: tree, model: {kind: sparse, atoms: 32, sparsity: 3}}
baselines: []
evaluation: {target: 0.18}  # alone, a site stays above 0.2
stop: {target: true, virtual_time: 10min}
sweep:
  trials: 10
  vary:
    algorithm:
      synchronous: *tree
      asynchronous: {<<: *tree, kind: asynchronous, iterations: 500}
      relay: {<<: *tree, kind: relay}
