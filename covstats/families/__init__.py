"""One module for each kind of model. Importing them names their families for model files."""

from covstats.families import (
    conditional_logistic,
    cox,
    fine_gray,
    glm,
    ordinal,
    parametric,
    royston_parmar,
)

__all__ = [
    "conditional_logistic",
    "cox",
    "fine_gray",
    "glm",
    "ordinal",
    "parametric",
    "royston_parmar",
]
