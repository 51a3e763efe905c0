"""Internal-external validation: each site is judged by a model that was fitted to the others."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.engine.meta_analysis import Pooled, pool
from covstats.errors import OptionError
from covstats.evaluation import captions, metric_choice, performance_tables
from covstats.evaluation.cross_validation import CrossValidation
from covstats.evaluation.metrics import LOGIT, METRICS, Finding
from covstats.evaluation.predictions import Predictions
from covstats.prose import in_sentence, listing
from covstats.render import Column, Row, Table
from covstats.result import Exhibit, Method, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

FEWEST_EVENTS = 10  # with fewer, a site's estimate is too far from normal to be pooled on its own


_POOLED = frozenset(
    {"auc", "c_index", "uno_c", "r_squared", "rmse", "mae"}
    | {"calibration_intercept", "calibration_slope", "observed_expected"}
)
_MAIN = ("auc", "c_index", "r_squared", "rmse", "calibration_slope", "observed_expected")


@dataclass(frozen=True, eq=False, repr=False)
class SiteValidation(CrossValidation):
    """A validation that leaves out each site in turn.

    >>> across = spec.validate(cohort, site="site")
    """

    is_random = False

    def tidy(self) -> pd.DataFrame:
        """As for folds, with the 95% limits for a new site and the heterogeneity between sites.

        >>> across.tidy()
        """
        columns = ["new_low", "new_high", "i_squared"]
        found = [self._meta[name]._asdict() if name in self._meta else {} for name in self.metrics]
        return pd.concat(
            [super().tidy(), pd.DataFrame(found, columns=columns, dtype=float)], axis=1
        )

    def sites(self, metrics: str | Sequence[str] | None = None) -> Summary:
        """Each site's performance, with the pooled estimate and the range for a new site.

        Args:
            metrics: those to show; by default, the main ones.

        >>> across.sites(["auc", "observed_expected"])
        """
        main = [name for name in self.shown if name in _MAIN] or self.shown
        names = self._named(metrics) if metrics else main
        rows = [
            (site, name, *METRICS[name].finding(p)[:3])
            for site, p in self._sites.items()
            for name in (names if metrics else self.metrics)
        ]
        numbers = pd.DataFrame(
            rows, columns=["site", "metric", "estimate", "conf_low", "conf_high"]
        )
        table, draw = self._site_table(names), functools.partial(self.forest, names[0])
        return Summary(numbers, table, self.record(), ("cluster_performance",), draw)

    def forest(self, metric: str | None = None) -> Figure:
        """One metric in each site, above the pooled estimate.

        Args:
            metric: by default the AUC, or else the first.

        >>> across.forest("observed_expected")
        """
        name = self._named(metric or self.metrics[0])[0]
        return performance_tables.forest(self._site_table([name]), name)

    def plot(self) -> Figure:
        return self.forest()

    def record(self) -> Record:
        text = "Performance was described in each site" + (
            ", and its spread by I² and a prediction interval." if self._meta else "."
        )
        return super().record() + Record((Method("clusters", text),))

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.table(), ("performance",)), *self.sites().exhibits()]

    @property
    def method(self) -> str:
        labels = [in_sentence(METRICS[name].label) for name in self.shown if name in self._meta]
        if not labels:
            return "The sites' predictions were pooled, and intervals took the sites as given."
        merged = ""
        if len(self._units) < len(self._sites):
            small = f"of under {2 * FEWEST_EVENTS} patients"
            if self.judged.has_events:
                small = f"that expected under {FEWEST_EVENTS} of either outcome"
            elif self.judged.kind == "count":
                small += f", or that expected under {FEWEST_EVENTS} events,"
            merged = f", with sites {small} taken as one"
        narrowed = ""
        if "calibration_slope" in self._meta:
            narrowed = (
                " The slope's interval was multiplied by (k − 1)/k, since leaving out each of k "
                "sites spreads their slopes."
            )
        return (
            f"The sites' {listing(labels)} were pooled by random-effects meta-analysis (REML, with "
            f"Hartung-Knapp intervals){merged}.{narrowed} Any other measures pooled the "
            "predictions."
        )

    def _finding(self, name: str) -> Finding:
        if name not in self._meta:
            return METRICS[name].finding(self.judged)
        estimate, *limits = self._meta[name][:3]
        if name == "calibration_slope":
            # A site's absence moves the model against it, so k sites' slopes lie k / (k - 1) times
            # as far apart as those of the final model.
            limits = [limit + (estimate - limit) / len(self._sites) for limit in limits]
        return Finding(estimate, *limits)

    @functools.cached_property
    def _sites(self) -> dict[str, Predictions]:
        return {site.label: own.predictions for site, own in self._folds.items()}

    @functools.cached_property
    def _units(self) -> list[Predictions]:
        """The large sites, and the small ones as one.

        Leaving out the sites that had no events would bias calibration, and so would judging their
        size by the events that they had, rather than by those expected.
        """

        def is_large(p: Predictions) -> bool:
            if not p.has_events:
                enough = p.kind != "count" or p.score.sum() >= FEWEST_EVENTS
                return bool(enough and len(p) >= 2 * FEWEST_EVENTS)
            fewer = min(p.score.sum(), (1 - p.score).sum()) if p.is_risk else p.outcome.value.sum()
            return bool(fewer >= FEWEST_EVENTS)

        small = [p for p in self._sites.values() if len(p) and not is_large(p)]
        large = [p for p in self._sites.values() if is_large(p)]
        return [*large, Predictions.joined(small)] if small else large

    @functools.cached_property
    def _meta(self) -> dict[str, Pooled]:
        """The meta-analysis of each metric that has an estimate and an error in every unit."""
        found = {}
        for name in (name for name in self.metrics if name in _POOLED and len(self._units) > 1):
            estimate, _, _, error = np.array([*map(METRICS[name].finding, self._units)]).T
            if (error > 1e-9).all():
                scale = LOGIT if METRICS[name].form == "area" else METRICS[name].scale
                pooled = pool(scale.forth(estimate), error * scale.gradient(estimate))
                found[name] = Pooled._make([*scale.back(np.array(pooled[:5])), *pooled[5:]])
        return found

    def _site_table(self, names: Sequence[str]) -> Table:
        rows, everyone = [], self.judged
        for site, p in self._sites.items():
            cells = (METRICS[name].cell(p, *METRICS[name].finding(p)) for name in names)
            rows.append(Row([site, performance_tables.size(p), *cells]))
        size = performance_tables.size(everyone)
        rows.append(Row(["Pooled", size, *map(self.cell, names)], heading=True))
        notes = [*self.notes(names), *self.cautions]
        if meta := {name: self._meta[name] for name in names if name in self._meta}:
            ranges = {
                n: METRICS[n].cell(everyone, x.estimate, x.new_low, x.new_high)
                for n, x in meta.items()
            }
            label = "A new site (95% prediction interval)"
            rows.append(Row([label, "", *(ranges.get(name, "") for name in names)]))
            shares = (
                f"{x.i_squared:.0%} for {in_sentence(METRICS[n].label)}" for n, x in meta.items()
            )
            notes.append(f"I² was {listing(shares)}.")
        headers = [
            "Site",
            captions.size_header(everyone),
            *(f"{METRICS[name].label} (95% CI)" for name in names),
        ]
        title = f"Performance for {captions.target(everyone)} in each site that was left out"
        return Table(title, [*map(Column, headers)], rows, notes)

    def _named(self, asked: str | Sequence[str]) -> list[str]:
        names = metric_choice.chosen(asked, [self.final.predictions])
        if absent := [name for name in names if name not in self.metrics]:
            raise OptionError(f"{absent[0]} was not among the metrics of this validation.")
        return list(names)
