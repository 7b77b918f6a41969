# A mock, not data.
kind: bandpowers
data: bandpowers_bandpowers.txt
velocities: exact
velocity_factor: 1.0
galaxies:
  z_range: [0.575, 0.625]
  spectrum: bandpowers_galaxy_spectrum.txt
