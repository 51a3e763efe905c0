"""Cox regression with a Gaussian frailty: a random effect of each site on the log hazard."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.cox import PartialLikelihood
from covstats.engine.frailty import Frailties, with_frailties
from covstats.errors import DataError, FormulaError, OptionError
from covstats.formula import Formula, ModelData, Values
from covstats.models.base.sampling import CLUSTER, Sampled
from covstats.models.effects import inference, regression_table
from covstats.models.survival.cox import Cox, CoxFit
from covstats.prose import in_sentence
from covstats.render import Column, Estimate, Row, Table
from covstats.result import Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

SITE = "the site"  # a key of `ModelData.extras`
MAX_SITES = 1_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FrailtyFit(CoxFit):
    """Hazard ratios compare patients of one site. Predictions are for a typical site."""

    specification: FrailtyCox
    frailties: Frailties | None = None

    @property
    def variance(self) -> float:
        """Of the sites' effects on the log hazard."""
        return self._frailties.variance

    @property
    def true_likelihood(self) -> bool:
        return False

    def likelihood(self) -> PartialLikelihood:
        """The likelihood with the sites' effects held at their estimates."""
        model, effects = super().likelihood(), self._frailties.effects[self.rows.extras[SITE].data]
        return replace(model, offset=effects if model.offset is None else model.offset + effects)

    def sites(self) -> Summary:
        """Each site's log hazard ratio against a typical site, shrunk by how little it tells."""
        if self.specification.frailty == self.training.id:
            raise OptionError("The frailties are patients' own, and no table lists patients.")
        sites, found, spec = self.rows.extras[SITE], self._frailties, self.specification
        numbers = pd.DataFrame(inference.wald(found.effects, found.errors, spec.confidence))
        numbers = numbers.drop(columns=["statistic", "p_value"])
        numbers.insert(0, "site", sites.levels)
        counts = regression_table.counts_by(self, sites.data, len(sites.levels))
        ratios = np.exp(numbers[inference.INTERVAL].to_numpy()).tolist()
        rows = [
            Row([sites.levels[k], counts[k], Estimate(*ratios[k])])
            for k in np.argsort(found.effects, kind="stable").tolist()
        ]
        headers = sites.name, "Events/n", regression_table.estimate_header(spec)
        title = f"Hazard ratios by {in_sentence(sites.name)}, against a typical one"
        table = Table(title, [Column(header) for header in headers], rows, self.notes)

        def draw() -> Figure:
            return regression_table.forest(table, [spec])

        return Summary(numbers, table, self.record(), draw=draw)

    @property
    def baseline_slopes(self) -> Array:
        """Every interval of a risk needs these, and would take the sites' effects for known."""
        raise OptionError(
            "A frailty model gives no intervals for risks. Use .predict(), or fit with "
            f"cluster={self.specification.frailty!r}."
        )

    @property
    def _frailties(self) -> Frailties:
        assert self.frailties is not None  # only while the fit is being made
        return self.frailties


@dataclass(frozen=True, kw_only=True)
class FrailtyCox(Cox):
    frailty: str

    def __post_init__(self) -> None:
        if not isinstance(self.frailty, str):
            raise OptionError('frailty takes the name of a column, as in frailty="site".')
        if self.weights or self.cluster or self.firth or self.profiled:
            raise OptionError(
                "frailty= cannot go with weights, cluster, firth or profile intervals. To allow "
                "for sites with weights, use cluster= or strata()."
            )
        super().__post_init__()

    def apart(self, cohort: Cohort) -> Collection[str]:
        return [*super().apart(cohort), self.frailty]

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        """Sites are read as clusters are, but they get a frailty in place of robust errors."""
        if self.frailty in formula.columns:
            raise FormulaError(f"{self.frailty} has a frailty, so leave it out of the formula.")
        if (
            cohort.id not in (None, self.frailty)
            and CLUSTER in super().prepare(formula, cohort)[0].extras
        ):
            raise DataError(
                f"Patients have several events or rows, which a frailty for {self.frailty} does "
                f"not allow for. Use cluster={self.frailty!r}."
            )
        reader = Sampled(frequencies=self.frequencies, cluster=self.frailty)
        data, cohort = reader.sampled_rows(formula, cohort)
        named = cohort.values(self.frailty).as_text()
        named = replace(named, data=named.data[data.rows]).without_empty_levels()
        if len(named.levels) > MAX_SITES:
            raise DataError(
                f"{self.frailty} has {len(named.levels):,} values in {data.n:,} rows. A frailty "
                f"takes up to {MAX_SITES:,} sites. Use cluster=."
            )
        label = cohort.labels.get(self.frailty, self.frailty)
        extras = {key: values for key, values in data.extras.items() if key != CLUSTER}
        extras[SITE] = Values("text", named.data, label, named.levels)
        return replace(data, extras=extras), cohort

    def fit_rows(self, data: ModelData, cohort: Cohort) -> FrailtyFit:
        plain, sites = super().fit_rows(data, cohort), data.extras[SITE]
        assert isinstance(plain, FrailtyFit)
        x = plain.matrix(data).with_factor(sites.data, len(sites.levels))
        maximum, found = with_frailties(self.likelihood(data, x), plain.maximum)
        median = np.exp(np.sqrt(2 * found.variance) * special.ndtri(0.75))
        note = (
            f"With a Gaussian frailty for {in_sentence(sites.name)} ({len(sites.levels):,} "
            f"levels): variance {found.variance:.3f}, median hazard ratio {median:.2f}."
        )
        return replace(plain, maximum=maximum, frailties=found, notes=(*plain.notes, note))

    def describe(self, data: ModelData) -> str:
        return (
            f"{super().describe(data)} The model had a Gaussian frailty (a random intercept) for "
            f"{in_sentence(data.extras[SITE].name)}, fitted by penalised partial likelihood with "
            "its variance from restricted maximum likelihood."
        )

    def _fit_class(self) -> type[FrailtyFit]:
        return FrailtyFit
