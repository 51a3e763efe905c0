"""SHAP values, importance and nomograms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import covstats as cs

from . import artists as see
from .artists import same

LABELS = {"age": "Age", "sex": "Sex", "smoking": "Smoking", "spo2": "Oxygen"}


@pytest.fixture(scope="module")
def shap(odds, frame):
    """A regression's SHAP value is its term, less that term's mean."""
    beta = odds.tidy().set_index("term")["estimate"]
    terms = pd.DataFrame(
        {
            "age": beta["age"] * frame["age"],
            "sex": beta["sexMale"] * (frame["sex"] == "Male"),
            "smoking": [beta.get(f"smoking{level}", 0) for level in frame["smoking"]],
            "spo2": beta["spo2"] * frame["spo2"],
        }
    )
    return terms - terms.mean()


def check_swarms(figure, axes, shap, frame):
    (swarm,) = axes.collections
    x, y = np.asarray(swarm.get_offsets()).T
    rows = see.ticks(figure.axes[0].yaxis)
    beside = np.array([rows[round(height)].partition(":")[0] for height in y])
    for name, label in LABELS.items():
        same(x[beside == label], shap[name])
    see.measures(axes.xaxis, "SHAP value (log-odds)", x)

    # The oldest and the men have the colour that the key calls high.
    key = figure.axes[-1]
    (mesh,) = (found for found in key.collections if found.get_array() is not None)
    shades = {text[:3]: mesh.to_rgba(float(place)) for place, text in see.ticks(key.yaxis).items()}
    colours = swarm.get_facecolors()
    same(colours[beside == "Sex"], [shades["Hig" if s == "Male" else "Low"] for s in frame["sex"]])
    from_high = abs(colours[beside == "Age"] - shades["Hig"]).sum(axis=1)
    assert np.corrcoef(from_high, frame["age"])[0, 1] < -0.9
    assert "Sex: Male" in rows.values()


def test_shap_swarms(odds, cohort, shap, frame):
    figure = odds.explain(cohort).plot()
    check_swarms(figure, figure.axes[0], shap, frame)
    ranked = shap.abs().mean().sort_values(ascending=False).rename(LABELS).index
    assert [label.partition(":")[0] for label in see.top_down(figure.axes[0])] == list(ranked)


def test_shap_by_subgroup(odds, cohort, shap, frame):
    explanation = odds.explain(cohort, by="diabetes")
    swarms, dependence = explanation.plot(), explanation.dependence("age")
    for axes in swarms.axes[:2]:
        own = frame["diabetes"] == axes.get_title().endswith("Yes")
        check_swarms(swarms, axes, shap[own], frame[own])
        points = see.coloured(
            see.dots(dependence.axes[0]), see.key(dependence.legends[0])[axes.get_title()]
        )
        same(see.xy(points), [frame["age"][own], shap["age"][own]])


def test_shap_dependence(odds, cohort, shap, frame):
    explanation = odds.explain(cohort)
    (axes,) = explanation.dependence("spo2").axes
    same(see.xy(*see.dots(axes)), [frame["spo2"], shap["spo2"]])
    see.measures(axes.xaxis, "Oxygen", frame["spo2"])
    see.measures(axes.yaxis, "SHAP value", shap["spo2"])

    (axes,) = explanation.dependence("smoking").axes
    x, y = see.xy(*see.dots(axes))
    names = see.ticks(axes.xaxis)
    assert [names[round(place)] for place in x] == list(frame["smoking"])
    same(y, shap["smoking"])


def test_one_patient_s_steps_lead_to_the_prediction(odds, cohort, shap, frame):
    (axes,) = odds.explain(cohort).patient(5).axes
    steps, patient = shap.loc[5].sort_values(key=abs), frame.loc[5]
    shown = {name: str(patient[name]).removesuffix(".0") for name in steps.index}
    labels = [f"{LABELS[name]} = {value}" for name, value in shown.items()]
    assert see.top_down(axes) == labels[::-1]
    predictor = odds.linear_predictor(frame)
    reached = predictor.mean() + np.append(0, steps.cumsum())
    same(
        [see.ends(see.bars(axes)[k]) for k in labels], np.column_stack([reached[:-1], reached[1:]])
    )
    same(see.verticals(axes), [predictor.mean(), predictor[5]])
    assert [line.get_linestyle() for line in axes.lines] == [":", "--"]
    texts = {see.label_at(axes.yaxis, t.get_position()[1]): see.words(t) for t in axes.texts}
    for label, step in zip(labels, steps, strict=True):
        see.printed_as(texts[label], [step])
    see.measures(axes.xaxis, "Log-odds", reached)


def test_the_least_of_many_steps_are_joined(frame):
    rng = np.random.default_rng(1)
    many = frame.assign(**{f"x{k}": rng.normal(size=len(frame)) for k in range(24)})
    fit = cs.linear("urea ~ " + " + ".join(f"x{k}" for k in range(24))).fit(many)
    (axes,) = fit.explain(many).patient(5).axes
    assert "other variables" in see.top_down(axes)[-1]
    same(see.ends(see.bars(axes)[see.top_down(axes)[0]])[1], fit.predict(many)[5])


def check_bars(figure, numbers, measure, origin=0):
    (axes,) = figure.axes
    labels = see.top_down(axes)
    assert [label.partition(":")[0] for label in labels] == list(numbers["label"])
    same([see.ends(see.bars(axes)[k]) for k in labels], [(origin, x) for x in numbers["estimate"]])
    assert see.verticals(axes) == [origin]
    see.measures(axes.xaxis, measure, numbers["estimate"], "log" if origin else "linear")


def test_importance_bars(odds, cohort, shap):
    ratios, shuffled = odds.importance(), odds.importance(cohort, method="permutation")
    check_bars(ratios.plot(), ratios.tidy(), "Odds ratio", origin=1)
    check_bars(shuffled.bars(top=3), shuffled.tidy()[:3], "AUC")
    means = shap.abs().mean().sort_values(ascending=False).rename(LABELS)
    numbers = pd.DataFrame({"label": means.index, "estimate": means})
    check_bars(odds.explain(cohort).bars(), numbers, "SHAP")


def test_importance_bubbles(odds, hazard):
    found = cs.importance({"Odds": odds, "Hazard": hazard})
    figure = found.plot()
    (axes,), legend = figure.axes, figure.legends[0]
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    per_point = [handle.get_markersize() ** 2 / float(text.get_text()) for text, handle in pairs]
    same(per_point, per_point[0])

    def cell(x, y):
        return see.label_at(axes.xaxis, x), see.label_at(axes.yaxis, y)

    drawn = {
        cell(*place): area / per_point[0]
        for bubbles in axes.collections
        for place, area in zip(bubbles.get_offsets(), bubbles.get_sizes(), strict=True)
        if not np.ma.is_masked(place) and area > 0
    }
    assert drawn == pytest.approx(
        found.tidy().set_index(["model", "label"])["importance"].to_dict()
    )
    dashes = [cell(*place) for line in see.dots(axes) for place in line.get_xydata()]
    assert dashes == [("Hazard", "Smoking")]


def rulers(figure):
    """For each ruler's name, where each of its ticks' labels stands."""
    (page,) = figure.axes
    names = {t.get_position()[1]: see.words(t) for t in page.texts if t.get_ha() == "left"}
    marks = [see.xy(line) for line in page.lines]
    found = {name: {} for name in names.values()}
    for text in (t for t in page.texts if t.get_ha() == "center"):
        x, y = text.get_position()
        level = min(names, key=lambda own: abs(own - y))
        assert any((xs == x).all() and ys[0] == level for xs, ys in marks)
        found[names[level]][see.words(text)] = x
    assert not page.xaxis_inverted()
    return found


def along(ruler):
    """The line from a ruler's numbers to their places, and the line back."""
    values, places = [float(text) for text in ruler], list(ruler.values())
    forth, back = np.poly1d(np.polyfit(values, places, 1)), np.poly1d(np.polyfit(places, values, 1))
    same(forth(values), places)
    return forth, back


@pytest.mark.parametrize("time", [None, 7, 21])
def test_a_nomogram_read_by_hand_gives_the_prediction(time, odds, hazard, frame):
    fit, link = (hazard, lambda p: np.log(-np.log1p(-p))) if time else (odds, special.logit)
    found = rulers(fit.nomogram(times=[7, 21] if time else None).plot())
    to_points, from_total = along(found["Points"])[1], along(found["Total points"])[0]
    assert to_points[1] > 0 and from_total[1] > 0
    reading = found[f"Risk by time {time}" if time else "Risk"]
    risks = np.array([see.numbers_in(text)[0] for text in reading])
    to_link = np.poly1d(np.polyfit(list(reading.values()), link(risks), 1))

    patients, total = frame[:20], 0
    for name, label in LABELS.items():
        if name in ("age", "spo2"):
            total += to_points(along(found[label])[0](patients[name]))
        elif label in found:
            total += to_points([found[label][level] for level in patients[name]])
    same(to_link(from_total(total)), link(fit.predict(patients, time=time)), 1e-4)
