import ast
import contextlib
import csv
import io

import pytest

import covstats as cs


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it."""

    def read(content, file="patients.csv", **options):
        path = tmp_path / file
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return cs.read(path, **options)

    return read


@pytest.fixture
def read_column(read):
    """A cohort whose column x was saved with these cells."""

    def read_column(cells, between=",", **options):
        text = io.StringIO()
        rows = [("n", "x"), *enumerate(cells, 1)]
        csv.writer(text, delimiter=between).writerows(rows)
        return read(text.getvalue(), **options)

    return read_column


@pytest.fixture
def remedy():
    """The first value that a message gives for an option, as a keyword to follow it with."""

    def remedy(message, option):
        text = str(message).split(f"{option}=", 1)[1]
        for end in range(1, len(text) + 1):
            with contextlib.suppress(SyntaxError, ValueError):
                return {option: ast.literal_eval(text[:end])}
        raise AssertionError(f"{option}= has no usable value in: {message}")

    return remedy


@pytest.fixture
def listed():
    """A column as a list, with None for missing values."""
    return lambda cohort, name="x": [
        None if absent else value
        for value, absent in zip(cohort.column(name), cohort.column(name).isna(), strict=True)
    ]
