"""Partitioned cohorts give the in-memory results, on a cluster of two worker processes."""

import itertools
import os
import subprocess
import sys

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import covstats as cs
from covstats.engine import tally

EDGES = [0, 0, 300, 301, 301, 700, 900]  # two partitions are empty, and one holds a single row
SHAPE = "rcs(age, 4) + site + sex * treated + log(crp)"


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler,
            worker_dashboard_address="127.0.0.1:0", **options,
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture
def on_cluster(cluster):
    with dask.config.set(scheduler=cluster), cluster.as_current():
        yield cluster


@pytest.fixture(scope="module")
def frame():
    random, n = np.random.default_rng(1), EDGES[-1]
    frame = pd.DataFrame(
        {
            "age": random.normal(60, 15, n),
            "crp": np.where(random.random(n) < 0.05, np.nan, random.lognormal(3, 1, n)),
            "sex": random.choice(["Female", "Male"], n),
            "site": random.choice(["b", "C"], n),
            "treated": random.integers(2, size=n),
            "grade": random.choice([1, 2, 10], n),
        }
    )
    frame.loc[750:820, "site"] = "A"  # the reference level, in the last partition only
    frame.loc[:299, "grade"] = frame["grade"].clip(lower=2)
    time = random.exponential(20 * np.exp(0.4 * frame["treated"] - (frame["age"] - 60) / 30))
    censoring = random.uniform(1, 30, n)
    frame["days"] = np.ceil(np.minimum(time, censoring))
    frame["entry"] = np.floor(frame["days"] * random.random(n) / 2)
    frame["death"] = (time < censoring).astype(int)
    return frame


def in_parts(frame):
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise(EDGES)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


@pytest.fixture(scope="module")
def both(frame):
    return cs.Cohort(frame), cs.Cohort(in_parts(frame))


def same(first, second, tolerance=1e-8):
    options = {"check_dtype": False, "rtol": tolerance, "atol": tolerance}
    pd.testing.assert_frame_equal(first, second, **options)


def agree(analysis, both):
    whole, parted = map(analysis, both)
    same(whole.tidy(), parted.tidy())
    assert whole.record() == parted.record()
    assert repr(whole) == repr(parted)
    return whole, parted


ANALYSES = {
    "logistic": cs.logistic(f"death ~ {SHAPE}").fit,
    "poisson": cs.poisson("death ~ scale(age) + factor(grade) + offset(log(days))").fit,
    "cox": cs.cox("Surv(entry, days, death) ~ age + crp + site + strata(sex)").fit,
    "patients": lambda data: cs.logistic("death ~ sex").fit(
        data.derive(k="round(age)").identify("k")
    ),
    "lasso": cs.lasso("death ~ age + site + sex + treated + crp", penalty=0.02).fit,
    "curves": cs.kaplan_meier("Surv(days, death) ~ site + strata(sex)").fit,
    "table": lambda data: cs.table_one("age + crp + site + treated", data, "sex", mean="age"),
    "evaluation": lambda data: cs.evaluate("death ~ I(1 / (1 + exp(3 - age / 20)))", data),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_results_on_a_cluster_equal_those_in_memory(on_cluster, both, name):
    agree(ANALYSES[name], both)


def test_resampling_and_tuning_run_on_the_cluster(on_cluster, frame):
    spec = cs.logistic("death ~ age + sex")
    cohort = cs.Cohort(frame)
    search = cs.model("death ~ age + treated", learner="knn").tune(trials=2, folds=2)
    alone = spec.validate(cohort, folds=3).tidy(), search.fit(frame).predict(frame)
    before = on_cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    with joblib.parallel_config(backend="dask", client=on_cluster):
        same(alone[0], spec.validate(cohort, folds=3).tidy())
        assert alone[1].equals(search.fit(frame).predict(frame))
    assert on_cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_a_fit_survives_the_loss_of_a_worker(on_cluster, frame, tmp_path):
    tester, reads = os.getpid(), tmp_path / "reads"

    def fatal(part):
        """The worker that reads this partition for the fourth time, in mid-fit, ends itself."""
        if len(part) == 399 and os.getpid() != tester:
            with reads.open("a") as log:
                log.write(f"{os.getpid()}\n")
            if len(reads.read_text().split()) == 4:
                os._exit(1)
        return part

    spec = cs.logistic("death ~ age + site")
    fit = spec.fit(in_parts(frame).map_partitions(fatal, meta=frame.iloc[:0]))
    same(fit.tidy(), spec.fit(frame).tidy())
    readers = reads.read_text().split()
    assert len(readers) > 5
    assert readers[3] not in readers[4:]


def prepared(cohort):
    return (
        cohort.include("crp < quantile(crp, 0.95)", "Plausible")
        .exclude("age < 30")
        .derive(stage="factor(grade)", z="(age - mean(age)) / sd(age)")
        .rename(sex="gender")
        .band("age", [50, 70])
        .label(z="Age, per SD")
        .reference(gender="Male")
        .drop("entry")
    )


def test_preparation_and_its_flow(both):
    cohorts = whole, parted = [prepared(cohort) for cohort in both]
    same(whole.flow().tidy(), parted.flow().tidy())
    fits = agree(cs.logistic("death ~ stage + z + gender + age_band").fit, cohorts)
    assert repr(fits[0].table(crude=True)) == repr(fits[1].table(crude=True))
    collected = parted.collect()
    same(
        collected.frame.drop(columns=["gender", "site"]),
        whole.frame.drop(columns=["gender", "site"]),
    )
    assert collected.record() == whole.record()


@pytest.mark.parametrize(
    "spec",
    [
        cs.cox(f"Surv(days, death) ~ {SHAPE}", ties="breslow"),
        cs.risk_ratio("age > median(age) ~ sex + death"),
        cs.linear("age ~ site + crp"),
        cs.logistic("death ~ treated", intervals="profile"),
        cs.lasso("Surv(days, death) ~ age + treated", penalty=0.05),
        cs.lasso("age ~ death + site", penalty=0.5, alpha=0.5, keep="site"),
    ],
    ids=lambda spec: spec.formula,
)
def test_other_models_on_the_local_scheduler(both, spec):
    agree(spec.fit, both)


def test_curves_give_their_tests_and_means(both):
    curves = agree(cs.kaplan_meier("Surv(entry, days, death) ~ grade").fit, both)
    for verb in (lambda c: c.logrank(), lambda c: c.follow_up(), lambda c: c.restricted_mean(9)):
        same(*(verb(own).tidy() for own in curves))


def test_lasso_path_and_cross_validation(both):
    spec = cs.lasso("death ~ age + treated + site", folds=3)
    whole, parted = (spec.fit(cohort) for cohort in both)
    same(whole.path().tidy(), parted.path().tidy(), 1e-6)
    np.testing.assert_allclose(parted.model.search.error, whole.model.search.error, rtol=1e-4)
    same(whole.tidy(), parted.tidy(), 1e-6)
    assert whole.record() == parted.record()


@pytest.mark.parametrize(
    ("spec", "time"),
    [
        (cs.logistic("death ~ age + crp + site"), None),
        (cs.cox("Surv(days, death) ~ age + crp"), 10),
    ],
    ids=["logistic", "cox"],
)
def test_prediction_evaluation_and_saving(both, frame, tmp_path, spec, time):
    whole, parted = (spec.fit(cohort) for cohort in both)
    lazy = parted.predict(both[1], time)
    assert isinstance(lazy, dd.Series)
    same(lazy.compute().to_frame(), whole.predict(frame, time).to_frame())
    same(parted.predict_interval(frame, time), whole.predict_interval(frame, time))
    loaded = cs.load(parted.save(tmp_path / "model.covstats", times=time))
    np.testing.assert_allclose(loaded.predict(frame, time), lazy.compute())

    found = agree(
        lambda data: (parted if data is both[1] else whole).evaluate(data, time=time), both
    )
    assert found[1].apparent
    for verb in ("calibration", "roc", "decision_curve"):
        same(*(getattr(own, verb)().tidy() for own in found))


def test_a_split_keeps_the_test_rows_out_of_the_fit(both):
    train, test = both[1].split(0.25, stratify="death")
    rows = [set(side.collect().index) for side in (train, test)]
    assert [len(side) for side in rows] == [len(train), len(test)]
    assert len(rows[0] | rows[1]) == len(train) + len(test) == 900
    assert abs(len(test) - 225) < 4
    fit = cs.logistic("death ~ age").fit(train)
    assert "not used in model fitting" in str(fit.evaluate(test).record())
    assert fit.evaluate(train.include("age > 50")).apparent
    assert "was not checked" in str(fit.evaluate(both[1]).table().notes)
    assert "was not checked" in str(fit.evaluate(both[0]).table().notes)


def test_quantiles_stay_exact_when_values_are_too_many_to_count(both, monkeypatch):
    monkeypatch.setattr(tally, "MOST_VALUES", 200)
    agree(cs.logistic("death ~ rcs(age, 5) + rcs(pmax(crp, 8), 4)").fit, both)
    whole, parted = (cs.table_one("age + crp", cohort, "sex").tidy() for cohort in both)
    same(*(table.drop(columns=["test", "p_value"]) for table in (whole, parted)))
    assert parted["test"].str.contains("approximate").all()
    np.testing.assert_allclose(parted["p_value"], whole["p_value"], atol=0.02)

    whole, parted = (ANALYSES["evaluation"](cohort) for cohort in both)
    assert "approximate" in repr(parted)
    same(whole.confusion().tidy(), parted.confusion().tidy())
    same(whole.tidy(), parted.tidy(), 0.01)


def test_a_folder_reads_as_one_file_does(frame, tmp_path, monkeypatch):
    monkeypatch.setattr("covstats.cohort.folder.PARTITION_ROWS", 150)
    raw = frame.assign(smoker=np.where(frame.index > 800, "yes", "No"), crp=frame["crp"].fillna(-9))
    raw.loc[:9, ["sex", "smoker"]] = "NA"
    raw.to_parquet(tmp_path / "all.parquet")
    (folder := tmp_path / "parts").mkdir()
    for k, (first, end) in enumerate(itertools.pairwise(EDGES)):
        raw.iloc[first:end].to_parquet(folder / f"part.{2 * k}.parquet", row_group_size=100)
    cohorts = [cs.read(path, missing={"crp": [-9]}) for path in (tmp_path / "all.parquet", folder)]
    same(cohorts[0].frame, cohorts[1].collect().frame)
    spec = cs.logistic("death ~ . - days - entry")
    fits = [spec.fit(cohort) for cohort in cohorts]
    same(fits[0].tidy(), fits[1].tidy())
    cs.Report("Registry").add(cohorts[1].flow(), fits[1]).save(tmp_path / "report.md")

    raw.drop(columns="age").to_parquet(folder / "late.parquet")
    with pytest.raises(cs.FileError, match="has the columns 'age'"):
        cs.read(folder)


def test_folders_named_for_a_value_give_a_column(frame, tmp_path):
    frame.to_parquet(tmp_path, partition_cols=["site"])
    spec = cs.lasso("death ~ age + site", penalty=0.001)
    same(spec.fit(cs.read(tmp_path)).tidy(), spec.fit(frame).tidy())


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.pool("site", 5),
        lambda c: cs.screen("death ~ age", c),
        lambda c: cs.table_one("age", c, weights="crp"),
        lambda c: cs.logistic("death ~ age").impute().fit(c),
        lambda c: cs.logistic("death ~ age").validate(c, bootstrap=5),
        lambda c: cs.logistic("death ~ age").fit(c).influence(),
        lambda c: cs.lasso("Surv(days, death) ~ age + sex").fit(c),
        lambda c: cs.model("death ~ age", learner="knn").fit(c),
        lambda c: cs.logistic("death ~ age").fit(c).recalibrate(c),
        lambda c: cs.logistic("death ~ age").fit(c).risk_groups(c, "Surv(days, death)"),
        lambda c: cs.compare({"Age": cs.logistic("death ~ age").fit(c)}, c),
        lambda c: cs.evaluate("death ~ age", c, by="sex"),
    ],
)
def test_what_needs_all_rows_says_so(both, call):
    with pytest.raises(cs.OptionError, match=r"partitioned cohort.*collect\(\)"):
        call(both[1])


def test_a_partition_s_error_reaches_the_analyst(both):
    with pytest.raises(cs.DataError, match=r"infinite or undefined.*one partition"):
        both[1].derive(z="log(treated)")
    with pytest.raises(cs.FormulaError, match="Did you mean 'age'"):
        both[1].include("agee > 3")


def test_plain_fits_need_neither_dask_nor_any_heavy_library(tmp_path):
    script = (
        "import sys\n"
        "for name in 'dask statsmodels seaborn pingouin lifelines'.split():\n"
        "    sys.modules[name] = None\n"
        "import covstats as cs\n"
        "str(cs.cox('Surv(days, death) ~ age').fit(cs.datasets.inpatients()))\n"
        "cs.logistic('death ~ rcs(age, 3)').fit(cs.datasets.inpatients())\n"
        "cs.read(sys.argv[1])"
    )
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in run.stderr.splitlines()[-1]


def test_names_and_rare_levels_stay_out_of_a_model_file(frame, tmp_path):
    named = frame.assign(name=[f"Person {k}" for k in range(len(frame))])
    cohort = cs.Cohort(in_parts(named)).exclude('name == "Person 7"')
    saved = cs.logistic("death ~ site").fit(cohort).save(tmp_path / "model.covstats")
    assert "Person 7" not in saved.read_text()
    oldest = f"strata(age > {frame['age'].nlargest(3).min()})"
    with pytest.raises(cs.FileError, match="single out patients"):
        cs.cox(f"Surv(days, death) ~ treated + {oldest}").fit(cohort).save(saved)
