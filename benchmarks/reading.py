"""Reading files into blocks, against Arrow reading the same files into its own columns.

    python benchmarks/reading.py [--scale 0.05] [--folder DIR]

At scale 1 the first CSV file has 1 GB, and the target is at most 1.5 times `pyarrow.csv.read_csv`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from common import generated, header, row, timed

from dlmdist.data.opening import open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner


def labelled(X, y):
    columns = np.ascontiguousarray(X.T)
    return pa.table({f"x{position}": column for position, column in enumerate(columns)} | {"label": y})


def with_text(rows):
    random = np.random.default_rng(0)
    words = pa.array(["private", "self employed", "state", "never worked", "unknown"])
    table = labelled(*generated(rows, 8))
    for position in range(8):
        table = table.append_column(f"word{position}", words.take(random.integers(len(words), size=rows)))
        table = table.append_column(f"count{position}", pa.array(random.integers(100, size=rows)))
    return table


def pixels(rows):
    random = np.random.default_rng(0)
    return labelled(random.integers(256, size=(rows, 784), dtype=np.uint8), random.integers(10, size=rows))


def cases(scale):
    csv, parquet = (pyarrow.csv.write_csv, pyarrow.csv.read_csv), (pq.write_table, pq.read_table)
    yield "CSV, numbers", lambda: labelled(*generated(int(2_900_000 * scale))), *csv
    yield "CSV, numbers and text", lambda: with_text(int(2_500_000 * scale)), *csv
    yield "Parquet, float32", lambda: labelled(*generated(int(2_000_000 * scale))), *parquet
    yield "Parquet, uint8", lambda: pixels(int(60_000 * scale)), *parquet
    yield "Parquet, wide", lambda: labelled(*generated(500, int(100_000 * scale))), *parquet


def measure(function, repeats):
    """The best wall time, and the mean CPU time, which a busy machine disturbs less."""
    start = time.process_time()
    wall, rows = timed(function, repeats)
    return wall, (time.process_time() - start) / repeats, rows


def compare(name, path, arrow, repeats):
    ours = measure(lambda: sum(Dataset(open_table(path, "label"), Runner(), passes=False).stream(len)), repeats)
    theirs = measure(lambda: len(arrow(path)), repeats)
    assert ours[2] == theirs[2]
    ratios = (f"{ours[kind] / theirs[kind]:.2f}" for kind in (0, 1))
    row(name, f"{ours[2]:,}", f"{path.stat().st_size / 1e6:,.0f}", f"{ours[0]:.2f}", f"{theirs[0]:.2f}", *ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", help="where to write the files")
    options = parser.parse_args()
    header("file", "rows", "MB", "dlmdist, s", "pyarrow, s", "ratio", "ratio of CPU time")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder) / "table"
        for name, make, write, arrow in cases(options.scale):
            write(make(), path)
            compare(name, path, arrow, options.repeats)


if __name__ == "__main__":
    main()
