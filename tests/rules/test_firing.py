"""The faster ways to a distance never change whether a rule fires."""

import numpy as np
import pytest
from dlmdist.rules.firing import Condition
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, THRESHOLD
from dlmdist.rules import firing
from dlmdist.rules.linear import LinearTests
from dlmdist.scores.metric import Metric


def naive_scores(conditions, scales, anchors, X):
    def distance(anchor):
        total = np.zeros(len(X))
        for column in np.flatnonzero(scales):
            x, c = X[:, column].astype(float) * scales[column], float(anchor[column]) * scales[column]
            total += np.where(np.isnan(x) | np.isnan(c), np.isnan(x) != np.isnan(c), (x - c) * (x - c))
        return total

    for kind, first, second, *_ in conditions:
        if kind == THRESHOLD:
            yield X[:, first].astype(float) * (-1 if second else 1)
        else:
            near = distance(anchors[first])
            yield {BALL: near, HOLE: -near, HALFSPACE: near - distance(anchors[second])}[kind]


def tied_list(random, X, scales, rules, kinds=(BALL, HOLE, HALFSPACE, THRESHOLD)):
    """Each limit is a row's own score or the next float above it, where an estimate cannot tell."""
    anchors = X[random.choice(len(X), 8)]
    drawn = [
        (kind, *random.integers((X.shape[1], 2) if kind == THRESHOLD else (8, 8)))
        for kind in random.choice(kinds, rules)
    ]
    scores = np.array(list(naive_scores(drawn, scales, anchors, X)))
    limits = np.nan_to_num(np.sort(scores)[np.arange(rules), random.integers(len(X) // 8, size=rules)])
    limits = np.where(random.random(rules) < 0.5, limits, np.nextafter(limits, np.inf))
    conditions = [Condition(*rule, limit) for rule, limit in zip(drawn, limits, strict=True)]
    return conditions, anchors, scores < limits[:, None]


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
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from([2, 9, 300]), st.sampled_from([1, 5, 40]), st.sampled_from([0, 0.3, 0.9]))
def test_rules_fire_as_the_definition_says(table, seed, width, rules, unused):
    random = np.random.default_rng(seed)
    X = TABLES[table](random, (70_000 // width, width))
    scales = random.uniform(0.1, 3, width) * (random.random(width) >= unused)
    conditions, anchors, expected = tied_list(random, X, scales, rules)
    metric = Metric("euclidean", {}, width, (), scales)
    assert np.array_equal(firing.fires(conditions, metric, anchors, X, np.arange(len(X))), expected)
    first = np.vstack([expected, np.ones(len(X))]).argmax(axis=0)
    assert np.array_equal(firing.first_firing(conditions, metric, anchors, X), first)


def test_estimates_decide_nearly_all_rows_far_from_the_origin():
    random = np.random.default_rng(0)
    X = 1e8 + random.normal(size=(5000, 32))
    conditions, anchors, expected = tied_list(random, X, np.ones(32), 10, (BALL, HOLE))
    fired, unsure = LinearTests(conditions, Metric("euclidean", {}, 32), anchors).fire(X, np.arange(len(X)))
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
