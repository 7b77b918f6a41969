# The shipped model `default`. See docs/training.md for the keys.
name: default
method: default
seed: 1
source: {kind: halo_model}
z_range: [0.2, 1.25]    # where the first and last shells start
hod_ranges:             # wider than the paper's Table 1, to hold published DESI fits
  logM_cut: [12.2, 13.5]
  logM_1: [13.1, 14.7]
  log_sigma: [-2.0, 0.0]
  alpha: [0.4, 1.5]
  kappa: [0.001, 3.0]
  f_ic: [0.05, 1.0]
worlds: 4000            # mixtures of runs, each with its own halo-model settings and six shells
hods_per_shell: 4
cosmologies: 48
network: {hidden: [48, 48], batch: 256, epochs: 60, learning_rate: 0.005}
