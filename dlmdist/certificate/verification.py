"""Checks a model against its training data, trusting only its settings.

A list with a compression certificate is rebuilt from its message. One with a held-out certificate is counted as it
stands, and only repeating the search can show that it came from the other rows.
"""

import math
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace

from dlmdist.certificate import border_decoding, list_code
from dlmdist.certificate.counting import certify, seal
from dlmdist.certificate.options import certified_groups, codebook, resolve
from dlmdist.certificate.setup import Candidate, Setup
from dlmdist.certificate.split import compression_split
from dlmdist.data.classes import class_array
from dlmdist.engine.dataset import Dataset
from dlmdist.rules import views
from dlmdist.rules.decision_list import Certificate, DecisionList
from dlmdist.settings.lists import ListSettings
from dlmdist.settings.validation import validated


class VerificationError(ValueError):
    """The model is not the one that its settings and these rows give."""


def verify(model: DecisionList, dataset: Dataset) -> Certificate:
    classes, training = dataset.class_counts[0], model.training
    _require(dataset.rows == training.rows, f"the model was trained on {training.rows:,} rows, not {dataset.rows:,}")
    _require(tuple(classes.tolist()) == model.classes, "the data has other classes than the model")
    _require(_labels_survive(model), "the model's label type does not hold its classes")
    try:
        setup = _setup(model, dataset)
        candidate = _candidate(model, setup)
    except (TypeError, ValueError) as error:
        raise VerificationError(f"the model cannot be rebuilt on this data: {error}") from error
    rebuilt = certify([(setup, candidate)])[0]
    _require(rebuilt.training.digest == training.digest, "these are not the training rows, in their order")
    _require(rebuilt.training.grouping == training.grouping, "these rows form other groups than in training")
    require_same_list(model, rebuilt)
    _require(views.class_counts(rebuilt).tolist() == views.class_counts(model).tolist(), "the rules' counts differ")
    _require(rebuilt.rules == model.rules, "the rules' counts differ")
    if training.format == 1:
        rebuilt = replace(rebuilt, certificate=replace(rebuilt.certificate, rule_rates=()))
    else:
        parts = ("listed_rows", "search_counts", "sketch")
        is_same = all(getattr(rebuilt.training, part) == getattr(training, part) for part in parts)
        _require(is_same and seal(model) == training.seal, "the model is not the one that was counted on these rows")
    _require(_agree(rebuilt.certificate, model.certificate), "the recomputed certificate differs")
    return rebuilt.certificate


def require_same_list(model: DecisionList, rebuilt: DecisionList) -> None:
    """Raises `VerificationError` unless all that a prediction depends on is the same."""
    stored, found = ([(rule.tests, rule.output) for rule in each.rules] for each in (model, rebuilt))
    _require(stored == found and model.default == rebuilt.default, "these rows give other rules")
    _require(model.distance == rebuilt.distance, "these rows give another distance")
    # Names are for people, and the data may come without them. A file of format 1 holds its border rows too.
    borders = {test.border for test in model.tests} if model.training.format == 1 else set()
    extra = borders - {row.position for row in rebuilt.named_rows}
    rows, read = (
        [(row.position, *astuple(row)[2:]) for row in each.named_rows if row.position not in extra]
        for each in (model, rebuilt)
    )
    _require(rows == read, "the model's named rows differ from the data's")


def _setup(model: DecisionList, dataset: Dataset) -> Setup:
    training, classes = model.training, dataset.class_counts[0]
    if training.grouping == "groups" and not dataset.table.has_groups:
        raise ValueError("it was trained with groups; give them again")
    settings = validated(ListSettings, training.settings)
    groups = certified_groups(settings, dataset) if training.format > 1 else None
    options = resolve(settings, model.schema, classes, dataset.rows, groups)
    if model.certificate.method not in options.methods:
        raise ValueError(f"its settings give no {model.certificate.method} certificate")
    if training.format > 1:
        return Setup.fixed(dataset, options, model.certificate.method, groups)
    sample, pool, reference = training.draw
    if not (min(pool, reference) > 0 and max(pool, reference) <= sample <= dataset.rows):
        raise ValueError("its draw does not fit its rows")
    split = compression_split(dataset.rows, None, sample, options.seed, format=1)
    book = codebook(options, model.schema, len(classes), training.draw)
    return Setup(dataset, options, "compression", book, classes, split, format=1)


def _candidate(model: DecisionList, setup: Setup) -> Candidate:
    if setup.method == "compression":
        if setup.options.greedy or model.training.format == 1:
            return border_decoding.decode(setup, model.message, setup.read_table)
        return list_code.decode(setup, list_code.list_code(setup, setup.read_table), model.message, setup.read_table)
    anchors = np.array([row.position for row in model.named_rows], np.int64)
    if np.isin(anchors, setup.split.held_out).any():
        raise ValueError("one of its anchors is a held-out row")
    rules, outputs = tuple(rule.tests for rule in model.rules), tuple(views.outputs(model).tolist())
    return Candidate(rules, outputs, model.distance, setup.rows_at(anchors))


def _labels_survive(model: DecisionList) -> bool:
    try:
        return [(type(label), label) for label in class_array(model).tolist()] == [(type(c), c) for c in model.classes]
    except TypeError, ValueError, OverflowError:
        return False


def _require(fact: bool, otherwise: str) -> None:
    if not fact:
        raise VerificationError(otherwise)


def _agree(ours: Any, theirs: Any) -> bool:
    """Equal, but for the last digits, in which two machines' logarithms may differ."""
    if hasattr(ours, "__struct_fields__") and type(ours) is type(theirs):
        return _agree(astuple(ours), astuple(theirs))
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs, strict=True))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)
    return bool(ours == theirs)
