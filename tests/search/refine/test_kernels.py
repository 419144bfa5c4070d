"""Refinement's kernels against direct computation."""

import numpy as np
import pytest
from dlmdist.scores.approximation import Approximation
from dlmdist.scores.refine import gains
from dlmdist.scores.refine.screening import Sketch, screen, transpose_top_bits
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from dlmdist.certificate.draw import draw
from dlmdist.scores.metric import Metric
from dlmdist.scores.moments import column_moments


def test_gains_are_the_changes_in_errors_through_a_run_of_edits():
    random = np.random.default_rng(0)
    fired, labels = random.random((40, 3000)) < 0.2, random.integers(3, size=3000, dtype=np.int32)
    worth = random.integers(4, size=3000).astype(np.float32)

    def right(rules):
        predicted = np.select([*(fired[line] for line, _ in rules), labels >= 0], [*(out for _, out in rules), 1])
        return worth[predicted == labels].sum()

    def stock(rules):
        return np.array([line for line, _ in rules], np.int64), gains.rule_marks([*(out for _, out in rules), 1])

    rules = [(0, 0)]
    marks = gains.first_two(fired, *stock(rules))
    for _ in range(300):
        growth = int(random.integers(-(len(rules) > 1), 1 + (len(rules) < 10)))
        at, (line, output) = int(random.integers(len(rules) + (growth == 1))), random.integers((40, 3)).tolist()
        without = rules[:at] + rules[at + (growth < 1) :]
        edited = without[:at] + [(line, output)] * (growth >= 0) + without[at:]
        if growth < 1:
            assert gains.tally(marks, labels, worth, len(rules), 3)[1][at] == right(without) - right(rules)
        if growth >= 0:
            rows, row_gains = gains.row_gains(marks, labels, worth, at, growth == 0, output)
            placed = gains.placement_gains(np.flatnonzero(fired[line]), output, marks, labels, worth, len(rules))
            assert row_gains[fired[line][rows]].sum() == placed[growth == 0][at] == right(edited) - right(without)
        rules = edited
        gains.edit_marks(marks, fired, *stock(rules), at, growth)
        assert (marks == gains.first_two(fired, *stock(rules))).all()


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_moments_leave_out_missing_values(container):
    random = np.random.default_rng(1)
    values, labels = random.normal(size=(200, 4)) * (random.random((200, 4)) < 0.5), random.integers(3, size=200)
    values[:, 0] += 1e8
    values[:, 1] = 0.1
    values[::7, 2] = np.nan
    moments = column_moments(container(values), labels)
    class_means = np.array([np.nanmean(values[labels == label], axis=0) for label in range(3)])[labels]
    assert moments.deviations == pytest.approx(np.nanstd(values, axis=0)) and moments.deviations[1] == 0
    assert moments.ranges == pytest.approx(np.nanmax(values, axis=0) - np.nanmin(values, axis=0))
    assert moments.contrasts == pytest.approx(np.nanstd(class_means + 0 * values, axis=0), rel=1e-4)


@pytest.mark.parametrize(("metric", "reference"), [("euclidean", "sqeuclidean"), ("cosine", "cosine")])
def test_approximate_distances_follow_the_exact_ones_for_outliers_too(metric, reference):
    values = np.random.default_rng(2).normal(size=(600, 40))
    values[[3, 400]] *= 300
    approximation, table = Approximation(Metric(metric, {}, 40), values), np.empty((20, 600), np.float32)
    approximation.fill(np.arange(20), table)
    restored, exact = table / approximation.factor + approximation.shift, cdist(values[:20], values, reference)
    restored *= np.median(exact) / np.median(restored)
    assert restored == pytest.approx(exact, rel=0.02, abs=0.02)


def test_the_draw_favours_no_position():
    firsts = np.concatenate([draw(10, 3, seed) for seed in range(2000)])
    assert np.abs(np.bincount(firsts) - 600).max() < 80
    large = draw(10**9, 50_000, 0)
    assert len(set(large)) == 50_000 and np.abs(np.bincount(large // 10**8) - 5000).max() < 300


@pytest.mark.parametrize(("fixed", "sign"), [(-1, 1.0), (-1, -1.0), (7, 1.0), (7, -1.0)])
def test_screening_comes_close_to_each_anchors_best_cut(fixed, sign):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 4))
    table, sketch = cdist(X[:300], X).astype(np.float32), Sketch.empty(random.integers(3, size=300), 1000)
    transpose_top_bits(table.view(np.uint32), sketch.anchors, sketch.bits, 0, 1000)
    rows = np.sort(random.choice(1000, 777, replace=False)).astype(np.uint32)
    worth = np.where(X[rows, 0] > 0.3, 1, -1).astype(np.float32)
    base = table[sketch.anchors[fixed], rows] if fixed >= 0 else 0
    scores = sign * (table[sketch.anchors][:, rows] - base)
    exact = worth[scores.argsort(axis=1)].cumsum(axis=1).max(axis=1).clip(0)
    together, scattered = np.arange(8, 300, dtype=np.uint32), np.arange(8, 300, 41, dtype=np.uint32)
    found = screen(sketch.bits, rows, worth, fixed, sign, together)
    assert np.abs(found - exact[together]).mean() < 0.03 * exact.max()
    assert np.array_equal(screen(sketch.bits, rows, worth, fixed, sign, scattered), found[::41])
