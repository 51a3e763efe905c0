"""The options that every command has for reading a patient file and choosing its rows."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import covstats as cs
from covstats import atomic

_READ_OPTIONS: dict[str, dict[str, Any]] = {
    "id": {"metavar": "COLUMN", "help": "the column that identifies patients"},
    "sheet": {"action": "append", "help": "a sheet, or a pattern such as '*'; may be repeated"},
    "source": {"metavar": "COLUMN", "help": "the column for each row's file or sheet"},
    "shared_ids": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether an id in two files or sheets is one patient",
    },
    "header": {
        "type": lambda text: int(text) if text.isdecimal() else text.split(","),
        "metavar": "ROW",
        "help": "the row of column names, from 1, or the names with commas between them",
    },
    "skip": {"action": "append", "type": int, "metavar": "ROW", "help": "leave out a row"},
    "pad": {"action": "store_true", "help": "read short rows as ending in missing values"},
    "separator": {
        "type": lambda text: text.replace("\\t", "\t"),
        "help": "the character between cells; \\t is a tab",
    },
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "the decimal mark: . or ,"},
    "dates": {"choices": ["dmy", "mdy", "ymd"], "help": "the order of day, month and year"},
    "swapped": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether a spreadsheet swapped days and months",
    },
    "encoding": {"help": "such as cp1252"},
    "text": {"action": "append", "metavar": "COLUMN", "help": "keep a column as text"},
    "numbers": {"action": "append", "metavar": "COLUMN", "help": "take each cell's number"},
}
_VERBS = {
    "include": ("CONDITION", "keep the rows that meet it"),
    "exclude": ("CONDITION", "drop the rows that meet it"),
    "derive": ("NAME=EXPRESSION", "add a column"),
    "recode": ("COLUMN=OLD=NEW", "replace a value"),
    "rename": ("COLUMN=NAME", "rename a column"),
    "drop": ("COLUMN", "drop a column"),
    "label": ("COLUMN=LABEL", "name a column in tables and figures"),
    "reference": ("COLUMN=LEVEL", "the level that others are compared with"),
}


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, nargs="+", help="CSV, Excel, Parquet, Stata, SPSS, SAS or R; or several"
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading the file (each is an option of cs.read)")
    reading.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="[COLUMN=]CODE",
        help="a code for missing values, in one column or in all others; may be repeated",
    )
    for name, settings in _READ_OPTIONS.items():
        reading.add_argument(f"--{name.replace('_', '-')}", **settings)
    reading.add_argument(
        "--no-header", dest="header", action="store_const", const=False, help="there are no names"
    )
    preparing = parser.add_argument_group("preparing the cohort (applied in the order given)")
    for verb, (form, purpose) in _VERBS.items():
        preparing.add_argument(
            f"--{verb}",
            action="append",
            dest="steps",
            default=[],
            type=functools.partial(_step, verb),
            metavar=form,
            help=purpose,
        )


def _step(verb: str, text: str) -> tuple[str, str]:
    return verb, text


def read_cohort(args: argparse.Namespace, needed: Iterable[str]) -> cs.Cohort:
    """The file after the verbs. `needed` names the columns that the command will then use."""
    missing: dict[str, list[str]] = {}
    for given in args.missing:
        column, code = given.split("=", 1) if "=" in given else ("", given)
        missing.setdefault(column or ".", []).extend([code] if code else [])
    options = {name: getattr(args, name) for name in _READ_OPTIONS}
    given = {name: value for name, value in options.items() if value is not None}
    if args.sheet:
        given["sheet"] = _one_or_list(args.sheet)
    cohort = cs.read(_one_or_list(args.file), missing=missing, **given)
    steps = [(verb, _argument(verb, text)) for verb, text in args.steps]
    cohort = _in_typed_case(cohort, set(needed), steps)
    for verb, argument in steps:
        cohort = getattr(cohort, verb)(argument)
    return cohort


def _in_typed_case(cohort: cs.Cohort, typed: set[str], steps: list[tuple[str, Any]]) -> cs.Cohort:
    """Let `age` in the command find AGE in the file, where no other column could be meant."""
    from covstats.formula import Columns, columns_in, parse

    def read_by(expression: str) -> list[str]:
        return [expression] if expression in cohort.columns else columns_in(parse(expression))

    made: set[str] = set()
    for verb, argument in steps:
        if verb in ("include", "exclude"):
            typed.update(read_by(argument))
        elif verb == "derive":
            typed.update(read_by(*argument.values()))
            made.update(argument)
        else:
            typed.update([argument] if verb == "drop" else argument)
            made.update(argument.values() if verb == "rename" else ())
    names = Columns(cohort.columns).renaming(typed - (made - {*cohort.columns}))
    return cohort.rename(names) if names else cohort


def _one_or_list(items: list[Any]) -> Any:
    """A list would add the column of sources."""
    return items[0] if len(items) == 1 else items


def _argument(verb: str, text: str) -> Any:
    form = _VERBS[verb][0]
    if text.count("=") < form.count("="):
        raise cs.OptionError(f"--{verb} takes {form}, not {text!r}.")
    if "=" not in form:
        return text
    name, value = (part.strip() for part in text.split("=", 1))
    return {name: dict([value.rsplit("=", 1)]) if verb == "recode" else value}


def refuse_overwriting(output: Path, *inputs: Path) -> None:
    from covstats.cohort.reading import find_files

    target = atomic.located(output)
    for source in find_files(inputs):
        if target.exists() and target.samefile(source):
            raise cs.FileError(f"{output} is an input. Give the output another name.")
    atomic.check(output)
