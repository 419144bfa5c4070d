"""How good a list is expected to be on all rows, from its errors on the sample."""

from dataclasses import dataclass

import numpy as np

from dlmdist.certificate.border_code import Codebook, Draft, encode, parse
from dlmdist.certificate.tails import binomial_bound, kl_bound
from dlmdist.search.refine.editor import Goal

_LUCK_PER_NAT = 0.7
"""About how many errors a search saves by luck, for each nat that it spends."""
_PRICE_BY_SELECTION = {"none": 0.01, "cv": 0.2}
"""Errors for each nat, where the bound does not select. Cross-validation needs lists that are too long as well."""


@dataclass(frozen=True)
class Judge:
    book: Codebook
    labels: list[int]
    """Of the pool."""
    rows: int
    """In the whole table."""
    worth: float
    """Of the sample."""
    seen: int
    """Its rows that are worth anything."""
    delta: float
    fixed_price: float | None

    @classmethod
    def of(cls, goal: Goal, labels: np.ndarray, rows: int, delta: float, select: str) -> "Judge":
        worth, pool = goal.worth(labels), labels[: goal.book.pool].tolist()
        total, seen = float(worth.sum(dtype=np.float64)) or 1.0, int(np.count_nonzero(worth)) or 1
        return cls(goal.book, pool, rows, total, seen, delta, _PRICE_BY_SELECTION.get(select))

    def nats(self, draft: Draft) -> float:
        return parse(self.book, encode(self.book, draft, self.labels)).nats

    @property
    def _luck(self) -> float:
        """The error rate that a nat gains on the sample and not on the table."""
        return _LUCK_PER_NAT * (1 - self.book.sample / self.rows) / self.seen

    def _terms(self, draft: Draft, rate: float) -> tuple[float, int, float]:
        nats = self.nats(draft)
        counted = max(1, self.rows - self.book.set_aside(draft) - len(self.book.named_rows(draft)))
        return min(1.0, rate + nats * self._luck), counted, nats

    def assess(self, draft: Draft, errors: float) -> tuple[float, float]:
        """A list's score, and the worth of errors on the sample that raises it as much as one more nat."""
        rate, counted, nats = self._terms(draft, errors / self.worth)
        if self.fixed_price is not None:
            price = self.fixed_price * self.worth / self.seen
            return (errors + price * nats) / self.worth, price
        score = kl_bound(rate, (nats - np.log(self.delta)) / counted)
        rate = min(max(rate, 1 / counted), 0.999)
        bound = min(max(score, rate * 1.0001), 0.9999)
        odds_ratio = bound * (1 - rate) / (rate * (1 - bound))
        return score, float(self.worth * (1 / (counted * np.log(odds_ratio)) + self._luck))

    def estimate(self, draft: Draft, wrong: int) -> tuple[int, float]:
        """The errors on all rows and the certificate, for a list that errs on `wrong` rows of the sample."""
        rate, counted, nats = self._terms(draft, wrong / self.book.sample)
        return round(rate * self.rows), binomial_bound(counted, round(rate * counted), nats, self.delta)
