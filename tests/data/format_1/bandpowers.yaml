# A mock, not data: the halo model with the gas of L1_m9, without scatter. The survey is survey.yaml,
# and the errors are analytic.
# The true R at z = 0.60 is 0.9952 at 0.5, 0.9794 at 1, 0.9393 at 2, 0.8664 at 5 h/Mpc.
kind: bandpowers
data: bandpowers_cross_spectrum.txt
velocities: exact
velocity_factor: 1.0
galaxies:
  z_range: [0.575, 0.625]
  spectrum: bandpowers_galaxy_spectrum.txt
