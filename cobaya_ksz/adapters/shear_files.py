"""The public shear files that `cobaya-install` fetches."""

import hashlib
from pathlib import Path

import requests

from cobaya_ksz.errors import InputError

ADDRESS = (
    "https://raw.githubusercontent.com/cosmosis-developers/cosmosis-standard-library/"
    "3a1760278afb353af2ad638073955fa99d84b150/likelihood/des-y3_and_kids-1000"
)
SHA256 = {
    "DES-Y3_xipm_and_KiDS-1000_COSEBIs_2.0_300.0.fits": (
        "4c901ab8b8e7e39e5602704f2b6f6ce6a1297c8fb7642421851479831f257d55"
    ),
    "nofz_covariance/SOM_cov_multiplied.asc": "7a0a36040e065f43131f4a208fbda8f8290868eb9867bd2704a86b00f1cad5f1",
}


def installed_path(packages_path: str, name: str | Path) -> Path:
    """Where a file of this name is kept in Cobaya's packages folder."""
    return Path(packages_path, "data", "cosmic_shear", Path(name).name)


def locate(path: Path, packages_path: str | None) -> Path:
    """`path` if it exists, or else the installed file, if it is a bare name."""
    path = path.expanduser()
    if path.is_file():
        return path
    if packages_path and path == Path(path.name) and installed_path(packages_path, path).is_file():
        return installed_path(packages_path, path)
    fix = "Give its path from the folder that Cobaya runs in."
    if any(Path(name).name == str(path) for name in SHA256):
        fix = (
            "Run `cobaya-install cobaya_ksz.CosmicShear -p packages`, then pass `-p packages` to cobaya-run."
        )
    raise InputError(f"cobaya_ksz.CosmicShear: there is no file {path}. {fix}")


def are_installed(packages_path: str) -> bool:
    """Whether every file is there, with the expected content."""
    paths = {name: installed_path(packages_path, name) for name in SHA256}
    return all(path.is_file() and _is_intact(name, path.read_bytes()) for name, path in paths.items())


def download(packages_path: str) -> None:
    """Raises `InputError` if a file cannot be had, or is not the one that is expected."""
    for name in SHA256:
        path, address = installed_path(packages_path, name), f"{ADDRESS}/{name}"
        try:
            response = requests.get(address, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise InputError(f"Could not fetch {address} ({error}). Save it by hand as {path}.") from None
        if not _is_intact(name, response.content):
            raise InputError(f"{address} is not the file that is expected. Try again later.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(response.content)


def _is_intact(name: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256[name]
