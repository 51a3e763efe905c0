"""Negative binomial regression, for counts that vary more than Poisson's law allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from covstats.core.parameters import DISPERSION, INTERVAL, Label
from covstats.core.predictor import MeanResponse
from covstats.engine.blocks import Array
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.integrated import Terms
from covstats.engine.newton import maximise
from covstats.engine.overdispersed import Overdispersed, in_predictor, perfect_fit
from covstats.families.glm import Poisson
from covstats.formula import ModelData, PartitionedData
from covstats.partitions import refuse
from covstats.prose import percent


class NegativeBinomial(Poisson):
    name, title = "negative binomial", "Negative binomial regression"

    def likelihood(self, data: ModelData, x: Any) -> Any:
        offset = data.offset()
        offset = np.zeros(data.n) if offset is None else offset
        return Overdispersed(x, data.outcome.value, data.mass, offset)

    def density(self, eta: Array, y: Array, ancillary: Array) -> Terms:
        loglik, slope, curvature = in_predictor(eta, y, ancillary[0])
        if (largest := y.max()) < len(y):  # each count's constant is worked out once
            loglik += perfect_fit(np.arange(largest + 1), ancillary[0])[0][y.astype(np.intp)]
        else:
            loglik += perfect_fit(y, ancillary[0])[0]
        return loglik, slope, curvature

    def partitioned(self, data: PartitionedData, centres: Array) -> NoReturn:
        refuse("This model")

    def ancillary(self, categories: tuple[str, ...]) -> list[Label]:
        return [DISPERSION]

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> MeanResponse:
        return MeanResponse(link=self.link, ancillary=ancillary)

    def maximise(self, likelihood: Any) -> Maximum:
        return likelihood.completed(maximise(likelihood))

    def estimate_notes(self, table: pd.DataFrame, maxima: Sequence[Maximum]) -> list[str]:
        value, low, high = table[INTERVAL].iloc[-1]
        interval = f" ({percent(self.confidence)} CI {low:.3g} to {high:.3g})" if high > 0 else ""
        meaning = f"a count with mean m has variance m + {value:.3g} m²"
        if not value:
            meaning = "the counts varied no more than in Poisson regression, which this equals"
        return [f"The dispersion was {value:.3g}{interval}: {meaning}."]
