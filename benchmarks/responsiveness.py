"""What a user waits for: starting the commands, a small fit, and prediction. Each is timed beside its peer.

python benchmarks/responsiveness.py [commands] [fit] [predict] [images]

SVC is fitted on Fashion-tops once, which takes minutes, and kept in the system's temporary folder. Its `predict` is
timed on 500 test rows, and ours on all 10,000, so that row compares the time for one row.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, generated, header, load, row, timed
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.svm import SVC

from dlmdist import DecisionListMachine

SVC_FILE = Path(tempfile.gettempdir()) / "dlmdist-svc-fashion_tops.pkl"
SVC_ROWS = 500


def compare(work, ours, peer, theirs, most):
    """`most` is the target for our time over the peer's."""

    def in_words(ratio):
        return f"{ratio:,.2f} times as long" if ratio >= 1 else f"{1 / ratio:,.1f} times as fast"

    cells = (f"{ours:.3g}", peer, f"{theirs:.3g}", in_words(ours / theirs), in_words(most))
    row(work, *cells, "yes" if ours <= most * theirs else "no")


def commands():
    # As after a usual install, Python keeps its compiled modules.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def seconds(*command):
        return timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True), repeats=5)[0]

    dlmdist, pima = Path(sys.executable).with_name("dlmdist"), DATA / "paper" / "pima.csv"
    numpy, ensemble = (seconds(sys.executable, "-c", f"import {name}") for name in ("numpy", "sklearn.ensemble"))
    compare("`dlmdist --help`", seconds(dlmdist, "--help"), "`import numpy`", numpy, 2)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.json"
        for arguments in (("train", pima, "--label", "label", "-o", model), ("predict", model, pima)):
            work = f"`dlmdist {arguments[0]}` on pima"
            compare(work, seconds(dlmdist, *arguments), "`import sklearn.ensemble`", ensemble, 2)


def fit():
    X, y = make_classification(1000, 20, n_informative=8, random_state=0)
    ours, theirs = (
        timed(lambda e=e: e().fit(X, y), repeats=4)[0] for e in (DecisionListMachine, RandomForestClassifier)
    )
    compare("default fit, 1,000 x 20", ours, "`RandomForestClassifier`", theirs, 1)


def predict():
    training, (X, _) = generated(20_000), generated(1_000_000, seed=1)
    model, peer = DecisionListMachine().fit(*training), HistGradientBoostingClassifier(random_state=0).fit(*training)
    ours, theirs = (timed(lambda each=each: each.predict(X), repeats=3)[0] for each in (model, peer))
    compare(
        f"`predict`, 1,000,000 x 32, {len(model.rules_)} rules", ours, "`HistGradientBoostingClassifier`", theirs, 1 / 2
    )


def images():
    X, y, X_test, _ = load("fashion_tops")
    model = DecisionListMachine().fit(X, y)
    ours = timed(lambda: model.predict(X_test), repeats=5)[0] / len(X_test)
    peer = fitted_svc(X, y)
    theirs = timed(lambda: peer.predict(X_test[:SVC_ROWS]))[0] / SVC_ROWS
    compare(
        f"`predict`, Fashion-tops, {len(model.rules_)} rules, a row",
        ours,
        f"`SVC`, on {SVC_ROWS} rows",
        theirs,
        1 / 500,
    )


def fitted_svc(X, y):
    # The folder is open to all users, and a pickle runs code, so only one's own file is read.
    if SVC_FILE.exists() and SVC_FILE.lstat().st_uid == os.getuid():
        return pickle.loads(SVC_FILE.read_bytes())
    peer = SVC(cache_size=2000).fit(X.astype(np.float64), y)
    with tempfile.NamedTemporaryFile(delete=False) as draft:
        pickle.dump(peer, draft)
    Path(draft.name).replace(SVC_FILE)
    return peer


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, fit, predict, images)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"{unknown.pop()} is not one of {', '.join(parts)}")
    header("work", "seconds", "peer", "its seconds", "result", "target", "met")
    for name in chosen:
        parts[name]()
