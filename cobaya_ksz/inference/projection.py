"""The matrix from C_bb to a kSZ file's data, which is part of that probe."""

from cobaya_ksz.probes.ksz import projection

__all__ = ["projection"]
