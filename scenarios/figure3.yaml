# The review's Figure 3 at full size: MNIST digits by minimum residual, with a dictionary for each.
# `sweep` runs the five splits, and `run` one of them.
# MNIST (12 MB) is downloaded once. To use your own copy: --set data.path=FOLDER
seed: 1
topology: {kind: erdos_renyi, sites: 10, p: 0.5, weights: local_degree}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: mnist, digits: [0, 3, 5, 8, 9], samples_per_digit: 6000, size: 16}
algorithm:
  kind: per_class
  rule: joint # the review's
  learner:
    kind: cloud_ksvd
    atoms: 400
    sparsity: 10
    iterations: 40
    power_iterations: 5
    consensus: {kind: weighted, rounds: 20}
baselines: [centralized, local]
evaluation: {holdout: 0.1667, samples: 500, sites: 2, every: 10} # 1,000 of each 6,000 held out
sweep: {trials: 5}
