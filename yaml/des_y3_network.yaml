# All scales of DES Y3, with feedback from kSZ through the model `network`. From the top folder of the clone:
#   cobaya-install cobaya_ksz.CosmicShear -p packages
#   mpiexec -n 2 cobaya-run yaml/des_y3_network.yaml -p packages
#   cobaya-ksz report chains/des_y3_network
theory:
  camb:
    extra_args: !defaults [parts/camb]
  cobaya_ksz.KSZSuppression:
    # Your measurement file: the network takes one. docs/real_data.md has those of DESI DR2 x ACT DR6.
    measurement: ksz/z2.yaml
    model: network

likelihood: !defaults [parts/des_y3, parts/ksz]
params: !defaults [parts/cosmology]

sampler:
  cobaya_ksz.SurrogateMCMC:
    covmat: yaml/covmats/des_y3_network.covmat

output: chains/des_y3_network
