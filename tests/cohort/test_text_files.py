import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import covstats as cs
from covstats.cohort.files import delimited

CLEAN = """\
id,admitted,age,crp,smoker,ward
001,2020-03-14,61,12.5,yes,Médecine
002,2020-04-03,45,,no,Chirurgie
003,2020-04-25,70,1.234,no,Médecine
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name.replace("_", "."), text)
    return packed.getvalue()


def test_a_clean_file(read, listed):
    cohort = read(CLEAN)
    assert listed(cohort, "id") == ["001", "002", "003"]
    assert listed(cohort, "admitted")[1] == pd.Timestamp(2020, 4, 3)
    assert listed(cohort, "age") == [61, 45, 70]
    assert listed(cohort, "crp") == [12.5, None, 1.234]
    assert listed(cohort, "smoker") == [True, False, False]
    assert list(cohort.column("ward").cat.categories) == ["Chirurgie", "Médecine"]
    assert [m.text for m in cohort.methods] == ["The data were read from the file patients.csv."]


VARIANTS = {
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + EUROPEAN,
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")},
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "two encodings": CLEAN.encode().replace("é".encode(), b"\xe9", 1),
    "separate accent": CLEAN.replace("é", "e\u0301", 1),
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "Mac lines": CLEAN.replace("\n", "\r"),
    "title": "Ward export, March\n\n" + CLEAN,
    "title with commas": "Wards 1, 2, East, West, March, April, May\n\n" + CLEAN,
    "comment": "# a, b, c, d, e, f\n" + CLEAN,
    "ids kept from Excel": CLEAN.replace("001", '="001"'),
    "title on two lines": '"Ward\nexport"\n' + CLEAN,
    "padded title": "Ward export,,,,,\nSaved,2020-05-01,,,,\n,,,,,\n" + CLEAN,
    "group headings": "Patient,,Baseline,Baseline,Baseline,Stay\n" + CLEAN,
    "empty rows": CLEAN.replace("\n002", "\n\n,,,,,\n002") + "\n\n",
    "line of spaces": CLEAN.replace("\n002", "\n  \n002"),
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "spaces before quotes": CLEAN.replace(",Médecine", ', "Médecine"'),
    "line break in a value": CLEAN.replace("Chirurgie", '"Chirurgie\n"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("e\n", "e,\n"),
    "totals": CLEAN + "Total,,176,13.7,,\n",
    "summaries": CLEAN + "\nMean,,58.7,6.9,33%,-\nSD,,12.7,#DIV/0!,,\nTotal,,176,13.7,,\n",
    "padded footnote": CLEAN + ",,,,,\nKept by the ward,,,,,\n",
    "footnote without a gap": CLEAN + "Source: the ward's list\nEND\n",
    "section heading": CLEAN.replace("\n002", "\nApril,,,,,\n002"),
    "header again": CLEAN.replace("\n002", "\n" + CLEAN.split()[0] + "\n002"),
    "units": CLEAN.replace("\n001", "\n,,years,mg/L,,\n001"),
    "units with dashes": CLEAN.replace("\n001", "\n-,-,-,mg/L,-,\n001"),
    "dashes for units": CLEAN.replace("\n001", "\n-,,-,,-,\n001"),
    "descriptions": CLEAN.replace("\n001", "\nPatient,Day,Age,CRP,Smokes,Ward\n001"),
    "ruler": CLEAN.replace("\n001", "\n--,--------,---,---,------,----\n001"),
    "formulas copied too far": CLEAN + ",,,#N/A,,\n,,,#N/A,,\n",
    "spaces as separators": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "aligned columns": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "totals without a label": CLEAN + ",,176,,,\n",
    "quotes and trailing separators": re.sub(r"([^,\n]+)", r'"\1"', CLEAN).replace('e"\n', 'e",\n'),
    "footnote": CLEAN + "\n(3 rows affected)\n",
    "letter case": CLEAN.replace("yes", "Y").replace("no,C", "NO,C"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(README_txt="About", patients_csv=CLEAN),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_messy_file_gives_the_clean_one(read, variant):
    cohort = read(VARIANTS[variant])
    assert not cohort.faults
    pd.testing.assert_frame_equal(cohort.frame, read(CLEAN).frame)


@pytest.mark.parametrize("word", ["Peña", "São Paulo", "Tromsø", "µmol/L", "don’t", "Größe", "£"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accent_in_a_short_file(read, listed, word, encoding):
    assert listed(read(f"n,x\n1,{word}\n".encode(encoding))) == [word]


def test_other_encodings_and_separators_can_be_named(read, listed):
    cohort = read("n x\n1 Москва\n".encode("cp1251"), encoding="cp1251", separator=" ")
    assert listed(cohort) == ["Москва"]


@pytest.mark.parametrize(
    ("encoding", "names", "levels"),
    [
        ("cp1251", "номер,возраст,исход", ["выписан", "умер"]),
        ("cp1253", "κωδικός,ηλικία,έκβαση", ["εξιτήριο", "θάνατος"]),
        ("gbk", "编号,年龄,结局", ["治愈", "死亡"]),
        ("cp932", "番号,年齢,転帰", ["生存", "死亡"]),
        ("cp949", "번호,나이,결과", ["생존", "사망"]),
    ],
)
def test_other_scripts(read, listed, remedy, encoding, names, levels):
    data = "\n".join([names, *(f"{i},{50 + i},{levels[i % 2]}" for i in range(20))]).encode(
        encoding
    )
    with pytest.warns(cs.CovstatsWarning, match="taken to be") as told:
        cohort = read(data)
    assert cohort.columns == names.split(",")
    assert listed(cohort, cohort.columns[2])[:2] == levels
    assert read(data, **remedy(told[0].message, "encoding")).frame.equals(cohort.frame)


def test_an_accent_far_down_the_file(read, listed):
    assert (
        listed(read(("n,x\n" + "1,Lopez\n" * 30_000 + "2,Müller\n").encode("cp1252")))[-1]
        == "Müller"
    )


@pytest.mark.parametrize("between", [" ", "\t", ","])
def test_r_s_write_table(read, listed, between):
    rows = ['"age"|"x"', '"1"|60|"Left, upper"', '"2"|NA|"Right lower"']
    cohort = read("\n".join(rows).replace("|", between))
    assert cohort.columns == ["column_1", "age", "x"]
    assert (listed(cohort, "age"), listed(cohort)) == ([60, None], ["Left, upper", "Right lower"])


def test_text_under_the_name_of_a_workbook(read):
    assert len(read(CLEAN.replace(",", "\t"), "export.xls")) == 3


def test_ragged_rows_and_their_remedies(read, listed):
    short = "id,age,x\n1,60,5\n2,61\n3,62,7\n"
    with pytest.raises(cs.FileError, match=r"row 3 has 2 fields \('2', '61'\).*skip=\[3\].*pad="):
        read(short)
    assert listed(read(short, pad=True)) == [5, None, 7]
    skipped = read(short, skip=[3])
    assert listed(skipped) == [5, 7]
    assert skipped.flow().tidy()["remaining"].tolist() == [3, 2]


@pytest.mark.parametrize("row", ["2,61,5,6", "2,61,5,"])
def test_a_stray_separator_is_never_padded_away(read, row):
    with pytest.raises(cs.FileError, match="row 3 has 4 fields"):
        read(f"id,age,x\n1,60,5\n{row}\n3,62,7\n4,63,8\n", pad=True)


def test_a_header_without_a_name_for_row_names(read, listed):
    text = "age,x\n1,60,5\n2,61,6\n"
    with pytest.raises(cs.FileError, match=r"all 3 names with header=.* skip=\[1\]"):
        read(text)
    assert listed(read(text, header=["row", "age", "x"], skip=1)) == [5, 6]


def test_an_unclosed_quote_does_not_swallow_patients(read):
    with pytest.raises(cs.FileError, match="row 2 has a quotation mark"):
        read('id,note\n1,"well\n2,ill\n3,well\n')


@pytest.mark.parametrize(
    "rows",
    [
        ["1 61 Male 12.5", "2 45 Female 3.1"],
        ["P1 81 Male Pos 60", "P2 50 Male Pos 40to60", "P3 70 Female Neg 55", "P4 65 Male Pos 30"],
        ["P1 81 Male Pos 40to60", "P2 50 Male Pos 60", "P3 70 Female Neg 55"],
        ["1 61 pending", "2 45 3.1", "3 50 4.5"],
        ["Ann Female East Dead", "Bob Male East Alive", "Cy Male West Alive"],
        ["Ann NA Female East", "Bob 45 Male East", "Di 50 Female West"],
        ["East 0", "ICU2 0", "ICU2 1", "East 1"],
        ["af3c 61 Male East", "9b1e 45 Female West", "07dd 50 Male West"],
    ],
)
def test_a_file_without_names(read, listed, remedy, rows):
    text = "\n".join(rows).replace(" ", "\t")
    with pytest.raises(cs.FileError, match=r"row 1 .* look like values") as refusal:
        read(text)
    cohort = read(text, **remedy(refusal.value, "header"))
    assert [str(x) for x in listed(cohort, "column_1")] == [row.split()[0] for row in rows]
    assert len(read(text, header=list("abcde")[: len(rows[0].split())])) == len(rows)
    assert len(read(text, header=1)) == len(rows) - 1


@pytest.mark.parametrize(
    "header",
    [
        "id,age,CRP,,died\n,,day 1,day 7,",
        "id,age,CRP,CRP,died\nid,age,day 1,day 7,died",
        "id,age,CRP,,died\n,years,day 1,day 7,",
        ",,CRP,,\nid,age,day 1,day 7,died",
    ],
)
def test_names_in_two_rows(read, listed, header):
    cohort = read(header + "\n1,60,5,6,no\n2,70,7,8,yes\n")
    assert cohort.columns == ["id", "age", "CRP day 1", "CRP day 7", "died"]
    assert listed(cohort, "CRP day 7") == [6, 8]


def test_figures_as_the_second_row_of_names(read):
    cohort = read("id,CRP,,LDH,\n,1,7,1,7\nP1,5,6,200,210\nP2,7,8,300,310\n")
    assert (len(cohort), cohort.columns) == (2, ["id", "CRP 1", "CRP 7", "LDH 1", "LDH 7"])


def test_rows_that_are_set_aside_are_counted(read):
    cohort = read("id,x,y\n,mg/L,\n1,5.5,1\n2,6,2\nTotal,11.5,3\n")
    assert len(cohort) == 2
    assert "units, totals or notes (n = 2) were not read" in cohort.methods[0].text
    assert read("id,x\n,mg/L\n1,5.5\n2,6\n", skip=2).flow().tidy()["remaining"].tolist() == [3, 2]


@pytest.mark.parametrize(
    "text",
    [
        "id,age,x\nP1,,\nP2,60,5\nP3,,\n",
        "id,age,x\nP1,unknown,not done\nP2,60,5\nP3,61,6\n",
        "name,age,x\nAnn,old,pending\nBo Li,60,5\nCy Wu,,\n",
        "x,name\npending,Ann\n5.5,Bob\n6.5,Cy\n",
        "x,id,age\n5.5,1,60\npending,,\npending,3,61\n",
        "id,smoker\nP1,smoker\nP2,never\nP3,smoker\n",
        "id,age,x\nNA,NA,NA\n2,60,5\n3,61,6\n",
        "id,age,x\n,60,\n2,60,5\n,61,6\n",
    ],
)
def test_patients_with_few_values_stay(read, text):
    assert len(read(text)) == 3


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("id,2019,2020\n1,5,6\n", ["id", "2019", "2020"]),
        (",sex,ward\n0,Male,East\n", ["column_1", "sex", "ward"]),
        ("a,a,b\nMale,East,Old\n", ["a", "a_2", "b"]),
        ("ward\nEast wing\nWest wing\n", ["ward"]),
        (",,Survey,,\nid,age,sex,q1,q2\n1,60,M,3,4\n", ["id", "age", "sex", "q1", "q2"]),
        ("Site,Leeds\nid,age,q1,q2,q3\n1,60,2,3,4\n", ["id", "age", "q1", "q2", "q3"]),
        (
            "Patient,CRP,,LDH,\nid,in,out,in,out\n1,2,3,4,5\n",
            ["id", "CRP in", "CRP out", "LDH in", "LDH out"],
        ),
        ("crp\n1.5\n2.5\n", ["crp"]),
        ('"CRP,\nmg/L", age \n1,2\n', ["CRP, mg/L", "age"]),
        ("id,age,,,\n1,60,see,the,notes\n", ["id", "age", "column_3", "column_4", "column_5"]),
    ],
)
def test_unusual_headers(read, text, names):
    assert read(text).columns == names


def test_a_level_called_total_is_not_a_row_of_totals(read):
    assert len(read("resection,age\nTotal,60\nPartial,61\nTotal,62\n")) == 3
    assert len(read("resection,sex\nPartial,Male\nTotal,Male\n")) == 2


def test_a_repeated_name_stops_only_its_own_use(read, listed):
    cohort = read("y,na,k,na\n0,140,4,135\n1,141,5,136\n")
    assert listed(cohort, "k") == [4, 5]
    assert listed(cohort, "na_2") == [135, 136]
    for formula in ("y ~ na", "y ~ ."):
        with pytest.raises(cs.DataError, match=r"Several columns were named 'na'.*rename"):
            cs.logistic(formula).fit(cohort)
    assert listed(cohort.rename(na="x")) == [140, 141]
    assert not cohort.drop("na").faults


def test_an_archive_of_several_files(read):
    packed = zipped(a_csv=CLEAN, b_csv="id,x\n1,2\n")
    with pytest.raises(cs.FileError, match=r"'a\.csv', 'b\.csv'.*sheet='a\.csv'"):
        read(packed)
    assert read(packed, sheet="b.csv").columns == ["id", "x"]


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(a_csv=data)])
def test_a_decompression_bomb(read, monkeypatch, pack):
    monkeypatch.setattr("covstats.cohort.files.archive.ALWAYS_ALLOWED", 1000)
    with pytest.raises(cs.FileError, match="expands past the limit"):
        read(pack(b"0" * 2_000_000))


@pytest.mark.parametrize(
    ("content", "file", "message"),
    [
        ("", "a.csv", "empty"),
        ("id,age\n", "a.csv", "no rows"),
        ("<html><table></table></html>", "a.xls", "HTML"),
        ('[{"id": 1, "age": 2}]', "a.json", "JSON"),
        (bytes(range(32)) * 3 + bytes(50) + b"x", "a.csv", "not a table"),
        (gzip.compress(CLEAN.encode())[:40], "a.csv.gz", "Cannot read a.csv.gz"),
        (b"PAR1 and no more", "a.parquet", "Cannot read"),
        (CLEAN, "a.dta", "Cannot read"),
        ("a," * 60_000, "a.csv", "limit of 50,000 columns"),
    ],
    ids=range(9),
)
def test_files_that_hold_no_table(read, content, file, message):
    with pytest.raises(cs.FileError, match=message):
        read(content, file)


def test_a_misspelt_path(read, tmp_path):
    read(CLEAN)
    with pytest.raises(cs.FileError, match=r"Did you mean 'patients\.csv'"):
        cs.read(tmp_path / "patient.csv")


@pytest.mark.parametrize(
    "options",
    [
        {"missing": {"agee": [99]}},
        {"text": "wart"},
        {"decimal": ";"},
        {"dates": "dym"},
        {"header": 0},
        {"separator": ";;"},
    ],
)
def test_bad_options(read, options):
    with pytest.raises(cs.OptionError):
        read(CLEAN, **options)


def test_no_patient_is_lost_or_added_whatever_lies_around_the_table(read):
    rng = np.random.default_rng(1)
    pools = {
        "age": ["61", "45", "70", ""],
        "sex": ["Male", "Female"],
        "crp": ["12.5", "3", "7.1", "88", "<0.5", "pending"],
        "ward": ["East", "ICU 2", ""],
        "day": ["2020-03-14", "2020-04-25"],
    }
    for _ in range(40):
        names = ["id", *rng.permutation(list(pools))[: rng.integers(2, 6)]]
        rows = [[f"P{i}", *(rng.choice(pools[name]) for name in names[1:])] for i in range(12)]
        body = "".join(",".join(row) + "\n" for row in rows)
        title, note = rng.choice(["", "Ward list\n", "List\n\n"]), rng.choice(["", "\nSee notes\n"])
        cohort = read(title + ",".join(names) + "\n" + body + note)
        assert (cohort.columns, len(cohort)) == (names, 12)
        with pytest.raises(cs.FileError, match="look like values"):
            read(body)


@pytest.mark.parametrize("options", [{}, {"id": "code", "text": "plain", "numbers": "bounded"}])
def test_columns_of_few_repeats_are_read_like_any_other(tmp_path, monkeypatch, options):
    values = [f"{n % 1900 + 10}.5" for n in range(2000)]
    odd = {"plain": "7", "gaps": "NA", "bounded": "<3", "padded": "-07", "failed": "#N/A"}
    odd |= {"long": "1234567890123456789", "spaced": " 3 ", "comma": "2,5", "dash": "-"}
    frame = pd.DataFrame({name: [*values[2:], cell, cell] for name, cell in odd.items()})
    frame = frame.assign(code=[f"P{value}" for value in values])
    for name in "ab":
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    for path, more in ("a.csv", {}), ("*.csv", {"shared_ids": True}):
        found = cs.read(tmp_path / path, **options, **more)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_MANY_TEXTS", 10_000)
            expected = cs.read(tmp_path / path, **options, **more)
        pd.testing.assert_frame_equal(found.frame, expected.frame)
        assert found.faults == expected.faults != {}
