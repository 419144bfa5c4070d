"""Which rows a search may read, and which rows a certificate counts. Both follow from the seed and the groups alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.draw import draw, first_positions, random_stream
from dlmdist.certificate.groups import Groups
from dlmdist.rules.decision_list import DecisionList

_HELD_OUT_SHARE, _FULL_SHARE_ROWS = 0.2, 20_000
"""This share is held out of up to this many rows. Of more, the held-out rows grow as the power 2/3."""


class CountedRows(NamedTuple):
    positions: np.ndarray
    """In ascending order."""
    inverted: bool
    """Whether all rows but these are counted."""

    def flags(self, start: int, count: int) -> np.ndarray:
        """Whether each of `count` rows from the position `start` is counted."""
        return among(self.positions, start, count) != self.inverted


@dataclass(frozen=True)
class Split:
    rows: int
    groups: Groups | None
    order: np.ndarray
    """The first positions of the draw among the rows that the search may read."""
    held_out: np.ndarray
    """The rows that it may not read, in ascending order. The compression certificate has none."""
    countable: np.ndarray | None
    """The rows that are counted unless the list depends on them, in ascending order, or None for all rows."""

    @property
    def readable(self) -> int:
        """How many rows the search may read."""
        if len(self.held_out) or self.countable is None:
            return self.rows - len(self.held_out)
        return len(self.countable) or self.rows  # a single row or group is too few to hold any out

    def counted(self, uncounted: np.ndarray) -> CountedRows:
        """The counted rows, for a list that depends on the rows at the positions `uncounted`."""
        if self.countable is None:
            return CountedRows(np.sort(uncounted), inverted=True)
        return CountedRows(np.setdiff1d(self.countable, uncounted), inverted=False)


def held_out_count(draws: int) -> int:
    """How many of so many rows or groups are held out. At least one is left to train on."""
    share = _HELD_OUT_SHARE * min(1.0, _FULL_SHARE_ROWS / draws) ** (1 / 3)
    return min(draws - 1, max(1, round(share * draws)))


def held_out_rows(rows: int, groups: Groups | None, seed: int) -> np.ndarray:
    """The positions of the first rows of the draw or, with groups, of all rows of the first groups."""
    draws = rows if groups is None else groups.count
    first = draw(draws, held_out_count(draws), seed)
    return np.sort(first) if groups is None else np.flatnonzero(np.isin(groups.index, first, kind="table"))


def held_out_split(rows: int, groups: Groups | None, held_out: np.ndarray, sample: int, seed: int) -> Split:
    order = first_positions(rows, min(rows, sample + len(held_out)), random_stream(seed, "sample"))
    order = order[~np.isin(order, held_out)][:sample]
    countable = held_out
    if groups is not None and groups.source == "copies":  # a row and its copies are one draw, and count once
        countable = held_out[np.sort(np.unique(groups.index[held_out], return_index=True)[1])]
    return Split(rows, groups, order, held_out, countable)


def compression_split(rows: int, groups: Groups | None, sample: int, seed: int, format: int = 2) -> Split:
    """With groups, one row stands for each, since only such rows are independent. The others are not used."""
    nothing = np.empty(0, np.int64)
    if format == 1:
        return Split(rows, None, first_positions(rows, sample, np.random.PCG64(seed)), nothing, None)
    if groups is None:
        return Split(rows, None, draw(rows, sample, seed), nothing, None)
    order = first_positions(rows, rows, random_stream(seed, "members"))
    members = np.sort(order[np.unique(groups.index[order], return_index=True)[1]])
    return Split(rows, groups, members[draw(groups.count, sample, seed)], nothing, members)


def counted_positions(model: DecisionList) -> np.ndarray:
    """The rows that a model's certificate counts, in ascending order."""
    training, seed = model.training, model.training.settings["random_state"]
    listed = np.array(training.listed_rows, np.int64)
    if training.grouping is not None:
        return listed
    if model.certificate.method == "held-out":
        return held_out_rows(training.rows, None, seed)
    if training.format == 1:  # the set-aside rows are the first of the draw that no rule names
        listed = np.array([row.position for row in model.named_rows], np.int64)
        order = compression_split(training.rows, None, training.draw[0], seed, format=1).order
        listed = np.append(listed, order[~np.isin(order, listed)][: training.set_aside])
    return np.setdiff1d(np.arange(training.rows), listed, assume_unique=True)


def among(positions: np.ndarray, start: int, count: int) -> np.ndarray:
    """Whether each of `count` rows from the position `start` is one of the `positions`, which ascend."""
    flags = np.zeros(count, bool)
    flags[positions[positions.searchsorted(start) : positions.searchsorted(start + count)] - start] = True
    return flags
