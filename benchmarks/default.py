"""The default list's errors, certificates and times, beside FIGS, CART and boosting.

    python benchmarks/default.py [SECTION...] [--seeds 3]

    suite      1.5 min   thirteen public tables, timed beside boosting
    concepts   1 min     noise-free rules that every seed must find
    paper      1.5 min   the eight sets of Marchand and Sokolova, over 10 folds
    images     3 min     MNIST's four pairs, Fashion-tops timed beside boosting, and ten-class MNIST
    text       15 s      Reuters
    peers      15 min    FIGS, CART and boosting on all of these; it runs only when named

The list's figures are means over the seeds. Run `peers` first: it keeps its results in the cache folder, and the other
sections print them. It uses one thread and reports CPU time, so the machine need not be quiet, and it resumes if it is
stopped. It needs imodels, for which docs/benchmarks.md sets up an environment.
FIGS and CART get 30 splits. Where a peer would be very slow it gets less data, and its cell says so.
"""

import json
from functools import cache, partial

import numpy as np
import pandas as pd
import peers as learners
from common import (
    CACHE,
    DATA,
    at_least,
    at_most,
    error_rate,
    first_rows,
    geometric_mean,
    header,
    load,
    markers,
    once_compiled,
    row,
    run_sections,
    section_parser,
)
from scipy import sparse
from threadpoolctl import threadpool_limits

from dlmdist import DecisionListMachine

SUITE = (
    *("bank", "contraceptive", "german", "mammography", "ring", "splice", "tic_tac_toe", "vehicle"),
    *("magic", "adult", "ijcnn1", "letter", "covertype_20k"),
)
PAPER_SETS = ("breastw", "bupa", "credit", "glass", "haberman", "heart", "pima", "usvotes")
MNIST_PAIRS = {f"MNIST {a}-{b}": (a, b) for a, b in ((1, 7), (2, 3), (4, 9), (5, 6))}
CONCEPTS = {
    "A and B": (2, lambda X: (X[:, :2] > 0.5).all(axis=1)),
    "A and B and C": (3, lambda X: (X[:, :3] > 0.4).all(axis=1)),
    "A and B and C and D": (4, lambda X: (X[:, :4] > 0.3).all(axis=1)),
    "two of three votes": (3, lambda X: (X[:, :3] > 0.5).sum(axis=1) >= 2),
    "a difference of two columns": (2, lambda X: X[:, 0] - X[:, 1] > 0.1),
}
"""How many of the first columns each label depends on, and how."""
MARKERS, MARKER_COLUMNS = "(A and B) or C among 300,000 markers", 300_000
FOUND_ERROR = 0.02
"""A concept counts as found if the list reads just its columns, and errs on no more than this share of new rows."""

PEERS = {"FIGS": learners.figs, "CART": learners.cart, "boosting": learners.boosting}
PEER_MARKERS, PEER_WORDS, FIGS_IMAGES, BOOSTING_DIGITS = 2000, 500, 5000, 20_000
"""The limits for slow peers: columns of markers, columns of text, rows of images, and rows of ten-class MNIST."""

cached_load = cache(load)


def splits(name, scale, marker_columns=MARKER_COLUMNS):
    """The task's X, y, X_test and y_test, for each of its folds."""
    if name in PAPER_SETS:
        frame = pd.read_csv(DATA / "paper" / f"{name}.csv")
        X, y = frame.drop(columns="label").to_numpy(float), frame["label"].to_numpy()
        folds = np.random.default_rng(0).permutation(len(y)) % 10
        tested = [folds == fold for fold in range(max(1, round(10 * scale)))]
        return [(X[~test], y[~test], X[test], y[test]) for test in tested]
    if name == MARKERS:
        columns = round(marker_columns * scale)
        return [(*markers(600, columns, seed=1), *markers(600, columns, seed=2))]
    if name in CONCEPTS:
        X = np.random.default_rng(1).random((12_000, 20))
        y = CONCEPTS[name][1](X)
        data = X[:2000], y[:2000], X[2000:], y[2000:]
    elif name in MNIST_PAIRS:
        X, y, X_test, y_test = cached_load("mnist")
        train, test = np.isin(y, MNIST_PAIRS[name]), np.isin(y_test, MNIST_PAIRS[name])
        data = X[train], y[train], X_test[test], y_test[test]
    else:
        data = cached_load(name)
    return [first_rows(data, scale)]


def fit_lists(name, options, **settings):
    """A frame with a row for each seed and fold."""
    results = []
    for X, y, X_test, y_test in splits(name, options.scale):
        for seed in range(options.seeds):
            seconds, _, model = once_compiled(DecisionListMachine(random_state=seed, **settings).fit, X, y)
            tests, error = model.model_.tests, error_rate(model, X_test, y_test)
            results.append(
                {
                    "error": error,
                    "errors": error * len(y_test),
                    "certificate": model.certificate_.risk,
                    "rules": len(model.rules_),
                    "tests": len(tests),
                    "named": sum(not test.anchors for test in tests),
                    "seconds": seconds,
                    "columns": model.model_.used_columns(),
                }
            )
    return pd.DataFrame(results)


def means(results):
    return results.mean(numeric_only=True)


def time_boosting(name, options):
    """Its seconds on all cores."""
    ((X, y, X_test, _),) = splits(name, options.scale)
    return once_compiled(learners.boosting().fit, learners.with_categories(X, X_test)[0], y).seconds


def peer_file(peer, name, options):
    return CACHE / "peers" / f"{peer} on {name} at scale {options.scale:g}.json"


def peer_result(peer, name, options):
    """What `peers` found, or None."""
    path = peer_file(peer, name, options)
    return json.loads(path.read_text()) if path.exists() else None


def peer_cells(names, options, figure="error", summary=np.mean, form=".2%"):
    cells = []
    for peer in PEERS:
        results = [peer_result(peer, name, options) for name in names]
        if None in results:
            cells.append("not run")
        else:
            cells.append(f"{summary([result[figure] for result in results]):{form}}{results[0]['limit']}")
    return cells


def fit_peer(peer, name, options):
    errors, tested, cpu, limit = 0, 0, 0.0, ""
    for X, y, X_test, y_test in splits(name, options.scale, PEER_MARKERS):
        if name == MARKERS:
            limit = f" (among {X.shape[1]:,} markers)"
        if sparse.issparse(X) and peer != "CART":
            (X, X_test), limit = learners.commonest_words(X, X_test, PEER_WORDS), f" (on {PEER_WORDS} words)"
        is_image = name in (*MNIST_PAIRS, "fashion_tops", "mnist")
        if most := {"FIGS": is_image * FIGS_IMAGES, "boosting": (name == "mnist") * BOOSTING_DIGITS}.get(peer):
            X, y, limit = X[:most], y[:most], f" (on {min(most, len(y)):,} rows)"
        X, X_test = (learners.with_categories if peer == "boosting" else learners.one_hot)(X, X_test)
        classes, codes = np.unique(y, return_inverse=True)
        model = PEERS[peer]()
        with threadpool_limits(1):
            cpu += once_compiled(model.fit, X, codes).cpu
            errors += int((classes[np.ravel(model.predict(X_test)).astype(int)] != y_test).sum())
        tested += len(y_test)
    return {"error": errors / tested, "errors": errors, "cpu": cpu, "limit": limit}


def peers(options):
    header("data", *(f"{peer}: test error; CPU seconds" for peer in PEERS))
    for name in (*SUITE, *CONCEPTS, MARKERS, *PAPER_SETS, "reuters", "fashion_tops", *MNIST_PAIRS, "mnist"):
        for peer in PEERS:
            if not (path := peer_file(peer, name, options)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(fit_peer(peer, name, options)))
        row(name, *map("{error:.2%}; {cpu:.2f}{limit}".format_map, (peer_result(p, name, options) for p in PEERS)))
    seconds = peer_cells(SUITE, options, "cpu", geometric_mean, ".2f")
    row("the suite: mean; geometric mean", *map("; ".join, zip(peer_cells(SUITE, options), seconds, strict=True)))


def suite(options):
    header("data", "tests", "test error", "certificate", *PEERS, "seconds", "boosting's seconds", "ratio")
    time_boosting("german", options)  # starts its threads
    found = []
    for name in SUITE:
        ours, theirs = means(fit_lists(name, options)), time_boosting(name, options)
        found.append(ours.to_dict() | {"boosting": theirs})
        times = (f"{value:.2f}" for value in (ours.seconds, theirs, ours.seconds / theirs))
        row(
            name,
            f"{ours.tests:.0f}",
            f"{ours.error:.2%}",
            f"{ours.certificate:.2%}",
            *peer_cells([name], options),
            *times,
        )
    table = pd.DataFrame(found)
    seconds, theirs = geometric_mean(table.seconds), geometric_mean(table.boosting)
    row(
        "the suite: median tests, mean errors, geometric mean times",
        at_most(table.tests.median(), 25, ".0f"),
        at_most(table.error.mean(), 0.15, ".2%"),
        at_most(table.certificate.mean(), 0.17, ".2%"),
        *peer_cells(SUITE, options),
        f"{seconds:.2f}",
        f"{theirs:.2f}",
        at_most(seconds / theirs, 1),
    )
    named = table.named.sum() / table.tests.sum()
    print(f"\nShare of the tests that are on named columns: {at_least(named, 0.8, '.0%')}.")


def concepts(options):
    header("concept", "seeds that find it", "tests", "test error", *PEERS, "seconds")
    for name in (*CONCEPTS, MARKERS):
        results, width = fit_lists(name, options), round(MARKER_COLUMNS * options.scale)
        planted = [0, width // 2, width - 1] if name == MARKERS else list(range(CONCEPTS[name][0]))
        found = sum(each.columns == planted and each.error <= FOUND_ERROR for each in results.itertuples())
        ours = means(results)
        cells = f"{ours.tests:.1f}", f"{ours.error:.2%}", *peer_cells([name], options), f"{ours.seconds:.2f}"
        row(name, at_least(found, options.seeds, "d"), *cells)


def paper(options):
    header("data", "errors over 10 folds", *PEERS)
    summed, total = partial(peer_cells, options=options, figure="errors", summary=sum, form="d"), 0
    for name in PAPER_SETS:
        errors = fit_lists(name, options).errors.sum() / options.seeds
        total += errors
        row(name, f"{errors:.1f}", *summed([name]))
    row("total", at_most(total, 610, ".1f"), *summed(PAPER_SETS))


def task_header():
    header("data", "rules", "test error", "certificate", *PEERS, "seconds")


def task_row(name, options, most_error=None, most_certificate=None, **settings):
    ours = means(fit_lists(name, options, **settings))
    figures = (
        f"{value:.2%}" if target is None else at_most(value, target, ".2%")
        for value, target in ((ours.error, most_error), (ours.certificate, most_certificate))
    )
    row(name, f"{ours.rules:.0f}", *figures, *peer_cells([name], options), f"{ours.seconds:.2f}")
    return ours


def images(options):
    task_header()
    pairs = pd.DataFrame([task_row(name, options, delta=0.01) for name in MNIST_PAIRS]).mean()
    figures = f"{pairs.rules:.0f}", f"{pairs.error:.2%}", at_most(pairs.certificate, 0.025, ".2%")
    row("the pairs' mean, at delta 0.01", *figures, *peer_cells(MNIST_PAIRS, options), f"{pairs.seconds:.2f}")
    tops = task_row("fashion_tops", options, 0.035, 0.039)
    task_row("mnist", options, 0.06, 0.07)
    theirs = time_boosting("fashion_tops", options)
    print(f"\nBoosting takes {theirs:.1f} s on Fashion-tops. Our time over its: {at_most(tops.seconds / theirs, 0.5)}.")


def text(options):
    task_header()
    task_row("reuters", options, 0.031)


if __name__ == "__main__":
    parser = section_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds each list is trained with")
    run_sections(parser, (suite, concepts, paper, images, text), on_request=(peers,))
