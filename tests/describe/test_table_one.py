import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.engine.contingency import DRAWS, independence_test


@pytest.fixture
def r(from_r):
    return from_r("describe")


@pytest.fixture
def weighted(traps):
    return traps.assign(
        iw=traps["w"] / 2 + traps["age"] / 100, untied=traps["bm"] + np.arange(1, 121) / 1e4
    )


def per_variable(result, column="p_value"):
    return dict(result.tidy().groupby("variable")[column].first())


@pytest.mark.parametrize("by", ["y", "stage"])
def test_tests_agree_with_r(traps, r, by):
    expected = r["groups"][by]
    for kind, mean in (("rank", False), ("welch", True), ("category", False)):
        found = cs.table_one(" + ".join(expected[kind]), traps, by=by, mean=mean)
        assert per_variable(found) == pytest.approx(expected[kind], rel=1e-8)
    found = cs.table_one("trt + factor(w)", traps, by=by)
    assert per_variable(found, "smd") == pytest.approx(expected["smd"])


@pytest.mark.parametrize("by", ["y", "stage"])
def test_weighted_tests_agree_with_the_survey_package(weighted, r, by):
    expected = r["groups"][by]
    data = weighted.astype({"cause": "category"})
    for kind in ("weighted_rank", "weighted_mean", "weighted_category"):
        options = {"by": by, "weights": "iw", "mean": kind == "weighted_mean"}
        found = cs.table_one(" + ".join(expected[kind]), data, **options)
        assert per_variable(found) == pytest.approx(expected[kind], rel=1e-8)


def test_summaries_agree_with_r(weighted, r):
    numbers = ["mean", "sd", "q1", "median", "q3"]
    assert list(cs.table_one("bm", weighted).tidy().loc[0, numbers]) == pytest.approx(r["bm"])
    found = cs.table_one("bm + stage", weighted, weights="iw").tidy()
    assert list(found.loc[0, numbers]) == pytest.approx(r["weighted_bm"])
    assert list(found["percent"][1:]) == pytest.approx(r["weighted_stage"])
    compared = cs.table_one("y ~ bm", weighted, weights="iw", mean="bm")
    assert per_variable(compared)["bm"] == pytest.approx(r["weighted_t"])


def test_the_scale_of_the_weights_changes_nothing(weighted):
    small, large = (cs.table_one("y ~ age + stage", weighted, weights=w) for w in ("iw", "64 * iw"))
    pd.testing.assert_frame_equal(small.tidy(), large.tidy())
    count, share = small.tidy().loc[3, ["count", "percent"]]
    assert count == (weighted["stage"] == "A").sum()
    assert small.table().texts()[2][1] == f"{count:.0f} ({share:.1f}%)"


def test_weighted_ranks_do_not_depend_on_the_order_of_tied_rows(weighted):
    one, other = (cs.table_one("y ~ t", data, weights="iw") for data in (weighted, weighted[::-1]))
    assert per_variable(one) == pytest.approx(per_variable(other))


def test_small_samples_without_ties_get_the_exact_rank_test(r):
    x = [1.1, 2.2, 3.3, 7.7, 9.9, 4.4, 8.8, 10.1, 11.2, 12.3, 13.4]
    data = pd.DataFrame({"x": x, "g": [0] * 5 + [1] * 6})
    assert per_variable(cs.table_one("x", data, by="g"))["x"] == pytest.approx(r["exact_rank"])


def test_sparse_tables_get_fishers_test_exactly_or_by_seeded_draws(r):
    names = set()
    for case in r["fisher"]:
        table, p = np.array(case["table"]), case["p"]
        found = independence_test(table, None, seed=1)
        error = 1e-9 if "exact" in found.name else 4 * np.sqrt(p * (1 - p) / DRAWS)
        assert found.p_value == pytest.approx(p, abs=error)
        assert found == independence_test(table, None, seed=1)
        names.add(found.name)
    assert len(names) == 2


def test_the_table_on_paper():
    data = pd.DataFrame(
        {
            "arm": ["a", "a", "a", "b", "b", "b", None],
            "x": [1, 2, 3, 5, 7, np.nan, 100],
            "ill": ["yes", "NO", None, "Yes", "yes", "yes", "no"],
        }
    )
    result = cs.table_one("x + ill", cs.Cohort(data).label(x="Dose"), by="arm", mean="x")
    table = result.table(smd=True, p_values=False, overall=False)
    assert [c.header for c in table.columns] == ["Characteristic", "a (n = 3)", "b (n = 3)", "SMD"]
    assert table.texts() == [
        ["Dose, mean (SD)", "2.0 (1.0)", "6.0 (1.4)", f"{4 / np.sqrt(1.5):.2f}"],
        ["Missing", "0", "1", ""],
        ["ill, n (%)", "1 (50.0%)", "3 (100.0%)", f"{0.5 / np.sqrt(0.125):.2f}"],
        ["Missing", "1", "0", ""],
    ]
    assert result.record().samples[0].n == 6
    notes = " ".join(result.table().notes)
    assert all(part in notes for part in ("Welch's t test", "Fisher's exact test", "n = 1"))


def test_dtypes_and_the_index_change_nothing(traps):
    plain = cs.table_one("y ~ age + bm + stage + trt", traps).tidy()
    awkward = traps.convert_dtypes().astype({"age": "int8", "trt": "boolean"}).sample(frac=1)
    found = cs.table_one("y ~ age + bm + stage + trt", awkward.set_axis([0] * 120)).tidy()
    pd.testing.assert_frame_equal(found, plain)


@pytest.mark.parametrize("options", [{}, {"mean": True}, {"weights": "w"}])
def test_what_cannot_be_tested_has_no_p_value(traps, options):
    data = traps.assign(same=0.1, empty=np.nan, never=False, one="a")
    data["half"] = data["age"].where(data["y"] == 1)
    result = cs.table_one("y ~ same + empty + never + one + half", data, **options)
    assert result.tidy()["p_value"].isna().all()
    assert "nan" not in repr(result.table(smd=True))


def test_a_reference_level_comes_first(traps):
    found = cs.table_one("stage", cs.Cohort(traps).reference(stage="C")).tidy()
    assert list(found["level"]) == ["C", "A", "B"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("age * trt", {}, "joined by +"),
        ("y ~ age", {"by": "trt"}, "groups once"),
        ("age", {"by": "bmi"}, "cut()"),
        ("age", {"by": "stge"}, "stage"),
        ("age + stage", {"mean": ["stage"]}, "not a numeric variable"),
        ("age", {"weights": "w - 2"}, "-1"),
        ("Surv(t, e) ~ age", {}, "belongs in a model"),
    ],
)
def test_mistakes_are_named(traps, formula, options, message):
    with pytest.raises(cs.CovstatsError) as error:
        cs.table_one(formula, traps, **options)
    assert message in str(error.value)
