"""Rebuilds a list from a message of the border code and the rows that the certificate does not count.

Training makes its model through this decoder too, so a model cannot depend on anything else.
"""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD, Clause, parse
from dlmdist.certificate.grid import GRID_ROWS, grid_limit
from dlmdist.certificate.paper import paper_bound
from dlmdist.certificate.scaling import column_scales
from dlmdist.certificate.setup import Candidate, RowReader, Setup
from dlmdist.rules.kinds import KINDS
from dlmdist.scores.sources import FeatureScores


def decode(setup: Setup, message: Sequence[int], read: RowReader) -> Candidate:
    book, positions = setup.book, setup.positions
    draft, borders, nats, _ = parse(book, message)
    named = sorted((book.named_rows(draft) | set(borders)) - {-1}, key=lambda place: positions[place])
    anchors = sorted({place for clause in draft.clauses for place in clause.anchors})
    set_aside = book.set_aside(draft)
    places = np.array(sorted({*range(set_aside), *named}), np.int64)
    block = read(places, np.array(anchors, np.int64))
    labels = block.class_indexes(setup.classes)
    label_of = dict(zip(places.tolist(), labels.tolist(), strict=True))
    scales = column_scales(draft.scaling, book, block.features, labels)
    metric = setup.metric(scales)
    centres = {
        int(positions[place]): np.array([at]) if metric.precomputed else block.features[places.searchsorted([place])]
        for at, place in enumerate(anchors)
    }
    source, named_lines = FeatureScores(block.features, metric, centres), places.searchsorted(named)

    uncovered = np.ones(len(named), bool)
    clauses, tests = [], []
    for clause in draft.clauses:
        clause = clause._replace(output=_output(clause, label_of))
        test = _uncut_test(clause, positions)
        sign = 1 if test.fires_below else -1
        all_scores = sign * test.scores(source, np.arange(len(places)))
        scores = all_scores[named_lines]
        if book.has_free_border(clause):
            rivals = np.flatnonzero(uncovered & (labels[named_lines] != clause.output) & ~np.isnan(scores))
            if len(rivals) == 0:
                raise ValueError("the message names no border for one of its rules")
            clause = clause._replace(cut=named[rivals[scores[rivals].argmin()]])
        if book.on_grid(clause):
            limit = grid_limit(all_scores[: min(set_aside, GRID_ROWS)], clause.cut)
        else:
            limit, test = float(scores[named.index(clause.cut)]), replace(test, border=int(positions[clause.cut]))
        if book.is_categorical(clause):
            test = replace(test, threshold=None, category=block.categories.get(sign * limit))
        elif not np.isfinite(limit):
            raise ValueError("a rule's threshold is not a finite number; are the values too large for this metric?")
        else:
            limit = _shortened(limit) if book.refined and clause.kind == THRESHOLD else limit
            test = test.cut_at(sign * limit + 0.0)
        uncovered &= ~test.fires(source, np.arange(len(places)))[named_lines]
        clauses.append(clause)
        tests.append((test,))
    outputs = (*(clause.output for clause in clauses), draft.default)
    if max(outputs) >= len(setup.classes):
        raise ValueError("the message names a class that the data does not have")

    draft = draft._replace(clauses=tuple(clauses))
    theorem1 = partial(paper_bound, book, setup.options, draft, label_of, setup.split.readable)
    rows = setup.named_rows(block, places, anchors)
    return Candidate(
        tuple(tests), outputs, setup.distance(scales), rows, tuple(message), nats, positions[places], theorem1
    )


def _uncut_test(clause: Clause, positions: np.ndarray) -> Any:
    kind = list(KINDS.values())[clause.kind]
    if clause.anchors:
        return kind(anchors=tuple(positions[list(clause.anchors)].tolist()), threshold=0.0)
    return kind(column=clause.first, below=not clause.second, threshold=0.0)


def _shortened(limit: float) -> float:
    """A float32 such as 2.3127999305725098 becomes 2.3127999, and the same float32 values lie below it."""
    if abs(limit) >= 1e6 or float(np.float32(limit)) != limit or len(repr(limit)) < 14:
        return limit
    below = float(np.nextafter(np.float32(limit), np.float32(-np.inf)))
    floors = (float(Context(digits, ROUND_FLOOR).create_decimal(limit)) for digits in range(1, 18))
    return next(floor for floor in floors if floor > below)


def _output(clause: Clause, label_of: dict[int, int]) -> int:
    if clause.kind == HOLE:
        return clause.output + (clause.output >= label_of[clause.first])
    return label_of[clause.first] if clause.kind in (BALL, HALFSPACE) else clause.output
