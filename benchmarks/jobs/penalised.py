"""The LASSO. adelie asks for NumPy 1 but runs on 2: `pip install --no-deps adelie`."""

import numpy as np
import pandas as pd
from cohorts import NUMBERS

import covstats as cs
from jobs.job import DEATH, Job


def lasso_path(frame):
    betas = cs.lasso(DEATH).path(frame).tidy()["estimate"].to_numpy().reshape(-1, 61)
    return betas[30, -len(NUMBERS) :]


def markers(columns, kind="independent"):
    """Ten of the columns, evenly spread, bear on death."""

    def data(rows):
        rng = np.random.default_rng(2)
        x = rng.normal(size=(rows, columns))
        if kind == "correlated":  # by 0.8 within blocks of 20, and by 0.2 between them
            blocks = rng.normal(size=(rows, columns // 20)).repeat(20, axis=1)
            x += np.sqrt(3) * blocks + rng.normal(size=(rows, 1))
        if kind == "yes/no":
            x = 1 * (x + 0.4 * rng.normal(size=(rows, 1)) > rng.uniform(0.3, 1.6, columns))
        true = x[:, :: columns // 10]
        eta = (true - true.mean(axis=0)) / true.std(axis=0) @ np.resize([0.6, -0.5], 10)
        return pd.DataFrame(x).add_prefix("x").assign(death=1 * (rng.logistic(size=rows) < eta - 1))

    return data


def wide_lasso(frame):
    """The least error, and the size of the coefficients at the 11th penalty."""
    fit = cs.lasso("death ~ .").fit(frame)
    return [fit.cross_validation().tidy()["error"].min(), abs(fit.model.search.betas[10, 1:]).sum()]


def adelie_lasso(frame):
    """At glmnet's penalties. Its own defaults are 5 folds, and a path a quarter or half as long."""
    import adelie

    x = np.asfortranarray(frame.drop(columns="death"), float)
    scales, family = x.std(axis=0), adelie.glm.binomial(frame["death"].to_numpy(float))
    x = (x - x.mean(axis=0)) / scales
    options = {"min_ratio": 1e-2 if len(x) < x.shape[1] else 1e-4, "progress_bar": False}
    errors = adelie.cv_grpnet(x, family, n_folds=10, seed=1, **options).avg_losses
    betas = adelie.grpnet(x, family, early_exit=False, **options).betas
    return [2 * errors.min(), abs(betas[10].toarray() / scales).sum()]


def wide_gap(ours, theirs):
    """The errors come from different random folds, so they may differ 20 times as much."""
    return (abs(ours / theirs - 1) / [20, 1]).max()


def wide(rows, columns, kind):
    return Job(
        f"LASSO, 10-fold, {columns:,} {kind} columns", rows, "2x", wide_lasso,
        {"adelie": adelie_lasso}, "R cv.glmnet", markers(columns, kind), gap=wide_gap,
        tolerance=5e-3,
    )  # fmt: skip


JOBS = {
    # glmnet is timed at its default tolerance; the tests compare with a tightly converged one.
    "path": Job("LASSO path", 800_000, "8x", lasso_path, r_peer="R glmnet", tolerance=1e-4),
    # The tolerance allows for the peer's different random folds.
    "lasso": Job(
        "LASSO, 10-fold", 100_000, "10x",
        lambda frame: cs.lasso(DEATH).fit(frame).cross_validation().tidy()["error"].min(),
        r_peer="R cv.glmnet", tolerance=1e-3,
    ),
    "lasso_wide": wide(300, 10_000, "independent"),
    "lasso_wide_correlated": wide(300, 10_000, "correlated"),
    "lasso_wide_yes_no": wide(300, 10_000, "yes/no"),
    "lasso_square": wide(2_000, 2_000, "independent"),
    "lasso_square_correlated": wide(2_000, 2_000, "correlated"),
}  # fmt: skip
