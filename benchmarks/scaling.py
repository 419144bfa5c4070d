"""What more rows and more workers buy.

    python benchmarks/scaling.py [SECTION...] [--speedup-rows 2000000]

    rare            40 s    4 million generated rows with 0.1% positives, and a tenth of them
    kdd99           1 min   23 classes, plain and balanced, and a tenth of the rows
    flights         1 min   2.4 million flights with their dates, and a tenth of them
    xgboost         1 min   2 million x 32 on two workers, beside xgboost.dask with 100 trees
    growth          4 min   2 and 20 million x 32 on threads, under a memory limit of 1.5 GB
    speedup         1 min   one worker with one thread against two such; after xgboost it reuses that fit
    critical_path   5 min   20 million rows on 32 workers, from CPU times, so the machine need not be quiet
    files           1 min   only writes the Parquet files; it runs only when named

The last five read generated Parquet files, which are written once to the cache folder and take 2.6 GB. Their timed fits
have a fresh process and follow a small fit, so that start-up is not timed. Memory is the peak of the resident sizes
summed over all processes, which counts shared libraries once for each.
"""

import os
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context

import numpy as np
import pandas as pd
import psutil
from common import (
    CACHE,
    at_least,
    at_most,
    error_rate,
    first_rows,
    generated,
    header,
    load,
    once_compiled,
    row,
    run_sections,
    section_parser,
    timed,
)

from dlmdist.engine.clusters import connect
from dlmdist.engine.runner import Runner

SMALL, LARGE, FILE_ROWS, TEST_ROWS = 2_000_000, 20_000_000, 250_000, 1_000_000
MEMORY_LIMIT = 1.5e9
MODELLED_WORKERS = 32


def rare_rows(rows, seed):
    """20 normal columns. A row is positive with chance 0.9 if it shows one of 12 patterns, and any row with 0.0001."""
    random, patterns = np.random.default_rng(seed), np.random.default_rng(99)
    X, shown = random.standard_normal((rows, 20), dtype=np.float32), np.zeros(rows, bool)
    for _ in range(12):
        columns, signs = patterns.choice(20, 3, replace=False), patterns.choice([-1, 1], 3)
        shown |= (X[:, columns] * signs > 1.7).all(axis=1)
    return X, (shown & (random.random(rows) < 0.9)) | (random.random(rows) < 1e-4)


def tenth_and_all(data, options, settings=None, **keywords):
    """For each of the two fits: the first cells of its row, the list, its test predictions, and whether it had all."""
    from dlmdist import DecisionListMachine

    for share in (0.1, 1):
        X, y, X_test, _ = first_rows(data, share * options.scale)
        seconds, _, model = once_compiled(DecisionListMachine(**settings or {}).fit, X, y, **keywords)
        yield (f"{len(y):,}", f"{seconds:.1f}"), model, model.predict(X_test), share == 1


def beside(check, value, target, form, has_target):
    return check(value, target, form) if has_target else format(value, form)


def rare(options):
    header("rows", "seconds", "rules", "recall", "precision")
    X_test, y_test = rare_rows(round(2_000_000 * options.scale), 2)
    data = *rare_rows(4_000_000, 1), X_test, y_test
    for cells, model, predicted, has_all in tenth_and_all(data, options):
        hits = (predicted & y_test).sum()
        rates = (beside(at_least, hits / max(1, flags.sum()), 0.87, ".3f", has_all) for flags in (y_test, predicted))
        row(*cells, beside(at_most, len(model.rules_), 14, "d", has_all), *rates)


def kdd99(options):
    data = load("kdd99")
    y_test = data[3]
    header("class_weight", "rows", "seconds", "rules", f"errors in {len(y_test):,}", "mean recall over classes")
    for weights in (None, "balanced"):
        for cells, model, predicted, has_all in tenth_and_all(data, options, {"class_weight": weights}):
            recall = np.mean([(predicted[y_test == label] == label).mean() for label in np.unique(y_test)])
            errors = beside(at_most, (predicted != y_test).sum(), 45, ",d", has_all and weights is None)
            row(weights, *cells, len(model.rules_), errors, beside(at_least, recall, 0.8, ".3f", has_all and weights))


def flights(options):
    header("rows", "seconds", "rules", "test error", "certificate")
    data = load("flights")
    for cells, model, predicted, has_all in tenth_and_all(data, options, keep=["date"]):
        error = beside(at_most, (predicted != data[3]).mean(), 0.37, ".2%", has_all)
        row(*cells, len(model.rules_), error, f"{model.certificate_.risk:.2%}")


def as_frame(X):
    return pd.DataFrame(X).add_prefix("x")


def parquet(rows, scale):
    """The paths of files with that many rows in all. A shorter table is the start of a longer one."""
    file_rows, paths = round(FILE_ROWS * scale), []
    for seed in range(1, rows // FILE_ROWS + 1):  # seed 0 is for the test rows
        path = CACHE / f"generated-{file_rows}" / f"{seed:04}.parquet"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            X, y = generated(file_rows, seed=seed)
            as_frame(X).assign(label=y).to_parquet(path.with_suffix(".draft"), use_dictionary=False)
            path.with_suffix(".draft").rename(path)
        paths.append(str(path))
    return paths


def files(options):
    print(f"{len(parquet(LARGE, options.scale))} files are in {CACHE}.")


@cache
def test_rows(scale):
    X, y = generated(round(TEST_ROWS * scale))
    return as_frame(X), y


def in_fresh_process(function, *arguments):
    """The function's seconds and model, and the peak memory in bytes."""
    peak = 0
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = pool.submit(function, *arguments)
        while not wait([result], timeout=0.25).done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
    return *result.result(), peak


def fit_list(paths, workers):
    """On so many workers with one thread each, or for 0 on this process's threads under the memory limit."""
    from dlmdist import DecisionListMachine

    os.environ.update({"DLMDIST_CORES": str(workers)} if workers else {"DLMDIST_MEMORY_MB": str(MEMORY_LIMIT / 2**20)})
    with connect(workers):
        DecisionListMachine(max_rules=3).fit(paths[0], "label")
        return timed(lambda: DecisionListMachine().fit(paths, "label"))


def fit_trees(paths, workers):
    import dask.dataframe as dd
    from xgboost import collective
    from xgboost import dask as boosting

    def fit(paths, trees):
        table = dd.read_parquet(paths).persist()  # or Dask would merge the partitions of the labels alone
        matrix = boosting.DaskQuantileDMatrix(client, table.drop(columns="label"), table["label"])
        loopback = collective.Config(tracker_host_ip="127.0.0.1")
        return boosting.train(client, {"objective": "binary:logistic"}, matrix, trees, coll_cfg=loopback)["booster"]

    os.environ["DLMDIST_CORES"] = str(workers)
    with connect(workers) as client:
        fit(paths[:workers], 1)
        return timed(lambda: fit(paths, 100))


@cache
def default_fit(rows, workers, scale):
    """Its seconds, list, peak memory and test error."""
    from dlmdist import DecisionListMachine

    paths = parquet(rows, scale)
    DecisionListMachine(max_rules=3).fit(paths[0], "label")  # so that the fresh process has nothing to compile
    seconds, model, peak = in_fresh_process(fit_list, paths, workers)
    return seconds, model, peak, error_rate(model, *test_rows(scale))


def xgboost(options):
    header(f"{round(SMALL * options.scale):,} x 32 on two workers", "size", "test error", "seconds", "peak GB")
    theirs, booster, peak = in_fresh_process(fit_trees, parquet(SMALL, options.scale), 2)
    X, y = test_rows(options.scale)
    their_error = ((booster.inplace_predict(X) > 0.5) != y).mean()
    row("xgboost.dask", "100 trees", f"{their_error:.2%}", f"{theirs:.1f}", f"{peak / 1e9:.2f}")
    ours, model, peak, error = default_fit(SMALL, 2, options.scale)
    size = f"{len(model.rules_)} rules"
    row("dlmdist", size, at_most(error, their_error, ".2%"), at_most(ours, theirs / 2, ".1f"), f"{peak / 1e9:.2f}")


def growth(options):
    header("rows", "rules", "test error", "certificate", "its excess, in points", "seconds", "ratio", "peak GB")
    for rows in (SMALL, LARGE):
        seconds, model, peak, error = default_fit(rows, 0, options.scale)
        risk, ratio = model.certificate_.risk, seconds / default_fit(SMALL, 0, options.scale)[0]
        row(
            f"{round(rows * options.scale):,}",
            len(model.rules_),
            f"{error:.2%}",
            f"{risk:.2%}",
            beside(at_most, 100 * (risk - error), 0.1, ".2f", rows == LARGE),
            f"{seconds:.1f}",
            beside(at_most, ratio, 10, ".1f", rows == LARGE),
            at_most(peak / 1e9, MEMORY_LIMIT / 1e9),
        )


def speedup(options):
    header("rows", "seconds on one worker", "on two", "times as fast")
    one, two = (default_fit(options.speedup_rows, workers, options.scale)[0] for workers in (1, 2))
    row(
        f"{round(options.speedup_rows * options.scale):,}",
        at_least(one, 30, ".1f"),
        f"{two:.1f}",
        at_least(one / two, 1.8),
    )


@dataclass
class Stage:
    """CPU seconds, and counts."""

    coordinator: float = 0.0
    tasks: float = 0.0
    busiest: float = 0.0
    rounds: int = 0
    task_count: int = 0


class ModelledCluster(Runner):
    """Splits the work as for many one-thread workers, but runs one task at a time, and records its CPU time.

    A round is one batch of tasks that the coordinator waits for. Each task goes, in order, to the worker that is free
    first. A value that every worker makes for itself counts once in the tasks' time and once on the path. All CPU time
    outside tasks is the coordinator's. Scheduling and sending data are not counted, and the workers share their caches.
    """

    def __init__(self, workers):
        super().__init__(workers, local=True)
        self.stages, self._name, self._since = defaultdict(Stage), "opening the files", time.process_time()
        self._one_worker = Runner(1, local=True)

    def hold_each(self, function, jobs):
        results, loads, stage = [], np.zeros(self.threads), self.stages[self._name]
        stage.coordinator += self._lap()
        for job in jobs:
            results.append(self._one_worker.hold(function, *job))
            loads[loads.argmin()] += self._lap()
        stage.tasks += loads.sum()
        stage.busiest += loads.max()
        stage.rounds += 1
        stage.task_count += len(results)
        return results

    def replicate(self, function, *arguments):
        return self.hold(function, self._one_worker, *arguments)

    def progress(self, name, *_):
        self.stages[self._name].coordinator += self._lap()
        self._name = name

    def _lap(self):
        before, self._since = self._since, time.process_time()
        return self._since - before


def critical_path(options):
    from dlmdist.data.opening import open_table
    from dlmdist.engine.dataset import Dataset
    from dlmdist.search.training import train
    from dlmdist.settings.lists import ListSettings

    def stages(paths, **settings):
        runner = ModelledCluster(MODELLED_WORKERS)
        train(Dataset(open_table(paths, "label"), runner), ListSettings(**settings), progress=runner.progress)
        runner.progress("done")
        return pd.DataFrame(list(runner.stages.values()), index=list(runner.stages))

    paths = parquet(LARGE, options.scale)
    stages(paths[:1], max_rules=3)  # loads the kernels
    table = stages(paths)
    table.loc["the whole fit"] = table.sum()
    header(
        "stage", "rounds", "tasks", "their CPU seconds", "the busiest workers'", "the coordinator's", "tasks over path"
    )
    for name, stage in table.iterrows():
        ratio = beside(at_least, stage.tasks / (stage.busiest + stage.coordinator), 16, ".1f", name == "the whole fit")
        seconds = (f"{value:.2f}" for value in (stage.tasks, stage.busiest, stage.coordinator))
        row(name, f"{stage.rounds:,.0f}", f"{stage.task_count:,.0f}", *seconds, ratio)
    print(
        f"\n{round(LARGE * options.scale):,} rows on {MODELLED_WORKERS} workers. The critical path is the "
        "coordinator's time plus the busiest worker's in each round. A value that every worker makes for itself counts "
        "once among the tasks and once on the path. Scheduling and sending data are not counted."
    )


if __name__ == "__main__":
    parser = section_parser(__doc__)
    parser.add_argument("--speedup-rows", type=int, default=SMALL, help="a multiple of 250,000 that takes 30 s or more")
    run_sections(parser, (rare, kdd99, flights, xgboost, growth, speedup, critical_path), on_request=(files,))
