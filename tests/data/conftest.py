import numpy as np
import pandas as pd
import pytest

from dlmdist.data import delimited, libsvm, parquet, source
from dlmdist.data.blocks import join
from dlmdist.engine.runner import Runner


def _call(read, *sources):
    return join(list(read(*sources)))


@pytest.fixture
def read():
    """All of a table's rows as one block, read as the workers read them."""

    def whole(table):
        blocks = Runner().map(_call, [(part.read, *part.sources) for part in table.parts])
        for part, block in zip(table.parts, blocks, strict=True):
            assert part.rows in (None, len(block))
            assert not isinstance(block.features, np.ndarray) or block.features.flags.c_contiguous
        assert len({block.features.dtype for block in blocks}) == 1
        return join(blocks)

    return whole


@pytest.fixture
def decoded(read):
    """A table's rows as lists, with categories as text and None for missing."""

    def rows(table):
        block = read(table)
        return [
            [
                None if np.isnan(value) else block.categories[value] if at in table.schema.categorical else value
                for at, value in enumerate(row)
            ]
            for row in block.features.tolist()
        ]

    return rows


@pytest.fixture
def write(tmp_path):
    def file(contents, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return str(path)

    return file


@pytest.fixture
def small_parts(monkeypatch):
    """Makes a few kilobytes count as a big input."""
    for module in (source, parquet, delimited, libsvm):
        monkeypatch.setattr(module, "PART_BYTES", 4000)
    monkeypatch.setattr("dlmdist.data.files._CARRIED_BYTES", 0)
    monkeypatch.setattr(parquet, "_PAGE_ROWS", 7)
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1000)
    monkeypatch.setattr(parquet, "_FEWEST_ROWS", 7)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 1000)
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(delimited, "_CHUNK_LINES", 1)


@pytest.fixture
def patients():
    random = np.random.default_rng(0)
    rows = 600
    return pd.DataFrame(
        {
            "weight": np.where(random.random(rows) < 0.1, np.nan, random.normal(0, 40, rows).round(2)),
            "visits": random.integers(0, 9, rows),
            "town": random.choice(np.array(["Köln", "New York", "a,b", None]), rows),
            "smoker": random.random(rows) < 0.5,
            "outcome": np.repeat(["sick", "well"], rows // 2),
        }
    )


@pytest.fixture
def patient_rows(patients):
    return [
        [None if pd.isna(weight) else weight, visits, None if pd.isna(town) else town, str(smoker)]
        for weight, visits, town, smoker, _ in patients.itertuples(index=False)
    ]
