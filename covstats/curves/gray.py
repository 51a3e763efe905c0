"""Gray's test that groups have the same cumulative incidence of a cause."""

import numpy as np

from covstats.core.measure import table_of_tests
from covstats.core.parameters import chi_squared, tidy_tests
from covstats.curves.curve_groups import MAX_COMPARED, CurveGroups, Members, positions
from covstats.engine.aalen_johansen import gray_scores
from covstats.engine.kaplan_meier import score_test
from covstats.errors import FitError
from covstats.formula.causes import cause_label
from covstats.result import Record, Summary


def obstacle(groups: CurveGroups) -> str | None:
    """Why the groups cannot be compared, if they cannot."""
    if not 2 <= len(groups.names) <= MAX_COMPARED:
        return f"Gray's test compares 2 to {MAX_COMPARED} groups, not {len(groups.names)}."
    if groups.sampling.robust:
        return "Gray's test needs independent, unweighted patients. Use cs.fine_gray."
    if groups.data.outcome.entry is not None:
        return "Gray's test needs all patients to be followed from time 0. Use cs.cox for a cause."
    return None


def name(groups: CurveGroups) -> str:
    return f"Gray's test{groups.within}"


def gray(groups: CurveGroups, record: Record) -> Summary:
    if problem := obstacle(groups):
        raise FitError(problem)
    outcome, count = groups.data.outcome, len(groups.names)
    codes = range(1, len(outcome.levels))
    scores, variances = np.zeros((len(codes), count)), np.zeros((len(codes), count, count))
    everyone = groups.everyone
    for stratum in positions(groups.data.strata.codes):
        present = np.unique(groups.codes[stratum])
        members = [everyone.take(stratum[rows]) for rows in positions(groups.codes[stratum])]
        for k, incidences in enumerate(zip(*map(Members.incidences, members), strict=True)):
            score, variance = gray_scores(incidences)
            scores[k, present] += score
            variances[k][np.ix_(present, present)] += variance
    tests = [chi_squared(*found) for found in map(score_test, scores, variances)]

    numbers = tidy_tests(outcome.levels[1:], tests)
    labels = [cause_label(outcome, code) for code in codes]
    title = f"Gray's tests of cumulative incidence{groups.by}{groups.within}"
    table = table_of_tests(
        title,
        labels,
        tests,
        [groups.fewest(outcome.value == code).min() for code in codes],
        groups.notes(),
    )
    return Summary(numbers.rename(columns={"term": "cause"}), table, record)
