"""The tests of the gas model behind `cobaya-ksz validate`."""
