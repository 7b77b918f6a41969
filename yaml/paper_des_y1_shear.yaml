# The paper's network with Cobaya's own DES Y1 cosmic shear. From the top folder of the clone:
#   cobaya-install des_y1.shear -p packages
#   mpiexec -n 4 cobaya-run yaml/paper_des_y1_shear.yaml -p packages
theory:
  camb:
    # Gravity only: the feedback comes from the kSZ data.
    extra_args: {halofit_version: mead2020}
  cobaya_ksz.KSZSuppression:
    # The bundled mock, so this run is an exercise. Put your own measurement file here: the network takes one.
    measurement: cobaya_ksz/data/example/bandpowers.yaml
    model: paper

likelihood:
  cobaya_ksz.KSZLikelihood:
  des_y1.shear:

params:
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.0, scale: 0.05}
    proposal: 0.03
    drop: true
    latex: \ln(10^{10} A_\mathrm{s})
  As:
    value: "lambda logA: 1e-10 * np.exp(logA)"
    latex: A_\mathrm{s}
  omch2:
    prior: {min: 0.04, max: 0.3}
    ref: {dist: norm, loc: 0.115, scale: 0.003}
    proposal: 0.003
    latex: \Omega_\mathrm{c} h^2
  # Fixed, to keep the run short. Give them priors for a result that you publish.
  H0: 67.36
  ombh2: 0.02237
  ns: 0.9649
  mnu: 0.06
  tau: 0.0544
  omegam:
    latex: \Omega_\mathrm{m}
  sigma8:
    latex: \sigma_8
  S8:
    derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"
    latex: S_8

sampler:
  mcmc:
    Rminus1_stop: 0.03

output: chains/paper_des_y1_shear
