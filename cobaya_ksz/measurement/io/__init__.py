"""The file formats of a measurement."""
