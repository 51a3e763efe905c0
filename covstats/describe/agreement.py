"""Agreement between raters or methods, each of which is a column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort import Cohort
from covstats.describe.simple_sample import SimpleSample, from_pingouin
from covstats.describe.variables import MOST_LEVELS, Observed, described, listed
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.errors import DataError, FormulaError, OptionError, check_choice, check_share
from covstats.extras import library
from covstats.formula import Values, label_of, learn
from covstats.formula.expression import evaluate
from covstats.formula.values import YES_NO
from covstats.prose import in_sentence, listing, percent, phrase
from covstats.quiet import silenced
from covstats.render import Column, Estimate, Number, Row, Style, Table
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_RATERS = 100
_LIMITS = ["estimate", "conf_low", "conf_high"]
# In pingouin's order, which is that of Shrout and Fleiss.
_FORMS = ("One-way", "Two-way, absolute agreement", "Two-way, consistency")


def icc(formula: str, data: Any) -> Summary:
    """The six intraclass correlations of numeric ratings, with 95% intervals. R's `psych::ICC`.

    A report tells that for the absolute agreement of single ratings.

    Args:
        formula: a column for each rater.
        data: a row for each patient.

    >>> cs.icc("age + I(round(age, -1))", cohort)
    """
    sample = _ratings(formula, described(data), "Intraclass correlations")
    x, raters = _numbers(sample), _named(sample)
    if min(np.ptp(x.mean(axis=1)), np.ptp(x - x[:, :1], axis=0).max()) <= 1e-9 * np.ptp(x):
        raise DataError(
            "An intraclass correlation needs patients who differ, and raters who differ by more "
            "than a constant. Check that the columns are not copies."
        )
    patient, rater = np.indices(x.shape).reshape(2, -1)
    long = pd.DataFrame({"patient": patient, "rater": rater, "x": (x.ravel() - x.mean()) / x.std()})
    found = from_pingouin("intraclass_corr", long, "patient", "rater", "x")
    low, high = np.stack(found["CI95"]).T
    numbers = pd.DataFrame(
        {"form": found["Type"], "n": sample.n, "estimate": found["ICC"], "conf_low": low}
        | {"conf_high": high, "statistic": found["F"], "p_value": found["pval"]}
    )
    # The formula for a mean of k ratings has a pole where a single one's is -1 / (k - 1).
    numbers[_LIMITS] = numbers[_LIMITS].mask(numbers[_LIMITS] > 1, -np.inf)
    cells, rows = _estimates(numbers), []
    for k, heading in enumerate(["A single rating", f"The mean of {x.shape[1]} ratings"]):
        rows.append(Row([heading], heading=True))
        rows += [Row([form, cells[3 * k + j]], indent=1) for j, form in enumerate(_FORMS)]
    title = f"Intraclass correlations of {raters}"
    text = (
        f"Agreement of {raters} was measured by intraclass correlation coefficients from analysis "
        "of variance, with 95% intervals from the F distribution."
    )

    def says(style: Style) -> str:
        return (
            f"the intraclass correlation of {raters} (two-way, for the absolute agreement of "
            f"single ratings) was {cells[1].in_prose(style)}"
        )

    table = Table(title, [Column("Form"), Column("ICC (95% CI)")], rows, _notes(sample, text))
    record = sample.record(title, Method("inference", text), "pingouin")
    return Summary(numbers, table, record, says=says)


def kappa(
    formula: str, data: Any, *, weighting: str | None = None, confidence: float = 0.95
) -> Summary:
    """Agreement on categories beyond chance: Cohen's kappa for two raters, and Fleiss's for more.

    Args:
        formula, data: as in `icc`.
        weighting: "linear" or "quadratic" gives credit for near misses, where two raters use
            numbers or ordered categories.
        confidence: the level of the interval.

    >>> cs.kappa("I(crp > 75) + I(urea > 7)", cohort)
    """
    check_share("confidence", confidence)
    sample = _ratings(formula, described(data), "Kappa statistics")
    if weighting is not None:
        check_choice("weighting", weighting, ("linear", "quadratic"))
        if sample.variables[2:]:
            raise OptionError("Weighted kappa is for two raters. For more, use cs.icc.")
    codes, scores = _categories(sample.variables, ordered=bool(weighting))
    if codes.shape[1] == 2:
        name = f"Cohen's kappa with {weighting} weights" if weighting else "Cohen's kappa"
        estimate, variance, agreement = _cohen(codes, scores, weighting)
    else:
        name = "Fleiss's kappa"
        estimate, variance, agreement = _fleiss(codes, len(scores))
    error = np.sqrt(variance) if variance > 1e-15 and abs(estimate) < 1 else np.nan
    low = high = np.nan
    if error > 0:  # on Fisher's scale, since kappa is skewed as it nears 1
        margin = critical_value(confidence, sample.n - 1) * error / (1 - estimate**2)
        low, high = np.tanh(np.arctanh(estimate) + np.array([-margin, margin]))
    found = {"n": sample.n, "agreement": agreement, "estimate": estimate, "std_error": error}
    numbers = pd.DataFrame([found | {"conf_low": low, "conf_high": high}])

    raters, level = _named(sample), percent(confidence)
    title = f"Agreement of {raters}"
    text = f"{title} was measured by {name}, with a {level} interval by Fisher's transformation."
    notes = _notes(sample, text)
    if np.isnan(error):
        notes.append("There is no interval where raters always agree, or one never varies.")
    # The share who agree, and kappa beside it, would give back a few who differ or are apart.
    unanimous = int((codes == codes[:, :1]).all(axis=1).sum())
    unusual = int((codes != np.bincount(codes.ravel()).argmax()).any(axis=1).sum())
    fewest = min(unanimous, sample.n - unanimous, unusual)
    cell = Estimate(estimate, low, high)
    share = "pairwise agreement" if sample.variables[2:] else "exact agreement"
    columns = [*map(Column, ["Statistic", share.capitalize(), f"Kappa ({level} CI)"])]
    row = Row([name, Number(agreement, percent=True), cell])

    def says(style: Style) -> str:
        return (
            f"{share} of {raters} was {style.percent(agreement)}, and {name} was "
            f"{cell.in_prose(style, confidence)}"
        )

    record = sample.record(title, Method("inference", text), "statsmodels")
    return Summary(numbers, Table(title, columns, [row], notes, fewest=fewest), record, says=says)


def bland_altman(formula: str, data: Any, *, confidence: float = 0.95) -> Summary:
    """The bias and 95% limits of agreement of two methods. `plot()` draws Bland and Altman's plot.

    Args:
        formula: the two columns. Differences are the first less the second.
        data: a row for each patient.
        confidence: the level of the intervals around the bias and each limit.

    >>> cs.bland_altman("I(round(age, -1)) + age", cohort)
    """
    check_share("confidence", confidence)
    sample = _ratings(formula, described(data), "Limits of agreement")
    if sample.variables[2:]:
        raise FormulaError("Name two columns, as in 'new + old'. For more, use cs.icc.")
    x, n = _numbers(sample), sample.n
    differences, means = x[:, 0] - x[:, 1], x.mean(axis=1)
    bias, sd = differences.mean(), differences.std(ddof=1)
    # Each limit is a centile of a normal distribution, whose exact interval is a non-central t's.
    z, tails = critical_value(), np.array([1 - confidence, 1 + confidence]) / 2
    upper = np.r_[z, special.nctdtrit(n - 1, z * np.sqrt(n), tails) / np.sqrt(n)]
    middle = np.array([0, -1, 1]) * critical_value(confidence, n - 1) / np.sqrt(n)
    numbers = pd.DataFrame(bias + sd * np.array([middle, -upper[[0, 2, 1]], upper]), None, _LIMITS)
    numbers.insert(0, "measure", ["bias", "lower_limit", "upper_limit"])
    numbers = numbers.assign(n=n, sd=sd)

    first, second = (in_sentence(one.label) for one in sample.variables)
    title, level = f"Agreement of {first} with {second}", percent(confidence)
    text = (
        f"{title} was described by Bland and Altman's method: the mean difference, and limits of "
        f"agreement 1.96 standard deviations to each side of it, with exact {level} intervals."
    )
    notes = [f"Differences are {first} less {second}.", *_notes(sample, text)]
    labels = "Mean difference", "Lower limit of agreement", "Upper limit of agreement"
    cells = _estimates(numbers)
    rows = [Row(line) for line in zip(labels, cells, strict=True)]

    def draw() -> Figure:
        from covstats.render.scatter_plots import difference_plot

        return difference_plot(means, differences, cells, (first, second), title, notes)

    def says(style: Style) -> str:
        limits = style.limits(*(cell.parts(style)[0] for cell in cells[1:]))
        return (
            f"the mean difference of {first} less {second} was "
            f"{cells[0].in_prose(style, confidence)}, with 95% limits of agreement of {limits}"
        )

    table = Table(title, [Column("Measure"), Column(f"Estimate ({level} CI)")], rows, notes)
    return Summary(numbers, table, sample.record(title, Method("inference", text)), (), draw, says)


def _ratings(formula: str, cohort: Cohort, what: str) -> SimpleSample:
    """The values as they are, since raters must share one coding whatever each of them used."""
    parsed = listed(formula, cohort)
    if parsed.outcome is not None or not 2 <= len(parsed.variables) <= _MOST_RATERS:
        raise FormulaError(
            f"Name a column for each of 2 to {_MOST_RATERS} raters, as in 'first + second'. If "
            "each rating has a row of its own, use pandas' pivot() first."
        )
    ratings = [
        Observed(str(node), label_of(node, cohort), evaluate(learn(node, cohort), cohort))
        for node in parsed.variables
    ]
    if constant := [one.name for one in ratings if np.shape(one.data) != (len(cohort),)]:
        raise FormulaError(f"{constant[0]} is a constant, not a rater's column.")
    remedy = "For the agreement in the sample itself, pass cohort.frame."
    return SimpleSample.of(cohort, ratings, what, remedy)


def _numbers(sample: SimpleSample) -> Array:
    x = np.column_stack([one.values.numbers() for one in sample.variables])
    if not np.isfinite(x).all():
        raise DataError(f"Some values of {_named(sample)} are infinite. Exclude those rows.")
    return x


def _categories(ratings: Sequence[Observed], ordered: bool) -> tuple[Array, Array]:
    """Patients by raters, as codes that all share; and each code's place on the scale."""
    columns = [_yes_no_as_numbers(one.values) for one in ratings]
    texts = [values for values in columns if values.kind == "text"]
    if not texts:
        x = np.column_stack([values.numbers() for values in columns])
    elif len(texts) < len(columns):
        raise DataError("Some raters' values are text and others' are numbers. Recode them alike.")
    else:
        fullest = max(texts, key=lambda values: len(values.levels))
        # One rater's "Mild" is another's "mild".
        words = [[x.strip().casefold() for x in values.levels] for values in (fullest, *texts)]
        levels = pd.Index([x for own in words for x in own]).unique()
        places = [levels.get_indexer(own) for own in words[1:]]
        in_order = len(levels) == len(fullest.levels) and all(
            (np.diff(p) > 0).all() for p in places
        )
        if ordered and not (in_order and fullest.ordered):
            raise DataError(
                "Weighted kappa needs numbers, or categories in one declared order. Write "
                "ordered(x, levels = c('Mild', 'Moderate', 'Severe')) for each rater."
            )
        x = np.column_stack([own[v.data] for own, v in zip(places, texts, strict=True)])
    scores, codes = np.unique(x, return_inverse=True)
    if not 2 <= len(scores) <= MOST_LEVELS or not np.isfinite(scores).all():
        raise DataError(
            f"Kappa needs from 2 to {MOST_LEVELS} categories, and the raters used "
            f"{len(scores):,}. For measurements, use cs.icc or cs.bland_altman."
        )
    return codes.reshape(x.shape), scores


def _yes_no_as_numbers(values: Values) -> Values:
    if values.kind == "text" and all(x.strip().lower() in YES_NO for x in values.levels):
        return Values("logical", values.logicals(), values.name)
    return values


def _cohen(codes: Array, scores: Array, weighting: str | None) -> tuple[float, float, float]:
    """Kappa, its variance, and the share of exact agreement."""
    count = len(scores)
    table = np.bincount(codes @ [count, 1], minlength=count**2).reshape(count, count)
    with silenced():  # of a variance of zero
        cohens_kappa = library("statsmodels.stats.inter_rater").cohens_kappa
        found = cohens_kappa(table, scores if weighting else None, wt=weighting)
    return found.kappa, found.var_kappa, table.trace() / len(codes)


def _fleiss(codes: Array, count: int) -> tuple[float, float, float]:
    """statsmodels gives no variance, so that is from each patient's influence on kappa."""
    n, raters = codes.shape
    votes = np.column_stack([(codes == code).sum(axis=1) for code in range(count)])
    estimate = library("statsmodels.stats.inter_rater").fleiss_kappa(votes)
    agreement = (votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))
    chance = votes @ votes.mean(axis=0) / raters**2
    influence = (agreement - 2 * (1 - estimate) * chance) / (1 - chance.mean())
    return estimate, influence.var(ddof=1) / n, agreement.mean()


def _named(sample: SimpleSample) -> str:
    return listing(in_sentence(one.label) for one in sample.variables)


def _notes(sample: SimpleSample, method: str) -> list[str]:
    return [phrase("Patients: n = {}.", sample.n), method, *sample.notes]


def _estimates(numbers: pd.DataFrame) -> list[Estimate]:
    return [Estimate(x, low, high) for x, low, high in numbers[_LIMITS].to_numpy().tolist()]
