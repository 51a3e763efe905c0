import argparse

import pytest

from covstats.cli import files


def test_each_remedy_exists_on_the_command_line(tmp_path, listed):
    path = tmp_path / "a.csv"
    path.write_text("id,na,na,x,dose,note\n,,,mg/L\n1,140,139,<=1,5 mg,a\n2,141,138,3,6 mg\n")
    parser = argparse.ArgumentParser()
    files.add_options(parser)
    options = "--skip 2 --pad --numbers dose --recode x=<=1=0.5 --rename na=first --drop note"
    args = parser.parse_args(options.split(), argparse.Namespace(file=[path]))
    cohort = files.read_cohort(args, needed=[])
    assert (cohort.columns, cohort.faults) == (["id", "first", "na_2", "x", "dose"], {})
    assert (listed(cohort), listed(cohort, "dose")) == ([0.5, 3], [5, 6])


@pytest.mark.parametrize(
    ("text", "options", "column"),
    [
        ("n,x\n1,5\n2,pending\n3,999\n", "--missing x=pending --missing x=999", [5, None, None]),
        ("1,5\n2,6\n", "--header n,x", [5, 6]),
        ("1,5\n2,6\n", "--no-header --rename column_2=x", [5, 6]),
        ("x,y\n1,5\n", "--id x --source site --no-shared-ids", ["a:1"]),
        ("n,x\n1,2020-03-04\n2,17/04/2020\n3,\n", "--swapped --derive x=month(x)", [4, 4, None]),
        ("n,x\n1,2020-03-04\n2,17/04/2020\n3,\n", "--no-swapped --derive x=month(x)", [3, 4, None]),
    ],
)
def test_options_that_are_spelt_differently(tmp_path, listed, text, options, column):
    (path := tmp_path / "a.csv").write_text(text)
    parser = argparse.ArgumentParser()
    files.add_file(parser)
    files.add_options(parser)
    args = parser.parse_args([str(path), *options.split()])
    assert listed(files.read_cohort(args, needed=[])) == column
