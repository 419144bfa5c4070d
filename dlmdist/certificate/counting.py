"""Counts decoded lists on all rows, in one reduction over blocks, and certifies them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate.decoding import Decoded
from dlmdist.certificate.paper import paper_bound
from dlmdist.certificate.tails import binomial_bound
from dlmdist.data.blocks import Block
from dlmdist.data.digest import DIGEST_MODULUS, digest_rows
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import Certificate, DecisionList, Training
from dlmdist.search.problem import Problem


class Certified(NamedTuple):
    model: DecisionList
    """Without its history and settings."""
    score: float
    """What model selection minimises."""


def certify(problem: Problem, lists: Sequence[Decoded]) -> list[Certified]:
    models = [_uncounted_model(problem, decoded) for decoded in lists]
    deciders, uncounted = [Decider(model) for model in models], [decoded.uncounted for decoded in lists]
    per_block = problem.dataset.map(_count, problem.classes, deciders, uncounted)
    digest = f"{sum(digest for digest, _ in per_block) % DIGEST_MODULUS:016x}"
    totals = [np.sum(tallies, axis=0) for tallies in zip(*(tallies for _, tallies in per_block), strict=True)]
    return [_certified(problem, *parts, digest) for parts in zip(lists, models, totals, strict=True)]


def _count(
    block: Block, start: int, classes: np.ndarray, deciders: list[Decider], uncounted: list[np.ndarray]
) -> tuple[int, list[np.ndarray]]:
    """The block's digest, and for each list its rows by deciding rule and class: all, then the uncounted ones."""
    labels = block.class_indexes(classes)
    tallies = []
    for decider, positions in zip(deciders, uncounted, strict=True):
        cells = decider.apply(block.features) * len(classes) + labels
        left_out = cells[positions[(positions >= start) & (positions < start + len(block))] - start]
        size = (len(decider.conditions) + 1) * len(classes)
        tallies.append(
            np.reshape([np.bincount(rows, minlength=size) for rows in (cells, left_out)], (2, -1, len(classes)))
        )
    return digest_rows(block.features, labels, start), tallies


def _uncounted_model(problem: Problem, decoded: Decoded) -> DecisionList:
    classes, book = tuple(problem.classes.tolist()), problem.book
    set_aside = len(decoded.uncounted) - len(decoded.named_rows)
    return DecisionList(
        schema=problem.dataset.schema,
        classes=classes,
        label_dtype=problem.classes.dtype.str,
        rules=decoded.rules,
        default=classes[decoded.draft.default],
        default_counts=(0,) * len(classes),
        distance=decoded.distance,
        named_rows=decoded.named_rows,
        certificate=Certificate(1.0, problem.options.delta, 0, 0, decoded.nats, (), None),
        message=decoded.message,
        history=(),
        training=Training(problem.dataset.rows, "", set_aside, {}, None, (book.sample, book.pool, book.reference)),
    )


def _certified(problem: Problem, decoded: Decoded, model: DecisionList, tally: np.ndarray, digest: str) -> Certified:
    options, draft, nats, delta = problem.options, decoded.draft, decoded.nats, problem.options.delta
    decided, counted = tally[0], tally[0] - tally[1]
    outputs = np.array([*(clause.output for clause in draft.clauses), draft.default])
    is_wrong = outputs[:, None] != np.arange(len(model.classes))
    class_rows, class_errors = counted.sum(axis=0), (counted * is_wrong).sum(axis=0)
    rows, errors = int(class_rows.sum()), int(class_errors.sum())
    class_risks = tuple(
        (label, binomial_bound(int(size), int(wrong), nats, delta / len(model.classes)))
        for label, size, wrong in zip(model.classes, class_rows, class_errors, strict=True)
    )
    paper = paper_bound(problem.book, options, draft, decoded.labels, problem.dataset.rows, rows, errors)
    certificate = Certificate(binomial_bound(rows, errors, nats, delta), delta, rows, errors, nats, class_risks, paper)
    rules = tuple(
        replace(rule, right=counts[output], wrong=sum(counts) - counts[output], counts=tuple(counts))
        for rule, counts, output in zip(model.rules, decided.tolist(), outputs, strict=False)
    )
    training = replace(model.training, digest=digest)
    default_counts = tuple(decided[-1].tolist())
    model = replace(model, rules=rules, default_counts=default_counts, certificate=certificate, training=training)

    weights = np.array(options.class_weights[: len(model.classes)])
    weighted_errors = round(rows * (weights * class_errors).sum() / ((weights * class_rows).sum() or 1.0))
    scores = {
        "bound": binomial_bound(rows, weighted_errors, nats, delta),
        "theorem1": paper or 0.0,
        "none": float((weights * decided * is_wrong).sum()),
        "cv": 0.0,  # the search has put the folds' choice first
    }
    return Certified(model, scores[options.select])
