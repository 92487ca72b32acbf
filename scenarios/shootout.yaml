# How much loss can each batch method bear, and at what cost? Run it with `netsim sweep`.
# Every method has its default settings, on the review's synthetic data at 10 sites.
seed: 1
topology: {kind: erdos_renyi, sites: 10, p: 0.5}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: synthetic, dim: 20, atoms: 50, sparsity: 3, samples_per_site: 500}
algorithm: {kind: cloud_ksvd, atoms: 50, sparsity: 3}
evaluation: {samples: 500, sites: 3, every: 2}
sweep:
  trials: 5
  vary:
    algorithm.kind: [cloud_ksvd, admm_ksvd, diffusion, extra_ao, async_ksvd, lean_ksvd]
    links.loss: [0, 0.1, 0.3, 0.5]
