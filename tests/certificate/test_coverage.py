"""On populations with known risk, each certified statement fails in at most a share delta of many small fits.

Delta is large, so that a bound which is a little too low fails far more often than that.
"""

import math
from functools import cache

import numpy as np
import pytest
from scipy.stats import beta, binom

from dlmdist import DecisionListMachine
from dlmdist.certificate.draw import draw, random_stream
from dlmdist.certificate.split import held_out_rows

DELTA = 0.3
MODES = {
    "held-out": (200, {"certify": "held-out", "select": "none", "max_rules": 2, "kinds": "threshold"}),
    "both": (60, {"max_rules": 2}),
    "refined": (100, {"certify": "compression", "select": "none", "max_rules": 2, "kinds": "threshold"}),
    "greedy": (150, {"search": "greedy", "select": "none", "max_rules": 3, "penalty": 1, "kinds": "threshold"}),
}
"""The number of fits, and their settings. With `select="none"` a list fits the noise."""


def is_plausible(failures):
    """Whether so many trials can fail if each does with a chance of at most DELTA."""
    return binom.sf(sum(failures) - 1, len(failures), DELTA) > 1e-3


def features(random, rows):
    return random.normal(size=(rows, 6))


def chances(X):
    """Of each class."""
    positive = np.where(X[:, 0] > 0, 0.7, 0.35)
    return np.column_stack([1 - positive, positive])


def sorted_sample(random, rows):
    X = features(random, rows)
    y = (random.random(rows) < chances(X)[:, 1]).astype(int)
    return X[np.argsort(y)], np.sort(y)


NEW = features(np.random.default_rng(10**6), 10_000)


class Truth:
    """A model's certificate, and the true values of what it bounds. `new_chances` is rows by classes."""

    def __init__(self, model, X, new_chances):
        self.certificate, decided = model.certificate_, model.apply(X)
        outputs = np.array([*(rule.output for rule in model.rules_), model.default_])
        missed = new_chances * (outputs[decided, None] != [0, 1])
        self.risk, self.class_risks = missed.sum() / new_chances.sum(), missed.sum(axis=0) / new_chances.sum(axis=0)
        self.rates = {
            place: 1 - missed[decided == place].sum() / new_chances[decided == place].sum() for place in set(decided)
        }

    def breaks_risk(self):
        return self.risk > self.certificate.risk

    def breaks_class_risks(self):
        return any(self.class_risks[label] > bound for label, bound in self.certificate.class_risks)

    def breaks_rule_rates(self):
        intervals = self.certificate.rule_rates
        return not all(intervals[place].low <= rate <= intervals[place].high for place, rate in self.rates.items())

    def bound_at(self, nats):
        errors, rows = self.certificate.errors, self.certificate.rows
        return 1.0 if errors == rows else beta.isf(DELTA * math.exp(-nats), errors + 1, rows - errors)


STATEMENTS = [Truth.breaks_risk, Truth.breaks_class_risks, Truth.breaks_rule_rates]


@cache
def trials(mode):
    """The data's seed is the model's, as a user who simulates would have it."""
    count, settings = MODES[mode]
    models = (
        DecisionListMachine(delta=DELTA, random_state=seed, **settings).fit(
            *sorted_sample(np.random.default_rng(seed), 100)
        )
        for seed in range(count)
    )
    return [Truth(model, NEW, chances(NEW)) for model in models]


@pytest.mark.parametrize("mode", MODES)
def test_every_statement_holds_often_enough(mode):
    for breaks in STATEMENTS:
        assert is_plausible([breaks(truth) for truth in trials(mode)]), breaks.__name__
    for truth in trials(mode):
        assert truth.certificate.risk == pytest.approx(truth.bound_at(truth.certificate.nats))

    # The same test notices a bound that charges a nat too few for held-out rows, or a twentieth of a code's length.
    def undercharged(certificate):
        return certificate.nats - 1 if certificate.method == "held-out" else certificate.nats / 20

    if mode != "both":
        assert not is_plausible(
            [truth.risk > truth.bound_at(undercharged(truth.certificate)) for truth in trials(mode)]
        )


def test_trying_both_certificates_is_paid_for():
    X, y = sorted_sample(np.random.default_rng(0), 300)
    for labels in (y, X[:, 1] > 0):
        both, *alone = (
            DecisionListMachine(certify=method).fit(X, labels).certificate_
            for method in ("auto", "held-out", "compression")
        )
        (same,) = (certificate for certificate in alone if certificate.method == both.method)
        assert (both.rows, both.errors, both.nats) == (same.rows, same.errors, pytest.approx(same.nats + math.log(2)))


def subjects(random, count):
    """A subject's visits are nearly alike and share a label. Those with many visits are the easy ones."""
    centres = features(random, count)
    visits = np.where(centres[:, 1] > 0.5, 20, 2)
    positive = np.where(visits == 20, centres[:, 0] > 0, 0.5)
    subject = np.repeat(np.arange(count), visits)
    X = centres[subject] + 1e-3 * features(random, len(subject))
    return X, (random.random(count) < positive).astype(int)[subject], subject, positive[subject]


@pytest.mark.parametrize(("certify", "count"), [("auto", 80), ("compression", 30), (None, 25)])
def test_a_new_subjects_risk_is_bounded_only_if_the_groups_are_given(certify, count):
    X_new, _, subject, positive = subjects(np.random.default_rng(10**6), 2000)
    new_chances = np.column_stack([1 - positive, positive]) / np.bincount(subject)[subject, None]
    truths = []
    for seed in range(count):
        X, y, groups, _ = subjects(np.random.default_rng(seed), 80)
        model = DecisionListMachine(delta=DELTA, kinds="threshold", max_rules=2, certify=certify or "held-out")
        truths.append(Truth(model.fit(X, y, groups=groups if certify else None), X_new, new_chances))
    if certify is None:
        assert not is_plausible([truth.breaks_risk() for truth in truths])
        return
    for breaks in STATEMENTS:
        assert is_plausible([breaks(truth) for truth in truths]), breaks.__name__
    assert np.median([truth.certificate.risk for truth in truths]) < 0.7


def test_copies_of_rows_count_once():
    X, y = sorted_sample(np.random.default_rng(0), 1500)
    model = DecisionListMachine(max_rules=2).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    originals = model.counted_rows() % 1500
    assert len(set(originals)) == len(originals) == model.certificate_.rows == 300
    assert np.sum(model.model_.training.search_counts) == 3 * 1200


def test_a_certified_recall_holds_often_enough():
    def positive(X):
        return 1 / (1 + np.exp(-2 * X[:, 0]))

    recalls = []
    for seed in range(40):
        X = features(random := np.random.default_rng(seed), 200)
        model = DecisionListMachine(min_recall={True: 0.7}, delta=DELTA, kinds="threshold", max_rules=1, max_tests=1)
        assert model.fit(X, random.random(200) < positive(X)).certificate_.recall == (True, 0.7)
        recalls.append(np.average(model.predict(NEW), weights=positive(NEW)))
    assert is_plausible([recall < 0.7 for recall in recalls]) and np.quantile(recalls, 0.2) < 0.9


@pytest.mark.parametrize("settings", [{}, {"certify": "compression"}, {"search": "greedy", "kinds": "halfspace"}])
def test_noise_from_the_models_own_seed_is_counted(settings):
    X = np.random.default_rng(1).normal(size=(4000, 2))
    y = (X.sum(axis=1) > 0) ^ (np.random.default_rng(0).random(4000) < 0.02)
    assert DecisionListMachine(max_rules=1, **settings).fit(X, y).certificate_.risk > 0.02


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_draw_is_unrelated_to_numpys_streams(seed):
    places = np.argsort(draw(20_000, 20_000, seed))
    spawned = np.random.default_rng(seed).spawn(2)
    for random in (np.random.default_rng(seed), np.random.RandomState(seed), *spawned):
        assert abs(np.corrcoef(places, random.random(20_000))[0, 1]) < 0.03
    assert random_stream(seed, "draw").random_raw() != random_stream(seed, "sample").random_raw()


@pytest.mark.parametrize("rows", [50, 3_000_000])
def test_every_stretch_of_a_table_is_held_out_alike(rows):
    drawn = [held_out_rows(rows, None, seed) for seed in range(400 if rows == 50 else 1)]
    assert all((np.diff(positions) > 0).all() for positions in drawn)
    counts = np.bincount(np.concatenate(drawn) * 50 // rows, minlength=50)
    assert np.abs(counts - counts.mean()).max() < 4 * np.sqrt(counts.mean())
