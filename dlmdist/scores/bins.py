"""One-byte codes for scores, and histograms of gains over those codes.

The scores are numbered from 0. Code 0 is a missing value, and the codes from 1 follow the order of the values. For a
categorical column they stand for categories, and one more code takes all the rarer ones.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.decimals import shortest_between
from dlmdist.scores.gains import Gains
from dlmdist.scores.histogram import NO_CODE, TILE, add_histograms

MISSING = 0
MOST_CODES = NO_CODE  # the codes stop just below that mark
OTHER_CATEGORY = 0.5
"""The value of the code for rare categories. No category has it, since theirs are whole numbers."""
_MOST_CUT_EDGES = 200
"""A list's own cuts take at most this many edges of a score. Other edges make way for them."""
_ROWS_AT_ONCE = 512


@dataclass
class Bins:
    edges: np.ndarray
    """Scores by 256. A value above `edges[score, code - 1]` and up to `edges[score, code]` has that code."""
    values: np.ndarray
    """Scores by 256: a typical value of each code."""
    sizes: np.ndarray
    """The number of codes on each score, with the one for missing values."""
    categorical: np.ndarray
    shares: np.ndarray
    """Scores by 256: on a categorical score, the share of the rows that has each code."""

    @classmethod
    def of(cls, probes: np.ndarray, categorical: np.ndarray, count: int) -> Bins:
        """About `count` bins for each numeric score. `probes` is scores by some rows."""
        ordered = np.sort(probes.astype(np.float64, order="C"), axis=1)
        edges, values = np.full((len(probes), 256), np.inf), np.full((len(probes), 256), np.nan)
        edges[:, MISSING] = -np.inf
        sizes = _place_edges(ordered, count, edges, values)
        bins = cls(edges, values, sizes, categorical, np.zeros(edges.shape, np.float32))
        for score in np.flatnonzero(categorical).tolist():
            bins.list_categories(score, ordered[score])
        return bins

    @classmethod
    def joined(cls, parts: Sequence[Bins]) -> Bins:
        names = ("edges", "values", "sizes", "categorical", "shares")
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def list_categories(self, score: int, probes: np.ndarray) -> None:
        """Gives a code to each of the commonest categories among the probes."""
        found, counts = np.unique(probes[~np.isnan(probes)], return_counts=True)
        commonest = np.sort(np.argsort(-counts, kind="stable")[: MOST_CODES - 2])
        kept = found[commonest]
        self.shares[score, : len(kept) + 1] = np.append(len(probes) - counts.sum(), counts[commonest]) / len(probes)
        self.edges[score, 1:], self.values[score] = np.inf, np.nan
        self.edges[score, 1 : len(kept) + 1] = kept
        self.values[score, 1 : len(kept) + 2] = [*kept, OTHER_CATEGORY]
        self.sizes[score] = len(kept) + 2

    def with_short_edges(
        self, probes: np.ndarray, cuts: Mapping[int, Sequence[float]], cut_between: Callable[[int, float, float], float]
    ) -> Bins:
        """Numeric edges become cuts that read well, by `cut_between(score, low, high)`. The `cuts` join them."""
        bins = Bins(self.edges.copy(), self.values.copy(), self.sizes.copy(), self.categorical, self.shares)
        for score in np.flatnonzero(~self.categorical).tolist():
            ordered = np.sort(probes[score][~np.isnan(probes[score])].astype(np.float64))
            edges = self.edges[score, 1 : self.sizes[score] - 1]
            if np.count_nonzero(np.diff(ordered)) > 2 * len(edges) > 4:
                edges = _rounder(edges)
            above = ordered.searchsorted(edges, side="right")
            given = np.array(list(dict.fromkeys(cuts.get(score, ()))))
            # A value that equals a cut passes it on neither side, so it gets a bin of its own, and two edges.
            given = given[np.cumsum(1 + np.isin(given, ordered)) <= _MOST_CUT_EDGES]
            starts, ends = (ordered.searchsorted(given, side) for side in ("left", "right"))
            is_value, given = starts < ends, given[starts == ends]
            room = MOST_CODES - 2 - len(is_value) - int(is_value.sum())
            above = above[np.linspace(0, len(above), min(room, len(above)), endpoint=False, dtype=int)]
            above = np.concatenate([above, starts[is_value], ends[is_value]])
            above = np.setdiff1d(above, [0, len(ordered), *ends[~is_value]])
            gaps = zip(ordered[above - 1].tolist(), ordered[above].tolist(), strict=True)
            edges = np.unique([*given, *(cut_between(score, low, high) for low, high in gaps)])
            bins.edges[score, 1:], bins.sizes[score] = np.inf, len(edges) + 2
            bins.edges[score, 1 : len(edges) + 1] = edges
            bins.values[score, 1 : len(edges) + 2] = _bin_medians(ordered, edges)
        return bins

    @cached_property
    def size(self) -> int:
        return int(self.sizes.max(initial=1))

    @cached_property
    def tile_shape(self) -> tuple[int, int]:
        """The number of tiles that the scores fill, and the scores in each."""
        return tile_shape(len(self.sizes))

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The codes of `values`, which is scores by rows, as tiles by rows by scores."""
        tiles, width = self.tile_shape
        codes = np.zeros((tiles, values.shape[1], width), np.uint8)
        if values.dtype == np.uint8 and values.shape[1] > 256:
            every_byte = self.encode(np.tile(np.arange(256.0), (len(values), 1)))
            _look_up(values, every_byte, codes)
        else:
            _encode(values.astype(np.float64, copy=False), self.edges, self.sizes, self.categorical, codes)
        return codes

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Typical values for these codes, as scores by rows."""
        values = np.empty((len(self.sizes), codes.shape[1]))
        _decode(codes, self.values, values)
        return values

    def histograms(self, codes: np.ndarray, gains: Gains) -> Histograms:
        """The total gain of each code on every score."""
        return Histograms(0, histograms_by_score(codes, *gains, self.size)[: len(self.sizes)], gains.squares())

    def histogram(self, codes: np.ndarray, score: int, gains: Gains) -> Histograms:
        """The same for one score."""
        return Histograms(
            score, np.bincount(self.codes_of(codes, score)[gains.rows], gains.values, self.size)[None], gains.squares()
        )

    def codes_of(self, codes: np.ndarray, score: int) -> np.ndarray:
        tile, place = divmod(score, codes.shape[2])
        return codes[tile, :, place]


class Histograms(NamedTuple):
    first_score: int
    totals: np.ndarray
    """Consecutive scores by codes."""
    squares: float = 0.0
    """The sum of the squared gains, which tells how noisy the totals are."""

    def plus(self, other: Histograms) -> Histograms:
        return Histograms(self.first_score, self.totals + other.totals, self.squares + other.squares)


def tile_shape(scores: int) -> tuple[int, int]:
    tiles = max(1, -(-scores // TILE))
    return tiles, max(1, -(-scores // tiles))


def _rounder(edges: np.ndarray) -> np.ndarray:
    """Each edge moved to the shortest decimal that is nearer to it than to its neighbours."""
    middles = (edges[:-1] / 2 + edges[1:] / 2).tolist()
    return np.array([edges[0], *map(shortest_between, middles, middles[1:], strict=False), edges[-1]])


def _bin_medians(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The middle value of each bin, or for an empty bin a value inside it."""
    if not len(ordered):
        return np.zeros(len(edges) + 1)
    ends = np.concatenate([[0], ordered.searchsorted(edges, side="right"), [len(ordered)]])
    medians = ordered[((ends[:-1] + ends[1:]) // 2).clip(max=len(ordered) - 1)]
    lowest, highest = np.append(-np.inf, edges), np.append(edges, np.inf)
    return np.asarray(medians.clip(np.nextafter(lowest, np.inf), np.nextafter(highest, -np.inf)))


@kernel
def histograms_by_score(codes: np.ndarray, rows: np.ndarray, gains: np.ndarray, size: int) -> np.ndarray:
    """The total gain of each of `size` codes, as scores by codes. `codes` is tiles by rows by scores."""
    tiles, _, width = codes.shape
    by_score = np.empty((tiles * width, size))
    for tile in range(tiles):
        totals = np.zeros((size, width))
        add_histograms(codes[tile], rows, gains, totals, None)
        for place in range(width):
            for code in range(size):
                by_score[tile * width + place, code] = totals[code, place]
    return by_score


@kernel
def _place_edges(ordered: np.ndarray, count: int, edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Edges at quantiles, closer together in the tails. A value that many rows share takes one bin, not many."""
    sizes = np.empty(len(ordered), np.int64)
    ranks = np.empty(ordered.shape[1])
    for score in range(len(ordered)):
        probes, present, distinct, run, rank = ordered[score], 0, 0, 0, 0.0
        while present < len(probes) and probes[present] == probes[present]:
            is_new = present == 0 or probes[present] > probes[present - 1]
            distinct, run = distinct + is_new, 1 if is_new else run + 1
            rank += (run - 1) * count <= len(probes)
            ranks[present] = rank
            present += 1
        code, placed = 1, 0
        values[score, code] = probes[0] if present else 0.0
        for i in range(1, present):
            if probes[i] > probes[i - 1] and code < count:
                share = ranks[i - 1] / rank
                due = int(count * (0.5 + 0.5 * np.sqrt(share) - 0.5 * np.sqrt(1 - share)))
                if distinct <= count or due > placed:
                    edges[score, code] = probes[i - 1] / 2 + probes[i] / 2
                    code, placed = code + 1, due
                    values[score, code] = probes[i]
        sizes[score] = code + 1
    return sizes


@kernel
def _encode(values: np.ndarray, edges: np.ndarray, sizes: np.ndarray, categorical: np.ndarray, out: np.ndarray) -> None:
    """Many rows take each step of the binary search together, so that none waits for the one before."""
    places, width = np.empty(_ROWS_AT_ONCE, np.uint64), out.shape[2]
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        for score in range(len(values)):
            given, own = values[score, start : start + _ROWS_AT_ONCE], edges[score]
            target, column = out[score // width, start:], np.uint64(score % width)
            for i in range(len(given)):
                places[i] = 0
            step = np.uint64(128)
            while step:
                probed = own[step - np.uint64(1) :]
                for i in range(len(given) if step < sizes[score] else 0):
                    places[i] += step & -np.uint64(probed[places[i]] < given[i])
                step >>= np.uint64(1)
            for i in range(len(given)):
                is_rare = categorical[score] and places[i] != MISSING and own[places[i]] != given[i]
                target[i, column] = sizes[score] - 1 if is_rare else np.int64(places[i])


@kernel
def _decode(codes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    width = codes.shape[2]
    for start in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for score in range(len(out)):
            source = codes[score // width, start : start + _ROWS_AT_ONCE]
            target, own = out[score, start:], values[score]
            for i in range(len(source)):
                target[i] = own[source[i, np.uint64(score % width)]]


@kernel
def _look_up(values: np.ndarray, codes_of_bytes: np.ndarray, out: np.ndarray) -> None:
    width = out.shape[2]
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        for score in range(len(values)):
            given, table = values[score, start : start + _ROWS_AT_ONCE], codes_of_bytes[score // width]
            target, column = out[score // width, start:], np.uint64(score % width)
            for i in range(len(given)):
                target[i, column] = table[given[i], column]
