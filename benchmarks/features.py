"""Every feature through Python, the command line and a 2-worker cluster, beside a peer or a floor.

    python benchmarks/features.py [NAME...] [--list] [--python-only]

A NAME selects a section, or the rows whose names contain it.

    default   2 min     the default, its kinds of test and its ways of selecting a list
    study     2 min     certificates, risk, recall, groups and weights
    tables    2 min     many classes, categories, dates, text and wide tables
    metrics   1 min     the other metrics
    greedy    1.5 min   the paper's machines
    online    1 min     the on-line learners
    use       1.5 min   what is done with a fitted list

With --python-only, each takes about a third of that. Times are in seconds, on the large input, once compiled. Python
gets the rows in memory; the command and the cluster read them from a file. The command's time includes starting Python,
and the memory is the peak of its process. Growth is Python's time over its time on a tenth of the input. The ratio is
Python's time over the peer's. The cluster has a table of its own, which comes last.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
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
from common import documents, header, markers, once_compiled, row, split, timed, warm_up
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


def visits(rows):
    """Five rows for each subject, with a weight for each row."""
    X, y = clusters(rows)
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(subject=np.random.default_rng(1).permutation(rows) // 5, weight=1.0 + np.arange(rows) % 3), y


def distances(rows):
    X, y = clusters(rows)
    return pairwise_distances(X), y


def public(name):
    def first_rows(rows):
        frame = split(name)[0][:rows]
        texts = frame.drop(columns="label").select_dtypes(exclude=("number", "datetime"))
        return frame.drop(columns="label").astype(dict.fromkeys(texts, "category")), frame["label"].to_numpy()

    return first_rows


MAKERS = {
    "clusters": clusters,
    "ten classes": lambda rows: clusters(rows, 10),
    "linear": lambda rows: make_regression(rows, 20, noise=50, random_state=1),
    "wide": wide,
    "sparse": documents,
    "markers": lambda columns: markers(600, columns),
    "visits": visits,
    "distances": distances,
    **{name: public(name) for name in ("adult", "skin", "shuttle", "letter", "flights")},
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
    model = DecisionListMachine(max_rules=12, kinds=("threshold", "sum")).fit(data.path, data.label)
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
    "floor: our default": fitting(DecisionListMachine()),
    "floor: our default, without the date": lambda data: DecisionListMachine().fit(data.X, data.y, ignore=["date"]),
}


class Feature(NamedTuple):
    data: str
    size: int
    peer: str
    run: Callable
    """Takes the input, and the X and y to pass: arrays, or a path and a column."""
    command: Callable
    prepare: Callable = lambda data: None


def as_flag(name, value):
    flag = f"--{FLAG_NAMES.get(name, name).replace('_', '-')}"
    if isinstance(value, dict):
        return [flag, ",".join(f"{key}={item}" for key, item in value.items())]
    return [flag] if value is True else [flag, ",".join(map(str, np.ravel(value)))]


def fit(data="clusters", size=10_000, peer="boosting", estimator=DecisionListMachine, keywords=None, **settings):
    """`keywords` are those of the method `fit`."""
    learner, keywords = {PNormPerceptron: "perceptron", OnlineRidge: "ridge"}.get(estimator), keywords or {}
    flags = ["online", "--learner", learner] if learner else ["train"]
    flags += [word for setting in (settings | keywords).items() for word in as_flag(*setting)]
    return Feature(
        data,
        size,
        peer,
        lambda _, X, y: estimator(**settings).fit(X, y, **keywords),
        lambda given: [*flags, given.path, "--label", given.label, "-o", FOLDER / "model.json"],
    )


def use(run, command, *flags, peer="floor: our predict", reads_rows=True):
    return Feature(
        "clusters",
        500_000,
        peer,
        lambda data, X, y: run(fitted(data), X, y),
        lambda data: command and [command, data.path.with_suffix(".json"), *[data.path] * reads_rows, *flags],
        lambda data: (fitted(data), boosted(data)),
    )


FLAG_NAMES = {"sample_weight": "weight"}
GREEDY = {"search": "greedy", "kinds": ("ball", "hole"), "max_rules": 30}
PAIRS, DEFAULT = "floor: product of all pairs", "floor: our default"
OUT, PAGE = FOLDER / "predictions.csv", FOLDER / "page.html"
BY_SUBJECT = {"groups": "subject", "ignore": ["weight"]}
SECTIONS = {
    "default": {
        "few rows": fit(size=1000),
        "middling rows": fit(),
        "many rows": fit(size=300_000),
        **{f"kind {kind}": fit(kinds=(kind,)) for kind in ("sum", "ball", "hole", "halfspace")},
        "kind threshold": fit(size=50_000, peer="tree", kinds=("threshold",)),
        "kind set": fit("adult", 39_000, "boosting", kinds=("set",)),
        "one test in a rule": fit(peer=DEFAULT, max_tests=1),
        "select cv": fit(peer=DEFAULT, select="cv"),
        "select none": fit(select="none", max_rules=30),
    },
    "study": {
        "certify held-out": fit(size=1000, peer=DEFAULT, certify="held-out"),
        "certify compression": fit(peer=DEFAULT, certify="compression"),
        "objective risk": fit(peer=DEFAULT, objective="risk"),
        "objective risk, many rows": fit(size=300_000, peer=DEFAULT, objective="risk", max_rules=15),
        "min_recall": fit(peer=DEFAULT, min_recall={1.0: 0.8}),
        "min_recall, many rows": fit(size=300_000, peer=DEFAULT, min_recall={1.0: 0.8}),
        "class_weight": fit("shuttle", 46_400, DEFAULT, class_weight="balanced"),
        "groups": fit("visits", 10_000, DEFAULT, keywords=BY_SUBJECT),
        "sample_weight": fit("visits", 10_000, DEFAULT, keywords={"sample_weight": "weight", "ignore": ["subject"]}),
    },
    "tables": {
        "ten classes": fit("ten classes", 5000),
        "letter, 26 classes": fit("letter", 16_000),
        "adult, categorical": fit("adult", 39_000),
        "skin, duplicates": fit("skin", 196_000),
        "shuttle, heavy tails": fit("shuttle", 46_400),
        "flights, a kept date": fit("flights", 50_000, f"{DEFAULT}, without the date", keywords={"keep": ["date"]}),
        "sparse": fit("sparse", 10_000, "LinearSVC"),
        "wide": fit("wide", 50_000, "random forest"),
        "markers": fit("markers", 50_000, "random forest"),
    },
    "metrics": {
        **{f"metric {metric}": fit(metric=metric) for metric in ("manhattan", "cosine", "rbf", "poly")},
        "metric precomputed": fit("distances", 4000, "SVC, precomputed", metric="precomputed"),
    },
    "greedy": {
        "all four kinds": fit(search="greedy", max_rules=30),
        "exact balls": fit(size=20_000, peer=PAIRS, candidates="all", penalty=4, scale="none", **GREEDY),
        "exact half-spaces": fit(size=500, search="greedy", kinds=("halfspace",), candidates="all", penalty=4),
        "constrained": fit(constrained=True, **GREEDY),
        "set covering machine": fit(estimator=SetCoveringMachine, form="auto"),
        "select theorem1": fit(select="theorem1", **GREEDY),
        "select cv among penalties": fit(size=3000, select="cv", **GREEDY),
    },
    "online": {
        "perceptron": fit(size=500_000, peer="Perceptron, one pass", estimator=PNormPerceptron),
        "perceptron, rbf": fit(peer="SVC", estimator=PNormPerceptron, kernel="rbf"),
        "perceptron, groups": fit("visits", 100_000, "Perceptron, one pass", PNormPerceptron, BY_SUBJECT),
        "ridge": fit("linear", 300_000, "Ridge", OnlineRidge),
        "ridge, rbf": fit("linear", 3000, "KernelRidge", OnlineRidge, kernel="rbf"),
    },
    "use": {
        "predict": use(lambda model, X, _: model.predict(X), "predict", "-o", OUT, peer="boosting's predict"),
        "predict_proba": use(lambda model, X, _: model.predict_proba(X), None),
        "explain": use(lambda model, X, _: model.explain(X), "predict", "--explain", "-o", OUT),
        "evaluate": use(lambda model, X, y: model.score(X, y), "evaluate"),
        "verify": use(lambda model, X, y: model.verify(X, y), "verify"),
        "report": use(lambda model, X, y: model.report(PAGE, X, y), "report", "-o", PAGE),
        "rules_frame": use(lambda model, *_: model.rules_frame(), "show", reads_rows=False),
        "plot": use(lambda model, *_: model.plot().savefig(FOLDER / "list.png"), None),
        "to_sql": use(lambda model, *_: model.to_sql(), "export", "--to", "sql", reads_rows=False),
        "to_python": use(lambda model, *_: model.to_python(), "export", "--to", "python", reads_rows=False),
    },
}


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
def peer_seconds(peer, data):
    return once_compiled(PEERS[peer], data).seconds


def on_this_machine(name, feature, with_command):
    """Prints the feature's row, and returns Python's time."""
    small, large = made(feature.data, max(200, feature.size // 10)), made(feature.data, feature.size)
    feature.prepare(small), feature.prepare(large)
    tenth = once_compiled(feature.run, small, small.X, small.y).seconds
    if tenth < 1:  # loading the kernels may be much of that
        tenth = once_compiled(feature.run, small, small.X, small.y).seconds
    seconds, peer = once_compiled(feature.run, large, large.X, large.y).seconds, peer_seconds(feature.peer, large)
    cells = [
        f"{tenth:.3f}",
        f"{seconds:.2f}",
        f"{seconds / tenth:.1f}",
        feature.peer,
        f"{peer:.2f}",
        f"{seconds / peer:.2f}",
    ]
    if with_command and (arguments := feature.command(large)):
        command_seconds, peak = run_command(arguments)
        cells += [f"{command_seconds:.2f}", f"{peak / 1e6:,.0f}"]
    elif with_command:
        cells += ["none", ""]
    row(name, "{:,} x {:,}".format(*large.X.shape), *cells)
    return seconds


def on_the_cluster(feature, size):
    data = made(feature.data, size)
    return timed(lambda: feature.run(data, data.path, data.label))[0]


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
    parser.add_argument("--scale", type=float, default=1, help="shrinks the inputs, for a quick try of the script")
    options = parser.parse_args()
    chosen = {
        f"{section}: {name}": feature._replace(size=max(200, round(feature.size * options.scale)))
        for section, features in SECTIONS.items()
        for name, feature in features.items()
        if any(part == section if part in SECTIONS else part in name for part in options.names or [""])
    }
    if not chosen:
        parser.error("no row has such a name; see --list")
    if options.list:
        print(*chosen, sep="\n")
        return
    warnings.simplefilter("ignore", UserWarning)  # the reader's notes would break up the tables
    warm_up()
    in_python, failed = {}, []
    command_columns = () if options.python_only else ("command", "peak MB")
    header("feature", "input", "a tenth", "Python", "growth", "peer", "its time", "ratio", *command_columns)
    for name, feature in chosen.items():
        with reporting(name, failed):
            in_python[name] = on_this_machine(name, feature, not options.python_only)
    if in_python and not options.python_only:
        print()
        header("feature", "Python", "two workers", "difference")
        with connect(2):
            on_the_cluster(fit(), 4000)  # the workers import the package
            for name, seconds in in_python.items():
                with reporting(f"{name}, on the cluster", failed):
                    on_workers = on_the_cluster(chosen[name], chosen[name].size)
                    row(name, f"{seconds:.2f}", f"{on_workers:.2f}", f"{on_workers - seconds:+.2f}")
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    FOLDER.mkdir(mode=0o700)
    try:
        main()
    finally:
        shutil.rmtree(FOLDER)
