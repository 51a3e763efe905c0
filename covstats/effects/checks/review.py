"""Every check that applies to a regression, as one result."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

import pandas as pd

from covstats.core.regression_model import RegressionModel
from covstats.effects.checks import assumptions, sufficiency
from covstats.effects.checks.verdicts import CHANCE, Check, Evidence, Verdict
from covstats.effects.hazard_checks import how_tested
from covstats.errors import CovstatsError
from covstats.prose import Passage, Text, in_sentence, listing, name_and_unit
from covstats.render import Cell, Column, Count, Number, PValue, Row, Style, Table
from covstats.render.withholding import resting
from covstats.result import Exhibit, Method, Record, Result

_HAZARDS = Check(
    "proportional hazards",
    "non-proportional hazards",
    "factor by which the hazard ratio changes from early to late follow-up",
    assumptions.proportional_hazards,
)
_MEANS = {  # for the methods
    "sparse data": " (events per parameter and per category)",
    "collinearity": " (variance inflation factors)",
    "influential observations": " (changes in the coefficients on deletion)",
    "non-linearity": " (Wald tests against restricted cubic splines)",
}
CHECKS = (
    Check("events per parameter", "sparse data", "", sufficiency.events_per_parameter, floor=True),
    Check("sparse cells", "sparse data", "", sufficiency.sparse_cells, floor=True),
    Check(
        "number of groups",
        "too few groups",
        "fewest behind a random effect",
        sufficiency.groups,
        floor=True,
    ),
    Check("missing data", "", "patients left out", sufficiency.missing_data),
    Check(
        "collinearity",
        "collinearity",
        "variance inflation factor",
        sufficiency.collinearity,
    ),
    Check(
        "influence",
        "influential observations",
        "largest change in a coefficient on leaving out one observation, in standard errors",
        sufficiency.influence,
    ),
    Check("linearity", "non-linearity", "", assumptions.linearity),
    Check(
        "confounding by group",
        "confounding by group",
        "change in a coefficient on adding its groups' means, in standard errors",
        assumptions.between_and_within,
    ),
    Check(
        "overdispersion",
        "overdispersion",
        "Pearson's χ² per degree of freedom",
        assumptions.dispersion,
    ),
    _HAZARDS,
    Check(
        "proportional odds",
        "non-proportional odds",
        "largest factor by which the odds ratio differs between cuts of the outcome",
        assumptions.proportional_odds,
    ),
)
_DETECTABLE = 0.05
_RULE = (
    f"A value beyond its limit raises concern if P is under {CHANCE} divided by the number of "
    "terms tested, and is otherwise inconclusive. One within its limit is a small departure if P "
    f"is under {_DETECTABLE}."
)
_IN_A_PAPER = {"pass": "No concern", "fail": "Concern"}


def checks(model: RegressionModel) -> Checks:
    found = ((check, _run(check, model)) for check in CHECKS)
    return Checks(model, {check: evidence for check, evidence in found if evidence})


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Result):
    """Each check's evidence, its verdict, and a remedy if it fails.

    >>> checks = fit.checks()
    """

    model: RegressionModel
    found: dict[Check, list[Evidence]]

    def tidy(self) -> pd.DataFrame:
        rows = [
            (check.name, one.term, one.value, one.limit, one.p_value, one.verdict, one.remedy)
            for check, evidence in self.found.items()
            for one in evidence
        ]
        columns = ["check", "term", "value", "limit", "p_value", "verdict", "remedy"]
        return pd.DataFrame(rows, columns=columns)

    def failures(self) -> list[str]:
        """A line for each failure, with its remedy.

        >>> checks.failures()
        """
        return [self._remark(check, one) for check, one in self._shown() if one.verdict == "fail"]

    def having(self, verdict: Verdict) -> list[str]:
        """The checks with this verdict and their terms, as in "linearity (age)"."""
        found = []
        for check, evidence in self.found.items():
            if own := [one for one in evidence if one.verdict == verdict]:
                labels = (name_and_unit(self._label(one))[0] for one in own if one.term)
                terms = listing(map(in_sentence, labels))
                found.append(f"{check.name} ({terms})" if terms else check.name)
        return found

    def small_departures(self, style: Style, of_hazards: bool = True) -> list[str]:
        """Those that are detected but pass, as in "non-linearity in age (P = 0.01)"."""
        found = []
        for check, evidence in self.found.items():
            own = [
                f"{in_sentence(name_and_unit(self._label(one))[0])} ({style.p_text(one.p_value)})"
                for one in evidence
                if _is_small(one) and not style.hides(self._fewest(one))
            ]
            if own and (of_hazards or check != _HAZARDS):
                found.append(f"{check.concern}{' in ' if evidence[0].term else ''}{listing(own)}")
        return found

    def cleared(self) -> list[str]:
        """What was looked for and not found."""
        raised = {
            check.concern
            for check, evidence in self.found.items()
            if any(one.verdict != "pass" or _is_small(one) for one in evidence)
        }
        concerns = (check.concern for check in self.found if check.concern not in {"", *raised})
        return list(dict.fromkeys(concerns))

    def table(self) -> Table:
        return self._table(with_remedies=True)

    def _table(self, with_remedies: bool) -> Table:
        shown, model = list(self._shown()), self.model
        columns = [*map(Column, ["Check", "Term", "Value", "Limit", "P value", "Finding"])]
        floors = listing(check.name for check in self._made() if check.floor)
        notes = [
            model.sample_note,
            "Each check shows the terms that raised concern, or else its worst term. Limits are "
            + (f"minima for {floors}, and otherwise maxima." if floors else "maxima."),
        ]
        if not all(math.isnan(one.p_value) for _, one in shown):
            notes.append(_RULE)
        if model.family.firth:
            notes.append("Few events and sparse cells pass, as Firth's penalty allows for them.")
        if with_remedies:
            notes += (self._remark(check, one) for check, one in shown if one.remedy)
        rows = [
            Row(["" if k else self._described(check), *self._cells(one)])
            for check, own in itertools.groupby(shown, lambda pair: pair[0])
            for k, (_, one) in enumerate(own)
        ]
        title = f"Checks of the model for {model.outcome}"
        return Table(title, columns, rows, notes, fewest=model.support.overall)

    def record(self) -> Record:
        made = [*self._made()]
        # The test's own sentence, so that a report which also shows the test says it once.
        texts = [how_tested(self.model, "km")] if _HAZARDS in made else []
        others = (check.concern for check in made if check.concern and check != _HAZARDS)
        if concerns := listing(x + _MEANS.get(x, "") for x in dict.fromkeys(others)):
            texts.append(f"We {'also ' if texts else ''}checked the model for {concerns}.")
        return self.model.telling(*(Method("diagnostics", text) for text in texts))

    def exhibits(self) -> list[Exhibit]:
        """Remedies are code, for the analyst and not for a paper's reader."""
        return [Exhibit(self._table(with_remedies=False), ("diagnostics",), supplementary=True)]

    def _made(self) -> Iterator[Check]:
        return (c for c, own in self.found.items() if any(e.verdict != "not checked" for e in own))

    def _shown(self) -> Iterator[tuple[Check, Evidence]]:
        """Each check's failures, or without any its worst term."""
        for check, evidence in self.found.items():
            sign, order = 1 if check.floor else -1, get_args(Verdict).index
            worst = min(evidence, key=lambda one: (order(one.verdict), sign * one.value))
            for one in [one for one in evidence if one.verdict == "fail"] or [worst]:
                yield check, one

    def _label(self, one: Evidence) -> str:
        return next((term.label for term in self.model.design.terms if term.name == one.term), "")

    def _remark(self, check: Check, one: Evidence) -> str:
        term = one.term and f" for {self._label(one)}"
        outcome = "failed" if one.verdict == "fail" else "was not made"
        # A remedy may say that a count is zero, and an error may quote counts and values.
        remedy = Passage(f" {one.remedy}", self._fewest(one) if one.verdict == "fail" else 0, "")
        return Text(f"The check of {check.name}{term} {outcome}.", remedy)

    def _fewest(self, one: Evidence) -> float:
        support = self.model.support
        return support.of_terms(self.model.design).get(one.term, support.overall)

    def _described(self, check: Check) -> str:
        measure = next((e.measure for e in self.found[check] if e.measure), check.measure)
        return check.name.capitalize() + (measure and f": {measure}")

    def _cells(self, one: Evidence) -> list[Cell]:
        is_share = isinstance(one.cell, Count) and one.cell.of is not None
        decimals = 0 if is_share or one.limit % 1 == 0 else 2
        value = one.cell or ("" if math.isnan(one.value) else Number(one.value))
        limit = "" if math.isnan(one.limit) else Number(one.limit, decimals, percent=is_share)
        finding = _IN_A_PAPER.get(one.verdict, one.verdict.capitalize())
        return [
            self._label(one),
            value and resting(value, self._fewest(one)),
            limit,
            "" if math.isnan(one.p_value) else PValue(one.p_value, self._fewest(one)),
            "Small departure" if _is_small(one) else finding,
        ]


def _is_small(one: Evidence) -> bool:
    """In a paper, a bare "pass" beside a small P value would mislead."""
    return one.verdict == "pass" and one.p_value < _DETECTABLE


def _run(check: Check, model: RegressionModel) -> list[Evidence]:
    """A check that cannot be made says why, and the others go on."""
    try:
        found = list(check.find(model))
    except CovstatsError as error:
        return [Evidence("not checked", remedy=str(error))]
    return [e if e.verdict in ("fail", "not checked") else replace(e, remedy="") for e in found]
