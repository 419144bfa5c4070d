"""What refinement minimises: a list's loss on the training rows, plus a price for each of its tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.border_code import Scaling
from dlmdist.certificate.list_code import ListCode
from dlmdist.certificate.tails import kl_bound
from dlmdist.rules.kinds import AnyTest, Test
from dlmdist.rules.kinds.slot import Choices, Prices

Tests = tuple[AnyTest, ...]
"""A rule in the search. Its output is always the best one for the rows that it decides."""

_LEAST_PRICE, _PRICE_PER_ROOT_ERROR = 0.6, 0.18
"""A plain test must save this many errors, plus this times the root of the errors that involve its rule's class."""
_MANY_ERRORS, _DAMPING = 5000, 0.23
"""Beyond so many errors, the price grows with a power that is this much lower, since a rule covers few of them."""
_LUCK_PER_NAT = 0.5
"""And this many for each nat of freedom, over ln(1 / error rate): the noisier the labels, the luckier a search."""
_RISK_PRICE_PER_ROOT_ROW, _RISK_PRICE_PER_NAT = 0.05, 0.55
"""The same two prices, in log loss."""
_LEAST_TILT, _TILT_RANGE = 1.15, 2.0
"""A new stratum is sought whose odds of its class are this many times its neighbours', or up to so much more."""
_LOSS_GRID = 256
"""Losses are multiples of 1 / this, so that their sums are exact and do not depend on how the rows are sharded."""
_NATS_AHEAD = 15
"""A nat's price falls as a list grows, so it is taken about one rule further on."""


class CompressionTerms(NamedTuple):
    """What the compression certificate will charge."""

    code: ListCode
    scaling: Scaling
    rows: int
    delta: float


@dataclass(frozen=True)
class Objective:
    classes: int
    kinds: tuple[type[Test], ...]
    max_rules: int
    max_tests: int
    choices: Choices
    risk: bool = False
    """Whether the loss is the log loss of each rule's class frequencies, and not the number of errors."""
    only_output: int | None = None
    """The output of every rule of a set covering machine."""
    price_factor: float = 1.0
    tries_distances: bool = False
    """Whether the user's settings ask for distances, so that tests on them are tried as often as the others."""
    compression: CompressionTerms | None = None

    def asks_for(self, kind: type[Test]) -> bool:
        return self.tries_distances and bool(kind.anchor_signs)

    def outputs(self, totals: np.ndarray) -> np.ndarray:
        """The output of each rule and then the default, given the weight that each decides by class."""
        if self.only_output is None:
            return totals.argmax(axis=1)
        return np.array([self.only_output] * (len(totals) - 1) + [1 - self.only_output])

    def losses(self, totals: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """For rules that decide these weights by class: each one's loss on a row of each class."""
        if not self.risk:
            return (outputs[:, None] != np.arange(self.classes)).astype(np.float64)
        smoothed = totals + 0.5
        return np.asarray(np.rint(np.log(smoothed.sum(axis=1, keepdims=True) / smoothed) * _LOSS_GRID) / _LOSS_GRID)

    def losses_of_new_rule(self, totals: np.ndarray, output: int, strength: float) -> np.ndarray:
        """Those of a rule that favours `output`, among rows with these class totals. `strength` lies in [0, 1)."""
        raised = totals + 0.5
        raised[output] *= _LEAST_TILT + _TILT_RANGE * strength**3
        return np.asarray(self.losses(raised[None], np.array([output]))[0])

    def assess(self, rules: Sequence[Tests], totals: np.ndarray, row_weights: np.ndarray) -> tuple[float, list[Prices]]:
        """A list's cost, and the prices of tests in a rule for each class.

        `row_weights` is the typical weight of a row of each class, which tells how noisy `totals` is.
        """
        outputs = self.outputs(totals)
        missed = totals * self.losses(totals, outputs)
        loss, weight = float(missed.sum()), float(totals.sum()) or 1.0
        if self.risk:
            prices = self._risk_prices(totals, row_weights)
        elif self.compression is None:
            prices = self._error_prices(outputs, missed, weight, row_weights)
        else:
            return self._assess_by_bound(self.compression, rules, outputs, loss / weight, weight)
        priced = zip(rules, outputs, strict=False)
        return loss + sum(price_of(tests, prices[output]) for tests, output in priced), prices

    def _error_prices(
        self, outputs: np.ndarray, missed: np.ndarray, weight: float, row_weights: np.ndarray
    ) -> list[Prices]:
        def involving_each_class(amounts: np.ndarray) -> np.ndarray:
            return np.asarray(amounts.sum(axis=0) + np.bincount(outputs, amounts.sum(axis=1), self.classes))

        errors, variances = involving_each_class(missed), involving_each_class(missed * row_weights)
        one_error = np.where(errors > 0, variances / errors.clip(1e-300), row_weights.min())
        surprise = np.log((weight + 2 * one_error) / (errors + one_error)).clip(min=math.log(2))
        noise = np.sqrt(variances) / np.maximum(1, errors / _MANY_ERRORS) ** _DAMPING
        per_size = self.price_factor * (_LEAST_PRICE * one_error + _PRICE_PER_ROOT_ERROR * noise)
        per_nat = self.price_factor * _LUCK_PER_NAT * one_error / surprise
        pairs = zip(per_size.tolist(), per_nat.tolist(), strict=True)
        return [Prices(*pair, self.choices) for pair in pairs]

    def _risk_prices(self, totals: np.ndarray, row_weights: np.ndarray) -> list[Prices]:
        by_class = totals.sum(axis=0)
        impurity = by_class * (1 - by_class / (by_class.sum() or 1.0))
        one_row = float((impurity * row_weights).sum() / (impurity.sum() or 1.0))
        per_size = self.price_factor * _RISK_PRICE_PER_ROOT_ROW * math.sqrt(impurity.sum() * one_row)
        per_nat = self.price_factor * _RISK_PRICE_PER_NAT * one_row
        code_length = None if self.compression is None else self.compression.code.test_nats
        return [Prices(per_size, per_nat, self.choices, code_length)] * self.classes

    def _assess_by_bound(
        self, terms: CompressionTerms, rules: Sequence[Tests], outputs: np.ndarray, rate: float, weight: float
    ) -> tuple[float, list[Prices]]:
        """The cost is the bound, in units of weight. A nat's price is the loss that would raise it as much."""
        nats = terms.code.list_nats(rules, outputs.tolist(), terms.scaling) * self.price_factor - math.log(terms.delta)
        cost, rate = weight * kl_bound(rate, nats / terms.rows), min(max(rate, 0.5 / terms.rows), 0.999)
        ahead = min(kl_bound(rate, (nats + _NATS_AHEAD) / terms.rows), 0.9999)
        odds_ratio = max(ahead * (1 - rate) / (rate * (1 - ahead)), 1.0001)
        per_nat = self.price_factor * weight / (terms.rows * math.log(odds_ratio))
        prices = Prices(per_nat, per_nat, self.choices, terms.code.test_nats)
        return cost, [prices] * self.classes


def price_of(tests: Sequence[Test], prices: Prices) -> float:
    return sum(map(prices.of, tests))
