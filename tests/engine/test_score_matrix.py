"""The score matrix keeps what was computed, and computes again what it lost."""

import pickle

import numpy as np
import pytest

from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.workdir import Workdir

SHAPE, CHUNKS = (5, 25, 7), (2, 10, 7)


def codes(tiles, rows):
    return np.random.default_rng(rows).integers(255, size=(tiles, rows, 7), dtype=np.uint8)


@pytest.mark.parametrize(
    ("panel", "block", "rows", "shape"),
    [(0, 0, None, (2, 10)), (2, 2, None, (1, 5)), (1, 1, 3, (2, 3)), (2, 2, 4, (1, 4)), (0, 1, 10, (2, 10))],
)
def test_a_chunk_round_trips_and_is_repaired(tmp_path, panel, block, rows, shape):
    expected = codes(*shape)
    matrix = ScoreMatrix.open(Workdir(tmp_path), "key", SHAPE, CHUNKS)
    for _ in range(2):
        assert matrix.read(panel, block, rows) is None
        assert matrix.chunk(panel, block, lambda: expected, rows) is expected
        found = pickle.loads(pickle.dumps(matrix)).chunk(panel, block, pytest.fail, rows)
        assert np.array_equal(found, expected)
        assert found.flags.c_contiguous
        assert matrix.has(panel, block)
        assert not matrix.has(panel, block + 1)
        [file] = tmp_path.rglob("c.*")
        file.write_bytes(file.read_bytes()[:-9])


def test_a_chunk_with_too_few_rows_is_missing(tmp_path):
    matrix = ScoreMatrix.open(Workdir(tmp_path), "key", SHAPE, CHUNKS)
    matrix.write(0, 0, codes(2, 3), 3)
    assert matrix.read(0, 0, 4) is None
    assert matrix.read(0, 0) is None
    assert matrix.chunk(0, 1, lambda: codes(2, 0), 0).shape == (2, 0, 7)


def test_without_a_work_folder_nothing_is_stored():
    matrix = ScoreMatrix.open(None, "key", SHAPE, CHUNKS)
    assert not matrix.stored
    assert np.array_equal(matrix.chunk(0, 0, lambda: codes(2, 10)), codes(2, 10))
    assert matrix.read(0, 0) is None
    with pytest.raises(ValueError, match="must be"):
        matrix.chunk(0, 0, lambda: codes(2, 9))
