"""The on-line learners: certificates on public data, and speed beside scikit-learn, River and Vowpal Wabbit.

python benchmarks/online.py [certificates] [ridge] [speed] [ridge_speed] [memory] [--rows 1000000]
"""

import argparse
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, generated, header, load, row, timed
from sklearn.linear_model import Perceptron, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dlmdist import OnlineRidge, PNormPerceptron
from dlmdist.data.blocks import Block
from dlmdist.data.schema import Schema
from dlmdist.online.preparing import encoder_for
from dlmdist.online.runs import LearnerRun, LearningTask
from dlmdist.settings.online import PerceptronSettings

SLOW_PEER_ROWS = 50_000
RIDGE_SHAPES = (
    *((rows, 8) for rows in (20_000, 50_000, 100_000, 200_000)),
    *((rows, 20) for rows in (50_000, 100_000, 300_000)),
    *((1_000_000, 5), (1_000_000, 32), (100_000, 100), (20_000, 500)),
)
WIDE_FIT = """
import resource, numpy as np, psutil
from dlmdist import PNormPerceptron

random = np.random.default_rng(0)
PNormPerceptron().fit(random.integers(3, size=(200, 5000), dtype=np.uint8), np.arange(200) % 2)
before = psutil.Process().memory_info().rss
X = np.empty((200, 1_000_000), np.uint8)
for row in X:
    row[:] = random.random(len(row)) < {share}
PNormPerceptron().fit(X, np.arange(200) % 2)
print((1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / X.nbytes)
"""


def percent(value):
    return "" if value is None else f"{value:.2%}"


def certificates(_):
    X, y, X_test, y_test = load("fashion_tops")
    sets = {
        "Fashion-tops": ((X, y), (X_test, y_test), "5.0%"),
        "MAGIC, as stored": ((DATA / "large" / "magic.parquet", "label"), None, "23%"),
    }
    header("data", "select", "certificate", "target", "Theorem 3", "margin bound", "test error", "seconds")
    for name, (training, test, target) in sets.items():
        for select in ("checkpoint", "penalized"):
            seconds, model = timed(lambda: PNormPerceptron(select=select).fit(*training))  # noqa: B023
            bounds = model.certificate_
            cells = (bounds.paper, bounds.margin_bound, test and 1 - model.score(*test))
            goal = target if select == "checkpoint" else ""
            row(name, select, percent(bounds.risk), goal, *map(percent, cells), f"{seconds:.1f}")


def ridge(_):
    """Root mean squared errors, in the target's units."""
    header("data", "learner", "certificate", "paper", "eigenvalue bound", "test, clipped", "test", "batch Ridge")
    for path in sorted((DATA / "regression").glob("*.csv")):
        table = pd.read_csv(path).to_numpy()
        train, test = np.split(np.random.default_rng(0).permutation(table), [int(0.8 * len(table))])
        batch = make_pipeline(StandardScaler(), Ridge()).fit(train[:, :-1], train[:, -1]).predict(test[:, :-1])
        learners = {select: OnlineRidge(select=select) for select in ("checkpoint", "penalized", "average")}
        if len(train) <= 10_000:
            learners["rbf, three alphas"] = OnlineRidge([0.01, 0.1, 1], kernel="rbf")
        for name, model in learners.items():
            predicted, truth = model.fit(train[:, :-1], train[:, -1]).predict(test[:, :-1]), test[:, -1]
            pairs = ((predicted, truth.clip(*model.y_range_)), (predicted, truth), (batch, truth))
            bounds = model.certificate_
            squares = (bounds.risk, bounds.paper, bounds.eigenvalue_bound, *(np.mean((a - b) ** 2) for a, b in pairs))
            row(path.stem, name, *("" if square is None else f"{square**0.5:,.1f}" for square in squares))


def learning_pass(X, y):
    """Scaling and learning, without checking the input, shuffling or certifying."""
    settings, schema, block = PerceptronSettings(), Schema(X.shape[1]), Block(X, y)
    encoder = encoder_for(block.take(slice(1000)), schema, settings)
    LearnerRun(LearningTask(settings, schema, np.array([0, 1]), None, encoder, 1000), 2.0).learn(block)


def river_seconds(X, y):
    from river.linear_model import Perceptron

    rows, learner = [dict(enumerate(x)) for x in X.tolist()], Perceptron()
    return timed(lambda: [learner.learn_one(x, label) for x, label in zip(rows, (y == 1).tolist(), strict=True)])[0]


def vowpal_wabbit_seconds(X, y):
    """One pass of its own driver over its binary cache, so that parsing text is not counted."""
    from vowpalwabbit import Workspace

    with tempfile.TemporaryDirectory() as folder:
        text, cache = Path(folder, "rows.vw"), Path(folder, "rows.cache")
        layout = "%d | " + " ".join(f"{column}:%.6g" for column in range(X.shape[1]))
        np.savetxt(text, np.column_stack([2 * y - 1, X]), fmt=layout)

        def learn():
            options = ["--quiet", "--sgd", "--loss_function", "hinge", "-d", str(text), "--cache_file", str(cache)]
            workspace = Workspace(arg_list=options)
            assert workspace.get_weighted_examples() == len(y)
            workspace.finish()

        learn()
        return timed(learn, 3)[0]


def speed(rows):
    X, y = generated(rows)
    runs = {
        "dlmdist, learning pass": lambda: learning_pass(X, y),
        "dlmdist, partial_fit": lambda: PNormPerceptron().partial_fit(X, y, [0, 1]),
        "dlmdist, certified fit": lambda: PNormPerceptron().fit(X, y),
        "scikit-learn, one epoch": lambda: Perceptron(max_iter=1, tol=None).fit(X, y),
        "scikit-learn, one epoch, shuffle=False": lambda: Perceptron(max_iter=1, tol=None, shuffle=False).fit(X, y),
    }
    seconds = {name: timed(run, 5)[0] for name, run in runs.items()}
    some = min(rows, SLOW_PEER_ROWS)
    seconds[f"River, scaled from {some:,} rows"] = river_seconds(X[:some], y[:some]) * rows / some
    if find_spec("vowpalwabbit"):
        seconds["Vowpal Wabbit, from its cache"] = vowpal_wabbit_seconds(X, y)
    header(f"{rows:,} x {X.shape[1]}", "seconds", "in learning passes", "in epochs of scikit-learn")
    for name, taken in seconds.items():
        ratios = (taken / seconds[unit] for unit in ("dlmdist, learning pass", "scikit-learn, one epoch"))
        row(name, f"{taken:.3f}", *(f"{ratio:.2f}" for ratio in ratios))
    print("\nTargets: an epoch takes at least 2 learning passes, River at least 50, and a fit at most 5 epochs.")


def ridge_speed(_):
    header("rows x columns", "OnlineRidge, seconds", "Ridge, seconds", "ratio")
    for rows, columns in RIDGE_SHAPES:
        random = np.random.default_rng(0)
        X = random.standard_normal((rows, columns))
        y = X @ random.standard_normal(columns) + random.standard_normal(rows)
        ours, theirs = (timed(lambda: model.fit(X, y), 5)[0] for model in (OnlineRidge(), Ridge()))  # noqa: B023
        row(f"{rows:,} x {columns}", f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs:.2f}")
    print("\nTarget: a ratio of at most 1.5.")


def memory(_):
    """Each fit runs in a process of its own, so that the peak is its own."""
    header("Perceptron on 200 x 1,000,000 uint8", "peak memory with the input, in inputs")
    for share in (0.5, 0.05):
        ratio = float(subprocess.check_output([sys.executable, "-c", WIDE_FIT.format(share=share)]))
        row(f"{share:.0%} ones", f"{ratio:.2f}")
    print("\nTarget: at most 5.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (certificates, ridge, speed, ridge_speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.rows)
        print()
