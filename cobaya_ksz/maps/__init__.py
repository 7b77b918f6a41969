"""Templates and spectra from catalogues and maps."""
