import os
from pathlib import Path

import camb
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def keep_camb_accuracy():
    """pyccl changes this setting for the whole process, which moves the reference chi2 of later tests."""
    before = camb.config.AccuracyTarget
    yield
    camb.config.AccuracyTarget = before


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder of real data that the project may not ship."""
    folder = Path(os.environ.get("COBAYA_KSZ_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs the real data in {folder}; set COBAYA_KSZ_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def example():
    """The bundled mock bandpowers."""
    return ROOT / "cobaya_ksz" / "data" / "example" / "bandpowers.yaml"
