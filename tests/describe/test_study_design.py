"""Descriptions count patients, and allow for repeated rows, clusters and weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import covstats as cs
from covstats.cohort.resampling import Resample
from covstats.cohort.study import StudyDesign
from covstats.engine import clustered, mantel_haenszel

CALLS = {
    "table_one": lambda d: cs.table_one("age + bm + stage + trt + y", d, mean="age"),
    "by the event": lambda d: cs.table_one("y ~ age + bm + stage + trt", d),
    "weighted": lambda d: cs.table_one("trt ~ age + stage + y", d, weights="w"),
    "screen": lambda d: cs.screen("y ~ age + bm + stage + trt", d),
    "two_by_two": lambda d: cs.two_by_two("y ~ trt + strata(stage)", d),
    "correlations": lambda d: cs.correlations("y ~ age + bm + stage", d),
    "distributions": lambda d: cs.distributions("y ~ age + bm", d),
    "missingness": lambda d: cs.missingness("y ~ age + bm", d),
    "overlap": lambda d: cs.overlap("y + trt", d),
}


def episodes(frame):
    """Each follow-up in one to four parts, shuffled, with the event on the last."""
    rng = np.random.default_rng(1)
    parts = rng.integers(1, 5, len(frame))
    rows = frame.assign(id=range(len(frame)), parts=parts).loc[frame.index.repeat(parts)]
    k = rows.groupby("id").cumcount().to_numpy()
    rows = rows.assign(
        start=rows.t * k / rows.parts,
        stop=rows.t * (k + 1) / rows.parts,
        y=rows.y * (k + 1 == rows.parts),
    )
    return cs.Cohort(rows.sample(frac=1, random_state=1), id="id")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_episodes_repeats_and_frequencies_change_nothing(traps, call):
    wanted = call(traps).tidy()
    copies = cs.Cohort(pd.concat([traps.assign(id=range(len(traps)))] * 3), id="id")
    for cohort in (episodes(traps), copies):
        pd.testing.assert_frame_equal(call(cohort).tidy(), wanted, check_dtype=False)
        assert "from 120 patients" in " ".join(call(cohort).table().notes)
    if call is not CALLS["weighted"]:
        counted = cs.Cohort(traps).sampled(StudyDesign(frequencies="1 + trt"))
        written = traps.loc[traps.index.repeat(1 + traps.trt)]
        pd.testing.assert_frame_equal(call(counted).tidy(), call(written).tidy())


def test_episodes_change_no_rate(traps):
    cut = cs.rates("Surv(start, stop, y) ~ trt + stage", episodes(traps))
    pd.testing.assert_frame_equal(cut.tidy(), cs.rates("Surv(t, y) ~ trt + stage", traps).tidy())
    assert "Person-time is the sum of stop less start." in cut.table().notes[0]


def test_rates_of_recurrent_events_agree_with_r(from_r):
    wanted = from_r("recurrent")
    cohort = cs.Cohort(pd.DataFrame(wanted["rows"]), id="id")
    found = cs.rates("Surv(days, event) ~ arm + winter", cohort, per=1).tidy()
    assert found["n"].tolist() == [80, 40, 40, 80, 80]
    rate, error = wanted["overall"].values()
    limits = rate * np.exp(np.array([0, -1, 1]) * stats.t.ppf(0.975, 79) * error)
    assert found.loc[0, ["rate", "conf_low", "conf_high"]].tolist() == pytest.approx(limits)
    ratio, error = wanted["arm"].values()
    assert found.loc[2, "ratio"] == pytest.approx(ratio)
    # Welch's degrees of freedom lie between those of one group and of both.
    width = np.log(found.loc[2, "ratio_high"] / ratio) / error
    assert stats.t.ppf(0.975, 78) <= width <= stats.t.ppf(0.975, 39)
    # Within patients the sandwich is rightly below the Poisson variance.
    ratio, error = wanted["winter"].values()
    poisson = np.sqrt((1 / found["events"][3:]).sum())
    assert found.loc[4, "ratio"] == pytest.approx(ratio)
    assert error < poisson
    assert np.log(found.loc[4, "ratio_high"] / ratio) / error == pytest.approx(1.975, abs=0.01)


def test_one_patients_rate_has_no_robust_interval(from_r):
    rows = pd.DataFrame(from_r("recurrent")["rows"])
    worst = rows.groupby("id").event.sum().idxmax()
    cohort = cs.Cohort(rows.assign(lone=rows.id == worst), id="id")
    found = cs.rates("Surv(days, event) ~ lone", cohort).tidy().iloc[-1]
    assert found["ratio"] > 1
    assert found[["conf_low", "ratio_low", "p_value"]].isna().all()


def visits(seed, units=200, rows=5, columns=200):
    """Noise that is alike within units, as numbers, as a rare level and as three levels."""
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(units), rows)

    def alike(count):
        return rng.normal(size=(units, count))[unit] + 0.5 * rng.normal(size=(len(unit), count))

    x = alike(columns)
    kinds = [lambda v: v, lambda v: v > 2, lambda v: pd.cut(v, [-9, -0.5, 0.5, 9])]
    frame = pd.DataFrame({f"x{j}": kinds[j % 3](x[:, j]) for j in range(columns)})
    return frame.assign(unit=unit, y=alike(1)[:, 0] > 1, real=lambda d: d.y + alike(1)[:, 0])


@pytest.mark.parametrize(
    ("design", "units", "rows"),
    [
        (StudyDesign("unit"), 200, 5),
        (StudyDesign(cluster="unit"), 40, 20),
        (StudyDesign(cluster="unit"), 6, 150),
    ],
    ids=["patients", "clusters", "few clusters"],
)
def test_screening_dependent_noise_keeps_its_size_and_finds_a_signal(design, units, rows):
    frame = visits(1, units, rows)
    found = cs.screen("y ~ .", cs.Cohort(frame).sampled(design)).tidy().set_index("variable")
    assert found["p_value"]["real"] < 0.01
    noise = found.drop("real")
    assert 0.01 <= (noise["p_value"] < 0.05).mean() <= 0.08
    assert noise["p_adjusted"].min() > 0.05
    assert (cs.screen("y ~ . - unit", frame).tidy()["p_value"] < 0.05).mean() > 0.12


def test_the_score_test_on_paper():
    """With one row a unit, the sandwich's test is Student's, of the centred products."""
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=50), rng.integers(0, 2, 50)
    products = (x - x.mean()) * (y - y.mean())
    wanted = products.sum() ** 2 / (products**2).sum()
    assert clustered.score_test(x[:, None], y, np.arange(50)).p_value == pytest.approx(
        stats.ttest_1samp(products, 0).pvalue
    )
    thrice = clustered.score_test(np.tile(x, 3)[:, None], np.tile(y, 3), np.tile(np.arange(50), 3))
    assert thrice.statistic == pytest.approx(wanted, rel=0.03)


def test_an_excess_in_a_sparse_cell_is_seen():
    """Of 25 exposed patients, 10 have an outcome that 15% have: Fisher's P is 0.001."""
    x, y = np.arange(400) < 25, (np.arange(400) - 15) % 400 < 60
    found = clustered.score_test(x[:, None] * 1.0, y * 1, np.arange(400)).p_value
    assert stats.fisher_exact([[10, 15], [50, 325]]).pvalue < found < 0.01


def test_selection_by_screening_sees_patients_not_rows():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x")
    frame = frame.assign(y=rng.random(200) < special.expit(frame.x0), pt=range(200))
    model = cs.logistic("y ~ .").select("screen")
    repeated = cs.Cohort(pd.concat([frame] * 5), id="pt")
    assert model.fit(repeated).tidy()["term"].tolist()[1:] == ["x0"]


def test_a_bootstraps_copies_are_different_patients(traps):
    counts = np.random.default_rng(1).poisson(1, len(traps))
    cohort = cs.Cohort(traps)
    drawn = Resample("", lambda: counts).training(cohort)
    plain = traps.loc[traps.index.repeat(counts)]
    assert CALLS["screen"](drawn).tidy().equals(CALLS["screen"](plain).tidy())


def test_a_patient_counts_once_overall_and_in_each_of_their_groups(traps):
    cohort = cs.Cohort(traps.assign(id=range(120)), id="id")
    later = cohort.include("trt == 1").derive(age="age + 1")
    table = cs.table_one("age + y", cs.stack(First=cohort, Later=later, shared_ids=True), "cohort")
    found = table.tidy().query("variable == 'age'")
    assert found["n"].tolist() == [120, 120, len(later)]
    assert found["mean"].tolist() == pytest.approx(
        [traps.age.mean()] * 2 + [later.frame.age.mean()]
    )
    assert table.tidy()["p_value"].isna().all()
    assert "(n = 120)" in table.table().columns[1].header


def test_a_two_by_two_table_refuses_what_differs_within_patients():
    with pytest.raises(cs.DataError, match="one_per_patient"):
        cs.two_by_two("y ~ x1", cs.Cohort(visits(1, columns=2), id="unit"))


def test_breslow_day_is_not_given_for_matched_sets():
    rng = np.random.default_rng(1)
    sets = pd.DataFrame({"set": np.repeat(range(80), 3), "y": [1, 0, 0] * 80})
    result = cs.two_by_two("y ~ x + strata(set)", sets.assign(x=rng.random(240) < 0.4))
    assert np.isnan(result.tidy()["p_value"].iloc[-1])
    assert "Breslow-Day" not in repr(result)
    assert "too sparse" in repr(result).replace("\n", " ")
    events = rng.binomial(20, 0.4, (1000, 10, 2))
    p = [mantel_haenszel.homogeneity_p(t) for t in np.stack([20 - events, events], axis=-1)]
    assert np.mean(np.less(p, 0.05)) == pytest.approx(0.05, abs=0.02)


def test_the_flow_counts_patients():
    rows = pd.DataFrame({"id": list("aabbbcdeff"), "age": [9, 9, 40, 41, 42, None, 50, 60, 17, 18]})
    cohort = cs.Cohort(rows, id="id").include("age >= 18")
    found = cohort.flow().tidy()
    assert found["remaining"].tolist() == [10, 7, 6]
    assert found["patients"].tolist() == [6, 5, 4]
    assert [row.cells[1].value for row in cohort.flow().table().rows if row.heading] == [6, 4]
    sides = cohort.split(0.25)
    assert [side.flow().tidy()["patients"].iloc[-1] for side in sides] == [3, 1]
    boxes = cohort.one_per_patient().flow().table().rows
    assert [row.cells[1].value for row in boxes if row.heading] == [6, 4]
    late = cs.Cohort(rows).include("age >= 18").identify("id").flow().table()
    assert late.columns[1].header == "Rows"
    assert "6 rows of the cohort are from 4 patients" in late.notes[0]
