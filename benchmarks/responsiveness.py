"""What a user waits for, each beside its peer.

    python benchmarks/responsiveness.py [SECTION...] [--earlier FOLDER]

    narrow        90 s   the default on narrow tables of 1,000 to 300,000 rows, over three seeds, beside boosting
    cv            30 s   select="cv" beside the default, over three seeds
    text          15 s   the default on Reuters and on generated documents, beside LinearSVC
    memory        30 s   the peak memory of a list on 200 x 1,000,000 bytes
    first_train   45 s   `dlmdist train` with no compiled code yet; --earlier adds the release in that folder
    commands      20 s   starting the commands, once compiled
    predict       30 s   prediction, beside boosting and SVC

Times are on the clock, with all cores. A call that takes under a second is made twice, and the shorter time counts.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import peers
from common import (
    DATA,
    at_least,
    at_most,
    documents,
    error_rate,
    first_rows,
    generated,
    geometric_mean,
    header,
    load,
    markers,
    once_compiled,
    row,
    run_sections,
    section_parser,
    timed,
)

from dlmdist import DecisionListMachine

SVC_TRAINING_ROWS, SVC_TEST_ROWS = 10_000, 500
"""SVC gets only so many images. With all of them it has more support vectors, and predicts more slowly."""
SEEDS = range(3)
"""The length of a search depends on its seed, so the lists' times on narrow tables are means."""
PIMA = DATA / "paper" / "pima.csv"


def seconds_of(function, *arguments):
    seconds = once_compiled(function, *arguments).seconds
    return seconds if seconds > 1 else min(seconds, once_compiled(function, *arguments).seconds)


def blobs(rows):
    from sklearn.datasets import make_classification

    X, y = make_classification(rows + 10_000, 20, n_informative=8, n_clusters_per_class=3, random_state=1)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def narrow(options):
    header("data", "rows", "test error", "boosting's", "seconds", "boosting's", "ratio")
    tables = [("make_classification", blobs(rows)) for rows in (1000, 3000, 10_000, 30_000, 100_000, 300_000)]
    tables += [(name, load(name)) for name in ("mammography", "magic", "adult", "shuttle", "diabetes130", "skin")]
    ratios = []
    for name, data in tables:
        X, y, X_test, y_test = first_rows(data, options.scale)
        prepared, prepared_test = peers.with_categories(X, X_test)
        models, peer = [DecisionListMachine(random_state=seed) for seed in SEEDS], peers.boosting()
        ours, theirs = np.mean([seconds_of(model.fit, X, y) for model in models]), seconds_of(peer.fit, prepared, y)
        ratios.append(ours / theirs)
        our_error = np.mean([error_rate(model, X_test, y_test) for model in models])
        errors = f"{our_error:.2%}", f"{error_rate(peer, prepared_test, y_test):.2%}"
        row(name, f"{len(y):,}", *errors, f"{ours:.2f}", f"{theirs:.2f}", at_most(ours / theirs, 2))
    row("geometric mean", *[""] * 5, at_most(geometric_mean(ratios), 1))


def cv(options):
    header("data", "rows", 'seconds with select="cv"', "the default's", "ratio")
    for name in ("german", "bank", "magic", "adult"):
        X, y = first_rows(load(name), options.scale)[:2]
        ours, default = (
            np.mean([seconds_of(DecisionListMachine(select=select, random_state=seed).fit, X, y) for seed in SEEDS])
            for select in ("cv", "bound")
        )
        row(name, f"{len(y):,}", f"{ours:.2f}", f"{default:.2f}", at_most(ours / default, 5))


def text(options):
    from sklearn.svm import LinearSVC

    header("data", "shape", "test error", "LinearSVC's", "seconds", "LinearSVC's", "ratio")
    X, y = documents(25_000)
    for name, data in (("Reuters", load("reuters")), ("generated", (X[:20_000], y[:20_000], X[20_000:], y[20_000:]))):
        X, y, X_test, y_test = first_rows(data, options.scale)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # as LinearSVC needs them
        models = DecisionListMachine(), LinearSVC()
        ours, theirs = (seconds_of(model.fit, X, y) for model in models)
        errors = (f"{error_rate(model, X_test, y_test):.2%}" for model in models)
        shape = "{:,} x {:,}".format(*X.shape)
        row(name, shape, *errors, f"{ours:.2f}", f"{theirs:.3f}", at_most(ours / theirs, 20, ".1f"))


def fit_wide(columns):
    """The fit's seconds, and the process's peak memory in bytes."""
    DecisionListMachine(max_rules=2).fit(*markers(200, 5000))
    X, y = markers(200, columns)
    seconds = timed(lambda: DecisionListMachine().fit(X, y))[0]
    return seconds, 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory(options):
    header("data", "seconds", "peak MB, with Python and the input", "over the input's")
    columns = round(1_000_000 * options.scale)
    DecisionListMachine(max_rules=2).fit(*markers(200, 5000))  # so that the compiler's memory is not in the peak
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, peak = pool.submit(fit_wide, columns).result()
    row(f"200 x {columns:,} uint8", f"{seconds:.1f}", f"{peak / 1e6:,.0f}", at_most(peak / (200 * columns), 5))


def command_seconds(*arguments, repeats=1, **variables):
    # As after a usual install, Python keeps its compiled modules.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    command = [sys.executable, "-P", *map(str, arguments)]
    return timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True), repeats)[0]


def first_train(options):
    header("`dlmdist train` on pima", "first run, seconds", "second run", "compiling")
    releases = {"the earlier release": {"PYTHONPATH": options.earlier}} if options.earlier else {}
    target = 15.0
    for name, variables in (releases | {"this release": {}}).items():
        with tempfile.TemporaryDirectory() as folder:
            train = "-m", "dlmdist", "train", PIMA, "--label", "label", "-o", Path(folder) / "model.json"
            first, second = (command_seconds(*train, NUMBA_CACHE_DIR=folder, **variables) for _ in range(2))
        if variables:
            target = first - second
        row(
            name,
            f"{first:.1f}",
            f"{second:.1f}",
            f"{target:.1f}" if variables else at_most(first - second, target, ".1f"),
        )


def commands(_):
    header("command", "seconds", "peer", "its seconds", "ratio")
    imports = {name: command_seconds("-c", f"import {name}", repeats=3) for name in ("numpy", "sklearn.ensemble")}
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.json"
        for arguments, peer in (
            (("--help",), "numpy"),
            (("train", PIMA, "--label", "label", "-o", model), "sklearn.ensemble"),
            (("predict", model, PIMA), "sklearn.ensemble"),
        ):
            ours, theirs = command_seconds("-m", "dlmdist", *arguments, repeats=3), imports[peer]
            row(
                f"`dlmdist {arguments[0]}`",
                f"{ours:.2f}",
                f"`import {peer}`",
                f"{theirs:.2f}",
                at_most(ours / theirs, 2),
            )


def predict(options):
    from sklearn.svm import SVC

    header("data", "rules", "microseconds a row", "peer", "its microseconds", "times as fast")

    def compare(name, X, y, X_test, peer_name, peer, peer_rows, target):
        model = DecisionListMachine().fit(X, y)
        ours = 1e6 * seconds_of(model.predict, X_test) / len(X_test)
        theirs = 1e6 * seconds_of(peer.fit(X, y).predict, X_test[:peer_rows]) / len(X_test[:peer_rows])
        row(
            name, len(model.rules_), f"{ours:.3g}", peer_name, f"{theirs:,.2f}", at_least(theirs / ours, target, ",.0f")
        )

    X_test = generated(round(1_000_000 * options.scale), seed=1)[0]
    training = generated(round(20_000 * options.scale))
    compare(f"generated, {len(X_test):,} x 32", *training, X_test, "boosting", peers.boosting(), None, 2)
    X, y, X_test, _ = load("fashion_tops")
    rows = round(SVC_TRAINING_ROWS * options.scale)
    compare(f"Fashion-tops, trained on {rows:,}", X[:rows], y[:rows], X_test, "`SVC`", SVC(), SVC_TEST_ROWS, 500)


if __name__ == "__main__":
    parser = section_parser(__doc__)
    parser.add_argument("--earlier", metavar="FOLDER", help="a checkout of the earlier release, for first_train")
    run_sections(parser, (narrow, cv, text, memory, first_train, commands, predict))
