"""Cosmology, HOD, halo model and aperture filter: arrays in, arrays out."""
