# Two points of the relation of Chiu et al. 2018. Read second-hand: see README.md.
kind: stellar_fraction
survey: Chiu 2018
data: chiu2018_stars.txt
covariance: chiu2018_stars_covariance.txt
z: 0.6                  # assumed
mass_bias: [1.0, 0.1]   # assumed
intracluster_light: excluded
