"""What the analyst can say about a file, where the file itself is ambiguous."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from covstats.errors import FileError, OptionError, check_choice, examples, suggestion
from covstats.formula.names import Columns

EVERY_OTHER = "."
HEAD_ROWS = 100


@dataclass(frozen=True)
class Options:
    """The keywords of `read`, which describes them."""

    missing: Mapping[str, list[Any]] = field(default_factory=dict)
    id: str | None = None
    sheet: str | int | Sequence[str | int] | None = None
    header: int | Sequence[str] | None = None
    skip: Sequence[int] = ()
    pad: bool = False
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    swapped: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.dates is not None:
            check_choice("dates", self.dates, ("dmy", "mdy", "ymd"))
        if self.swapped not in (None, True, False):
            raise OptionError(f"swapped must be True or False, not {self.swapped!r}.")
        one_character = isinstance(self.separator, str) and len(self.separator.encode()) == 1
        if self.separator is not None and (not one_character or self.separator in '"\r\n'):
            raise OptionError(f"separator must be one character, not {self.separator!r}.")
        unnumbered = isinstance(self.header, list | tuple | None) or self.header is False
        for row in self.skip if unnumbered else [*self.skip, self.header]:
            if not isinstance(row, int) or row < 1:
                raise OptionError(
                    f"header and skip take row numbers from 1, not {row!r}. For a file without "
                    "names, use header=False."
                )

    @property
    def head_rows(self) -> int:
        """The header is looked for among so many rows."""
        return max(HEAD_ROWS, self.header) if isinstance(self.header, int) else HEAD_ROWS

    def codes(self, column: str) -> list[Any]:
        return self.missing.get(column, self.missing.get(EVERY_OTHER, []))

    def for_columns(self, names: Sequence[str]) -> Options:
        """With each column spelt as the file spells it, which may be in another letter case."""

        def spelt(option: str, name: str) -> str:
            own = Columns(names).find(str(name))
            if own in names or option == "id" or (option, name) == ("missing", EVERY_OTHER):
                return own
            # A misspelt name would leave its codes to pass for measurements.
            hint = suggestion(name, names)
            raise OptionError(f"{option} names {name!r}, which is not a column. {hint}")

        return replace(
            self,
            id=self.id and spelt("id", self.id),
            missing={spelt("missing", name): codes for name, codes in self.missing.items()},
            text=[spelt("text", name) for name in self.text],
            numbers=[spelt("numbers", name) for name in self.numbers],
        )


def chosen(wanted: Any, names: Sequence[str], usual: Sequence[str] | None = None) -> list[str]:
    """The tables that `sheet` asks for by name, number or pattern. A pattern finds usual ones."""
    found = []
    for one in map(str, listed(wanted)):
        if one in names:
            found.append(one)
        elif one.isdecimal() and 1 <= int(one) <= len(names):
            found.append(names[int(one) - 1])
        elif matches := [
            name
            for name in (names if usual is None else usual)
            if fnmatch.fnmatchcase(name, one) or fnmatch.fnmatchcase(name, f"*/{one}")
        ]:
            found += matches
        else:
            raise FileError(
                f"It has no sheet {one!r}. Give one of {examples(names, 20)}, or a number from 1."
            )
    if not found:
        raise FileError("The list of sheets is empty.")
    return found


def listed(items: Any) -> list[Any]:
    """A list, from one item or several."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]
