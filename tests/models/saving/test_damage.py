import contextlib
import io
import json
import os
import pickle
import random
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
import skops.io
from sklearn.naive_bayes import BernoulliNB

import covstats as cs
from covstats.saving import envelope

ROUNDS = int(os.environ.get("COVSTATS_FUZZ", "8"))  # for each kind of model
ODD = [None, True, 0, -1, 2, 7, 10**9, 10**30, 0.5, -1e308, "", "nan", "os.system", [], [[]], {}]


def places(value):
    """Every (container, key) in a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value) * isinstance(value, list))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(value, chance):
    everywhere = list(places(value))
    (holder, key), (other, its) = chance.choice(everywhere), chance.choice(everywhere)
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(chance.choice([other[its], chance.choice(ODD)])))


def repacked(change):
    """A change to a model that applies `change` to its fitted estimator's bytes."""

    def apply(model):
        part = model["trained"]["learner"]["estimator"]
        part.update(envelope.packed(change(envelope.unpacked(part))))

    return apply


def in_json(change):
    def apply(content):
        value = json.loads(content)
        change(value)
        return json.dumps(value).encode()

    return apply


def in_member(choose, change):
    def apply(content):
        with zipfile.ZipFile(io.BytesIO(content)) as old, io.BytesIO() as buffer:
            chosen = choose(old.namelist())
            with zipfile.ZipFile(buffer, "w") as new:
                for name in old.namelist():
                    new.writestr(name, change(old.read(name)) if name == chosen else old.read(name))
            return buffer.getvalue()

    return apply


def flipped(content, chance):
    at = chance.randrange(len(content))
    return content[:at] + bytes([chance.randrange(256)]) + content[at + 1 :]


def test_damaged_bytes_are_refused_or_harmless(kind, version1, predictions, rows, path):
    source, chance = version1 / f"{kind}.covstats", random.Random(kind)
    content = source.read_bytes()
    for _ in range(ROUNDS):
        cut = content[: chance.randrange(len(content))]
        path.write_bytes(chance.choice([cut, flipped(content, chance)]))
        with contextlib.suppress(cs.FileError):
            found = predictions(kind, cs.load(path), rows)
            assert found.equals(predictions(kind, cs.load(source), rows))


def test_forged_values_raise_only_our_errors(kind, version1, forged, rows):
    chance, text = random.Random(kind), (version1 / f"{kind}.covstats").read_text()
    scramble = in_json(lambda value: mutate(value, chance))
    changes = [lambda model: mutate(model, chance)]
    if kind == "xgboost":
        changes.append(repacked(scramble))
    elif '"trained"' in text and kind not in ("tuned", "neural_network"):
        changes.append(repacked(in_member(lambda _: "schema.json", scramble)))
        changes.append(repacked(in_member(chance.choice, lambda part: flipped(part, chance))))
    for _ in range(ROUNDS):
        path = forged(kind, chance.choice(changes))
        with contextlib.suppress(cs.CovstatsError), warnings.catch_warnings(action="ignore"):
            fit = cs.load(path)
            assert len(fit.predict(rows, 10 if fit.is_survival else None)) == len(rows)


def test_forged_values_of_any_version_raise_only_our_errors(committed, predictions, rows, path):
    chance = random.Random(committed.stem)
    for _ in range(ROUNDS // 4):
        document = json.loads(committed.read_bytes())
        mutate(document["model"], chance)
        path.write_bytes(envelope.sealed(document["model"], document["version"]))
        with contextlib.suppress(cs.CovstatsError), warnings.catch_warnings(action="ignore"):
            fit = cs.load(path)
            assert repr(fit) and len(predictions(committed.stem, fit, rows))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda text: b"", "not a model file"),
        (lambda text: pickle.dumps({"a": 1}), "not a model file"),
        (lambda text: b'{"learner": {}}', "not a model file"),
        (lambda text: text[:900], "cut short"),
        (lambda text: text.replace(b'"threshold": 0.3', b'"threshold": 0.4'), "checksum"),
        (lambda text: text.replace(b'"version": 1', b'"version": 99'), "version 99.*Upgrade"),
        (lambda text: b'{"format": "covstats model", "model":' + b"[" * 100_000, "nesting"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(change, message, version1, path):
    path.write_bytes(change((version1 / "firth.covstats").read_bytes()))
    with pytest.raises(cs.FileError, match=f"Cannot load .*model.covstats.*({message})"):
        cs.load(path)


def test_a_path_that_is_no_file(path):
    for wrong in (path, path.parent):
        with pytest.raises(cs.FileError, match="Cannot load"):
            cs.load(wrong)


def test_other_line_endings_do_no_harm(version1, path):
    path.write_bytes((version1 / "firth.covstats").read_bytes().replace(b"\n", b"\r\n"))
    assert cs.load(path).threshold == 0.3


def test_limits_are_met_without_allocating(forged):
    def huge(model):
        model["trained"]["learner"]["estimator"]["bytes"] = envelope.MAX_UNPACKED + 1

    def understated(model):
        model["centres"] |= envelope.packed(bytes(50_000_000)) | {"bytes": 32}

    def deep(model):
        model["notes"] = json.loads("[" * 250 + "]" * 250)

    def long():
        path = forged("firth", len)
        os.truncate(path, envelope.MAX_BYTES + 1)
        return path

    for make, message in [
        (lambda: forged("xgboost", huge), "unpacked size"),
        (lambda: forged("firth", understated), "stated size"),
        (lambda: forged("firth", deep), "nesting"),
        (long, "size in bytes"),
    ]:
        path, load = make(), cs.load
        tracemalloc.start()
        with pytest.raises(cs.FileError, match=message):
            load(path)
        peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
        assert peak < 5_000_000


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda model: model.update(type="builtins.print"), "unknown here"),
        (lambda model: model.update(cohort=None), "unknown here"),
        (lambda model: model.update(threshold="high"), "threshold of its regression fit"),
    ],
)
def test_only_listed_kinds_and_fields_are_built(change, message, forged):
    with pytest.raises(cs.FileError, match=message):
        cs.load(forged("firth", change))


def test_skops_builds_only_listed_types(forged):
    with pytest.raises(cs.FileError, match=r"vouch for.*posixpath\.join|ntpath\.join"):
        cs.load(forged("lda", repacked(lambda _: skops.io.dumps({"f": os.path.join}))))


@pytest.mark.parametrize(
    "field, value", [("left_child", 10**6), ("right_child", 0), ("feature", 3)]
)
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")  # in the forger's own load
def test_a_scikit_learn_tree_that_points_astray_is_refused(field, value, forged):
    def astray(content):
        forest = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
        state = forest.estimators_[0].tree_.__getstate__()
        state["nodes"][field][0] = value
        return skops.io.dumps(forest)

    with pytest.raises(cs.FileError, match="damaged"):
        cs.load(forged("random_forest", repacked(astray)))


@pytest.mark.parametrize("field", ["left_children", "split_indices"])
def test_so_is_one_of_xgboost(field, forged):
    def astray(booster):
        booster["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = 10**6

    with pytest.raises(cs.FileError, match="damaged"):
        cs.load(forged("xgboost", repacked(in_json(astray))))


def test_an_imputers_tree_cannot_loop(forged):
    def looped(model):
        model["steps"][0]["forests"]["forests"][0]["right"]["values"][5] = 0

    with pytest.raises(cs.FileError, match="loop"):
        cs.load(forged("forest_imputer", looped))


def test_a_plug_ins_library_that_predicts_otherwise_is_caught(patients, path, monkeypatch):
    trust = ["sklearn.naive_bayes.BernoulliNB"]
    cs.model("death ~ sex", cs.Learner("Bayes", BernoulliNB())).fit(patients).save(
        path, trust=trust
    )
    monkeypatch.setattr(BernoulliNB, "predict_proba", lambda _, x: np.full((len(x), 2), 0.5))
    with pytest.raises(cs.FileError, match=r"no longer gives.*scikit-learn==\d"):
        cs.load(path, trust=trust)
