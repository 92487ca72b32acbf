# The review's section 4.3.1 at full size: cloud K-SVD on 100 sites, about 1.5 billion messages.
seed: 1
topology: {kind: erdos_renyi, sites: 100, p: 0.5, weights: local_degree}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps, loss: 0.0}
data:
  kind: synthetic
  dim: 20
  atoms: 50
  atoms_per_site: 45
  sparsity: 3
  samples_per_site: 500
  noise_variance: 0.01
algorithm:
  kind: cloud_ksvd
  atoms: 50
  sparsity: 3
  iterations: 40
  power_iterations: 15
  consensus: {kind: weighted, rounds: 10}
baselines: [centralized, local]
evaluation: {holdout: 0.1, samples: 2000, sites: 10, every: 1}
