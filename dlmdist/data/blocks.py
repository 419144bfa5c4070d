"""A table as a sequence of parts, each of which a worker can read as blocks of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import vstack

from dlmdist.data.schema import Schema

_SMALL = 1 << 16
_ROW_FIELDS = ("ids", "groups", "weights")


@dataclass
class Block:
    features: Any
    """Rows by columns: a C-ordered uint8, float32 or float64 array, or a float64 CSR array with sorted indices.

    Values are exactly the user's. NaN is missing, and nothing is infinite. A categorical column holds `category_code`s.
    """
    labels: np.ndarray | None = None
    """The labels, or positions in `label_names` when there is one."""
    label_names: np.ndarray | None = None
    ids: np.ndarray | None = None
    categories: dict[float, str] = field(default_factory=dict)
    """The text of each category code in `features`."""
    groups: np.ndarray | None = None
    """A uint64 hash of each row's group or, if no groups were given, of its id."""
    weights: np.ndarray | None = None
    """Each row's weight, as a finite float64 that is not negative."""
    unlabelled: int = 0
    """How many rows were skipped for want of a label."""

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def label_values(self) -> np.ndarray:
        assert self.labels is not None
        return self.labels if self.label_names is None else self.label_names[self.labels]

    def distinct_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels that occur, and each row's position among them."""
        assert self.labels is not None
        found, inverse = _distinct(self.labels)
        return (found if self.label_names is None else self.label_names[found]), inverse

    def class_indexes(self, classes: Sequence[Any] | np.ndarray) -> np.ndarray:
        """Each row's position in `classes`, or -1 for a label that is not there."""
        found, inverse = self.distinct_labels()
        index = {label: position for position, label in enumerate(np.asarray(classes).tolist())}
        return np.array([index.get(label, -1) for label in found.tolist()], dtype=np.int32)[inverse]

    def take(self, rows: np.ndarray | slice) -> Block:
        present = (name for name in ("features", "labels", *_ROW_FIELDS) if getattr(self, name) is not None)
        return replace(self, **{name: getattr(self, name)[rows] for name in present})


def _distinct(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse. Small whole numbers, the usual labels, are faster to count than to sort."""
    is_whole = labels.dtype.kind in "biu" and len(labels)
    if not is_whole or not -_SMALL < (low := labels.min()) <= labels.max() < _SMALL:
        return np.unique(labels, return_inverse=True)
    offsets = labels.astype(np.intp) - int(low)
    occurs = np.bincount(offsets) > 0
    return (np.flatnonzero(occurs) + int(low)).astype(labels.dtype), (np.cumsum(occurs) - 1)[offsets]


def _joined_labels(blocks: Sequence[Block]) -> tuple[np.ndarray | None, np.ndarray | None]:
    if blocks[0].labels is None:
        return None, None
    lists = [block.label_names for block in blocks if block.label_names is not None]
    if len(lists) < len(blocks):
        return np.concatenate([block.label_values() for block in blocks]), None
    names = np.unique(np.concatenate(lists))
    codes = [np.searchsorted(names, own)[block.labels] for own, block in zip(lists, blocks, strict=True)]
    return np.concatenate(codes, dtype=np.int32), names


def join(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks, in order."""
    unlabelled = sum(block.unlabelled for block in blocks)
    blocks = [block for block in blocks if len(block)] or blocks[:1]
    first = blocks[0]
    if len(blocks) == 1:
        return replace(first, unlabelled=unlabelled)
    if isinstance(first.features, np.ndarray):
        features = np.concatenate([block.features for block in blocks])
    else:
        features = vstack([block.features for block in blocks], format="csr")
    present = (name for name in _ROW_FIELDS if getattr(first, name) is not None)
    row_fields: dict[str, Any] = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in present}
    return Block(
        features,
        *_joined_labels(blocks),
        unlabelled=unlabelled,
        **row_fields,
        categories={code: text for block in blocks for code, text in block.categories.items()},
    )


@dataclass(frozen=True)
class Part:
    """Consecutive rows, which one task reads from first to last."""

    read: Callable[..., Iterator[Block]]
    """`read(*sources)` yields at least one block. A file's blocks are small, however long the part is."""
    read_labels: Callable[..., Iterator[Block]]
    """The same rows, but without their features where that saves time."""
    sources: tuple[Any, ...]
    """Picklable values, or Dask delayed objects, which are computed first."""
    rows: int | None = None
    """None when it is not known before reading."""
    stored_rows: int | None = None
    """With those that will be skipped for want of a label."""


@dataclass(frozen=True)
class Table:
    schema: Schema
    parts: tuple[Part, ...]
    """At least one, in the user's row order."""
    nbytes: int | None
    """An estimate of the blocks' total size in memory, or None when there is none."""
    in_memory: bool = False
    """Whether the parts carry their rows with them, so that sending one to a worker is dear."""
    notes: tuple[str, ...] = ()
    """What the user should be told about how the input was read."""
    has_groups: bool = False
    """Whether groups were given. If they were not, blocks still have groups when the table has an id."""
    has_weights: bool = False
    may_change: bool = False
    """Whether only the rows can show that the input has changed between passes. Files are checked by their dates."""


def mix(words: np.ndarray) -> np.ndarray:
    """Scrambles 64-bit words, one to one."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = words * np.uint64(multiplier)
        words ^= words >> np.uint64(32)
    return words
