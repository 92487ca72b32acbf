# The review's Figure 2: error by iteration for centralized, local and cloud K-SVD. Run by `sweep`.
# The review averages 100 trials: --trials 100
seed: 1
topology: {kind: erdos_renyi, sites: 100, p: 0.5, weights: local_degree}
links: {latency: 10ms}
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
  consensus: {kind: weighted, rounds: 10}
baselines: [centralized, local]
sweep:
  trials: 3
  metric: paper_error
  vary:
    algorithm.power_iterations: [2, 3, 5]
