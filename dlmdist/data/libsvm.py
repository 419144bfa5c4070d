"""LIBSVM files, whose width and first index are known only after every row has been seen."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlmdist.data.files import File
from dlmdist.data.schema import Schema
from dlmdist.data.source import PART_BYTES, Kind, Piece, Request, Source

MAX_COLUMNS = 10_000_000
_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ROW = re.compile(rb"(?m)^[ \t]*%b(?:[ \t]+qid:\d+)?[ \t]+\d+:%b(?:\s|$)" % (_NUMBER, _NUMBER))
_LABEL_ONLY = re.compile(rb"\s*(%b)?\s*(#.*)?" % _NUMBER)


def is_libsvm(head: bytes) -> bool:
    first = next((line for line in head.splitlines() if not _LABEL_ONLY.fullmatch(line)), b"")
    return bool(_ROW.match(first)) and all(b":" in cell for cell in first.partition(b"#")[0].split()[1:-1])


@dataclass(frozen=True)
class _Range:
    file: File
    start: int
    stop: int


def _parse(data: bytes, origin: str) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(data.removeprefix(b"\xef\xbb\xbf")), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{origin} is not a valid LIBSVM file: {error}") from None
    return matrix, labels


def _read(request: Request | None, rows: _Range, first: int, width: int) -> Any:
    """The features, and then the label as one more column."""
    from scipy.sparse import csr_array, hstack

    with rows.file.open() as stream:
        stream.seek(rows.start) if stream.seekable() else stream.read(rows.start)
        matrix, labels = _parse(stream.read(rows.stop - rows.start), rows.file.name)
    matrix.resize(len(labels), first + width)
    return hstack([csr_array(matrix)[:, first:], csr_array(labels[:, None])], format="csr")


def from_libsvm(files: Sequence[File], schema: Schema | None) -> list[Source]:
    surveys: list[list[tuple[_Range, int, int]]] = []
    lowest, highest = 1, 0
    for file in files:
        surveys.append([])
        with file.open() as stream:
            start = 0
            while data := stream.read(PART_BYTES // 2) + stream.readline():
                matrix, labels = _parse(data, file.name)
                lowest, highest = matrix.indices.min(initial=lowest), matrix.indices.max(initial=highest)
                surveys[-1].append((_Range(file, start, start + len(data)), len(labels), matrix.nnz))
                start += len(data)
    first = int(lowest) if schema is None or schema.first_index is None else schema.first_index
    if lowest < first:
        raise ValueError("the LIBSVM file counts its columns from 0, but the training file counted them from 1")
    width = int(highest) + 1 - first if schema is None else schema.width
    if width > MAX_COLUMNS:
        raise ValueError(f"the LIBSVM file has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    kinds = np.full(width + 1, Kind.FLOAT64, dtype=np.int8)
    return [
        Source(
            None,
            kinds,
            [Piece(_read, (rows, first, width), count) for rows, count, _ in survey],
            lambda columns: [],
            sum(3 * stored // 2 for *_, stored in survey),
            file.name,
            in_memory=file.data is not None,
            is_matrix=True,
            first_index=first,
        )
        for file, survey in zip(files, surveys, strict=True)
    ]
