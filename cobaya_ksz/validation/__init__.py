"""The tests behind `cobaya-ksz validate`."""
