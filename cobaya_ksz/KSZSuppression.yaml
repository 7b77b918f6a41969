# Baryonic suppression R(k, z) from kSZ data. Use it with the likelihood cobaya_ksz.KSZLikelihood.
# Paths are relative to the folder that Cobaya runs in.

# A measurement file, or a list of them. Required. It adds the parameters ksz_*, with their priors,
# and the derived ksz_R_k1, ksz_R_k5, ksz_chi2, ksz_galaxy_chi2, ksz_ln_evidence_ratio and ksz_ln_prior_correlation.
measurement:
# default (the gas model), paper (the paper's network) or the path of a model file
model: default
# Samples that overlap in redshift need one of these two: a file with the covariance of all their data,
# in the order of `measurement`, or your word that they are independent.
joint_covariance:
independent: false

# The non-linear spectra of the Boltzmann code reach the likelihoods through this theory.
provides: [Pk_grid, Pk_interpolator]
# A fault stops the run. It never passes for a point of zero likelihood.
stop_at_error: true
# Evaluations per second
speed: 3000
