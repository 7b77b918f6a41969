"""One file for each kind of data, behind the interface `Probe`."""

from cobaya_ksz.probes.interface import Panel, Predictor, Probe
from cobaya_ksz.probes.kinds import load_measurement, load_measurements, register

__all__ = ["Panel", "Predictor", "Probe", "load_measurement", "load_measurements", "register"]
