"""Finished tasks on disk, each stamped with the settings that it depends on."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.archive import read_archive, write_archive

_KIND = "lightcone checkpoint"
_VERSION = 1
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoints:
    """A folder of results, by the names of their tasks."""

    folder: Path
    settings: dict[str, Any]  # as JSON would return them

    def path(self, name: str) -> Path:
        """The file of the task with this name."""
        return self.folder / f"{name}.npz"

    def finished(self) -> set[str]:
        """The names of all sound results. Refuses a folder that holds any with other settings."""
        names = set()
        for path in sorted([*self.folder.glob("*/shell_*.npz"), *self.folder.glob("*/response.npz")]):
            try:
                header, _ = read_archive(path, _KIND, _VERSION)
            except InputError:
                logger.warning("%s is damaged, and will be computed again.", path)
                continue
            self._check(path, header)
            names.add(f"{path.parent.name}/{path.stem}")
        return names

    def save(self, name: str, arrays: dict[str, Array]) -> None:
        """Write a task's result, with the settings."""
        write_archive(self.path(name), _KIND, _VERSION, self.settings, arrays)

    def load(self, name: str) -> dict[str, Array]:
        """A task's result. Raises `InputError` if it is damaged or has other settings."""
        header, arrays = read_archive(self.path(name), _KIND, _VERSION)
        self._check(self.path(name), header)
        return arrays

    def _check(self, path: Path, header: dict[str, Any]) -> None:
        changes = [
            f"{key} was {header.get(key)} and is now {value}"
            for key, value in self.settings.items()
            if header.get(key) != value
        ]
        if changes:
            raise InputError(
                f"{path} comes from a different recipe: {'; '.join(changes)}. "
                f"Restore the recipe, choose another output with -o, or delete {self.folder}."
            )
