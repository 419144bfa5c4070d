"""A list depends on no row that its certificate counts."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from search.tables import dataset, disc, patients, predictive_parts, sample_of, slanted

from dlmdist import DecisionListMachine, SetCoveringMachine
from dlmdist.certificate import border_decoding, list_code
from dlmdist.certificate.options import resolve
from dlmdist.certificate.setup import Setup
from dlmdist.settings.lists import ListSettings
from dlmdist.settings.validation import validated

ANCHORED = ("ball", "hole", "halfspace")


def wide(rows, seed=0):
    return slanted(rows, seed, width=1500)


def pictures(rows, seed=0):
    """Many columns in one unit, of which a few tell the classes apart."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    return random.normal(size=(rows, 100)) + np.outer(y, np.arange(100) < 12), y


def distances(rows, seed=0):
    X, y = slanted(rows, seed)
    return cdist(X, X), y


def with_other_rows(make, X, y, rows):
    """The table with these rows far from all others, in new categories, and nearly all of one class."""
    other, labels = make(len(y), 1)[0], y.copy()
    labels[rows] = np.unique(y)[(np.arange(len(rows)) > 0).astype(int)]
    is_changed = np.isin(np.arange(len(y)), rows)[:, None]
    if make is distances:
        return np.where(is_changed | is_changed.T, other * 7, X), labels
    if isinstance(X, pd.DataFrame):
        other = other.assign(glucose=other.glucose * 7, site=other.site.replace({"lung": "new", "skin": "bone"}))
        return pd.concat([X.drop(index=rows), other.iloc[rows]]).sort_index(), labels
    return np.where(is_changed, other * 7 + 1, X), labels


HELD_OUT = {
    "small": (disc, 60, {}),
    "categories": (patients, 700, {}),
    "balanced": (patients, 500, {"class_weight": "balanced"}),
    "scaled distances": (disc, 500, {"kinds": ANCHORED}),
    "contrasted distances": (pictures, 700, {"kinds": "halfspace"}),
    "screened": (wide, 400, {}),
    "precomputed": (distances, 300, {"metric": "precomputed"}),
    "cv": (disc, 300, {"select": "cv"}),
    "risk": (patients, 500, {"objective": "risk"}),
    "covering machine": (disc, 300, {"form": "auto"}),
    "greedy": (disc, 300, {"search": "greedy", "class_weight": "balanced", "candidates": 40}),
    "greedy cv": (patients, 300, {"search": "greedy", "select": "cv", "kinds": "threshold"}),
    "greedy precomputed": (distances, 200, {"search": "greedy", "metric": "precomputed", "kinds": "ball"}),
    "long": (patients, 3000, {"class_weight": "balanced"}),
    "long risk": (disc, 3000, {"objective": "risk"}),
    "long distances": (disc, 3000, {"kinds": ANCHORED}),
    "long screened": (wide, 1200, {}),
    "long greedy": (disc, 3000, {"search": "greedy", "kinds": "ball", "candidates": 40}),
}


@pytest.mark.parametrize(
    ("case", "grouped"), [*((case, False) for case in HELD_OUT), ("categories", True), ("greedy", True), ("long", True)]
)
def test_held_out_rows_change_nothing_that_predicts(case, grouped):
    make, rows, settings = HELD_OUT[case]
    (X, y), random = make(rows), np.random.default_rng(0)
    weights = None if "greedy" in case else random.uniform(0.5, 2, rows)
    groups = random.integers(rows // 4, size=rows) if grouped else None

    def fit(X, y, weights):
        machine = SetCoveringMachine if "form" in settings else DecisionListMachine
        with sample_of(600 if "long" in case else None):
            return machine(certify="held-out", max_rules=4, **settings).fit(X, y, weights, groups=groups)

    model = fit(X, y, weights)
    held_out = model.counted_rows()
    if grouped:
        assert set(groups[held_out]).isdisjoint(np.delete(groups, held_out))
    if weights is not None:
        weights[held_out] *= 1000
    other = fit(*with_other_rows(make, X, y, held_out), weights)
    assert model.rules_ and predictive_parts(other) == predictive_parts(model)
    assert np.array_equal(other.predict_proba(X), model.predict_proba(X))
    for field in ("class_weights", "search_counts", "spreads"):
        assert getattr(other.model_.training, field) == getattr(model.model_.training, field)
    assert np.array_equal(other.counted_rows(), held_out) and other.certificate_ != model.certificate_


def decoded_on(model, X, y):
    rows = dataset(X, y)
    options = resolve(validated(ListSettings, model.training.settings), model.schema, rows.class_counts[0], rows.rows)
    setup = Setup.fixed(rows, options, "compression", None)
    if options.greedy:
        return border_decoding.decode(setup, model.message, setup.read_table)
    return list_code.decode(setup, list_code.list_code(setup, setup.read_table), model.message, setup.read_table)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (disc, {}),
        (patients, {}),
        (patients, {"kinds": ANCHORED}),
        (disc, {"metric": "rbf", "kinds": ("ball", "hole")}),
        (pictures, {"kinds": "halfspace"}),
        (disc, {"constrained": True, "kinds": ("ball", "hole"), "penalty": 2}),
        (patients, {"search": "greedy", "kinds": "threshold"}),
    ],
)
def test_a_message_gives_the_same_list_whatever_the_counted_rows(make, settings):
    X, y = make(500)
    estimator = DecisionListMachine(certify="compression", max_rules=4, **settings).fit(X, y)
    model, rebuilt = (
        estimator.model_,
        decoded_on(estimator.model_, *with_other_rows(make, X, y, estimator.counted_rows())),
    )
    assert model.rules and rebuilt.rules == tuple(rule.tests for rule in model.rules)
    assert [model.classes[output] for output in rebuilt.outputs] == [
        *(rule.output for rule in model.rules),
        model.default,
    ]
    assert (rebuilt.distance, rebuilt.named_rows) == (model.distance, model.named_rows)
    assert rebuilt.nats == model.certificate.nats
