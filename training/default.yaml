# The shipped model `default`. See docs/calibration.md.
name: default
method: gas_model
prior: correlated         # the population of the runs' fits to their gas, stars and R together
shrinkage: 0.02           # this and the next were chosen by predicting codes left out
stellar_shrinkage: 0.2
leave_out: []             # suites, such as FLAMINGO or CRK-HACC
