"""LIBSVM files, whose width and first index are known only after every row has been seen."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack
lazy from sklearn.datasets import load_svmlight_file

from dlmdist.data.files import File
from dlmdist.data.schema import Schema
from dlmdist.data.source import PART_BYTES, Piece, Source, Storage

MAX_COLUMNS = 10_000_000
_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ROW = re.compile(rb"(?m)^[ \t]*%b(?:[ \t]+qid:\d+)?[ \t]+\d+:%b(?:\s|$)" % (_NUMBER, _NUMBER))
_LABEL_ONLY = re.compile(rb"\s*(%b)?\s*(#.*)?" % _NUMBER)


def is_libsvm(head: bytes) -> bool:
    first = next((line for line in head.splitlines() if not _LABEL_ONLY.fullmatch(line)), b"")
    return bool(_ROW.match(first)) and all(b":" in cell for cell in first.partition(b"#")[0].split()[1:-1])


def _chunks(file: File, start: int | None = None) -> Iterator[tuple[int, Any, np.ndarray]]:
    """The offset, features and labels of each chunk of lines, or only of the chunk at `start`."""
    with file.open() as stream:
        offset = stream.seek(start) if start else 0
        while start in (None, offset) and (data := stream.read(PART_BYTES // 2) + stream.readline()):
            try:
                matrix, labels = load_svmlight_file(io.BytesIO(data.removeprefix(b"\xef\xbb\xbf")), zero_based=True)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"it is not a valid LIBSVM file: {error}") from None
            yield offset, matrix, labels
            offset += len(data)


def _load(columns: Any, textual: Any, file: File, start: int | None, first: int, width: int) -> Iterator[Any]:
    """The features, and then the label as one more column."""
    for _, matrix, labels in _chunks(file, start):
        matrix.resize(len(labels), first + width)
        yield hstack([csr_array(matrix)[:, first:], csr_array(labels[:, None])], format="csr")


def from_libsvm(files: Sequence[File], schema: Schema) -> list[Source]:
    surveys = [
        [
            (start, len(labels), matrix.nnz, matrix.indices.min(initial=1), matrix.shape[1])
            for start, matrix, labels in _chunks(file)
        ]
        for file in files
    ]
    *_, lowest, ends = zip(*(chunk for survey in surveys for chunk in survey), strict=True)
    first = int(min(lowest)) if schema.first_index is None else schema.first_index
    if min(lowest) < first:
        raise ValueError("the LIBSVM file counts its columns from 0, but the training file counted them from 1")
    if (width := schema.width or max(ends) - first) > MAX_COLUMNS:
        raise ValueError(f"the LIBSVM file has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    sources, storage = [], np.full(width + 1, Storage.FLOAT64, dtype=np.int8)
    for file, survey in zip(files, surveys, strict=True):
        starts, rows, stored, *_ = zip(*survey, strict=True)
        # A compressed file is one piece, or each of its pieces would decompress all that comes before it.
        chunks = zip(starts, rows, strict=True) if file.is_seekable else [(None, sum(rows))]
        pieces = [Piece(_load, (file, start, first, width), count) for start, count in chunks]
        source = Source(None, storage, pieces, lambda _: [], 3 * sum(stored) // 2, file.name, file.data is not None)
        sources.append(replace(source, is_matrix=True, first_index=first))
    return sources
