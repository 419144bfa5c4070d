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
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from dlmdist.certificate.row_hashes import hash_features, hash_rows, label_numbers, mix
from dlmdist.data.blocks import Block, join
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


class BlockSurvey(NamedTuple):
    row_hashes: np.ndarray
    """The distinct hashes of rows that lie in the surveyed range."""
    repeats: np.ndarray
    """How often each of them occurs."""
    id_hashes: np.ndarray
    """The hashes of ids that lie in the surveyed range."""
    sample_hashes: np.ndarray
    sample: Block
    """The distinct rows with the smallest hashes."""


def find_groups(dataset: Dataset, surveys: Iterable[BlockSurvey] | None = None) -> Groups | None:
    """The groups of a table with labels, or None when every row is its own group."""
    if dataset.table.has_groups:
        return _groups(_numbered(np.concatenate(list(dataset.stream(_group_hashes)))), "groups")
    whole = _merged(dataset.stream(survey_block, dataset.rows) if surveys is None else surveys)
    share_ids = bool((np.diff(np.sort(whole.id_hashes)) == 0).any())
    by_id = _numbered(np.concatenate(list(dataset.stream(_group_hashes)))) if share_ids else None
    # A table that was stacked on itself has only multiples of some count, whatever its natural repeats.
    stacked = int(np.gcd.reduce(whole.repeats)) if len(whole.repeats) >= _FEWEST_STACKED_ROWS else 1
    has_copies = _has_copies(whole._replace(repeats=whole.repeats // stacked), dataset)
    if not has_copies and stacked == 1:
        return None if by_id is None else _groups(by_id, "id")
    hashes = np.concatenate(list(dataset.stream(hash_rows)))
    by_content = _copies(hashes) if has_copies else _stacked_copies(hashes, stacked)
    return _groups(by_content, "copies") if by_id is None else _groups(_linked(by_id, by_content), "id")


def survey_block(block: Block, rows: int, hashes: np.ndarray | None = None) -> BlockSurvey:
    """What `find_groups` needs from one block of a table with so many rows. `hashes` are its `hash_rows`, if known."""
    hashes = hash_rows(block) if hashes is None else hashes
    limit = np.uint64(min(int(_surveyed_share(rows) * 2.0**64), 2**64 - 1))
    distinct, repeats = np.unique(hashes[hashes != 0], return_counts=True)
    smallest = distinct[: _sample_size(block)]
    candidates = np.flatnonzero((hashes != 0) & (hashes <= smallest.max(initial=0)))
    sample = block.take(candidates[np.unique(hashes[candidates], return_index=True)[1]])
    ids = np.empty(0, np.uint64) if block.groups is None else mix(block.groups)
    surveyed = distinct <= limit
    return BlockSurvey(distinct[surveyed], repeats[surveyed], ids[ids <= limit], smallest, replace(sample, ids=None))


def _group_hashes(block: Block) -> np.ndarray:
    assert block.groups is not None
    return block.groups


def _surveyed_share(rows: int) -> float:
    return min(1.0, _SURVEYED_ROWS / max(rows, 1))


def _sample_size(block: Block) -> int:
    return int(np.clip(_SAMPLE_CELLS // max(block.features.shape[1], 1), *_SAMPLE_ROWS))


def _merged(surveys: Iterable[BlockSurvey]) -> BlockSurvey:
    """The survey of all blocks. Only one sample of rows is kept at a time."""
    surveys = iter(surveys)
    pieces = [first := next(surveys)]
    sample_hashes, sample = first.sample_hashes, first.sample
    for survey in surveys:
        size = _sample_size(sample)
        sample_hashes, at = np.unique(np.concatenate([sample_hashes, survey.sample_hashes]), return_index=True)
        sample_hashes, sample = sample_hashes[:size], join([sample, survey.sample]).take(at[:size])
        pieces.append(survey._replace(sample_hashes=first.sample_hashes, sample=first.sample))
    if len(pieces) == 1:
        return first
    hashes = np.sort(np.concatenate([piece.row_hashes for piece in pieces]))
    distinct, repeats = np.unique(hashes, return_counts=True)
    for piece in pieces:
        again = piece.repeats > 1
        repeats[np.searchsorted(distinct, piece.row_hashes[again])] += piece.repeats[again] - 1
    return BlockSurvey(distinct, repeats, np.concatenate([piece.id_hashes for piece in pieces]), sample_hashes, sample)


def _has_copies(survey: BlockSurvey, dataset: Dataset) -> bool:
    """Whether far more distinct rows repeat than their near misses predict."""
    repeated = np.count_nonzero((survey.repeats > 1) & ~_is_usual(survey.repeats))
    if not repeated or len(survey.sample) < _FEWEST_DISTINCT_ROWS:
        return False
    from scipy.special import pdtrc

    surveyed = len(survey.row_hashes)
    distinct = max(surveyed / _surveyed_share(dataset.rows), len(survey.sample))
    expected = surveyed * distinct / 2 * _chance_of_equal_rows(survey.sample, dataset.schema.categorical)
    return bool(pdtrc(repeated - 1, _TOLERANCE * expected) < _SIGNIFICANCE)


def _is_usual(repeats: np.ndarray) -> np.ndarray:
    """Marks the few rows, if any, that occur far more often than all others."""
    most = np.sort(repeats[repeats > 1])[::-1]
    return repeats >= _USUAL_RATIO * (most[_USUAL_ROWS] if len(most) > _USUAL_ROWS else 1)


def _chance_of_equal_rows(sample: Block, categorical: tuple[int, ...]) -> float:
    """A generous estimate of the chance that two independent rows are equal, from a sample of distinct rows.

    Each pair counts with the odds that the columns in which it differs might have agreed as well. Columns that split
    the sample alike, such as linked markers or a quantity and its square, agree together and count once.
    """
    odds, seen = np.ones((min(_PROBE_ROWS, len(sample)), len(sample))), set()
    for values, is_code in _compared_columns(sample, categorical):
        split = _numbered(values)
        if split.any() and split.tobytes() not in seen:
            seen.add(split.tobytes())
            odds *= _odds_of_agreeing(values, is_code)
    np.fill_diagonal(odds, 0.0)
    return float(odds.mean())


def _compared_columns(sample: Block, categorical: tuple[int, ...]) -> Iterator[tuple[np.ndarray, bool]]:
    """The sample's labels and columns, and whether each holds codes and not quantities."""
    features, width = sample.features, sample.features.shape[1]
    yield label_numbers(sample).astype(np.float64), False
    if width > _COMPARED_COLUMNS:
        for start, end in pairwise(np.linspace(0, width, _COMPARED_COLUMNS + 1).astype(int)):
            yield hash_features(features[:, start:end]).astype(np.float64), False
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
    import pandas as pd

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
    import pandas as pd

    occurrences = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy()
    return _numbered(hashes + (occurrences // times).astype(np.uint64))


def _linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest groups that keep together the rows which either numbering does."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offset = int(first.max()) + 1
    nodes = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), shape=(nodes, nodes))
    return _numbered(connected_components(links, directed=False)[1][first])


def _groups(index: np.ndarray, source: Literal["groups", "id", "copies"]) -> Groups | None:
    count = int(index.max(initial=-1)) + 1
    return None if count == len(index) else Groups(index, count, source)
