"""What a survival model's file says of single patients, and how well it still predicts."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.engine.coarsening import roundest

FORMULA = "Surv(days, death) ~ age + nodes + treated"
SPECS = {
    "cox": cs.cox(FORMULA),
    "stratified": cs.cox(f"{FORMULA} + strata(half)"),
    "weighted": cs.cox(FORMULA, weights="weight"),
    "frailty": cs.cox(FORMULA, frailty="site"),
    "fine-gray": cs.fine_gray("Surv(days, cause) ~ age + nodes + treated"),
    "lasso": cs.lasso(FORMULA, penalty=0.005),
    "pooled": cs.cox(f"{FORMULA} + marker").impute_multiple(2, iterations=1),
    "ensemble": cs.ensemble([cs.cox(FORMULA), cs.lasso(FORMULA, penalty=0.01)]),
}


def simulated(n=400, seed=1, days=lambda time: np.ceil(time * 3000)):
    random = np.random.default_rng(seed)
    age, nodes, treated = random.integers(30, 80, n), random.poisson(4, n), random.random(n) < 0.5
    time = random.exponential(np.exp(0.4 * treated - 0.03 * (age - 55) - 0.1 * nodes))
    end = random.uniform(0.2, 1.5, n)
    return pd.DataFrame(
        {
            "days": days(np.minimum(time, end)),
            "death": time < end,
            "cause": np.where(time < end, 1, 2 * (random.random(n) < 0.2)),
            "age": age,
            "nodes": nodes,
            "treated": treated,
            "marker": np.where(random.random(n) < 0.1, np.nan, random.normal(size=n)),
            "half": random.choice(["east", "west"], n),
            "site": random.choice(list("ABCDEF"), n),
            "weight": random.choice([20, 30], n),
        }
    )


ROWS = simulated()


def baselines(path):
    found = []
    keep = lambda part: found.append(part) or part  # noqa: E731
    json.loads(path.read_text(), object_hook=keep)
    return [part for part in found if part.get("type") == "baseline hazard"]


def recovered(path):
    """The patients whose day and predictors a search of the file's steps finds."""
    (curve,) = baselines(path)
    model = json.loads(path.read_text())["model"]
    grid = np.array([*itertools.product(range(30, 80), range(20), (0, 1))])
    scores = np.exp((grid - model["centres"]["values"]) @ model["maximum"]["beta"]["values"])
    steps = np.diff(curve["hazard"]["values"][:-1], prepend=0)
    days = np.array(curve["time"]["values"])[steps > 0]
    left = -np.diff(np.exp(curve["shift"]) / steps[steps > 0])
    which, cell = np.nonzero(np.isclose(left[:, None], scores, rtol=1e-8, atol=0))
    real = set(ROWS[["days", "age", "nodes", "treated"]].itertuples(index=False, name=None))
    return real & {(day, *values) for day, values in zip(days[which], grid[cell], strict=True)}


def test_patients_are_recovered_only_from_a_file_that_keeps_rows(path):
    fit = SPECS["cox"].fit(ROWS)
    assert len(recovered(fit.save(path, keep_rows=True))) > 100
    assert cs.load(path).predict(ROWS, 777).equals(fit.predict(ROWS, 777))
    assert not recovered(cs.load(path).save(path))
    assert not recovered(fit.save(path))
    assert not recovered(fit.save(path, times=[180, 365, 730, 1825]))


@pytest.mark.parametrize("name", [*SPECS, "recalibrated"])
def test_every_survival_model_is_close_and_exact_where_asked(name, path):
    fit = SPECS.get(name, SPECS["cox"]).fit(ROWS)
    if name == "recalibrated":
        fit = fit.recalibrate(simulated(seed=2), "slope")
    loaded, rows = cs.load(fit.save(path, times=[365, 1000])), ROWS.dropna()[:50]
    for time in (365, 1000):
        np.testing.assert_allclose(loaded.predict(rows, time), fit.predict(rows, time), rtol=1e-12)
    times = range(50, 3000, 200)
    assert np.mean([abs(loaded.predict(rows, t) - fit.predict(rows, t)) for t in times]) < 0.01
    assert baselines(path)
    for curve in baselines(path):
        assert curve["shift"] == 0 and not curve["variance"]["values"] and not curve["patients"]
        assert not set(curve["follow_up"]["values"]) & set(ROWS.groupby("half")["days"].max())
        assert np.isin(np.unique(curve["time"]["values"]), ROWS["days"]).mean() < 0.3


@pytest.mark.parametrize(
    "days",
    [
        lambda time: time,
        lambda time: 60 + 20 * time,
        lambda time: np.floor(time * 20).clip(0, 21),
        lambda time: 6 * np.ceil(time * 5),
        lambda time: np.where(time < 0.2, np.ceil(time * 50), 365),
    ],
    ids=["continuous", "age", "days from 0", "visits", "early events"],
)
def test_any_clock_gives_a_close_curve_that_rises_over_several_events(days, path):
    rows = simulated(days=days)
    fit = cs.cox(FORMULA).fit(rows)
    loaded = cs.load(fit.save(path))
    times = np.quantile(rows["days"], np.linspace(0.02, 0.9, 12), method="lower")
    risks = [np.array([one.predict(rows, time) for time in times]) for one in (fit, loaded)]
    assert abs(risks[0] - risks[1]).mean() < 0.005
    curve = loaded.model.baseline
    assert (np.diff(curve.time) >= 0).all() and (np.diff(curve.hazard[:-1]) >= 0).all()
    events = rows["days"][rows["death"]]
    for j in np.flatnonzero(np.diff(curve.hazard[:-1])):
        assert events.between(*curve.time[j : j + 2]).sum() >= 5


def test_follow_up_ends_a_little_early_unless_many_share_the_end_or_it_is_named(path):
    fit, last = cs.cox(FORMULA).fit(ROWS), ROWS["days"].max()
    assert 0.9 * last <= cs.load(fit.save(path)).model.baseline.follow_up[0] < last
    with pytest.raises(cs.OptionError, match="follow-up in the model's file ends"):
        cs.load(path).predict(ROWS, last)
    assert cs.load(fit.save(path, times=last - 1)).predict(ROWS, last - 1).notna().all()
    closed = ROWS.assign(days=ROWS["days"].clip(0, 1234), death=ROWS.eval("death & days < 1234"))
    assert cs.load(cs.cox(FORMULA).fit(closed).save(path)).model.baseline.follow_up[0] == 1234


def test_a_stratum_with_one_event_gives_neither_its_day_nor_its_step(path):
    rows = ROWS.copy()
    rows.loc[[*rows.index[~rows["death"]][:20], rows.index[rows["death"]][0]], "half"] = "north"
    curve = cs.load(SPECS["stratified"].fit(rows).save(path)).model.baseline
    own = slice(*curve.starts[1:3])
    assert set(curve.time[own]) == {0, curve.follow_up[1]}
    assert 0 < curve.hazard[own].max() == float(f"{curve.hazard[own].max():.1g}")


@pytest.mark.parametrize("name", ["cox", "weighted"])
def test_times_that_would_isolate_a_patient_are_refused(name, path):
    fit, events = SPECS[name].fit(ROWS), ROWS["days"][ROWS["death"]]
    days = np.sort(events.drop_duplicates(keep=False))
    for times in ([days[50] - 1, days[50]], range(100, 200), days[:2] + 0.5):
        with pytest.raises(cs.OptionError, match=r"single out a patient.*further apart"):
            fit.save(path, times=times)
    assert not path.exists()


def test_a_curve_without_counts_is_coarsened_as_one_with_them():
    """As that of a version 1 file is. Under weights, each step is taken for one patient."""
    rows = simulated(days=lambda time: np.ceil(time * 10))
    exact = cs.cox(FORMULA, ties="breslow").fit(rows).model.baseline
    found, expected = replace(exact, patients=None).coarsened([15]), exact.coarsened([15])
    assert np.array_equal(found.hazard, expected.hazard)
    heavy = ROWS.assign(weight=np.where(ROWS.index == ROWS["death"].idxmax(), 50, 1))
    weighted = cs.cox(FORMULA, weights="weight").fit(heavy).model.baseline
    coarse = replace(weighted, patients=None).coarsened()
    assert not np.diff(coarse.hazard[:-1])[np.diff(coarse.time) == 0].any()


def test_times_must_suit_the_model(path):
    fit = cs.cox(FORMULA).fit(ROWS)
    for times, message in ((9999, "Follow-up ends"), ([-1], "not negative"), ("soon", "numbers")):
        with pytest.raises(cs.OptionError, match=message):
            fit.save(path, times=times)
    with pytest.raises(cs.OptionError, match="Only a survival model"):
        cs.logistic("death ~ age").fit(ROWS).save(path, times=30)
    loaded = cs.load(fit.save(path, times=365))
    assert loaded.save(path.with_name("again"), times=365).read_bytes() == path.read_bytes()
    with pytest.raises(cs.OptionError, match="did not keep the exact risk by 730"):
        loaded.save(path, times=730)


@pytest.mark.parametrize(
    "low, high, expected",
    [(2394, 2659, 2500), (37, 38, 37), (0.31, 0.47, 0.4), (-3, 4, 0), (-27, -23, -25), (6, 12, 10)],
)
def test_roundest(low, high, expected):
    assert roundest(low, high) == expected
