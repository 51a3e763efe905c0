"""Every pair of groups compared, with the error rate held for all the pairs together."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort.patients import check_grouping
from covstats.describe.simple_sample import SimpleSample, from_pingouin
from covstats.describe.variables import Observed, described, listed, observe
from covstats.describe.wording import tests_used
from covstats.engine import contingency, group_tests
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.engine.multiplicity import ADJUSTMENTS, adjusted
from covstats.errors import DataError, FormulaError, OptionError, check_choice, check_share
from covstats.prose import band_in_words, capitalised, in_sentence, listing, percent, phrase, spelt
from covstats.render import Cell, Column, Estimate, PValue, Row, Style, Table
from covstats.render.withholding import complemented
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_OF_MEANS = {"games-howell": "the Games-Howell method", "tukey": "the Tukey-Kramer method"}
_MOST_GROUPS, _MOST_TOLD = 12, 3


def post_hoc(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    adjust: str | None = None,
    confidence: float = 0.95,
    seed: int = 1,
) -> Summary:
    """Compare a variable between every pair of groups, allowing for the number of pairs.

    Args:
        formula: the variable, and the groups. Categories get the chi-squared or Fisher's test.
        data: the patients.
        method: for a number, "games-howell" (the default); "tukey", which assumes equal variances
            as R's `TukeyHSD` does; or "wilcoxon". The first two give differences in means.
        adjust: for Wilcoxon's and categories' tests, "holm" (the default), "bonferroni" or "fdr".
        confidence: the level at which all the intervals hold together.
        seed: for Fisher's test of a large table.

    >>> cs.post_hoc("bmi ~ smoking", cohort, method="tukey")
    """
    check_share("confidence", confidence)
    cohort = described(data)
    parsed = listed(formula, cohort)
    if parsed.outcome is None or len(parsed.variables) != 1:
        raise FormulaError("Write one variable and one grouping, as in 'bmi ~ smoking'.")
    group = observe(parsed.variables[0], cohort, categorical=True)
    check_grouping(cohort, group.name, group.data)
    remedy = "For such designs, fit a regression and use its contrast()."
    sample = SimpleSample.of(
        cohort, [observe(parsed.outcome, cohort), group], "Post-hoc comparisons", remedy
    )
    variable, group = sample.variables
    groups = group.values.without_empty_levels()
    codes, count = groups.data.astype(np.intp), len(groups.levels)
    if not 2 <= count <= _MOST_GROUPS:
        raise DataError(
            f"{group.name} must make from 2 to {_MOST_GROUPS} groups, not {count:,}. Pool rare "
            "levels, or band a number with cut()."
        )
    if method is not None:
        check_choice("method", method, [*_OF_MEANS, "wilcoxon"])
        if not variable.numeric:
            raise OptionError(f"{variable.name} holds categories, so leave out method=.")
    method = method or ("games-howell" if variable.numeric else "")

    what, by, level = in_sentence(variable.label), in_sentence(group.label), percent(confidence)
    if method in _OF_MEANS:
        if adjust is not None:
            raise OptionError(f"{method} allows for the number of pairs itself. Leave out adjust=.")
        found = _means(variable, codes, method, confidence)
        how = f"{_OF_MEANS[method]}, with simultaneous {level} intervals for differences in means"
    else:
        check_choice("adjust", adjust := adjust or "holm", ADJUSTMENTS)
        found = pd.DataFrame(_tests(variable, codes, seed))
        found["p_adjusted"] = adjusted(found["p_value"].to_numpy(), adjust)
        how = f"{tests_used(found['test'])}, with P values adjusted by {ADJUSTMENTS[adjust]}"
    if found["p_adjusted"].isna().all():
        raise DataError(f"{variable.name} varies too little within the groups to compare them.")
    (first, second), sizes = np.triu_indices(count, 1), np.bincount(codes)
    levels = np.array(groups.levels)
    pairs = {"group": levels[second], "versus": levels[first]}
    found = pd.DataFrame(pairs | {"n": sizes[second], "n_versus": sizes[first]}).join(found)

    behind = complemented(sizes)
    fewest = np.minimum(behind[first], behind[second])
    if not variable.numeric:  # an adjusted P value may be a multiple of any other pair's
        cells = contingency.tabulate(variable.data, len(variable.levels), codes, count)
        fewest[:] = cells[cells.any(axis=1)].min()
    elif method == "wilcoxon":
        fewest[:] = sizes.min()
    title = f"{variable.label}: comparisons of each pair by {by}"
    text = f"{capitalised(what)} was compared between each pair of groups of {by} by {how}."
    middle = f"Difference in means ({level} CI)" if method in _OF_MEANS else "P value"
    columns = [*map(Column, [group.label, "Patients", middle, "Adjusted P value"])]
    rows = [*map(_row, found.to_dict("records"), fewest)]
    table = Table(title, columns, rows, [text, *sample.notes])

    def draw() -> Figure:
        from covstats.render.forest import forest_plot

        return forest_plot(table, axis_label=f"Difference in mean {what}", log=False, null=0)

    def says(style: Style) -> str:
        if style.hides(fewest.min()):
            return ""
        differ = found["p_adjusted"][found["p_adjusted"] < 1 - confidence]
        text = (
            f"allowing for the number of comparisons, groups of {by} differed detectably in "
            f"{what} in {spelt(len(differ)) if len(differ) else 'none'} of "
            f"{spelt(len(rows))} {'pairs' if rows[1:] else 'pair'}"
        )
        told = listing(_told(rows[k], p, style, confidence) for k, p in differ.items())
        return f"{text}: {told}" if 0 < len(differ) <= _MOST_TOLD else text

    of_means = method in _OF_MEANS
    record = sample.record(title, Method("inference", text), *(["pingouin"] if of_means else []))
    return Summary(found, table, record, (), draw if of_means else None, says)


def _means(variable: Observed, codes: Array, method: str, confidence: float) -> pd.DataFrame:
    frame, count = pd.DataFrame({"x": variable.data, "group": codes}), codes.max() + 1
    call = "pairwise_tukey" if method == "tukey" else "pairwise_gameshowell"
    found = from_pingouin(call, frame, dv="x", between="group")
    if method == "tukey":
        found = found.assign(df=len(codes) - count, pval=found["p_tukey"])
    found.loc[~(found["se"] > 0), ["se", "df", "pval"]] = np.nan
    quantile = functools.partial(_simultaneous, confidence, count)
    estimate, margin = -found["diff"], found["df"].map(quantile) * found["se"]
    numbers = {"estimate": estimate, "std_error": found["se"], "df": found["df"]}
    limits = {"conf_low": estimate - margin, "conf_high": estimate + margin}
    return pd.DataFrame(numbers | limits | {"p_adjusted": found["pval"]})


@functools.lru_cache(100)
def _simultaneous(confidence: float, groups: int, df: float) -> float:
    """The errors that a margin spans. Between these bounds it is found sooner than by `ppf`."""
    from scipy import optimize, stats

    pairs = groups * (groups - 1) / 2
    alone, bonferroni = (critical_value(1 - (1 - confidence) / k, df) for k in (1, pairs))
    if not alone < bonferroni:
        return alone
    below = functools.partial(stats.studentized_range.cdf, k=groups, df=df)
    return optimize.brentq(lambda t: below(t * 2**0.5) - confidence, alone, bonferroni, xtol=1e-7)


def _tests(variable: Observed, codes: Array, seed: int) -> Iterator[dict[str, Any]]:
    """The tests of Table 1, on each pair's own patients."""
    for first, second in itertools.combinations(range(codes.max() + 1), 2):
        own = (codes == first) | (codes == second)
        x, sides = variable.data[own], (codes[own] == second).astype(np.intp)
        if variable.numeric:
            test = group_tests.rank_test(x, sides, 2)[0]
        else:
            cells = contingency.tabulate(x, len(variable.levels), sides, 2)
            test = contingency.independence_test(cells, None, seed)
        yield {"test": test.name, "p_value": test.p_value}


def _row(pair: dict[str, Any], fewest: float) -> Row:
    middle: Cell
    if "estimate" in pair:
        middle = Estimate(pair["estimate"], pair["conf_low"], pair["conf_high"])
    else:
        middle = PValue(pair["p_value"])
    label = f"{band_in_words(pair['group'])} versus {band_in_words(pair['versus'])}"
    sizes = phrase("{} and {}", pair["n"], pair["n_versus"])
    return Row([label, sizes, replace(middle, fewest=fewest), PValue(pair["p_adjusted"], fewest)])


def _told(row: Row, p_value: float, style: Style, confidence: float) -> str:
    label, _, middle, _ = row.cells
    if not isinstance(middle, Estimate):
        return f"“{label}” (adjusted {style.p_text(p_value)})"
    return f"“{label}” (difference {middle.parts(style)[0]}, {middle.interval(style, confidence)})"
