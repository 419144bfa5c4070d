"""The paper's code for lists, in which a rule's threshold is the score of a training row, its border.

The code is fixed before the data is seen, and names a row by its place in a seeded random draw. `parse` defines it: it
chooses how to read each symbol from the codebook and the earlier symbols alone, so the code sums to at most 1.
`encode` need not be trusted, since a wrong message only decodes to another list.

The greedy search writes this code. Refined lists in model files of format 1 use a variant, marked `refined` below.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dlmdist.certificate.grid import GRID_CHANCES
from dlmdist.certificate.symbols import SymbolReader
from dlmdist.rules.kinds import KINDS, Test
from dlmdist.rules.kinds.anchored import AnchoredTest

NUMBERED_KINDS = tuple(KINDS.values())
"""`Codebook.kinds` holds places in this tuple."""
UNSCALED, STANDARDISED, WEIGHTED, CONTRASTED = SCALING_MODES = range(4)
COLUMN_WEIGHTS = (0.0, 0.25, 0.5, 1.0)
UNKNOWN = -1
_REUSE_CHANCE = 0.15
"""In a refined list, the chance that an anchor is one that an earlier rule has named."""


def outputs_anchor_class(kind: type[Test]) -> bool:
    """Whether a rule of this kind outputs its first anchor's class. If it has an anchor and does not, it never does."""
    return issubclass(kind, AnchoredTest) and kind.is_near


class Clause(NamedTuple):
    """A rule as the code names it."""

    kind: type[Test]
    output: int
    cut: int
    """The border's place in the draw, or a point of the grid."""
    anchors: tuple[int, ...] = ()
    """Places in the draw. A rule with no anchors has a column and a side instead."""
    column: int | None = None
    above: bool = False


class Scaling(NamedTuple):
    """How the columns are scaled for distances."""

    mode: int = UNSCALED
    weights: tuple[int, ...] = ()
    """If the mode is WEIGHTED, the place of each column's weight in COLUMN_WEIGHTS."""


class Draft(NamedTuple):
    """A list as the code names it."""

    clauses: tuple[Clause, ...]
    default: int
    scaling: Scaling = Scaling()

    @property
    def anchors(self) -> set[int]:
        return {place for clause in self.clauses for place in clause.anchors}


@dataclass(frozen=True)
class Codebook:
    """All that a code may know: the settings, and the table's shape and types."""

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
    """Whether rules with anchors are cut on the grid, and early borders and repeated anchors are cheaper."""
    constrained: bool
    one_output: bool
    """Whether the list is a set covering machine, whose rules all output the class that is not its default."""
    may_scale: bool

    def on_grid(self, clause: Clause) -> bool:
        return self.refined and bool(clause.anchors)

    def has_free_border(self, clause: Clause) -> bool:
        """Whether the decoder finds this rule's border among the named rows by itself."""
        return self.constrained and clause.column not in self.categorical

    def named_rows(self, draft: Draft) -> set[int]:
        """Return the places of the anchors and of the known borders: the list's compression set."""
        return draft.anchors | {clause.cut for clause in draft.clauses if not self.on_grid(clause)} - {UNKNOWN}

    def scaling_rows(self, scaling: Scaling) -> int:
        """Return how many first rows of the draw the scales are read from. Telling the classes apart takes more."""
        return {UNSCALED: 0, CONTRASTED: min(self.sample, 4 * self.reference)}.get(scaling.mode, self.reference)

    def set_aside(self, draft: Draft) -> int:
        """Return how many first rows of the draw the decoder reads, whether or not a rule names them."""
        return max(self.reference * self.refined, self.scaling_rows(draft.scaling)) if draft.anchors else 0


class Parsed(NamedTuple):
    """All that a message says before any row is read."""

    draft: Draft
    """A free border is UNKNOWN. A rule with anchors has no class as its output yet: see `output_class`."""
    borders: tuple[int, ...]
    """In a constrained list, the named rows that no clause holds."""
    nats: float
    scaling_nats: float
    """The part of `nats` that names the scaling."""


def parse(book: Codebook, message: Sequence[int]) -> Parsed:
    """Read a whole message, and measure it. Raise ValueError if it is not one."""
    reader = SymbolReader(message)
    size, default = reader.count(), reader.choice(book.classes)
    clauses, kinds_seen, anchors_seen = [], Counter[int](), set[int]()
    for _ in range(size):
        kind = NUMBERED_KINDS[book.kinds[reader.urn(kinds_seen, len(book.kinds))]]
        if kind.anchor_signs:
            anchors = tuple(_read_anchor(reader, book, anchors_seen) for _ in kind.anchor_signs)
            output = UNKNOWN if outputs_anchor_class(kind) else reader.choice(book.classes - 1)
            clause = Clause(kind, output, UNKNOWN, anchors)
        else:
            column, above = reader.choice(book.columns), bool(reader.choice(2))
            output = 1 - default if book.one_output else reader.choice(book.classes)
            clause = Clause(kind, output, UNKNOWN, (), column, above)
        clauses.append(clause._replace(cut=_read_cut(reader, book, clause)))
    borders = reader.subset(reader.choice(size + 1), book.sample) if book.constrained else ()
    before_scaling = reader.nats
    scaling = read_scaling(reader, book) if anchors_seen else Scaling()
    reader.finish()
    return Parsed(Draft(tuple(clauses), default, scaling), borders, reader.nats, reader.nats - before_scaling)


def _read_anchor(reader: SymbolReader, book: Codebook, seen: set[int]) -> int:
    place = reader.favouring(seen, _REUSE_CHANCE, book.pool) if book.refined and seen else reader.choice(book.pool)
    seen.add(place)
    return place


def _read_cut(reader: SymbolReader, book: Codebook, clause: Clause) -> int:
    if book.has_free_border(clause):
        return UNKNOWN
    if book.on_grid(clause):
        return reader.weighted(GRID_CHANCES)
    return reader.early(book.sample) if book.refined else reader.choice(book.sample)


def read_scaling(reader: SymbolReader, book: Codebook) -> Scaling:
    """Read how the columns are scaled. Only a list with anchors needs this."""
    if not book.may_scale:
        return Scaling()
    mode, seen = reader.choice(len(SCALING_MODES)), Counter[int]()
    weighted_columns = range(book.columns if mode == WEIGHTED else 0)
    return Scaling(mode, tuple(reader.urn(seen, len(COLUMN_WEIGHTS)) for _ in weighted_columns))


def output_class(clause: Clause, anchor_class: int) -> int:
    """Return the output of a parsed rule with anchors. Its symbol, if any, counts the classes but its anchor's."""
    return anchor_class if outputs_anchor_class(clause.kind) else clause.output + (clause.output >= anchor_class)


def encode(book: Codebook, draft: Draft, labels: Sequence[int]) -> tuple[int, ...]:
    """Return the message for a list. `labels` gives the class at each place of the draw."""
    symbols, spelt_borders = [len(draft.clauses), draft.default], set()
    for clause in draft.clauses:
        symbols += [book.kinds.index(NUMBERED_KINDS.index(clause.kind)), *clause.anchors]
        if clause.column is not None:
            symbols += [clause.column, clause.above]
            symbols += [] if book.one_output else [clause.output]
        elif not outputs_anchor_class(clause.kind):
            symbols.append(clause.output - (clause.output > labels[clause.anchors[0]]))
        if not book.has_free_border(clause):
            symbols.append(clause.cut)
            spelt_borders.add(clause.cut)
    if book.constrained:
        borders = sorted(book.named_rows(draft) - draft.anchors - spelt_borders)
        symbols += [len(borders), *borders]
    if book.may_scale and draft.anchors:
        symbols += [draft.scaling.mode, *draft.scaling.weights]
    return tuple(map(int, symbols))
