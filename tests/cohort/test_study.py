"""The study design: patients, units, weights and frequencies."""

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.cohort.study import StudyDesign

ROWS = pd.DataFrame(
    {
        "pt": list("aabcddef"),
        "site": ["x", None, "x", "y", "y", "z", "z", None],
        "p": [0.5, 0.5, 0.25, 1, 1, 1, 0.1, 0.2],
        "n": [1, 0, 2, 1, 1, 3, 1, 1],
    }
)


def test_units_join_clusters_with_patients():
    cohort = cs.Cohort(ROWS, id="pt").sampled(StudyDesign(cluster="site"))
    assert cohort.clusters().tolist() == [0, -1, 0, 1, 1, 2, 2, -1]
    assert cohort.units().tolist() == [0, 0, 0, 1, 1, 1, 1, 2]
    assert cohort.units(fewest=3).tolist() == cohort.patients().tolist()
    assert cohort.with_study(id=None).units().tolist() == [0, 3, 0, 1, 1, 2, 2, 4]
    assert cs.Cohort(ROWS).units().tolist() == list(range(8))


@pytest.mark.parametrize(
    ("option", "expression", "read"),
    [
        ("weights", "1/p", cs.Cohort.weights),
        ("frequencies", "n + 1", cs.Cohort.frequencies),
        ("cluster", 'site == "x"', cs.Cohort.clusters),
        ("cluster", "ifelse(p < 1, p, NA)", cs.Cohort.clusters),
    ],
)
def test_an_expression_equals_the_column_derived_from_it(option, expression, read):
    cohort = cs.Cohort(ROWS)
    assert read(cohort) is None
    written = cohort.sampled(StudyDesign(**{option: expression}))
    derived = cohort.derive({"a b": expression}).sampled(StudyDesign(**{option: "a b"}))
    np.testing.assert_array_equal(read(written), read(derived))
    for one in (written, derived):
        moved = one.rename({name: f"new {name}" for name in one.columns}).keep("new pt")
        np.testing.assert_array_equal(read(moved), read(written))


def test_options_are_laid_over_the_cohorts_own():
    cohort = cs.Cohort(ROWS, id="pt").sampled(StudyDesign(weights="1/p"))
    assert cohort.sampled(StudyDesign()) is cohort
    options = StudyDesign(weights="1/q", cluster="site")
    assert cohort.sampled(options).study == StudyDesign("pt", "1/q", None, "site")
    possible = cohort.sampled(options, where_possible=True)
    assert possible.study == StudyDesign("pt", "1/p", None, "site")
    assert possible.study.columns(possible) == ["p", "site"]
    with pytest.raises(cs.OptionError, match="not both"):
        cohort.sampled(StudyDesign(frequencies="n"))
    with pytest.raises(cs.DataError, match="need 'p'"):
        cohort.drop("p")


@pytest.mark.parametrize("frequencies", ["n", "n * 1"])
def test_frequencies_are_written_out_once(frequencies):
    options = StudyDesign(frequencies=frequencies)
    rows = cs.Cohort(ROWS).sampled(options).repeated()
    assert "".join(rows.column("pt")) == "abbcddddef"
    assert rows.frequencies() is None
    assert len(rows.sampled(options).repeated()) == 10
    with pytest.raises(cs.DataError, match="whole numbers"):
        cs.Cohort(ROWS).sampled(StudyDesign(frequencies="p")).frequencies()


def test_a_dropped_id_leaves_patient_numbers_only_if_it_repeats():
    cohort = cs.Cohort(ROWS, id="pt")
    dropped = cohort.drop("pt")
    assert "pt" not in dropped.columns
    assert dropped.column(dropped.id).tolist() == [1, 1, 2, 3, 4, 4, 5, 6]
    assert cohort.one_per_patient().drop("pt").columns == ["site", "p", "n"]
