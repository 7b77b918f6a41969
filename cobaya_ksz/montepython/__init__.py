"""The MontePython adapter. It imports neither MontePython nor Cobaya."""

# MontePython gives a likelihood's folder, class and options one name.
NAME = "ksz_suppression"
