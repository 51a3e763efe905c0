"""The log-rank test between the groups of some curves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.core.parameters import Parameters, Significance, chi_squared
from covstats.curves.curve_groups import MAX_COMPARED, CurveGroups
from covstats.engine.blocks import Array
from covstats.engine.conditioning import independent
from covstats.engine.cox import PartialLikelihood
from covstats.engine.kaplan_meier import LogRank, log_rank, score_test
from covstats.engine.risk_sets import RiskSets
from covstats.errors import FitError
from covstats.prose import Passage, phrase
from covstats.render import Column, Count, Number, Row, Style, Table
from covstats.render.withholding import complemented
from covstats.result import Record, Summary


def obstacle(groups: CurveGroups) -> str | None:
    """Why the groups cannot be compared, if they cannot."""
    count, sampling = len(groups.names), groups.sampling
    if count < 2 or not groups.data.outcome.value.any():
        return "The log-rank test needs at least two groups and one event."
    if sampling.robust and count > MAX_COMPARED:
        return f"The robust log-rank test takes up to {MAX_COMPARED} groups, not {count}."
    if (sampling.cluster_count or np.inf) <= count:
        return f"The robust log-rank test needs more clusters than the {count} groups."
    return None


def name(groups: CurveGroups) -> str:
    return f"the {'robust ' if groups.sampling.robust else ''}log-rank test{groups.within}"


def logrank(groups: CurveGroups, record: Record) -> Summary:
    if problem := obstacle(groups):
        raise FitError(problem)
    data, sampling, count = groups.data, groups.sampling, len(groups.names)
    outcome, strata = data.outcome, data.strata.codes if data.design.strata else None
    rows = outcome.times, outcome.value, outcome.entry, strata, sampling.mass
    test = log_rank(RiskSets(*rows), groups.codes, count, sampling.mass)
    found = chi_squared(test.statistic, test.df)
    if sampling.robust:
        # The same scores, with the variance that a Cox model's residuals give them.
        indicators = np.equal.outer(np.arange(count), groups.codes).T
        scores = PartialLikelihood(indicators, *rows, efron=False).scores(np.zeros(count))
        found = _robust_test(test, sampling.spread(scores), groups)
    numbers = pd.DataFrame([found])

    weighted = sampling.weights is not None
    headers = [groups.title, "Events", *(["Weighted events"] if weighted else []), "Expected"]
    events, fewest = groups.count(outcome.value), complemented(groups.fewest())
    body = [
        Row(
            [
                label,
                Count(events[k], patients=groups.whose[k]),
                *([Number(test.observed[k], 1, fewest=fewest[k])] if weighted else []),
                Number(test.expected[k], 1, fewest=fewest[k]),
            ]
        )
        for k, label in enumerate(groups.labels)
    ]
    told = f"chi-squared {found.statistic:,.2f} on {found.df} df, {Style().p_text(found.p_value)}"
    notes = [phrase("By {}: {}.", name(groups), Passage(told, fewest.min())), *groups.notes()]
    table = Table(f"Log-rank test for {groups.event}", [Column(h) for h in headers], body, notes)
    return Summary(numbers, table, record)


def _robust_test(test: LogRank, variance: Array, groups: CurveGroups) -> Significance:
    scores = test.observed - test.expected
    if not groups.leverage:
        return chi_squared(*score_test(scores, variance))
    # A score is like the group's size times the distance of its mean from everyone's.
    sizes = 1 / groups.leverage.forms[0].diagonal()
    leverage = groups.leverage.combine(np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum())
    free = independent(variance, np.full(len(scores), max(variance.max(), 1e-3)))
    return (
        Parameters(scores, variance, leverage=replace(leverage, about_zero=True)).take(free).test()
    )
