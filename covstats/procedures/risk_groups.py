"""Survival of patients at high against low predicted risk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort, as_cohort
from covstats.core.analysis import RISKS
from covstats.core.model import Model
from covstats.core.parameters import INTERVAL
from covstats.core.regression import Regression
from covstats.core.regression_model import RegressionModel
from covstats.curves.product_limit import SurvivalCurves, kaplan_meier
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError, OptionError
from covstats.evaluation import calibration, captions
from covstats.evaluation.aims import Aim
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.scores import USUAL_THRESHOLD, read_score
from covstats.evaluation.thresholds import Thresholds, check_threshold
from covstats.families.cox import Cox
from covstats.formula import is_call, parse, parse_formula
from covstats.partitions import refuse
from covstats.procedures import scoring
from covstats.prose import Passage, Text, listing
from covstats.render import REFERENCE, Column, Count, Estimate, Events, PValue, Row, Style, Table
from covstats.render.withholding import resting
from covstats.result import Exhibit, Method, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_GROUP = "Predicted risk"
_LEVELS = {1: ("Low risk", "High risk"), 2: ("Low risk", "Middle risk", "High risk")}


def risk_groups(formula: str, data: Any, *, threshold: Thresholds = USUAL_THRESHOLD) -> RiskGroups:
    """Survival above and below a threshold of a column of risks.

    Args:
        formula: the follow-up and the column.
        data: the patients.
        threshold: the risk from which it is high. Two, as in [0.1, 0.3], add a middle group.

    >>> scored = test.frame.assign(risk=fit.predict(test))
    >>> cs.risk_groups("Surv(days, death) ~ risk", scored, threshold=0.3)
    """
    cohort = as_cohort(data)
    parsed = parse_formula(formula, cohort)
    if len(parsed.variables) != 1:
        raise FormulaError(f"Name one column, as in 'Surv(days, death) ~ risk', not {formula!r}.")
    return _split(str(parsed.outcome), cohort, read_score(parsed.variables[0], cohort), threshold)


def of_model(
    model: Model, data: Any, outcome: str | None, threshold: Thresholds, time: float | None
) -> RiskGroups | Summary:
    if model.kind not in RISKS:
        raise OptionError("Risk groups need a model of the risk of one event, with none competing.")
    cohort = model.as_trained(data, outcome=True)
    if cohort.partitioned:
        refuse("risk_groups()")
    cut = next(cut for cut in (threshold, model.threshold, USUAL_THRESHOLD) if cut is not None)
    scored = scoring.scored_cohort("Model", model, cohort, Aim(time), None)
    if outcome is None and not model.is_timed:
        return _observed_by_group(scored, cut, model)
    rows = cohort.repeated()
    groups = _split(outcome or str(model.formula.outcome), rows, model.predict(rows, time), cut)
    notes = (*groups.notes, *filter(None, [captions.optimism(scored)]))
    return replace(groups, notes=notes, history=model.predicting(), mark=scored.marked(""))


def _grouped(risk: Array, threshold: Any) -> tuple[pd.Categorical, str]:
    """Each row's group, and what the groups mean."""
    cuts = list(threshold) if pd.api.types.is_list_like(threshold) else [threshold]
    for cut in cuts:
        check_threshold(cut, risk)
    if len(cuts) not in _LEVELS or sorted(set(cuts)) != cuts:
        raise OptionError("Give one threshold, or two that rise, as in threshold=[0.1, 0.3].")
    codes = np.where(np.isnan(risk), -1, np.searchsorted(cuts, risk, "right"))
    if len(np.unique(codes[codes >= 0])) <= len(cuts):
        known, given = pd.Series(risk), " and ".join(f"{cut:g}" for cut in cuts)
        raise DataError(
            f"A threshold of {given} leaves a group empty, since the risks run from "
            f"{known.min():.3g} to {known.max():.3g}. Give a threshold= between them."
        )
    meaning = f"High risk means a prediction of {captions.cut_text(cuts[-1])} or more"
    if cuts[1:]:
        meaning += f", and low risk one under {captions.cut_text(cuts[0])}"
    return pd.Categorical.from_codes(codes, pd.Index(_LEVELS[len(cuts)])), f"{meaning}."


def _observed_by_group(scored: ScoredCohort, threshold: Thresholds, model: Model) -> Summary:
    p = scored.predictions
    groups, meaning = _grouped(p.score, threshold)
    numbers = calibration.by_group(p, groups.codes).drop(columns="bin")
    numbers.insert(0, "group", groups.categories)
    rows = []
    for own in numbers.to_dict("records"):
        predicted = Estimate(own["predicted"], np.nan, np.nan, percent=True)
        observed = Estimate(own["observed"], own["conf_low"], own["conf_high"], percent=True)
        cells = (resting(x, p.fewest_in(groups == own["group"])) for x in (predicted, observed))
        rows.append(Row([own["group"], Events(own["events"], own["n"]), *cells]))
    notes = [*filter(None, [meaning, captions.optimism(scored), scored.loss()])]
    columns = [*map(Column, ("Group", "Events/n", "Predicted", "Observed (95% CI)"))]
    table = Table(f"Risk of {captions.target(p)} by risk group", columns, rows, notes)
    methods = Record(tuple(Method("performance", note) for note in notes))
    record = model.predicting() + scored.cohort.record(scored.sample) + methods

    def says(style: Style) -> str:
        shares = (
            f"{Count(int(events), of=int(n)).text(style)} of the {style.count(n)} at {name.lower()}"
            for name, n, events in numbers[["group", "n", "events"]].to_numpy()
        )
        return f"{captions.target(p)} occurred in {listing(shares)}"

    return Summary(numbers, table, record, ("performance",), says=says)


def _split(outcome: str, cohort: Cohort, risk: Array, threshold: Thresholds) -> RiskGroups:
    if not is_call(parse(outcome), "Surv"):
        raise OptionError("Risk groups need an outcome with follow-up, as in 'Surv(days, death)'.")
    groups, meaning = _grouped(risk, threshold)
    cohort = cohort.with_columns({_GROUP: groups})
    formula = f"{outcome} ~ `{_GROUP}`"
    cox = Regression(formula, Cox())
    hazard = cox.estimate(cox.parse(cohort), cohort)
    notes = [meaning, *hazard.notes]
    if not hazard.parameters.estimable.all():
        note = "The hazard ratio is not estimable, as happens when a group has no event."
        notes.append(Text(Passage(note, 0, "")))
    return RiskGroups(kaplan_meier(formula).fit(cohort), hazard, tuple(notes))


@dataclass(frozen=True, eq=False, repr=False)
class RiskGroups(Result):
    """Survival in each group of predicted risk.

    >>> groups = fit.risk_groups(test, "Surv(days, death)", threshold=0.3)
    """

    curves: SurvivalCurves
    hazard: RegressionModel
    notes: tuple[str, ...]
    history: Record = Record()  # noqa: RUF009
    mark: str = ""  # says so if the model was fitted to these rows

    def tidy(self) -> pd.DataFrame:
        """`group, n, events, hazard_ratio, conf_low, conf_high` and the log-rank `p_value`.

        Ratios are against low risk. The test, in the last row, is of all the groups.

        >>> groups.tidy()
        """
        ratio = np.exp(self.hazard.tidy()[INTERVAL])
        return (
            self.curves.medians()
            .tidy()[["group", "n", "events"]]
            .assign(
                hazard_ratio=[1, *ratio["estimate"]],
                conf_low=[np.nan, *ratio["conf_low"]],
                conf_high=[np.nan, *ratio["conf_high"]],
                p_value=[np.nan] * len(ratio) + [self.curves.logrank().tidy()["p_value"].iloc[0]],
            )
        )

    def table(self) -> Table:
        low, *others = self.tidy().itertuples()
        rows = [Row([low.group, Events(low.events, low.n), REFERENCE])]
        for own in others:
            ratio = Estimate(own.hazard_ratio, own.conf_low, own.conf_high)
            test = [PValue(own.p_value)] if own is others[-1] else []
            rows.append(Row([own.group, Events(own.events, own.n), ratio, *test]))
        headers = ("Group", "Events/n", "Hazard ratio (95% CI)", "Log-rank P value")
        fewest = self.curves.groups.fewest().min()
        return Table(self._title, [*map(Column, headers)], rows, self.notes, fewest=fewest)

    def plot(self, style: Style | None = None) -> Figure:
        """The curves, with the hazard ratio and the log-rank test above them.

        Args:
            style: a `Style`, "lancet", "jama" or "nejm".

        >>> groups.plot()
        """
        from covstats.render.figure import in_style

        return in_style(self._drawn, style)

    def _drawn(self, style: Style) -> Figure:
        high = self.tidy().iloc[-1]
        ratio = style.inline("HR", Estimate(*high[["hazard_ratio", "conf_low", "conf_high"]]))
        if len(self.tidy()) > 2:
            ratio = f"High against low risk: {ratio}"
        test = f"log-rank {style.p_text(high['p_value'])}"
        heading = f"{ratio}; {test}" if high["hazard_ratio"] > 0 else test
        figure = self.curves.drawn(style, heading)
        figure.caption = self._title
        figure.notes = list(dict.fromkeys([*figure.notes, *self.notes]))
        return figure

    def record(self) -> Record:
        text = (
            "Survival in the risk groups was estimated by the Kaplan-Meier method, and compared by "
            "the log-rank test and a hazard ratio from Cox regression."
        )
        methods = (Method("performance", sentence) for sentence in (text, *self.notes))
        cohort = self.hazard.training.record(*self.curves.record().samples)
        return self.history + cohort + Record(tuple(methods))

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.plot(), ("performance",)), Exhibit(self.table(), ("performance",))]

    @property
    def _title(self) -> str:
        name = self.hazard.training.name
        title = f"Time to {self.hazard.outcome} by predicted risk{name and ': ' + name}"
        return f"{title} ({self.mark.lower()} performance)" if self.mark else title
