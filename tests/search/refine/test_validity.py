"""The certificate holds, and a list depends on nothing but its message and the uncounted rows."""

import numpy as np
import pandas as pd
import pytest
from dlmdist.certificate.decoding import decode
from msgspec.structs import replace
from scipy.stats import binom

from dlmdist import DecisionListMachine, SetCoveringMachine
from dlmdist.certificate.draw import draw
from dlmdist.certificate.verification import VerificationError
from dlmdist.data.opening import open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner, silent
from dlmdist.search.options import codebook, resolve
from dlmdist.search.problem import Problem
from dlmdist.settings.lists import ListSettings


def population(rows, seed, width=4):
    """A noisy disc, in columns of very different units, sorted by class as files often are."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    y = (np.hypot(X[:, 0] - 0.5, X[:, 1]) < 1.3) ^ (random.random(rows) < 0.05)
    order = np.argsort(y, kind="stable")
    return (X * np.geomspace(1e-2, 1e3, width))[order], y[order]


def pictures(rows, seed):
    """Many columns in one unit, of which a few tell the classes apart."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    return random.normal(size=(rows, 300)) + np.outer(y, np.arange(300) < 12), y


@pytest.mark.parametrize("settings", [{}, {"search": "greedy", "kinds": ("ball", "hole"), "penalty": 2}])
def test_the_true_risk_lies_below_the_certificate(settings):
    X_new, y_new = population(50_000, 1000)
    for seed in range(10):
        model = DecisionListMachine(delta=0.001, **settings).fit(*population(400, seed))
        wrong = model.predict(X_new) != y_new
        assert wrong.mean() < model.certificate_.risk < 0.5
        assert all(wrong[y_new == label].mean() < risk for label, risk in model.certificate_.per_class.items())


@pytest.mark.parametrize("select", ["bound", "none"])
def test_random_labels_are_seldom_certified_below_chance(select):
    random, trials, delta = np.random.default_rng(0), 25, 0.2
    fits = (
        DecisionListMachine(delta=delta, select=select, max_rules=4).fit(
            random.normal(size=(60, 8)), random.integers(2, size=60)
        )
        for _ in range(trials)
    )
    assert sum(model.certificate_.risk < 0.5 for model in fits) <= delta * trials


def test_anyone_can_recompute_the_risk_and_its_errors():
    X, y = population(2000, 0)
    model = DecisionListMachine().fit(X, y)
    certificate, stored = model.certificate_, model.model_
    assert binom.logcdf(certificate.errors, certificate.rows, certificate.risk) == pytest.approx(
        np.log(0.05) - certificate.nats
    )
    assert certificate.rows == len(y) - len(stored.named_rows) - stored.training.set_aside
    wrong = int((model.predict(X) != y).sum())
    assert wrong - (len(y) - certificate.rows) <= certificate.errors <= wrong


def decoded_on(model, X, y):
    dataset = Dataset(open_table(X, y), Runner())
    classes, counts = dataset.class_counts
    options = resolve(ListSettings(**model.training.settings), model.schema, classes, counts)
    book = codebook(options, model.schema, len(classes), model.training.draw)
    problem = Problem(dataset, options, book, classes, draw(len(y), book.sample, options.seed), None, silent)
    return decode(problem, model.message, problem.read_table)


@pytest.mark.parametrize(
    ("make", "estimator"),
    [
        (population, DecisionListMachine()),
        (population, DecisionListMachine(metric="rbf", kinds=("ball", "hole"))),
        (population, DecisionListMachine(constrained=True, kinds=("ball", "hole"), penalty=2)),
        (population, SetCoveringMachine()),
        (pictures, DecisionListMachine(kinds="halfspace")),
    ],
)
def test_other_counted_rows_give_the_same_list(make, estimator):
    (X, y), (other_X, other_y) = make(1000, 0), make(1000, 1)
    model = estimator.fit(X, y).model_
    kept = decoded_on(model, X, y).uncounted
    assert len(kept) == len(y) - model.certificate.rows and model.distance.scales is not None
    other_X, other_y = other_X * 7 + 1, other_y[::-1].copy()
    other_X[kept], other_y[kept] = X[kept], y[kept]
    rebuilt = decoded_on(model, other_X, other_y)
    assert rebuilt.rules == tuple(replace(rule, right=0, wrong=0, counts=(0, 0)) for rule in model.rules)
    assert (rebuilt.distance, rebuilt.named_rows, rebuilt.nats) == (
        model.distance,
        model.named_rows,
        model.certificate.nats,
    )


def first_changed(items, **changes):
    return (replace(items[0], **changes), *items[1:])


EDITS = {
    "threshold": lambda m: replace(m, rules=first_changed(m.rules, threshold=m.rules[0].threshold * 1.000001)),
    "output": lambda m: replace(m, rules=first_changed(m.rules, output=not m.rules[0].output)),
    "default": lambda m: replace(m, default=not m.default),
    "anchor": lambda m: replace(m, named_rows=first_changed(m.named_rows, values=(0.0,) * 4)),
    "scales": lambda m: replace(m, distance=replace(m.distance, scales=None)),
    "nats": lambda m: replace(m, certificate=replace(m.certificate, nats=1.0)),
    "risk": lambda m: replace(m, certificate=replace(m.certificate, risk=m.certificate.risk * 0.999)),
    "delta": lambda m: replace(m, certificate=replace(m.certificate, delta=0.001)),
    "message": lambda m: replace(m, message=m.message[:-1]),
    "pool": lambda m: replace(m, training=replace(m.training, draw=(1000, 1001, 31))),
    "seed": lambda m: replace(m, training=replace(m.training, settings=m.training.settings | {"random_state": 1})),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_model_does_not_verify(edit):
    X, y = population(1000, 0)
    model = DecisionListMachine(kinds=("ball", "hole")).fit(X, y)
    assert model.verify(X, y) == model.certificate_
    model.model_ = EDITS[edit](model.model_)
    with pytest.raises(VerificationError):
        model.verify(X, y)


def test_other_data_does_not_verify():
    X, y = population(1000, 0)
    frame = pd.DataFrame(X).add_prefix("x").assign(text=np.where(y, "in", None))
    model = DecisionListMachine().fit(frame, y)
    assert model.verify(frame[frame.columns[::-1]], y) == model.certificate_
    nudged = frame.copy()
    nudged.iloc[500, 3] += 1e-9
    for other, labels in [(nudged, y), (frame[1:], y[1:]), (frame[::-1], y[::-1]), (frame, np.roll(y, 1))]:
        with pytest.raises(VerificationError):
            model.verify(other, labels)
