"""Reading the chains that Cobaya wrote."""
