"""A regression with its parameters, whether from one set of rows or pooled over imputations."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.coefficient_table import (
    Counts,
    ModelColumns,
    lay_out,
    lines_of,
    reading_guide,
    stacked,
)
from covstats.core.exposure import Focus, Only
from covstats.core.family import Family
from covstats.core.marginal import Marginal
from covstats.core.measure import forest
from covstats.core.model import PREDICTS, Model
from covstats.core.model_frame import ModelFrame, tally, unweighted
from covstats.core.parameters import INTERVAL, Numbers, Parameters
from covstats.core.predictor import Response
from covstats.core.support import Support
from covstats.core.variations import in_a_note
from covstats.engine.blocks import Array, share_out
from covstats.errors import DataError, OptionError, examples
from covstats.formula import Design, DesignRows, ModelData, Outcome
from covstats.prose import Passage, Text, capitalised, in_sentence, listing, percent, phrase
from covstats.render import Cell, Column, Count, Estimate, Events, Row, Table
from covstats.result import Exhibit, Finding

if TYPE_CHECKING:
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionModel(Model):
    family: Family
    design: Design
    definition: str  # what counts as the event
    missing: dict[str, int]  # by label, the rows that lacked it
    exposure: tuple[str, ...] = ()  # the names of the variables that hold it

    @property
    @abstractmethod
    def parameters(self) -> Parameters:
        """In terms of the design's own columns."""

    @property
    @abstractmethod
    def each(self) -> Sequence[Any]:
        """The fits to one set of rows: this one, or that of each imputation."""

    @abstractmethod
    def pooled(self, estimate: Callable[[Any], Parameters]) -> Parameters:
        """Any effects of `each` fit, as one inference."""

    @abstractmethod
    def refitted(self, change: Callable[[Any], ModelFrame]) -> RegressionModel:
        """The same family fitted to the rows and design that `change` makes of `each` fit's."""

    @property
    @abstractmethod
    def crude(self) -> Sequence[RegressionModel]:
        """Each variable alone, on the same rows."""

    @property
    def title(self) -> str:
        return in_sentence(self.family.title)

    @property
    def short_title(self) -> str:
        """As in "the Cox model"."""
        return self.title.removesuffix(" regression")

    @property
    def ratio(self) -> str:
        return self.family.ratio

    @property
    def confidence(self) -> float:
        return self.family.confidence

    @property
    def robust(self) -> bool:
        return self.each[0].maximum.robust

    @property
    def has_rivals(self) -> bool:
        return self.family.has_rivals

    @property
    def rivals(self) -> Sequence[RegressionModel]:
        """The same model for each competing cause, if risks rest on those."""
        return ()

    def for_cause(self, cause: str) -> RegressionModel:
        if self.family.for_cause(cause) == self.family:
            return self
        for rival in self.rivals:
            if rival.family.for_cause(cause) == rival.family:
                return rival
        if not self.has_rivals:
            raise OptionError(f"The model predicts {self.definition}, not the cause {cause!r}.")
        raise OptionError(f"None of the model's patients had the cause {cause!r}.")

    @property
    def has_rows(self) -> bool:
        return self.each[0].data is not None

    @property
    def components(self) -> Array:
        """The random effects' variances and covariances, on average over any imputations."""
        return np.mean([one.maximum.random.components for one in self.each], axis=0)

    def averaged(self, given: Response) -> Response:
        """A response as it is for a new group, whose random effects are unknown."""
        random = self.each[0].maximum.random
        if not random or random.uncertainty is None:
            return given
        level = float(np.mean([one.maximum.random.level for one in self.each]))
        return Marginal.of(given, self.design, self.components, level if self.is_timed else None)

    @property
    def equations(self) -> tuple[str, ...]:
        return self.family.equations(self.categories)

    def coefficients(self, purpose: str, remedy: str = "") -> Parameters:
        """Those of the design's columns, for a purpose that needs a single equation."""
        if len(self.equations) > 1:
            remedy = remedy or f"Name one, as in category={self.equations[0]!r}."
            raise OptionError(
                f"{purpose} needs one linear predictor, and this model has one for each of "
                f"{examples(self.equations)}. {remedy}"
            )
        return self.parameters.take(slice(self.design.width))

    def positions(self, term: str) -> Array:
        """Where a term's coefficients are among the parameters, in every equation."""
        firsts = self.design.width * np.arange(len(self.equations))
        return np.add.outer(firsts, np.arange(self.design.width)[self.design.spans[term]]).ravel()

    def read_outcome(self, cohort: Cohort) -> Outcome:
        outcome = super().read_outcome(cohort)
        if not self.categories:
            return outcome
        present = {outcome.levels[int(code)] for code in np.unique(outcome.value[~outcome.missing])}
        if unseen := sorted(present - set(self.categories)):
            raise DataError(
                f"{outcome.label} holds {examples(unseen)}, which the model has not seen."
            )
        return outcome.recoded(self.categories)

    def tidy(self) -> pd.DataFrame:
        return self.parameters.tidy(self.confidence)

    def numbers_of(self, term: str) -> Numbers:
        """The numbers of `tidy` for one term."""
        found = self.tidy().iloc[self.positions(term)].loc[:, "estimate":"conf_high"]
        return {name: column.to_numpy() for name, column in found.items()}

    def support_frames(self) -> list[ModelFrame]:
        if self.analysis.plan.balance or not self.has_rows:
            return super().support_frames()
        return [one.data for one in self.each]

    def count_cells(self, tallies: Sequence[Array], whose: Sequence[float]) -> list[Cell]:
        """From the `tally` of `each` fit: patients, with events if there are any, on average.

        Where an id repeats they may be rows, so `whose` gives the patients of each.
        """
        patients, events = np.rint(sum(tallies) / len(tallies)).tolist()
        if self.family.has_events:
            return [*map(Events, events, patients, whose)]
        return [Count(n, patients=own) for n, own in zip(patients, whose, strict=True)]

    @functools.cached_property
    def counts(self) -> Counts:
        if not self.has_rows:
            return {}
        sizes = {v.name: len(v.levels) or 1 + v.binary for v in self.design.variables}

        def tallies(part: ModelData) -> dict[str, Array]:
            everyone = tally(part, np.zeros(part.n, np.int8), 1)

            def by_level(name: str) -> Array:
                if sizes[name] == 1:
                    return everyone
                return tally(part, part.values[name].data[part.rows], sizes[name])

            return dict(zip(sizes, share_out(by_level, [*sizes], part.n), strict=True))

        each = [one.data.parts.total(tallies) for one in self.each]
        return {
            v.name: self.count_cells([own[v.name] for own in each], self.support.patients(v))
            for v in self.design.variables
        }

    def blocks(
        self, heading: str = "", counted: bool = True, support: Support | None = None
    ) -> list[ModelColumns]:
        """The columns of a table, for each equation. A crude model takes the whole's `support`."""
        fewest = (support or self.support).of_coefficients(self.design)
        tidy, width, blocks = self.tidy(), self.design.width, []
        for k, equation in enumerate(self.equations):
            span, counts = slice(k * width, (k + 1) * width), self.counts if counted else {}
            lines = lines_of(
                self.family, self.design, self.parameters.take(span), tidy[span], counts, fewest
            )
            section = equation and f"{equation} versus {self.categories[0]}"
            header = "Events/n" if self.family.has_events else "n"
            header = header if counts else ""
            blocks.append(ModelColumns(heading, self.family, lines, header, section=section))
        return blocks

    def focus(self, only: Only = None) -> Focus | None:
        """The terms that a table is about: by default the exposure's. None for all of them."""
        return Focus.of(self, only)

    def table(self, crude: bool | None = None, only: Only = None) -> Table:
        if focus := self.focus(only):
            return focus.table(self.has_rows if crude is None else crude)
        if not self.design.terms and self.design.intercept and not self.is_timed:
            return self._overall()
        title, notes = f"{self.family.measure.name}s for {self.outcome}", self.footnotes()
        if not crude:
            return lay_out(title, self.blocks(), notes)
        (others, own), blocks = self.less_adjusted, []
        for heading, model in others.items():
            blocks += stacked(one.blocks(heading, False, self.support) for one in model.crude)
        same = "rows and strata" if self.design.strata else "rows"
        said = [f"{capitalised(listing(others).lower())}: each variable alone, on the same {same}."]
        said += [f"{own}: all together."] if self.design.terms[1:] else []
        notes.insert(1, " ".join(said))
        return lay_out(title, blocks + self.blocks(own), notes)

    @functools.cached_property
    def less_adjusted(self) -> tuple[dict[str, RegressionModel], str]:
        """By heading, the models whose terms are shown alone beside it; and its own heading."""
        alone, together = self.headings
        if not self.is_weighted:
            return {alone: self}, together
        crude = {"Crude (unweighted)": self.refitted(lambda one: unweighted(one.frame))}
        return (crude | {alone: self}, together) if self.design.terms[1:] else (crude, alone)

    @property
    def is_weighted(self) -> bool:
        """Whether weights adjust its estimates. A survey's only stand for its population."""
        return self.headings[0] == "Weighted" and not self.each[0].surveyed

    @property
    def headings(self) -> tuple[str, str]:
        """For estimates without and with the other terms. Weights adjust too, so none is crude."""
        how = "Weighted" if self.analysis.study.weights else self.balanced_by
        return (how, f"{how} and adjusted") if how else ("Crude", "Adjusted")

    @property
    def balanced_by(self) -> str:
        """What a propensity score made of its rows, if it has them: "Weighted" or "Matched"."""
        scheme = self.each[0].training.study.scheme if self.has_rows else None
        return scheme.heading if scheme else ""

    def forest(self, crude: bool | None = None, only: Only = None) -> Figure:
        if not self.design.terms:
            raise OptionError("The model has no predictors to plot.")
        return forest(self.table(crude, only), [self.family.measure])

    def plot(self) -> Figure:
        return self.forest()

    def exhibits(self) -> list[Exhibit]:
        adjusted = len(self.design.terms) > 1
        shows: tuple[Finding, ...] = ("adjusted_estimates",) if adjusted else ("crude_estimates",)
        shows += ("events", "crude_estimates") if self.has_rows else ()
        table = self.table(self.has_rows and (adjusted or self.is_weighted))
        exhibits = [Exhibit(table, shows)]
        if self.design.terms:
            exhibits.append(Exhibit(forest(table, [self.family.measure]), shows, repeats=True))
        if (focus := self.focus()) and focus.others:  # whose ratios are not findings
            full = replace(self.table(only="."), title=f"The full {self.title} of {self.outcome}")
            exhibits.append(Exhibit(full, supplementary=True))
        others = (rival.table(only=".") for rival in self.rivals)
        return exhibits + [Exhibit(table, supplementary=True) for table in others]

    @property
    def sample_note(self) -> str:
        """The model and its patients, which opens the footnotes of each of its tables."""
        return phrase("{}; {}.", self.described, self.size(self.definition))

    @property
    def described(self) -> str:
        model = self.family.title
        if self.family.firth:
            model += " with Firth's penalty"
        if strata := listing(in_sentence(variable.label) for variable in self.design.strata):
            model += f", stratified by {strata}"
        return model

    def footnotes(self, focus: Focus | None = None) -> list[str]:
        measure = self.family.measure
        key = (
            f"{measure.abbreviation}, {measure.name.lower()}; "
            f"CI, {self.family.interval_kind} confidence interval."
        )
        guide = reading_guide(focus.design if focus else self.design, both_groups=bool(focus))
        adjustments = [focus.adjustment] if focus and focus.others else []
        notes = *self.notes, *self.estimate_notes()
        return [self.sample_note, *adjustments, *notes, key, *guide, *self.cautions]

    def estimate_notes(self) -> list[str]:
        notes = self.family.estimate_notes(self.tidy(), [one.maximum for one in self.each])
        if self.design.varying:
            notes = [in_a_note(self.design, self.family, self.components), *notes]
        return [Text(Passage(note, self.support.overall, "")) for note in notes]

    def _overall(self) -> Table:
        """Without predictors there is one risk, count or mean, or one ratio to an offset."""
        name, is_risk = PREDICTS[self.kind], self.kind == "binary" and not self.design.offsets
        if any(self.equations):
            return self._overall_odds()
        limits = self.tidy()[INTERVAL].to_numpy()[0]
        if self.design.offsets:
            offsets = " + ".join(variable.label for variable in self.design.offsets)
            name = f"{self.family.measure.name.lower()} against the offset {offsets}"
            limits = np.exp(limits) if self.family.measure.is_ratio else limits
        else:
            rows = DesignRows(self.design, {}, slice(None), len(limits))
            target = self.response.target(rows, np.empty(0))
            limits = self.bounded(self.response.predict(limits[:, None], target)[:, 0])
        columns = [Column("Measure"), Column(f"Estimate ({percent(self.confidence)} CI)")]
        value, low, high = limits.tolist()
        row = Row([name[0].upper() + name[1:], Estimate(value, low, high, percent=is_risk)])
        notes = [self.sample_note, *self.notes, *self.estimate_notes(), *self.cautions]
        return Table(
            f"Overall estimate for {self.outcome}", columns, [row], notes, fewest=self.support.least
        )

    def _overall_odds(self) -> Table:
        odds = zip(self.equations, np.exp(self.tidy()[INTERVAL].to_numpy()).tolist(), strict=True)
        return Table(
            f"Overall odds for {self.outcome}",
            [Column("Comparison"), Column(f"Odds ({percent(self.confidence)} CI)")],
            [Row([f"{k} versus {self.categories[0]}", Estimate(*own)]) for k, own in odds],
            [self.sample_note, *self.notes, *self.cautions],
            fewest=self.support.least,
        )


def estimate_cautions(parameters: Parameters) -> tuple[str, ...]:
    def names(mask: Any) -> str:
        found = (parameters.labels[j] for j in np.flatnonzero(mask))
        return listing(dict.fromkeys(label.name for label in found if label.role == "coefficient"))

    found = []
    if aliased := names(parameters.aliased):
        found.append(f"Left out as constant, or as determined by earlier terms: {aliased}.")
    if unbounded := names(parameters.unbounded):
        separated = (
            "Not estimable, because the data separate the outcomes, or all but do, so the estimate "
            f"is beyond computing or infinite: {unbounded}. Pooling levels gives a finite one, as "
            "does firth=True in cs.logistic and cs.cox."
        )
        found.append(Text(Passage(separated, 0, "")))  # it says that a count is zero
    withheld = parameters.leverage.withholds if parameters.leverage else False
    if alone := names(withheld & parameters.estimable):
        text = (
            "No interval or P value is given for what rests on a single patient or cluster, since "
            f"one cannot show how much such units vary: {alone}."
        )
        found.append(Text(Passage(text, 0, "")))  # it says that a count is one
    return tuple(found)
