import numpy as np
import pandas as pd
import pytest

import covstats as cs


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", "-2", "+3", "−4"], [1, -2, 3, -4]),
        ([".5", "5.", "1e3", "2.5E-1"], [0.5, 5, 1000, 0.25]),
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "12"], [1234.5, 1234, 12]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1 234,5", "1\u202f000", "1’000"], [1234.5, 1000, 1000]),
        (["0,987", "1,234"], [0.987, 1.234]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1", "NA", "n/a", ".", "-", "NULL", "#DIV/0!", "Unknown"], [1, *[None] * 7]),
    ],
)
def test_numbers(read_column, listed, cells, numbers):
    assert listed(read_column(cells)) == numbers


def test_numbers_keep_every_digit(read_column, listed):
    numbers = (np.random.default_rng(1).normal(size=200) * np.logspace(-20, 20, 200)).tolist()
    assert listed(read_column(map(repr, numbers))) == numbers


@pytest.mark.parametrize(
    ("cells", "between", "point", "comma"),
    [
        (["1,234", "12"], ",", [1234, 12], [1.234, 12]),
        (["1,234", "12"], ";", [1234, 12], [1.234, 12]),
        (["1.234", "12"], ";", [1.234, 12], [1234, 12]),
    ],
)
def test_a_mark_that_could_be_either(read_column, listed, cells, between, point, comma):
    with pytest.raises(cs.DataError, match=rf"x holds '{cells[0]}'.*decimal="):
        listed(read_column(cells, between))
    assert listed(read_column(cells, between, decimal=".")) == point
    assert listed(read_column(cells, between, decimal=",")) == comma


def test_other_columns_show_the_decimal_mark(read, listed):
    assert listed(read("crp;x\n12,5;1,234\n")) == [1.234]
    assert listed(read("crp;x\n12.5;1.234\n")) == [1.234]
    with pytest.raises(cs.DataError, match="decimal="):
        listed(read("crp\tx\n12,5\t1.234\n"))
    with pytest.raises(cs.DataError, match="if they are lists"):
        listed(read('crp,x\n12.5,"1,2"\n'))
    assert listed(read('crp,x\n12.5,"1,2"\n', decimal=",")) == [1.2]


@pytest.mark.parametrize(
    "cells",
    [
        ["0.9", "1.2", "1,234"],
        ["0.9", "1.2", "1,5"],
        ["1.5", "<0.5"],
        ["0", "1", "1", "pending"],
        ["5", "<0.5", "<0.1", ">200"],
        ["5", "7", "None"],
        ["61 years", "45 years", "70 years"],
        ["12%", "30%", "45%"],
        ["08.5", "12.5"],
        ["045", "12", "61"],
    ],
)
def test_numbers_in_doubt_are_never_a_factor(read_column, listed, cells):
    cohort = read_column(cells)
    with pytest.raises(cs.DataError, match=r"x holds .* \(first in row \d\)"):
        cohort.column("x")
    assert cohort.frame["x"].tolist() == cells
    assert listed(cohort, "n")[0] == 1
    assert listed(read_column(cells, text="x")) == cells


def test_remedies_for_words_among_numbers(read_column, listed):
    cells = ["1.5", "<0.5", "pending", "3"]
    assert listed(read_column(cells, missing={"x": ["<0.5", "pending"]})) == [1.5, None, None, 3]
    assert listed(read_column(cells, numbers="x")) == [1.5, 0.5, None, 3]
    half = read_column(cells).recode(x={"<0.5": 0.25})
    with pytest.raises(cs.DataError, match="'pending'"):
        half.column("x")
    assert listed(half.recode(x={"pending": None})) == [1.5, 0.25, None, 3]
    assert listed(read_column(["1,5", "<0,5"], ";").recode(x={"<0,5": 0.25})) == [1.5, 0.25]


def test_taking_the_number_in_each_cell(read_column, listed):
    cells = ["$12", "-3 mmol/L", "approx. 7", "25 kg/m2", "\uff19\uff12", "5-10", "no info", "007"]
    assert listed(read_column(cells, numbers="x")) == [12, -3, 7, 25, 92, None, None, 7]


@pytest.mark.parametrize(
    "cells",
    [
        ["09", "10", "32"],
        ["12345678901234567891", "12345678901234567892"],
        ["<65", ">=65"],
        ["18-39", "40-59", "60+", "<18"],
        ["0", "1-2", ">2"],
        ["10 mg", "20 mg", "Placebo"] * 3,
        ["None", "Mild", "Unknown"],
        ["Na", "K"],
        ["-", "+", "++"],
        ["F", "M"],
        ["I26.0", "J12.8", "410"],
        ["1:20", "1:40", "1:160"],
    ],
)
def test_text_that_stays_text(read_column, listed, cells):
    assert listed(read_column(cells)) == cells


def test_missing_codes(read, listed):
    text = "age,x,state,town,died\n99,99.0,99,099,1/1/1900\n60,2,09,001,25/3/2020\n"
    cohort = read(text, missing={".": [99], "age": [], "died": "1900-01-01"})
    assert cohort.frame.iloc[0].isna().tolist() == [False, True, True, False, True]
    assert listed(read(text, missing=[99]), "age") == [None, 60]


def test_options_find_their_columns_in_another_case(read, listed):
    cohort = read("ID,AGE,Crp\n1,999,<1\n", id="id", missing={"age": 999}, numbers="CRP")
    assert (cohort.id, listed(cohort, "AGE"), listed(cohort, "Crp")) == ("ID", [None], [1])
    with pytest.raises(cs.OptionError, match="not a column"):
        read("AGE,Age\n1,2\n", text="age")


def test_text_keeps_namibia(read_column, listed):
    assert listed(read_column(["NA", "ZA", ""], text="x")) == ["NA", "ZA", None]


def test_ids(read_column, listed):
    for cells in (["1", "2", "3A"], ["abc1", "ABC1"], ["1e5", "2e5"]):
        assert listed(read_column(cells, id="x")) == cells
    with pytest.raises(cs.DataError, match="rounded"):
        read_column(["1.23457E+11", "1.23457E+11"], id="x")


@pytest.mark.parametrize("no_yes", ["0 1", "no YES", "N y", "False TRUE", "F T", "No 1"])
def test_every_spelling_of_yes_and_no_gives_one_result(traps, read, no_yes):
    spelt = dict(enumerate(no_yes.split()))
    text = traps.assign(y=traps["y"].map(spelt), trt=traps["trt"].map(spelt)).to_csv(index=False)
    estimates = cs.logistic("y ~ age + trt").fit(read(text)).tidy()["estimate"]
    assert estimates.iloc[-1] == pytest.approx(1.006515, abs=1e-6)


def test_spellings_of_a_word_are_one_level(read_column, listed):
    cells = ["male", "Male", "MALE", "Male", "Male.", "Never smoked", "never smoked"]
    assert listed(read_column(cells)) == ["Male"] * 5 + ["Never smoked"] * 2
    assert listed(read_column(["Y", "Y", "y", "N", "U"])) == ["Y", "Y", "Y", "N", "U"]


@pytest.mark.parametrize("cells", [["Aa", "AA", "aa"], ["m", "M", "F"], ["AaBb", "aabb"]])
def test_other_differences_of_case_are_ambiguous(read_column, listed, cells):
    cohort = read_column(cells)
    with pytest.raises(cs.DataError, match=rf"'{cells[0]}'.*letter case.*text=\['x'\]"):
        cohort.column("x")
    assert listed(read_column(cells, text="x")) == cells
    assert set(listed(cohort.recode(x={tuple(cells): "Any"}))) == {"Any"}


MOMENTS = pd.to_datetime(["2020-03-14 15:04:05", "2020-04-03 00:30:00", "2020-12-01 12:00:00"])


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y"),
        *("%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%d %B %Y", "%Y-%m-%dT%H:%M:%S.%f"),
        *("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S"),
    ],
)
def test_dates(read_column, listed, form):
    expected = MOMENTS if "%M" in form else MOMENTS.normalize()
    assert listed(read_column([*MOMENTS.strftime(form), "0000-00-00"])) == [*expected, None]


@pytest.mark.parametrize(
    ("cells", "order", "last"),
    [
        (["01/02/2020", "03/04/2020"], "dmy", "2020-04-03"),
        (["01/02/2020", "03/04/2020"], "mdy", "2020-03-04"),
        (["2020-02-01", "25/03/2020"], "dmy", "2020-03-25"),
        (["20-03-14", "20-04-25"], "ymd", "2020-04-25"),
    ],
)
def test_ambiguous_dates(read_column, listed, cells, order, last):
    with pytest.raises(cs.DataError, match=rf"'{cells[1]}'.*dates='{order}'"):
        listed(read_column(cells))
    assert listed(read_column(cells, dates=order))[-1] == pd.Timestamp(last)


@pytest.mark.parametrize(
    "cells",
    [
        ["25/03/2020", "26/03/2020", "03/27/2020"],
        ["2020-02-01", "2020-02-30"],
        ["2020-02-01", "9999-12-31"],
        ["2020-02-01", "43862"],
        ["2020-02-01", "pending"],
        ["25/03/20", "25/03/45"],
        ["2020-02-01 10:00Z", "2020-02-01 11:00"],
        ["2020-02-01 10:00", "2020-02-01 25:00"],
    ],
)
def test_dates_in_doubt(read_column, listed, cells):
    with pytest.raises(cs.DataError, match=f"x holds '{cells[-1]}'"):
        listed(read_column(cells))
    assert listed(read_column(cells, missing=cells[-1]))[0].year == 2020


def test_offsets_from_utc(read_column, listed):
    cells = ["2020-03-29T00:30:00+01:00", "2020-03-29 03:30+0200", "2020-03-28T20:00:00-05:30"]
    expected = pd.to_datetime(["2020-03-28 23:30Z", "2020-03-29 01:30Z", "2020-03-29 01:30Z"])
    assert listed(read_column(cells)) == list(expected)
    assert listed(read_column(cells[:1]))[0].day == 29


def test_serial_numbers_become_dates_on_request(read_column, listed):
    with pytest.raises(cs.DataError, match="serial numbers") as refusal:
        read_column(["43904"]).include("x > '2020-03-01'")
    cohort = read_column(["43904"]).derive(x=str(refusal.value).split("write ")[1].split(";")[0])
    assert listed(cohort) == [pd.Timestamp(2020, 3, 14)]


@pytest.mark.parametrize(
    ("cells", "option", "mended"),
    [
        (["1.5", "999", "pending", "<0.5", "3"], "missing", [1.5, None, None, None, 3]),
        (["1.5", "999", "don't know", "<0.5", "3"], "numbers", [1.5, None, None, 0.5, 3]),
        (["1", "2", "3", "2b"], "text", ["1", "2", "3", "2b"]),
        (["08.5", "12.5"], "numbers", [8.5, 12.5]),
        (["08.5", "12.5"], "text", ["08.5", "12.5"]),
        (["1,234", "12"], "decimal", [1234, 12]),
        (["Aa", "AA"], "text", ["Aa", "AA"]),
        (["01/02/2020"], "dates", [pd.Timestamp(2020, 2, 1)]),
        (["2020-02-01", "2020-02-30", "999"], "missing", None),
        (["2020-02-01", "2020-02-30"], "text", ["2020-02-01", "2020-02-30"]),
        (["1:30", "2:15", "late"], "missing", [*pd.to_timedelta([90, 135], "min"), None]),
    ],
)
def test_following_a_fault_s_remedy(read_column, listed, remedy, cells, option, mended):
    fault = read_column(cells, missing=[999]).faults["x"]
    cohort = read_column(cells, **{"missing": [999]} | remedy(fault, option))
    assert listed(cohort) == (mended or [pd.Timestamp(2020, 2, 1), None, None])


def test_durations(read_column, listed):
    cells = ["47:37", "00:05", "-1:30", "120:00:30", "1 days 06:00:00", "NA"]
    minutes = [47 * 60 + 37, 5, -90, 7200.5, 1800]
    assert listed(read_column(cells)) == [*pd.to_timedelta(minutes, "min"), None]


def test_a_time_of_day_adds_to_a_date(read, listed):
    cohort = read("day,time\n2020-03-14,09:30\n").derive(x="day + time")
    assert listed(cohort) == [pd.Timestamp("2020-03-14 09:30")]


def test_redcap_s_boxes(read_column, listed):
    cohort = read_column(["Checked", "Unchecked", ""])
    assert listed(cohort) == [True, False, None]
    assert len(cohort.include("x == 'Checked'")) == 1


@pytest.mark.parametrize(
    "cells",
    [["2205-03-14", "2206-01-02"], ["2101-03-14", "2150-06-01", "2210-01-02"], ["14 Mar 2305"]],
)
def test_dates_shifted_for_anonymity(read_column, listed, cells):
    assert [day.year for day in listed(read_column(cells))] == [
        int(max(cell.replace("-", " ").split(), key=len)) for cell in cells
    ]


@pytest.mark.parametrize("stray", ["2202-03-14", "2999-12-31", "1753-01-01"])
def test_one_far_date_is_no_shift(read_column, stray):
    assert stray in read_column(["2020-03-14", "2020-04-01", stray]).faults["x"]


@pytest.mark.parametrize(
    ("ids", "whole"),
    [
        (["99999", "1e+05", "1.2e+07"], [99999, 100000, 12000000]),
        (["A1", "2e+05"], ["A1", "200000"]),
    ],
)
def test_ids_that_r_wrote_as_powers_of_ten(read_column, listed, ids, whole):
    assert listed(read_column(ids, id="x")) == whole


@pytest.mark.parametrize("rounded", ["1E+11", "1.23457e+11", "1,2E+11"])
def test_ids_that_a_spreadsheet_rounded(read_column, rounded):
    with pytest.raises(cs.DataError, match="rounded"):
        read_column(["5", rounded], id="x")


def test_a_spreadsheet_s_errors_are_counted(read_column, listed):
    cells = ["1", "#NAME?", "#NAME?", "#REF!", "#N/A"]
    with pytest.warns(cs.CovstatsWarning, match="3 cells of 'x' became missing"):
        cohort = read_column(cells)
    assert listed(cohort) == [1, None, None, None, None]
    assert "gave no value (n = 4)" in cohort.methods[0].text
    assert listed(read_column(cells, missing=["#NAME?", "#REF!"])) == listed(cohort)
