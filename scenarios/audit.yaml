# For `netsim audit`: lean K-SVD's messages show a site's patches. It needs the `images` extra.
seed: 1
topology: {kind: star, sites: 5}
data: {kind: patches, image: astronaut, size: 24, samples_per_site: 60}
algorithm: {kind: lean_ksvd, atoms: 128, sparsity: 3, iterations: 10, renew: false}
baselines: []
evaluation: {every: 10, sites: 1, holdout: 0.2}
