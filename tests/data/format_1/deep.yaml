# A mock, not data: the halo model with the gas of fgas-8sigma, without scatter. The survey is
# the example's, but deeper, and the errors are analytic.
# The true R at z = 0.66 is 0.9827 at 0.5, 0.9413 at 1, 0.8732 at 2, 0.8152 at 5 h/Mpc.
kind: bandpowers
data: deep_cross_spectrum.txt
velocities: exact
velocity_factor: 1.0
galaxies:
  z_range: [0.5, 0.8]
  spectrum: deep_galaxy_spectrum.txt
