"""What every kind of test has in common: it is a cut on a score."""

import math
import random
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from dlmdist.data.schema import Schema
from dlmdist.rules.kinds.protocols import Language, MessageReader, MessageWriter
from dlmdist.rules.kinds.slot import CUT_NATS, Choices, Prices, Slot
from dlmdist.scores.bins import Histograms
from dlmdist.scores.cuts import best_cut
from dlmdist.scores.decimals import decimal_parts, rounding_decimals
from dlmdist.scores.gains import Gains
from dlmdist.scores.sample import CodedSample, CodedScores
from dlmdist.scores.sources import ScoreSource


class Offer(NamedTuple):
    test: Test
    gain: float
    """The total gain of the rows that pass it."""


class Test(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind", cache_hash=True):
    """One test of a rule. The model and the search use the same object, so a list fires as the search believed."""

    __test__ = False  # tells pytest that this is not one of its own

    kind: ClassVar[str]
    anchor_signs: ClassVar[tuple[int, ...]] = ()
    """For a test on distances: the score is the sum of its anchors' distances, each times this sign."""
    anchor_roles: ClassVar[tuple[str, ...]] = ()
    """What a report calls each anchor."""
    in_paper: ClassVar[bool] = True
    """Whether the greedy search and the set covering machine know this kind."""
    chance_to_try: ClassVar[float] = 1.0
    """How often the default search looks for a test of this kind while the list has none."""

    anchors: tuple[int, ...] = ()
    """Positions of training rows."""
    border: int | None = None
    """In the greedy search, the training row whose score is the threshold."""
    column: int | None = None
    below: bool | None = None
    """Whether it fires below the threshold. For categories, whether it means "is" rather than "is not"."""
    threshold: float | None = None
    category: str | None = None

    # The score

    def scores(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        """The number that is compared with the threshold, for each of the rows."""
        raise NotImplementedError

    @property
    def fires_below(self) -> bool:
        return bool(self.below)

    def fires(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        """Whether each of the rows passes. The comparison is strict, and false for a missing score."""
        scores = self.scores(source, rows)
        return np.asarray(scores < self.threshold if self.fires_below else scores > self.threshold)

    def margins(self, source: ScoreSource, rows: np.ndarray) -> np.ndarray:
        """How far each of the rows lies inside the threshold, or NaN if there is none."""
        if self.threshold is None:
            return np.full(len(rows), np.nan)
        scores = self.scores(source, rows)
        return self.threshold - scores if self.fires_below else scores - self.threshold

    @property
    def named_columns(self) -> tuple[int, ...]:
        """The columns that it reads, other than through a distance."""
        return () if self.column is None else (self.column,)

    @property
    def weights(self) -> dict[int, float] | None:
        """If its score adds up columns, the weight of each by position, with the term that varies most first."""
        return None

    def is_valid(self, schema: Schema) -> bool:
        """Whether its fields make sense. Kernels trust them, and a model file may have been damaged."""
        inside = all(0 <= column < schema.width for column in self.named_columns)
        return inside and len(self.anchors) == len(self.anchor_signs)

    # Its proposals

    @property
    def size(self) -> float:
        """How hard it is to read, where a plain threshold is 1."""
        return 1.0

    def freedom(self, choices: Choices) -> float:
        """Roughly the logarithm of the number of tests like it that the search may choose from."""
        return math.log(2 * choices.columns) + CUT_NATS

    def least_tests(self, choices: Choices) -> float:
        """It costs no less than this many plain tests."""
        return 0.0

    @classmethod
    def suits(cls, sample: CodedSample) -> bool:
        """Whether the sample has what this kind needs, so that it is worth asking for proposals."""
        return True

    @classmethod
    def propose(cls, slot: Slot) -> list[Offer]:
        """Good tests of this kind for a place in a rule. Their cuts and gains may be rough: `tuned` settles them."""
        offer = cls.from_histograms(slot.histograms, slot.sample.coded, slot.prices)
        return [] if offer is None else [offer]

    @classmethod
    def from_histograms(cls, histograms: Histograms, coded: CodedScores, prices: Prices) -> Offer | None:
        """The best test of this kind, if histograms of columns are enough to find it."""
        return None

    @classmethod
    def at_random(cls, sample: CodedSample, rng: random.Random) -> Test | None:
        """A test that passes a fair share of the rows, chosen with no regard to their gains."""
        return None

    def tuned(self, sample: CodedSample, gains: Gains, prices: Prices, to_beat: float = -math.inf) -> Offer | None:
        """The same score with the cut that gains most. It may be None if that gains no more than `to_beat`."""
        assert self.threshold is not None
        scores = self.scores(sample, gains.rows)
        cut = best_cut(scores, gains.values, self.fires_below, self.threshold)
        if cut.gain > to_beat and (decimals := self._noisy_decimals(cut.low, cut.high, scores)) is not None:
            cut = best_cut(scores.round(decimals), gains.values, self.fires_below, self.threshold)
        if cut.gain <= to_beat:
            return None
        return Offer(self.cut_at(sample.coded.cut_between(self.column, cut.low, cut.high)), cut.gain)

    def _noisy_decimals(self, low: float, high: float, scores: np.ndarray) -> int | None:
        """A cut must not part rows whose scores would be equal in exact arithmetic."""
        return rounding_decimals(low, high, scores) if self.column is None else None

    def turned(self, rng: random.Random) -> Self:
        """The same score, firing on a random side if this kind has a choice of sides."""
        return self if self.below is None or rng.random() < 0.5 else msgspec.structs.replace(self, below=not self.below)

    def cut_at(self, threshold: float) -> Self:
        return msgspec.structs.replace(self, threshold=float(threshold))

    def simplifications(self, sample: CodedSample, gains: Gains, prices: Prices) -> Iterator[Test]:
        """Tests that are nearly the same and easier to read, the simplest first. Here, cuts with fewer digits."""
        if not self.threshold or (self.column is not None and sample.coded.cuts_on_edges):
            return
        scores = self.scores(sample, gains.rows)
        _, digits, exponent = decimal_parts(self.threshold)
        for kept in range(len(digits)):
            target = round(self.threshold, kept - exponent - 1)
            low, high = scores[scores < target].max(initial=-np.inf), scores[scores >= target].min(initial=np.inf)
            if np.isfinite(high - low) and self._noisy_decimals(low, high, scores) is None:
                yield self.cut_at(sample.coded.cut_between(self.column, low, high))

    @property
    def digits(self) -> int:
        """How many significant digits its numbers have in all."""
        return len(decimal_parts(self.threshold)[1]) if self.threshold else 0

    # Its code

    def write(self, message: MessageWriter) -> None:
        """Spells the test as symbols, for the compression certificate."""
        raise NotImplementedError

    @classmethod
    def read(cls, message: MessageReader) -> Self:
        """The inverse of `write`. The reader adds up the nats, so no kind can undercharge."""
        raise NotImplementedError

    # Its words

    def spell(self, language: Language) -> str:
        """The test as a condition in English, SQL or Python."""
        assert self.threshold is not None
        return language.comparison(self.spell_score(language), self.fires_below, language.number(self.threshold))

    def spell_score(self, language: Language) -> str:
        raise NotImplementedError

    @property
    def likenesses(self) -> list[tuple[str, int]]:
        """Each anchor, after the word for how the rows that pass the test stand to it."""
        words = ("like" if (sign > 0) == self.fires_below else "unlike" for sign in self.anchor_signs)
        return list(zip(words, self.anchors, strict=True))

    def as_sum(self, anchors: list[np.ndarray], scales: np.ndarray) -> Test | None:
        """Nearly the same test as a short weighted sum, if Euclidean distances to these anchors give one."""
        return None

    def fields(self) -> dict[str, Any]:
        """The documented fields, as `dlmdist show --json` gives them."""
        return {"kind": self.kind} | {name: getattr(self, name) for name in Test.__struct_fields__}
