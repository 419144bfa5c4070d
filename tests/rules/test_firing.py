"""Tests fire as documented, and the faster ways to a distance never change that."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dlmdist.data.schema import Schema, category_code
from dlmdist.rules.decide import first_firing
from dlmdist.rules.kinds import Ball, CategorySet, Halfspace, Hole, Threshold, WeightedSum
from dlmdist.rules.linear import LinearTests
from dlmdist.scores.metric import Metric
from dlmdist.scores.sources import FeatureScores

NAN = np.nan
RED, BLUE, UNSEEN = map(category_code, ("red", "blue", "unseen"))
ROWS = np.array([[1, 2, RED], [3, 0, BLUE], [NAN, 1, UNSEEN], [2, NAN, NAN]])
MANY = tuple(f"colour {number}" for number in range(20))


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (Threshold(column=0, below=True, threshold=2.0), [0]),
        (Threshold(column=0, below=False, threshold=2.0), [1]),
        (Threshold(column=0, below=True), [2]),
        (Threshold(column=0, below=False), [0, 1, 3]),
        (Threshold(column=2, below=True, category="red"), [0]),
        (Threshold(column=2, below=False, category="red"), [1, 2, 3]),
        (Threshold(column=2, below=True), [3]),
        (CategorySet(column=2, below=True, categories=("blue", "red")), [0, 1]),
        (CategorySet(column=2, below=False, categories=("blue", "red")), [2, 3]),
        (CategorySet(column=2, below=True, categories=(None,)), [3]),
        (CategorySet(column=2, below=True, categories=(*MANY, "red", None)), [0, 3]),
        (CategorySet(column=2, below=False, categories=(*MANY, "blue", None)), [0, 2]),
        (WeightedSum(columns=(0, 1), coefficients=(1.0, 2.5), below=False, threshold=3.0), [0]),
        (WeightedSum(columns=(1, 0), coefficients=(1.0, -1.0), below=True, threshold=99.0), [0, 1]),
        (Ball(anchors=(0,), threshold=3.0), [0]),
        (Hole(anchors=(0,), threshold=3.0), [1]),
        (Halfspace(anchors=(1, 0), threshold=0.0), [1]),
    ],
    ids=str,
)
def test_each_kind_with_missing_values_and_unseen_categories(test, expected):
    source = FeatureScores(ROWS, Metric("euclidean", {}, 3, (2,)), {0: ROWS[:1], 1: ROWS[1:2]})
    assert test.is_valid(Schema(3, categorical=(2,)))
    assert np.flatnonzero(test.fires(source, np.arange(4))).tolist() == expected
    assert np.flatnonzero(first_firing([[test]], source) == 0).tolist() == expected


@pytest.mark.parametrize(
    "test",
    [
        Threshold(column=3, below=True, threshold=1.0),
        Threshold(column=2, below=True, threshold=1.0),
        Threshold(column=0, below=True, category="red"),
        CategorySet(column=0, below=True, categories=("red",)),
        WeightedSum(columns=(0, -1), coefficients=(1.0, 1.0), below=True, threshold=0.0),
        WeightedSum(columns=(0, 2), coefficients=(1.0, 1.0), below=True, threshold=0.0),
        WeightedSum(columns=(0, 1), coefficients=(1.0,), below=True, threshold=0.0),
        Halfspace(anchors=(0,), threshold=0.0),
    ],
    ids=str,
)
def test_a_test_that_does_not_fit_its_columns_is_invalid(test):
    assert not test.is_valid(Schema(3, categorical=(2,)))


def naive_scores(test, scales, anchors, X):
    def distance(anchor):
        total = np.zeros(len(X))
        for column in np.flatnonzero(scales):
            x, c = X[:, column].astype(float) * scales[column], float(anchors[anchor][0, column]) * scales[column]
            total += np.where(np.isnan(x) | np.isnan(c), np.isnan(x) != np.isnan(c), (x - c) * (x - c))
        return total

    if test.kind == "sum":
        return sum(weight * X[:, column].astype(float) for column, weight in test.weights.items())
    if test.kind == "threshold":
        return X[:, test.column].astype(float)
    return distance(test.anchors[0]) - sum(map(distance, test.anchors[1:]))


def tied_tests(random, X, scales, count, kinds=5):
    """Each threshold is a row's own score or the next float, where an estimate cannot tell."""
    anchors = dict(enumerate(X[random.choice(len(X), 8), None]))
    tests, fired = [], []
    for kind in random.integers(kinds, size=count):
        pair, columns = tuple(random.integers(8, size=2).tolist()), tuple(random.permutation(X.shape[1])[:5].tolist())
        fields = {"threshold": 0.0, "below": bool(random.integers(2))}
        test = [
            Ball(anchors=pair[:1], threshold=0.0),
            Hole(anchors=pair[:1], threshold=0.0),
            Halfspace(anchors=pair, threshold=0.0),
            Threshold(column=columns[0], **fields),
            WeightedSum(columns=columns, coefficients=tuple(random.normal(size=len(columns)).tolist()), **fields),
        ][kind]
        sign = -1 if test.kind == "hole" or test.below is False else 1
        scores = sign * naive_scores(test, scales, anchors, X)
        limit = np.nan_to_num(np.sort(scores)[random.integers(len(X) // 4)])
        limit = limit if random.random() < 0.5 else np.nextafter(limit, np.inf)
        tests.append(test.cut_at(sign * limit))
        fired.append(scores < limit)
    return tests, anchors, np.array(fired)


TABLES = {
    "normal": lambda random, shape: random.normal(size=shape).astype(np.float32),
    "pixels": lambda random, shape: random.integers(256, size=shape, dtype=np.uint8),
    "grid": lambda random, shape: random.integers(3, size=shape).astype(float),
    "offset": lambda random, shape: 1e8 + random.integers(5, size=shape),
    "tiny": lambda random, shape: 1e-9 * random.normal(size=shape),
    "underflowing": lambda random, shape: 1e-160 * random.normal(size=shape),
    "heavy": lambda random, shape: random.normal(size=shape) * 10.0 ** random.integers(-40, 40, size=(shape[0], 1)),
    "missing": lambda random, shape: np.where(random.random(shape) < 0.1 / shape[1], np.nan, random.normal(size=shape)),
}


@pytest.mark.parametrize("table", TABLES)
@settings(max_examples=5)
@given(st.integers(0, 2**32), st.sampled_from([2, 9, 300]), st.sampled_from([1, 5, 40]), st.sampled_from([0, 0.3, 0.9]))
def test_rules_fire_as_the_definition_says(table, seed, width, rules, unused):
    random = np.random.default_rng(seed)
    X = TABLES[table](random, (70_000 // width, width))
    scales = random.uniform(0.1, 3, width) * (random.random(width) >= unused)
    tests, anchors, fired = tied_tests(random, X, scales, rules)
    source = FeatureScores(X, Metric("euclidean", {}, width, (), scales), anchors)
    assert np.array_equal([test.fires(source, np.arange(len(X))) for test in tests], fired)
    places = [random.choice(rules, random.integers(1, 3)) for _ in range(rules)]
    first = np.vstack([*(fired[own].all(axis=0) for own in places), np.ones(len(X))]).argmax(axis=0)
    assert np.array_equal(first_firing([[tests[at] for at in own] for own in places], source), first)


def test_estimates_decide_nearly_all_rows_far_from_the_origin():
    random = np.random.default_rng(0)
    X = 1e8 + random.normal(size=(5000, 32))
    tests, anchors, expected = tied_tests(random, X, np.ones(32), 10, kinds=2)
    source = FeatureScores(X, Metric("euclidean", {}, 32), anchors)
    fired, unsure = LinearTests(tests, source).fire(X, np.arange(len(X)))
    assert 0 < len(unsure) < 100
    assert np.array_equal(np.delete(fired, unsure, axis=1), np.delete(expected, unsure, axis=1))


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("table", ["pixels", "grid", "normal", "offset", "missing"])
def test_sparse_rows_get_the_bits_of_dense_ones(name, table):
    random = np.random.default_rng(0)
    X = np.where(random.random((200, 30)) < 0.3, TABLES[table](random, (200, 30)), 0.0).astype(float)
    metric, sparse = Metric(name, {}, 30, (), np.arange(30) % 3), csr_array(X)
    expected = metric.between(X[:20], X)
    assert metric.between(sparse[:20], sparse).tobytes() == expected.tobytes()
    assert metric.between(sparse[:20], sparse, rough=True) == pytest.approx(expected, abs=1e-12 * expected.max())


def test_sparse_rows_get_the_sums_of_dense_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(203, 30)) * (random.random((203, 30)) < 0.3)
    dense, sparse = (FeatureScores(rows, Metric("euclidean", {}, 30), {}) for rows in (X, csr_array(X)))
    terms = random.permutation(30)[:11], random.normal(size=11), np.arange(0, 203, 2)
    assert np.array_equal(sparse.weighted_sum(*terms), dense.weighted_sum(*terms))
