import argparse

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
