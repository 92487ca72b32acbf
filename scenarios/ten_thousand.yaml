# 10,000 sites with five samples each. Alone they learn nothing; together, the whole dictionary.
seed: 1
topology: {kind: random_regular, sites: 10000, degree: 8}
data: {kind: synthetic, dim: 20, atoms: 50, sparsity: 3, samples_per_site: 5}
algorithm: {kind: lean_ksvd, atoms: 50, sparsity: 3, iterations: 30, renew: false}
