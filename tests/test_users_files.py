"""No save harms a file of patients, a link or a file's permissions."""

import os
import stat

import pytest

import covstats as cs
from covstats.cli import main

FRAME = cs.datasets.inpatients(120, 1).frame[["patient", "age", "sex", "death"]]
SAVED = {
    "table.txt": lambda fit: fit.table(),
    "figure.svg": lambda fit: fit.plot(),
    "report.md": lambda fit: cs.Report("Study").add(fit.table()),
    "checklist.html": lambda fit: cs.Report("Study", "strobe").add(fit.table()).checklist().table(),
    "model.covstats": lambda fit: fit,
}
posix = pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")


def written(path, frame=FRAME):
    frame.to_csv(path, index=False)
    return path


def fitted(cohort=FRAME):
    return cs.logistic("death ~ age").fit(cohort)


def refuses(saved, path):
    before = path.read_bytes()
    with pytest.raises(cs.FileError, match="Patients were read from"):
        saved.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", SAVED)
def test_neither_the_patients_file_nor_a_folder_is_replaced(tmp_path, name):
    source = written(tmp_path / name)
    saved = SAVED[name](fitted(cs.read(source)))
    refuses(saved, source)
    (tmp_path / f"old-{name}").mkdir()
    for folder in (tmp_path, tmp_path / f"old-{name}", "."):
        with pytest.raises(cs.FileError, match="is a folder"):
            saved.save(folder)


@posix
def test_the_patients_file_is_known_under_any_name(tmp_path, monkeypatch):
    source = written(tmp_path / "a.txt")
    (tmp_path / "soft.txt").symlink_to(source)
    (tmp_path / "hard.txt").hardlink_to(source)
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path)
    table = fitted(cs.read("soft.txt")).table()
    monkeypatch.chdir("below")
    for name in ("a.txt", "soft.txt", "hard.txt", "below/../a.txt"):
        refuses(table, tmp_path / name)
    refuses(table, source.rename(tmp_path / "moved.txt"))
    table.save(source)  # the name is free again
    table.save(source)


def test_every_file_behind_a_cohort_is_kept(tmp_path):
    a, b, c = (written(tmp_path / f"{k}.txt", FRAME[k::3]) for k in range(3))
    joined = written(tmp_path / "joined.txt", FRAME[["patient"]].assign(extra=1))
    cohort = cs.stack({"Two": cs.read([a, b]).drop("source"), "One": cs.read(c)})
    table = fitted(cohort.identify("patient").join(cs.read(joined))).table()
    for path in (a, b, c, joined):
        refuses(table, path)


def test_a_file_in_a_folder_of_parquet_is_kept(tmp_path):
    pytest.importorskip("dask")
    FRAME.to_parquet(tmp_path / "part.parquet")
    cs.read(tmp_path)
    refuses(fitted(), tmp_path / "part.parquet")


def test_the_command_keeps_its_input_and_names_a_folder(tmp_path, capsys):
    source = written(tmp_path / "a.txt")
    for output, message in ((source, "is an input"), (tmp_path, "is a folder")):
        assert main(["report", str(source), "death ~ age", "-o", str(output)]) != 0
        assert message in capsys.readouterr().err


def test_no_path_reaches_a_model_file_or_a_report(tmp_path):
    (tmp_path / "ward-seven").mkdir()
    fit = fitted(cs.read(written(tmp_path / "ward-seven" / "a.csv")))
    assert b"ward-seven" not in fit.save(tmp_path / "model.covstats").read_bytes()
    assert "ward-seven" not in str(cs.Report("Study", "strobe").add(fit))


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_links_and_permissions_stay(tmp_path, link, mode):
    first, second, table = tmp_path / "first.txt", tmp_path / "second.txt", fitted().table()
    first.write_text("An earlier table, which was longer than the next. " * 100)
    first.chmod(mode)
    getattr(second, link)(first)
    assert table.save(second) == second
    assert first.samefile(second)
    assert second.is_symlink() == (link == "symlink_to")
    assert first.read_bytes() == table.save(tmp_path / "plain.txt").read_bytes()
    assert stat.S_IMODE(first.stat().st_mode) == mode
    assert len([*tmp_path.iterdir()]) == 3


@pytest.mark.parametrize("path", [None, 3, "a\0.txt"])
def test_what_is_no_path_is_refused(path):
    fit = fitted()
    for use in (cs.load, cs.read, fit.save, fit.table().save, cs.Report("Study").save):
        with pytest.raises(cs.CovstatsError, match="path"):
            use(path)


def test_a_name_may_begin_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cs.load(fitted().save("~draft.covstats")).n == len(FRAME)
