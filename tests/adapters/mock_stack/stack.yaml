# A mock, not data: Jet_fgas-4sigma_z0.8 of tests/data/aperture_gas_mocks.json as a stack, without scatter.
# Its errors are 15%, with a correlation of 0.7 between neighbours. It is far quicker to fit than the bundled mock.
kind: stack
data: stack.txt
covariance: cov.txt
beam_fwhm_arcmin: 1.6
velocity_factor: [1.0, 0.1]
galaxies:
  z_range: [0.775, 0.825]
  hod:
    logM_cut: [12.85, 0.05]
    logM_1: [14.05, 0.1]
    sigma: [0.3, 0.05]
    alpha: [1.15, 0.15]
    kappa: [0.6, 0.3]
    f_ic: [0.85, 0.05]
