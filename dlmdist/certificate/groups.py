"""Which rows belong together, so that a certificate counts groups as the independent draws.

The user's `groups=` settles it. Otherwise rows that share an id are one group, and so are exact copies, label and all,
in a table whose rows could hardly recur by chance. A table with few possible rows repeats them naturally, and those
repeats are independent draws. What tells the two apart is that chance also makes near misses: distinct rows that
differ in only a few columns, each of which often agrees. Rows of zeros are never copies.

`find_groups` does it all. To share its pass with other work, call `survey_block(block, rows)` on each block, and give
the results to `find_groups` as `surveys`, in any order.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.special import pdtrc

from dlmdist.certificate.row_hashes import hash_features, hash_rows, label_numbers
from dlmdist.data.blocks import Block, join, mix
from dlmdist.engine.dataset import Dataset
from dlmdist.scores.metric import is_dense

_SURVEYED_ROWS = 1 << 21  # a longer table is searched for repeats in a range of hashes that holds about this many rows
_SAMPLE_ROWS = (64, 2048)  # the fewest and the most distinct rows among which near misses are counted
_SAMPLE_CELLS = 1 << 21  # between those limits, the sample has this many cells
_PROBE_ROWS = 256  # so many rows of the sample are compared with all the others
_COMPARED_COLUMNS = 128  # the columns of a wider table are compared in this many runs
_FEWEST_DISTINCT_ROWS = 20  # fewer distinct rows are too few to show near misses, and repeat naturally
_FEWEST_STACKED_ROWS = 100  # fewer distinct rows that all repeat equally often may be a design or a toy
_LARGEST_ODDS = 0.25  # a near miss in one column is worth at most this share of a repeat
_TOLERANCE = 5.0  # repeats are natural up to this multiple of the number that the near misses predict
_SIGNIFICANCE = 0.01  # and beyond that for as long as a Poisson count reaches them with this probability
_USUAL_ROWS = 3  # at most so many rows are a table's usual rows, such as the record of "nothing happened"
_USUAL_RATIO = 20  # a usual row occurs this many times as often as any row that is not one


@dataclass(frozen=True)
class Groups:
    index: np.ndarray
    """Each row's group. Groups are numbered from 0 in the order of their first rows."""
    count: int
    source: Literal["groups", "id", "copies"]

    def row_weights(self) -> np.ndarray:
        """One over the size of each row's group, so that every group counts once."""
        return 1 / np.bincount(self.index)[self.index]


class _RowSample(NamedTuple):
    """The distinct rows with the smallest hashes."""

    hashes: np.ndarray
    rows: Block


class BlockSurvey(NamedTuple):
    row_hashes: np.ndarray
    """The hashes of rows that lie in the surveyed range."""
    repeats: np.ndarray | None
    """How often each occurs, or None if each occurrence is listed."""
    id_hashes: np.ndarray
    """The hashes of ids that lie in the surveyed range."""
    sample: _RowSample | None
    """None for a short table, which is read again if it turns out to have repeats."""


def find_groups(dataset: Dataset, surveys: Iterable[BlockSurvey] | None = None) -> Groups | None:
    """The groups of a table with labels, or None when every row is its own group."""
    if dataset.table.has_groups:
        return _groups(_numbered(np.concatenate(list(dataset.stream(_group_hashes)))), "groups")
    repeats, share_ids, sample = _merged(dataset.stream(survey_block, dataset.rows) if surveys is None else surveys)
    by_id = _numbered(np.concatenate(list(dataset.stream(_group_hashes)))) if share_ids else None
    by_content = _find_copies(dataset, repeats, sample) if repeats.max(initial=1) > 1 else None
    if by_id is None:
        return None if by_content is None else _groups(by_content, "copies")
    return _groups(by_id if by_content is None else _linked(by_id, by_content), "id")


def survey_block(block: Block, rows: int, hashes: np.ndarray | None = None) -> BlockSurvey:
    """What `find_groups` needs from one block of a table with so many rows. `hashes` are its `hash_rows`, if known."""
    hashes = hash_rows(block) if hashes is None else hashes
    ids = np.empty(0, np.uint64) if block.groups is None else mix(block.groups)
    if rows <= _SURVEYED_ROWS:
        return BlockSurvey(hashes, None, ids, None)
    limit = np.uint64((_SURVEYED_ROWS << 64) // rows)
    distinct, repeats = np.unique(hashes[hashes <= limit], return_counts=True)
    return BlockSurvey(distinct, repeats, ids[ids <= limit], _sample_block(block, hashes))


def _group_hashes(block: Block) -> np.ndarray:
    assert block.groups is not None
    return block.groups


def _sample_block(block: Block, hashes: np.ndarray | None = None) -> _RowSample:
    hashes = hash_rows(block) if hashes is None else hashes
    size = _sample_size(block)
    for share in (2 * size / max(len(block), 1), 1):  # twice as many as needed will do, unless many rows repeat
        candidates = np.flatnonzero((hashes != 0) & (hashes <= np.uint64(min(int(share * 2**64), 2**64 - 1))))
        smallest, first = np.unique(hashes[candidates], return_index=True)
        if len(smallest) >= size or share >= 1:
            break
    return _RowSample(smallest[:size], replace(block.take(candidates[first[:size]]), ids=None))


def _sample_size(block: Block) -> int:
    return int(np.clip(_SAMPLE_CELLS // max(block.features.shape[1], 1), *_SAMPLE_ROWS))


def _joint_sample(first: _RowSample, second: _RowSample) -> _RowSample:
    hashes, at = np.unique(np.concatenate([first.hashes, second.hashes]), return_index=True)
    size = _sample_size(first.rows)
    return _RowSample(hashes[:size], join([first.rows, second.rows]).take(at[:size]))


def _merged(surveys: Iterable[BlockSurvey]) -> tuple[np.ndarray, bool, _RowSample | None]:
    """How often each distinct surveyed row occurs (or nothing, if none repeats), whether ids repeat, and the sample."""
    pieces, sample = [], None
    for survey in surveys:  # only one sample of rows is kept at a time
        sample = _joint_sample(sample, survey.sample) if sample and survey.sample else survey.sample
        pieces.append(survey._replace(sample=None))
    ids = np.concatenate([piece.id_hashes for piece in pieces])
    hashes = np.concatenate([piece.row_hashes for piece in pieces])
    ids.sort()
    hashes.sort()
    share_ids = bool((ids[1:] == ids[:-1]).any())
    if pieces[0].repeats is None and (hashes[1:] != hashes[:-1]).all():
        return np.empty(0, np.int64), share_ids, sample
    distinct, repeats = np.unique(hashes, return_counts=True)
    for piece in pieces:
        if piece.repeats is not None:
            repeats[np.searchsorted(distinct, piece.row_hashes)] += piece.repeats - 1
    return repeats[distinct != 0], share_ids, sample


def _find_copies(dataset: Dataset, repeats: np.ndarray, sample: _RowSample | None) -> np.ndarray | None:
    """Each row's number among the originals, or None if the repeats are natural."""
    # A table that was stacked on itself has only multiples of some count, whatever its natural repeats.
    stacked = int(np.gcd.reduce(repeats)) if len(repeats) >= _FEWEST_STACKED_ROWS else 1
    has_copies = _exceed_chance(repeats // stacked, sample, dataset)
    if not has_copies and stacked == 1:
        return None
    hashes = np.concatenate(list(dataset.stream(hash_rows)))
    return _copies(hashes) if has_copies else _stacked_copies(hashes, stacked)


def _exceed_chance(repeats: np.ndarray, sample: _RowSample | None, dataset: Dataset) -> bool:
    """Whether far more distinct rows repeat than their near misses predict."""
    if not (repeated := np.count_nonzero((repeats > 1) & ~_is_usual(repeats))):
        return False
    rows = (sample or reduce(_joint_sample, dataset.stream(_sample_block))).rows
    if len(rows) < _FEWEST_DISTINCT_ROWS:
        return False
    distinct = max(len(repeats) * max(1, dataset.rows / _SURVEYED_ROWS), len(rows))
    pairs, chances = len(repeats) * distinct / 2, _chances_of_equal_rows(rows, dataset.schema.categorical)
    return any(pdtrc(repeated - 1, _TOLERANCE * (pairs * chance)) < _SIGNIFICANCE for chance in chances)


def _is_usual(repeats: np.ndarray) -> np.ndarray:
    """Marks the few rows, if any, that occur far more often than all others."""
    most = np.sort(repeats[repeats > 1])[::-1]
    return repeats >= _USUAL_RATIO * (most[_USUAL_ROWS] if len(most) > _USUAL_ROWS else 1)


def _chances_of_equal_rows(sample: Block, categorical: tuple[int, ...]) -> Iterator[float]:
    """Generous estimates of the chance that two independent rows are equal, from a sample of distinct rows.

    Each estimate takes in one more column and is no higher than the last, so a caller may stop at one that is low.
    Each pair counts with the odds that the columns in which it differs might have agreed as well. Columns that split
    the sample alike, such as linked markers or a quantity and its square, agree together and count once.
    """
    odds, seen = np.ones((min(_PROBE_ROWS, len(sample)), len(sample))), set()
    np.fill_diagonal(odds, 0.0)
    for values, is_code in _compared_columns(sample, categorical):
        split = _numbered(values)
        if split.any() and split.tobytes() not in seen:
            seen.add(split.tobytes())
            odds *= _odds_of_agreeing(values, is_code)
            yield float(odds.mean())


def _compared_columns(sample: Block, categorical: tuple[int, ...]) -> Iterator[tuple[np.ndarray, bool]]:
    """The sample's labels and columns, and whether each holds codes and not quantities."""
    features, width = sample.features, sample.features.shape[1]
    yield label_numbers(sample).astype(np.float64), False
    if width > _COMPARED_COLUMNS:
        for start, end in pairwise(np.linspace(0, width, _COMPARED_COLUMNS + 1).astype(int)):
            yield mix(hash_features(features[:, start:end])).astype(np.float64), False
        return
    with np.errstate(over="ignore"):
        columns = (features if is_dense(features) else features.toarray()).T.astype(np.float32)
    for position, values in enumerate(np.nan_to_num(columns, nan=float(np.finfo(np.float32).min))):
        yield values.astype(np.float64), position in categorical


def _odds_of_agreeing(values: np.ndarray, is_code: bool) -> np.ndarray:
    """For each probe and each row, 1 where they agree in this column, and otherwise the odds that they might have."""
    found, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.diff(found)
    # Distinct rows of a very narrow table cannot agree, so the chance is at least that on a grid of the smallest gap.
    on_grid = (1.0 if is_code else gaps.min() / np.median(gaps)) / len(found)
    chance = max((counts * (counts - 1)).sum() / (len(values) * (len(values) - 1)), on_grid)
    steps = (values[:_PROBE_ROWS, None] - found) / gaps.min()
    near = 0.0 if is_code else _LARGEST_ODDS / np.maximum(steps**2, 1)  # for columns that rise and fall together
    odds = np.where(steps == 0, 1.0, np.maximum(near, min(chance / (1 - chance), _LARGEST_ODDS)))
    return np.asarray(odds.take(position, axis=1))


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Numbers the distinct keys in the order in which they first occur."""
    return np.asarray(pd.factorize(keys)[0])


def _copies(hashes: np.ndarray) -> np.ndarray:
    """Groups equal rows, except for rows of zeros and the table's usual rows."""
    index = _numbered(hashes)
    repeats = np.bincount(index)
    repeats[index[hashes == 0]] = 1
    alone = (hashes == 0) | _is_usual(repeats)[index]
    return _numbered(np.where(alone, -1 - np.arange(len(index)), index)) if alone.any() else index


def _stacked_copies(hashes: np.ndarray, times: int) -> np.ndarray:
    """Groups equal rows so many at a time, which leaves the natural repeats of the original table apart."""
    occurrences = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy()
    return _numbered(hashes + (occurrences // times).astype(np.uint64))


def _linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest groups that keep together the rows which either numbering does."""
    offset = int(first.max()) + 1
    nodes = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), shape=(nodes, nodes))
    return _numbered(connected_components(links, directed=False)[1][first])


def _groups(index: np.ndarray, source: Literal["groups", "id", "copies"]) -> Groups | None:
    count = int(index.max(initial=-1)) + 1
    return None if count == len(index) else Groups(index, count, source)
