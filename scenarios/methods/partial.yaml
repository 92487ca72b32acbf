# Five atoms at each site, the review's (18-22). One site sees the samples, and all code them.
seed: 1
topology: {kind: erdos_renyi, sites: 10, p: 0.5}
links: {latency: 10ms, bandwidth: 100Mbps}
data:
  kind: stream
  source: {kind: synthetic, dim: 20, atoms: 50, atoms_per_site: 45, sparsity: 3, samples_per_site: 500}
  rate: 20
  observers: [0]
algorithm: {kind: partial, atoms: 50}
baselines: [centralized, local]
evaluation: {every: 10}
