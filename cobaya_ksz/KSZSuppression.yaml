# Baryonic suppression R(k, z) from kSZ data. Use it with the likelihood cobaya_ksz.KSZLikelihood.
# Paths are relative to the folder that Cobaya runs in.

# A measurement file, or a list of them. Required. It adds the sampled parameters ksz_*, with their priors.
measurement:
# default, paper (only to reproduce the paper: it refuses shear) or the path of a model file
model: default
# Samples that overlap in redshift need one of these two: a file with the covariance of all their data,
# in the order of `measurement`, or your word that they are independent.
joint_covariance:
independent: false
# Leave this empty. A chain keeps the hash of its model and data here, and stops if they change.
fingerprint:

# The non-linear spectra of the Boltzmann code reach the likelihoods through this theory.
provides: [Pk_grid, Pk_interpolator]
# A fault stops the run. It never passes for a point of zero likelihood.
stop_at_error: true
# Evaluations per second
speed: 10000

params:
  # R at 1 and 5 h/Mpc, at the galaxies' mean redshift
  ksz_R_k1:
    derived: true
    latex: R(1\,h/\mathrm{Mpc})
  ksz_R_k5:
    derived: true
    latex: R(5\,h/\mathrm{Mpc})
