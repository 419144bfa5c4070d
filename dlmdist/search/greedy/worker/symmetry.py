"""Where every row is a centre, the product of two panels' rows gives the codes of both panels."""

import numpy as np

from dlmdist.scores.histogram import TILE
from dlmdist.search.greedy.kernels.products import binned_centres, code_by_centres, code_by_rows
from dlmdist.search.greedy.layout import CENTRES
from dlmdist.search.greedy.worker.partition import GreedyWorker


def has_products(worker: GreedyWorker) -> bool:
    return worker.scores[CENTRES].product_rows is not None


def code_both_ways(worker: GreedyWorker, panel: int, other: int, targets: dict[int, np.ndarray] | None) -> None:
    """Code two panels on each other's rows, into `targets` or else the score matrix."""
    centres, matrix = worker.scores[CENTRES], worker.matrices[CENTRES]
    if matrix.has(panel, other) and matrix.has(other, panel):
        return
    data, ids, size = centres.product_rows, centres.panel(panel), centres.layout.panel_scores
    spans = {each: slice(each * size, (each + 1) * size) for each in (panel, other)}
    own = data.centred[ids if ids[-1] == ids[-2] else spans[panel]]  # with a view, NumPy halves a diagonal block
    products = data.centred[spans[other]] @ own.T
    for coded, on, code in [(panel, other, code_by_rows), (other, panel, code_by_centres)][: 1 + (panel != other)]:
        binned = binned_centres(data, centres.anchors[centres.panel(coded)], centres.maps(coded), centres.layout.bins)
        rows = worker.rows.all[spans[on]]
        if targets is None:
            chunk = np.empty((len(binned.terms), len(rows), TILE), np.uint8)
            code(data, products, binned, rows, chunk, 0)
            matrix.write(coded, on, chunk)
        else:
            code(data, products, binned, rows, targets[coded], spans[on].start)
