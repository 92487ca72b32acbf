topology: {kind: edges, edges: [[oslo, bergen]]}
data: {kind: file, path: samples.npy}
algorithm: {kind: private_ksvd, atoms: 4, sparsity: 2, iterations: 3, epsilon: 1}
deploy:
  sites:
    oslo: {certificate: oslo.crt, address: "127.0.0.1:7443"}
    bergen: {certificate: bergen.crt}
