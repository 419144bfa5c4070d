"""One-byte codes for scores, and histograms of gains over those codes.

A *line* is one coded score, such as a column. Code 0 is a missing value, and the codes from 1 follow the order of the
values. On a categorical line they stand for categories, and one more code takes all the rarer ones.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.decimals import shortest_between
from dlmdist.scores.gains import Gains
from dlmdist.scores.histogram import add_histograms

MISSING = 0
MOST_CODES = 255
TILE_WIDTH = 64
OTHER_CATEGORY = 0.5
"""The value of the code for rare categories. No category has it, since theirs are whole numbers."""
_MOST_CUT_EDGES = 200
"""A list's own cuts take at most this many edges of a line. Other edges make way for them."""
_ROWS_AT_ONCE = 512


@dataclass
class Bins:
    edges: np.ndarray
    """Lines by 256. A value above `edges[line, code - 1]` and up to `edges[line, code]` has that code."""
    values: np.ndarray
    """Lines by 256: a typical value of each code."""
    sizes: np.ndarray
    """The number of codes on each line, with the one for missing values."""
    categorical: np.ndarray
    shares: np.ndarray
    """Lines by 256: on a categorical line, the share of the rows that has each code."""

    @classmethod
    def of(cls, probes: np.ndarray, categorical: np.ndarray, count: int) -> "Bins":
        """About `count` bins for each numeric line. `probes` is lines by some rows."""
        ordered = np.sort(probes.astype(np.float64, order="C"), axis=1)
        edges, values = np.full((len(probes), 256), np.inf), np.full((len(probes), 256), np.nan)
        edges[:, MISSING] = -np.inf
        sizes = _place_edges(ordered, count, edges, values)
        bins = cls(edges, values, sizes, categorical, np.zeros(edges.shape, np.float32))
        for line in np.flatnonzero(categorical).tolist():
            bins.list_categories(line, ordered[line])
        return bins

    @classmethod
    def joined(cls, parts: Sequence["Bins"]) -> "Bins":
        names = ("edges", "values", "sizes", "categorical", "shares")
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def list_categories(self, line: int, probes: np.ndarray) -> None:
        """Gives a code to each of the commonest categories among the probes."""
        found, counts = np.unique(probes[~np.isnan(probes)], return_counts=True)
        commonest = np.sort(np.argsort(-counts, kind="stable")[: MOST_CODES - 2])
        kept = found[commonest]
        self.shares[line, : len(kept) + 1] = np.append(len(probes) - counts.sum(), counts[commonest]) / len(probes)
        self.edges[line, 1:], self.values[line] = np.inf, np.nan
        self.edges[line, 1 : len(kept) + 1] = kept
        self.values[line, 1 : len(kept) + 2] = [*kept, OTHER_CATEGORY]
        self.sizes[line] = len(kept) + 2

    def with_short_edges(
        self, probes: np.ndarray, cuts: Mapping[int, Sequence[float]], cut_between: Callable[[int, float, float], float]
    ) -> "Bins":
        """Numeric edges become cuts that read well, by `cut_between(line, low, high)`. Each line's `cuts` join them."""
        bins = Bins(self.edges.copy(), self.values.copy(), self.sizes.copy(), self.categorical, self.shares)
        for line in np.flatnonzero(~self.categorical).tolist():
            ordered = np.sort(probes[line][~np.isnan(probes[line])].astype(np.float64))
            edges = self.edges[line, 1 : self.sizes[line] - 1]
            if np.count_nonzero(np.diff(ordered)) > 2 * len(edges) > 4:
                edges = _rounder(edges)
            above = ordered.searchsorted(edges, side="right")
            given = np.array(list(dict.fromkeys(cuts.get(line, ()))))
            # A value that equals a cut passes it on neither side, so it gets a bin of its own, and two edges.
            given = given[np.cumsum(1 + np.isin(given, ordered)) <= _MOST_CUT_EDGES]
            starts, ends = (ordered.searchsorted(given, side) for side in ("left", "right"))
            is_value, given = starts < ends, given[starts == ends]
            room = MOST_CODES - 2 - len(is_value) - int(is_value.sum())
            above = above[np.linspace(0, len(above), min(room, len(above)), endpoint=False, dtype=int)]
            above = np.concatenate([above, starts[is_value], ends[is_value]])
            above = np.setdiff1d(above, [0, len(ordered), *ends[~is_value]])
            gaps = zip(ordered[above - 1].tolist(), ordered[above].tolist(), strict=True)
            edges = np.unique([*given, *(cut_between(line, low, high) for low, high in gaps)])
            bins.edges[line, 1:], bins.sizes[line] = np.inf, len(edges) + 2
            bins.edges[line, 1 : len(edges) + 1] = edges
            bins.values[line, 1 : len(edges) + 2] = _bin_medians(ordered, edges)
        return bins

    @cached_property
    def size(self) -> int:
        return int(self.sizes.max(initial=1))

    @cached_property
    def tile_shape(self) -> tuple[int, int]:
        """The number of tiles that the lines fill, and the lines in each."""
        return tile_shape(len(self.sizes))

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The codes of `values`, which is lines by rows, as tiles by rows by lines."""
        tiles, width = self.tile_shape
        codes = np.zeros((tiles, values.shape[1], width), np.uint8)
        if values.dtype == np.uint8 and values.shape[1] > 256:
            every_byte = self.encode(np.tile(np.arange(256.0), (len(values), 1)))
            _look_up(values, every_byte, codes)
        else:
            _encode(values.astype(np.float64, copy=False), self.edges, self.sizes, self.categorical, codes)
        return codes

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Typical values for these codes, as lines by rows."""
        values = np.empty((len(self.sizes), codes.shape[1]))
        _decode(codes, self.values, values)
        return values

    def histograms(self, codes: np.ndarray, gains: Gains) -> "Histograms":
        """The total gain of each code on every line."""
        return Histograms(0, histograms_by_line(codes, *gains, self.size)[: len(self.sizes)], gains.squares())

    def histogram(self, codes: np.ndarray, line: int, gains: Gains) -> "Histograms":
        """The same for one line."""
        return Histograms(
            line, np.bincount(self.line_codes(codes, line)[gains.rows], gains.values, self.size)[None], gains.squares()
        )

    def line_codes(self, codes: np.ndarray, line: int) -> np.ndarray:
        tile, place = divmod(line, codes.shape[2])
        return codes[tile, :, place]


class Histograms(NamedTuple):
    first_line: int
    totals: np.ndarray
    """Consecutive lines by codes."""
    squares: float = 0.0
    """The sum of the squared gains, which tells how noisy the totals are."""

    def plus(self, other: "Histograms") -> "Histograms":
        return Histograms(self.first_line, self.totals + other.totals, self.squares + other.squares)


def tile_shape(lines: int) -> tuple[int, int]:
    tiles = max(1, -(-lines // TILE_WIDTH))
    return tiles, max(1, -(-lines // tiles))


def _rounder(edges: np.ndarray) -> np.ndarray:
    """Each edge moved to the shortest decimal that is nearer to it than to its neighbours."""
    middles = (edges[:-1] / 2 + edges[1:] / 2).tolist()
    return np.array([edges[0], *map(shortest_between, middles, middles[1:]), edges[-1]])


def _bin_medians(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The middle value of each bin, or for an empty bin a value inside it."""
    if not len(ordered):
        return np.zeros(len(edges) + 1)
    ends = np.concatenate([[0], ordered.searchsorted(edges, side="right"), [len(ordered)]])
    medians = ordered[((ends[:-1] + ends[1:]) // 2).clip(max=len(ordered) - 1)]
    lowest, highest = np.append(-np.inf, edges), np.append(edges, np.inf)
    return np.asarray(medians.clip(np.nextafter(lowest, np.inf), np.nextafter(highest, -np.inf)))


@kernel
def histograms_by_line(codes: np.ndarray, rows: np.ndarray, gains: np.ndarray, size: int) -> np.ndarray:
    """The total gain of each of `size` codes, as lines by codes. `codes` is tiles by rows by lines."""
    tiles, _, width = codes.shape
    by_line = np.empty((tiles * width, size))
    for tile in range(tiles):
        totals = np.zeros((size, width))
        add_histograms(codes[tile], rows, gains, totals, None)
        for place in range(width):
            for code in range(size):
                by_line[tile * width + place, code] = totals[code, place]
    return by_line


@kernel
def best_side(totals: np.ndarray, below: bool, allowed: np.ndarray) -> tuple[float, int, int]:
    """The largest gain on one side of an edge, with its line, or -1 if none is allowed, and the code below it."""
    best = (-np.inf, -1, -1)
    for line in range(len(totals)):
        size = totals.shape[1] if allowed[line] else 0
        present = lower = 0.0
        for code in range(1, size):
            present += totals[line, code]
        for code in range(1, size - 1):
            lower += totals[line, code]
            if (gain := lower if below else present - lower) > best[0]:
                best = (gain, line, code)
    return best


@kernel
def best_edge(totals: np.ndarray, sizes: np.ndarray, skipped: np.ndarray) -> tuple[float, int, int, bool]:
    """Over the lines that are not skipped, the largest gain on one side of an edge. Missing values pass on neither.

    Returns that gain, the line, the code whose upper edge it is, and whether the side is the lower one.
    """
    best = (-np.inf, -1, -1, True)
    for line in range(len(totals)):
        size = 0 if skipped[line] else sizes[line]
        present = lower = 0.0
        for code in range(1, size):
            present += totals[line, code]
        for code in range(1, size - 1):
            lower += totals[line, code]
            if max(lower, present - lower) > best[0]:
                best = (max(lower, present - lower), line, code, lower >= present - lower)
    return best


@kernel
def best_category(
    totals: np.ndarray, sizes: np.ndarray, categorical: np.ndarray, allowed: np.ndarray
) -> tuple[float, int, int, bool]:
    """The same for the rows that have one code, or all others. On a numeric line, only a missing value is tried."""
    best = (-np.inf, -1, -1, True)
    for line in range(len(totals)):
        total = 0.0
        for code in range(sizes[line]):
            total += totals[line, code]
        tried = 0 if not allowed[line] else sizes[line] - 1 if categorical[line] else 1
        for code in range(tried):
            own = totals[line, code]
            # The small bonus prefers "is" to "is not" on a column of two values.
            if own != 0 and own > best[0] - 1e-9 * (not best[3]):
                best = (own, line, code, True)
            if own != 0 and total - own > best[0] + 1e-9:
                best = (total - own, line, code, False)
    return best


@kernel
def _place_edges(ordered: np.ndarray, count: int, edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Edges at quantiles, closer together in the tails. A value that many rows share takes one bin, not many."""
    sizes = np.empty(len(ordered), np.int64)
    ranks = np.empty(ordered.shape[1])
    for line in range(len(ordered)):
        probes, present, distinct, run, rank = ordered[line], 0, 0, 0, 0.0
        while present < len(probes) and probes[present] == probes[present]:
            is_new = present == 0 or probes[present] > probes[present - 1]
            distinct, run = distinct + is_new, 1 if is_new else run + 1
            rank += (run - 1) * count <= len(probes)
            ranks[present] = rank
            present += 1
        code, placed = 1, 0
        values[line, code] = probes[0] if present else 0.0
        for i in range(1, present):
            if probes[i] > probes[i - 1] and code < count:
                share = ranks[i - 1] / rank
                due = int(count * (0.5 + 0.5 * np.sqrt(share) - 0.5 * np.sqrt(1 - share)))
                if distinct <= count or due > placed:
                    edges[line, code] = probes[i - 1] / 2 + probes[i] / 2
                    code, placed = code + 1, due
                    values[line, code] = probes[i]
        sizes[line] = code + 1
    return sizes


@kernel
def _encode(values: np.ndarray, edges: np.ndarray, sizes: np.ndarray, categorical: np.ndarray, out: np.ndarray) -> None:
    """Many rows take each step of the binary search together, so that none waits for the one before."""
    places, width = np.empty(_ROWS_AT_ONCE, np.uint64), out.shape[2]
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        for line in range(len(values)):
            scores, own = values[line, start : start + _ROWS_AT_ONCE], edges[line]
            target, column = out[line // width, start:], np.uint64(line % width)
            for i in range(len(scores)):
                places[i] = 0
            step = np.uint64(128)
            while step:
                probed = own[step - np.uint64(1) :]
                for i in range(len(scores) if step < sizes[line] else 0):
                    places[i] += step & -np.uint64(probed[places[i]] < scores[i])
                step >>= np.uint64(1)
            for i in range(len(scores)):
                is_rare = categorical[line] and places[i] != MISSING and own[places[i]] != scores[i]
                target[i, column] = sizes[line] - 1 if is_rare else np.int64(places[i])


@kernel
def _decode(codes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    width = codes.shape[2]
    for start in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for line in range(len(out)):
            source, target, own = codes[line // width, start : start + _ROWS_AT_ONCE], out[line, start:], values[line]
            for i in range(len(source)):
                target[i] = own[source[i, np.uint64(line % width)]]


@kernel
def _look_up(values: np.ndarray, codes_of_bytes: np.ndarray, out: np.ndarray) -> None:
    width = out.shape[2]
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        for line in range(len(values)):
            scores, table = values[line, start : start + _ROWS_AT_ONCE], codes_of_bytes[line // width]
            target, column = out[line // width, start:], np.uint64(line % width)
            for i in range(len(scores)):
                target[i, column] = table[scores[i], column]
