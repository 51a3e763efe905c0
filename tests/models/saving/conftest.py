import json
import runpy
import warnings
from pathlib import Path

import pandas as pd
import pytest

from covstats.saving import envelope

MODELS = Path(__file__).parents[2] / "data" / "models"
MAKE = runpy.run_path(str(MODELS / "make.py"))


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        older = "version1" in metafunc.fixturenames
        files = sorted(path.stem for path in MODELS.glob("version1/*.covstats"))
        metafunc.parametrize("kind", files if older else MAKE["KINDS"])
    if "committed" in metafunc.fixturenames:
        files = sorted(MODELS.glob("version*/*.covstats"))
        files = [p for p in files if "lifelines" not in p.stem or p.stem in MAKE["KINDS"]]
        metafunc.parametrize("committed", files, ids=lambda p: f"{p.parent.name}-{p.stem}")


@pytest.fixture(scope="session")
def patients():
    return MAKE["patients"]()


@pytest.fixture(scope="session")
def fitted(patients):
    def fit(kind):
        with warnings.catch_warnings(action="ignore"):
            return MAKE["KINDS"][kind](patients)

    return fit


@pytest.fixture(scope="session")
def predictions():
    return MAKE["predictions"]


@pytest.fixture(scope="session")
def keep_rows():
    return MAKE["KEEP_ROWS"]


@pytest.fixture(scope="session")
def version1():
    return MODELS / "version1"


@pytest.fixture(scope="session")
def rows():
    return pd.read_csv(MODELS / "rows.csv")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.covstats"


@pytest.fixture
def forged(version1, path):
    """A committed file after `change(model)`, with a checksum that hides the change."""

    def forge(kind, change):
        model = json.loads((version1 / f"{kind}.covstats").read_bytes())["model"]
        change(model)
        path.write_bytes(envelope.sealed(model, version=1))
        return path

    return forge
