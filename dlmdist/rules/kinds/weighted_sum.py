"""A test on a weighted sum of numeric columns: `glucose + 2.5 * bmi > 210`."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from dlmdist.data.schema import Schema
from dlmdist.rules.kinds.protocols import Language, MessageReader, MessageWriter
from dlmdist.rules.kinds.slot import CUT_NATS, Choices, Prices, Slot
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores import regression
from dlmdist.scores.decimals import decimal_parts, rounded
from dlmdist.scores.gains import Gains
from dlmdist.scores.sample import CodedSample, Standardised
from dlmdist.scores.sources import ScoreSource

_SHORT_TERMS = 6
"""The most terms of a sum that is meant to be read in full."""
_SIZE_PER_TERM, _LONG_SIZE_POWER = 0.5, 0.02
"""Nobody reads a long sum term by term, so its size grows only with this power of its length."""
_NATS_PER_WEIGHT, _LONG_LUCK_POWER = 2.5, 0.68
"""The freedom in a weight. A long sum's weights are shrunk, so the luck in each falls with this power of its length."""
_POLISH, _START_FROM_A_ROW = 0.8, 0.3
"""How often a fit starts from the sum that is in the slot; and, if not, from the direction of one row."""
_NEAR_SHARES = (0.05, 0.8)
"""A fit that has a start uses a random share, between these, of the rows nearest to its cut."""
_SHORT_CANDIDATES, _SHORT_ROWS, _SHORT_ROW_SHARE = 30, (1000, 5000), 0.1
"""A short sum chooses among so many columns. It is fitted on this share of the rows, within these limits."""
_LONG_COLUMNS = 24
"""Long sums are tried from this many columns if they share a unit, and otherwise from four times as many."""
_LONG_ROWS, _LONG_STEPS, _LONG_EPOCHS = 10_000, 20_000, 6
"""A long sum is fitted on at most so many rows, in at most so many gradient steps and passes."""
_LEAST_DECAY, _DECAY_PER_COLUMN, _MOST_DECAY = 1.0, 5.0, 20.0
"""Its weights decay the more, the more columns there are for each row of the rarer sign."""


class WeightedSum(Test, frozen=True, kw_only=True, tag="sum"):
    """It never fires when one of its columns is missing."""

    kind = "sum"
    in_paper = False
    chance_to_try = 0.4

    below: bool
    threshold: float
    columns: tuple[int, ...]
    coefficients: tuple[float, ...]
    """The terms stand in the order in which they are added: the one that varies most comes first."""

    @property
    def weights(self) -> dict[int, float]:
        return dict(zip(self.columns, self.coefficients, strict=True))

    def scores(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        return source.weighted_sum(np.array(self.columns, np.int64), np.array(self.coefficients, np.float64), rows)

    @property
    def named_columns(self) -> tuple[int, ...]:
        return self.columns

    def is_valid(self, schema: Schema) -> bool:
        is_numeric = set(schema.categorical).isdisjoint(self.columns)
        return super().is_valid(schema) and is_numeric and 0 < len(self.columns) == len(self.coefficients)

    @property
    def size(self) -> float:
        return _size(len(self.columns))

    def freedom(self, choices: Choices) -> float:
        return _freedom(len(self.columns), choices.columns)

    def least_tests(self, choices: Choices) -> float:
        """`a + b > 1.5` on two flags is `a and b` in disguise, so it must not be the cheaper of the two."""
        if len(self.columns) > _SHORT_TERMS:
            return 0.0
        return 1.1 * sum(choices.levels.get(column) == 2 for column in self.columns)

    @classmethod
    def suits(cls, sample: CodedSample) -> bool:
        return len(sample.standardised.columns) > 1

    @classmethod
    def propose(cls, slot: Slot) -> list[Offer]:
        if min(slot.gains.sides()) == 0:
            return []
        standard, rng = slot.sample.standardised, slot.rng
        start = slot.previous if isinstance(slot.previous, cls) and rng.random() < _POLISH else None
        may_be_long = len(standard.columns) >= _LONG_COLUMNS * (1 if standard.share_a_unit else 4)
        chance_of_long = 0.95 if start is not None and len(start.columns) > _SHORT_TERMS else 0.6
        is_long = may_be_long and slot.prices.code_length is None and rng.random() < chance_of_long
        if start is None and rng.random() < _START_FROM_A_ROW:
            start = cls._towards_one_row(slot, is_long)

        fewest, most = _SHORT_ROWS
        rows = _LONG_ROWS if is_long else int(min(max(_SHORT_ROW_SHARE * len(slot.gains.rows), fewest), most))
        weights = np.zeros(len(standard.columns)) if start is None else start._in_standard_units(standard)
        gains = (slot.gains if start is None else start._nearest_the_cut(slot, rows)).thinned(rows, rng.random())
        if min(gains.sides()) == 0:
            return []
        test = cls._rounded(standard, (_fit_long if is_long else _fit_short)(slot, gains, weights), slot.sample, gains)
        return [] if test is None else [Offer(test, math.inf)]

    @classmethod
    def _towards_one_row(cls, slot: Slot, long: bool) -> Self | None:
        """A rough sum that cuts off the neighbourhood of one row that gains. A fit to all such rows would blur it."""
        standard, gains = slot.sample.standardised, slot.screened
        seed = slot.rng.choice(gains.rows[gains.values > 0])
        weights = regression.towards_row(standard.matrix, *gains, seed)
        weights[np.argsort(-np.abs(weights), kind="stable")[len(weights) if long else _SHORT_TERMS :]] = 0
        test = cls._rounded(standard, weights, slot.sample, gains)
        offer = None if test is None else test.tuned(slot.sample, gains, slot.prices)
        return offer.test if offer and isinstance(offer.test, cls) else None

    def _in_standard_units(self, standard: Standardised) -> np.ndarray:
        """Weights on the standardised columns, under which the rows that fire score high."""
        weights = np.zeros(len(standard.columns))
        places = standard.columns.searchsorted(self.columns).clip(max=len(weights) - 1)
        weights[places] = np.array(self.coefficients) / standard.scales[places] * (-1 if self.below else 1)
        return weights / np.abs(weights).max()

    def _nearest_the_cut(self, slot: Slot, fewest: int) -> Gains:
        """Rows far from the cut stay on their side whatever the weights, so they would only mislead the fit."""
        rows, values = slot.gains
        distances = np.abs(self.scores(slot.sample, rows) - self.threshold)
        probes = np.sort(distances[:: len(rows) // 200 + 1])
        share = max(slot.rng.uniform(*_NEAR_SHARES), min(fewest / 5 / len(rows), 0.999))
        near = np.flatnonzero(distances <= probes[int(share * len(probes))])
        return Gains(rows[near], values[near])

    @classmethod
    def _rounded(cls, standard: Standardised, weights: np.ndarray, sample: CodedSample, gains: Gains) -> Self | None:
        """The sum in the user's units, with 1 as its first weight and two digits for the others."""
        sizes = np.abs(weights)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0.01 * sizes.max())]
        if len(order) < 2:
            return None
        natural = weights[order] * standard.scales[order]
        columns, coefficients = standard.columns[order], rounded(natural / natural[0], 2)
        probes = sample.weighted_sum(columns, np.array(coefficients), gains.rows[:64])
        centre = float(np.sort(probes)[np.count_nonzero(probes == probes) // 2])
        return cls(
            columns=tuple(columns.tolist()),
            coefficients=coefficients,
            below=bool(natural[0] < 0),
            threshold=centre if centre == centre else 0.0,
        )

    def simplifications(self, sample: CodedSample, gains: Gains, prices: Prices) -> Iterator[Test]:
        """Weights of one digit, all at once or one at a time; then shorter cuts."""
        if len(self.columns) <= _SHORT_TERMS:
            short = rounded(np.array(self.coefficients), 1)
            singly = [(*self.coefficients[:at], short[at], *self.coefficients[at + 1 :]) for at in range(len(short))]
            for coefficients in dict.fromkeys([short, *singly]):
                if coefficients != self.coefficients:
                    offer = replace(self, coefficients=coefficients).tuned(sample, gains, prices)
                    yield from [offer.test] if offer else []
        yield from super().simplifications(sample, gains, prices)

    @property
    def digits(self) -> int:
        return super().digits + sum(len(decimal_parts(weight)[1]) for weight in self.coefficients[:_SHORT_TERMS])

    def write(self, message: MessageWriter) -> None:
        message.count(len(self.columns) - 2)
        message.columns(ascending := sorted(self.columns))
        for column in self.columns:
            message.choice(ascending.index(column))
            ascending.remove(column)
        for weight in self.coefficients[1:]:
            message.decimal(weight)
        message.choice(self.below)
        message.decimal(self.threshold)

    @classmethod
    def read(cls, message: MessageReader) -> Self:
        ascending = list(message.columns(message.count() + 2))
        columns = tuple(ascending.pop(message.choice(left)) for left in range(len(ascending), 0, -1))
        coefficients = (1.0, *(message.decimal() for _ in columns[1:]))
        return cls(
            columns=columns, coefficients=coefficients, below=bool(message.choice(2)), threshold=message.decimal()
        )

    def spell_score(self, language: Language) -> str:
        return language.weighted_sum(self.columns, self.coefficients)

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"weights": self.weights}


@cache
def _size(terms: int) -> float:
    return (1 + _SIZE_PER_TERM * (min(terms, _SHORT_TERMS) - 1)) * max(1, terms / _SHORT_TERMS) ** _LONG_SIZE_POWER


@cache
def _freedom(terms: int, columns: int) -> float:
    """The choice of the columns, and that of the weights."""
    choices = math.lgamma(columns + 1) - math.lgamma(terms + 1) - math.lgamma(max(0, columns - terms) + 1)
    return CUT_NATS + (choices + _NATS_PER_WEIGHT * terms) * min(1, _SHORT_TERMS / terms) ** _LONG_LUCK_POWER


def _fit_short(slot: Slot, gains: Gains, start: np.ndarray) -> np.ndarray:
    matrix, columns = slot.sample.standardised.matrix, np.arange(len(start))
    start = start * (np.abs(start) >= np.sort(np.abs(start))[-min(len(start), _SHORT_TERMS)])
    if len(columns) > _SHORT_CANDIDATES:
        merits = regression.correlations(matrix, *gains) + 1e9 * (start != 0)
        columns = np.sort(np.argsort(-merits, kind="stable")[:_SHORT_CANDIDATES])
    prices = [
        slot.prices.estimate(_size(n), _freedom(max(n, 1), slot.prices.choices.columns))
        for n in range(_SHORT_TERMS + 1)
    ]
    weights = np.zeros(len(start))
    weights[columns] = regression.short_sum(matrix, *gains, columns, start[columns], np.array(prices))
    return weights


def _fit_long(slot: Slot, gains: Gains, start: np.ndarray) -> np.ndarray:
    """Over all columns, or the largest terms of that where most columns are likely to be noise."""
    matrix, allowed = slot.sample.standardised.matrix, np.ones(len(start), np.int16)
    steps = min(_LONG_STEPS, _LONG_EPOCHS * len(gains.rows))
    fewer = min(np.count_nonzero(slot.gains.values > 0), np.count_nonzero(slot.gains.values < 0))
    columns = min(slot.prices.choices.columns, 2 * len(start))  # screened columns were chosen among many more
    decay = min(_MOST_DECAY, _LEAST_DECAY + _DECAY_PER_COLUMN * columns / fewer)
    weights = regression.long_sum(matrix, *gains, start, allowed, steps, decay)
    if slot.prices.choices.columns > len(slot.sample.coded.columns) or slot.rng.random() < 0.1:
        terms = np.count_nonzero(start) if np.count_nonzero(start) > _SHORT_TERMS else len(start) // 8
        terms = int(terms * 2 ** slot.rng.uniform(-1, 1))
        allowed[np.argsort(-np.abs(weights), kind="stable")[terms:]] = 0
        weights = regression.long_sum(matrix, *gains, weights, allowed, steps, decay)
    return np.asarray(weights)
