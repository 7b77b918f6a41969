# The survey of the paper's section III: a Simons Observatory-like CMB map and one shell of galaxies.
# `cobaya-ksz forecast` uses it when given no other. Copy it to describe your own.
cmb:
  beam_fwhm_arcmin: 1.5
  noise_muK_arcmin: 5.0
  # foregrounds: foregrounds.txt   # a table `ell cl_muK2`; the paper has none
f_sky: 0.2                         # covered by both surveys
ell_range: [1000, 6000]
bands: 20
galaxies:
  z_range: [0.575, 0.625]
  hod:                             # the middle of each range in the paper's Table 1
    logM_cut: 12.85
    logM_1: 14.05
    sigma: 0.1
    alpha: 0.75
    kappa: 1.5
    f_ic: 0.9
# velocity_correlation: [0.65, 0.05]   # r of the reconstruction; without it, velocities are exact
feedback: L1_m9                    # the FLAMINGO run that is taken as the truth
