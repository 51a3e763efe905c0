"""A Cox model for each transition."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.api.fluent import Fit
from covstats.api.regression_verbs import as_regression
from covstats.api.survival_regressions import cox
from covstats.cohort import Cohort, as_cohort
from covstats.cohort.episodes import first_instant, in_episodes
from covstats.core.measure import HAZARD_RATIO, exponentiated, forest
from covstats.core.model import checked_times
from covstats.core.regression_model import RegressionModel
from covstats.errors import DataError, FitError, FormulaError, OptionError, examples
from covstats.families.cox import Ties
from covstats.formula import parse_formula, sides
from covstats.prose import counted, in_sentence, joined, listing, phrase
from covstats.render import Row, Style, Table
from covstats.render.withholding import resting
from covstats.result import Method, Record, Summary
from covstats.states import state_predictions
from covstats.states.paths import Paths

Transition = tuple[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class TransitionModels(Summary):
    """A Cox model for each transition. `fits` holds them, by their two states.

    >>> transitions = states.cox("age + sex")
    """

    # By the states from and to, an ordinary Cox fit with all its verbs.
    fits: Mapping[Transition, Fit] = field(kw_only=True)
    _paths: Paths = field(kw_only=True)

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        """Each transition's coefficients.

        Args:
            exponentiate: give hazard ratios.

        >>> transitions.tidy(exponentiate=True)
        """
        return exponentiated(super().tidy(), "hazard ratio") if exponentiate else super().tidy()

    def predict(
        self, data: Any, times: Sequence[float], *, state: str | None = None, since: float = 0
    ) -> Summary:
        """Each row's probability of each state. Its `.plot()` stacks them.

        Args:
            data: the patients.
            times: when the probabilities are given.
            state, since: where the patients are, and when, if not in the first state at the start.

        >>> transitions.predict(pd.DataFrame({"age": [50, 80], "sex": "Male"}), [7, 28])
        """
        models = [as_regression(fit.model, "predict()") for fit in self.fits.values()]
        asked = as_cohort(data), checked_times(times), state or self._paths.states[0], since
        return state_predictions.predict(models, self._paths, *asked, self.history)


def fit(
    paths: Paths,
    predictors: str | Mapping[Transition, str],
    ties: Ties,
    confidence: float,
    imputations: int | None,
    record: Record,
) -> TransitionModels:
    named = [(paths.states[j], paths.states[k]) for j, k in paths.transitions]
    given = predictors if isinstance(predictors, Mapping) else dict.fromkeys(named, predictors)
    if unknown := [pair for pair in given if pair not in named]:
        raise OptionError(
            f"Nobody moves {unknown[0]!r}. The transitions are {examples(named, 20)}."
        )
    if not all(isinstance(text, str) and sides(text)[0] is None for text in given.values()):
        raise FormulaError('Give only the predictors, as in cox("age + sex").')
    fits = {}
    for pair, (origin, target) in zip(named, paths.transitions, strict=True):
        formula = parse_formula(given.get(pair, "1"), paths.rows, paths.apart, random=True)
        paths.refuse_future(formula, pair[0])
        cohort, outcome = _at_risk(paths, origin, target)
        spec = cox(f"{outcome} ~ {formula}", ties=ties, confidence=confidence)
        if imputations is not None:
            imputed = spec.impute_multiple(imputations)  # which checks the number
            if any(cohort.values(x).missing.any() for x in formula.columns):
                spec = imputed
        try:
            fits[pair] = spec.fit(cohort)
        except (DataError, FitError) as error:
            raise type(error)(f"For the move from {pair[0]} to {pair[1]}: {error}") from None
    models = {pair: as_regression(fit.model, "cox()") for pair, fit in fits.items()}
    shown = {pair: model for pair, model in models.items() if model.design.terms}
    if not shown:
        raise FormulaError('Name some predictors, as in cox("age + sex").')
    tidy = {pair: model.tidy() for pair, model in shown.items()}
    numbers = pd.concat(tidy, names=["from_state", "to_state"]).reset_index([0, 1])
    table = _table(shown)

    def says(style: Style) -> str:
        told = (
            phrase("{} from {} to {}", counted(model.events or 0, "move"), *pair)
            for pair, model in shown.items()
        )
        return phrase("the Cox models of the transitions were fitted to {}", listing(told))

    return TransitionModels(
        numbers.reset_index(drop=True),
        table,
        record + _methods(models, ties),
        ("adjusted_estimates", "events"),
        lambda: forest(table, [HAZARD_RATIO]),
        says,
        fits=fits,
        _paths=paths,
    )


def _at_risk(paths: Paths, origin: int, target: int) -> tuple[Cohort, str]:
    """A row for each stay in the state of origin, and their outcome. Other moves censor."""
    stays, names = paths.stays, paths.states
    own = np.flatnonzero(stays.origin == origin)
    own = own[np.argsort(stays.row[own], kind="stable")]
    # Moves at time 0 come just after it, so that their stays have a length.
    times = np.append(stays.times.clip(first_instant(stays.times)), 0)
    entries = np.where(stays.first & (stays.times[stays.entry] == 0), -1, stays.entry)[own]
    columns = {
        "(start)": times[entries],
        "(stop)": times[stays.exit[own]],
        "(move)": stays.target[own] == target,
    }
    kept = np.bincount(stays.row[own], minlength=len(paths.rows)) > 0
    lost = paths.rows.losing({f"Not seen in the state {names[origin]}": ~kept})
    cohort = paths.rows if kept.all() else paths.rows.take(kept, *lost)
    cohort = in_episodes(cohort, (np.cumsum(kept) - 1)[stays.row[own]], columns)
    labels = {"(stop)": paths.clock, "(move)": f"Move from {names[origin]} to {names[target]}"}
    late = "`(start)`, " if columns["(start)"].any() else ""
    return cohort.labelled(labels), f"Surv({late}`(stop)`, `(move)`)"


def _table(models: Mapping[Transition, RegressionModel]) -> Table:
    rows, notes = [], []
    for (origin, target), model in models.items():
        own = model.table(crude=False)
        rows.append(Row([f"{origin} to {target}"], heading=True))
        for row in own.rows:
            cells = [row.cells[0], *(resting(x, own.fewest) if x else x for x in row.cells[1:])]
            rows.append(replace(row, cells=cells, indent=row.indent + 1, heading=False))
        told = joined(" ", [model.size("moves") + ".", *model.notes, *model.cautions])
        notes.append(phrase("{} to {}: {}", origin, target, told))
    opening = "Cox regression of each transition, among those in its state of origin."
    keys = (
        n for m in models.values() for n in m.footnotes()[1:] if n not in (*m.notes, *m.cautions)
    )
    title = "Hazard ratios for each transition"
    return Table(title, own.columns, rows, [opening, *notes, *dict.fromkeys(keys)])


def _methods(models: Mapping[Transition, RegressionModel], ties: Ties) -> Record:
    by_terms: dict[str, list[str]] = {}
    for (origin, target), model in models.items():
        terms = listing(in_sentence(term.label) for term in model.design.terms) or "no predictor"
        if strata := listing(in_sentence(variable.label) for variable in model.design.strata):
            terms += f", with stratification by {strata}"
        by_terms.setdefault(terms, []).append(f"from {origin} to {target}")
    each = (f"{terms} for moves {listing(own)}" for terms, own in by_terms.items())
    included = "; ".join(each) if len(by_terms) > 1 else next(iter(by_terms))
    text = (
        "The hazard of each transition was modelled by a separate Cox regression on time since the "
        f"start of follow-up, with {ties.title()}'s method for tied times. The models included "
        f"{included}."
    )
    told = {"missing_data", "weights", "clusters", "inference"}
    facts = (f for model in models.values() for f in model.record().facts if f.topics & told)
    return Record((Method("model", text), *dict.fromkeys(facts)))
