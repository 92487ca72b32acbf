# D-RLS follows a stream at every site, whose atoms turn by a radian in the 200 seconds of the run.
seed: 1
topology: {kind: erdos_renyi, sites: 10, p: 0.5}
links: {latency: 10ms, bandwidth: 100Mbps}
data:
  kind: stream
  source: {kind: synthetic, samples_per_site: 4000}
  rate: 20
  drift: 0.005
algorithm: {kind: drls, atoms: 50, iterations: 800}
baselines: [centralized, local]
evaluation: {every: 20}
