# A recipe that runs in under a minute, to try the machinery. Its model is too crude for science.
name: tiny
method: paper
seed: 1
source: {kind: halo_model}
runs: [L1_m9, Planck, fgas-8sigma, Jet]
z_range: [0.4, 0.75]
hod_ranges:
  logM_cut: [12.5, 13.2]
  logM_1: [13.7, 14.4]
  log_sigma: [-1.5, -0.3]
  alpha: [0.7, 1.3]
  kappa: [0.001, 1.5]
  f_ic: [0.7, 1.0]
hods_per_shell: 60
network: {hidden: [32, 32], batch: 32, epochs: 20, learning_rate: 0.01}
