# The shipped model `network`: the paper's method, on draws from the prior of `default`. See docs/training.md.
name: network
method: network
seed: 1
source: {kind: gas_model, model: default}
z_range: [0.05, 1.65]   # where the first and last of the 33 shells start
hod_ranges:             # from emission-line galaxies to clusters
  logM_cut: [11.5, 14.2]
  logM_1: [12.7, 15.3]
  log_sigma: [-1.5, 0.05]
  alpha: [0.3, 1.7]
  kappa: [0.001, 3.0]
  f_ic: [0.01, 1.0]
hods_per_shell: 1500
features: discriminant
components: 12
network: {hidden: [256, 256], activation: relu, batch: 128, epochs: 40, learning_rate: 0.002}
