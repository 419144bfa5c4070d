"""Growth with rows and workers, on generated data.

    python benchmarks/scaling.py [large] [xgboost] [exact] [speedup] [traffic] [--scale 0.01]

Each measurement has a fresh process and follows a small fit, so that start-up and compilation are not timed.
Memory is the peak of the resident sizes summed over all processes, which counts shared libraries once for each.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import psutil
from common import generated, header, row, timed

from dlmdist.engine.clusters import connect

FILE_ROWS = 250_000
WARM_ROWS = 2_000
EXACT = {
    "kinds": ("ball", "hole"),
    "search": "greedy",
    "candidates": "all",
    "penalty": 4,
    "scale": "none",
    "select": "none",
}


def parquet(folder, rows, columns=32):
    """A folder of files with that many rows in all. Seed 0 is kept for the test rows."""
    import pandas as pd

    target = folder / f"{rows}x{columns}"
    if not target.exists():
        target.mkdir()
        for seed, start in enumerate(range(0, rows, FILE_ROWS), 1):
            X, y = generated(min(FILE_ROWS, rows - start), columns, seed)
            pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet(target / f"{seed:04}.parquet")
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
        DecisionListMachine(**settings).fit(warm, "label")
        seconds, model = timed(lambda: DecisionListMachine(**settings).fit(data, "label"))
    X, y = held_out(model.n_features_in_)
    return {"seconds": seconds, "error": (model.predict(X) != y).mean(), "rules": len(model.rules_)}


def fit_trees(data, warm, workers):
    import dask.dataframe as dd
    from xgboost import collective
    from xgboost import dask as boosting

    def fit(path):
        table = dd.read_parquet(path)
        matrix = boosting.DaskQuantileDMatrix(client, table.drop(columns="label"), table["label"])
        loopback = collective.Config(tracker_host_ip="127.0.0.1")
        return boosting.train(client, {"objective": "binary:logistic"}, matrix, 100, coll_cfg=loopback)["booster"]

    with connect(workers) as client:
        fit(warm)
        seconds, booster = timed(lambda: fit(data))
    X, y = held_out(booster.num_features())
    return {"seconds": seconds, "error": ((booster.inplace_predict(X) > 0.5) != y).mean(), "rules": "100 trees"}


def count_traffic(data, warm, workers, settings):
    """A round is one wait of the coordinator for results. The coordinator's process also holds the scheduler."""
    from dlmdist.search.training import train

    from dlmdist.engine.dataset import Dataset
    from dlmdist.engine.runner import Runner
    from dlmdist.model.settings import Settings
    from dlmdist.tables.opening import open_table

    class CountingRunner(Runner):
        rounds = 0

        def fetch(self, held):
            self.rounds += 1
            return super().fetch(held)

    def counters():
        return {
            "rounds": runner.rounds,
            "tasks": client.cluster.scheduler.n_tasks,
            "bytes": psutil.net_io_counters(pernic=True)["lo"].bytes_sent,  # so the machine must be otherwise idle
            "coordinator": time.process_time(),
            "workers": sum(client.run(time.process_time).values()),
        }

    os.environ["DLMDIST_CORES"] = str(workers)
    with connect(workers) as client:
        runner = CountingRunner()
        for path in (warm, data):
            before = counters()
            train(Dataset(open_table(path, "label"), runner), Settings(**settings))
        return {name: value - before[name] for name, value in counters().items()}


def compare(*named_runs, target):
    """Prints two runs, and the second's time over the first's."""
    header("work", "seconds", "peak GB", "test error", "rules")
    results = []
    for name, *run in named_runs:
        results.append(result := measured(*run))
        row(name, f"{result['seconds']:.1f}", f"{result['peak']:.2f}", f"{result['error']:.2%}", result["rules"])
    print(f"\nSecond time over first: {results[1]['seconds'] / results[0]['seconds']:.2f}. Target: {target}.\n")


def growth(folder, name, sizes, columns, workers, settings):
    warm = parquet(folder, WARM_ROWS, columns)
    for rows in sizes:
        yield f"{name}, {rows:,} x {columns}", fit_list, parquet(folder, rows, columns), warm, workers, settings


def large(folder, scaled, options):
    runs = growth(folder, "default", (scaled(2_000_000), scaled(20_000_000)), 32, options.workers, {})
    compare(*runs, target="at most 11, under 2 GB, and at most 8% error")


def exact(folder, scaled, options):
    runs = growth(folder, "exact", (scaled(100_000), scaled(200_000)), 16, options.workers, EXACT)
    compare(*runs, target="at most 4.4, and under 6 GB")


def xgboost(folder, scaled, _):
    rows = scaled(2_000_000)
    common = parquet(folder, rows), parquet(folder, WARM_ROWS), 2
    trees = (f"xgboost.dask, {rows:,} x 32, 2 workers", fit_trees, *common)
    compare(trees, ("default, the same", fit_list, *common, {}), target="at most 1")


def speedup(folder, scaled, _):
    rows = scaled(200_000)
    common = parquet(folder, rows, 16), parquet(folder, WARM_ROWS, 16)
    runs = [(f"exact, {rows:,} x 16, one-thread workers: {n}", fit_list, *common, n, EXACT, n) for n in (2, 1)]
    compare(*runs, target="at least 1.7, where the second takes a minute or more")


def traffic(folder, scaled, options):
    header("search", "workers", "rounds", "tasks a round", "kB a round", "coordinator ms a round", "its share of CPU")
    for name, rows, columns, settings in (("default", 2_000_000, 32, {}), ("exact", 40_000, 16, EXACT)):
        paths = parquet(folder, scaled(rows), columns), parquet(folder, WARM_ROWS, columns)
        for workers in options.crews:
            used = measured(count_traffic, *paths, workers, settings)
            each = (used["tasks"], used["bytes"] / 1000, used["coordinator"] * 1000)
            share = used["coordinator"] / (used["coordinator"] + used["workers"])
            row(name, workers, used["rounds"], *(f"{total / used['rounds']:.1f}" for total in each), f"{share:.1%}")


def main():
    benchmarks = {function.__name__: function for function in (large, xgboost, exact, speedup, traffic)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(benchmarks)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every number of rows")
    parser.add_argument("--workers", type=int, help="worker processes for large and exact; by default threads")
    parser.add_argument("--crews", type=int, nargs="+", default=[2, 4, 8, 16, 32], help="the workers for traffic")
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or benchmarks:
            benchmarks[name](Path(folder), lambda rows: round(rows * options.scale), options)


if __name__ == "__main__":
    main()
