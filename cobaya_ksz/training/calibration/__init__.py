"""The calibration of the gas model: each simulation's parameters, and the prior that they make."""
