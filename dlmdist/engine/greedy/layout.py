"""How the greedy search cuts up its work, and what it keeps in memory and on disk. Only `pairs` affects the model."""

from dataclasses import dataclass, replace

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD, Codebook
from dlmdist.engine.resources import Resources
from dlmdist.scores.greedy.buckets import TILE

LINE_CACHE_BYTES = 1 << 25
NARROW_COLUMNS = 32
"""Up to here, a code costs about as much to compute as to fetch."""
TABLE_CELLS = 1 << 22
CHUNK_BYTES = 1 << 22
_LONGEST_SIDE = 2048
_MEMORY_SHARE = 0.68
"""Of a worker's limit. Dask starts to spill at 0.7."""
_PROCESS_BYTES = 300 << 20
_NARROW_CODE_BYTES = 3_000_000_000
_HISTOGRAM_BYTES, _CACHED_BYTES = 2_000_000_000, 1 << 24
_SOURCE_BYTES = 100
_SMALL_WORK = 20_000_000
_PAIRS, _PAIRS_PER_ANCHOR, _PAIR_TABLE_CELLS = 4096, 4, 1 << 24


@dataclass(frozen=True)
class Family:
    """The centres, the pairs of anchors or the numeric columns."""

    kind: int
    sources: int
    """For pairs, at most this many."""
    buckets: int
    side: int
    """The sources in a panel, which one shard owns."""
    height: int
    """The rows of a panel that are coded at once, and stored as one chunk."""
    table_lines: int
    """The lines of exact scores that each worker keeps, if any."""
    resident: bool = False
    """Whether its codes stay in memory."""

    @property
    def panels(self) -> int:
        return -(-self.sources // self.side)

    @property
    def padded(self) -> int:
        return -(-self.sources // TILE) * TILE


@dataclass(frozen=True)
class Layout:
    book: Codebook
    families: tuple[Family, ...]
    shards: int
    wave: int
    """The lanes that advance together."""
    matrix_on_disk: bool
    """Whether a precomputed matrix is too large to hold."""
    memory: int
    """Bytes on each worker, besides the sample's features."""

    @property
    def store_bytes(self) -> int:
        """Of the centres' codes and the distances from the half-spaces' anchors."""
        sizes = {f.kind: f.padded if f.kind == BALL else 8 * f.table_lines for f in self.families}
        return self.book.sample * (sizes.get(BALL, 0) + sizes.get(HALFSPACE, 0))

    @property
    def categorical(self) -> frozenset[int]:
        """The categorical columns that rules may test."""
        return self.book.categorical if THRESHOLD in self.book.kinds else frozenset()

    def family(self, kind: int) -> Family | None:
        return next((family for family in self.families if family.kind == kind), None)


def pair_budget(book: Codebook, exact: bool) -> tuple[int, int]:
    """How many rows of the pool may anchor half-spaces, and how many of their pairs are tried."""
    anchors = book.pool if exact else min(book.pool, max(256, _PAIR_TABLE_CELLS // book.sample))
    possible = anchors * anchors * (book.classes - 1) // (2 * book.classes)
    return anchors, max(1, possible if exact else min(possible, max(_PAIRS, _PAIRS_PER_ANCHOR * book.pool)))


def lay_out(
    book: Codebook, metric: str, exact: bool, lanes: int, have: Resources, matrix_on_disk: bool | None
) -> Layout:
    """`matrix_on_disk` is None until it is settled."""
    rows, precomputed = book.sample, metric == "precomputed"
    room = _MEMORY_SHARE * (have.memory + have.reserved) - _PROCESS_BYTES
    # The table, the sample and a copy in float32 take about this much: more in float64, and less in uint8.
    room -= 0 if precomputed else 10 * rows * min(book.columns, 4096)
    if matrix_on_disk is None:
        matrix_on_disk = precomputed and 8 * rows * book.pool > max(room / 3, 8 * TABLE_CELLS)
    families = _families(book, exact, matrix_on_disk)
    held = 8 * rows * book.pool if precomputed and not matrix_on_disk else 0
    held += sum(8 * rows * family.table_lines for family in families) + 4 * rows * len(book.categorical)

    work = sum(family.padded for family in families) * rows * (lanes + book.columns // NARROW_COLUMNS)
    panels = sum(family.panels for family in families) + len(book.categorical)
    shards = 1 if work < _SMALL_WORK else min(have.threads, panels)
    workers = min(have.workers, shards)
    lane_bytes = sum(4 * f.padded * book.classes * (f.buckets + 1) for f in families) // workers + 4 * rows
    own = sum((_SOURCE_BYTES + 8 * f.buckets * (f.kind != BALL)) * f.padded for f in families) // workers + lane_bytes
    held += 8 * rows * book.columns * (book.columns <= NARROW_COLUMNS and not precomputed)
    own += -(-shards // workers) * min(LINE_CACHE_BYTES + 8 * CHUNK_BYTES, work // lanes)
    cheap = metric == "euclidean" and book.columns <= NARROW_COLUMNS and not book.categorical
    for place, family in sorted(enumerate(families), key=lambda item: item[1].sources):
        size = family.padded * rows // workers
        dear = not (cheap and family.kind == BALL) or size <= _NARROW_CODE_BYTES
        if dear and held + own + lane_bytes + size <= room:
            families[place], own = replace(family, resident=True), own + size
    wave_bytes = max(8 * lane_bytes, _CACHED_BYTES) if have.workers == 1 and rows <= 2048 else _HISTOGRAM_BYTES
    wave = int(max(1, min(lanes, min(room - held - own, wave_bytes, _HISTOGRAM_BYTES) // lane_bytes)))
    return Layout(book, tuple(families), shards, wave, matrix_on_disk, held + own + wave * lane_bytes)


def _families(book: Codebook, exact: bool, matrix_on_disk: bool) -> list[Family]:
    rows, columns = book.sample, book.columns - len(book.categorical)
    counts = []
    if BALL in book.kinds or HOLE in book.kinds:
        counts.append((BALL, book.pool, book.pool * (book.pool * rows <= TABLE_CELLS)))
    if HALFSPACE in book.kinds:
        counts.append((HALFSPACE, *pair_budget(book, exact)[::-1]))
    if THRESHOLD in book.kinds and columns:
        counts.append((THRESHOLD, columns, columns * (columns * rows <= TABLE_CELLS)))
    families = []
    for kind, sources, table_lines in counts:
        side = min(_LONGEST_SIDE, -(-sources // (16 * TILE)) * TILE)
        height = side if side >= _LONGEST_SIDE // 2 else CHUNK_BYTES // side
        if kind == BALL and matrix_on_disk:  # its lines are read whole
            side, height = TILE, rows
        families.append(
            Family(kind, sources, _buckets(kind, rows, sources, book.classes), side, min(height, rows), table_lines)
        )
    return families


def _buckets(kind: int, rows: int, sources: int, classes: int) -> int:
    """More buckets give tighter bounds, and cost more in each round. The kernels need a multiple of 4."""
    middling = 32768 if sources <= 4096 else 65536
    buckets = 32 if rows <= 128 else 64 if rows <= 1024 else 128 if rows <= middling else 252
    if kind == HALFSPACE and rows <= 4096:  # there are many more pairs than rows
        buckets = max(32, buckets // 2)
    if classes > 8:  # a bucket has few rows of any one class
        buckets = min(buckets, 64)
    while buckets > 32 and sources * classes * buckets > 1 << 27:
        buckets = 1 << (buckets - 1).bit_length() - 1
    return buckets
