"""The order in which rows are learnt, and the points in it at which hypotheses are saved.

Every row has a key, and rows go in order of key. Row i's key is the i-th number of the draw's random stream, so the
order is a uniform permutation that depends on the seed alone, and any worker can compute its rows' keys.

Where rows come in groups, the draw orders the groups, and checkpoints fall between groups. The rows between two
checkpoints are shuffled among themselves, so that a learner does not meet a group's rows one after another.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dlmdist.certificate.draw import draw, random_stream
from dlmdist.certificate.groups import Groups
from dlmdist.online.model import Grouping

KEY_BITS = 62
CHECKPOINT_SHARES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96)
_KEPT_KEYS = 1 << 22  # the keys of a longer table are drawn again whenever they are needed
_KEYS_AT_ONCE = 1 << 16  # so many are counted at a time, within the cache
_MOST_BIN_BITS = 16  # so many first bits of a key give its bin, in the longest tables


@dataclass(frozen=True)
class RowOrder:
    seed: int
    rows: int
    """How many rows are learnt."""
    set_aside: int
    """How many first rows fix the encoding. No bound counts them."""
    checkpoints: tuple[int, ...]
    """The numbers of rows learnt at which hypotheses are saved."""
    grouping: Grouping | None = None
    row_keys: np.ndarray | None = None
    """With groups, every row's key, or -1 for a row that is not learnt. A checkpoint after t rows parts the keys at
    t * `_spacing(rows)`."""
    row_weights: np.ndarray | None = None
    """With groups, one over the size of each row's group."""

    def keys(self, start: int, rows: int) -> np.ndarray:
        """The keys of consecutive stored rows."""
        return keys_of(self.seed, start, rows) if self._kept_keys is None else self._kept_keys[start : start + rows]

    def weights(self, start: int, rows: int) -> np.ndarray | None:
        return None if self.row_weights is None else self.row_weights[start : start + rows]

    def keys_after(self, learnt: Sequence[int] | np.ndarray) -> np.ndarray:
        """For each number of rows learnt, the key from which on rows had not been learnt."""
        ranks = np.asarray(learnt, np.int64)
        if self.row_keys is not None:
            return ranks * _spacing(self.rows)
        # The keys may be too many to sort. One pass counts them in bins, and a second collects the bins that matter.
        bits, counts = self._key_histogram
        bins = np.searchsorted(np.cumsum(counts), np.maximum(ranks, 1))
        wanted = np.zeros(len(counts), bool)
        wanted[bins] = True
        collected = np.sort(np.concatenate([keys[wanted.take(keys >> KEY_BITS - bits)] for keys in self._all_keys()]))
        skipped = np.cumsum(counts * ~wanted)[bins]
        return np.where(ranks > 0, collected[ranks - 1 - skipped] + 1, 0)

    @cached_property
    def _kept_keys(self) -> np.ndarray | None:
        return keys_of(self.seed, 0, self.rows) if self.row_keys is None and self.rows <= _KEPT_KEYS else self.row_keys

    @cached_property
    def _key_histogram(self) -> tuple[int, np.ndarray]:
        """How many first bits of a key give its bin, and the keys in each bin."""
        bits = min(_MOST_BIN_BITS, self.rows.bit_length() * 2 // 3)
        counts = np.zeros(1 << bits, np.int64)
        for keys in self._all_keys():
            counts += np.bincount(keys >> KEY_BITS - bits, minlength=len(counts))
        return bits, counts

    def __getstate__(self) -> dict[str, object]:
        """A worker draws the keys more quickly than it could receive them."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _all_keys(self) -> Iterator[np.ndarray]:
        return (self.keys(at, min(_KEYS_AT_ONCE, self.rows - at)) for at in range(0, self.rows, _KEYS_AT_ONCE))


def keys_of(seed: int, start: int, rows: int) -> np.ndarray:
    """The keys of consecutive independent rows."""
    keys = random_stream(seed, "draw").advance(start).random_raw(rows)
    keys >>= np.uint64(64 - KEY_BITS)
    return keys.view(np.int64)


def order_rows(rows: int, seed: int, *, needs_head: bool) -> RowOrder:
    """The order of independent rows."""
    set_aside = head_size(rows) * needs_head
    return RowOrder(seed, rows, set_aside, _checkpoints(rows, set_aside))


def order_groups(groups: Groups, seed: int, *, needs_head: bool, one_row_each: bool = False) -> RowOrder:
    """The order of rows in groups. With `one_row_each`, only a random row of each group is learnt."""
    if groups.count < 2:
        raise ValueError("all rows are in 1 group, and at least 2 are needed: one to learn and one to test")
    set_aside = head_size(groups.count) * needs_head
    checkpoints = _checkpoints(groups.count, set_aside)
    drawn = draw(groups.count, groups.count, seed)
    ranks = np.empty(groups.count, np.int64)
    ranks[drawn] = np.arange(groups.count)
    noise = (random_stream(seed, "rows of groups").random_raw(len(groups.index)) >> np.uint64(1)).view(np.int64)
    if one_row_each:
        chosen = np.zeros(groups.count, np.int64)
        np.maximum.at(chosen, groups.index, noise)
        keys = np.where(noise == chosen[groups.index], ranks[groups.index] * _spacing(groups.count), -1)
        return RowOrder(seed, groups.count, set_aside, checkpoints, groups.source, keys)
    rows_before = np.append(0, np.cumsum(np.bincount(groups.index)[drawn]))
    cuts = np.unique([0, set_aside, *checkpoints, groups.count])
    stretch = (np.searchsorted(cuts, ranks, side="right") - 1)[groups.index]
    first_keys = rows_before[cuts] * _spacing(len(groups.index))
    keys = first_keys[stretch] + noise % np.diff(first_keys)[stretch]
    set_aside, *row_checkpoints = rows_before[[set_aside, *checkpoints]].tolist()
    return RowOrder(seed, len(keys), set_aside, tuple(row_checkpoints), groups.source, keys, groups.row_weights())


def head_size(rows: int) -> int:
    """How many rows to set aside: a fifth, but no more than 1,000, or than 1% of a large table up to 10,000."""
    if rows < 2:
        raise ValueError("the table has no rows" if rows == 0 else "the table has 1 sample, and at least 2 are needed")
    return min(-(-rows // 5), max(1000, min(rows // 100, 10_000)))


def _checkpoints(draws: int, set_aside: int) -> tuple[int, ...]:
    """They depend on the number of independent draws alone, and none comes before the last that is set aside."""
    return tuple(sorted({max(1, set_aside, int(share * draws)) for share in CHECKPOINT_SHARES}))


def _spacing(rows: int) -> int:
    return (1 << KEY_BITS) // rows
