"""Growth with rows and workers, on generated data.

    python benchmarks/scaling.py [threads] [cluster] [xgboost] [speedup] [rounds] [--scale 0.01]

Each measurement has a fresh process and follows a small fit, so that start-up and compilation are not timed.
Memory is the peak of the resident sizes summed over all processes, which counts shared libraries once for each.
The Parquet files stay in the system's temporary folder, and take 3 GB.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from common import generated, header, row, timed

from dlmdist.engine.clusters import connect

KEPT = Path(tempfile.gettempdir()) / f"dlmdist-benchmark-{os.getuid()}"
FILE_ROWS = 250_000
WARM_ROWS = 8_000
SPEEDUP_ROWS = 200_000
EXACT = {
    "kinds": ("ball", "hole"),
    "search": "greedy",
    "candidates": "all",
    "penalty": 4,
    "scale": "none",
    "select": "none",
}


def parquet(rows, columns=32):
    """A folder of files with that many rows in all, kept for later runs. Seed 0 is for the test rows."""
    import pandas as pd

    target = KEPT / f"{rows}x{columns}"
    if not target.exists():
        KEPT.mkdir(mode=0o700, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=KEPT))
        for seed, start in enumerate(range(0, rows, FILE_ROWS), 1):
            X, y = generated(min(FILE_ROWS, rows - start), columns, seed)
            frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
            frame.to_parquet(draft / f"{seed:04}.parquet", use_dictionary=False)
        draft.rename(target)
    return str(target)


def measured(function, *arguments):
    """The function's dictionary of results from a fresh process, with `peak` in GB."""
    peak = 0
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = pool.submit(function, *arguments)
        while not wait([result], timeout=0.1).done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
    return {**result.result(), "peak": peak / 1e9}


def held_out(columns):
    import pandas as pd

    X, y = generated(50_000, columns)
    return pd.DataFrame(X).add_prefix("x"), y


def fit_list(data, warm, workers, settings, cores=None):
    from dlmdist import DecisionListMachine

    if cores:
        os.environ["DLMDIST_CORES"] = str(cores)
    with connect(workers):
        DecisionListMachine(**settings, max_rules=3).fit(warm, "label")
        seconds, model = timed(lambda: DecisionListMachine(**settings).fit(data, "label"))
    X, y = held_out(model.n_features_in_)
    return {"seconds": seconds, "error": (model.predict(X) != y).mean(), "rules": len(model.rules_)}


def fit_trees(data, warm, workers):
    import dask.dataframe as dd
    from xgboost import collective
    from xgboost import dask as boosting

    def fit(path):
        table = dd.read_parquet(path).persist()  # or Dask would merge the partitions of the labels alone
        matrix = boosting.DaskQuantileDMatrix(client, table.drop(columns="label"), table["label"])
        loopback = collective.Config(tracker_host_ip="127.0.0.1")
        return boosting.train(client, {"objective": "binary:logistic"}, matrix, 100, coll_cfg=loopback)["booster"]

    with connect(workers) as client:
        fit(warm)
        seconds, booster = timed(lambda: fit(data))
    X, y = held_out(booster.num_features())
    return {"seconds": seconds, "error": ((booster.inplace_predict(X) > 0.5) != y).mean(), "rules": "100 trees"}


def count_rounds(searches, workers):
    """For each search, what an average round takes. The coordinator's process also holds the scheduler."""
    from dlmdist.search.refine.walk import CYCLE

    from dlmdist.data.opening import open_table
    from dlmdist.engine.dataset import Dataset
    from dlmdist.engine.runner import Runner
    from dlmdist.search.training import train
    from dlmdist.settings.lists import ListSettings

    def count(stage, done, total):
        if stage in ("refining", "growing lists"):
            start = time.process_time()
            cpu = sum(sum(worker.cpu_times()[:2]) for worker in crew)
            sent = sum(process.io_counters().write_chars for process in (coordinator, *crew))
            counts.append((client.cluster.scheduler.n_tasks, sent / 1000, 1000 * (start - own[0]), 1000 * cpu))
            own[0] += time.process_time() - start

    os.environ["DLMDIST_CORES"] = str(workers)
    results, coordinator, own = {}, psutil.Process(), [0]
    with connect(workers) as client:
        crew = coordinator.children()
        for name, (data, settings) in searches.items():
            counts = []
            train(Dataset(open_table(data, "label"), Runner()), ListSettings(**settings), progress=count)
            steady = np.array(counts[max(1, len(counts) // 4) :])  # the first rounds load kernels and fill caches
            results[name] = (steady[-1] - steady[0]) / (len(steady) - 1) / (CYCLE if name == "refine" else 1)
    return results


@cache
def default_fit(rows, workers):
    return measured(fit_list, parquet(rows), parquet(WARM_ROWS), workers, {}, workers)


def compare(results, target):
    """Prints two runs, and the second's time over the first's."""
    header("work", "seconds", "peak GB", "test error", "rules")
    for name, result in results.items():
        row(name, f"{result['seconds']:.1f}", f"{result['peak']:.2f}", f"{result['error']:.2%}", result["rules"])
    first, second = (result["seconds"] for result in results.values())
    print(f"\nSecond time over first: {second / first:.2f}. Target: {target}.\n")


def growth(scale, workers, where):
    sizes = round(2e6 * scale), round(20e6 * scale)
    results = {f"default, {rows:,} x 32, {where}": default_fit(rows, workers) for rows in sizes}
    compare(results, "at most 11, under 2 GB, and at most 8% error")


def threads(options):
    growth(options.scale, 0, "threads")


def cluster(options):
    growth(options.scale, 2, "2 workers")


def xgboost(options):
    rows = round(2e6 * options.scale)
    trees = measured(fit_trees, parquet(rows), parquet(WARM_ROWS), 2)
    compare({f"xgboost.dask, {rows:,} x 32, 2 workers": trees, "default, the same": default_fit(rows, 2)}, "at most 1")


def speedup(options):
    rows = round(SPEEDUP_ROWS * options.scale)
    data = parquet(rows, 16), parquet(WARM_ROWS, 16)
    results = {f"exact, {rows:,} x 16, one-thread workers: {n}": measured(fit_list, *data, n, EXACT, n) for n in (2, 1)}
    compare(results, "at least 1.7, where the second takes a minute or more")


def rounds(options):
    searches = {
        "refine": (parquet(round(100_000 * options.scale)), {"candidates": 128, "scale": "none"}),
        "greedy": (parquet(round(40_000 * options.scale), 16), EXACT | {"max_rules": 40}),
    }
    results = {workers: measured(count_rounds, searches, workers) for workers in options.crews}
    header("search", "workers", "tasks", "kB sent", "coordinator CPU ms", "workers' CPU ms", "coordinator's share")
    for name in searches:
        for workers, result in results.items():
            *_, coordinator, crew = each = result[name]
            row(name, workers, *(f"{value:.1f}" for value in each), f"{coordinator / (coordinator + crew):.1%}")
    print("\nAll figures are for one round.\n")


def main():
    benchmarks = {function.__name__: function for function in (threads, cluster, xgboost, speedup, rounds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(benchmarks)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every number of rows")
    parser.add_argument("--crews", type=int, nargs="+", default=[2, 4, 8, 16, 32], help="the workers for rounds")
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for name in options.names or benchmarks:
        benchmarks[name](options)


if __name__ == "__main__":
    main()
