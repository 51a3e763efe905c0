"""The verbs of a cohort that prepare its own columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from covstats.cohort import (
    applying,
    recoding,
)
from covstats.cohort.base import BaseCohort
from covstats.cohort.columns import by_column, drop, fill_down, keep, rename
from covstats.cohort.files.options import listed
from covstats.errors import DataError, suggestion
from covstats.formula import Name, level_name


class ColumnVerbs(BaseCohort):
    def derive(self, columns: Mapping[str, str] | None = None, /, **named: str) -> Self:
        """Add or replace columns, in order, so that each can use those before it.

        Args:
            columns, named: an expression for each, in a dictionary or as keywords.

        >>> cohort.derive(obese="bmi >= 30", left="admitted + days")
        """
        cohort = self
        for name, expression in by_column(columns, named).items():
            cohort = applying.derive(cohort, name, expression)
        return cohort

    def label(self, labels: Mapping[str, str] | None = None, /, **named: str) -> Self:
        """Name columns as tables and figures should show them.

        Args:
            labels, named: each column's label, with any unit after a comma, in a dictionary or as
                keywords.

        >>> cohort.label(crp="C-reactive protein, mg/L")
        """
        given = by_column(labels, named)
        self.require(*given)
        return self.labelled({name: str(label) for name, label in given.items()})

    def reference(self, levels: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Choose the level that the others are compared with. This makes the column a factor.

        Args:
            levels, named: each column's reference, in a dictionary or as keywords.

        >>> cohort.reference(sex="Male")
        """
        given = {name: level_name(level) for name, level in by_column(levels, named).items()}
        for name, level in given.items():
            known = self.specimen(Name(name)).as_text().levels
            if level not in known:
                raise DataError(f"{name} has no level {level!r}. {suggestion(level, known)}")
        return self.evolve(references={**self.references, **given})

    def define(self, **functions: Callable[..., Any]) -> Self:
        """Let expressions call your own functions, which take and return pandas Series.

        Args:
            functions: each under the name that expressions call it by.

        >>> cohort.define(capped=lambda x, top: x.clip(upper=top)).derive(top="capped(urea, 20)")
        """
        return self.evolve(functions={**self.functions, **functions})

    def rename(self, names: Mapping[str, str] | None = None, /, **named: str) -> Self:
        """Rename columns. Their labels and references follow.

        Args:
            names, named: the new name for each old one, in a dictionary or as keywords.

        >>> cohort.rename(spo2="oxygen")
        """
        return rename(self, by_column(names, named))

    def keep(self, *columns: str | Iterable[str]) -> Self:
        """Keep some columns, and the id.

        Args:
            columns: their names, or lists of them.

        >>> cohort.keep("age", "sex", "death")
        """
        return keep(self, _names(columns))

    def drop(self, *columns: str | Iterable[str]) -> Self:
        """Drop some columns. An id that repeats gives way to anonymous patient numbers.

        Args:
            columns: their names, or lists of them.

        >>> cohort.drop("admitted", "status")
        """
        return drop(self, _names(columns))

    def fill_down(self, *columns: str | Iterable[str]) -> Self:
        """Fill each gap from the row above, but never from another patient's.

        Args:
            columns: their names, or lists of them.

        >>> cohort.fill_down("bmi")
        """
        return fill_down(self, _names(columns))

    def recode(
        self, columns: Mapping[str, Mapping[Any, Any]] | None = None, /, **named: Mapping[Any, Any]
    ) -> Self:
        """Replace values. None is missing, and a tuple stands for each of its values.

        Args:
            columns, named: for each column, its new values by old, in a dictionary or as keywords.

        >>> cohort.recode(smoking={("Former", "Current"): "Ever"})
        """
        cohort = self
        for name, mapping in by_column(columns, named).items():
            cohort = applying.prepare(cohort, recoding.recoding(cohort, name, mapping))
        return cohort

    def pool(self, column: str, below: int, into: str = "Other") -> Self:
        """Pool the rare levels of a column.

        Args:
            column: its name.
            below: a level with fewer patients than this is pooled.
            into: the name of the pooled level.

        >>> cohort.pool("site", below=100)
        """
        return applying.prepare(self, recoding.pooling(self, column, below, into))

    def band(self, column: str, edges: Sequence[float], into: str | None = None) -> Self:
        """Add the bands of a number.

        Args:
            column: its name.
            edges: where bands start: [40, 60] gives <40, 40-59 and 60+.
            into: the new column; by default `age_band`, for `age`.

        >>> cohort.band("age", [40, 60])
        """
        step = recoding.banding(self, column, edges, into)
        inherits = column in self.labels and step.column not in self.labels
        return applying.prepare(self, step).labelled({step.column: step.label} if inherits else {})


def _names(columns: Iterable[str | Iterable[str]]) -> list[str]:
    return [name for group in columns for name in listed(group)]
