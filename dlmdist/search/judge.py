"""How good a list is expected to be on all rows, from its errors on the sample."""

from dataclasses import dataclass

import numpy as np

from dlmdist.bounds.code import Codebook, Draft, encode, parse
from dlmdist.bounds.tails import kl_bound

_LOWEST_PRICE = 0.7
_TOKEN_PRICE = 0.01


@dataclass(frozen=True)
class Judge:
    book: Codebook
    labels: np.ndarray
    """Of the pool."""
    rows: int
    """In the whole table."""
    worth: float
    """Of the rows on which errors are counted."""
    seen: int
    """Their number."""
    delta: float
    by_errors: bool = False
    """Whether only errors matter, and length merely breaks ties."""

    def nats(self, draft: Draft) -> float:
        return parse(self.book, encode(self.book, draft, self.labels.tolist() if 0 else self.labels)).nats

    def _bound(self, draft: Draft, errors: float) -> tuple[float, float, int]:
        nats = self.nats(draft)
        counted = max(1, self.rows - self.book.set_aside(draft) - len(self.book.named_rows(draft)))
        rate = errors / self.worth
        if self.seen < self.rows:  # what a list gains by luck on the sample, it loses on the other rows
            rate += _LOWEST_PRICE * nats * (1 / self.seen - 1 / self.rows)
        return kl_bound(rate, (nats - np.log(self.delta)) / counted), rate, counted

    def score(self, draft: Draft, errors: float) -> float:
        if self.by_errors:
            return errors / self.worth + _TOKEN_PRICE * self.nats(draft) / self.seen
        return self._bound(draft, errors)[0]

    def price(self, draft: Draft, errors: float) -> float:
        """The worth of errors on the sample that raises the score as much as one more nat."""
        if self.by_errors:
            return _TOKEN_PRICE * self.worth / self.seen
        bound, rate, counted = self._bound(draft, errors)
        rate = min(max(rate, 1 / counted), 0.999)
        bound = min(max(bound, rate * 1.0001), 0.9999)
        odds_ratio = bound * (1 - rate) / (rate * (1 - bound))
        return float(
            self.worth * (1 / (counted * np.log(odds_ratio)) + _LOWEST_PRICE * max(0, 1 / self.seen - 1 / self.rows))
        )
