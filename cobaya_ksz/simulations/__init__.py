"""Hydrodynamical simulations, given as folders of tables, and the gas model fitted to each of their runs."""
