# Figure 3 in seconds and offline, on scikit-learn's 8 by 8 digits (the `sklearn` extra).
seed: 1
topology: {kind: erdos_renyi, sites: 10, p: 0.5}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: digits, digits: [0, 3, 5, 8, 9], center: false}
algorithm:
  kind: per_class
  rule: joint # the review's
  learner:
    kind: cloud_ksvd
    atoms: 10
    sparsity: 3
    iterations: 7
    power_iterations: 15
    consensus: {kind: weighted, rounds: 20}
baselines: [centralized, local]
evaluation: {holdout: 0.3}
sweep: {trials: 5}
