"""A test for being nearer to one training row than to another: `D(row 3) - D(row 9) < -1.5`."""

import numpy as np

from dlmdist.rules.kinds.anchored import AnchoredTest, gains_on_pool_rows
from dlmdist.rules.kinds.slot import Slot
from dlmdist.rules.kinds.test import Offer
from dlmdist.rules.kinds.weighted_sum import WeightedSum
from dlmdist.scores.bins import histograms_by_score
from dlmdist.scores.compiled import kernel
from dlmdist.scores.decimals import rounded
from dlmdist.scores.gains import Gains
from dlmdist.scores.sample import AnchorPool
from dlmdist.scores.splits import best_side

_CODES, _PROBE_ROWS = 33, 48
"""A difference of distances gets this many bins, placed by about this many rows."""
_TURNS = 3
"""How often a proposal moves one of its anchors."""
_SUM_TERMS, _SUM_DIGITS, _MOST_CANCELLING = 4, 4, 200
"""It is also spelt as a sum of at most so many terms, with so many digits. Not so if its anchors lie this many times
further from 0 than from each other, since rounding would then swamp it."""


class Halfspace(AnchoredTest, frozen=True, kw_only=True, tag="halfspace"):
    """Its first anchor has the class of the rule's output, and its second another class."""

    kind = "halfspace"
    anchor_signs = (1, -1)
    anchor_roles = ("near side", "far side")
    chance_to_try = 0.02

    @classmethod
    def propose(cls, slot: Slot) -> list[Offer]:
        """Moves the two anchors in turn, each to the best partner for the other."""
        if (pool := slot.sample.pool) is None or (gains := gains_on_pool_rows(slot, pool)) is None:
            return []
        is_own = slot.sample.labels[: len(pool.bins.sizes)] == slot.output
        if is_own.all() or not is_own.any():
            return []
        pair = [slot.rng.choice(np.flatnonzero(is_own).tolist()), -1]
        fixed = 0
        if isinstance(slot.previous, cls) and slot.rng.random() < 0.7:
            pair, fixed = [pool.place(anchor) for anchor in slot.previous.anchors], slot.rng.randrange(2)
        for _ in range(_TURNS):
            pair[1 - fixed] = _best_partner(pool, gains, pair[fixed], is_own if fixed else ~is_own, bool(fixed))
            fixed = 1 - fixed
        test = cls(anchors=tuple(pool.positions[pair].tolist()), threshold=0.0)
        offer = test.tuned(slot.sample, gains, slot.prices)
        return [] if offer is None else [offer]

    def as_sum(self, anchors: list[np.ndarray], scales: np.ndarray) -> WeightedSum | None:
        """A difference of two squared distances is linear in the columns."""
        columns = np.flatnonzero((scales != 0) & (anchors[0] != anchors[1]))
        near, far = (anchor[columns] for anchor in anchors)
        weights = 2 * scales[columns] ** 2 * (near - far)
        size, cancelling = weights @ (near - far), np.abs(weights) @ np.abs(near + far)
        if len(columns) > _SUM_TERMS or not cancelling < _MOST_CANCELLING * size:  # NaN fails too
            return None
        order = np.argsort(-weights * (near - far), kind="stable")
        limit = weights @ (near + far) / 2 - self.threshold
        *coefficients, threshold = rounded(np.append(weights[order], limit) / weights[order[0]], _SUM_DIGITS)
        return WeightedSum(
            columns=tuple(columns[order].tolist()),
            coefficients=tuple(coefficients),
            below=bool(weights[order[0]] < 0),
            threshold=threshold,
        )


def _best_partner(pool: AnchorPool, gains: Gains, fixed: int, allowed: np.ndarray, is_first: bool) -> int:
    """The place of the allowed anchor that gains most with the fixed one, as the first anchor or the second."""
    own = pool.bins.values[fixed].take(pool.bins.codes_of(pool.codes, fixed)[gains.rows])
    width, rows = pool.codes.shape[2], np.arange(len(own), dtype=np.uint32)
    codes = [
        _difference_codes(tile, pool.bins.values[at * width : (at + 1) * width], gains.rows, own)
        for at, tile in enumerate(pool.codes)
    ]
    totals = histograms_by_score(np.stack(codes), rows, gains.values, _CODES)
    return best_side(totals[: len(allowed)], is_first, allowed)[1]


@kernel
def _difference_codes(codes: np.ndarray, values: np.ndarray, rows: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Codes for each anchor's distance less the fixed one, over 2.5 mean deviations on either side of the mean."""
    width, probes = len(values), range(0, len(rows), len(rows) // _PROBE_ROWS + 1)
    means, scales = np.zeros(width), np.full(width, 1e-300)
    for i in probes:
        for s in range(width):
            means[s] += (values[s, codes[rows[i], s]] - fixed[i]) / len(probes)
    for i in probes:
        for s in range(width):
            scales[s] += abs(values[s, codes[rows[i], s]] - fixed[i] - means[s])
    for s in range(width):
        scales[s] = _CODES / 5 * len(probes) / scales[s]
    out, gaps = np.zeros((len(rows), codes.shape[1]), np.uint8), np.empty(width)
    for i in range(len(rows)):
        row, own = codes[rows[i]], out[i]
        for s in range(width):
            gaps[s] = values[s, row[s]] - fixed[i]
        for s in range(width):
            place = _CODES / 2 + (gaps[s] - means[s]) * scales[s]
            own[s] = np.int32(min(place, _CODES - 1.0) if place > 1 else 1.0)
    return out
