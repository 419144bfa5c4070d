"""The decoder: rebuilds a list from its message and the rows that the certificate does not count.

Training makes its model through this decoder too, so a model cannot depend on anything else.
"""

from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD, Clause, Draft, parse
from dlmdist.certificate.grid import GRID_ROWS, grid_limit
from dlmdist.certificate.scaling import column_scales
from dlmdist.data.blocks import Block
from dlmdist.rules import firing
from dlmdist.rules.decide import oriented
from dlmdist.rules.decision_list import Distance, NamedRow, Rule
from dlmdist.scores.metric import dense_columns, is_dense
from dlmdist.search.problem import Problem
from dlmdist.settings.lists import KINDS

Reader = Callable[[np.ndarray, np.ndarray], Block]
"""Gives the rows at some places of the draw. Of a precomputed matrix, only the columns of some other places."""


class Decoded(NamedTuple):
    message: tuple[int, ...]
    nats: float
    draft: Draft
    rules: tuple[Rule, ...]
    """With no rows counted yet."""
    distance: Distance
    named_rows: tuple[NamedRow, ...]
    labels: dict[int, int]
    """The class of each place that was read."""
    uncounted: np.ndarray
    """The positions of those rows."""


def decode(problem: Problem, message: Sequence[int], read: Reader) -> Decoded:
    book, options, classes = problem.book, problem.options, problem.classes.tolist()
    draft, borders, nats, _ = parse(book, message)
    named = sorted((book.named_rows(draft) | set(borders)) - {-1}, key=lambda place: problem.positions[place])
    anchors = sorted({place for clause in draft.clauses for place in clause.anchors})
    set_aside = book.set_aside(draft)
    places = np.array(sorted({*range(set_aside), *named}), np.int64)
    block = read(places, np.array(anchors, np.int64))
    labels = block.class_indexes(problem.classes)
    label_of = dict(zip(places.tolist(), labels.tolist(), strict=True))
    scales = column_scales(draft.scaling, book, block.features, labels)
    metric = problem.metric(scales)
    anchor_rows = np.arange(len(anchors)) if metric.precomputed else block.features[places.searchsorted(anchors)]

    named_lines = places.searchsorted(named)
    lines = np.concatenate([named_lines, np.arange(min(set_aside, GRID_ROWS))])
    uncovered = np.ones(len(named), bool)
    clauses, rules = [], []
    for clause in draft.clauses:
        clause = clause._replace(output=_output(clause, label_of))
        first, second = clause[1:3] if clause.kind == THRESHOLD else (*map(anchors.index, clause.anchors), 0)[:2]
        condition = firing.Condition(clause.kind, first, second, np.nan)
        if book.is_categorical(clause):
            code = float(dense_columns(block.features, [first], places.searchsorted([clause.cut]))[0, 0])
            condition = condition._replace(category=code)
        scores = firing.scores([condition], metric, anchor_rows, block.features, lines)[0]
        scores, reference = scores[: len(named)], scores[len(named) :]
        if book.has_free_border(clause):
            rivals = np.flatnonzero(uncovered & (labels[named_lines] != clause.output) & ~np.isnan(scores))
            if len(rivals) == 0:
                raise ValueError("the message names no border for one of its rules")
            clause = clause._replace(cut=named[rivals[scores[rivals].argmin()]])
        if condition.category is not None:
            limit = firing.category_limit(second)
        else:
            limit = grid_limit(reference, clause.cut) if book.on_grid(clause) else scores[named.index(clause.cut)]
        if book.refined and clause.kind == THRESHOLD and condition.category is None:
            limit = _shortened(float(limit))
        if not np.isfinite(limit):
            raise ValueError("a rule's threshold is not a finite number; are the values too large for this metric?")
        uncovered &= ~(scores < limit)
        clauses.append(clause)
        rules.append(_rule(problem, clause, condition._replace(limit=float(limit)), block))
    if max(draft.default, *(clause.output for clause in clauses), 0) >= len(classes):
        raise ValueError("the message names a class that the data does not have")

    rows = tuple(
        _named_row(problem, int(problem.positions[place]), classes[label_of[place]], block, line)
        for place, line in zip(named, named_lines.tolist(), strict=True)
    )
    distance = Distance(metric.name, options.metric_params, None if scales is None else tuple(scales.tolist()))  # type: ignore[arg-type]
    draft = draft._replace(clauses=tuple(clauses))
    return Decoded(tuple(message), nats, draft, tuple(rules), distance, rows, label_of, problem.positions[places])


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


def _rule(problem: Problem, clause: Clause, condition: firing.Condition, block: Block) -> Rule:
    on_column, code = clause.kind == THRESHOLD, condition.category
    kind: Any = KINDS[clause.kind]
    return Rule(
        kind=kind,
        output=problem.classes.tolist()[clause.output % len(problem.classes)],
        anchors=tuple(problem.positions[list(clause.anchors)].tolist()),
        border=None if problem.book.on_grid(clause) else int(problem.positions[clause.cut]),
        column=clause.first if on_column else None,
        below=not clause.second if on_column else None,
        threshold=oriented(clause.kind, clause.second, condition.limit) if code is None else None,
        category=None if code is None or np.isnan(code) else block.categories[code],
        right=0,
        wrong=0,
        counts=(0,) * len(problem.classes),
    )


def _named_row(problem: Problem, position: int, label: Any, block: Block, line: int) -> NamedRow:
    name = None if block.ids is None else str(block.ids[line])
    if problem.options.metric == "precomputed":
        return NamedRow(position, name, label, ())
    row = block.features[line : line + 1]
    numbers = (row[0] if is_dense(row) else row.data).astype(np.float64)
    values: list[Any] = numbers.tolist()
    for column in problem.book.categorical:
        values[column] = block.categories.get(values[column])
    for column in np.flatnonzero(np.isnan(numbers)).tolist():
        values[column] = None
    return NamedRow(position, name, label, tuple(values), None if is_dense(row) else tuple(row.indices.tolist()))
