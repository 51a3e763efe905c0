"""Several regressions in one table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from covstats.core.coefficient_table import lay_out
from covstats.core.measure import exponentiated, forest
from covstats.core.regression_model import RegressionModel
from covstats.prose import listing
from covstats.render import Table
from covstats.result import Exhibit, Finding, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide(Result):
    fits: Mapping[str, RegressionModel]

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        tables = {
            name: exponentiated(fit.tidy(), fit.family.ratio) if exponentiate else fit.tidy()
            for name, fit in self.fits.items()
        }
        return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)

    def table(self) -> Table:
        fits = self.fits.values()
        blocks = [block for name, fit in self.fits.items() for block in fit.blocks(name)]
        footnotes = {name: fit.footnotes() for name, fit in self.fits.items()}
        first, *others = footnotes.values()
        shared = [note for note in first if all(note in own for own in others)]
        particular = {
            name: " ".join(note for note in own if note not in shared)
            for name, own in footnotes.items()
        }
        notes = [*(f"{name}: {text}" for name, text in particular.items() if text), *shared]
        if len({fit.n for fit in fits}) > 1:
            notes.append(
                "The models use different rows, which can also make their estimates differ."
            )
        measures = dict.fromkeys(f"{fit.family.measure.name.lower()}s" for fit in fits)
        outcomes = listing(dict.fromkeys(fit.outcome for fit in fits))
        return lay_out(f"{listing(measures).capitalize()} for {outcomes}", blocks, notes)

    def plot(self) -> Figure:
        return self.forest()

    def forest(self) -> Figure:
        return forest(self.table(), [fit.family.measure for fit in self.fits.values()])

    def record(self) -> Record:
        return sum(self.records(), Record())

    def records(self) -> list[Record]:
        records = []
        for name, fit in self.fits.items():
            sample = replace(fit.sample, analysis=f"{fit.sample.analysis} ({name})")
            records.append(replace(fit.record(), samples=(sample,)))
        return records

    def exhibits(self) -> list[Exhibit]:
        sizes = {len(fit.design.terms) > 1 for fit in self.fits.values()}
        shows: list[Finding] = [
            "adjusted_estimates" if many else "crude_estimates" for many in sizes
        ]
        return [Exhibit(self.table(), tuple(shows))]
