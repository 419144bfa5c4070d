"""A test for several categories at once: `origin in {"JFK", "LGA"}`."""

import math
from typing import Any, Self

import numpy as np

from dlmdist.data.schema import Schema, category_code
from dlmdist.rules.kinds.protocols import Language, MessageReader, MessageWriter
from dlmdist.rules.kinds.slot import Choices, Prices
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores.bins import Histograms
from dlmdist.scores.compiled import kernel
from dlmdist.scores.gains import Gains
from dlmdist.scores.sample import CodedSample, CodedScores
from dlmdist.scores.sources import ScoreSource

_SIZE_PER_CATEGORY = 0.15
_FEW_CATEGORIES, _DEVIATIONS_PER_NAT = 8, 0.4
"""In a column with more categories, each must gain this many standard deviations times ln(categories / few)."""
_MOST_COMPARED_IN_TURN = 8
"""For more categories than this, a lookup is quicker."""


class CategorySet(Test, frozen=True, kw_only=True, tag="set"):
    """It fires on the `categories` if `below`, and else on all other values. An unseen category is in no set."""

    kind = "set"
    in_paper = False

    column: int
    below: bool
    categories: tuple[str | None, ...]
    """None stands for a missing value."""

    def fires(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        codes = np.sort([category_code(text) for text in self.categories if text is not None])
        inside = _is_among(source.column(self.column, rows), codes, None in self.categories)
        return np.asarray(inside if self.below else ~inside)

    def is_valid(self, schema: Schema) -> bool:
        return super().is_valid(schema) and self.column in schema.categorical and self.threshold is None

    @property
    def size(self) -> float:
        return 1 + _SIZE_PER_CATEGORY * (len(self.categories) - 1)

    def freedom(self, choices: Choices) -> float:
        return super().freedom(choices) + _nats_per_category(choices.levels.get(self.column, 2)) * (
            len(self.categories) - 1
        )

    @classmethod
    def suits(cls, sample: CodedSample) -> bool:
        return bool(sample.coded.bins.categorical.any())

    @classmethod
    def from_histograms(cls, histograms: Histograms, coded: CodedScores, prices: Prices) -> Offer | None:
        (first, totals, squares), bins = histograms, coded.bins
        own, parts = slice(first, first + len(totals)), (prices.estimate(_SIZE_PER_CATEGORY, 0), prices.estimate(0, 1))
        gain, score, inside, listed = _best_set(totals, bins.sizes[own], bins.shares[own], squares, *parts)
        if score < 0:
            return None
        texts = [coded.category(first + score, code) for code in np.flatnonzero(listed).tolist()]
        categories = tuple(sorted(texts, key=lambda text: (text is None, text)))
        return Offer(cls(column=int(coded.columns[first + score]), below=inside, categories=categories), gain)

    def tuned(self, sample: CodedSample, gains: Gains, prices: Prices, to_beat: float = -math.inf) -> Offer | None:
        histogram = sample.coded.bins.histogram(sample.codes, sample.coded.score_of(self.column), gains)
        return self.from_histograms(histogram, sample.coded, prices)

    def write(self, message: MessageWriter) -> None:
        message.columns([self.column])
        message.choice(self.below)
        message.count(len(self.categories) - 1)
        for text in self.categories:
            message.category(self.column, text)

    @classmethod
    def read(cls, message: MessageReader) -> Self:
        (column,), below = message.columns(1), bool(message.choice(2))
        categories = tuple(message.category(column) for _ in range(message.count() + 1))
        return cls(column=column, below=below, categories=categories)

    def spell(self, language: Language) -> str:
        return language.membership(self.column, self.categories, self.below)

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"categories": self.categories}


@kernel
def _nats_per_category(levels: int) -> float:
    return math.log(1 + levels / 2)


@kernel
def _is_among(values: np.ndarray, codes: np.ndarray, with_missing: bool) -> np.ndarray:
    """`codes` ascend."""
    inside = np.empty(len(values), np.bool_)
    for i in range(len(values)):
        inside[i] = with_missing & (values[i] != values[i])
    if len(codes) <= _MOST_COMPARED_IN_TURN:
        for code in codes:
            for i in range(len(values)):
                inside[i] |= values[i] == code
        return inside
    for i in range(len(values)):
        start, size = 0, len(codes)
        while size > 1:
            start += (size >> 1) * (codes[start + (size >> 1)] <= values[i])
            size -= size >> 1
        inside[i] |= codes[start] == values[i]
    return inside


@kernel
def _best_set(
    totals: np.ndarray, sizes: np.ndarray, shares: np.ndarray, squares: float, size_price: float, nat_price: float
) -> tuple[float, int, bool, np.ndarray]:
    """The best set's gain, its score, whether it is "in" rather than "not in", and a flag for each listed code.

    A category is listed if that gains more than its price. Among hundreds of categories many do so by chance, so there
    the gain must also stand out from its own noise. The code for rare categories, the last, is never listed.
    """
    best, best_value = (-math.inf, -1, True, np.zeros(totals.shape[1], np.bool_)), -math.inf
    for score in range(len(totals)):
        if shares[score, 0] + shares[score, 1] == 0:
            continue
        price = size_price + nat_price * _nats_per_category(sizes[score] - 2)
        deviations = max(0.0, _DEVIATIONS_PER_NAT * math.log(sizes[score] / _FEW_CATEGORIES))
        for sign in (1, -1):
            listed, gain, cost = np.zeros(totals.shape[1], np.bool_), 0.0, 0.0
            for code in range(sizes[score]):
                own = price + deviations * math.sqrt(squares * shares[score, code])
                listed[code] = code < sizes[score] - 1 and sign * totals[score, code] > own
                gain += totals[score, code] * (listed[code] == (sign > 0))
                cost += own * listed[code]
            if cost > 0 and gain - cost > best_value + 1e-9:
                best, best_value = (gain, score, sign > 0, listed), gain - cost
    return best
