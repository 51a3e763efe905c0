"""What a figure of performance shows, as plain values that need no matplotlib."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from covstats.render.cells import Cell


@dataclass(frozen=True, eq=False)
class Trace:
    x: ArrayLike
    y: ArrayLike
    measure: str = ""  # the name of the estimate that the legend gives
    estimate: Cell = ""
    band: Sequence[np.ndarray] = ()
    bins: np.ndarray | None = None  # columns: smallest count, predicted, observed and its limits
    # With and without any event: the predictions, and how many patients have each.
    spread: Sequence[tuple[np.ndarray, np.ndarray]] = ()
    label: str = ""
    fewest: float = math.inf  # the smallest count that the curve rests on


@dataclass(frozen=True, eq=False)
class CurvePanel:
    kind: Literal["roc", "precision", "calibration", "means", "benefit"]
    title: str
    traces: Sequence[Trace]
    reference: np.ndarray | None = None  # what treating everyone gives
    outcome: str = ""  # what the "means" are of


@dataclass(frozen=True, eq=False)
class Violins:
    outcome: str
    samples: Mapping[str, Sequence[np.ndarray]]  # by variable: sorted, without and with the event
