"""Where every row is a centre, the product of two panels' rows gives the codes of both panels."""

import numpy as np

from dlmdist.scores.histogram import TILE
from dlmdist.search.greedy.kernels.products import transpose_tiles
from dlmdist.search.greedy.layout import CENTRES
from dlmdist.search.greedy.worker.scores import ManyCentreScores
from dlmdist.search.greedy.worker.state import GreedyWorker


def code_both_ways(worker: GreedyWorker, panel: int, others: range, targets: dict[int, np.ndarray] | None) -> None:
    """Code a panel and each of some others on each other's rows, into `targets` or else the score matrix."""
    centres, matrix, products = worker.scores[CENTRES], worker.matrices[CENTRES], worker.rows.products
    assert isinstance(centres, ManyCentreScores) and products is not None
    rows, size = worker.rows.all, centres.layout.panel_scores

    def rows_of(panel: int) -> slice:
        return slice(panel * size, min((panel + 1) * size, len(rows)))

    def encode(panel: int, other: int, sheets: np.ndarray) -> None:
        binned = centres.binned(centres.panel(panel), centres.maps(panel))
        codes = worker.scratch.codes[: len(binned.rows) * sheets.shape[1]].reshape(-1, sheets.shape[1], TILE)
        products.encode(sheets, binned, products.tile_terms(binned), rows[rows_of(other)], codes)
        if targets is None:
            matrix.write(panel, other, codes)
        else:
            targets[panel][:, rows_of(other)] = codes

    ids = centres.panel(panel)
    own = products.rows[ids if ids[-1] == ids[-2] else rows_of(panel)]  # with a view, NumPy halves a diagonal block
    if not hasattr(worker.scratch, "floats"):
        worker.scratch.floats, worker.scratch.codes = np.empty((2, size**2), np.float32), np.empty(size**2, np.uint8)
    product = worker.scratch.floats[0, : size * len(own)].reshape(size, -1)
    transposed = worker.scratch.floats[1, : size * len(rows[rows_of(panel)])].reshape(size // TILE, -1, TILE)
    for other in others:
        if matrix.has(panel, other) and matrix.has(other, panel):
            continue
        theirs = products.rows[rows_of(other)]
        encode(panel, other, np.matmul(theirs, own.T, out=product[: len(theirs)])[None])
        if other != panel:
            transpose_tiles(product, transposed)
            encode(other, panel, transposed)
