format_version: 1
seed: 0
topology:
  kind: edges
  weights: metropolis
  schedule: []
  edges:
  - [oslo, bergen]
  directed: false
links:
  preset: null
  latency: 10ms
  jitter: 0s
  loss: 0.0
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
  downlink: null
  detection_delay: null
  deadline: null
  radio: null
  energy: null
data:
  kind: file
  separator: null
  decimal: null
  thousands: null
  header: null
  skip_rows: 0
  skip_footer: 0
  comment: '#'
  encoding: utf-8
  site: null
  label: null
  person: null
  ignore: []
  columns: []
  variable: null
  transpose: false
  resize: null
  color: false
  center: false
  normalize: false
  window: null
  patch: null
  hop: null
  sample_rate: null
  path: {oslo: /srv/oslo/samples.npy}
  split: {kind: even, alpha: 1.0}
  held_out: null
  classes: []
  dim: null
algorithm: {kind: private_ksvd, compression: null, atoms: 4, sparsity: 2, pursuit: omp, iterations: 
    3, init: null, epsilon: 1.0, delta: 1e-06, colluders: 1, rows_per_person: null, clip: 0.3, 
    quorum: null, patience: 60s}
faults: []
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
deploy:
  sites:
    oslo: {certificate: /srv/oslo/oslo.crt, address: 127.0.0.1:42829}
    bergen: {certificate: /srv/oslo/bergen.crt, address: null}
  timeout: 60s
  message_limit: 64MB
