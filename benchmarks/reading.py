"""Reading files into blocks: against Arrow, as a compressed file grows, and from many small files.

    python benchmarks/reading.py [--scale 0.05] [--folder DIR] [--earlier CHECKOUT]

The targets, at scale 1:

- The first CSV file, of 1 GB, is read in at most 1.2 times the time of `pyarrow.csv.read_csv`.
- A compressed LIBSVM file ten times as large takes at most 11 times as long.
- Training on 5,000 small files takes under half of the time of version 0.1.0, of which `--earlier` names a checkout.
"""

import argparse
import gzip
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from common import generated, header, row, timed
from sklearn.datasets import dump_svmlight_file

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


def count_rows(path):
    return sum(Dataset(open_table(path, "label"), Runner(), passes=False).stream(len))


def compare(name, path, arrow, repeats):
    ours = measure(lambda: count_rows(path), repeats)
    theirs = measure(lambda: len(arrow(path)), repeats)
    assert ours[2] == theirs[2]
    ratios = (f"{ours[kind] / theirs[kind]:.2f}" for kind in (0, 1))
    row(name, f"{ours[2]:,}", f"{path.stat().st_size / 1e6:,.0f}", f"{ours[0]:.2f}", f"{theirs[0]:.2f}", *ratios)


def compressed_libsvm(path, scale):
    """At scale 1, the smaller file has 50 MB of text, which is two chunks."""
    text = io.BytesIO()
    dump_svmlight_file(*generated(int(70_000 * scale)), text, zero_based=False)
    member, times = gzip.compress(text.getvalue(), 1), []
    header("compressed LIBSVM, rows", "s", "ratio, at most 11", "ratio of CPU time")
    for copies in (1, 10):
        path.write_bytes(member * copies)
        times.append(measure(lambda: count_rows(path), 1))
        wall, _, rows = times[-1]
        row(f"{rows:,}", f"{wall:.2f}", *(f"{times[-1][kind] / times[0][kind]:.1f}" for kind in (0, 1)))


def small_files(folder, scale, earlier):
    """Files of 200 rows. The whole `dlmdist train` command is timed, after one run that fills the compile cache."""
    count, files = int(5000 * scale), folder / "files"
    files.mkdir()
    table = labelled(*generated(200 * count, 8))
    for number in range(count):
        pyarrow.csv.write_csv(table.slice(200 * number, 200), files / f"{number:04}.csv")
    pyarrow.csv.write_csv(table, folder / "whole.csv")

    def train(checkout, data):
        command = [sys.executable, "-m", "dlmdist", "train", data, "--label", "label", "-o", "model.json"]
        environment, before = os.environ | {"PYTHONPATH": str(Path(checkout).resolve())}, os.times()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        after = os.times()
        return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])

    header("version", f"{count:,} files, s", "their CPU time, s", "the same rows in one file, s")
    times = []
    for checkout in filter(None, (Path(__file__).parents[1], earlier)):
        one_file = min(train(checkout, "whole.csv") for _ in range(2))
        times.append(train(checkout, "files"))
        row("earlier" if checkout == earlier else "this", *(f"{time:.1f}" for time in (*times[-1], one_file[0])))
    if earlier:
        row("ratio, under 0.5", *(f"{ours / theirs:.2f}" for ours, theirs in zip(*times, strict=True)), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", help="where to write the files")
    parser.add_argument("--earlier", help="a checkout of an earlier version")
    options = parser.parse_args()
    header("file", "rows", "MB", "dlmdist, s", "pyarrow, s", "ratio", "ratio of CPU time")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder) / "table"
        for name, make, write, arrow in cases(options.scale):
            write(make(), path)
            compare(name, path, arrow, options.repeats)
        print()
        compressed_libsvm(path, options.scale)
        print()
        small_files(Path(folder), options.scale, options.earlier)


if __name__ == "__main__":
    main()
