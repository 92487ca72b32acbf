format_version: 1
seed: 1
topology:
  kind: ring
  weights: metropolis
  schedule: []
  sites: 4
  directed: false
links:
  preset: null
  latency: 10ms
  jitter: 2ms
  loss: 0.1
  bandwidth: null
  queue: null
  duplicate: 0.0
  reorder: 0.0
  reorder_delay: null
  ordered: false
  header_bytes: 28
  model: null
  overrides: []
  uplink: null
  detection_delay: null
  deadline: null
data: {kind: synthetic, dim: 6, atoms: 8, atoms_per_site: null, sparsity: 2, samples_per_site: 30, 
    noise_variance: 0.01}
algorithm:
  kind: cloud_ksvd
  compression: null
  atoms: 8
  sparsity: 2
  iterations: 3
  tolerance: null
  coder: omp
  penalty: null
  replace_atoms: false
  power_iterations: 2
  power_tolerance: null
  consensus: {kind: weighted, rounds: 10, tolerance: null}
  warm_start: false
faults:
- kind: crash
  at: {iteration: 2}
  until: null
  count: null
  fraction: null
  sites: [3]
compute:
  speed: 1GFLOP/s
  sites: {}
stop: {virtual_time: null, bytes: null}
engine: auto
cluster:
  timeout: 10s
  placement: {}
  pool_data: false
baselines: [centralized, local]
evaluation: {holdout: 0.1, samples: 2000, sites: 10, every: 1}
