# Gaussian likelihood of kSZ bandpowers or stacked profiles.
# The measurement and the model are options of the theory cobaya_ksz.KSZSuppression.

# A fault stops the run. It never passes for a point of zero likelihood.
stop_at_error: true
# Evaluations per second
speed: 100000
