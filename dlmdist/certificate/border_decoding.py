"""Rebuilds a list from a message of the border code, and from the rows that the certificate does not count.

The certificate holds because a list depends on nothing else. `decode` reads the table once, and reports every row that
it read as uncounted. Training makes its model through this decoder too, so no search can slip anything past it.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from dlmdist.certificate import grid
from dlmdist.certificate.border_code import Clause, Parsed, output_class, parse
from dlmdist.certificate.scaling import column_scales
from dlmdist.certificate.setup import Candidate, RowReader, Setup
from dlmdist.certificate.theorem1 import Theorem1
from dlmdist.scores.decimals import float32_origin
from dlmdist.scores.sources import FeatureScores


def decode(setup: Setup, message: Sequence[int], read: RowReader) -> Candidate:
    """Return the list that a message names. Raise ValueError if it names none on this table."""
    parsed, options = parse(setup.book, message), setup.options
    decoder = _Decoder(setup, parsed, read)
    rules = [decoder.next_rule(clause) for clause in parsed.draft.clauses]
    draft = parsed.draft._replace(clauses=tuple(clause for clause, _ in rules))
    outputs = (*(clause.output for clause in draft.clauses), draft.default)
    if max(outputs) >= len(setup.classes):
        raise ValueError("the message names a class that the data does not have")
    theorem1 = Theorem1(setup.book, len(options.only_outputs), setup.split.readable, options.delta)
    return Candidate(
        rules=tuple((test,) for _, test in rules),
        outputs=outputs,
        distance=setup.distance(decoder.scales),
        named_rows=setup.named_rows(decoder.block, decoder.places, sorted(draft.anchors)),
        message=tuple(message),
        nats=parsed.nats,
        uncounted=setup.positions[decoder.places],
        theorem1=partial(theorem1.bound, draft, decoder.class_at) if options.has_prior else None,
    )


class _Decoder:
    """The rows that a message lets the decoder read: the set-aside ones, which come first, and the named ones."""

    def __init__(self, setup: Setup, parsed: Parsed, read: RowReader) -> None:
        self.book, self.positions, draft = setup.book, setup.positions, parsed.draft
        self._format = setup.format
        named = sorted(self.book.named_rows(draft) | set(parsed.borders), key=lambda place: self.positions[place])
        anchors, self._set_aside = sorted(draft.anchors), self.book.set_aside(draft)
        self.places = np.array(sorted({*range(self._set_aside), *named}), np.int64)
        self.block = read(self.places, np.array(anchors, np.int64))

        features, self._labels = self.block.features, self.block.class_indexes(setup.classes)
        self.class_at = dict(zip(self.places.tolist(), self._labels.tolist(), strict=True))
        self.scales = column_scales(draft.scaling, self.book, features, self._labels)
        metric = setup.metric(self.scales)
        # Of a precomputed matrix, the block has one column for each anchor.
        anchor_rows = {
            int(self.positions[place]): np.array([at]) if metric.precomputed else features[self._rows([place])]
            for at, place in enumerate(anchors)
        }
        self._source, self._all = FeatureScores(features, metric, anchor_rows), np.arange(len(self.places))
        self._uncovered = self._rows(named)
        """The named rows on which no rule so far fires, in the user's order."""

    def _rows(self, places: list[int]) -> np.ndarray:
        """Return where these places of the draw are in the block."""
        return self.places.searchsorted(places)

    def next_rule(self, clause: Clause) -> tuple[Clause, Any]:
        """Return the clause with its output and border filled in, and its test. Rules must come in order."""
        kind: Any = clause.kind
        if clause.anchors:
            clause = clause._replace(output=output_class(clause, self.class_at[clause.anchors[0]]))
            test = kind(anchors=tuple(self.positions[list(clause.anchors)].tolist()), threshold=0.0)
        else:
            test = kind(column=clause.column, below=not clause.above, threshold=0.0)
        sign = 1 if test.fires_below else -1
        scores = sign * test.scores(self._source, self._all)  # so that every rule fires below its limit

        if self.book.has_free_border(clause):
            clause = clause._replace(cut=self._free_border(scores, clause.output))
        if self.book.on_grid(clause):
            limit = grid.grid_limit(scores[: min(self._set_aside, grid.GRID_ROWS)], clause.cut)
        else:
            limit = float(scores[self._rows([clause.cut])[0]])
            test = replace(test, border=int(self.positions[clause.cut]))

        if clause.column in self.book.categorical:
            test = replace(test, threshold=None, category=self.block.categories.get(sign * limit))
        elif math.isfinite(limit):
            if not clause.anchors and self._format > 1:
                limit = float32_origin(limit)
            elif not clause.anchors and self.book.refined:
                limit = grid.shortened(limit)
            test = test.cut_at(sign * limit + 0.0)  # the sum turns -0 into 0
        else:
            raise ValueError("a rule's threshold is not a finite number; are the values too large for this metric?")
        self._uncovered = self._uncovered[~test.fires(self._source, self._all)[self._uncovered]]
        return clause, test

    def _free_border(self, scores: np.ndarray, output: int) -> int:
        """A constrained rule errs on no named row, so its border is the lowest uncovered one of another class."""
        rows = self._uncovered[(self._labels[self._uncovered] != output) & ~np.isnan(scores[self._uncovered])]
        if len(rows) == 0:
            raise ValueError("the message names no border for one of its rules")
        return int(self.places[rows[scores[rows].argmin()]])
