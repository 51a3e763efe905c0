"""How alike the treatment groups were, before and after weighting or matching."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort import Cohort, preparation
from covstats.cohort.history import Criterion
from covstats.describe.tallied import column_reader, read_specimen
from covstats.describe.variables import Observed, read_variables
from covstats.engine.blocks import Array
from covstats.errors import CovstatsError, OptionError
from covstats.formula import DesignRows, Node, columns_in, evaluate
from covstats.formula.bases import inner_of
from covstats.formula.values import LOGICAL_LEVELS
from covstats.formula.variable import label_of
from covstats.partitions import Partitions, Whole
from covstats.procedures.propensity.adjustment import NEGLIGIBLE, Adjustment
from covstats.procedures.propensity.score_estimation import Scores
from covstats.procedures.propensity.scored_rows import (
    LOGIT,
    TREATED,
    Phase,
    Scored,
    hidden_predictors,
    predictors_in,
)
from covstats.prose import band_in_words
from covstats.render import Cell, Column, Count, Number, Row, Table
from covstats.render.withholding import complemented
from covstats.result import Exhibit, Method, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_STAGES, _ARMS = ("before", "after"), {"treated": 1, "control": 0}


# Patients of one stage, with each variable's values in them.
Stage = Partitions[tuple[Scored, Sequence[Observed]]]


@dataclass(frozen=True, eq=False, repr=False)
class CovariateBalance(Result):
    """Standardised mean differences, with the sizes of the groups and the overlap of scores.

    >>> balance = cs.covariate_balance(scores.weighted("ATE"))
    """

    numbers: pd.DataFrame  # with each row's `label`, `kind` and `fewest`
    before: Phase
    after: Phase
    groups: Sequence[str]
    noun: str
    method: Method
    history: Record

    def tidy(self) -> pd.DataFrame:
        """A row for each number, yes/no variable or category: means and differences.

        >>> balance.tidy()
        """
        return self.numbers.drop(columns=["label", "kind", "fewest"])

    def sizes(self) -> pd.DataFrame:
        """For each group, the patients before and after, and the effective sample size.

        >>> balance.sizes()
        """
        counts = {"n_before": self.before.sizes, "n_after": self.after.sizes}
        found = pd.DataFrame({"group": ["control", "treated"], **counts})
        return found.astype(dict.fromkeys(counts, int)).assign(effective=self.after.effective)

    @property
    def fewest(self) -> float:
        """Those who left are a group too, since the two stages give them by subtraction."""
        left = self.before.sizes - self.after.sizes
        return float(min(*self.after.sizes, *left[left > 0]))

    def table(self) -> Table:
        stages, arms = (self.before, self.after), _ARMS.values()
        rows = [
            Row(["Patients", *_by_stage([[Count(s.sizes[a]) for a in arms] for s in stages])]),
            Row(
                [
                    "Effective sample size",
                    *_by_stage([[Count(round(s.effective[a])) for a in arms] for s in stages]),
                ]
            ),
        ]
        for _, found in groupby(self.numbers.to_dict("records"), lambda row: row["variable"]):
            if nested := len(own := [*found]) > 1:
                rows.append(Row([own[0]["label"]], heading=True))
            for row in own:
                name = band_in_words(row["level"]) if nested else row_label(row)
                rows.append(Row([name, *_cells(row)], indent=nested))
        headers = [self.groups[1], self.groups[0], "SMD"]
        columns = [Column(h, f"{s.capitalize()} {self.noun}") for s in _STAGES for h in headers]
        notes = [
            "Values are means or percentages. SMD, standardised mean difference.",
            self.method.text,
        ]
        title = f"Covariate balance before and after {self.noun}"
        return Table(title, [Column("Characteristic"), *columns], rows, notes, fewest=self.fewest)

    def plot(self) -> Figure:
        """The Love plot.

        >>> balance.plot()
        """
        from covstats.render.balance_plots import love_plot

        found = self.numbers
        labels = [*map(row_label, found.to_dict("records"))]
        differences, fewest = (
            found[["smd_before", "smd_after"]].to_numpy(),
            found["fewest"].to_numpy(),
        )
        figure = love_plot(labels, differences, fewest, limit=NEGLIGIBLE, method=self.noun)
        return figure.resting_on(self.fewest)

    def overlap(self) -> Figure:
        """The scores of both groups, before and after.

        >>> balance.overlap()
        """
        from covstats.render.balance_plots import overlap_plot

        panels = {
            f"{name.capitalize()} {self.noun}": (stage.counts, stage.mass)
            for name, stage in zip(_STAGES, (self.before, self.after), strict=True)
        }
        caption = f"Overlap of the propensity scores before and after {self.noun}"
        return overlap_plot(panels, self.groups, caption=caption).resting_on(self.fewest)

    def record(self) -> Record:
        return self.history + Record((self.method,))

    def exhibits(self) -> list[Exhibit]:
        return [
            Exhibit(self.table(), ("characteristics", "diagnostics")),
            Exhibit(self.plot(), ("diagnostics",), supplementary=True),
            Exhibit(self.overlap(), ("diagnostics",), supplementary=True),
        ]


def balance_of(cohorts: Sequence[Cohort], variables: str | None) -> CovariateBalance:
    """Of one cohort, or averaged over its imputations."""
    first, *others = each = [_balance(cohort, variables) for cohort in cohorts]
    if not others:
        return first
    keys, stacked = ["variable", "level"], pd.concat([one.numbers for one in each])
    how = dict.fromkeys(stacked.columns[2:], "mean") | {"label": "first", "kind": "first"}
    numbers = stacked.groupby(keys, sort=False).agg(how | {"fewest": "min"}).reset_index()
    text = f"{first.method.text} They were averaged over the imputations; sizes are the first's."
    return replace(first, numbers=numbers, method=replace(first.method, text=text))


def _balance(cohort: Cohort, variables: str | None) -> CovariateBalance:
    if not isinstance(design := cohort.study.scheme, Adjustment):
        raise OptionError(
            "Give a cohort from cs.propensity(formula).fit(data), after .weighted() or .matched(). "
            "For any other, use cs.table_one with smd=True."
        )
    source = design.scores.before.cohort.evolve(labels=cohort.labels)
    read = _in_partitions if cohort.partitioned else _in_memory
    stages = read(cohort, design, source, variables)
    scores, (before, after) = design.scores, (Phase.of(own.map(itemgetter(0))) for own in stages)
    if not after.sizes.all():
        raise OptionError("The cohort has only one of the treatment groups left.")
    of_treated = design.adjuster.estimand.name == "ATT"
    early, late = (own.total(_sums, _merged) for own in stages)
    rows = [row for pair in zip(early, late, strict=True) for row in _rows(*pair, of_treated)]
    if not rows:
        raise OptionError("The score has no predictor. Name the variables, as in '~ age + sex'.")
    spread = "the treated patients'" if of_treated else "the pooled"
    text = (
        "Balance was judged by standardised mean differences, in units of "
        f"{spread} standard deviation before {design.adjuster.noun}."
    )
    method, noun = Method("confounding", text), design.adjuster.noun
    return CovariateBalance(
        pd.DataFrame(rows), before, after, scores.groups, noun, method, cohort.record()
    )


def _in_memory(
    cohort: Cohort, design: Adjustment, source: Cohort, variables: str | None
) -> list[Stage]:
    scores, everyone = design.scores, design.scores.before
    places, first = np.unique(design.whole.places, return_index=True)
    if survey := scores.cohort.study.scheme:  # its rows' places are among all of that survey's
        order = np.argsort(survey.whole.places)
        places = order[np.searchsorted(survey.whole.places, places, sorter=order)]
    kept = places if scores.kept is None else np.flatnonzero(scores.kept)[places]
    among = _eligible(cohort, source, kept)
    weights = np.ones(len(cohort)) if (given := cohort.weights()) is None else given
    before = Scored(everyone.logit, everyone.treated, everyone.data.mass).take(among)
    after = Scored(scores.logit[places], scores.treated[places], weights[first])
    if variables is None:
        observed = _predictors(_labels(everyone, source), everyone.data)
    else:
        prepared = preparation.replay(cohort.preparation, source)
        observed = read_variables(variables, prepared).variables
    pairs = (before, among), (after, kept)
    return [Whole([(own, [one.take(rows) for one in observed])]) for own, rows in pairs]


def _in_partitions(
    cohort: Cohort, design: Adjustment, source: Any, variables: str | None
) -> list[Stage]:
    everyone, prepared = design.scores.before, preparation.replay(cohort.preparation, source)
    read: Callable[[Any], list[Observed]]
    if variables is None:
        labels, model = _labels(everyone, source), everyone.design
        columns, read = (
            [*hidden_predictors(model)],
            lambda p: _predictors(labels, predictors_in(model, p)),
        )
    else:
        chosen = read_variables(variables, prepared, read=read_specimen)
        nodes = {str(node): prepared.learnt(str(node)) for node in chosen.formula.variables}
        pairs = [(one, nodes[one.name]) for one in chosen.variables]
        columns, read = (
            columns_in(*nodes.values()),
            lambda p: [_observed_in(p, *own) for own in pairs],
        )
    before, name = prepared, str(cohort.study.weights)
    for rule in _later_criteria(cohort, source):
        with contextlib.suppress(CovstatsError):
            node = prepared.learnt(rule.condition)
            fails, reads = functools.partial(_fails, rule, node), columns_in(node)
            is_judged = set(reads) <= set(cohort.columns)
            if not (is_judged and cohort.parts(reads).map(fails).total(np.any)):
                before = before.without(rule.condition, reads, fails)

    def weighted(part: Any) -> Scored:
        return Scored.in_partition(part)._replace(weights=part.column(name).to_numpy())

    return [
        before.parts([LOGIT, TREATED, *columns]).map(lambda p: (Scored.in_partition(p), read(p))),
        cohort.parts([LOGIT, TREATED, name, *columns]).map(lambda p: (weighted(p), read(p))),
    ]


def _observed_in(part: Any, variable: Observed, node: Node) -> Observed:
    found = column_reader(node, variable.levels, variable.yes_no)(part)
    found = found if variable.numeric else np.nan_to_num(found, nan=-1).astype(np.intp)
    return replace(variable, values=replace(variable.values, data=found))


def _fails(rule: Criterion, node: Node, part: Any) -> Array:
    return ~rule.keeps(evaluate(node, part).logicals())


def _later_criteria(cohort: Cohort, source: Cohort) -> list[Criterion]:
    return [x for x in cohort.history if isinstance(x, Criterion) and x not in source.history]


def _eligible(cohort: Cohort, source: Cohort, kept: Array) -> Array:
    """Those of the `source` who meet the later criteria, so that a subgroup has its own "before".

    A criterion that cannot be judged there, as one of the weights, only removes patients after.
    """
    meets = np.ones(len(source), bool)
    for rule in _later_criteria(cohort, source):
        with contextlib.suppress(CovstatsError):
            prepared = preparation.replay(cohort.preparation, source)
            own = ~_fails(rule, prepared.learnt(rule.condition), prepared)
            if own[kept].all():  # otherwise it was of one part of a stack
                meets &= own
    return np.flatnonzero(meets)


def _labels(scores: Scores, cohort: Cohort) -> dict[Node, str]:
    return {node: label_of(inner_of(node), cohort) for node in scores.formula.variables}


def _predictors(labels: Mapping[Node, str], data: DesignRows) -> list[Observed]:
    """As the score read them, with the number under a spline in the spline's place."""
    described, found = {variable.name: variable for variable in data.design.variables}, {}
    for node, label in labels.items():
        values, inner = data.values[str(node)], inner_of(node)
        values = replace(values, data=values.data[data.rows])
        if described[str(node)].yes_no:
            values = replace(values, kind="text", levels=LOGICAL_LEVELS)
        found[inner] = Observed(str(inner), label, values)
    return [*found.values()]


def _rows(
    before: _GroupMoments, after: _GroupMoments, of_treated: bool
) -> Iterator[dict[str, Any]]:
    variable = before.variable
    (early, spread, counts), (late, left, remaining) = before.moments(), after.moments()
    with np.errstate(divide="ignore", invalid="ignore"):
        # A level that no treated patient has would otherwise have no scale.
        scale = np.sqrt(np.where(of_treated & (spread[1] > 0), spread[1], spread.mean(axis=0)))
        found = {
            f"smd_{s}": (m[1] - m[0]) / scale for s, m in zip(_STAGES, (early, late), strict=True)
        }
        for stage, means, variance in zip(_STAGES, (early, late), (spread, left), strict=True):
            found |= {f"{arm}_{stage}": means[k] for arm, k in _ARMS.items()}
            ratio = variance[1] / variance[0]
            found[f"variance_ratio_{stage}"] = ratio if variable.numeric else ratio * np.nan
    gone = np.where(counts > remaining, counts - remaining, np.inf)
    fewest = np.min([complemented(own) for own in (*remaining, *gone)], axis=0)
    levels = variable.levels or ("",)
    kind = "number" if variable.numeric else "yes/no" if variable.yes_no else "category"
    for k in range(len(levels) == 2, len(levels)):
        names = {"variable": variable.name, "level": levels[k]}
        rest = {"label": variable.label, "kind": kind, "fewest": fewest[k]}
        yield names | {name: column[k] for name, column in found.items()} | rest


class _GroupMoments(NamedTuple):
    """Of one variable, with a row for each group and a column for each level, if it has any."""

    variable: Observed  # without its values
    counts: Array
    mass: Array
    squares: Any = 0  # a number's: of the weights,
    means: Any = 0
    deviations: Any = 0  # and of the weighted distances from those means

    @classmethod
    def of(cls, variable: Observed, stage: Scored, groups: Array) -> _GroupMoments:
        """`groups` has an indicator of the controls, above one of the treated."""
        named = variable.take(np.arange(0))
        if variable.numeric:
            known = ~variable.values.missing
            x, weights = np.where(known, variable.data, 0), stage.weights * known
            total = groups @ weights
            means = groups @ (weights * x) / total.clip(1e-300)
            deviations = groups @ (weights * (x - means @ groups) ** 2)
            sums = groups @ known, total, groups @ weights**2, means, deviations
            return cls(named, *(own[:, None] for own in sums))
        size = len(variable.levels) + 1  # the first is for missing values
        cells = stage.treated * size + (variable.data.astype(np.intp) + 1)
        counts, mass = (
            np.bincount(cells, w, 2 * size).reshape(2, size)[:, 1:] for w in (None, stage.weights)
        )
        return cls(named, counts, mass)

    def joined(self, other: _GroupMoments) -> _GroupMoments:
        mass, gap = self.mass + other.mass, other.means - self.means
        share = other.mass / mass.clip(1e-300)
        deviations = self.deviations + other.deviations + gap**2 * self.mass * share
        sums = self.counts + other.counts, mass, self.squares + other.squares
        return _GroupMoments(self.variable, *sums, self.means + gap * share, deviations)

    def moments(self) -> tuple[Array, Array, Array]:
        """Means, variances and patients."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.variable.numeric:
                variances = self.deviations / (self.mass - self.squares / self.mass)
                return np.where(self.mass > 0, self.means, np.nan), variances, self.counts
            shares = self.mass / self.mass.sum(axis=1, keepdims=True)
        return shares, shares * (1 - shares), self.counts


def _sums(stage: tuple[Scored, Sequence[Observed]]) -> list[_GroupMoments]:
    own, variables = stage
    groups = np.array([~own.treated, own.treated], float)
    return [_GroupMoments.of(variable, own, groups) for variable in variables]


def _merged(first: Sequence[_GroupMoments], second: Sequence[_GroupMoments]) -> list[_GroupMoments]:
    return [*map(_GroupMoments.joined, first, second)]


def row_label(row: Any) -> str:
    level = band_in_words(row["level"])
    return f"{row['label']}: {level}" if row["kind"] == "category" else row["label"]


def _cells(row: Any) -> Iterator[Cell]:
    share, fewest = row["kind"] != "number", row["fewest"]
    for stage in _STAGES:
        for arm in _ARMS:
            yield Number(row[f"{arm}_{stage}"], None, share, fewest)
        yield Number(row[f"smd_{stage}"], 3, fewest=fewest)


def _by_stage(cells: Sequence[Sequence[Cell]]) -> list[Cell]:
    return [cell for own in cells for cell in (*own, "")]
