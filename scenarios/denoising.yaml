# Eight sites each see one strip of a noisy photograph, and learn together how to denoise all of it.
# It needs the `images` extra, or your own picture: --set data.path=photo.png
seed: 1
topology: {kind: ring, sites: 8}
links: {latency: 10ms, jitter: 2ms, bandwidth: 100Mbps}
data: {kind: patches, size: 8, samples_per_site: 2000, view: strip, noise: 0.1, stride: 2}
algorithm:
  kind: cloud_ksvd
  atoms: 128
  sparsity: 3
  iterations: 15
  power_iterations: 5
  consensus: {kind: weighted, rounds: 40}
baselines: [centralized, local]
