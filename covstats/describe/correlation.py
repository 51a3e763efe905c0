"""Correlations among variables, or of each variable with some outcomes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.describe.per_patient import Patients, RowDesign
from covstats.describe.variables import Observed, described, read_variables
from covstats.engine.blocks import Array
from covstats.engine.pairwise_correlation import correlate, correlation_p
from covstats.errors import DataError, check_choice
from covstats.prose import phrase
from covstats.render import Column, Number, Row, Table
from covstats.render.withholding import complemented
from covstats.result import Exhibit, Method, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_PAIRS = 250_000


class _Score(NamedTuple):
    name: str
    label: str
    data: Array
    fewest: float


def correlations(formula: str, data: Any, *, method: str = "spearman") -> Correlations:
    """Correlate every pair of variables, on the rows that have both.

    An unordered category counts as one yes/no variable for each of its levels.

    Args:
        formula: the variables. With outcomes on its left, each is correlated with just those.
        data: the patients.
        method: "spearman" or "pearson".

    >>> cs.correlations("age + crp + urea", cohort)
    """
    check_choice("method", method, ("spearman", "pearson"))
    cohort = described(data)
    chosen = read_variables(formula, cohort)
    left = chosen.formula.outcome
    outcomes = [] if left is None else read_variables(str(left), cohort).variables
    design = RowDesign.of(cohort)
    if design.weights is not None:
        raise DataError("Correlations take no weights. Use cs.linear, which does.")
    patients, repeats = design.patients, design.patients.note
    if repeats and all(_is_steady(variable, patients) for variable in chosen.variables + outcomes):
        design = design.per_patient()
    else:
        patients = Patients(None, len(cohort))  # repeated measurements are correlated as rows
    unit = "patients" if design.patients.codes is None else "rows"
    scores = [
        score
        for variable in chosen.variables
        for score in _scores(patients.value(variable), design.patients)
    ]
    rows = columns = list(range(len(scores)))
    if outcomes:
        scores += [
            score
            for variable in outcomes
            for score in _scores(patients.value(variable), design.patients)
        ]
        columns = list(range(len(rows), len(scores)))
    if len(scores) < 2 or len(rows) * len(columns) > _MOST_PAIRS:
        raise DataError(
            f"Correlations need from 2 to 500 variables, not {len(scores):,}. With an outcome, as "
            "in 'death ~ .', there may be more."
        )
    r, n = correlate([score.data for score in scores], rows, columns, method == "spearman")
    title = f"{method.title()} correlation"
    text = f"{title} coefficients were computed from the {unit} with both values observed."
    names = [(score.name, score.label) for score in scores]
    fewest = np.array([score.fewest for score in scores])
    return Correlations(
        title,
        [names[i] for i in rows],
        [names[i] for i in columns],
        r,
        n,
        np.minimum(n, np.minimum.outer(fewest[rows], fewest[columns])),
        correlation_p(r, n) if design.is_simple else np.full_like(r, np.nan),
        (_pairs_note(n, unit), *repeats, *chosen.notes),
        cohort.record(cohort.sample("Correlations")) + Record((Method("description", text),)),
    )


def _is_steady(variable: Observed, patients: Patients) -> bool:
    if variable.yes_no:
        return patients.has_one_outcome(variable.data)
    return not patients.varies(variable.data, variable.values.missing)


def _scores(variable: Observed, patients: Patients) -> Iterator[_Score]:
    name, label, levels = variable.name, variable.label, variable.levels
    missing = variable.values.missing
    if variable.numeric:
        yield _Score(name, label, variable.data, patients.among(~missing))
        return
    sizes = np.array([patients.among(variable.data == code) for code in range(len(levels))])
    # The levels' indicators add up to one, so the others would give a rare one's correlation.
    fewest = complemented(np.where(sizes > 0, sizes, np.inf))

    def score(data: Array) -> Array:  # compact, since there may be hundreds of these
        return np.where(missing, np.float32(np.nan), data) if missing.any() else data

    if variable.yes_no or (variable.values.ordered and len(levels) > 2):
        yield _Score(name, label, score(variable.data), fewest.min(initial=np.inf))
        return
    for code, level in list(enumerate(levels))[len(levels) == 2 :]:
        yield _Score(
            name + level,
            f"{label}: {level}",
            score((variable.data == code).view("i1")),
            fewest[code],
        )


def _pairs_note(n: Array, unit: str) -> str:
    if n.min() == n.max():
        return phrase("Each is from {} {}.", n.max(), unit)
    return phrase("Each is from those with both values: from n = {} to n = {}.", n.min(), n.max())


@dataclass(frozen=True, eq=False, repr=False)
class Correlations(Result):
    """A matrix of coefficients, which `plot` draws as a heat map.

    >>> matrix = cs.correlations("age + crp + urea", cohort)
    """

    _title: str
    _rows: list[tuple[str, str]]  # names and labels
    _columns: list[tuple[str, str]]
    _r: Array
    _n: Array
    _fewest: Array
    _p: Array  # missing where the rows are not independent
    _notes: tuple[str, ...]
    _record: Record

    def tidy(self) -> pd.DataFrame:
        """One row for each pair: `variable`, `other`, `n`, `estimate` and `p_value`.

        >>> matrix.tidy()
        """
        wanted = np.ones(self._r.shape, bool)
        rows, columns = np.nonzero(np.triu(wanted, 1) if self._square else wanted)
        return pd.DataFrame(
            {
                "variable": [self._rows[i][0] for i in rows],
                "other": [self._columns[j][0] for j in columns],
                "n": self._n[rows, columns],
                "estimate": self._r[rows, columns],
                "p_value": self._p[rows, columns],
            }
        )

    def table(self) -> Table:
        rows, columns, r, fewest = self._shown()
        lines = [
            Row(
                [
                    label,
                    *(
                        Number(r[i, j], fewest=fewest[i, j])
                        for j in range(i + 1 if self._square else len(columns))
                    ),
                ]
            )
            for i, label in enumerate(rows)
        ]
        return Table(
            f"{self._title}s", list(map(Column, ["Variable", *columns])), lines, self._notes
        )

    def plot(self) -> Figure:
        from covstats.render.heat_map import heat_map

        return heat_map(
            *self._shown(),
            triangle=self._square,
            caption=f"{self._title}s",
            scale_label=self._title,
            notes=self._notes,
        ).resting_on(self._fewest.max())

    def record(self) -> Record:
        return self._record

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.plot())]

    @property
    def _square(self) -> bool:
        return self._rows == self._columns

    def _shown(self) -> tuple[list[str], list[str], Array, Array]:
        """Labels, coefficients and counts, without the row and column that only hold a diagonal."""
        rows, columns = ([label for _, label in side] for side in (self._rows, self._columns))
        if self._square:
            return rows[1:], columns[:-1], self._r[1:, :-1], self._fewest[1:, :-1]
        return rows, columns, self._r, self._fewest
