# The shipped model `paper`: the paper's recipe, on halo-model spectra. See docs/training.md for the keys.
name: paper
method: paper
seed: 1
source: {kind: halo_model}
z_range: [0.2, 1.25]    # where the first and last of the 22 shells start
hod_ranges:             # Table 1
  logM_cut: [12.3, 13.4]
  logM_1: [13.5, 14.6]
  log_sigma: [-2.0, 0.0]
  alpha: [0.5, 1.0]
  kappa: [0.001, 3.0]
  f_ic: [0.8, 1.0]
hods_per_shell: 100
network: {hidden: [1024, 1024], batch: 8, epochs: 60, learning_rate: 0.001}
retraining: {hidden: [128, 128], batch: 128, epochs: 20, learning_rate: 0.002}   # to measure errors
# The departures from the paper, which docs/network.md explains. The paper's own value follows each.
cosmology: fiducial     # own
scatter: added          # none
galaxy_fit: even        # modes
prior: runs             # box
error: sampled          # ignored
