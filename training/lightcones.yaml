# A network trained on FLAMINGO's public lightcones. See docs/lightcones.md, and start with
#   cobaya-ksz train training/lightcones.yaml --dry-run
name: lightcones
method: network         # the next five lines are its defaults: see docs/training.md
features: whitened
target: all_redshifts
prior: gaussian
error: sampled
cosmology: fiducial
seed: 1
source:
  kind: lightcones
  server: cosma         # stream the data. For a local copy, give `path:` instead: the folder that holds FLAMINGO/
  max_requests: 2       # at a time, over all workers. The service allows 4
  spectra: tabulated    # or `direct`, the paper's way, which is far slower
z_range: [0.2, 1.25]    # where the first and last shells start
hod_ranges:             # wider than the paper's Table 1, to hold published DESI fits
  logM_cut: [12.2, 13.5]
  logM_1: [13.1, 14.7]
  log_sigma: [-2.0, 0.0]
  alpha: [0.4, 1.5]
  kappa: [0.001, 3.0]
  f_ic: [0.05, 1.0]
hods_per_shell: 200
network: {hidden: [48, 48], batch: 256, epochs: 60, learning_rate: 0.005}
