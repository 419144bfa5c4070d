"""Estimates how good many candidate anchors are, from a few rows."""

from typing import NamedTuple

import numpy as np

from dlmdist.certificate.grid import grid_cell
from dlmdist.scores.compiled import kernel, leaf, prefetch

_BLOCK, _BUCKETS, _BATCH = 128, 48, 16
_VECTOR, _CACHE_LINE = 16, 32


class Sketch(NamedTuple):
    """The top 16 bits of the distances. Anchors are sorted by class, so that one output's candidates lie together."""

    bits: np.ndarray
    """Rows by columns."""
    anchors: np.ndarray
    """The anchor in each column."""
    columns: np.ndarray
    """The column of each anchor."""

    @classmethod
    def empty(cls, pool_labels: np.ndarray, rows: int) -> "Sketch":
        anchors = pool_labels.argsort(kind="stable")
        return cls(np.empty((rows, len(anchors)), np.uint16), anchors, anchors.argsort())


@kernel
def transpose_top_bits(bits: np.ndarray, anchors: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Rounds float32 bit patterns, anchors by rows, to 16 bits, and writes rows `start` to `stop` by `anchors`."""
    strip = np.empty((_CACHE_LINE, stop - start + _CACHE_LINE), np.uint16)
    for first in range(0, len(anchors), _CACHE_LINE):
        size = min(_CACHE_LINE, len(anchors) - first)
        for a in range(size):
            line, rounded = bits[anchors[first + a], start:stop], strip[a]
            for r in range(len(line)):
                rounded[r] = (line[r] + np.uint32(0x8000)) >> np.uint32(16)
        for r in range(stop - start):
            target = out[start + r, first:]
            for a in range(size):
                target[a] = strip[a, r]


@leaf
def _unpack(sketch: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Widens some columns of a batch of `rows` to float32 bit patterns, and starts to fetch those of the next."""
    size, first, last = len(columns), np.int64(columns[0]), np.int64(columns[-1])
    for k in range(min(_BATCH, len(rows))):
        row, ahead, line = sketch[rows[k]], sketch[rows[min(k + _BATCH, len(rows) - 1)]], out[k]
        if last - first < size * _CACHE_LINE:
            for column in range(first, last + _CACHE_LINE, _CACHE_LINE):
                prefetch(ahead, min(column, last))
        else:
            for c in range(size):
                prefetch(ahead, columns[c])
        if last - first == size - 1:
            run = row[first:]
            for c in range(size):
                line[c] = np.uint32(run[c]) << np.uint32(16)
        else:
            for c in range(size):
                line[c] = np.uint32(row[columns[c]]) << np.uint32(16)


@leaf
def _place_buckets(
    scores: np.ndarray, bases: np.ndarray, sign: float, centres: np.ndarray, inverses: np.ndarray
) -> None:
    """From the mean and the mean deviation of one batch."""
    for c in range(len(centres)):
        centres[c], inverses[c] = 0, 1e-12
    for k in range(_BATCH):
        line, base = scores[k], bases[k]
        for c in range(len(centres)):
            centres[c] += (line[c] - base) / np.float32(_BATCH)
    for k in range(_BATCH):
        line, base = scores[k], bases[k]
        for c in range(len(centres)):
            inverses[c] += abs(line[c] - base - centres[c])
    for c in range(len(centres)):
        inverses[c] = np.float32(sign * _BATCH / 1.5) / inverses[c]


@leaf
def _add_batch(
    scores: np.ndarray,
    bases: np.ndarray,
    gains: np.ndarray,
    spans: np.ndarray,
    size: int,
    cells: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums` is buckets by candidates."""
    centres, inverses, width = spans[0], spans[1], _padded(size)
    for k in range(min(_BATCH, len(gains))):
        line, base, target = scores[k], bases[k], cells[k]
        for c in range(width):
            target[c] = np.int32(grid_cell(line[c] - base, centres[c], inverses[c], _BUCKETS) * np.int32(width) + c)
    for k in range(min(_BATCH, len(gains))):
        target, gain = cells[k], gains[k]
        for c in range(size):
            sums[target[c]] += gain


@leaf
def _best_cuts(sums: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(out)):
        out[c] = sums[c]
    for bucket in range(1, _BUCKETS - 1):
        line = sums[bucket * len(out) :]
        for c in range(len(out)):
            sums[c] += line[c]
            out[c] = sums[c] if sums[c] > out[c] else out[c]


@kernel
def _padded(size: int) -> int:
    """So that vector loops have no remainder."""
    return (size + _VECTOR - 1) // _VECTOR * _VECTOR


@kernel
def screen(
    sketch: np.ndarray, rows: np.ndarray, gains: np.ndarray, fixed: int, sign: float, columns: np.ndarray
) -> np.ndarray:
    """The best cut's gain for the score sign * (D(c) - D(fixed)) of each column c. They ascend, and -1 is not fixed."""
    values, base_bits = np.empty(_padded(len(columns)), np.float32), np.zeros(len(rows), np.uint32)
    for i in range(len(rows) if fixed >= 0 else 0):
        base_bits[i] = np.uint32(sketch[rows[i], fixed]) << np.uint32(16)
    bits, cells = np.zeros((_BATCH, _BLOCK), np.uint32), np.empty((_BATCH, _BLOCK), np.uint32)
    scores, bases = bits.view(np.float32), base_bits.view(np.float32)
    spans, sums = np.empty((2, _BLOCK), np.float32), np.empty(_BLOCK * _BUCKETS, np.float32)
    probes, probe_bases = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.float32)
    for k in range(_BATCH):
        probes[k], probe_bases[k] = rows[k * len(rows) // _BATCH], bases[k * len(rows) // _BATCH]
    for start in range(0, len(columns), _BLOCK):
        block = columns[start : start + _BLOCK]
        width = _padded(len(block))
        _unpack(sketch, probes, block, bits)
        _place_buckets(scores, probe_bases, sign, spans[0, :width], spans[1, :width])
        sums[: _BUCKETS * width] = 0
        for i in range(0, len(rows), _BATCH):
            _unpack(sketch, rows[i:], block, bits)
            _add_batch(scores, bases[i:], gains[i:], spans, len(block), cells, sums)
        _best_cuts(sums, values[start : start + width])
    return values[: len(columns)]
