# A tenth of the sites are ten times slower. How soon does each method get there, on ordinary links
# and on nearly instant ones? Run it with `netsim sweep`.
seed: 1
topology: {kind: erdos_renyi, sites: 20, p: 0.5}
data: {kind: synthetic, dim: 20, atoms: 50, sparsity: 3, samples_per_site: 500}
algorithm: &cloud {kind: cloud_ksvd, atoms: 50, iterations: 60, warm_start: true}
faults: [{kind: slow, fraction: 0.1, factor: 10}]
baselines: [centralized]
sweep:
  trials: 5
  vary:
    links.latency: [10ms, 1us]
    algorithm:
      async: {kind: async_ksvd, atoms: 50}
      cloud 1x1: {<<: *cloud, power_iterations: 1, consensus: {rounds: 1}}
      cloud 1x2: {<<: *cloud, power_iterations: 1, consensus: {rounds: 2}}
      cloud 1x5: {<<: *cloud, power_iterations: 1, consensus: {rounds: 5}}
      cloud 2x3: {<<: *cloud, power_iterations: 2, consensus: {rounds: 3}}
      cloud 4x10: {<<: *cloud, power_iterations: 4, consensus: {rounds: 10}}
