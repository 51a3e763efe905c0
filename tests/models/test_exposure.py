import numpy as np
import pytest

import covstats as cs
from covstats.render import Estimate, Events

ADJUSTED = "diabetes + I(age / 10) + sex"


@pytest.fixture(scope="module")
def cohort():
    return cs.datasets.inpatients(n=500, seed=2).derive(w="1 + (age > 60)", stay="days + 1")


def cells(table, label):
    (row,) = (row for row in table.rows if row.cells[0] == label)
    return row.cells[1:]


def ratios(table, label):
    return [cell.value for cell in cells(table, label) if isinstance(cell, Estimate)]


def ratio(fit, variable="diabetes"):
    return fit.tidy(exponentiate=True).set_index("variable")["estimate"][variable]


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "site"}])
def test_the_table_has_both_groups_crude_and_adjusted(cohort, options):
    def fit(terms, **more):
        return cs.cox(f"Surv(days, death) ~ {terms}", **options, **more).fit(cohort)

    table = fit(ADJUSTED, exposure="diabetes").table()
    assert [row.cells[0] for row in table.rows] == ["Diabetes", "No", "Yes"]
    expected = [ratio(fit("diabetes")), ratio(fit(ADJUSTED))]
    assert ratios(table, "Yes")[-2:] == pytest.approx(expected)
    groups = cohort.frame.groupby("diabetes", observed=True)
    for label, (_, rows) in zip(("No", "Yes"), groups, strict=True):
        counts, time, *_ = cells(table, label)
        assert counts == Events(rows["death"].sum(), len(rows))
        assert time.value == pytest.approx(rows["days"].sum())
    assert "Adjusted for age (per 10 years) and sex." in table.notes
    assert str(table) == str(fit(ADJUSTED).table(only="diabetes"))


def test_a_rate_has_its_events_and_person_time(cohort):
    fit = cs.poisson("death ~ sex + age + offset(log(stay))", exposure="sex").fit(cohort)
    women, men = (cells(fit.table(), level) for level in ("Female", "Male"))
    rates = [counts.events / time.value for counts, time, *_ in (women, men)]
    assert ratios(fit.table(), "Male")[0] == pytest.approx(rates[1] / rates[0])


def test_the_exposure_outlasts_imputation_and_saving(cohort, tmp_path):
    spec = cs.logistic("death ~ diabetes + crp", exposure="diabetes").named("Main")
    fit = spec.impute_multiple(2).fit(cohort)
    assert ratios(fit.table(), "Yes")[1] == pytest.approx(ratio(fit))
    assert sum(cells(fit.table(), level)[0].total for level in ("No", "Yes")) == len(cohort)
    loaded = cs.load(fit.save(tmp_path / "model.json"))
    assert ratios(loaded.table(), "Yes") == pytest.approx([ratio(fit)])
    assert {fact.model for fact in loaded.record().facts} == {"", "Main"}
    assert [row.cells[0] for row in loaded.table(only=".").rows] == [
        "Diabetes",
        "C-reactive protein, mg/L",
    ]


def test_the_crude_model_keeps_a_modifier(cohort):
    table = cs.logistic("death ~ diabetes * sex + age", exposure="diabetes").fit(cohort).table()
    small = cs.logistic("death ~ diabetes * sex").fit(cohort)
    assert ratios(table, "Yes")[0] == pytest.approx(ratio(small))
    assert "Diabetes x Sex" in str(table)


def test_side_by_side_has_a_row_for_each_set_of_adjustments(cohort):
    terms = {"Age": "diabetes + age", "Full": ADJUSTED}
    fits = {name: cs.logistic(f"death ~ {own}").fit(cohort) for name, own in terms.items()}
    table = cs.side_by_side(fits).table(only="diabetes")
    fits = {"Crude": cs.logistic("death ~ diabetes").fit(cohort), **fits}
    assert [row.cells[0] for row in table.rows] == list(fits)
    found = np.ravel([ratios(table, name) for name in fits])
    assert found == pytest.approx([*map(ratio, fits.values())])


def test_an_exposure_outside_the_model_is_refused(cohort):
    with pytest.raises(cs.OptionError, match=r"'diabets' is not among.*diabetes"):
        cs.logistic("death ~ diabetes", exposure="diabets").fit(cohort)
    with pytest.raises(cs.OptionError, match="'sex' is not in the model"):
        cs.logistic("death ~ diabetes").fit(cohort).table(only="sex")
    with pytest.raises(cs.OptionError, match="one column or term"):
        cs.logistic("death ~ diabetes", exposure=["diabetes"])
