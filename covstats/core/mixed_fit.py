"""From a fit without random effects to the fit with them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from covstats.core.family import Family
from covstats.core.model_frame import ModelFrame
from covstats.core.random_effects import RandomTerms, structure_of
from covstats.core.variations import variations
from covstats.engine.blocks import Array
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.criterion import MixedLikelihood, regular
from covstats.engine.mixed.variance_limits import variance_limits
from covstats.engine.newton import Likelihood
from covstats.parallel import single_threaded_blas


def with_random_effects(
    family: Family, data: ModelFrame, likelihood: Likelihood, plain: Maximum
) -> tuple[Maximum, RandomTerms]:
    """What is aliased or infinite without them stays so."""
    with single_threaded_blas(), np.errstate(all="ignore"):
        criterion, basis = _criterion(family, data, likelihood, plain)
        found = criterion.maximum().transformed(basis)
    growth = found.inverse_information * np.outer(plain.unbounded, plain.unbounded)
    found = replace(found, aliased=plain.aliased, growth=growth)
    return found, RandomTerms.of(data.design, criterion.method)


def profiled_variations(family: Family, data: ModelFrame, likelihood: Likelihood) -> Array:
    """The limits of each of the model's `variations`. A share is sought as its odds."""
    every = variations(data.design, family)
    follows = len(every) == 2 and every[1].besides  # a share that only one variance moves
    functions = [one.odds if one.besides is not None else one.of for one in every]
    with single_threaded_blas(), np.errstate(all="ignore"):
        criterion, _ = _criterion(family, data, likelihood, family.solve(data, likelihood))
        found = variance_limits(
            criterion, functions[:1] if follows else functions, family.confidence
        )
    found = np.vstack([found, found / follows]) if follows else found
    is_share = np.array([one.besides is not None for one in every])
    return np.where(is_share[:, None], found / (1 + found), found)


def _criterion(
    family: Family, data: ModelFrame, likelihood: Likelihood, plain: Maximum
) -> tuple[MixedLikelihood, Array]:
    """The mixed likelihood, and what turns its parameters into the design's."""
    likelihood, plain, basis = regular(likelihood, plain)
    return family.mixed(data, structure_of(data), likelihood, plain), basis
