"""All that leans on Cobaya, CAMB or CLASS, and the checks that the adapters share."""
