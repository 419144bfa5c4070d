"""`verify` passes honest models, and no model that was changed."""

import json
from copy import copy
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace
from search.tables import disc, patients, sample_of

from dlmdist import DecisionListMachine, load
from dlmdist.certificate.counting import seal
from dlmdist.certificate.verification import VerificationError
from dlmdist.search import training

X, Y = patients(600)
GROUPS, WEIGHTS = np.arange(600) // 3, 1.0 + np.arange(600) % 4
BALLS = {"kinds": ("ball", "hole")}
MODES = {
    "both": ({}, {}),
    "held-out": ({"certify": "held-out", "class_weight": "balanced"}, {}),
    "held-out balls": ({"certify": "held-out"} | BALLS, {}),
    "compression": ({"certify": "compression"}, {}),
    "compression balls": ({"certify": "compression"} | BALLS, {}),
    "greedy": ({"search": "greedy", "kinds": "threshold"}, {}),
    "greedy balls": ({"search": "greedy", "penalty": 2} | BALLS, {}),
    "theorem1": ({"select": "theorem1", "constrained": True, "penalty": 2}, {}),
    "kernel": ({"metric": "poly"} | BALLS, {}),
    "risk": ({"objective": "risk"}, {}),
    "recall": ({"min_recall": {"ill": 0.8}}, {}),
    "weights": ({}, {"sample_weight": WEIGHTS}),
    "groups": ({}, {"groups": GROUPS}),
    "groups compression": ({"certify": "compression"}, {"groups": GROUPS}),
    "groups greedy": ({"search": "greedy", "kinds": "threshold"}, {"groups": GROUPS}),
    "long": ({"certify": "held-out"}, {}),
}


@cache
def fitted(mode):
    settings, keywords = MODES[mode]
    with sample_of(200 if mode == "long" else None):
        return DecisionListMachine(max_rules=3, **settings).fit(X, Y, **keywords)


@pytest.mark.parametrize("mode", MODES)
def test_an_honest_model_verifies_and_anyone_can_recount_it(mode, tmp_path):
    fitted(mode).save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    model, certificate = load(path), fitted(mode).certificate_
    with sample_of(200 if mode == "long" else None):
        assert model.rules_ and model.verify(X, Y, **MODES[mode][1], repeat_search=True) == certificate
    counted = model.counted_rows()
    assert np.array_equal(counted, fitted(mode).counted_rows()) and (np.diff(counted) > 0).all()
    assert (len(counted), (model.predict(X) != Y)[counted].sum()) == (certificate.rows, certificate.errors)
    decided = np.bincount(model.apply(X)[counted], minlength=len(model.rules_) + 1)
    assert decided.tolist() == [interval.rows for interval in certificate.rule_rates]


def first_changed(items, **changes):
    return (replace(items[0], **changes), *items[1:])


def with_part(model, part, **changes):
    return replace(model, **{part: replace(getattr(model, part), **changes)})


def with_setting(model, **changes):
    return with_part(model, "training", settings=model.training.settings | changes)


def nudged(model):
    """Too little to change the side of any training row."""
    cut = next(test for test in model.tests if test.threshold is not None)
    moved = cut.cut_at(cut.threshold + (-1e-9 if cut.fires_below else 1e-9))
    rules = (replace(rule, tests=tuple(moved if test == cut else test for test in rule.tests)) for rule in model.rules)
    return replace(model, rules=tuple(rules))


OTHER = {"ill": "well", "well": "ill"}
EDITS = {
    "threshold": nudged,
    "output": lambda m: replace(m, rules=first_changed(m.rules, output=OTHER[m.rules[0].output])),
    "a rule less": lambda m: replace(m, rules=m.rules[:-1]),
    "counts": lambda m: replace(m, rules=first_changed(m.rules, right=m.rules[0].right + 1)),
    "default": lambda m: replace(m, default=OTHER[m.default]),
    "classes": lambda m: replace(m, classes=m.classes[::-1]),
    "label type": lambda m: replace(m, label_dtype="<U1"),
    "missing markers": lambda m: with_part(m, "schema", missing=("-999",)),
    "class weights": lambda m: with_part(m, "training", class_weights=(1.0, 9.0)),
    "search counts": lambda m: with_part(m, "training", search_counts=((9, 1),) * (len(m.rules) + 1)),
    "listed rows": lambda m: with_part(m, "training", listed_rows=(*m.training.listed_rows, 599)),
    "format": lambda m: with_part(m, "training", format=1),
    "nats": lambda m: with_part(m, "certificate", nats=m.certificate.nats - 0.5),
    "risk": lambda m: with_part(m, "certificate", risk=m.certificate.risk * 0.999),
    "delta": lambda m: with_part(m, "certificate", delta=0.001),
    "class risks": lambda m: with_part(m, "certificate", class_risks=(("ill", 0.01), ("well", 0.01))),
    "rule rates": lambda m: with_part(m, "certificate", rule_rates=first_changed(m.certificate.rule_rates, low=0.999)),
    "recall": lambda m: with_part(m, "certificate", recall=("ill", 0.99)),
    "method": lambda m: with_part(
        m, "certificate", method=({"held-out", "compression"} - {m.certificate.method}).pop()
    ),
    "seed": lambda m: with_setting(m, random_state=1),
    "delta setting": lambda m: with_setting(m, delta=0.5),
}
DISTANCE_EDITS = {
    "anchor": lambda m: replace(m, named_rows=first_changed(m.named_rows, values=(1.0, 1.0, "lung", 1.0))),
    "scales": lambda m: with_part(m, "distance", scales=tuple(s * (1 + 1e-12) for s in m.distance.scales or [1] * 4)),
    "metric": lambda m: with_part(m, "distance", metric="manhattan"),
}


def verifies(mode, edit):
    model = copy(fitted(mode))
    model.model_ = edit(model.model_)
    try:
        return bool(model.verify(X, Y, **MODES[mode][1]))
    except VerificationError:
        return False


@pytest.mark.parametrize(
    "mode", ["held-out", "held-out balls", "compression", "compression balls", "greedy balls", "recall", "groups"]
)
def test_no_edit_verifies(mode):
    edits = EDITS | (DISTANCE_EDITS if "balls" in mode else {})
    assert [name for name, edit in edits.items() if verifies(mode, edit)] == []


@pytest.mark.parametrize("mode", ["compression", "greedy balls"])
def test_a_new_seal_does_not_help_a_list_that_its_message_does_not_give(mode):
    def resealed(model):
        return with_part(model, "training", seal=seal(model))

    assert verifies(mode, resealed)
    for edit in (nudged, EDITS["label type"], lambda m: replace(m, message=m.message[:-1])):
        assert not verifies(mode, lambda model, edit=edit: resealed(edit(model)))


def test_only_repeating_the_search_catches_a_list_fitted_on_the_held_out_rows(monkeypatch):
    def search_on_held_out_rows(problem):
        problem.split = type(problem.split)(**vars(problem.split) | {"order": np.resize(problem.split.held_out, 240)})
        return search(problem)

    (X, y), search = disc(300), training._search
    with monkeypatch.context() as patch:
        patch.setattr(training, "_search", search_on_held_out_rows)
        model = DecisionListMachine(certify="held-out", kinds="threshold").fit(X, y)
    assert model.verify(X, y) == model.certificate_
    with pytest.raises(VerificationError, match="other rules"):
        model.verify(X, y, repeat_search=True)


@pytest.mark.parametrize("mode", ["held-out", "compression"])
def test_other_data_does_not_verify(mode):
    model, changed = fitted(mode), X.copy()
    assert model.verify(X[X.columns[::-1]], Y) == model.certificate_
    changed.loc[500, "bmi"] += 1e-9
    for other, labels in [(changed, Y), (X[1:], Y[1:]), (X[::-1], Y[::-1]), (X, np.roll(Y, 1))]:
        with pytest.raises(VerificationError):
            model.verify(other, labels)


def test_missing_or_other_groups_and_weights_are_named():
    with pytest.raises(VerificationError, match="give them again"):
        fitted("groups").verify(X, Y)
    with pytest.raises(VerificationError):
        fitted("groups").verify(X, Y, groups=np.arange(600) // 2)
    with pytest.raises(ValueError, match="sample weights; give them again"):
        fitted("weights").verify(X, Y, repeat_search=True)


@pytest.mark.parametrize("settings", [{"certify": "held-out"}, {"certify": "compression"}, {"search": "greedy"}])
def test_a_file_of_thresholds_holds_no_training_row(settings, tmp_path):
    X, y = disc(300)
    model = DecisionListMachine(kinds="threshold", **settings).fit(X, y)
    model.save(tmp_path / "model.json")
    text, cuts = (tmp_path / "model.json").read_text(), {test.threshold for test in model.model_.tests}
    assert cuts and model.model_.named_rows == ()
    assert {value for value in X.ravel().tolist() if repr(value)[:12] in text} <= cuts
