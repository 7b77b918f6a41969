# The paper's method on FLAMINGO's public lightcones. See docs/lightcones.md, and start with
#   cobaya-ksz train training/lightcones.yaml --dry-run
name: lightcones
method: paper
seed: 1
source:
  kind: lightcones
  server: cosma         # stream the data. For a local copy, give `path:` instead: the folder that holds FLAMINGO/
  max_requests: 2       # at a time, over all workers. The service allows 4
  spectra: tabulated    # the mean over all draws of an HOD. `direct` makes one draw, as the paper does, and is far slower
z_range: [0.2, 1.25]    # where the first and last shells start
hod_ranges:             # Table 1. docs/lightcones.md has wider ones, which hold published DESI fits
  logM_cut: [12.3, 13.4]
  logM_1: [13.5, 14.6]
  log_sigma: [-2.0, 0.0]
  alpha: [0.5, 1.0]
  kappa: [0.001, 3.0]
  f_ic: [0.8, 1.0]
hods_per_shell: 100
network: {hidden: [1024, 1024], batch: 8, epochs: 60, learning_rate: 0.001}
retraining: {hidden: [128, 128], batch: 128, epochs: 20, learning_rate: 0.002}   # to measure errors
