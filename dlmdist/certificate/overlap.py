"""Whether test rows overlap the training rows more than chance explains, judged from a small sketch of each.

    sketch = combine(sketch_block(block, used_columns, grouped) for block in blocks)  # any blocks, in any order
    reason = find_overlap(model.sketch, test_sketch)  # None, or a clause for the message that withholds the bound

A model stores the `RowSketch` of its training rows. Sketch the test rows with the same `used_columns`, from blocks with
labels and the model's columns. `grouped` says that `block.groups` names real groups: those of `groups=`, or ids that
several training rows share. Ids that merely number the rows would collide between any two files.

A sketch holds no value of any row. It counts rows in at most 1,024 cells, and a row's cell is about 14 bits of its
hash, which countless other rows share. A longer table is thinned by its hashes, so two tables keep the same rows.
An overlap is seen once it is about 1% of the larger table, and at least a few rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace
lazy from scipy.special import bdtr

from dlmdist.certificate.groups import BlockSurvey, Groups, find_groups, survey_block
from dlmdist.certificate.row_hashes import hash_rows
from dlmdist.data.blocks import Block, mix
from dlmdist.data.sketch import CellCounts, RowSketch
from dlmdist.engine.dataset import Dataset

_MOST_CELLS = 1024
_FINGERPRINT_BITS = 12  # a cell is the number of leading zeros of a hash, and so many of its last bits
_FALSE_ALARM = 1e-4  # each of the three comparisons refuses a true test set with at most about this probability
_CROWDED_ROWS = 8  # a stratified split also balances the cells that hold this many rows,
_CROWDED_CHANCE = 0.25  # so such a cell is taken to balance with at least this probability


def sketch_block(
    block: Block, used_columns: Sequence[int] | None = None, grouped: bool = False, hashes: np.ndarray | None = None
) -> RowSketch:
    """The sketch of one block with labels. `hashes` are its `hash_rows`, if they are known."""
    used = groups = None
    if used_columns is not None and 0 < len(used_columns) < block.features.shape[1]:
        used = _counted(hash_rows(Block(block.features[:, sorted(used_columns)], block.labels, block.label_names)))
    if grouped and block.groups is not None:
        groups = _counted(mix(block.groups))
    return RowSketch(len(block), _counted(hash_rows(block) if hashes is None else hashes), used, groups)


def combine(sketches: Iterable[RowSketch]) -> RowSketch:
    """The sketch of the rows of one or more sketches together."""
    return reduce(
        lambda a, b: RowSketch(
            a.rows + b.rows,
            _added(a.whole, b.whole),
            _added(a.used, b.used) if a.used and b.used else a.used or b.used,
            _added(a.groups, b.groups) if a.groups and b.groups else a.groups or b.groups,
        ),
        sketches,
    )


def sketch_rows(dataset: Dataset, used_columns: Sequence[int] | None = None) -> RowSketch:
    return combine(dataset.stream(sketch_block, used_columns, dataset.table.has_groups))


def survey_rows(dataset: Dataset) -> tuple[Groups | None, RowSketch]:
    """The table's groups, if it has any, and the sketch of its whole rows. One pass usually gives both."""
    if dataset.table.has_groups:
        return find_groups(dataset), sketch_rows(dataset)
    sketches: list[RowSketch] = []

    def surveys() -> Iterator[BlockSurvey]:
        for survey, sketch in dataset.stream(_survey_and_sketch, dataset.rows):
            sketches[:] = [combine([*sketches, sketch])]
            yield survey

    groups = find_groups(dataset, surveys())
    return groups, sketches[0] if groups and groups.source == "id" else replace(sketches[0], groups=None)


def _survey_and_sketch(block: Block, rows: int) -> tuple[BlockSurvey, RowSketch]:
    hashes = hash_rows(block)
    return survey_block(block, rows, hashes), sketch_block(block, grouped=True, hashes=hashes)


def find_overlap(training: RowSketch | None, test: RowSketch, false_alarm: float = _FALSE_ALARM) -> str | None:
    """Why the test rows are not new, or None. A model from before sketches were stored has none to compare."""
    if training is None or not test.rows:
        return None
    test_share = test.rows / (training.rows + test.rows)
    for old, new in ((training.whole, test.whole), (training.used, test.used)):
        if old and new and _chance_of_shared_rows(old, new, test_share) < false_alarm:
            return "more of these rows are training rows than chance explains"
    if training.groups and test.groups and _chance_of_shared_groups(training.groups, test.groups) < false_alarm:
        return "some of these rows belong to the same groups as training rows"
    return None


def _counted(hashes: np.ndarray) -> CellCounts:
    # Most hashes of a long block cannot stay, unless so many rows repeat that the first guess keeps too few cells.
    for level in (max(0, (len(hashes) // (2 * _MOST_CELLS)).bit_length() - 1), 0):
        kept = hashes[hashes <= np.uint64((1 << 64 - level) - 1)]
        zeros = 53 - np.frexp((kept >> np.uint64(11)).astype(np.float64))[1].astype(np.int64)
        fingerprints = (kept & np.uint64((1 << _FINGERPRINT_BITS) - 1)).astype(np.int64)
        cells, counts = np.unique(zeros << _FINGERPRINT_BITS | fingerprints, return_counts=True)
        if len(cells) > _MOST_CELLS or level == 0:
            break
    return _thinned(level, cells, counts)


def _thinned(level: int, cells: np.ndarray, counts: np.ndarray) -> CellCounts:
    """The ascending cells at the lowest level, from this one on, that leaves few enough."""
    if len(cells) > _MOST_CELLS:
        level = max(level, int(cells[-_MOST_CELLS - 1] >> _FINGERPRINT_BITS) + 1)
    kept = cells >> _FINGERPRINT_BITS >= level
    return CellCounts(level, tuple(cells[kept].tolist()), tuple(counts[kept].tolist()))


def _side_by_side(first: CellCounts, second: CellCounts) -> tuple[np.ndarray, np.ndarray]:
    """The cells of either at their common level, and the two rows of counts."""
    cells, position = np.unique(np.array(first.cells + second.cells, np.int64), return_inverse=True)
    counts = np.zeros((2, len(cells)), np.int64)
    counts[0, position[: len(first.cells)]], counts[1, position[len(first.cells) :]] = first.counts, second.counts
    kept = cells >> _FINGERPRINT_BITS >= max(first.level, second.level)
    return cells[kept], counts[:, kept]


def _added(first: CellCounts, second: CellCounts) -> CellCounts:
    cells, counts = _side_by_side(first, second)
    return _thinned(max(first.level, second.level), cells, counts.sum(axis=0))


def _chance_of_shared_rows(training: CellCounts, test: CellCounts, test_share: float) -> float:
    """The chance that a true test set has so many balanced cells: those with rows of both tables, in proportion.

    If both tables are drawn from one population, then each row of a cell is a test row with probability `test_share`,
    however often rows repeat by nature and whichever rows share the cell by accident.
    """
    _, counts = _side_by_side(training, test)
    old, new = counts[:, counts.sum(axis=0) > 1]
    total = old + new
    fewest, most = (np.clip(rounded(total * test_share), 1, total - 1) for rounded in (np.floor, np.ceil))
    chances = bdtr(most, total, test_share) - bdtr(fewest - 1, total, test_share)
    chances = np.maximum(chances, _CROWDED_CHANCE * (total >= _CROWDED_ROWS))
    return _chance_of_at_least((fewest <= new) & (new <= most), chances)


def _chance_of_shared_groups(training: CellCounts, test: CellCounts) -> float:
    """The chance that so many cells of new groups are also cells of training groups."""
    cells, (old, new) = _side_by_side(training, test)
    zeros = cells >> _FINGERPRINT_BITS
    filled = np.bincount(zeros, old > 0) / (1 << _FINGERPRINT_BITS)
    return _chance_of_at_least((old > 0) & (new > 0), filled[zeros[new > 0]])


def _chance_of_at_least(happened: np.ndarray, chances: np.ndarray) -> float:
    """The chance that as many independent events occur as have `happened`."""
    distribution = np.ones(1)
    for chance in chances.tolist():
        distribution = np.convolve(distribution, (1 - chance, chance))
    return float(distribution[np.count_nonzero(happened) :].sum())
