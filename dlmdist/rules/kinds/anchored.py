"""What the tests on distances to training rows share."""

import math
from typing import ClassVar, Self

import numpy as np

from dlmdist.data.schema import Schema
from dlmdist.rules.kinds.protocols import Language, MessageReader, MessageWriter
from dlmdist.rules.kinds.slot import CUT_NATS, Choices, Slot
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores.gains import Gains
from dlmdist.scores.metric import is_dense
from dlmdist.scores.sample import AnchorPool, CodedSample
from dlmdist.scores.sources import ScoreSource
from dlmdist.scores.splits import best_side

_SCREENED_ROWS = 600
_SIZE_PER_ANCHOR = 2.0
"""A distance is hard to read, so it has to gain clearly more than a test on named columns."""


class AnchoredTest(Test, frozen=True, kw_only=True):
    chance_to_try = 0.06
    is_near: ClassVar[bool] = True
    """Whether it fires on rows that are near its first anchor, which then has the class of the rule's output."""

    threshold: float

    def scores(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        first, *others = (source.distance(anchor, rows) for anchor in self.anchors)
        return first - others[0] if others else first

    @property
    def fires_below(self) -> bool:
        return self.is_near

    def is_valid(self, schema: Schema) -> bool:
        return super().is_valid(schema) and self.column is None

    @property
    def size(self) -> float:
        return 1 + _SIZE_PER_ANCHOR * len(self.anchors)

    def freedom(self, choices: Choices) -> float:
        return len(self.anchors) * math.log(choices.anchors) + CUT_NATS

    @classmethod
    def suits(cls, sample: CodedSample) -> bool:
        return sample.pool is not None

    def write(self, message: MessageWriter) -> None:
        for anchor in self.anchors:
            message.anchor(anchor)
        message.decimal(self.threshold)

    @classmethod
    def read(cls, message: MessageReader) -> Self:
        return cls(anchors=tuple(message.anchor() for _ in cls.anchor_signs), threshold=message.decimal())

    def spell_score(self, language: Language) -> str:
        return " - ".join(map(language.distance, self.anchors))


class CentredTest(AnchoredTest, frozen=True, kw_only=True):
    """A test on the distance to one anchor, its centre."""

    anchor_signs = (1,)
    anchor_roles = ("centre",)

    @classmethod
    def propose(cls, slot: Slot) -> list[Offer]:
        """The best centre of the pool, and the row in the middle of those that should lie around it."""
        if (pool := slot.sample.pool) is None or (gains := gains_on_pool_rows(slot, pool)) is None:
            return []
        allowed = (slot.sample.labels[: len(pool.positions)] == slot.output) == cls.is_near
        totals = pool.bins.histograms(pool.codes, gains).totals
        gain, place, code = best_side(totals, cls.is_near, allowed[: len(totals)])
        if place < 0:
            return []
        edge = pool.bins.values[place, min(code, pool.bins.sizes[place] - 1)]
        test = cls(anchors=(int(pool.positions[place]),), threshold=float(edge))
        offers = [Offer(test, gain)]
        if is_dense(pool.features) and not (pool.metric.precomputed or pool.metric.mismatch.any()):
            around = slot.previous if isinstance(slot.previous, cls) else test
            if central := cls._central(slot, pool, gains, around, allowed):
                offers.append(central)
        return offers

    @classmethod
    def _central(cls, slot: Slot, pool: AnchorPool, gains: Gains, around: Self, allowed: np.ndarray) -> Offer | None:
        inner = gains.rows[(gains.values > 0) == cls.is_near]
        if slot.rng.random() < 0.5:
            inner = inner[around.fires(slot.sample, inner) == cls.is_near]
        if not len(inner):
            return None
        middle = pool.features[inner].mean(axis=0, dtype=np.float64, keepdims=True)
        places = np.flatnonzero(allowed)
        nearest = places[pool.metric.between(middle, pool.features, places)[0].argmin()]
        test = cls(anchors=(int(pool.positions[nearest]),), threshold=around.threshold)
        return test.tuned(slot.sample, gains, slot.prices)


def gains_on_pool_rows(slot: Slot, pool: AnchorPool) -> Gains | None:
    """The gains of some of the rows whose distances are coded, scaled to stand for all rows."""
    coded = int(slot.gains.rows.searchsorted(pool.codes.shape[1]))
    gains = Gains(slot.gains.rows[:coded], slot.gains.values[:coded] * (len(slot.sample.labels) / pool.codes.shape[1]))
    return gains.thinned(_SCREENED_ROWS, slot.rng.random()) if min(gains.sides()) > 0 else None
