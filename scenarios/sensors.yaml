# 50 battery-powered sites in a field, on one IEEE 802.15.4 channel. `netsim run` learns by relay,
# and `netsim sweep` asks which method learns the best dictionary for a joule.
seed: 1
topology: {kind: field, sites: 50, width: 200m, range: 45m}
links:
  radio: {preset: 802.15.4, stagger: 500ms}  # or sites that send in step would collide
  energy: {preset: cc2420, per_flop: 1nJ, battery: 20J}
compute: {speed: 50MFLOP/s}
data: {kind: synthetic, dim: 20, atoms: 32, sparsity: 3, samples_per_site: 1000}
algorithm: &relay {kind: relay_ksvd, atoms: 32, sparsity: 3}
baselines: []
sweep:
  trials: 5
  vary:
    algorithm:
      relay, 1 lap: {<<: *relay, iterations: 1}
      relay, 2 laps: *relay
      ship 80 kB: {<<: *relay, kind: ship_samples, budget: 80kB}
      ship 150 kB: {<<: *relay, kind: ship_samples, budget: 150kB}
      ship 300 kB: {<<: *relay, kind: ship_samples, budget: 300kB}
      lean: {<<: *relay, kind: lean_ksvd, iterations: 30, renew: false}
      async, 8 bits: {<<: *relay, kind: async_ksvd, iterations: 40, compression: quantized}
      each alone: {<<: *relay, kind: ksvd, iterations: 30}
