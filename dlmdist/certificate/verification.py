"""Checks a model against its training data, trusting only its settings and its message."""

import math

from msgspec.structs import astuple

from dlmdist.certificate.counting import certify
from dlmdist.certificate.decoding import decode
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import silent
from dlmdist.engine.sample import draw
from dlmdist.rules.decision_list import Certificate, DecisionList
from dlmdist.search.options import codebook, resolve
from dlmdist.search.problem import Problem
from dlmdist.settings.lists import Settings


class VerificationError(ValueError):
    """The model is not the one that its message and these rows give."""


def verify(model: DecisionList, dataset: Dataset) -> Certificate:
    classes, counts = dataset.class_counts
    _require(
        dataset.rows == model.training.rows,
        f"the model was trained on {model.training.rows:,} rows, not {dataset.rows:,}",
    )
    _require(tuple(classes.tolist()) == model.classes, "the data has other classes than the model")
    sample, pool, reference = model.training.draw
    _require(
        min(pool, reference) > 0 and max(pool, reference) <= sample <= dataset.rows,
        "the model's draw does not fit its rows",
    )
    try:
        options = resolve(Settings(**model.training.settings), model.schema, classes, counts)
        book = codebook(options, model.schema, len(classes), model.training.draw)
        problem = Problem(dataset, options, book, classes, draw(dataset.rows, sample, options.seed), None, silent)
        decoded = decode(problem, model.message, problem.read_table)
    except (TypeError, ValueError) as error:
        raise VerificationError(f"the model's code cannot be decoded on this data: {error}") from error
    rebuilt = certify(problem, [decoded])[0].model
    _require(rebuilt.training.digest == model.training.digest, "these are not the training rows, in their order")
    for part in ("default", "distance", "rules", "default_counts"):
        _require(getattr(rebuilt, part) == getattr(model, part), f"the code gives other {part.replace('_', ' ')}")
    # Names are for people, and the data may come without them.
    stored, read = ([(row.position, *astuple(row)[2:]) for row in each.named_rows] for each in (model, rebuilt))
    _require(stored == read, "the model's named rows differ from the data's")
    _require(_agree(astuple(rebuilt.certificate), astuple(model.certificate)), "the recomputed certificate differs")
    return rebuilt.certificate


def _require(fact: bool, otherwise: str) -> None:
    if not fact:
        raise VerificationError(otherwise)


def _agree(ours: object, theirs: object) -> bool:
    """Equal, but for the last digits, in which two machines' logarithms may differ."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9)
    return ours == theirs
