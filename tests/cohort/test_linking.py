import pandas as pd
import pytest

import covstats as cs


def table(ids, **columns):
    return cs.Cohort(pd.DataFrame({"id": ids, **columns}), id="id")


@pytest.fixture
def patients():
    return table(ids=[3, 1, 2], site=["A", "B", "A"])


def test_join_keeps_every_patient_and_counts_the_unmatched(patients, listed):
    other = table(ids=["2", "3", "9", None], x=[True, False, True, True]).label(x="Died")
    joined = patients.join(other)
    assert (listed(joined), joined.labels) == ([False, None, True], {"x": "Died"})
    assert joined.flow().tidy().iloc[-1][["rows", "left"]].tolist() == [1, False]


def test_join_on_other_columns(patients, listed):
    sites = pd.DataFrame({"site": ["B", "A"], "x": [200, 100]})
    assert listed(patients.join(sites, on="site")) == [100, 200, 100]
    stays = pd.DataFrame({"id": [1, 1, 2], "site": ["A", "B", "A"], "x": [5, 6, 7]})
    assert listed(patients.join(stays, on=["id", "site"])) == [None, 6, 7]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (table(ids=[1, 1], x=[5, 6]), "multiply patients.* id is 1"),
        (table(ids=[1], site=["A"]), "already has the columns 'site'"),
        (table(ids=["01", "2"], x=[5, 6]), "leading zeros"),
        (table(ids=["P1"], x=[5]), "No rows match"),
    ],
)
def test_joins_that_would_mislead(patients, other, message):
    with pytest.raises(cs.DataError, match=message):
        patients.join(other)


def test_a_fault_comes_along_in_a_join(patients, read):
    joined = patients.join(read("id,x\n1,5\n2,<1\n"))
    with pytest.raises(cs.DataError, match="'<1'"):
        joined.column("x")


def test_endpoints_from_prefixes(patients, listed, read):
    codes = read("id,code\n1,8-712.0\n1,i26.0\n2,18-71\n2,I260\n7,8-71\n3,\n")
    found = patients.endpoints(codes, "code", ventilated="8-71", clot=["I26.0", "I82"])
    assert listed(found, "ventilated") == [False, True, False]
    assert listed(found, "clot") == [False, True, True]
    with pytest.warns(cs.CovstatsWarning, match="No patient has a code that starts with 'X'"):
        patients.endpoints(codes, "code", other="X")


def test_a_column_for_each_code(patients, listed, read):
    found = patients.endpoints(read("id,code\n1,I26\n2,I26\n2,I26.9\n7,J12\n3,\n"), "code")
    assert listed(found, "I26") == [False, True, True]
    assert listed(found, "I26.9") == [False, False, True]
    assert listed(found, "J12") == [False, False, False]


def test_codes_that_were_read_as_numbers(patients, listed, read):
    text = "id,code\n1,410.10\n2,410.11\n"
    with pytest.raises(cs.DataError, match=r"text=\['code'\]"):
        patients.endpoints(read(text), "code", x="410.10")
    found = patients.endpoints(read(text, text="code"), "code", x="410.10")
    assert listed(found) == [False, True, False]


def test_stack_matches_columns_and_levels(patients, listed):
    other = table(ids=[8, 9], site=["C", "A"], x=[1.5, 2]).exclude("id == 8", "Moved")
    both = cs.stack(North=patients, South=other)
    assert listed(both, "cohort") == ["North"] * 3 + ["South"]
    assert (listed(both, "site"), listed(both)) == (["A", "B", "A", "A"], [None] * 3 + [2])
    assert both.flow().tidy()[["step", "remaining"]].to_numpy().tolist() == [
        ["Loaded", 5],
        ["South: Moved", 4],
    ]


def test_stacking_a_split_counts_patients_once(traps):
    cohort = cs.Cohort(traps).exclude("age > 70")
    train, test = cohort.split(0.5)
    assert cs.stack(Training=train, Test=test).flow().tidy().equals(cohort.flow().tidy())


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1, 2], ["Male", "Female"], "numbers in A, categories in B"),
        (["Male", "Female"], ["male", "Female"], "'Male' in one cohort and 'male'"),
    ],
)
def test_columns_that_do_not_stack(first, second, message):
    both = cs.stack(A=pd.DataFrame({"x": first}), B=pd.DataFrame({"x": second}))
    with pytest.raises(cs.DataError, match=message):
        both.column("x")


def test_the_same_id_in_two_files(patients):
    parts = {"A": patients, "B": table(ids=[1], site=["C"])}
    with pytest.raises(cs.DataError, match="shared_ids"):
        cs.stack(parts).split()
    assert len(set(cs.stack(parts, shared_ids=True).patients())) == 3
    assert len(set(cs.stack(parts, shared_ids=False).patients())) == 4


def test_keys_with_different_names(patients, listed):
    stays = pd.DataFrame({"no": [1, 1, 2], "place": ["A", "B", "A"], "x": [5, 6, 7]})
    joined = patients.join(stays, on={"id": "no", "site": "place"})
    assert (joined.columns, listed(joined)) == (["id", "site", "x"], [None, 6, 7])
    with pytest.raises(cs.DataError, match=r"no column 'id'.*on=\{'id': 'NAME'\}"):
        patients.join(stays)
    with pytest.raises(cs.DataError, match=r"no column 'id'.*identify\(\)"):
        patients.endpoints(stays, "place", x="B")
    found = patients.endpoints(cs.Cohort(stays).identify("no"), "place", x="B")
    assert listed(found) == [False, True, False]


def test_the_remedy_for_leading_zeros(patients, listed):
    other = cs.Cohort(pd.DataFrame({"case no": ["01", "02"], "x": [5, 6]}))
    with pytest.raises(cs.DataError, match=r"derive\(\{'case no': 'number\(`case no`\)'\}\)"):
        patients.join(other, on={"id": "case no"})
    mended = other.derive({"case no": "number(`case no`)"})
    assert listed(patients.join(mended, on={"id": "case no"})) == [None, 5, 6]


def test_ids_that_r_wrote_as_powers_of_ten(read, listed):
    cohort = table(ids=[99999, 100000])
    assert listed(cohort.join(read("id,x\n99999,5\n1e+05,6\n", id="id"))) == [5, 6]
    assert listed(cohort.join(table(ids=["99999", "1e+05"], x=[5, 6]))) == [5, 6]


def test_durations_stay_durations_in_a_stack(read, listed):
    both = cs.stack(A=read("n,x\n1,47:37\n"), B=read("n,y\n2,5\n"))
    assert listed(both) == [pd.Timedelta(minutes=2857), None]
