import zipfile

import pandas as pd
import pyreadstat
import pytest

import covstats as cs
from covstats.cli import main


@pytest.fixture
def files(tmp_path):
    def files(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return [tmp_path / name for name in texts]

    return files


def test_a_column_is_judged_over_all_the_files(files, tmp_path, listed):
    paths = files({"b.csv": "day,x\n03/04/2020,10\n", "a.csv": "x;day\n09;25/04/2020\nNA;\n"})
    cohort = cs.read(paths)
    assert listed(cohort, "source") == ["b", "a", "a"]
    assert listed(cohort) == ["10", "09", None]
    assert listed(cohort, "day")[0] == pd.Timestamp(2020, 4, 3)
    assert listed(cs.read(tmp_path / "*.csv", source="site"), "site") == ["a", "a", "b"]
    assert listed(cs.read(tmp_path / "b*"), "source") == ["b"]


def test_a_fault_names_its_file(files):
    paths = files({"a.csv": "n,x\n1,5\n2,6\n", "b.csv": "n,x\n3,7\n4,<1\n"})
    assert "first in row 3 of b" in cs.read(paths).faults["x"]


def test_one_file_for_each_patient(files, tmp_path, listed):
    names = "time,test,value\n"
    files({
        "set/1001.txt": names + "00:00,Age,54\n06:59,HR,70\n07:00,HR,90\n47:37,HR,99\n",
        "set/1002.txt": names + "00:00,Age,61\n",
        "set/1003.txt": names,
    })  # fmt: skip
    results = cs.read(tmp_path / "set" / "*.txt", source="patient", id="patient")
    assert results.methods[0].text.endswith("read from 3 files. Of the tables, 1 had no rows.")
    patients = results.window(time="time", hours=7, test="test", value="value")
    outcomes = pd.DataFrame({"record": [1002, 1001], "died": [1, 0]})
    joined = patients.join(outcomes, on={"patient": "record"})
    assert (listed(joined, "HR"), listed(joined, "died")) == ([70, None], [0, 1])


def test_files_of_one_name_are_told_apart(files, tmp_path, listed):
    paths = files(dict.fromkeys(["n/a.csv", "s/a.csv", "s/a.txt"], "n,x\n1,2\n"))
    assert listed(cs.read(tmp_path / "**" / "a.csv"), "source") == ["n/a", "s/a"]
    assert listed(cs.read(paths[1:]), "source") == ["a.csv", "a.txt"]
    with pytest.raises(cs.FileError, match="twice"):
        cs.read([paths[0], paths[0]])


def test_an_id_in_two_files(files, listed, remedy):
    paths = files({"a.csv": "id,x\n1,5\n", "b.csv": "id,x\n1,6\n"})
    with pytest.raises(cs.DataError, match="id is 1 in more than one source") as refusal:
        cs.read(paths, id="id")
    assert listed(cs.read(paths, id="id", **remedy(refusal.value, "shared_ids")), "id") == [1, 1]
    assert listed(cs.read(paths, id="id", shared_ids=False), "id") == ["a:1", "b:1"]


def test_files_with_other_columns(files, listed, remedy):
    a, b, c = files({"a.csv": "n,x\n1,5\n", "b.csv": "n,X\n2,6\n", "c.csv": "source,k\nGP,1\n"})
    with pytest.warns(cs.CovstatsWarning, match="Only some of the tables have 'x', 'X'"):
        assert listed(cs.read([a, b])) == [5, None]
    with pytest.raises(cs.FileError, match="a and c have no column in common"):
        cs.read([a, c])
    with pytest.raises(cs.OptionError, match="already a column") as refusal:
        cs.read([c])
    assert cs.read([c], **remedy(refusal.value, "source")).columns == ["file", "source", "k"]


def test_sheets(tmp_path, listed, remedy):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx", engine="openpyxl") as book:
        for name, values in {"St.Ann": [1, 2], "2020": [2.5], "East": ["NA"], "Old": [9]}.items():
            pd.DataFrame({"n": 1, "x": values}).to_excel(book, sheet_name=name, index=False)
        book.book["Old"].sheet_state = "hidden"
        book.book.create_sheet("Empty")
    cohort = cs.read(path, sheet=["St.Ann", 2])
    assert (listed(cohort), listed(cohort, "source")) == ([1, 2, 2.5], ["St.Ann", "St.Ann", "2020"])
    assert listed(cs.read(path, sheet="*"), "source")[2:] == ["2020", "East"]
    with pytest.warns(cs.CovstatsWarning) as told:
        cs.read(path)
    assert listed(cs.read(path, **remedy(told[0].message, "sheet"))) == [2.5]
    with zipfile.ZipFile(packed := tmp_path / "a.zip", "w") as archive:
        archive.write(path, "a.xlsx")
    assert listed(cs.read(packed, sheet="2020")) == [2.5]


def test_files_in_an_archive(tmp_path, listed):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name in ("set/7.txt", "set/5.txt", "README.txt"):
            archive.writestr(name, "n,x\n1,2\n")
    assert listed(cs.read(path, sheet="*.txt"), "source") == ["5", "7"]


def test_labels_must_agree(tmp_path, listed):
    sexes = {"a": {1: "Male", 2: "Female"}, "b": {2: "Female"}, "c": {2: "Male"}}
    for name, labels in sexes.items():
        frame = pd.DataFrame({"x": [*labels]})
        pyreadstat.write_sav(frame, tmp_path / f"{name}.sav", variable_value_labels={"x": labels})
    assert listed(cs.read(tmp_path / "[ab].sav")) == ["Male", "Female", "Female"]
    assert "2 means 'Female' in one file and 'Male'" in cs.read(tmp_path / "*.sav").faults["x"]
    apart = {name: cs.read(tmp_path / f"{name}.sav") for name in "bc"}
    assert listed(cs.stack(apart)) == ["Female", "Male"]


def test_formats_can_be_mixed(files, tmp_path, listed):
    frame = pd.DataFrame({"x": [1.234], "day": [pd.Timestamp(2020, 3, 14)], "arm": ["B"]})
    frame.astype({"arm": "category"}).to_parquet(tmp_path / "a.parquet")
    files({"b.csv": "x,day,arm\n2,2020-03-15,A\n"})
    cohort = cs.read(tmp_path / "*")
    assert (listed(cohort), listed(cohort, "arm")) == ([1.234, 2], ["B", "A"])
    assert [day.day for day in listed(cohort, "day")] == [14, 15]


def test_a_folder_of_text_files_is_read_by_its_pattern(files, tmp_path):
    files({"a.csv": "n,x\n1,5\n"})
    with pytest.raises(cs.FileError, match="pattern") as refusal:
        cs.read(tmp_path)
    assert len(cs.read(str(refusal.value).split("'")[-2])) == 1
    with pytest.raises(cs.FileError, match="no file"):
        cs.read(tmp_path / "*.xlsx")


def test_the_command_reads_several_and_overwrites_none(files, tmp_path):
    paths = files({f"{name}.txt": "0\t1\n1\t2\n0\t3\n1\t2.5\n" * 5 for name in "ab"})
    options = [
        "column_1 ~ column_2 + site",
        "--no-header",
        "--source",
        "site",
        "--separator",
        "\\t",
    ]
    assert main(["report", *map(str, paths), *options, "-o", str(tmp_path / "r.md")]) == 0
    assert "read from 2 files" in (tmp_path / "r.md").read_text()
    assert main(["report", str(tmp_path / "*.txt"), *options, "-o", str(paths[1])]) == 2
