"""The default fit: its errors, certificates and times beside other learners.

python benchmarks/default.py [targets] [seeds] [paper] [sets | sets=NAME] [holdout]
"""

import multiprocessing
import sys

import numpy as np
import pandas as pd
from common import DATA, generated, header, load, row, timed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from dlmdist import DecisionListMachine
from dlmdist.certificate.tails import binomial_bound

SETS = "fashion_tops fashion_mnist mnist magic ijcnn1 shuttle skin letter covertype_20k adult diabetes130"
PAPER_SETS = "breastw bupa credit glass haberman heart pima usvotes"


def error(model, X, y):
    return f"{(model.predict(X) != y).mean():.2%}"


def targets():
    header("data", "settings", "rules", "certificate", "test error")

    def report(name, X, y, X_test, y_test, **settings):
        model = DecisionListMachine(**settings).fit(X, y)
        given = ", ".join(f"`{key}={value!r}`" for key, value in settings.items())
        row(name, given, len(model.rules_), f"{model.certificate_.risk:.2%}", error(model, X_test, y_test))
        return model.certificate_.risk

    X, y, X_test, y_test = load("mnist")
    risks = []
    for pair in ((1, 7), (2, 3), (4, 9), (5, 6)):
        train, test = np.isin(y, pair), np.isin(y_test, pair)
        risks.append(report(f"MNIST {pair[0]}-{pair[1]}", X[train], y[train], X_test[test], y_test[test], delta=0.01))
    row("their mean", "", "", f"{np.mean(risks):.2%}", "")
    report("MNIST, ten classes", X, y, X_test, y_test, select="none")
    report("generated, 2 million x 32", *generated(2_000_000), *generated(200_000, seed=1))


def seeds():
    header("data", "mean certificate", "its range", "mean test error", "its range")
    for name in ("fashion_tops", "magic", "ijcnn1", "adult"):
        X, y, X_test, y_test = load(name)
        models = [DecisionListMachine(random_state=seed).fit(X, y) for seed in range(5)]
        cells = []
        for values in zip(*((each.certificate_.risk, 1 - each.score(X_test, y_test)) for each in models), strict=True):
            cells += [f"{np.mean(values):.2%}", f"{min(values):.2%} to {max(values):.2%}"]
        row(name, *cells)


def paper():
    errors = []
    for name in PAPER_SETS.split():
        frame = pd.read_csv(DATA / "paper" / f"{name}.csv")
        X, y = frame.drop(columns="label").to_numpy(float), frame["label"].to_numpy()
        folds = np.random.default_rng(0).permutation(len(y)) % 10
        models = [DecisionListMachine().fit(X[folds != fold], y[folds != fold]) for fold in range(10)]
        errors.append(sum((model.predict(X[folds == k]) != y[folds == k]).sum() for k, model in enumerate(models)))
    header(*PAPER_SETS.split(), "total")
    row(*errors, sum(errors))


def as_numbers(X, X_test):
    """With text columns one-hot, and the 30 commonest values of each kept."""
    if isinstance(X, np.ndarray):
        return X, X_test
    both = pd.concat([X, X_test])
    for name in both.select_dtypes(exclude="number"):
        both[name] = both[name].where(both[name].isin(both[name].value_counts().index[:30]))
    numbers = pd.get_dummies(both).to_numpy(np.float32)
    return numbers[: len(X)], numbers[len(X) :]


def fit_peer(peer, X, y, pipe):
    pipe.send("started")
    pipe.send(timed(lambda: peer.fit(X, y))[0])


def peer_time(peer, X, y, ours, patience):
    """The peer is stopped once it has taken `patience` times as long."""
    context = multiprocessing.get_context("spawn")
    ours_end, its_end = context.Pipe()
    process = context.Process(target=fit_peer, args=(peer, X, y, its_end))
    process.start()
    ours_end.recv()
    seconds = ours_end.recv() if ours_end.poll(patience * ours) else None
    process.kill()
    name = "SVC" if isinstance(peer, SVC) else "boosting"
    return f"{name} over {patience}" if seconds is None else f"{name} {seconds / ours:.1f}"


def sets(names=SETS):
    header("data", "rows", "rules", "certificate", "test error", "CART's", "seconds", "peer's time over ours")
    for name in names.split():
        X, y, X_test, y_test = load(name)
        seconds, model = timed(lambda X=X, y=y: DecisionListMachine().fit(X, y))
        numbers, test_numbers = as_numbers(X, X_test)
        tree = DecisionTreeClassifier(max_leaf_nodes=max(2, len(model.rules_) + 1), random_state=0).fit(numbers, y)
        peers = []
        if len(y) + len(y_test) >= 40_000:
            if X.shape[1] > 100:
                peers.append(peer_time(HistGradientBoostingClassifier(), numbers, y, seconds, 3))
            if X.shape[1] <= 100:
                peers.append(peer_time(SVC(), StandardScaler().fit_transform(numbers), y, seconds, 3))
            if name == "fashion_tops":
                peers.append(peer_time(SVC(), numbers / 255, y, seconds, 10))
        figures = f"{model.certificate_.risk:.2%}", error(model, X_test, y_test), error(tree, test_numbers, y_test)
        row(name, f"{len(y):,}", len(model.rules_), *figures, f"{seconds:.1f}", "; ".join(peers))


def holdout():
    header("data", "certificate", "bound from a held-out fifth", "test error", "boosting's test error")
    for name in ("magic", "adult", "letter", "ijcnn1"):
        X, y, X_test, y_test = load(name)
        held = np.random.default_rng(0).permutation(len(y)) % 5 == 0
        model, smaller = DecisionListMachine().fit(X, y), DecisionListMachine().fit(X[~held], y[~held])
        bound = binomial_bound(int(held.sum()), int((smaller.predict(X[held]) != y[held]).sum()), 0, 0.05)
        numbers, test_numbers = as_numbers(X, X_test)
        boosted = error(HistGradientBoostingClassifier(random_state=0).fit(numbers, y), test_numbers, y_test)
        row(name, f"{model.certificate_.risk:.2%}", f"{bound:.2%}", error(model, X_test, y_test), boosted)


if __name__ == "__main__":
    for width in (20, 300):  # compiles the kernels
        X, y = generated(4000, width)
        for dtype in (np.uint8, np.float32, np.float64):
            DecisionListMachine(max_rules=2).fit((X * 10 + 100).astype(dtype), y)
    for section in sys.argv[1:] or ("targets", "seeds", "paper", "sets", "holdout"):
        name, *arguments = section.split("=")
        {"targets": targets, "seeds": seeds, "paper": paper, "sets": sets, "holdout": holdout}[name](*arguments)
        print()
