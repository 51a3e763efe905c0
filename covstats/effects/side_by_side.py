"""Several regressions in one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from covstats.core.coefficient_table import ModelColumns, lay_out
from covstats.core.exposure import Focus, Only, variables_named
from covstats.core.measure import exponentiated, forest
from covstats.core.regression_model import RegressionModel
from covstats.facts import MissingValues
from covstats.prose import band_in_words, joined, listing, the_model
from covstats.render import Column, Row, Table
from covstats.result import Exhibit, Finding, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide(Result):
    """Several regressions in one table or forest plot.

    >>> both = cs.side_by_side({"Logistic": fit, "Cox": hazard})
    """

    fits: Mapping[str, RegressionModel]

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        tables = {
            name: exponentiated(fit.tidy(), fit.family.ratio) if exponentiate else fit.tidy()
            for name, fit in self.fits.items()
        }
        return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)

    def table(self, *, only: Only = None) -> Table:
        """The estimates of each model.

        Args:
            only: the terms to show, as in `Fit.table`. By default, the fits' exposure.

        >>> both.table(only="treated")
        """
        fits, foci = self.fits.values(), self.foci(only)
        footnotes = {name: fit.footnotes(foci.get(name)) for name, fit in self.fits.items()}
        measures = dict.fromkeys(f"{fit.family.measure.name.lower()}s" for fit in fits)
        outcomes = listing(dict.fromkeys(fit.outcome for fit in fits))
        title = f"{listing(measures).capitalize()} for {outcomes}"
        if not foci:
            blocks = [block for name, fit in self.fits.items() for block in fit.blocks(name)]
            return lay_out(title, blocks, self._notes(footnotes))
        leading = next(iter(foci.values()))
        blocks = [block for name, focus in foci.items() for block in focus.blocks(name)]
        last = []
        if leading.model.has_rows and all(focus.others for focus in foci.values()):
            blocks[:0] = leading.crude.blocks(crude := leading.model.headings[0])
            if len({fit.n for fit in fits}) > 1:
                last = [f"{crude} estimates are for the patients of {the_model(next(iter(foci)))}."]
        title += f", by {leading.label}, in each model"
        # A row for each model counts its patients, which the footnotes then need not.
        brief = {name: _uncounted(self.fits[name], own) for name, own in footnotes.items()}
        return _by_model(title, blocks, self._notes(brief) + last) or lay_out(
            title, blocks, self._notes(footnotes) + last
        )

    def _notes(self, footnotes: Mapping[str, Sequence[str]]) -> list[str]:
        """Each note once, with the models that it is about."""
        about: dict[tuple[str, ...], list[str]] = {}
        for note in dict.fromkeys(note for own in footnotes.values() for note in own):
            names = tuple(name for name, own in footnotes.items() if note in own)
            about.setdefault(names, []).append(note)
        notes = about.pop(tuple(footnotes), [])
        notes += (f"{listing(names)}: " + joined(" ", own) for names, own in about.items())
        if len({fit.n for fit in self.fits.values()}) > 1:
            notes.append("The models differ in their patients, which can also move the estimates.")
        return notes

    def foci(self, only: Only = None) -> dict[str, Focus]:
        """What is shown of each fit. Empty if it is every term."""
        if only is None:
            only = list({fit.analysis.exposure or "" for fit in self.fits.values()} - {""})
            if len(only) != 1 or not all(
                variables_named(fit.design, only[0]) for fit in self.fits.values()
            ):
                return {}
        return {name: focus for name, fit in self.fits.items() if (focus := fit.focus(only))}

    def plot(self) -> Figure:
        return self.forest()

    def forest(self, *, only: Only = None) -> Figure:
        return forest(self.table(only=only), [fit.family.measure for fit in self.fits.values()])

    def record(self) -> Record:
        return sum(self.records(), Record())

    def records(self) -> list[Record]:
        records = []
        for name, fit in self.fits.items():
            sample = replace(fit.sample, analysis=f"{fit.sample.analysis} ({name})")
            records.append(replace(fit.record(), samples=(sample,)).of_model(name))
        return records

    def exhibits(self) -> list[Exhibit]:
        sizes = {len(fit.design.terms) > 1 for fit in self.fits.values()}
        shows: list[Finding] = [
            "adjusted_estimates" if many else "crude_estimates" for many in sizes
        ]
        if any(focus.model.has_rows for focus in self.foci().values()):
            shows += ["events", "crude_estimates"]
        if self.foci():
            shows.append("sensitivity_analysis")
        exhibits = [Exhibit(self.table(), tuple(shows))]
        if len({fit.family.measure.is_ratio for fit in self.fits.values()}) == 1 and all(
            fit.design.terms for fit in self.fits.values()
        ):
            exhibits.append(Exhibit(self.forest(), tuple(shows), repeats=True))
        return exhibits


def _uncounted(fit: RegressionModel, notes: Sequence[str]) -> list[str]:
    if not fit.has_rows or fit.sample.patients is not None:
        return [*notes]
    counts = {fact.note for fact in fit.history.facts if isinstance(fact, MissingValues)}
    return [
        f"{fit.described}.",
        *(note for note in notes if note not in {*counts, fit.sample_note}),
    ]


def _by_model(title: str, blocks: Sequence[ModelColumns], notes: Sequence[str]) -> Table | None:
    """A row for each model, if all give one estimate of one kind, for the same groups."""
    shapes = {
        (
            block.family.measure.header(block.family.confidence),
            block.counts_header,
            *((line.term.label, line.level) for line in block.lines),
        )
        for block in blocks
    }
    first = blocks[0]
    if any(block.section for block in blocks):
        return None
    if len(shapes) > 1 or len(first.lines) not in (1, 3) or first.lines[0].term.width > 1:
        return None
    if len({line.term.name for line in first.lines}) > 1:
        return None
    groups = [k for k, line in enumerate(first.lines) if line.counts]
    above = f"{first.lines[0].term.label} ({first.counts_header.lower()})"
    columns = [
        Column(band_in_words(level), above)
        if (level := first.lines[k].level)
        else Column(first.counts_header)
        for k in groups
    ]
    columns += [Column(first.family.measure.header(first.family.confidence)), Column("P value")]
    rows = [
        Row([b.heading, *(b.lines[k].counts for k in groups), last.estimate, last.p_value])
        for b in blocks
        for last in b.lines[-1:]
    ]
    if first.lines[1:]:
        reference, other = (band_in_words(line.level or "") for line in first.lines[1:])
        notes = [f"Each estimate compares {other} with {reference}.", *notes]
    return Table(title, [Column("Model"), *columns], rows, list(dict.fromkeys(notes)))
