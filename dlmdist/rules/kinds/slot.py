"""What the search hands to a kind of test when it asks for proposals."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from dlmdist.scores.bins import Histograms
from dlmdist.scores.gains import Gains
from dlmdist.scores.sample import CodedSample
lazy from dlmdist.rules.kinds.test import Test

CUT_NATS = 1.5
"""About how much freedom to fit noise the choice of a cut gives."""
_FEWEST_SCREENED, _SCREENED_SHARE, _SCREENED_CELLS = 1500, 0.15, 1 << 19
"""Kinds compare their candidates on this share of the sample, but on no fewer rows than the first number, and
otherwise on no more cells than the last. The winners' cuts are then tuned on all its rows."""


class Choices(NamedTuple):
    """What the search may choose from. The more there is, the more of a test's gain may be luck."""

    columns: int
    anchors: int
    levels: Mapping[int, int]
    """The number of values of each coded column, as far as its bins tell them apart."""


@dataclass(frozen=True)
class Prices:
    """What a test must gain to be worth having: something for being read, and something for the luck in its gain."""

    per_size: float
    per_nat: float
    choices: Choices
    code_length: Callable[[Test], float] | None = None
    """With the compression certificate, a test's nats are those of its code."""
    _known: dict[Test, float] = field(default_factory=dict, compare=False)

    def of(self, test: Test) -> float:
        if (price := self._known.get(test)) is None:
            nats = test.freedom(self.choices) if self.code_length is None else self.code_length(test)
            price = self.per_size * test.size + self.per_nat * nats
            price = self._known[test] = max(price, test.least_tests(self.choices) * self.unit)
        return price

    def least(self, test: Test) -> float:
        """About the lowest price of this score with any cut. It is much quicker to find than a code's length."""
        return self.per_size * test.size + self.per_nat * test.freedom(self.choices)

    def estimate(self, size: float, freedom: float) -> float:
        """The price of a test that is not built yet. A code also pays for digits, which about doubles the nats."""
        return self.per_size * size + self.per_nat * freedom * (1 if self.code_length is None else 2)

    @cached_property
    def unit(self) -> float:
        """About the price of a plain threshold."""
        return self.estimate(1, math.log(2 * self.choices.columns) + CUT_NATS)


@dataclass
class Slot:
    """A place for one test in a rule."""

    sample: CodedSample
    gains: Gains
    """Of the rows that reach the rule and pass its other tests."""
    output: int
    prices: Prices
    rng: random.Random
    previous: Test | None = None
    """The test that is there now."""

    @cached_property
    def screened(self) -> Gains:
        scores, rows = self.sample.values.shape
        limit = min(int(_SCREENED_SHARE * rows), _SCREENED_CELLS // max(1, scores))
        return self.gains.thinned(max(_FEWEST_SCREENED, limit), self.rng.random())

    @cached_property
    def histograms(self) -> Histograms:
        return self.sample.coded.bins.histograms(self.sample.codes, self.screened)
