"""What a family of your own is written with."""

from covstats.core.family import Family
from covstats.core.measure import Measure
from covstats.core.parameters import Label
from covstats.core.predictor import IDENTITY, LOG, LOGIT, Link, MeanResponse, Response
from covstats.engine.matrix import DesignMatrix
from covstats.engine.newton import Likelihood, Sums

__all__ = [
    "IDENTITY", "LOG", "LOGIT", "DesignMatrix", "Family", "Label", "Likelihood", "Link",
    "MeanResponse", "Measure", "Response", "Sums",
]  # fmt: skip
