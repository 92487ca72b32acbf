format_version: 1
seed: 1
topology: {kind: ring, sites: 4}
links: {latency: 10ms, jitter: 2ms, loss: 10%}
data: {kind: synthetic, dim: 6, atoms: 8, sparsity: 2, samples_per_site: 30}
algorithm: {kind: cloud_ksvd, atoms: 8, sparsity: 2, iterations: 3, power_iterations: 2}
faults: [{kind: crash, sites: [3], at: {iteration: 2}}]
sweep: {trials: 2, vary: {links.loss: [0, 0.1]}}
