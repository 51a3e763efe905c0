"""Format version 1, rewritten tag by tag into version 2. This works on the file's JSON alone."""

import re
from collections.abc import Callable
from typing import Any

Part = dict[str, Any]
_FAMILIES = (
    "logistic", "linear", "poisson", "robust poisson", "risk ratio", "ordinal",
    "conditional logistic", "cox", "frailty cox", "fine-gray", "weibull", "lognormal",
)  # fmt: skip
_REGRESSIONS = (
    "logistic fit", "linear fit", "glm fit", "ordinal fit", "conditional logistic fit", "cox fit",
    "frailty fit", "fine-gray fit", "parametric fit",
)  # fmt: skip
# The places in its sentences where version 1 wrote a count of patients, as plain digits.
_COUNT = re.compile(
    r"((?<=\(n = )[\d,]+(?=\))|(?<=\()[\d,]+(?= values\)| clusters\))"
    r"|(?:(?<=left out )|(?<=\), in )|(?<=again in )|(?<=, on the ))[\d,]+(?= rows?\b)"
    r"|(?<=^Of )[\d,]+(?= sets, )|(?<= sets, )[\d,]+(?= had both))"
)


def upgraded(data: Any) -> Any:
    """A part is rewritten after the parts inside it."""
    if isinstance(data, list):
        return [upgraded(item) for item in data]
    if not isinstance(data, dict) or data["type"] in ("table", "array"):
        return data
    part = {name: upgraded(value) for name, value in data.items()}
    return _UPGRADES[part["type"]](part) if part["type"] in _UPGRADES else part


def _with_counts(sentence: Any) -> Any:
    if not isinstance(sentence, str) or not _COUNT.search(sentence):
        return sentence
    pieces = enumerate(_COUNT.split(sentence))
    return {"type": "text", "parts": [int(x.replace(",", "")) if k % 2 else x for k, x in pieces]}


def _taken(part: Part, *names: str) -> Part:
    return {name: part.pop(name) for name in names if name in part}


def _analysis(part: Part) -> Part:
    study = _taken(part, "weights", "frequencies", "cluster")
    return part | {"study": {"type": "study design", **study}}


def _regression(part: Part) -> Part:
    part = _analysis(part)
    common, name = _taken(part, "formula", "plan", "study"), part.pop("type")
    if name == "robust poisson":
        name, part["robust"] = "poisson", True
    return {"type": "regression", **common, "family": {"type": "family", "name": name, **part}}


def _lasso(part: Part) -> Part:
    options = _taken(part, "penalty", "alpha", "keep", "folds", "seed", "ties")
    return _analysis(part) | {"options": {"type": "lasso options", **options}}


def _ensemble(part: Part) -> Part:
    shares, part["weights"] = part["weights"], part.pop("sampling_weights", None)
    return _analysis(part) | {"weights": shares}


def _selector(part: Part) -> Part:
    """Its weights were the model's own, and a stepwise search needs only its model's family."""
    part.pop("weights", None)
    if "model" in part:
        part["family"] = part.pop("model")["family"]
    return part


def _fit(part: Part) -> Part:
    part["analysis"] = part.pop("specification")
    part["notes"] = [*map(_with_counts, part.get("notes", []))]
    part["preparation"] = [*map(_preparation_step, part["preparation"])]
    return part


def _preparation_step(step: Part) -> Part:
    if step["type"] != "change":
        return step
    kept = {name: step[name] for name in ("column", "text", "topic")}
    return {"type": "described step", **kept, "reads": [step["source"]] if step["source"] else []}


def _regression_fit(part: Part) -> Part:
    part = _fit(part)
    part["maximum"] |= {"random": part.pop("frailties", None), "leverage": None}
    return part | {"type": "regression fit", "family": part["analysis"]["family"]}


def _pooled_fit(part: Part) -> Part:
    """The file names only the number of imputations among their options."""
    pooled = _taken(part, "pooled", "centres", "maximum", "df")["pooled"]
    part = _fit(part)
    part["analysis"] |= {"type": "imputed regression", "imputations": pooled["imputations"]}
    return part | {
        "family": part["analysis"]["family"],
        "categories": part["fits"][0].get("categories", []),
        "complete_df": pooled["complete_df"],
    }


def _lasso_fit(part: Part) -> Part:
    part = _fit(part)
    family = {"type": "family", "name": part.pop("kind").lower()}
    if family["name"] == "cox":
        family["ties"] = part["analysis"]["options"]["ties"]
    part["notes"] = [*map(_with_counts, part.pop("footnotes"))] + part["notes"]
    return part | {"family": family}


def _recalibrated_fit(part: Part) -> Part:
    return _fit(part) | {name: part["original"][name] for name in ("steps", "preparation")}


def _record(part: Part) -> Part:
    part["facts"] = part.pop("methods")
    return part


_UPGRADES: dict[str, Callable[[Part], Part]] = {
    **dict.fromkeys(_FAMILIES, _regression),
    **dict.fromkeys(_REGRESSIONS, _regression_fit),
    **{f"select by {way}": _selector for way in ("screen", "aic", "auc", "lasso", "importance")},
    "lasso": _lasso,
    "model": _analysis,
    "ensemble": _ensemble,
    "pooled fit": _pooled_fit,
    "lasso fit": _lasso_fit,
    "learner fit": _fit,
    "ensemble fit": _fit,
    "recalibrated fit": _recalibrated_fit,
    "record": _record,
    "method": lambda part: part | {"text": _with_counts(part["text"])},
    # These two are read by version1_learners.py.
    "skops": lambda part: part | {"type": "stored estimator"},
    "trained learner": lambda part: part | {"type": "stored learner"},
}
