"""The `source` block of a lightcone recipe."""

from dataclasses import dataclass, fields
from pathlib import Path

from cobaya_ksz.maps.harmonics import Bands
from cobaya_ksz.measurement.io.document import Section
from cobaya_ksz.training.recipe import Recipe

ELL_MIN = 50
ELL_MAX = 6000

_WHOLE_NUMBERS = {
    "nside": (64, 8192),
    "lmax": (200, ELL_MAX),
    "max_requests": (1, 4),  # the service asks for no more
    "retries": (0, 1000),
    "threads": (1, 1024),
}
_NUMBERS = {"log_min_halo_mass_Msun_h": (10, 13), "log_stellar_mass_Msun": (10, 12), "timeout_s": (0.1, 3600)}


@dataclass(frozen=True)
class Options:
    """One of `path` and `server` is set."""

    path: Path | None = None
    server: str | None = None
    spectra: str = "tabulated"
    nside: int = 4096
    lmax: int = ELL_MAX
    log_min_halo_mass_Msun_h: float = 11.5  # lighter halos may lack the black hole that traces them
    log_stellar_mass_Msun: float = 11.3
    max_requests: int = 2
    retries: int = 20  # half an hour, which outlasts a restart of the service
    timeout_s: float = 300.0
    threads: int | None = None

    @property
    def bands(self) -> Bands:
        return Bands.regular(ELL_MIN, self.lmax)

    @property
    def origin(self) -> str:
        return str(self.path or self.server)


def read_options(recipe: Recipe) -> Options:
    known = ["kind", *(field.name for field in fields(Options))]
    source = Section(recipe.path, {"source": dict(recipe.source)}).section("source", known)
    given: dict = {key: source.number(key, *limits) for key, limits in _NUMBERS.items() if key in source}
    given |= {
        key: source.whole_number(key, *limits) for key, limits in _WHOLE_NUMBERS.items() if key in source
    }
    if source.one_of("path", "server") == "path":
        given["path"] = source.path("path").resolve()
        if not (given["path"] / "FLAMINGO").is_dir():
            raise source.error(
                "path", f"is {given['path']}. It must be the folder that holds FLAMINGO/L1_m9/."
            )
    else:
        given["server"] = source.text("server")
    options = Options(spectra=source.choice("spectra", ("tabulated", "direct"), "tabulated"), **given)
    if options.nside & (options.nside - 1):
        raise source.error("nside", f"is {options.nside}. It must be a power of 2: the release has 4096.")
    if options.lmax > 1.5 * options.nside:
        raise source.error(
            "lmax", f"is {options.lmax}. Pixels alias above 1.5 nside: lower it or raise nside."
        )
    return options
