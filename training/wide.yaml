# The shipped model `wide`. See docs/calibration.md.
name: wide
method: gas_model
prior: wide      # independent parameters, fitted to the gas alone of five suites and of baryonification
leave_out: []    # any of FLAMINGO, BAHAMAS, TNG, Illustris, EAGLE and baryonification
