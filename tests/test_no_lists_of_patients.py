"""Whatever would give each patient a line of their own is refused."""

import pandas as pd
import pytest

import covstats as cs

FRAME = cs.datasets.inpatients(40, 3).frame.assign(death=[0, 1] * 20)
FRAME["name"] = [f"Person {k}" for k in range(40)]
DEATH, SURV = "death ~ age", "Surv(days, death)"
GROUPINGS = {
    "evaluate": lambda c, by: cs.logistic(DEATH).fit(c).evaluate(c, by=by),
    "evaluate_column": lambda c, by: cs.evaluate(DEATH, c, by=by),
    "compare": lambda c, by: cs.compare({"A": cs.logistic(DEATH).fit(c)}, c, by=by),
    "validate": lambda c, by: cs.logistic(DEATH).validate(c, site=by),
    "contest": lambda c, by: cs.compare({"A": cs.logistic(DEATH)}, c, site=by),
    "explain": lambda c, by: cs.logistic(DEATH).fit(c).explain(by=by),
    "subgroups": lambda c, by: cs.logistic(DEATH).fit(c).subgroups("age", by),
    "kaplan_meier": lambda c, by: cs.kaplan_meier(f"{SURV} ~ {by}").fit(c),
    "table_one": lambda c, by: cs.table_one("age", c, by=by),
    "missingness": lambda c, by: cs.missingness("age", c, by=by),
    "distributions": lambda c, by: cs.distributions("age", c, by=by),
    "rates": lambda c, by: cs.rates(f"{SURV} ~ {by}", c),
    "sites": lambda c, by: cs.cox(f"{SURV} ~ age", frailty=by).fit(c).sites(),
    "equation": lambda c, by: cs.cox(f"{SURV} ~ age + strata({by})").fit(c).equation(),
}
COHORTS = {
    "declared": (cs.Cohort(FRAME, id="patient"), "patient"),
    "undeclared": (cs.Cohort(FRAME), "name"),
    "repeated": (cs.Cohort(pd.concat([FRAME] * 3, ignore_index=True), id="patient"), "name"),
}


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
@pytest.mark.parametrize("kind", COHORTS)
@pytest.mark.parametrize("verb", GROUPINGS)
def test_groups_of_single_patients_are_refused(verb, kind):
    with pytest.raises(cs.CovstatsError, match=r"identifie|patients' own|does not allow") as caught:
        GROUPINGS[verb](*COHORTS[kind])
    assert "Person" not in str(caught.value)


def test_rows_that_stand_for_many_patients_are_no_single_patients():
    counted = FRAME.assign(f=6)
    fit = cs.logistic(DEATH, frequencies="f").fit(counted)
    assert fit.evaluate(counted, by="name", metrics="brier").tidy()["level"].nunique() == 41
