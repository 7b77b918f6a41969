"""Templates and spectra from maps and catalogues; forecasts and measurements."""
