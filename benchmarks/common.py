"""Data, timing and table printing for the benchmarks."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("DLMDIST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def split(name):
    """Training and test frames: the set's own, or else a seeded permutation cut at 80%."""
    if (DATA / "large" / f"{name}_train.parquet").exists():
        return tuple(pd.read_parquet(DATA / "large" / f"{name}_{part}.parquet") for part in ("train", "test"))
    frame = pd.read_parquet(DATA / "large" / f"{name}.parquet")
    order = np.random.default_rng(0).permutation(len(frame))
    cut = int(0.8 * len(frame))
    return frame.iloc[order[:cut]], frame.iloc[order[cut:]]


def load(name):
    """X, y, X_test and y_test. Numeric sets come as arrays, the others as frames."""
    if name == "fashion_tops":
        X, y, X_test, y_test = load("fashion_mnist")
        return X, np.isin(y, (0, 2, 4, 6)), X_test, np.isin(y_test, (0, 2, 4, 6))
    parts = []
    for frame in split(name):
        features = frame.drop(columns="label")
        numeric = all(dtype.kind in "iuf" for dtype in features.dtypes)
        parts += [np.ascontiguousarray(features.to_numpy()) if numeric else features, frame["label"].to_numpy()]
    return tuple(parts)


def generated(rows, columns=32, seed=0):
    """24 normal centres plus unit noise. The label is the parity of the centre's number, with 5% flipped."""
    centres = np.random.default_rng(12345).standard_normal((24, columns), dtype=np.float32)
    random = np.random.default_rng(seed)
    chosen = random.integers(24, size=rows)
    X = random.standard_normal((rows, columns), dtype=np.float32)
    X += centres[chosen]
    return X, ((chosen % 2) ^ (random.random(rows) < 0.05)).astype(np.int8)


def timed(function, repeats=1):
    """The shortest time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)
