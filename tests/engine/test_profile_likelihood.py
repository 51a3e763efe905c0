import numpy as np
import pytest
from pytest import approx

from covstats.engine.glm_likelihood import GLM
from covstats.engine.newton import maximise
from covstats.engine.profile_likelihood import Profile


@pytest.mark.parametrize("n", [40, 400, 20_000])  # searched for alone, in some steps, and in one
def test_limits_and_tests_agree_with_fits_that_hold_a_coefficient(n):
    random = np.random.default_rng(n)
    x = np.column_stack([np.ones(n), random.normal(size=n), random.random(n) < 0.2])
    x = np.column_stack([x, x[:, 1] + random.exponential(size=n)])
    y, weights = 1.0 * (random.logistic(size=n) < x @ [-1, 1, 0.5, 0]), random.integers(1, 3, n)
    best = maximise(likelihood := GLM(x, y, weights=weights))
    profile = Profile(likelihood, best)

    def held(column, value):
        others = np.delete(x, column, axis=1)
        return maximise(GLM(others, y, weights=weights, offset=value * x[:, column])).loglik

    for column, limits in enumerate(profile.limits(np.arange(4), 2)):
        assert limits[0] < best.beta[column] < limits[1]
        assert [best.loglik - held(column, own) for own in limits] == approx([2, 2], abs=1e-6)
    without = profile.logliks_without(np.eye(4, dtype=bool), "")
    assert without == approx([held(column, 0) for column in range(4)], abs=1e-7, rel=0)
