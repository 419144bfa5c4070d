"""What each row gains if a rule fires on it."""

from typing import NamedTuple

import numpy as np

from dlmdist.scores.compiled import kernel


class Gains(NamedTuple):
    """The rows whose gain is not 0, in ascending order, and their gains."""

    rows: np.ndarray
    values: np.ndarray

    def where(self, passing: np.ndarray) -> Gains:
        """The rows that pass a test. `passing` has a flag for each row of the whole sample."""
        return Gains(*_where(self.rows, self.values, passing))

    def total(self, passing: np.ndarray) -> float:
        """The total gain of those rows."""
        return _total(self.rows, self.values, passing)

    def sides(self) -> tuple[float, float]:
        """The total of the positive gains, and the size of the total of the negative ones."""
        return _sides(self.values)

    def squares(self) -> float:
        """The sum of the squared gains, each rounded so that the sum is exact in any order."""
        return _squares(self.values)

    def boosted(self, factor: float) -> Gains:
        """With the positive gains multiplied by `factor`."""
        return self if factor == 1 else Gains(self.rows, _boosted(self.values, factor))

    def thinned(self, limit: int, offset: float) -> Gains:
        """About `limit` rows that stand for all, half of them with a positive gain. `offset` is random in [0, 1)."""
        return self if len(self.rows) <= limit else Gains(*_thinned(self.rows, self.values, limit, offset))


def flagged_rows(flags: np.ndarray) -> np.ndarray:
    return np.flatnonzero(flags).astype(np.uint32)


@kernel
def _where(rows: np.ndarray, values: np.ndarray, passing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept_rows, kept_values, count = np.empty(len(rows), np.uint32), np.empty(len(rows)), 0
    for i in range(len(rows)):
        kept_rows[np.uint64(count)], kept_values[np.uint64(count)] = rows[i], values[i]
        count += passing[rows[i]]
    return kept_rows[:count], kept_values[:count]


@kernel
def _total(rows: np.ndarray, values: np.ndarray, passing: np.ndarray) -> float:
    total = 0.0
    for i in range(len(rows)):
        total += values[i] * passing[rows[i]]
    return total


@kernel
def _sides(values: np.ndarray) -> tuple[float, float]:
    positive = negative = 0.0
    for value in values:
        positive += value if value > 0 else 0.0
        negative -= value if value < 0 else 0.0
    return positive, negative


@kernel
def _squares(values: np.ndarray) -> float:
    total = 0
    for value in values:
        total += int(min(value * value, 1e9) * 256)
    return total / 256


@kernel
def _boosted(values: np.ndarray, factor: float) -> np.ndarray:
    boosted = np.empty(len(values))
    for i in range(len(values)):
        boosted[i] = values[i] * (factor if values[i] > 0 else 1.0)
    return boosted


@kernel
def _thinned(rows: np.ndarray, values: np.ndarray, limit: int, offset: float) -> tuple[np.ndarray, np.ndarray]:
    """Takes every so-manyth row of each sign. The sample is in random order, so these are random rows."""
    positives = 0
    for value in values:
        positives += value > 0
    negatives = len(rows) - positives
    positive_rate = min(1.0, max(limit / 2, limit - negatives) / max(1, positives))
    negative_rate = min(1.0, max(limit / 2, limit - positives) / max(1, negatives))
    kept_rows, kept_values, count = np.empty(limit + 4, np.uint32), np.empty(limit + 4), 0
    seen_positives = 0
    for i in range(len(rows)):
        is_positive = values[i] > 0
        seen = seen_positives if is_positive else i - seen_positives
        rate = positive_rate if is_positive else negative_rate
        seen_positives += is_positive
        kept_rows[np.uint64(count)], kept_values[np.uint64(count)] = rows[i], values[i]
        count += int(offset + (seen + 1) * rate) > int(offset + seen * rate)
    for i in range(count):
        kept_values[i] /= positive_rate if kept_values[i] > 0 else negative_rate
    return kept_rows[:count], kept_values[:count]
