"""Columns, such as a severity score, among the models of a comparison."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from covstats.cohort import Cohort
from covstats.core.analysis import RISKS, Analysis
from covstats.core.regression import Regression
from covstats.errors import DataError, OptionError
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.scores import beside_outcome, read_score
from covstats.families.cox import Cox
from covstats.families.glm import Logistic
from covstats.formula import Columns, Name, Node, sides
from covstats.formula.syntax import Call


def with_scores(cohort: Cohort, scores: Mapping[str, str]) -> Cohort:
    """Every model is judged on the patients who have every score."""
    for name, text in scores.items():
        lacking = str(Call("is_na", (_node(text, cohort),)))
        if cohort.values(lacking).logicals().any():
            cohort = cohort.exclude(lacking, f"No value of {name}")
    return cohort


def beside(name: str, text: str, model: ScoredCohort, threshold: float | None) -> ScoredCohort:
    """The score as it stands, on the rows and outcomes on which a model was judged."""
    p = model.predictions
    if not p.has_events:
        raise OptionError("A column can be compared only with models of an event's risk.")
    score = read_score(_node(text, model.cohort), model.cohort)[model.rows]
    if np.isnan(score).any():
        raise DataError(f"The model reads some values of {text} as missing. Exclude those rows.")
    own = beside_outcome(p.outcome, score, p.horizon, threshold)
    # A threshold on risk says nothing of a score in points.
    cut = own.threshold if own.is_risk else None
    found = replace(p, score=score, is_risk=own.is_risk, threshold=cut, log_hazard=None)
    return replace(
        model,
        model=name,
        is_column=True,
        predictions=found,
        fitted_to=(),
        own_threshold=False,
        chosen_threshold=threshold is not None,
    )


def as_analysis(text: str, cohort: Cohort, other: Analysis) -> Analysis:
    """A regression on the score alone, which gives it risks in each resample."""
    if other.kind not in RISKS:
        raise OptionError(
            f"Give the score a model of the same family, with only {text} as its predictor."
        )
    node = _node(text, cohort)
    term = node if isinstance(node, Name) else Call("I", (node,))
    family = Cox() if other.kind == "survival" else Logistic()
    return Regression(f"{sides(other.formula)[0]} ~ {term}", family, study=other.study)


def _node(text: str, cohort: Cohort) -> Node:
    return Name(text) if text in cohort.columns else Columns(cohort.columns).parse(text)
