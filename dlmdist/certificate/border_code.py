"""The code for decision lists, fixed before the data is seen. docs/guarantee.md proves that it sums to at most 1.

A message is a sequence of symbols. `parse` reads each from a distribution that depends only on the codebook and the
symbols before it, and adds up -ln of their probabilities. Rows are named by their place in a seeded random draw.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dlmdist.certificate.tails import log_choose

BALL, HOLE, HALFSPACE, THRESHOLD = range(4)
UNSCALED, STANDARDISED, WEIGHTED, CONTRASTED = range(4)
COLUMN_WEIGHTS = (0.0, 0.25, 0.5, 1.0)
GRID_LEVELS = 11
GRID_CELLS = 1 << GRID_LEVELS
_COARSEST_LEVEL = 3
REUSE_CHANCE = 0.15


class Clause(NamedTuple):
    """A rule as the code names it."""

    kind: int
    first: int
    """An anchor's place in the draw, or a threshold's column."""
    second: int
    """A half-space's other anchor; for a threshold, 0 below and 1 above; otherwise 0."""
    output: int
    cut: int
    """A border row's place in the draw, or a point of the grid."""

    @property
    def anchors(self) -> tuple[int, ...]:
        return () if self.kind == THRESHOLD else (self.first, self.second) if self.kind == HALFSPACE else (self.first,)


class Scaling(NamedTuple):
    mode: int = UNSCALED
    weights: tuple[int, ...] = ()
    """When WEIGHTED, each column's place in COLUMN_WEIGHTS."""


class Draft(NamedTuple):
    """A list as the code names it."""

    clauses: tuple[Clause, ...]
    default: int
    scaling: Scaling = Scaling()

    @property
    def uses_distances(self) -> bool:
        return any(clause.kind != THRESHOLD for clause in self.clauses)


@dataclass(frozen=True)
class Codebook:
    """All that the code may know: the settings, and the table's shape and types."""

    sample: int
    """Borders are among this many first rows of the draw."""
    pool: int
    """Anchors are among this many."""
    reference: int
    """Column scales and the grid are read from this many, which are then set aside."""
    classes: int
    columns: int
    categorical: frozenset[int]
    kinds: tuple[int, ...]
    refined: bool
    """Whether distance rules are cut on the grid, and early borders and repeated anchors are cheaper."""
    constrained: bool
    one_output: bool
    may_scale: bool

    def on_grid(self, clause: Clause) -> bool:
        return self.refined and clause.kind != THRESHOLD

    def is_categorical(self, clause: Clause) -> bool:
        return clause.kind == THRESHOLD and clause.first in self.categorical

    def has_free_border(self, clause: Clause) -> bool:
        """Whether the decoder finds this rule's border among the named rows by itself."""
        return self.constrained and not self.is_categorical(clause)

    def named_rows(self, draft: Draft) -> set[int]:
        anchors = {row for clause in draft.clauses for row in clause.anchors}
        return anchors | {clause.cut for clause in draft.clauses if not self.on_grid(clause)}

    def scaling_rows(self, scaling: Scaling) -> int:
        """How many first rows of the draw the scales are read from. Telling the classes apart takes more."""
        return {UNSCALED: 0, CONTRASTED: min(self.sample, 4 * self.reference)}.get(scaling.mode, self.reference)

    def set_aside(self, draft: Draft) -> int:
        """How many first rows of the draw the decoder reads, whether or not a rule names them."""
        return max(self.reference * self.refined, self.scaling_rows(draft.scaling)) if draft.uses_distances else 0


class Parsed(NamedTuple):
    draft: Draft
    """The output of a ball or half-space is -1, and a hole's counts the classes other than its centre's: both wait for
    the anchor's label. A free border is -1."""
    borders: tuple[int, ...]
    """In a constrained list, the named rows that no clause holds."""
    nats: float
    scaling_nats: float


def log_zeta(count: int) -> float:
    return math.log(6 / math.pi**2) - 2 * math.log(count + 1)


def grid_nats(point: int) -> float:
    """Points 1 to GRID_CELLS - 1. Each level of halving is equally likely, and so is each new point in it."""
    level = GRID_LEVELS + 1 - (point & -point).bit_length()
    points = (1 << _COARSEST_LEVEL) - 1 if level <= _COARSEST_LEVEL else 1 << (level - 1)
    return math.log((GRID_LEVELS - _COARSEST_LEVEL + 1) * points)


def early_nats(place: int, count: int) -> float:
    """A place below `count`, with a chance that falls as 1 / place. The terms telescope to 1."""
    return math.log(math.log(count + 1) / math.log1p(1 / (place + 1)))


def anchor_nats(book: Codebook, named: int, repeated: bool) -> float:
    """The cost of an anchor when `named` distinct ones came before it."""
    if not (book.refined and named):
        return math.log(book.pool)
    return math.log(named / REUSE_CHANCE if repeated else book.pool / (1 - REUSE_CHANCE))


def urn_nats(seen: int, draws: int, choices: int) -> float:
    """A choice that gets likelier each time it is made: the Krichevsky-Trofimov estimate."""
    return math.log((draws + choices / 2) / (seen + 0.5))


def encode(book: Codebook, draft: Draft, labels: Sequence[int]) -> tuple[int, ...]:
    """The message for a list. `labels` gives the class of each row of the draw."""
    symbols = [len(draft.clauses), draft.default]
    held: set[int] = set()
    for clause in draft.clauses:
        symbols.append(book.kinds.index(clause.kind))
        symbols += (clause.first, clause.second) if clause.kind == THRESHOLD else clause.anchors
        held.update(clause.anchors)
        if clause.kind == HOLE:
            symbols.append(clause.output - (clause.output > labels[clause.first]))
        elif clause.kind == THRESHOLD and not book.one_output:
            symbols.append(clause.output)
        if not book.has_free_border(clause):
            symbols.append(clause.cut)
            held.update(() if book.on_grid(clause) else (clause.cut,))
    if book.constrained:
        borders = sorted(book.named_rows(draft) - held)
        symbols += [len(borders), *borders]
    if book.may_scale and draft.uses_distances:
        symbols += [draft.scaling.mode, *draft.scaling.weights]
    return tuple(map(int, symbols))


def parse(book: Codebook, message: Sequence[int]) -> Parsed:
    """Reads a whole message, and measures it. Raises ValueError if it is not one."""
    reader = _Reader(message)
    size = reader.symbol(0, len(message))
    reader.nats -= log_zeta(size)
    default = reader.uniform(book.classes)
    kinds: Counter[int] = Counter()
    anchors: set[int] = set()
    clauses = tuple(
        _read_clause(reader, book, book.kinds[reader.urn(kinds, len(book.kinds))], anchors, default)
        for _ in range(size)
    )
    borders = reader.subset(reader.uniform(size + 1), book.sample) if book.constrained else ()
    draft = Draft(clauses, default)
    before_scaling = reader.nats
    if book.may_scale and draft.uses_distances:
        mode = reader.uniform(CONTRASTED + 1)
        seen: Counter[int] = Counter()
        weights = [reader.urn(seen, len(COLUMN_WEIGHTS)) for _ in range(book.columns if mode == WEIGHTED else 0)]
        draft = draft._replace(scaling=Scaling(mode, tuple(weights)))
    if reader.place != len(message):
        raise ValueError("the message has symbols after its end")
    return Parsed(draft, borders, reader.nats, reader.nats - before_scaling)


def _read_clause(reader: "_Reader", book: Codebook, kind: int, anchors: set[int], default: int) -> Clause:
    def anchor() -> int:
        row = reader.symbol(0, book.pool)
        reader.nats += anchor_nats(book, len(anchors), row in anchors)
        anchors.add(row)
        return row

    if kind == THRESHOLD:
        first, second = reader.uniform(book.columns), reader.uniform(2)
        output = 1 - default if book.one_output else reader.uniform(book.classes)
    else:
        first, second = anchor(), anchor() if kind == HALFSPACE else 0
        output = reader.uniform(book.classes - 1) if kind == HOLE else -1
    clause = Clause(kind, first, second, output, -1)
    if book.has_free_border(clause):
        return clause
    if book.on_grid(clause):
        cut = reader.symbol(1, GRID_CELLS)
        reader.nats += grid_nats(cut)
    else:
        cut = reader.symbol(0, book.sample)
        reader.nats += early_nats(cut, book.sample) if book.refined else math.log(book.sample)
    return Clause(kind, first, second, output, cut)


class _Reader:
    def __init__(self, message: Sequence[int]) -> None:
        self.message, self.place, self.nats = message, 0, 0.0

    def symbol(self, low: int, high: int) -> int:
        if self.place == len(self.message):
            raise ValueError("the message ends early")
        symbol = self.message[self.place]
        if not low <= symbol < high:
            raise ValueError(f"symbol {self.place} of the message is out of range")
        self.place += 1
        return symbol

    def uniform(self, choices: int) -> int:
        symbol = self.symbol(0, choices)
        self.nats += math.log(choices)
        return symbol

    def urn(self, seen: Counter[int], choices: int) -> int:
        symbol = self.symbol(0, choices)
        self.nats += urn_nats(seen[symbol], seen.total(), choices)
        seen[symbol] += 1
        return symbol

    def subset(self, size: int, choices: int) -> tuple[int, ...]:
        members: list[int] = []
        for _ in range(size):
            members.append(self.symbol(members[-1] + 1 if members else 0, choices))
        self.nats += log_choose(choices, size)
        return tuple(members)
