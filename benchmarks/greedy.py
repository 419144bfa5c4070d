"""The exact greedy search against its floors, on all cores, after compilation.

python benchmarks/greedy.py [--rows N] [magic] [fashion] [command] [growth] [pairs] [markers] [wide]

Each fit runs in a process of its own, so that its peak memory is its own. `--rows` caps the rows, for a quick try.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from common import generated, header, load, row, timed
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from dlmdist import DecisionListMachine
from dlmdist import load as load_model
from dlmdist.search.greedy import tuning

PENALTY = 4
EXACT = {"kinds": ("ball", "hole"), "search": "greedy", "candidates": "all", "scale": "none", "penalty": PENALTY}
MARKER_KINDS = {"thresholds": ("threshold",), "all kinds": "auto"}
CORES = len(os.sched_getaffinity(0))


def peak_bytes():
    """The figure of `getrusage` would start from the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _fit(X, y, settings, repeats):
    machine = DecisionListMachine(**EXACT | settings)
    warm_rows = 2100 if "ball" in machine.kinds else 100  # enough to take the same kernels
    DecisionListMachine(**EXACT | settings | {"max_rules": 2}).fit(X[:warm_rows], y[:warm_rows])
    seconds, model = timed(lambda: machine.fit(X, y), repeats)
    return seconds, model, peak_bytes()


def fit(X, y, repeats=1, **settings):
    """Seconds, the model, and peak bytes."""
    return in_new_process(_fit, X, y, settings, repeats)


def sorted_rows(X):
    """Each centre's rows by distance. The top bit marks a row that is as far as the one before."""
    order = np.empty((len(X), len(X)), np.uint32)

    def sort(start):
        distances = cdist(X[start : start + 64], X, "sqeuclidean")
        ranked = distances.argsort(axis=1)
        order[start : start + 64] = ranked
        order[start : start + 64, 1:][np.diff(np.take_along_axis(distances, ranked, axis=1)) == 0] |= 1 << 31

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(sort, range(0, len(X), 64)))
    return order


@numba.njit(parallel=True)
def sweep(order, centres, own_worth, y):
    """For each centre, the usefulness and the extent of its best ball and hole. Covered rows are worth 0."""
    best = np.zeros((len(centres), 2, 2), np.int64)
    for i in numba.prange(len(centres)):
        line, size = order[centres[i]], order.shape[1]
        for side in range(2):
            worth, total, before_ties, top, extent = own_worth[y[centres[i]] ^ side], 0, 0, 0, 0
            for step in range(size):
                at = size - 1 - step if side else step
                if step and not line[at + side] >> 31:
                    before_ties = total
                value = worth[line[at] & 0x7FFFFFFF]
                if (before_ties > top) & (value < 0):
                    top, extent = before_ties, at
                total += value
            best[i, side, 0], best[i, side, 1] = top, extent
    return best


def sort_and_sweep(X, y, rules):
    """The baseline. Returns each rule's usefulness."""
    order, left, found = sorted_rows(X), np.ones(len(y), bool), []
    while len(found) < rules and len(set(y[left])) > 1:
        worth = (np.where(y == np.arange(2)[:, None], 1, -PENALTY) * left).astype(np.int8)
        centres = np.flatnonzero(left)
        best = sweep(order, centres, worth, y)
        side, i = divmod(best[:, :, 0].T.argmax(), len(centres))
        if best[i, side, 0] <= 0:
            break
        found.append(int(best[i, side, 0]))
        distances = cdist(X[centres[i], None], X, "sqeuclidean")[0]
        limit = distances[order[centres[i], best[i, side, 1]] & 0x7FFFFFFF]
        left &= ~(distances > limit if side else distances < limit)
    return found


def magic(rows):
    X, y = (part[:rows] for part in load("magic")[:2])
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])  # a fit would take one row of each set of copies
    X, y = X[distinct], y[distinct]
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y == "h").astype(np.int64)
    sort_and_sweep(X[:100], y[:100], 2)
    baseline, expected = timed(lambda: sort_and_sweep(X, y, 100))
    seconds, model, peak = fit(X, y, repeats=3, max_rules=100, select="none")
    assert [rule.right - PENALTY * rule.wrong for rule in model.rules_] == expected[: len(model.rules_)]
    floor = f"sort once, then sweep: {baseline:.1f} s"
    show(f"MAGIC, {len(y):,} x 10, 100 rules", seconds, peak, floor, f"{baseline / seconds:.1f} times as fast")


def all_products(X):
    X, out = X.astype(np.float32), np.empty((2048, len(X)), np.float32)
    for start in range(0, len(X), 2048):
        np.matmul(X[start : start + 2048], X.T, out=out[: len(X) - start])


def fashion(rows):
    X, y, X_test, y_test = load("fashion_tops")
    X, y = X[:rows], y[:rows]
    floor = timed(lambda: all_products(X), repeats=2)[0]
    seconds, model, peak = fit(X, y, repeats=2, max_rules=200)
    result = f"{seconds / floor:.2f} times the time; {quality(model, X_test, y_test)}"
    show(
        f"Fashion-tops, {len(y):,} x 784, 200 rules", seconds, peak, f"NumPy's float32 products: {floor:.1f} s", result
    )


def command(rows):
    X, y, X_test, y_test = load("fashion_tops")
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X[:rows]).add_prefix("p").assign(label=y[:rows]).to_parquet(f"{folder}/tops.parquet")
        flags = "--kinds ball,hole --search greedy --candidates all --scale none --max-rules 200 --workers 2 --json"
        train = [sys.executable, "-m", "dlmdist", "train", "tops.parquet", "--label", "label", "-o", "model.json"]
        for penalty, note in ((PENALTY, "a new store"), (2, "penalty 2 on that store")):
            words = [*train, *flags.split(), "--workdir", "work", "--penalty", str(penalty)]
            seconds, done = timed(
                lambda words=words: subprocess.run(words, cwd=folder, check=True, capture_output=True)
            )
            model = load_model(f"{folder}/model.json")
            assert len(json.loads(done.stdout)["rules"]) == len(model.rules_)
            test = pd.DataFrame(X_test).add_prefix("p")
            show(f"`dlmdist train --workers 2 --workdir`, {note}", seconds, None, "", quality(model, test, y_test))


def growth(rows):
    X, y = generated(min(rows, 200_000), 16)
    half, _, peak = fit(X[: len(y) // 2], y[: len(y) // 2], max_rules=100)
    show(f"generated, {len(y) // 2:,} x 16, 100 rules", half, peak, "", "")
    seconds, _, peak = fit(X, y, max_rules=100)
    show(
        f"generated, {len(y):,} x 16, 100 rules", seconds, peak, "half the rows", f"{seconds / half:.2f} times the time"
    )


def pairs(rows):
    X, y = (part[: min(rows, 2000)] for part in load("magic")[:2])
    seconds, _, peak = fit((X - X.mean(axis=0)) / X.std(axis=0), y, kinds=("halfspace",), max_rules=100)
    show(f"all half-spaces on {len(y):,} rows of MAGIC, 100 rules", seconds, peak, "", "")


def marker_table(rows, columns, density):
    """Present or absent markers in uint8. The label is the first, or both of the next two, with 5% flipped."""
    random, X = np.random.default_rng(0), np.empty((rows, columns), np.uint8)
    for values in X:
        values[:] = random.random(columns, dtype=np.float32) < density
    X[:, :3] = random.random((rows, 3)) < 0.3
    return X, (X[:, 0] | X[:, 1] & X[:, 2]) ^ (random.random(rows) < 0.05)


def _fit_markers(shape, density, sparse, kinds):
    """Seconds, the rules, and the peak bytes before and after the fit."""
    X, y = marker_table(*shape, density)
    X = csr_array(X) if sparse else X
    machine = DecisionListMachine(search="greedy", kinds=kinds, max_rules=10)
    machine.fit(X[:, : tuning.TABLE_CELLS // len(y) + 1], y)  # enough to take the same kernels
    before = peak_bytes()
    seconds, model = timed(lambda: machine.fit(X, y))
    return seconds, [(rule.right, rule.wrong) for rule in model.rules_], before, peak_bytes()


def markers(rows):
    shape = min(rows, 600), 300_000
    for name, kinds in MARKER_KINDS.items():
        dense, expected, *_ = in_new_process(_fit_markers, shape, 0.05, False, kinds)
        seconds, rules, _, peak = in_new_process(_fit_markers, shape, 0.05, True, kinds)
        assert rules == expected
        work = f"{shape[0]} x 300,000 sparse markers, 5% present, {name}"
        show(work, seconds, peak, f"the same data dense: {dense:.1f} s", f"{seconds / dense:.2f} times the time")


def wide(rows):
    shape = min(rows, 200), 1_000_000
    for name, kinds in MARKER_KINDS.items():
        seconds, _, before, peak = in_new_process(_fit_markers, shape, 0.3, False, kinds)
        size, work = shape[0] * shape[1], f"{shape[0]} x 1,000,000 uint8, {name}"
        show(work, seconds, peak, f"the input: {size / 1e9:.1f} GB", f"adds {(peak - before) / size:.1f} times that")


def quality(model, X, y):
    return (
        f"{len(model.rules_)} rules, test error {1 - model.score(X, y):.1%}, certificate {model.certificate_.risk:.1%}"
    )


def show(work, seconds, peak, floor, result):
    row(work, f"{seconds:.2f}", "" if peak is None else f"{peak / 1e9:.1f}", floor, result)


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (magic, fashion, command, growth, pairs, markers, wide)}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(benchmarks)}")
    parser.add_argument("--rows", type=int, default=sys.maxsize)
    arguments = parser.parse_args()
    header("work", "seconds", "peak GB", "compared with", "result")
    for name in arguments.names or benchmarks:
        benchmarks[name](arguments.rows)
