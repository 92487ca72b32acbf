# Ten sites learn one dictionary of handwritten digits by cloud K-SVD.
# MNIST (12 MB) is downloaded once. To use your own copy: --set data.path=FOLDER
seed: 1
topology: {kind: erdos_renyi, sites: 10, p: 0.5}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: mnist, size: 16, samples_per_digit: 1000}
algorithm:
  kind: cloud_ksvd
  atoms: 400
  sparsity: 10
  iterations: 10
  power_iterations: 5
  consensus: {kind: weighted, rounds: 15}
baselines: [centralized, local]
evaluation: {samples: 1000, sites: 3}
