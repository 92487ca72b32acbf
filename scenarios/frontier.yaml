# What accuracy does a byte buy? Every form of K-SVD, on the network and data of erdos_renyi.yaml.
# Run it with `netsim sweep`.
seed: 1
topology: {kind: erdos_renyi, sites: 100, p: 0.5, weights: local_degree}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: synthetic, dim: 20, atoms: 50, atoms_per_site: 45, sparsity: 3, samples_per_site: 500}
algorithm: &cloud {kind: cloud_ksvd, atoms: 50, iterations: 40}
baselines: [centralized]
evaluation: {every: 4}
sweep:
  trials: 5
  vary:
    algorithm:
      cloud: *cloud
      cloud, warm: &warm {<<: *cloud, warm_start: true, power_iterations: 1, consensus: {rounds: 3}}
      cloud, warm, Chebyshev: {<<: *warm, consensus: {kind: chebyshev, rounds: 2}}
      cloud, warm, tree: {<<: *warm, consensus: tree}
      async: {kind: async_ksvd, atoms: 50, iterations: 40}
      lean, float64: &lean {kind: lean_ksvd, atoms: 50, iterations: 40, compression: null, renew: false}
      lean, float32: {<<: *lean, compression: float32}
      lean, float16: {<<: *lean, compression: float16}
      lean, top 25%: {<<: *lean, compression: top_k}
      lean, top 10%: {<<: *lean, compression: {kind: top_k, fraction: 0.1}}
      lean, 4 bits: {<<: *lean, compression: {kind: quantized, bits: 4}}
      lean, 2 bits: {<<: *lean, compression: {kind: quantized, bits: 2, error_feedback: false}}
