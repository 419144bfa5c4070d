"""Scores of rows that are known by their codes alone. Each code stands for a typical value of its bin."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from dlmdist.scores.bins import MISSING, MOST_CODES, Histograms, histograms_by_score
from dlmdist.scores.compiled import kernel
from dlmdist.scores.sample import CodedScores
from dlmdist.scores.sources import ScoreSource

_STEPS_PER_SPREAD = 60


class CodedRows(NamedTuple):
    """A `ScoreSource`. A cut on a column is exact if it is an edge of the bins, and other scores are close."""

    coded: CodedScores
    codes: np.ndarray
    """Tiles by rows by scores."""

    def column(self, column: int, rows: np.ndarray) -> np.ndarray:
        return self._sum(np.array([self.coded.score_of(column)]), np.ones(1), rows)

    def distance(self, anchor: int, rows: np.ndarray) -> np.ndarray:
        return self._sum(np.array([self.coded.score_of_anchor(anchor)]), np.ones(1), rows)

    def weighted_sum(self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._sum(self.coded.columns.searchsorted(columns), weights, rows)

    def fired(self, column: int | None, fires: Callable[[ScoreSource, np.ndarray], np.ndarray]) -> np.ndarray:
        """`fires` on all rows. If it reads one `column` alone, it is asked once for each code."""
        if column is None:
            return fires(self, np.arange(self.codes.shape[1], dtype=np.uint32))
        every_code = np.arange(256, dtype=np.uint8)[None, :, None] + np.zeros_like(self.codes[:, :1])
        by_code = fires(CodedRows(self.coded, every_code), np.arange(256, dtype=np.uint32))
        tile, place = divmod(self.coded.score_of(column), self.codes.shape[2])
        return _look_up(self.codes[tile], place, by_code)

    def _sum(self, chosen: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        terms, (tiles, places) = self.coded.bins.values[chosen] * weights[:, None], divmod(chosen, self.codes.shape[2])
        offsets = (tiles * self.codes[0].size + places).astype(np.uint64)
        return _add_terms(self.codes.reshape(-1), self.codes.shape[2], offsets, terms, rows)


class CutGrid(NamedTuple):
    """Evenly spaced short decimals around a cut. Cut number c, from 1, lies between the codes c and c + 1."""

    first: int
    step: int
    exponent: int
    """The cuts are (first + c * step) times 10 to this power."""

    @classmethod
    def around(cls, cut: float, scores: np.ndarray) -> Self:
        spread = float(np.abs(np.nan_to_num(scores - cut)).mean()) / _STEPS_PER_SPREAD or 1.0
        exponent = math.floor(math.log10(spread))
        step = max(each for each in (1, 2, 5) if each == 1 or each * 10.0**exponent <= spread)
        return cls((round(cut / 10.0**exponent / step) - MOST_CODES // 2) * step, step, exponent)

    def cut(self, number: int) -> float:
        return float(f"{self.first + number * self.step}e{self.exponent}")

    def histogram(self, scores: np.ndarray, gains: np.ndarray) -> Histograms:
        codes = _grid_codes(scores, self.cut(0), self.step * 10.0**self.exponent)
        rows = np.arange(len(scores), dtype=np.uint32)
        return Histograms(0, histograms_by_score(codes[None], rows, gains, MOST_CODES))


@kernel
def _look_up(codes: np.ndarray, place: int, by_code: np.ndarray) -> np.ndarray:
    flags = np.empty(len(codes), np.bool_)
    for row in range(len(codes)):
        flags[row] = by_code[codes[row, np.uint64(place)]]
    return flags


@kernel
def _add_terms(codes: np.ndarray, width: int, offsets: np.ndarray, terms: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Four rows advance together, so that no addition waits for the one before it."""
    sums, last, stride = np.empty(len(rows) + 3), len(rows) - 1, np.uint64(width)
    for i in range(0, len(rows), 4):
        r0, r1 = np.uint64(rows[i]) * stride, np.uint64(rows[min(i + 1, last)]) * stride
        r2, r3 = np.uint64(rows[min(i + 2, last)]) * stride, np.uint64(rows[min(i + 3, last)]) * stride
        s0 = s1 = s2 = s3 = 0.0
        for t in range(len(offsets)):
            at = offsets[t]
            s0, s1 = s0 + terms[t, codes[r0 + at]], s1 + terms[t, codes[r1 + at]]
            s2, s3 = s2 + terms[t, codes[r2 + at]], s3 + terms[t, codes[r3 + at]]
        sums[i], sums[i + 1], sums[i + 2], sums[i + 3] = s0, s1, s2, s3
    return sums[: len(rows)]


@kernel
def _grid_codes(scores: np.ndarray, origin: float, step: float) -> np.ndarray:
    codes = np.empty((len(scores), 1), np.uint8)
    for i in range(len(scores)):
        place = (scores[i] - origin) / step + 1
        codes[i, 0] = np.uint8(max(1.0, min(MOST_CODES - 1.0, place))) if place == place else MISSING
    return codes
