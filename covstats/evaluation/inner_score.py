"""The score by which candidates are compared inside a fit."""

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.concordance import concordance
from covstats.engine.risk_sets import RiskSets
from covstats.engine.roc import auc, roc
from covstats.errors import FitError
from covstats.formula import Formula, Outcome, read_outcome


def outcome_in(formula: Formula, cohort: Cohort) -> Outcome:
    assert formula.outcome is not None  # every specification refuses a formula without one
    return read_outcome(formula.outcome, cohort)


def discrimination(
    outcome: Outcome, score: Array, strata: Array | None = None, weights: Array | None = None
) -> float:
    """The AUC, or Harrell's C for a survival outcome."""
    if not outcome.can_be_ranked:
        raise FitError("An inner fold lacks one of the outcomes. Use fewer folds.")
    if outcome.time is None:
        return (
            auc(outcome.value, score) if weights is None else roc(outcome.value, score, weights).auc
        )
    outcome.check_exact("A C-index")
    sets = RiskSets(outcome.time, outcome.value, outcome.entry, strata, weights)
    return concordance(score, sets, weights).estimate
