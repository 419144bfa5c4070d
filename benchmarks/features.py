"""Every feature through Python, the command line and a 2-worker cluster, beside a peer or a floor.

python benchmarks/features.py [NAME...] [--list] [--python-only]

A NAME selects the rows whose names contain it. Times are in seconds, on the large input, once compiled. Python gets
the rows in memory; the command and the cluster read them from a file. The command's time includes starting Python, and
the memory is the peak of its process. Growth is Python's time over its time on a tenth of the input. The ratio is
Python's time over the peer's, on the clock and then in CPU time.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
import psutil
from common import header, row, split, timed
from numba.core import event
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, make_classification, make_regression
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Perceptron, Ridge
from sklearn.metrics import pairwise_distances
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from dlmdist import DecisionListMachine, OnlineRidge, PNormPerceptron, SetCoveringMachine
from dlmdist.engine.clusters import connect

FOLDER = Path(tempfile.gettempdir()) / f"dlmdist-features-{uuid4().hex}"


def clusters(rows, classes=2):
    X, y = make_classification(rows, 20, n_informative=8, n_classes=classes, n_clusters_per_class=3, random_state=1)
    return X.astype(np.float32), y


def wide(columns):
    X = np.random.default_rng(1).standard_normal((500, columns), dtype=np.float32)
    return X, (X[:, :3].sum(axis=1) > 0).astype(int)


def documents(rows):
    """About 40 of 20,000 words each, with frequencies that fall off as in text."""
    random = np.random.default_rng(1)
    words = (20_000 ** random.random((rows, 40))).astype(np.int32) - 1
    X = sparse.csr_matrix((np.ones(words.size), (np.arange(rows).repeat(40), words.ravel())), (rows, 20_000))
    return X, (X[:, 1:20:2].sum(axis=1).A1 > X[:, 2:21:2].sum(axis=1).A1 + 1).astype(int)


def distances(rows):
    X, y = clusters(rows)
    return pairwise_distances(X), y


def public(name):
    def first_rows(rows):
        frame = split(name)[0][:rows]
        texts = frame.drop(columns="label").select_dtypes(exclude="number")
        return frame.drop(columns="label").astype(dict.fromkeys(texts, "category")), frame["label"].to_numpy()

    return first_rows


MAKERS = {
    "clusters": clusters,
    "ten classes": lambda rows: clusters(rows, 10),
    "linear": lambda rows: make_regression(rows, 20, noise=50, random_state=1),
    "wide": wide,
    "sparse": documents,
    "distances": distances,
    **{name: public(name) for name in ("adult", "skin", "shuttle", "letter")},
}


@dataclass(frozen=True, eq=False)
class Input:
    X: Any
    y: np.ndarray
    path: Path
    label: str


@cache
def made(name, size):
    X, y = MAKERS[name](size)
    stem = FOLDER / f"{name}-{size}"
    if isinstance(X, pd.DataFrame):
        X.assign(label=y).to_parquet(path := stem.with_suffix(".parquet"), index=False)
    elif sparse.issparse(X):
        dump_svmlight_file(X, y, str(path := stem.with_suffix(".libsvm")))
    else:
        np.save(path := stem.with_suffix(".npy"), np.column_stack([X, y.astype(X.dtype)]))
    return Input(X, y, path, str(X.shape[1] + 1) if path.suffix == ".npy" else "label")


def all_pairs(data):
    for start in range(0, len(data.X), 1024):
        data.X[start : start + 1024] @ data.X.T


def fitting(estimator):
    return lambda data: estimator.fit(data.X, data.y)


@cache
def boosted(data):
    return HistGradientBoostingClassifier(random_state=0).fit(data.X[:20_000], data.y[:20_000])


@cache
def fitted(data):
    """A list from the input's file, also saved for the commands."""
    model = DecisionListMachine(max_rules=12, candidates=64, scale="none").fit(data.path, data.label)
    model.save(data.path.with_suffix(".json"))
    return model


PEERS = {
    "boosting": fitting(HistGradientBoostingClassifier(random_state=0)),
    "random forest": fitting(RandomForestClassifier(n_jobs=-1, random_state=0)),
    "tree": fitting(DecisionTreeClassifier(max_leaf_nodes=32, random_state=0)),
    "LinearSVC": fitting(LinearSVC()),
    "SVC": fitting(SVC()),
    "SVC, precomputed": lambda data: SVC(kernel="precomputed").fit(np.exp(-data.X / data.X.mean()), data.y),
    "Perceptron, one pass": fitting(Perceptron(max_iter=1, tol=None)),
    "Ridge": fitting(Ridge()),
    "KernelRidge": fitting(KernelRidge(kernel="rbf")),
    "boosting's predict": lambda data: boosted(data).predict(data.X),
    "floor: product of all pairs": all_pairs,
    "floor: our predict": lambda data: fitted(data).predict(data.X),
}


class Feature(NamedTuple):
    data: str
    size: int
    peer: str
    run: Callable
    """Takes the input, and the X and y to pass: arrays, or a path and a column."""
    command: Callable
    prepare: Callable = lambda data: None


def fit(data="clusters", size=10_000, peer="boosting", estimator=DecisionListMachine, **settings):
    learner = {PNormPerceptron: "perceptron", OnlineRidge: "ridge"}.get(estimator)
    flags = ["online", "--learner", learner] if learner else ["train"]
    for name, value in settings.items():
        flags += [f"--{name.replace('_', '-')}", *([] if value is True else [",".join(map(str, np.ravel(value)))])]
    return Feature(
        data,
        size,
        peer,
        lambda _, X, y: estimator(**settings).fit(X, y),
        lambda given: [*flags, given.path, "--label", given.label, "-o", FOLDER / "model.json"],
    )


def use(run, command, *flags, peer="floor: our predict"):
    return Feature(
        "clusters",
        1_000_000,
        peer,
        lambda data, X, y: run(fitted(data), X, y),
        lambda data: [command, data.path.with_suffix(".json"), data.path, *flags],
        lambda data: (fitted(data), boosted(data)),
    )


GREEDY = {"search": "greedy", "kinds": ("ball", "hole"), "max_rules": 30}
PAIRS, OUT = "floor: product of all pairs", FOLDER / "predictions.csv"
FEATURES = {
    "default": fit(),
    "default, many rows": fit(size=300_000),
    **{f"kind {kind}": fit(kinds=(kind,)) for kind in ("ball", "hole", "halfspace")},
    "kind threshold": fit(size=50_000, peer="tree", kinds=("threshold",)),
    **{f"metric {metric}": fit(metric=metric) for metric in ("manhattan", "cosine", "rbf", "poly")},
    "metric precomputed": fit("distances", 4000, "SVC, precomputed", metric="precomputed"),
    "greedy, all kinds": fit(search="greedy", max_rules=30),
    "greedy, exact balls": fit(size=20_000, peer=PAIRS, candidates="all", penalty=4, scale="none", **GREEDY),
    "greedy, exact half-spaces": fit(size=500, search="greedy", kinds=("halfspace",), candidates="all", penalty=4),
    "greedy, constrained": fit(constrained=True, **GREEDY),
    "set covering machine": fit(estimator=SetCoveringMachine, form="auto"),
    "select theorem1": fit(select="theorem1", **GREEDY),
    "select cv": fit(size=3000, select="cv"),
    "select cv, greedy": fit(size=3000, select="cv", **GREEDY),
    "select none": fit(select="none", max_rules=30),
    "ten classes": fit("ten classes", 5000),
    "letter, 26 classes": fit("letter", 16_000),
    "adult, categorical": fit("adult", 39_000),
    "skin, duplicates": fit("skin", 196_000),
    "shuttle, heavy tails": fit("shuttle", 46_400),
    "sparse": fit("sparse", 10_000, "LinearSVC"),
    "wide": fit("wide", 100_000, "random forest"),
    "on-line perceptron": fit(size=1_000_000, peer="Perceptron, one pass", estimator=PNormPerceptron),
    "on-line perceptron, rbf": fit(peer="SVC", estimator=PNormPerceptron, kernel="rbf"),
    "on-line ridge": fit("linear", 300_000, "Ridge", OnlineRidge),
    "on-line ridge, rbf": fit("linear", 3000, "KernelRidge", OnlineRidge, kernel="rbf"),
    "predict": use(lambda model, X, _: model.predict(X), "predict", "-o", OUT, peer="boosting's predict"),
    "explain": use(lambda model, X, _: model.explain(X), "predict", "--explain", "-o", OUT),
    "evaluate": use(lambda model, X, y: model.score(X, y), "evaluate"),
    "verify": use(lambda model, X, y: model.verify(X, y), "verify"),
    "report": use(lambda model, X, y: model.report(FOLDER / "page.html", X, y), "report", "-o", FOLDER / "page.html"),
}


def measured(function):
    """Its seconds on the clock and of CPU time, in a run that compiled nothing."""
    with event.install_recorder("numba:compile") as compiled:
        cpu = time.process_time()
        seconds = timed(function)[0]
    return measured(function) if compiled.buffer else (seconds, time.process_time() - cpu)


def run_command(arguments):
    """Its seconds, and its peak memory in bytes."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, "-m", "dlmdist", *map(str, arguments)], stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        log.seek(0)
        printed = log.read()
    if process.returncode:
        raise subprocess.SubprocessError(printed)
    return run_command(arguments) if "Later runs reuse" in printed else (time.perf_counter() - start, peak)


@cache
def peer_times(peer, data):
    return measured(lambda: PEERS[peer](data))


def on_this_machine(feature, with_command):
    small, large = made(feature.data, feature.size // 10), made(feature.data, feature.size)
    feature.prepare(small), feature.prepare(large)
    tenth, _ = measured(lambda: feature.run(small, small.X, small.y))
    if tenth < 2:  # loading the kernels may be much of that
        tenth, _ = measured(lambda: feature.run(small, small.X, small.y))
    seconds, cpu = measured(lambda: feature.run(large, large.X, large.y))
    peer, peer_cpu = peer_times(feature.peer, large)
    cells = {
        "input": "{:,} x {:,}".format(*large.X.shape),
        "a tenth": f"{tenth:.3f}",
        "Python": f"{seconds:.2f}",
        "growth": f"{seconds / tenth:.1f}",
        "peer": feature.peer,
        "its time": f"{peer:.2f}",
        "ratio": f"{seconds / peer:.2f}",
        "CPU time": f"{cpu:.2f}",
        "CPU ratio": f"{cpu / peer_cpu:.2f}",
    }
    if with_command:
        seconds, peak = run_command(feature.command(large))
        cells |= {"command": f"{seconds:.2f}", "peak MB": f"{peak / 1e6:,.0f}"}
    return cells


def on_the_cluster(feature, size):
    data = made(feature.data, size)
    return f"{timed(lambda: feature.run(data, data.path, data.label))[0]:.2f}"


@contextmanager
def reporting(name, failed):
    """One row's failure does not lose the others."""
    try:
        yield
    except Exception:
        traceback.print_exc()
        failed.append(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--list", action="store_true", help="print the names of the rows")
    parser.add_argument("--python-only", action="store_true", help="leave out the command and the cluster")
    arguments = parser.parse_args()
    chosen = {name: each for name, each in FEATURES.items() if any(part in name for part in arguments.names or [""])}
    if not chosen:
        parser.error("no row has such a name; see --list")
    if arguments.list:
        print(*chosen, sep="\n")
        return
    results, failed = {}, []
    for name, feature in chosen.items():
        with reporting(name, failed):
            results[name] = on_this_machine(feature, not arguments.python_only)
            print(name, *results[name].values(), sep="  ", file=sys.stderr, flush=True)
    if results and not arguments.python_only:
        with connect(2):
            first = chosen[next(iter(results))]
            with reporting("the workers' first fit", failed):  # it imports the package, and is not timed
                on_the_cluster(first, first.size // 10)
            for name, cells in results.items():
                cells["cluster"] = "failed"
                with reporting(f"{name}, on the cluster", failed):
                    cells["cluster"] = on_the_cluster(chosen[name], chosen[name].size)
                    print(name, "on the cluster:", cells["cluster"], file=sys.stderr, flush=True)
    header("feature", *next(iter(results.values()), ()))
    for name, cells in results.items():
        row(name, *cells.values())
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    FOLDER.mkdir(mode=0o700)
    try:
        main()
    finally:
        shutil.rmtree(FOLDER)
