"""What stays out of a model file, besides the rows, which no kind lists among its fields."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.history import Criterion, sentences
from covstats.cohort.operations import Change, Definition
from covstats.engine.frailty import Frailties
from covstats.errors import CovstatsError, FileError
from covstats.formula import Design, Name, columns_in, parse
from covstats.formula.syntax import Call
from covstats.learners.training import Trained
from covstats.models.base.fit import Fit
from covstats.models.base.provenance import inputs, steps_behind
from covstats.models.base.specification import Specification
from covstats.models.regressions.conditional_logistic import ConditionalLogistic
from covstats.models.saving.soundness import parts_of
from covstats.result import Method, Record
from covstats.steps.imputation import Imputer
from covstats.steps.transformation import Transformer

_ROW_HOLDERS = ("support_vectors_", "_fit_X")


class Censor:
    """Given any part of one fit, returns what may be written of it, or refuses."""

    def __init__(self, fit: Fit, keep_rows: bool) -> None:
        self.fit, self.keep_rows, self.cohorts = fit, keep_rows, fit.fitted_to
        self.needed = set(fit.columns)
        self.retold = dict(pair for cohort in self.cohorts for pair in self._retold(cohort))

    def __call__(self, value: Any) -> Any:
        match value:
            case Call() if value.own:
                raise FileError(
                    f"The model calls your function {value.function}(), and a model file holds no "
                    f"code. Make it a column first, as in cohort.derive(name={str(value)!r}), and "
                    "fit the model to that."
                )
            case Trained() if value.learner.keeps_rows or _holds_rows(value.learner.estimator):
                self._check_consent(f"A model by {value.learner.title} may keep patients' rows")
            case Design():
                return self._design(value)
            case Frailties():  # the "sites" may be patients, and predictions do not use them
                return replace(value, effects=np.empty(0), errors=np.empty(0))
            case Imputer(forest=None):
                kept = [j for j, column in enumerate(value.columns) if column.name in self.needed]
                columns = tuple(value.columns[j] for j in kept)
                return replace(
                    value, columns=columns, typical=tuple(value.typical[j] for j in kept)
                )
            case Transformer():
                curves = tuple(c for c in value.curves if c.column.name in self.needed)
                return replace(value, curves=curves)
            case Specification() if self.cohorts and "." in columns_in(parse(value.formula)):
                with contextlib.suppress(CovstatsError):  # `. - name` names a column to no purpose
                    spelt = str(value.parse(self.cohorts[-1]))
                    parse(spelt)  # it may now be too long
                    return replace(value, formula=spelt)
            case Record():
                methods = (self.retold.get(method, method) for method in value.methods)
                return replace(value, methods=tuple(filter(None, methods)))
        return value

    def _design(self, design: Design) -> Design:
        if isinstance(self.fit.specification, ConditionalLogistic):  # its sets predict nothing
            design = replace(design, strata=tuple(replace(v, levels=()) for v in design.strata))
        ids = {cohort.id for cohort in self.cohorts}
        for variable in (*design.variables, *design.strata):
            named = variable.levels and ids.intersection(columns_in(variable.expression))
            if named or len(variable.levels) > max(20, self.fit.n / 3):
                self._check_consent(f"The levels of {variable.name} single out patients")
        return design

    def _check_consent(self, reason: str) -> None:
        if not self.keep_rows:
            raise FileError(
                f"{reason}, so its file would be patient data. To save it all the same, write "
                "fit.save(path, keep_rows=True)."
            )

    def _retold(self, cohort: Cohort) -> Iterator[tuple[Method, Method | None]]:
        """The sentences on columns that the analysis never met, each with what is left of it."""
        criteria = [step for step in cohort.history if isinstance(step, Criterion)]
        options = ("weights", "frequencies", "cluster", "frailty")
        used = {*self.needed, *columns_in(self.fit.formula.outcome or Name(""))}
        used.update(name for step in criteria for name in inputs(step.condition))
        used.update(getattr(self.fit.specification, option, None) or "" for option in options)
        behind = steps_behind(cohort, used)
        changes = (step for step in cohort.history if isinstance(step, Change))
        yield from ((change, None) for change in changes if change not in behind)
        definitions = [step for step in cohort.history if isinstance(step, Definition)]
        rest = sentences([step for step in definitions if step in behind], cohort.labels)
        yield from itertools.zip_longest(sentences(definitions, cohort.labels), rest)


def _holds_rows(estimator: Any) -> bool:
    """Whether it has, say, a support vector machine among its parts, whatever its learner says."""
    return any(
        name in getattr(p, "__dict__", ()) for p in parts_of(estimator) for name in _ROW_HOLDERS
    )
