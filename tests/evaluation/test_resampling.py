import numpy as np
import pytest
from pytest import approx

import covstats as cs
from covstats.cohort import resampling
from covstats.engine.meta_analysis import pool
from covstats.formula import parse_formula


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_stratified_and_keep_patients_whole(seed):
    random = np.random.default_rng(seed)
    patients = random.permutation(np.repeat(np.arange(200), random.integers(1, 4, 200)))
    folds = resampling.folds(patients, (patients < 23) * 1.0, 5, repeats=2, seed=seed)
    for repeat in (folds[:5], folds[5:]):
        assert sorted(np.concatenate([fold.test for fold in repeat])) == list(range(len(patients)))
    for fold in folds:
        tested = np.unique(patients[fold.test])
        assert not np.isin(patients[fold.train], tested).any()
        assert len(tested) == 40 and (tested < 23).sum() in (4, 5)
    assert not np.array_equal(folds[0].test, folds[5].test)


def test_a_bootstraps_copies_stay_together_in_inner_folds(traps):
    cohort = cs.Cohort(traps.assign(row=range(120)))
    sample = resampling.bootstraps(cohort.patients(), 2)[0].training(cohort)
    formula, origin = parse_formula("y ~ .", sample), sample.column("row").to_numpy()
    assert len(sample) == 120 > len(set(origin))
    assert formula == parse_formula("y ~ .", cohort)
    for fold in resampling.stratified_folds(sample, sample.values("y").numbers(), 5):
        assert not set(origin[fold.train]) & set(origin[fold.test])


def test_failures_are_counted_until_all_fail():
    folds = resampling.folds(np.arange(10), None, 5)

    def task(fold):
        if fold in folds[:2]:
            raise cs.FitError("No luck.")
        return fold.label

    runs = resampling.run(task, folds)
    assert (runs.answers, runs.failures) == (["Fold 3", "Fold 4", "Fold 5"], {"No luck.": 2})
    with pytest.raises(cs.FitError, match=r"All 2 resamples failed\. No luck"):
        resampling.run(task, folds[:2])


def test_a_patient_at_two_sites_is_refused(traps):
    cohort = cs.Cohort(traps.assign(patient=np.arange(120) // 2), id="patient")
    with pytest.raises(cs.DataError, match="several levels of site"):
        resampling.sites(cohort, "site")


def test_pooling_agrees_with_metafor(from_r):
    for case in from_r("performance")["pooled"]:
        assert list(pool(np.array(case["y"]), np.array(case["se"]))) == approx(
            case["answer"], abs=1e-7
        )
