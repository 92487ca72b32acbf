# Four of twenty sites lie about all that they send. `sweep` tries each attack on each method.
seed: 1
topology: {kind: complete, sites: 20}
data: {kind: synthetic, dim: 20, atoms: 50, sparsity: 3, samples_per_site: 500}
algorithm: {kind: robust_ksvd, atoms: 50, sparsity: 3, tolerate: 4}
faults:
  - {kind: lie, count: 4, attack: flip}
baselines: [local]
evaluation: {every: 10, sites: 3}
sweep:
  trials: 5
  vary:
    faults:
      no liar: []
      flip: [{kind: lie, count: 4, attack: flip}]
      noise: [{kind: lie, count: 4, attack: noise}]
      little: [{kind: lie, count: 4, attack: little}]
      nan: [{kind: lie, count: 4, attack: nan}]
    algorithm:
      robust_ksvd: {kind: robust_ksvd, atoms: 50, sparsity: 3, tolerate: 4}
      lean_ksvd: {kind: lean_ksvd, atoms: 50, sparsity: 3, renew: false}
      async_ksvd: {kind: async_ksvd, atoms: 50, sparsity: 3, iterations: 50}
