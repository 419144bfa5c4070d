"""The greedy search's zarr stores: bucket codes from centres to rows, and exact distances where codes will not do."""

import numpy as np

from dlmdist.certificate.border_code import Codebook
from dlmdist.data.blocks import Block
from dlmdist.data.digest import DIGEST_MODULUS, digest_rows
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.greedy.layout import CHUNK_BYTES, Family
from dlmdist.engine.greedy.space import Lines, Order
from dlmdist.engine.runner import Progress
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.workdir import Workdir, fingerprint
from dlmdist.scores.greedy.buckets import TILE

_CODES_FORMAT = 1
"""Goes up whenever a distance could get another code."""
COLUMNS_PER_READ = 40
"""A product over this many columns takes about as long as reading its code."""


def row_blocks(family: Family, rows: int) -> list[slice]:
    return [slice(start, min(start + family.height, rows)) for start in range(0, rows, family.height)]


def open_codes(workdir: Workdir | None, key: str, family: Family, book: Codebook) -> ScoreMatrix | None:
    shape, chunks = (family.padded // TILE, book.sample, TILE), (family.side // TILE, family.height, TILE)
    matrix = ScoreMatrix.open(workdir, fingerprint(_CODES_FORMAT, key, book.pool, family.buckets), shape, chunks)
    return matrix if matrix.stored else None


def written(matrix: ScoreMatrix, workdir: Workdir) -> set[tuple[int, int]]:
    """The panel and the block of each chunk that has a file."""
    folder = f"{workdir.root}/{str(matrix.store.url).rpartition('/')[2]}"
    workdir.files.invalidate_cache(folder)
    names = [name.rpartition("/")[2].split(".") for name in workdir.files.ls(folder, detail=False)]
    return {(int(name[1]), int(name[2])) for name in names if name[0] == "c" and len(name) == 4 and name[3] == "0"}


def open_lines(workdir: Workdir, key: str, anchors: np.ndarray, rows: int) -> Lines:
    height = min(len(anchors), max(1, CHUNK_BYTES // (8 * rows)))
    store = workdir.store(
        fingerprint("lines", key, anchors, height), (len(anchors), rows), (height, rows), "float64", -np.inf
    )
    return Lines(store, anchors, height)


def table_digest(dataset: Dataset, classes: np.ndarray) -> int:
    return sum(dataset.map(_digest, classes)) % DIGEST_MODULUS


def _digest(block: Block, start: int, classes: np.ndarray) -> int:
    return digest_rows(block.features, block.class_indexes(classes), start)


def copy_matrix(
    dataset: Dataset, lines: Lines, order: Order, positions: np.ndarray, strip_bytes: int, progress: Progress
) -> None:
    """Stores a precomputed matrix by columns, since a table comes by rows. Each strip of columns takes one pass."""
    runner, rows = dataset.runner, positions[order.places]
    if lines.store.url is None:
        raise ValueError("the matrix fits neither in memory nor on the disk; give a workdir with room for a copy of it")
    intact = runner.stream(_is_intact, [(lines, chunk) for chunk in range(lines.chunks)])
    missing = [chunk for chunk, there in enumerate(intact) if not there]
    step = max(1, strip_bytes // (8 * len(rows) * lines.height))
    for start in range(0, len(missing), step):
        progress("storing the matrix by columns", start, len(missing))
        chunks = missing[start : start + step]
        columns = np.concatenate([rows[lines.anchors[lines.span(chunk)]] for chunk in chunks])
        runner.call(_write_strip, lines, chunks, dataset.hold_rows(rows, columns))


def _is_intact(lines: Lines, chunk: int) -> bool:
    return lines.store.read((lines.span(chunk),)) is not None


def _write_strip(lines: Lines, chunks: list[int], strip: Block) -> None:
    for place, chunk in enumerate(chunks):
        columns = strip.features[:, place * lines.height : (place + 1) * lines.height]
        lines.store.write((lines.span(chunk),), np.ascontiguousarray(columns.T, np.float64))
