# R(k, z) from kSZ data alone, in FLAMINGO's fiducial cosmology. From the top folder of the clone:
#   cobaya-run yaml/ksz_alone.yaml
theory:
  cobaya_ksz.KSZSuppression:
    # The bundled mock. Put your own measurement file here, or a list of them.
    measurement: cobaya_ksz/data/example/bandpowers.yaml

likelihood:
  cobaya_ksz.KSZLikelihood:

sampler:
  mcmc:
    # This tests the worst direction among all parameters. Cobaya's default, 0.01, takes 20 times as long.
    Rminus1_stop: 0.2

output: chains/ksz_alone
