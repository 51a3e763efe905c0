import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import covstats as cs
from covstats.formula import parse

NA = None


@pytest.fixture(scope="module")
def cohort():
    return cs.Cohort(
        pd.DataFrame(
            {
                "x": [1.0, 4.0, 0.0, np.nan],
                "flag": pd.array([True, False, NA, True], "boolean"),
                "sex": ["Male", "Female", "Female", NA],
                "heart rate": [60, 70, 80, 90],
                "lab.value": ["1.5", "<0.5", NA, "2"],
                "came": pd.to_datetime(["2020-02-28", "2020-03-01", "2020-12-31", NA]),
                "left": ["2020-03-01", "2020-03-01 12:00", "2021-01-01", "2021-01-01"],
                "uk": ["01/02/2020", "13/02/2020", NA, NA],
                "code": ["8-712", "8-71", "9-71", NA],
            }
        )
    )


def result(cohort, expression):
    column = cohort.derive(answer=expression).frame["answer"]
    return [NA if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x^2", [1, 16, 0, NA]),
        ("x**0", [1, 1, 1, NA]),
        ("-x^2 + 2^3^2", [511, 496, 512, NA]),
        ("10 - x - 1 + 2 * x / 4", [8.5, 7, 9, NA]),
        ("`heart rate` %% 20", [0, 10, 0, 10]),
        ("x > 1", [False, True, False, NA]),
        ("0 < x <= 1", [True, False, False, NA]),
        ("x > 0 & flag", [True, False, False, NA]),
        ("x > 0 or flag", [True, True, NA, True]),
        ("!x == 1", [False, True, True, NA]),
        ("flag == 'yes'", [True, False, NA, True]),
        ("x %in% c(0, 1)", [True, False, True, NA]),
        ("sex not in ['Male', 'Other']", [False, True, True, NA]),
        ("x in (4, 5)", [False, True, False, NA]),
        ("is.na(sex)", [False, False, False, True]),
        ("between(x, 1, 4)", [True, True, False, NA]),
        ("ifelse(x > 0, log(x, 2), -1)", [0, 2, -1, NA]),
        ("ifelse(x > 0, sex, NA)", ["Male", "Female", NA, NA]),
        ("case_when(is.na(x), 'none', x < 1, 'low', 'high')", ["high", "high", "low", "none"]),
        ("coalesce(x, `heart rate`)", [1, 4, 0, 90]),
        ("coalesce(sex, 'Unknown')", ["Male", "Female", "Female", "Unknown"]),
        ("pmin(x, 2)", [1, 2, 0, NA]),
        ("pmax(x, 2, na.rm = TRUE)", [2, 4, 2, 2]),
        ("number(lab.value)", [1.5, NA, NA, 2]),
        ("x - median(x) + max(x)", [4, 7, 3, NA]),
        ("cut(x, [-1, 1, Inf])", ["(-1,1]", "(1,Inf]", "(-1,1]", NA]),
        ("cut(x, c(0, 1, 4), include.lowest = TRUE)", ["[0,1]", "(1,4]", "[0,1]", NA]),
        ("cut(x, c(0, 1, 5), c('a', 'b'), right = FALSE)", ["b", "b", "a", NA]),
        ("cut(x, c(-1, 1, 5), c('z', 'a')) >= 'a'", [False, True, False, NA]),
        ("factor(x, c(0, 1, 4), c('no', 'some', 'some'))", ["some", "some", "no", NA]),
        ("startswith(code, '8-71')", [True, True, False, NA]),
        ("date(left) - came", [2, 0.5, 1, NA]),
        ("hours(came, left)", [48, 12, 24, NA]),
        ("came + 2 >= '2020-03-02'", [False, True, True, NA]),
        ("left < '2020-03-02'", [True, True, False, False]),
        ("days(came, coalesce(came, left))", [0, 0, 0, NA]),
        ("month(date(uk, '%d/%m/%Y'))", [2, 2, NA, NA]),
        ("as.Date(left) <= '2020-03-01'", [True, True, False, False]),
        ("as.Date(date(left)) - came", [2, 0, 1, NA]),
        ("difftime(left, came, units = 'hours')", [48, 12, 24, NA]),
        ("paste(sex, x)", ["Male 1", "Female 4", "Female 0", NA]),
        ("grepl('^8', code)", [True, True, False, NA]),
        ("as.numeric(lab.value)", [1.5, NA, NA, 2]),
        ("factor(flag, c('TRUE', 'FALSE'), c('a', 'b'))", ["a", "b", NA, "a"]),
        ("factor(x > 1) %in% c('FALSE')", [True, False, True, NA]),
        ("flag == T", [True, False, NA, True]),
        ("year(came + 1)", [2020, 2020, 2021, NA]),
    ],
)
def test_values(cohort, expression, expected):
    assert result(cohort, expression) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("log(x)", "infinite or undefined in 1 rows, where x is 0"),
        ("sqrt(x - 2)", "undefined in 2 rows"),
        ("x / x", "undefined"),
        ("cut(x, [0, 1, 4])", r"x is 0.0 in 1 rows, outside every bin"),
        ("cut(x, c(3, 1))", "rising edges"),
        ("lab.value > 1", r"'<0.5', which is not a number.*number\(lab.value\)"),
        ("sex == 'female'", "Did you mean 'Female'"),
        ("sex > 'Female'", "not a number"),
        ("date(uk)", "'01/02/2020'.*Give the format"),
        ("came * 2", "is a date"),
        ("x & flag", "holds 0, 1, 4"),
        ("x = 1", "write == to compare"),
        ("heart rate > 1", "backticks"),
        ("sx == 'Male'", "Did you mean 'sex'"),
        ("lg(x)", "Did you mean 'log'"),
        ("min(x, 1)", r"use pmin\(\)"),
        ("qlogis(x)", "infinite or undefined"),
        ("x %in% 1:1e9", "at most 10,000 numbers"),
        ("x %in% seq(1, 5, -1)", "must reach 5"),
        ("x:flag", r"interaction\(a, b\)"),
        ("grepl('(', sex)", "fixed = TRUE"),
        ("relevel(sex, 'Mael')", "Did you mean 'Male'"),
        ("relevel(x, 1)", "put it in quotes"),
        ("difftime(left, came)", "needs its units"),
        ("log(x, bass = 2)", "bass"),
        ("x + [1, 2]", "in place of the list"),
        ("", "at its end"),
        ("(" * 100 + "x" + ")" * 100, "nests at most"),
        ("x" + " * x" * 100, "nests at most"),
        ("x + " * 60_000 + "x", "at most 200,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(cohort, expression, message):
    with pytest.raises(cs.CovstatsError, match=message):
        cohort.derive(answer=expression)


@pytest.mark.parametrize(
    "code",
    ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()", "(lambda: open('{}', 'w'))()"],
)
def test_python_is_never_run(traps, tmp_path, code):
    code = code.format(tmp_path / "made")
    with pytest.raises(cs.FormulaError):
        cs.Cohort(traps).include(code)
    with pytest.raises(cs.FormulaError):
        cs.logistic(f"y ~ age + I({code})").fit(traps)
    assert not list(tmp_path.iterdir())


def test_own_functions_are_passed_explicitly_and_replayed(traps):
    cohort = cs.Cohort(traps).define(decades=lambda age, per: age / per)
    own = cs.logistic("y ~ decades(age, 10)").fit(cohort)
    np.testing.assert_allclose(own.predict(traps), cs.logistic("y ~ age").fit(traps).predict(traps))


def test_time_zones():
    local = pd.to_datetime(["2020-03-28 23:30", "2020-12-31 23:30"]).tz_localize("America/Lima")
    cohort = cs.Cohort(
        pd.DataFrame({"a": local, "b": local.tz_convert("UTC"), "c": local.tz_localize(None)})
    )
    assert result(cohort, "b - a") == [0, 0]
    assert result(cohort, "year(a)") == [2020, 2020]
    assert result(cohort, "a < '2020-03-29'") == [True, False]
    assert result(cohort, "as.Date(a) == as.Date(c)") == [True, True]
    with pytest.raises(cs.DataError, match="time zone"):
        cohort.derive(gap="c - a")


def test_python_objects_are_read_as_what_they_are():
    frame = pd.DataFrame(
        {
            "dose": [Decimal("1.5"), None],
            "day": [datetime.date(2020, 1, 2), None],
            "stay": pd.to_timedelta(["36h", None]),
        }
    )
    assert result(cs.Cohort(frame), "dose + stay + (day - '2020-01-01')") == [4, NA]


WORDS = """x flag sex came left code lab.value `heart rate` . 0 1 2.5 1e308 'Male' '2020-03-01' ''
NA Inf TRUE + - * / ^ : ~ %in% %% == < >= & | ! not in ( ) [ ] , = c( log( cut( ifelse( case_when(
factor( date( days( year( scale( rcs( mean( quantile( pmin( coalesce( round( startswith( I( Surv(
strata( offset( number( between( ns( bs( poly( relevel( ordered( interaction( seq( ntile( paste(
substr( grepl( as.numeric( as.integer( as.Date( difftime( findInterval( range( cluster( frailty(
:: %/% T pi labels right ' ` \\ $ é"""
FUNCTIONS = [word for word in WORDS.split() if word.endswith("(")]
ATOMS = st.sampled_from(
    [
        *WORDS.split()[:7],
        ".",
        "0",
        "1",
        "3",
        "1e308",
        "'Male'",
        "'2020-03-01'",
        "NA",
        "Inf",
        "TRUE",
        "c()",
    ]
)
TREES = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds(
            "{} {} {}".format,
            inner,
            st.sampled_from([*"+-*/^:<&|", "==", "%in%", "%/%", "~"]),
            inner,
        )
        | st.builds(
            lambda f, args: f"{f}{', '.join(args)})",
            st.sampled_from(FUNCTIONS),
            st.lists(inner, max_size=3),
        )
    ),
    max_leaves=6,
)
TEXTS = (
    TREES
    | st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join)
    | st.text(max_size=12)
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(TEXTS)
@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_any_text_gives_an_answer_or_our_error(cohort, text):
    for attempt in (
        lambda: len(cohort.derive(answer=text)) == 4,
        lambda: cs.logistic(f"flag ~ {text}").fit(cohort).n <= 3,
        lambda: str(parse(str(parse(text)))) == str(parse(text)),
    ):
        try:
            assert attempt()
        except cs.CovstatsError as error:
            assert str(error)


@pytest.mark.parametrize("curve", ["ns(x)", "rcs(x, 3)", "poly(x, 2)"])
def test_a_curve_gives_no_groups(curve):
    frame = pd.DataFrame({"x": range(20), "days": range(1, 21), "death": [0, 1] * 10})
    for spec in (
        cs.kaplan_meier(f"Surv(days, death) ~ {curve}"),
        cs.cox(f"Surv(days, death) ~ strata({curve})"),
    ):
        with pytest.raises(cs.FormulaError, match="gives no groups"):
            spec.fit(frame)
