"""A shell's map and halos from the release's HDF5 files, read in pieces and kept in single precision."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.physics.constants import MPC_M
from cobaya_ksz.training.lightcones.galaxies import Objects
from cobaya_ksz.training.lightcones.layout import ShellFiles
from cobaya_ksz.training.lightcones.store import Item, Store

DOPPLER_B = "DopplerB"
CENTRE = "Lightcone/HaloCentre"
IS_CENTRAL = "InputHalos/IsCentral"
SOAP_INDEX = "InputHalos/SOAPIndex"
HALO_MASS = "SO/200_mean/TotalMass"
VELOCITY = "BoundSubhalo/CentreOfMassVelocity"  # satellites have no SO properties
STELLAR_MASS = "ExclusiveSphere/50kpc/StellarMass"
LIGHTCONE_DATASETS = (CENTRE, IS_CENTRAL, SOAP_INDEX)
CATALOGUE_DATASETS = (HALO_MASS, VELOCITY, STELLAR_MASS)
ROWS_PER_READ = 2**22  # at most 100 MB, so a dropped connection costs little

_COMOVING = "Conversion factor to CGS (not including cosmological corrections)"
_PHYSICAL = "Conversion factor to physical CGS (including cosmological corrections)"


@dataclass(frozen=True)
class Unit:
    """The attribute that turns a dataset into CGS, and the CGS value of the unit we want."""

    attribute: str
    cgs: float


COMOVING_MPC = Unit(_COMOVING, 100 * MPC_M)
MSUN = Unit(_PHYSICAL, 1.98841e33)
KM_S = Unit(_PHYSICAL, 1e5)  # peculiar, whichever power of the scale factor is stored


def _attribute(store: Store, path: str, name: str, item: Item, key: str) -> Array:
    if key not in item.attrs:
        raise InputError(
            f"{store.where(path)}: `{name}` lacks the attribute `{key}`. Use the release's file."
        )
    return np.ravel(item.attrs[key])[0]


def pieces(store: Store, path: str, name: str, unit: Unit | None = None) -> Iterator[Array]:
    """A dataset, `ROWS_PER_READ` rows at a time."""
    item = store.describe(path, name)
    factor = 1 if unit is None else float(_attribute(store, path, name, item, unit.attribute)) / unit.cgs
    for start in range(0, item.shape[0], ROWS_PER_READ):
        values = store.rows(path, name, start, min(start + ROWS_PER_READ, item.shape[0])) * factor
        if not np.isfinite(values).all():
            raise InputError(f"{store.where(path)}: `{name}` holds NaN or infinity. Download the file again.")
        yield values


def read_dataset(store: Store, path: str, name: str, unit: Unit | None = None) -> Array:
    values = np.empty(store.describe(path, name).shape, np.float32)
    for index, piece in enumerate(pieces(store, path, name, unit)):
        values[index * ROWS_PER_READ :][: len(piece)] = piece
    return values


def read_radii_Mpc(store: Store, path: str) -> tuple[float, float]:
    """Comoving inner and outer radius of a map's shell."""
    shell = store.describe(path, "Shell")
    inner, outer = (
        _attribute(store, path, "Shell", shell, f"comoving_{e}_radius") for e in ("inner", "outer")
    )
    return float(inner), float(outer)


def read_map(store: Store, path: str, nside: int, name: str = DOPPLER_B) -> Array:
    item = store.describe(path, name)
    order = np.asarray(_attribute(store, path, name, item, "pixel_ordering_scheme"), "S").item().strip()
    if item.shape != (12 * nside**2,) or order != b"ring":
        raise InputError(
            f"{store.where(path)}: `{name}` is no ring map of nside {nside}. Use the release's file."
        )
    return read_dataset(store, path, name)


def read_objects(
    store: Store, files: ShellFiles, *, min_halo_mass_Msun: float, min_stellar_mass_Msun: float, h: float
) -> tuple[Objects, Objects]:
    """In the map's shell: central halos above one mass, and all galaxies above the other."""
    inner, outer = read_radii_Mpc(store, files.doppler_b)
    halos, galaxies = [], []
    for lightcone, catalogue in zip(files.lightcones, files.catalogues, strict=True):
        _check_lengths(store, lightcone, LIGHTCONE_DATASETS)
        _check_lengths(store, catalogue, CATALOGUE_DATASETS)
        mass = read_dataset(store, catalogue, HALO_MASS, MSUN)
        velocity = read_dataset(store, catalogue, VELOCITY, KM_S)
        is_bright = read_dataset(store, catalogue, STELLAR_MASS, MSUN) >= min_stellar_mass_Msun
        found = 0
        for centre, is_central, index in zip(
            pieces(store, lightcone, CENTRE, COMOVING_MPC),
            pieces(store, lightcone, IS_CENTRAL),
            pieces(store, lightcone, SOAP_INDEX),
            strict=True,
        ):
            if index.min() < 0 or index.max() >= len(mass):
                raise InputError(
                    f"{store.where(lightcone)}: `{SOAP_INDEX}` points outside {catalogue}. "
                    "Use both files of the same run and snapshot."
                )
            squared = np.einsum("ij,ij->i", centre, centre)
            inside = (inner**2 <= squared) & (squared < outer**2)
            is_host = (is_central == 1) & (mass[index] >= min_halo_mass_Msun)
            for parts, chosen in ((halos, inside & is_host), (galaxies, inside & is_bright[index])):
                rows = index[chosen]
                parts.append(Objects.from_vectors(centre[chosen], velocity[rows], mass[rows] * h))
            found += len(halos[-1])
        if not found:
            raise InputError(
                f"{store.where(lightcone)} has no halo between {inner:.0f} and {outer:.0f} Mpc, the shell of "
                f"{files.doppler_b}. Use the files under the names that the release gives them."
            )
    return Objects.concatenate(halos), Objects.concatenate(galaxies)


def _check_lengths(store: Store, path: str, names: tuple[str, ...]) -> None:
    if len({store.describe(path, name).shape[0] for name in names}) > 1:
        raise InputError(
            f"{store.where(path)}: {', '.join(names)} differ in length. Download the file again."
        )
