"""The sums over columns behind the distances between sparse rows."""

from typing import Any

import numpy as np

from dlmdist.scores.compiled import kernel
from dlmdist.scores.sums import PRODUCTS, SQUARES, term

_EXACT_BELOW = 2.0**52
_BY_COLUMN_ANCHORS = 16
"""From this many anchors, exact sums are quicker by columns than by merging each pair of rows."""
_SUM_CELLS, _FEWEST_ANCHORS = 1 << 15, 8
"""About this many sums, of at least this many anchors, are advanced together, so that they stay in the cache."""
_DENSE_SHARE = 5
"""A column with a value in more than one of this many rows is quicker to add as a dense one."""

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The starts, the indices and the values of a CSR or CSC matrix."""


def sparse_sums(form: int, anchors: Any, rows: Any, rough: bool) -> np.ndarray:
    """Return the sums between two CSR matrices, as anchors by rows. Unless `rough`, they equal the dense ones."""
    out = np.zeros((anchors.shape[0], rows.shape[0]))
    pays = len(out) * rows.nnz > rows.shape[1]  # for an index with an entry for every column
    if rough or (pays and _overlaps_are_exact(form, anchors.data, rows.data)):
        _add_overlaps(form, _parts(anchors.tocsc()), _parts(rows.tocsc()), out)
    elif pays and len(out) >= _BY_COLUMN_ANCHORS and not np.isnan(anchors.data.sum() + rows.data.sum()):
        step, columns = max(_FEWEST_ANCHORS, _SUM_CELLS // rows.shape[0]), _parts(rows.tocsc())
        for start in range(0, len(out), step):
            part = slice(start, start + step)
            _add_columns(form == SQUARES, _parts(anchors[part].tocsc()), columns, out[part])
    else:
        _merge_rows(form, _parts(anchors), _parts(rows), out)
    return out


def _parts(matrix: Any) -> Compressed:
    return matrix.indptr, matrix.indices, matrix.data


def _overlaps_are_exact(form: int, *values: np.ndarray) -> bool:
    """Nothing is lost to cancellation in products, or in counts and other whole numbers."""
    return form == PRODUCTS or 2 * sum(_whole_total(form, each) for each in values) < _EXACT_BELOW


@kernel
def _whole_total(form: int, values: np.ndarray) -> float:
    """Return the sum of the values' terms against zeros, or infinity if one of them is not a whole number."""
    total = 0.0
    for value in values:
        if value != np.rint(value):
            return np.inf
        total += value * value if form == SQUARES else abs(value)
    return total


@kernel
def _add_overlaps(form: int, anchors: Compressed, rows: Compressed, out: np.ndarray) -> None:
    """Add each side's sum against zeros, corrected in the few columns that both sides have. The matrices are CSC.

    The order of addition is fixed, so a result does not depend on the other rows. But the sums may cancel.
    """
    (anchor_starts, anchor_ids, anchor_values), (starts, row_ids, values) = anchors, rows
    anchor_totals, row_totals, alone = np.zeros(len(out)), np.zeros(out.shape[1]), np.empty(out.shape[1])
    for j in range(len(starts) - 1):
        ids, column = row_ids[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]]
        for i in range(len(ids)):
            alone[i] = term(form, column[i], 0.0)
            row_totals[np.uint64(ids[i])] += alone[i]
        for k in range(anchor_starts[j], anchor_starts[j + 1]):
            sums, own, own_alone = out[anchor_ids[k]], anchor_values[k], term(form, 0.0, anchor_values[k])
            anchor_totals[anchor_ids[k]] += own_alone
            for i in range(len(ids)):
                sums[np.uint64(ids[i])] += term(form, column[i], own) - alone[i] - own_alone
    for a in range(len(out)):
        for r in range(len(row_totals)):
            out[a, r] = out[a, r] + row_totals[r] + anchor_totals[a]


@kernel
def _add_columns(squared: bool, anchors: Compressed, rows: Compressed, out: np.ndarray) -> None:
    """Add the columns of two CSC matrices in order. Where an anchor has a zero, only rows with a value get a term."""
    (anchor_starts, anchor_ids, anchor_values), (starts, row_ids, values) = anchors, rows
    dense, terms = np.zeros(out.shape[1]), np.empty(out.shape[1])
    for j in range(len(starts) - 1):
        ids, column, k = row_ids[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]], anchor_starts[j]
        for i in range(len(ids)):
            dense[np.uint64(ids[i])] = column[i]
            terms[i] = column[i] * column[i] if squared else abs(column[i])
        for a in range(len(out) if len(ids) or k < anchor_starts[j + 1] else 0):
            has_value, sums = k < anchor_starts[j + 1] and anchor_ids[k] == a, out[a]
            own, k = anchor_values[k] if has_value else 0.0, k + has_value
            if has_value or _DENSE_SHARE * len(ids) > len(dense):
                for r in range(len(dense)):
                    gap = dense[r] - own
                    sums[r] += gap * gap if squared else abs(gap)
            else:
                for i in range(len(ids)):
                    sums[np.uint64(ids[i])] += terms[i]
        for i in range(len(ids)):
            dense[np.uint64(ids[i])] = 0


@kernel
def _merge_rows(form: int, anchors: Compressed, rows: Compressed, out: np.ndarray) -> None:
    """Walk through each pair of CSR rows together. Columns where both are zero would add nothing."""
    (anchor_starts, anchor_columns, anchor_values), (starts, columns, values) = anchors, rows
    for r in range(len(starts) - 1):
        for a in range(len(anchor_starts) - 1):
            i, i_end, k, k_end = starts[r], starts[r + 1], anchor_starts[a], anchor_starts[a + 1]
            total = 0.0
            while i < i_end and k < k_end:
                in_row, in_anchor = columns[i] <= anchor_columns[k], anchor_columns[k] <= columns[i]
                total += term(form, values[i] if in_row else 0.0, anchor_values[k] if in_anchor else 0.0)
                i += in_row
                k += in_anchor
            for rest in range(i, i_end):
                total += term(form, values[rest], 0.0)
            for rest in range(k, k_end):
                total += term(form, 0.0, anchor_values[rest])
            out[a, r] = total
