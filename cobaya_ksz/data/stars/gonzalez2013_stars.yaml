# Ten clusters of Gonzalez et al. 2013 in three bins, with X-ray masses. Read second-hand: see README.md.
kind: stellar_fraction
survey: Gonzalez 2013
data: gonzalez2013_stars.txt
z: 0.1
mass_bias: [0.87, 0.13]   # assumed: from hydrostatic to true masses
intracluster_light: included
