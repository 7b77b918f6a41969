# The shipped model `default`. See docs/calibration.md.
name: default
method: gas_model
leave_out: []    # any of FLAMINGO, BAHAMAS, TNG, Illustris, EAGLE and baryonification
