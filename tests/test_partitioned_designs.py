"""Study designs on a partitioned cohort give the results that they give in memory."""

import functools
import gc
import itertools

import dask
import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats import partitions
from covstats.cohort import folder, lazy, regrouping
from covstats.cohort.cohort import PartitionedCohort
from covstats.core import partitioned_frame
from covstats.engine import leverage
from covstats.engine.mixed import quadrature
from covstats.formula import rows

EDGES = [0, 0, 170, 171, 171, 600]  # two partitions are empty, and one holds a single row
RISK, HAZARD = "death ~ age + sex + crp", "Surv(entry, days, death) ~ age + sex + crp"


def in_turn(self, summarise, merge=partitions.add):
    """A pass without Dask's scheduler, which would take most of the time."""
    answers = (partitions._attempt((*self.steps, summarise), own) for own in self.sources)
    if isinstance(answer := partitions._merged(merge, *answers), cs.CovstatsError):
        raise answer
    return answer


@pytest.fixture(autouse=True, scope="module")
def small_buckets():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regrouping, "BUCKET_ROWS", 300)
        patch.setattr(partitions.Partitions, "total", in_turn)
        yield


@pytest.fixture(scope="module")
def frame():
    random, n = np.random.default_rng(2), EDGES[-1]
    patient, site = random.integers(260, size=n), random.integers(11, size=n)
    site[-25:] = 11  # in the last partition only
    frame = pd.DataFrame(
        {
            "patient": [f"P{k}" for k in patient],
            "number": patient + 10**12,
            "row": random.permutation(n),
            "site": np.where(random.random(n) < 0.02, np.nan, site),
            "ward": [f"W{k}" for k in random.integers(24, size=n)],
            "region": np.where(patient % 13 == 0, 9, patient % 3),  # which has one unit
            "unit": np.where(patient % 13 == 0, 0, patient % 5),
            "age": 40 + random.gamma(4, 5, 260)[patient],
            "crp": np.where(random.random(n) < 0.05, np.nan, random.normal(0, 1, n)),
            "sex": random.choice(["Female", "Male"], n),
            "w": random.lognormal(0, 0.6, n) * (random.random(n) > 0.02),
            "copies": random.integers(4, size=n),
        }
    )
    frame["units"] = 1000 * (frame["region"] + 1)
    frame["treated"] = 1 * (random.logistic(size=n) < (frame["age"] - 60) / 12)
    time = random.exponential(20 * np.exp((60 - frame["age"]) / 30 + np.sin(site)))
    censoring = random.uniform(1, 30, n)
    frame["days"] = np.ceil(np.minimum(time, censoring))
    frame["entry"] = np.floor(frame["days"] * random.random(n) / 2) - 0.5 * (time > 9) + 0.5
    frame["death"] = (time < censoring).astype(int)
    return frame


def in_parts(frame):
    @functools.cache
    def parts(columns):
        return [cs.Cohort(frame[[*columns]].iloc[a:b]) for a, b in itertools.pairwise(EDGES)]

    def load(wanted):
        return partitions.Partitions(parts(tuple(sorted(wanted))))

    return PartitionedCohort(
        lazy.LazyRows(load, tuple(frame.columns), lambda: len(frame), object())
    )


@pytest.fixture(scope="module")
def both(frame):
    return cs.Cohort(frame), in_parts(frame)


def same(first, second):
    pd.testing.assert_frame_equal(first, second, check_dtype=False, rtol=1e-8, atol=1e-8)


def agree(analysis, both):
    whole, parted = map(analysis, both)
    same(whole.tidy(), parted.tidy())
    assert whole.record().methods == parted.record().methods
    assert whole.record().samples == parted.record().samples
    return whole, parted


def fit(spec, prepare=lambda cohort: cohort):
    return lambda cohort: spec.fit(prepare(cohort))


def by_patient(cohort):
    return cohort.identify("patient")


@functools.cache
def surveyed(cohort):
    design = {"weights": "w", "strata": "region", "psu": "unit", "fpc": "units"}
    return cohort.survey(**design).include("age > 50").derive(unit="0").rename(region="area")


DESIGNS = {
    "weights": fit(cs.logistic(RISK, weights="w / mean(w)")),
    "weighted Cox": fit(cs.cox(f"{HAZARD} + strata(region)", weights="w")),
    "frequencies": fit(cs.linear("days ~ age + sex + crp", frequencies="copies")),
    "frequencies in Cox": fit(cs.cox(HAZARD, frequencies="copies")),
    "frequencies and a mean": fit(cs.poisson("days ~ scale(age)", frequencies="copies")),
    "risk ratio": fit(cs.risk_ratio(RISK)),
    "sites": fit(cs.linear("days ~ age + sex + crp", cluster="site")),
    "sites in Cox": fit(cs.cox(f"{HAZARD} + strata(region)", cluster="site", weights="w")),
    "patients": fit(cs.logistic("death ~ rcs(age, 3) + scale(crp)"), by_patient),
    "patients in Cox": fit(cs.cox(HAZARD), lambda cohort: cohort.identify("number")),
    "patients and sites": fit(cs.poisson(RISK, cluster="site"), by_patient),
    "one row each": fit(cs.logistic(RISK), lambda cohort: cohort.identify("row")),
    "survey": fit(cs.logistic(RISK), surveyed),
    "survey in Cox": fit(
        cs.cox(HAZARD), lambda c: c.survey(weights="w", strata="region", psu="unit")
    ),
    "survey of rows": fit(cs.linear(RISK), lambda c: c.survey(strata="region", fpc="units")),
    "survey of patients": fit(cs.logistic(RISK), lambda c: by_patient(c).survey(weights="w")),
    "collected survey": fit(cs.logistic(RISK), lambda cohort: surveyed(cohort).collect()),
    "Table 1": lambda cohort: cs.table_one("age + sex", counted(cohort), "death"),
    "evaluation": lambda cohort: cs.evaluate("death ~ I(age / 200)", counted(cohort)),
}


def counted(cohort):
    return cohort.with_study(frequencies="copies")


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_gives_the_results_that_it_does_in_memory(both, name):
    fits = agree(DESIGNS[name], both)
    if name in ("sites in Cox", "frequencies in Cox"):
        same(*(own.proportional_hazards().tidy() for own in fits))


@pytest.mark.parametrize("name", ["sites in Cox", "survey in Cox"])
def test_many_clusters_are_brought_together(both, name, monkeypatch):
    monkeypatch.setattr(partitioned_frame, "MOST_LISTED", 3)
    monkeypatch.setattr("covstats.cohort.survey.MOST_STRATA", 5)
    monkeypatch.setattr(leverage, "_MAX_BLOCKS", 7)
    assert not agree(DESIGNS[name], both)[1].model.frame.sampling.shares_clusters


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("death ~ age + ward", cluster="site"),
        cs.cox("Surv(days, death) ~ age + ward + strata(sex)", cluster="site"),
        cs.cox("Surv(entry, days, death) ~ age + ward", weights="w"),
    ],
)
def test_a_large_factor_stays_coded_in_every_partition(both, spec, monkeypatch):
    monkeypatch.setattr(rows, "_CODED_SIZE", 10_000)
    monkeypatch.setattr(leverage, "_MAX_DENSE", 10_000)
    monkeypatch.setattr(leverage, "_MAX_BLOCKS", 7)
    likelihood = agree(spec.fit, both)[1].model.likelihood()
    assert min(likelihood.parts.each(lambda part: part.matrix.coded_width)) >= 22


@pytest.mark.parametrize(
    ("options", "prepare"),
    [
        ({"weights": "w"}, None),
        ({"frequencies": "copies", "cluster": "site"}, None),
        ({}, surveyed),
    ],
)
def test_curves_follow_the_design(both, options, prepare):
    spec = cs.kaplan_meier("Surv(days, death) ~ sex", **options)
    whole, parted = agree(fit(spec, prepare) if prepare else spec.fit, both)
    for ask in (lambda x: x.logrank(), lambda x: x.restricted_mean(15), lambda x: x.follow_up()):
        same(ask(whole).tidy(), ask(parted).tidy())


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("death ~ age + crp + (1 | site)"),
        cs.poisson("death ~ age + offset(log(days)) + (1 | site)", frequencies="copies"),
        cs.linear("days ~ age + crp + (1 | site)"),
    ],
)
def test_a_random_intercept_for_sites_that_span_partitions(both, spec, monkeypatch, tmp_path):
    monkeypatch.setattr(quadrature, "BLOCK_ROWS", 100)
    whole, parted = agree(spec.fit, both)
    assert parted.variance == pytest.approx(whole.variance, rel=1e-8)
    same(whole.sites().tidy(), parted.sites().tidy())
    same(whole.funnel().tidy(), parted.funnel().tidy())
    if spec.analysis.kind == "number":  # whose limits take no further passes
        loaded = cs.load(parted.save(tmp_path / "model.covstats"))
        same(whole.variances().tidy(), loaded.variances().tidy())


@pytest.fixture(scope="module")
def scores(both):
    return [cs.propensity("treated ~ age + sex + crp").fit(cohort) for cohort in both]


@pytest.mark.parametrize(
    ("weigh", "spec", "variables"),
    [
        (lambda own: own.weighted("ATE", truncate=0.05), cs.logistic("death ~ treated"), None),
        (
            lambda own: own.trimmed(0.2).weighted("ATT").include("days > 2").derive(age="0"),
            cs.cox("Surv(days, death) ~ treated + site", cluster="ward"),
            "~ site + ward",
        ),
    ],
)
def test_errors_allow_for_an_estimated_score(scores, weigh, spec, variables):
    cohorts = [*map(weigh, scores)]
    agree(spec.fit, cohorts)
    whole, parted = agree(lambda cohort: cs.covariate_balance(cohort, variables), cohorts)
    same(whole.sizes(), parted.sizes())
    assert repr(whole) == repr(parted)


def test_the_scores_themselves(scores):
    whole, parted = agree(lambda own: own, scores)
    same(whole.scores.to_frame(), parted.scores.compute().to_frame())
    for call in (parted.matched, parted.weighted().collect):
        with pytest.raises(cs.OptionError, match="ollect"):
            call()


def test_the_flow_and_a_split_count_patients(both):
    whole, parted = (by_patient(c).include("crp < 1").exclude("site == 3") for c in both)
    assert whole.record() == parted.record()
    assert parted.collect().frame.index.equals(whole.frame.index)
    train, test = (side.collect() for side in parted.split(0.3, stratify="death"))
    assert not set(train.frame["patient"]) & set(test.frame["patient"])
    assert test.exclusions[-1].patients == train.frame["patient"].nunique()


def test_levels_keep_their_order_when_patients_are_brought_together(frame):
    grades = frame.assign(grade=np.arange(len(frame))[::-1] // 3)  # each partition has its own
    cohort = in_parts(grades).identify("patient").derive(grade="factor(grade)")
    levels = cohort.split("age > 60")[0].collect().frame["grade"].cat.categories
    assert list(levels) == [str(k) for k in range(200)]


def test_sides_of_different_splits_are_not_taken_for_held_out(both):
    cohort = both[1]
    train, test = cohort.split(0.3)
    assert test.share_in(train) == 0
    assert cohort.identify("patient").split(0.3)[1].share_in(train) is None
    old, women = (cohort.derive(z=z).split("z") for z in ("age > 60", "sex == 'Female'"))
    assert old[1].share_in(women[0]) is None


def test_a_predictor_may_be_the_offset_too(both):
    spec = cs.poisson("death ~ log(days) + offset(log(days))")
    same(*(spec.fit(cohort).tidy() for cohort in both))


def test_reports_suppression_and_files(both, tmp_path):
    spec = cs.cox("Surv(days, death) ~ sex + age", exposure="sex", cluster="site")
    fits = agree(fit(spec, by_patient), both)
    reports = [cs.Report("Sex and death", suppress_below=5).add(own) for own in fits]
    assert str(reports[0].results()) == str(reports[1].results())
    supports = [own.model.support for own in fits]
    assert (supports[0].levels, supports[0].cells) == (supports[1].levels, supports[1].cells)
    first, second = (cs.load(own.save(tmp_path / "model.covstats", times=10)) for own in fits)
    same(first.tidy(), second.tidy())
    same(*(own.predict(both[0], time=10).to_frame() for own in (first, second)))
    assert first.model.kept_ranges == second.model.kept_ranges


def test_text_ids_of_a_folder_and_their_temporary_files(frame, both, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MOST_TEXTS", 50)
    (registry := tmp_path / "registry").mkdir()
    for k in range(3):
        frame.iloc[k::3].to_parquet(registry / f"{k}.parquet", index=False)
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        found = cs.logistic(RISK).fit(cs.read(registry, id="patient"))
    same(found.tidy(), cs.logistic(RISK).fit(by_patient(both[0])).tidy())
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("covstats-*"))
    assert [*tmp_path.glob("covstats-*/*")]
    del found
    gc.collect()
    assert not [*tmp_path.glob("covstats-*")]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda c: cs.table_one("age", by_patient(c)), "several rows for a patient"),
        (lambda c: cs.table_one("age", surveyed(c)), "survey's design"),
        (lambda c: cs.evaluate("death ~ age", surveyed(c)), "survey's design"),
        (lambda c: cs.lasso(RISK, weights="w").fit(c), "weights="),
        (lambda c: cs.kaplan_meier("Surv(days, death) ~ 1").fit(by_patient(c)), "several rows"),
        (lambda c: cs.logistic(RISK).fit(by_patient(c).include("age < 0")), "None of the 0 rows"),
        (lambda c: by_patient(c).drop("patient"), "id that repeats"),
        (lambda c: by_patient(c).survey(psu="ward"), "rows in several sampling units"),
        (lambda c: cs.logistic(RISK).fit(c.identify("site")), "site is missing in"),
    ],
)
def test_no_design_is_ignored(both, call, reason):
    with pytest.raises(cs.CovstatsError, match=reason):
        call(both[1])


def test_limits_are_stated(frame, monkeypatch):
    monkeypatch.setattr(regrouping, "MOST_BUCKET_ROWS", 100)
    monkeypatch.setattr(lazy, "MOST_REPEATS", 100)
    with pytest.raises(cs.CovstatsError, match="The limit is 100"):
        cs.logistic(RISK).fit(by_patient(in_parts(frame)))
    with pytest.raises(cs.CovstatsError, match="limited to 100 in each"):
        cs.table_one("age", counted(in_parts(frame)))
