"""The verbs that take a risk model to the bedside: a points score, and a calculator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from covstats.api.public_health_verbs import PublicHealthVerbs
from covstats.core.model import NO_ROWS
from covstats.errors import OptionError
from covstats.evaluation.aims import Times, aims
from covstats.explanation.equation import horizons
from covstats.partitions import refuse
from covstats.procedures.dynamic import landmarks_of
from covstats.procedures.points.by_total import risks_by_total
from covstats.procedures.points.score_model import ScoreCard, Scoring, checked_bands
from covstats.result import Result, Summary

if TYPE_CHECKING:
    from covstats.evaluation.performance import Performance


class BedsideVerbs(PublicHealthVerbs):
    def points(
        self,
        *,
        most: int = 20,
        bands: Mapping[str, Sequence[float]] | None = None,
        times: Times = None,
    ) -> Self:
        """A logistic or Cox model as a score in whole points, which is a fit like any other.

        Its `.table()` is the card, `.score` gives totals, and `.specification.validate` repeats the
        banding and the rounding.

        Args:
            most: the limit of the highest total.
            bands: your own cut-offs, by column. The others are chosen.
            times: for a Cox model, the horizons of the card's risks.

        >>> fit.points(most=15, bands={"age": [50, 65, 80]})
        """
        model = self._of_one_moment("A points score")
        own, grid = checked_bands(bands or {}), () if times is None else horizons(model, times)
        source = model.analysis
        scoring = Scoring(
            source.formula,
            source,
            most,
            own,
            tuple(map(float, grid)),
            study=source.study,
            name="Points score",
        )
        return type(self)(scoring.simplified(model))

    def score(self, data: Any, time: float | None = None) -> pd.Series:
        """A points score's total; or else the model's own output, before any calibration.

        After balancing, that output is not a risk.

        Args:
            data, time: as in `predict`.

        >>> fit.points().score(test)
        """
        if not isinstance(self.model, ScoreCard):
            return super().score(data, time)
        if (cohort := self._new_rows(data)).partitioned:
            refuse("Adding up points")
        return pd.Series(self.model.total(self.prepare(cohort)), cohort.index, name="points")

    def by_total(self, data: Any = None, *, time: float | None = None) -> Summary:
        """A points score's risk for each total, beside the observed one.

        Args:
            data: by default, the training rows.
            time: by default, the last on the card.

        >>> fit.points().by_total(test)
        """
        card = self._card()
        return risks_by_total(card, self._or_training(data), self._time(time))

    def against_full(
        self,
        data: Any = None,
        *,
        time: float | None = None,
        metrics: str | Sequence[str] | None = None,
    ) -> Performance:
        """A points score beside the model that it came from, to show what was lost.

        Args:
            data, time: as in `by_total`.
            metrics: as in `evaluate`.

        >>> fit.points().against_full(test).differences()
        """
        from covstats.procedures.comparison import compare_fits

        card = self._card()
        if card.full is None:
            raise OptionError(NO_ROWS)
        fits = {card.full.analysis.name or "Full model": card.full, card.analysis.name: card}
        rows = card.training if data is None else data
        return compare_fits(fits, rows, aims(self._time(time), None, None), None, names=metrics)

    def calculator(
        self,
        path: str | Path,
        *,
        times: Times = None,
        validation: Result | Sequence[Result] | None = None,
        intended_use: str | None = None,
        title: str | None = None,
        notice: str | None = None,
    ) -> Path:
        """Write one HTML page that gives a patient's risk, offline, and return its path.

        Args:
            path: the file to write.
            times: for a survival model, the horizons of the risks.
            validation: an evaluation or a validation, or several, whose tables the page shows.
            intended_use: whom it is for, and when.
            title, notice: the page's heading, and a line that it opens with.

        >>> fit.calculator("risk.html", validation=fit.evaluate(test), intended_use="Adults")
        """
        from covstats.calculator.page import Wording, write

        wording = Wording(title, intended_use, notice, validation)
        return write(self._of_one_moment("A calculator"), path, times, wording)

    def _of_one_moment(self, purpose: str) -> Any:
        if landmarks_of(self.model):
            raise OptionError(
                f"{purpose} takes one set of values, and a landmark model reads time-stamped "
                "results. Fit a model to the rows of one landmark."
            )
        return self.model

    def _card(self) -> ScoreCard:
        if not isinstance(self.model, ScoreCard):
            raise OptionError("This is for a points score. Make one with fit.points().")
        return self.model

    def _time(self, time: float | None) -> float | None:
        return max(self._card().times, default=None) if time is None else time
