# HSC-XXL, with lensing masses: two points of the relation of Akino et al. 2022. Read second-hand: see README.md.
kind: gas_fraction
survey: HSC-XXL
data: akino2022.txt
covariance: akino2022_covariance.txt
z: 0.3
h: 0.7
mass_bias: [1.0, 0.1]   # assumed
