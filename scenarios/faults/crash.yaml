# Cloud K-SVD on 20 sites, a tenth of which crash for good half-way through.
seed: 1
topology: {kind: erdos_renyi, sites: 20, p: 0.4}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: synthetic, dim: 20, atoms: 50, sparsity: 3, samples_per_site: 250}
algorithm:
  kind: cloud_ksvd
  atoms: 50
  sparsity: 3
  iterations: 40
  power_iterations: 3
  warm_start: true
  consensus: {kind: weighted, rounds: 15}
faults:
  - {kind: crash, fraction: 0.1, at: {iteration: 20}}
