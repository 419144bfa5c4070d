"""A test on one column: `age > 50.5`, `site is "lung"` or `weight is missing`."""

import math
import random
from itertools import pairwise
from typing import Self

import numpy as np

from dlmdist.data.schema import Schema, category_code
from dlmdist.rules.kinds.protocols import Language, MessageReader, MessageWriter
from dlmdist.rules.kinds.slot import Prices
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores.bins import MISSING, Histograms
from dlmdist.scores.decimals import float32_origin, float32_twin
from dlmdist.scores.gains import Gains
from dlmdist.scores.sample import CodedSample, CodedScores
from dlmdist.scores.sources import ScoreSource
from dlmdist.scores.splits import best_category, best_edge


class Threshold(Test, frozen=True, kw_only=True, tag="threshold"):
    """With no threshold, it asks whether the column is `category`, where None is a missing value."""

    kind = "threshold"

    column: int
    below: bool

    def scores(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        return source.column(self.column, rows)

    def fires(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        values = self.scores(source, rows)
        if self.threshold is None:
            matches = np.isnan(values) if self.category is None else values == category_code(self.category)
            return np.asarray(matches if self.below else ~matches)
        fired = values < self.threshold if self.below else values > self.threshold
        return np.asarray(fired if (twin := self._twin_of_border()) is None else fired & (values != twin))

    def _twin_of_border(self) -> float | None:
        """A cut at a border row's value, such as 0.4, must not fire on that value in the other type of float."""
        if self.border is None or self.threshold is None:
            return None
        twins = {float32_twin(self.threshold), float32_origin(self.threshold)} - {self.threshold}
        return next((twin for twin in twins if (twin < self.threshold) == self.below), None)

    def is_valid(self, schema: Schema) -> bool:
        is_number = self.threshold is not None or self.category is None
        return super().is_valid(schema) and (self.threshold is None if self.column in schema.categorical else is_number)

    @classmethod
    def from_histograms(cls, histograms: Histograms, coded: CodedScores, prices: Prices) -> Offer | None:
        (first, totals, _), bins = histograms, coded.bins
        own = slice(first, first + len(totals))
        gain, score, code, below = best_edge(totals, bins.sizes[own], coded.unordered[own], True, True)
        by_category = best_category(totals, bins.sizes[own], bins.categorical[own], coded.is_column[own])
        if by_category[0] > gain:
            gain, score, code, below = by_category
            category = None if code == MISSING else coded.category(first + score, code)
            return Offer(cls(column=int(coded.columns[first + score]), below=below, category=category), gain)
        if score < 0:
            return None
        edge = float(bins.edges[first + score, code])
        return Offer(cls(column=int(coded.columns[first + score]), below=below, threshold=edge), gain)

    @classmethod
    def at_random(cls, sample: CodedSample, rng: random.Random) -> Test | None:
        coded = sample.coded
        score = rng.randrange(len(coded.columns))
        values = np.sort(sample.values[score, rng.choices(range(len(sample.labels)), k=7)]).tolist()
        column = int(coded.columns[score])
        if coded.bins.categorical[score]:
            return cls(column=column, below=True, category=coded.categories.get(values[3]))
        for low, high in pairwise(values[2:]):
            if low < high:
                return cls(column=column, below=rng.random() < 0.5, threshold=coded.cut_between(column, low, high))
        return None

    def tuned(self, sample: CodedSample, gains: Gains, prices: Prices, to_beat: float = -math.inf) -> Offer | None:
        if self.threshold is not None:
            return super().tuned(sample, gains, prices, to_beat)
        return Offer(self, gains.total(self.fires(sample, sample.all_rows)))

    def write(self, message: MessageWriter) -> None:
        message.columns([self.column])
        message.choice(self.below)
        if self.column in message.schema.categorical:
            message.category(self.column, self.category)
        else:
            message.decimal(np.nan if self.threshold is None else self.threshold)

    @classmethod
    def read(cls, message: MessageReader) -> Self:
        (column,), below = message.columns(1), bool(message.choice(2))
        if column in message.schema.categorical:
            return cls(column=column, below=below, category=message.category(column))
        number = message.decimal()
        return cls(column=column, below=below, threshold=None if np.isnan(number) else number)

    def spell(self, language: Language) -> str:
        if self.threshold is None:
            return language.membership(self.column, [self.category], self.below)
        twin = self._twin_of_border()
        return language.comparison(
            language.column(self.column),
            self.below,
            language.number(self.threshold, self.column),
            excluded=None if twin is None else language.number(twin),
        )
