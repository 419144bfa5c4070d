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
from dlmdist.scores.sample import CodedSample, Lines
from dlmdist.scores.sources import ScoreSource

_SIZE_PER_CATEGORY = 0.15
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
        return bool(sample.lines.bins.categorical.any())

    @classmethod
    def from_histograms(cls, histograms: Histograms, lines: Lines, prices: Prices) -> Offer | None:
        (first, totals), bins = histograms, lines.bins
        own, parts = slice(first, first + len(totals)), (prices.estimate(_SIZE_PER_CATEGORY, 0), prices.estimate(0, 1))
        gain, line, inside, price = _best_set(totals, bins.sizes[own], bins.categorical[own], *parts)
        if line < 0:
            return None
        listed = totals[line, : bins.sizes[first + line] - 1] * (1 if inside else -1) > price
        texts = [lines.category(first + line, code) for code in np.flatnonzero(listed).tolist()]
        categories = tuple(sorted(texts, key=lambda text: (text is None, text)))
        return Offer(cls(column=int(lines.columns[first + line]), below=inside, categories=categories), gain)

    def tuned(self, sample: CodedSample, gains: Gains, prices: Prices) -> Offer | None:
        histogram = sample.lines.bins.histogram(sample.codes, sample.lines.line(self.column), gains)
        return self.from_histograms(histogram, sample.lines, prices)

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
    totals: np.ndarray, sizes: np.ndarray, categorical: np.ndarray, size_price: float, nat_price: float
) -> tuple[float, int, bool, float]:
    """A category is listed if that gains more than its price. Returns the gain, line, side and that price."""
    best, best_value = (-math.inf, -1, True, 0.0), -math.inf
    for line in range(len(totals)):
        price = size_price + nat_price * _nats_per_category(sizes[line] - 2)
        total = wanted = unwanted = 0.0
        wanted_count = unwanted_count = 0
        for code in range(sizes[line] if categorical[line] else 0):
            gain, has_name = totals[line, code], code < sizes[line] - 1
            total += gain
            if has_name and gain > price:
                wanted, wanted_count = wanted + gain, wanted_count + 1
            if has_name and gain < -price:
                unwanted, unwanted_count = unwanted + gain, unwanted_count + 1
        if wanted_count and wanted - price * wanted_count > best_value:
            best, best_value = (wanted, line, True, price), wanted - price * wanted_count
        if unwanted_count and total - unwanted - price * unwanted_count > best_value + 1e-9:
            best, best_value = (total - unwanted, line, False, price), total - unwanted - price * unwanted_count
    return best
