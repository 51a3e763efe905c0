import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
RECORD = runpy.run_path(str(FOLDER / "record.py"))


@pytest.mark.parametrize("name", RECORD["CASES"])
def test_a_result_is_as_recorded(name):
    if found := RECORD["changes"](name, RECORD["snapshot"](name)):
        remedy = f"If that is meant: python tests/snapshots/record.py {name}"
        pytest.fail("\n".join([*found[:12], remedy]), pytrace=False)


def test_every_record_has_its_case():
    files = (FOLDER / "recorded").glob("*.json")
    assert {name for path in files for name in RECORD["stored"](path)} == set(RECORD["CASES"])
