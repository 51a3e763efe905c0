"""The LASSO."""

from cohorts import NUMBERS

import covstats as cs
from jobs.job import DEATH, Job


def lasso_path(frame):
    betas = cs.lasso(DEATH).path(frame).tidy()["estimate"].to_numpy().reshape(-1, 61)
    return betas[30, -len(NUMBERS) :]


JOBS = {
    # glmnet is timed at its default tolerance; the tests compare with a tightly converged one.
    "path": Job("LASSO path", 800_000, "8x", lasso_path, r_peer="R glmnet", tolerance=1e-4),
    # The tolerance allows for the peer's different random folds.
    "lasso": Job(
        "LASSO, 10-fold", 100_000, "10x",
        lambda frame: cs.lasso(DEATH).fit(frame).cross_validation().tidy()["error"].min(),
        r_peer="R cv.glmnet", tolerance=1e-3,
    ),
}  # fmt: skip
