# CLASS in place of CAMB, with the same parameters and the same model. In an input, replace `camb:` and its line by
#   classy: !defaults [parts/classy]
extra_args:
  non_linear: hmcode
  hmcode_version: 2020
  # One massive neutrino, and 3.044 species in all
  N_ncdm: 1
  N_ur: 2.0308
  # As coarse as DES Y3 and KiDS-1000 allow. Remove these three for more precise data.
  k_per_decade_for_pk: 6
  k_per_decade_for_bao: 40
  tol_perturbations_integration: 1.0e-4
renames: {ombh2: omega_b, omch2: omega_cdm, mnu: m_ncdm, ns: n_s, As: A_s, tau: tau_reio, omegam: Omega_m}
