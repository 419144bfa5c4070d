"""Refinement's shard of the score matrix: some rows of a long table, and what they add to each reduction.

Held-out rows are dropped before anything is coded.
"""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from operator import or_
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.split import among
from dlmdist.data.blocks import Block
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.workdir import Workdir
from dlmdist.rules.kinds import Test
from dlmdist.scores.bins import Histograms
from dlmdist.scores.coded_rows import CodedRows, CutGrid
from dlmdist.scores.gains import flagged_rows
from dlmdist.search.refine.objective import Tests
from dlmdist.search.refine.patterns import Patterns
from dlmdist.search.refine.proposals import Proposal
from dlmdist.search.refine.shard_recipe import BlockReader, ShardRecipe
from dlmdist.search.refine.tallies import DecidedRows
from dlmdist.search.weighting import RowWeighting, is_picked

_STALE_TESTS = 32
"""A chunk remembers where this many tests fire, besides those that it is asked about."""


class Query(NamedTuple):
    """A rule whose tests are to be tuned on all rows."""

    proposal: Proposal
    grids: tuple[CutGrid | None, ...]
    """The cuts to try for each test. A test on one column has the edges of its bins."""
    may_grow: bool
    """Whether to score every column as a further test."""


class DrawnRows(NamedTuple):
    positions: np.ndarray
    codes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


@dataclass
class _Chunk:
    number: int
    start: int
    span: int
    labels: np.ndarray
    weights: np.ndarray | None
    """None where they follow from the labels."""
    codes: np.ndarray | None
    source: tuple[BlockReader, int, int]
    """Its part's reader and first position, and its own place in the part."""
    fired: dict[Test, np.ndarray] = field(default_factory=dict)
    """Packed flags for the tests that were lately asked about."""
    decided: tuple[tuple[Tests, ...], np.ndarray, np.ndarray] | None = None
    """The list that was last asked about, and the first two of its rules to fire on each row."""


class RowShard:
    def __init__(self, parts: Sequence[tuple[int, int, BlockReader]], recipe: ShardRecipe) -> None:
        if not (recipe.resident or recipe.matrix.stored):
            folder = tempfile.TemporaryDirectory(prefix="dlmdist-")  # on this worker's own disk, until it is done
            matrix = ScoreMatrix.open(Workdir(folder.name), "", recipe.matrix.shape, recipe.matrix.chunks)
            recipe = replace(recipe, matrix=matrix)
            weakref.finalize(self, folder.cleanup)
        self.recipe, self._chunks = recipe, list[_Chunk]()
        for part, part_start, read in parts:
            for place, (start, span, block) in enumerate(recipe.pieces(read, part_start)):
                if len(block):
                    self._add(int(recipe.first_chunks[part]) + place, start, span, block, (read, part_start, place))

    def _add(self, number: int, start: int, span: int, block: Block, source: tuple[BlockReader, int, int]) -> None:
        recipe = self.recipe
        labels = block.class_indexes(recipe.classes).astype(np.uint16)
        weights = None if block.weights is None else recipe.weighting.weights(labels, block.weights)
        codes = recipe.matrix.chunk(0, number, lambda: recipe.encode(block), len(block))
        self._chunks.append(_Chunk(number, start, span, labels, weights, codes if recipe.resident else None, source))

    def patterns(self, rules: Sequence[Tests], offers: Sequence[Tests]) -> Patterns:
        """The weight of the rows by class, by the list's first two rules to fire, and by the offers that fire."""
        found = []
        for view in self._views(rules, offers):
            decided = view.decided(rules)
            found.append(Patterns.of(decided, [view.passing(tests) for tests in offers]))
        return Patterns.merged(found)

    def histograms(
        self, rules: Sequence[Tests], losses: np.ndarray, queries: Sequence[Query]
    ) -> list[list[Histograms]]:
        """For each query: the gains of the rows that pass all other tests, by each test's codes; and then, if it may
        grow, the gains of the rows that pass all tests, by the codes of every score."""
        totals: list[list[Histograms]] = []
        for view in self._views(rules, [query.proposal.tests for query in queries]):
            decided = view.decided(rules)
            totals = added(totals, [list(view.histograms(decided, losses, query)) for query in queries])
        return totals

    def draw(self, rules: Sequence[Tests], outputs: np.ndarray, strides: np.ndarray, key: np.uint64) -> list[DrawnRows]:
        """A sample of the rows. `strides` is by whether the list errs on a row, and then by its class."""
        drawn = []
        for view in self._views(rules, None):
            chunk, decided = view.chunk, view.decided(rules)
            positions = chunk.start + np.flatnonzero(~among(self.recipe.held_out, chunk.start, chunk.span))
            strata = (outputs[decided.first] != chunk.labels) * (len(strides) // 2) + chunk.labels
            rows = np.flatnonzero(is_picked(positions, key, strides, strata))
            weights = decided.weights[rows] * strides[strata[rows]]
            drawn.append(DrawnRows(positions[rows], view.rows.codes[:, rows], chunk.labels[rows], weights))
        return drawn

    def _views(self, rules: Sequence[Tests], offers: Sequence[Tests] | None) -> Iterator[_ChunkView]:
        """Unless `offers` is None, it forgets where other tests than these fire, once there are many of those."""
        wanted = {test for tests in (*rules, *(offers or ())) for test in tests}
        for chunk in self._chunks:
            if offers is not None and len(chunk.fired) > len(wanted) + _STALE_TESTS:
                chunk.fired = {test: flags for test, flags in chunk.fired.items() if test in wanted}
            yield _ChunkView(chunk, CodedRows(self.recipe.coded, self._codes(chunk)), self.recipe.weighting)

    def _codes(self, chunk: _Chunk) -> np.ndarray:
        def compute() -> np.ndarray:
            read, start, place = chunk.source
            return self.recipe.encode(next(islice(self.recipe.pieces(read, start), place, None))[2])

        if chunk.codes is not None:
            return chunk.codes
        try:
            return self.recipe.matrix.chunk(0, chunk.number, compute, len(chunk.labels))
        except ValueError:  # this worker has seen the store, so it has since been purged
            return compute()


class _ChunkView(NamedTuple):
    chunk: _Chunk
    rows: CodedRows
    weighting: RowWeighting

    def passing(self, tests: Tests) -> np.ndarray:
        """A flag for each row that passes all these tests."""
        return self._unpacked(self._packed_passing(tests))

    def decided(self, rules: Sequence[Tests]) -> DecidedRows:
        chunk = self.chunk
        weights = self.weighting.weights(chunk.labels, None) if chunk.weights is None else chunk.weights
        if chunk.decided is None or chunk.decided[0] != tuple(rules):
            hits = [flagged_rows(self.passing(tests)) for tests in rules]
            chunk.decided = tuple(rules), *DecidedRows.of(hits, chunk.labels, weights)[:2]
        return DecidedRows(*chunk.decided[1:], chunk.labels, weights)

    def histograms(self, decided: DecidedRows, losses: np.ndarray, query: Query) -> Iterator[Histograms]:
        tests, place, replace, _, own_losses = query.proposal
        passing_others = [self._packed_passing(tests[:at] + tests[at + 1 :]) for at in range(len(tests))]
        near = flagged_rows(self._unpacked(reduce(or_, passing_others)))  # no change to one test lets the rest pass
        gains, bins = decided.gains(losses, place, replace, own_losses, near), self.rows.coded.bins
        for test, grid, flags in zip(tests, query.grids, passing_others, strict=True):
            own = gains.where(self._unpacked(flags))
            if grid is not None:
                yield grid.histogram(test.scores(self.rows, own.rows), own.values)
            else:
                assert test.column is not None
                yield bins.histogram(self.rows.codes, self.rows.coded.score_of(test.column), own)
        if query.may_grow:
            yield bins.histograms(self.rows.codes, gains.where(self.passing(tests)))

    def _packed_passing(self, tests: Tests) -> np.ndarray:
        passing, fired = np.full(-(-len(self.chunk.labels) // 8), 255, np.uint8), self.chunk.fired
        for test in tests:
            if test not in fired:
                fired[test] = np.packbits(self.rows.fired(test.column, test.fires))
            passing &= fired[test]
        return passing

    def _unpacked(self, packed: np.ndarray) -> np.ndarray:
        return np.unpackbits(packed, count=len(self.chunk.labels)).view(bool)


def added(first: list[list[Histograms]], second: list[list[Histograms]]) -> list[list[Histograms]]:
    """The sum of two answers to the same queries. Where there are no rows, the answer is an empty list."""
    if not (first and second):
        return first or second
    return [list(map(Histograms.plus, *pair, strict=True)) for pair in zip(first, second, strict=True)]
