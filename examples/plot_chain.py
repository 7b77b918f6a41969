"""Print R from a Cobaya chain, and save a getdist triangle plot beside the chain."""

import argparse
import os

from getdist import loadMCSamples, plots

R_NAMES = {"ksz_R_k1": "R(1 h/Mpc)", "ksz_R_k5": "R(5 h/Mpc)"}
COSMOLOGY_NAMES = ["omegam", "sigma8"]
# Fast steps repeat each cosmology many times, which misleads getdist's own choice of smoothing.
SETTINGS = {"ignore_rows": 0.3, "smooth_scale_1D": 0.5, "smooth_scale_2D": 0.5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", metavar="CHAIN_PREFIX", help="the `output` of the Cobaya run")
    prefix = parser.parse_args().prefix
    try:
        samples = loadMCSamples(os.path.abspath(prefix), no_cache=True, settings=SETTINGS)
    except OSError as error:
        parser.error(str(error))
    names = samples.getParamNames().list()
    if not R_NAMES.keys() <= set(names):
        parser.error(f"{prefix} is not a chain with cobaya_ksz.KSZSuppression")

    for name, label in R_NAMES.items():
        print(f"{label} = {samples.mean(name):.3f} +- {samples.std(name):.3f}")
    plotter = plots.get_subplot_plotter(width_inch=6)
    plotter.triangle_plot(
        samples, [name for name in [*COSMOLOGY_NAMES, *R_NAMES] if name in names], filled=True
    )
    plotter.export(f"{prefix}.png")
    print(f"Saved {prefix}.png")


if __name__ == "__main__":
    main()
