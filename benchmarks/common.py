"""Data, timing and table printing for the benchmarks."""

import argparse
import os
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("DLMDIST_DATA", Path(__file__).parents[2] / "shared" / "data"))
CACHE = Path(os.environ.get("DLMDIST_BENCHMARK_CACHE", Path.home() / ".cache" / "dlmdist-benchmarks"))
"""Holds generated Parquet files and the slow peers' results between runs."""


def split(name):
    """Training and test frames: the set's own, or else a seeded permutation cut at 80%."""
    if (DATA / "large" / f"{name}_train.parquet").exists():
        return tuple(pd.read_parquet(DATA / "large" / f"{name}_{part}.parquet") for part in ("train", "test"))
    folder = "mid" if (DATA / "mid" / f"{name}.parquet").exists() else "large"
    frame = pd.read_parquet(DATA / folder / f"{name}.parquet")
    order = np.random.default_rng(0).permutation(len(frame))
    cut = int(0.8 * len(frame))
    return frame.iloc[order[:cut]], frame.iloc[order[cut:]]


def load(name):
    """X, y, X_test and y_test. Numeric sets come as arrays, Reuters as sparse matrices, and the others as frames."""
    if name == "fashion_tops":
        X, y, X_test, y_test = load("fashion_mnist")
        return X, np.isin(y, (0, 2, 4, 6)), X_test, np.isin(y_test, (0, 2, 4, 6))
    if name == "reuters":
        from sklearn.datasets import load_svmlight_files

        return tuple(load_svmlight_files([DATA / "large" / f"reuters_{part}.libsvm.bz2" for part in ("train", "test")]))
    parts = []
    for frame in split(name):
        features = frame.drop(columns="label")
        numeric = all(dtype.kind in "iuf" for dtype in features.dtypes)
        parts += [np.ascontiguousarray(features.to_numpy()) if numeric else features, frame["label"].to_numpy()]
    return tuple(parts)


def first_rows(data, share):
    """The data of `load` with only this share of its training rows, but at least 200."""
    X, y, *test = data
    rows = max(200, round(share * len(y)))
    return X[:rows], y[:rows], *test


def generated(rows, columns=32, seed=0):
    """24 normal centres plus unit noise. The label is the parity of the centre's number, with 5% flipped."""
    centres = np.random.default_rng(12345).standard_normal((24, columns), dtype=np.float32)
    random = np.random.default_rng(seed)
    chosen = random.integers(24, size=rows)
    X = random.standard_normal((rows, columns), dtype=np.float32)
    X += centres[chosen]
    return X, ((chosen % 2) ^ (random.random(rows) < 0.05)).astype(np.int8)


def documents(rows):
    """About 40 of 20,000 words each, with frequencies that fall off as in text."""
    from scipy import sparse

    random = np.random.default_rng(1)
    words = (20_000 ** random.random((rows, 40))).astype(np.int32) - 1
    X = sparse.csr_matrix((np.ones(words.size), (np.arange(rows).repeat(40), words.ravel())), (rows, 20_000))
    return X, (X[:, 1:20:2].sum(axis=1).A1 > X[:, 2:21:2].sum(axis=1).A1 + 1).astype(int)


def markers(rows, columns, seed=0):
    """Bytes of which 30% are 1 and the others 0. The label is (A and B) or C, for the first, middle and last column."""
    X = np.random.default_rng(seed).integers(256, size=(rows, columns), dtype=np.uint8)
    np.less(X, 77, out=X.view(bool))
    return X, (X[:, 0] & X[:, columns // 2]) | X[:, -1]


def timed(function, repeats=1):
    """The shortest time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


class Timing(NamedTuple):
    seconds: float
    cpu: float
    result: object


def once_compiled(function, *arguments, **keywords):
    """The clock's and the CPU's time for a call that compiled nothing. One that did is repeated."""
    from numba.core import event

    with event.install_recorder("numba:compile") as compiled:
        cpu = time.process_time()
        seconds, result = timed(lambda: function(*arguments, **keywords))
        cpu = time.process_time() - cpu
    return once_compiled(function, *arguments, **keywords) if compiled.buffer else Timing(seconds, cpu, result)


def warm_up():
    """Imports what a default fit needs, and loads its usual kernels."""
    from dlmdist import DecisionListMachine

    X, y = generated(1200, 6)
    for table in (X, pd.DataFrame(X).add_prefix("x").assign(site=np.where(X[:, 0] > 0, "north", "south"))):
        DecisionListMachine(max_rules=3).fit(table, y).predict(table)


def error_rate(model, X, y):
    return float((model.predict(X) != y).mean())


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def at_most(value, target, form=".2f"):
    """A table's cell: the figure, with its target beside it."""
    return f"{value:{form}} (target {target:{form}} or less{'' if value <= target else ': MISSED'})"


def at_least(value, target, form=".2f"):
    return f"{value:{form}} (target {target:{form}} or more{'' if value >= target else ': MISSED'})"


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def section_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the inputs, for a quick try of the script")
    return parser


def run_sections(parser, usual, on_request=()):
    """Calls the sections that the command line names, or else the usual ones, with the parsed options."""
    sections = {section.__name__: section for section in (*usual, *on_request)}
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"{unknown.pop()} is not one of {', '.join(sections)}")
    warnings.simplefilter("ignore", UserWarning)  # the reader's notes would break up the tables
    warm_up()
    for name in options.sections or [section.__name__ for section in usual]:
        print(f"### {name}\n", flush=True)
        seconds = timed(lambda name=name: sections[name](options))[0]
        print(f"\nThis section took {seconds:.0f} s.\n", flush=True)
