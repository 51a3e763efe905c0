"""Record the numbers of the cases named, and say what that changed.

    python tests/snapshots/record.py fits.cox "effects.standardise.*"

A snapshot says only that a result has not changed. Record one again when the change is meant.
"""

import fnmatch
import json
import math
import runpy
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import covstats as cs

FOLDER = Path(__file__).parent
CASES = runpy.run_path(str(FOLDER / "cases.py"))["CASES"]
MOST_ROWS, THINNED = 40, 12


def path_of(name):
    return FOLDER / "recorded" / f"{name.partition('.')[0]}.json"


@cache
def stored(path):
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def plain(value):
    if pd.isna(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | float | np.number):
        return float(f"{value:.10g}") if math.isfinite(value) else str(value)
    return str(value)


def columns_of(frame):
    """A long frame is thinned, and a weighted sum of each column watches the rows left out."""
    frame = frame.rename(columns=str)
    if len(frame) <= MOST_ROWS:
        return {name: list(map(plain, column)) for name, column in frame.items()}
    numbers = frame.select_dtypes("number").astype(float).replace([np.inf, -np.inf], np.nan)
    sums = numbers.mul(np.linspace(1, 2, len(frame)), axis=0).sum()
    kept = frame.iloc[np.linspace(0, len(frame) - 1, THINNED).astype(int)]
    return (
        columns_of(kept)
        | {f"sum of {k}": [plain(v)] for k, v in sums.items()}
        | {"rows": [len(frame)]}
    )


def snapshot(name):
    """What a case gives today, as columns of plain values."""
    with warnings.catch_warnings(action="ignore", category=cs.CovstatsWarning):
        found = CASES[name]()
        if isinstance(found, str):
            return {"text": found.splitlines()}
        if isinstance(found, float):
            return {"value": [plain(found)]}
        if isinstance(found, pd.Series):
            return columns_of(found.to_frame("value"))
        return columns_of(found if isinstance(found, pd.DataFrame) else found.tidy())


def agree(old, new, tolerance):
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance / 100)
    return old == new


def changes(name, new):
    """Each way in which a case differs from its record."""
    old = stored(path_of(name)).get(name)
    if old is None:
        return ["it has no record"]
    # Other libraries' optimisers stop, and XGBoost rounds, a little differently in each version.
    tolerance = 1e-4 if name.startswith("learners.") else 1e-7
    if name.startswith("files.xgboost"):
        tolerance = 1e-6  # single precision
    found = [f"columns were {list(old)}, now {list(new)}"] if list(old) != list(new) else []
    for column in filter(new.__contains__, old):
        before, after = old[column], new[column]
        if len(before) != len(after):
            found.append(f"{column} was {before}, now {after}")
            continue
        for row, (a, b) in enumerate(zip(before, after, strict=True)):
            if not agree(a, b, tolerance):
                found.append(f"{column}[{row}] was {a!r}, now {b!r}")
    return found


def record(name):
    new, path = snapshot(name), path_of(name)
    if found := changes(name, new):
        print(name, *found, sep="\n  ")
        stored(path)[name] = new
    lines = (
        f"{json.dumps(case)}: {json.dumps(columns, separators=(',', ':'), ensure_ascii=False)}"
        for case, columns in sorted(stored(path).items())
        if case in CASES
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    for pattern in sys.argv[1:] or sys.exit(__doc__):
        for name in fnmatch.filter(CASES, pattern) or sys.exit(f"No case matches {pattern}."):
            record(name)
