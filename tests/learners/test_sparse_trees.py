import numpy as np
import pandas as pd
import pytest
from pytest import approx

import covstats as cs
from covstats.learners import sparse_trees


@pytest.fixture(scope="module")
def rows():
    """Mostly yes/no columns, beside a number with zeros and two columns with gaps."""
    random, n = np.random.default_rng(0), 2_000
    frame = pd.DataFrame(1 * (random.random((n, 14)) < 0.15)).add_prefix("flag")
    count, some = random.integers(-2, 3, n), random.integers(2, size=n)
    eta = frame @ np.linspace(-1.5, 1.5, 14) + (count == 0) + some - 1
    return frame.assign(
        count=count,
        some=np.where(random.random(n) < 0.2, np.nan, some),
        lab=np.where(eta > 1, np.nan, random.normal(size=n)),
        y=1 * (random.logistic(size=n) < eta),
    )


@pytest.mark.parametrize("settings", [{"n_estimators": 15, "max_depth": 3}, {"learning_rate": 0.5}])
def test_the_trees_are_those_of_a_dense_matrix(rows, monkeypatch, tmp_path, settings):
    spec = cs.model("y ~ .", "xgboost", **settings)
    dense, restated = spec.fit(rows), []
    restate = sparse_trees.restate
    monkeypatch.setattr(sparse_trees, "_FEW_CELLS", 0)
    monkeypatch.setattr(sparse_trees, "restate", lambda *own: restated.append(restate(*own)))
    fit = spec.fit(rows)
    assert restated
    assert fit.predict(rows).to_numpy() == approx(dense.predict(rows).to_numpy(), abs=1e-6)
    assert fit.estimator.feature_importances_ == approx(dense.estimator.feature_importances_, 1e-4)
    saved = cs.load(fit.save(tmp_path / "model.json"))
    assert saved.predict(rows).to_numpy() == approx(dense.predict(rows).to_numpy(), abs=1e-6)


def test_a_monotone_constraint_keeps_the_zeros(rows, monkeypatch):
    from xgboost import XGBClassifier

    monkeypatch.setattr(sparse_trees, "_FEW_CELLS", 0)
    x = rows.filter(like="flag").to_numpy(float)
    assert sparse_trees.yes_no_columns(XGBClassifier(), x).all()
    assert sparse_trees.yes_no_columns(XGBClassifier(monotone_constraints=(1,) * 14), x) is None
