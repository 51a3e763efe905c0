"""Each variable against an outcome, with p-values adjusted for the number of tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.describe.choices import FOR_CATEGORIES, general_tests
from covstats.describe.per_patient import RowDesign
from covstats.describe.variables import Observed, described, read_variables, rows_with
from covstats.describe.wording import loss_notes, tests_used
from covstats.engine import contingency, group_tests
from covstats.engine.blocks import Array, share_out
from covstats.engine.multiplicity import ADJUSTMENTS, adjusted
from covstats.errors import (
    DataError,
    FormulaError,
    check_choice,
    check_count,
    check_seed,
    check_share,
)
from covstats.formula import is_call, read_outcome
from covstats.prose import in_sentence, phrase
from covstats.render import Cell, Column, Count, Number, PValue, Row, Table
from covstats.render.withholding import resting
from covstats.result import Exhibit, Method, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_DIRECTIONS = {1: "Higher", -1: "Lower"}
_MOST_BARS = 40


class _Finding(NamedTuple):
    variable: str
    label: str
    level: str
    n: int
    missing_share: float
    test: str
    measure: str
    effect: float
    direction: int
    statistic: float
    p_value: float
    fewest: int  # the smallest count that the effect and its test rest on


def screen(
    formula: str,
    data: Any,
    *,
    test: str | Sequence[str] = (),
    adjust: str = "holm",
    seed: int = 1,
) -> Screening:
    """Test each variable against a yes/no outcome.

    Args:
        formula: the outcome and the variables.
        data: the patients.
        test: "rank-sum" or "t" for numbers, and "chi-squared" or "fisher" for categories. By
            default the first of each, and Fisher's where counts are sparse.
        adjust: "holm", "bonferroni", "fdr" or "none".
        seed: for sparse tables that are too large for an exact test.

    >>> cs.screen("death ~ . - days - status", cohort)
    """
    tests = general_tests(test)
    check_choice("adjust", adjust, [*ADJUSTMENTS, "none"])
    check_seed(seed)
    exact = "fisher" in tests if tests & set(FOR_CATEGORIES) else None

    cohort = described(data)
    chosen = read_variables(formula, cohort)
    left = chosen.formula.outcome
    if left is None or is_call(left, "Surv"):
        raise FormulaError(
            "Screening needs a yes/no outcome, as in 'death ~ age + crp'. To allow for follow-up "
            "time, use cs.cox(...).fit(data).table(crude=True)."
        )
    outcome = read_outcome(left, cohort)
    rows, lost = rows_with(cohort, (outcome.label, outcome.missing))
    event = outcome.value[rows].astype(np.intp)
    if event.min() == event.max():
        raise DataError(f"{outcome.label} is the same in every row, so nothing can be compared.")

    design = RowDesign.of(cohort, rows)
    patients, per_patient = design.patients, design.per_patient()
    ever, one_outcome = patients.highest(event), patients.has_one_outcome(event)

    def compare(variable: Observed) -> _Finding:
        variable = variable.take(rows)
        each, own, outcomes = patients.value(variable), per_patient, ever
        if one_outcome and not patients.varies(variable.data, variable.values.missing):
            variable = each
        else:
            own, outcomes = design, event
        if variable.numeric:
            finding = _number(variable, outcomes, own, "t" in tests)
        else:
            finding = _category(variable, outcomes, own, exact, seed)
        if variable is each:
            return finding
        seen = ~each.values.missing
        fewest = min(finding.fewest, *np.bincount(ever[seen], minlength=2))
        if not variable.numeric:  # the finding's cells are of rows
            cells = np.where(variable.values.missing, -1, 2 * variable.data.astype(np.intp) + event)
            fewest = min(
                [fewest, *(patients.among(cells == k) for k in np.unique(cells[cells >= 0]))]
            )
        return finding._replace(n=int(seen.sum()), missing_share=1 - seen.mean(), fewest=fewest)

    found = pd.DataFrame(share_out(compare, chosen.variables, len(cohort)))
    found["p_adjusted"] = adjusted(found["p_value"].to_numpy(), adjust)
    found = found.iloc[np.lexsort((-found["statistic"], found["p_value"]))]

    named = tests_used(found["test"])
    how = f"adjusted by {ADJUSTMENTS[adjust]}" if adjust in ADJUSTMENTS else "not adjusted"
    text = (
        f"Candidate variables ({len(found):,}) were compared between patients with and without "
        f"{in_sentence(outcome.label)}, on observed values{named and ', by ' + named}. "
        f"P values were {how}."
    )
    sample = cohort.sample(
        f"Screening for {in_sentence(outcome.label)}",
        *lost,
        events=int((ever if one_outcome else event).sum()),
    )
    return Screening(
        outcome.label,
        patients.count,
        adjust in ADJUSTMENTS,
        found.drop(columns="statistic").reset_index(drop=True),
        (text, *patients.note, *loss_notes(lost), *chosen.notes),
        cohort.record(sample) + Record((Method("description", text),)),
    )


def _number(variable: Observed, event: Array, design: RowDesign, means: bool) -> _Finding:
    seen = ~variable.values.missing
    x, outcomes = variable.data[seen], event[seen]
    weights = None if design.weights is None else design.weights[seen]
    if means:
        by_group = group_tests.moments(x, outcomes, 2, weights)
        test, measure = group_tests.welch_test(by_group), "Standardised difference"
        gap = by_group.mean[1] - by_group.mean[0]
        effect = np.copysign(group_tests.standardised_difference(by_group), gap)
    else:
        test, mean_ranks = group_tests.rank_test(x, outcomes, 2)
        if weights is not None:
            ranks = group_tests.midranks(x, weights)[0] / weights.sum()
            mean_ranks = group_tests.moments(ranks, outcomes, 2, weights).mean
        measure, effect = "Rank-biserial r", 2 * (mean_ranks[1] - mean_ranks[0])
    if not design.is_simple:
        test = design.test(variable, event, ranks=not means)
    return _finding(variable, np.bincount(outcomes, minlength=2), test, measure, effect, effect)


def _category(
    variable: Observed, event: Array, design: RowDesign, exact: bool | None, seed: int
) -> _Finding:
    layout = (variable.data, len(variable.levels), event, 2)
    counts = table = contingency.tabulate(*layout)
    if design.is_simple:
        test = pearson = contingency.independence_test(counts, exact, seed)
    else:
        table = contingency.tabulate(*layout, design.weights)
        test = design.test(variable, event, ranks=False)
        pearson = contingency.independence_test(table, False, seed)
    if len(table) != 2:
        effect = np.sqrt(pearson.statistic / (table.sum() or 1))
        return _finding(variable, counts, test, "Cramér's V", effect, 0)
    agree, disagree = table[0, 0] * table[1, 1], table[0, 1] * table[1, 0]
    ratio = agree / disagree if disagree else np.inf
    return _finding(variable, counts, test, "Odds ratio", ratio, agree - disagree)


def _finding(
    variable: Observed,
    counts: Array,
    test: group_tests.Comparison,
    measure: str,
    effect: float,
    lean: float,
) -> _Finding:
    level = variable.levels[1] if len(variable.levels) == 2 and not variable.yes_no else ""
    effect, direction = (effect, int(np.sign(lean))) if test.name else (np.nan, 0)
    n = int(counts.sum())
    missing = (len(variable.data) - n) / len(variable.data)
    return _Finding(
        variable.name, variable.label, level, n, missing, test.name, measure, effect, direction,
        test.statistic, test.p_value, counts.min(initial=n),
    )  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Screening(Result):
    """Variables in order of their evidence against one outcome, the strongest first.

    >>> ranking = cs.screen("death ~ age + sex + crp + urea", cohort)
    """

    outcome: str
    n: int
    _adjusted: bool
    _found: pd.DataFrame
    _notes: tuple[str, ...]
    _record: Record

    def tidy(self) -> pd.DataFrame:
        """One row a variable. `direction` is 1 where it is higher or commoner with the outcome.

        >>> ranking.tidy()
        """
        return self._found.drop(columns="fewest")

    def top(self, count: int = 10, *, p: float = 0.05, missing: float | None = None) -> list[str]:
        """The names of the leading variables.

        Args:
            count: the most to give.
            p, missing: the limits of their adjusted P value, and of their share of missing values.

        >>> ranking.top(3, missing=0.1)
        """
        check_share("p", p)
        check_count("count", count, 1, 1_000_000)
        found = self._found[self._found["p_adjusted"] < p]
        if missing is not None:
            check_share("missing", missing)
            found = found[found["missing_share"] < missing]
        return list(found["variable"][:count])

    def table(self) -> Table:
        headers = ["Variable", "Missing", "With the outcome", "Measure", "Effect", "P value"]
        if self._adjusted:
            headers.append("Adjusted P value")
        rows = []
        for label, row in zip(self._labels(), self._found.to_dict("records"), strict=True):
            cells: list[Cell] = [
                label,
                Count(self.n - row["n"], self.n),
                resting(_DIRECTIONS.get(row["direction"], ""), row["fewest"]),
                row["measure"],
                Number(row["effect"], fewest=row["fewest"]),
                PValue(row["p_value"], fewest=row["fewest"]),
                PValue(row["p_adjusted"], fewest=row["fewest"]),
            ]
            rows.append(Row(cells[: len(headers)]))
        title = phrase(
            "Association of each variable with {} (n = {})", in_sentence(self.outcome), self.n
        )
        return Table(title, [Column(header) for header in headers], rows, self._notes)

    def plot(self) -> Figure:
        """Signed log p: bars to the right are higher with the outcome, those to the left lower.

        >>> ranking.plot()
        """
        from covstats.render.bars import signed_p_plot

        tested = self._found.dropna(subset="p_value")
        shown = tested[:_MOST_BARS]
        notes = [self._notes[0]]
        if len(tested) > len(shown):
            notes.append(f"The {len(shown)} strongest of {len(tested):,} variables are shown.")
        return signed_p_plot(
            self._labels()[: len(shown)],
            shown["p_adjusted"].to_numpy(),
            shown["direction"].to_numpy(),
            shown["fewest"].to_numpy(),
            caption=f"Strength and direction of association with {in_sentence(self.outcome)}",
            quantity="adjusted P" if self._adjusted else "P",
            notes=notes,
        ).resting_on(self._record.fewest)

    def record(self) -> Record:
        return self._record

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.table()), Exhibit(self.plot())]

    def _labels(self) -> list[str]:
        pairs = zip(self._found["label"], self._found["level"], strict=True)
        return [f"{label}: {level}" if level else label for label, level in pairs]
