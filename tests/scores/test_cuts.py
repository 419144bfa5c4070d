"""Cuts, short decimals, gains and column merits against direct computation."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dlmdist.scores.cuts import best_cut
from dlmdist.scores.decimals import decimal_parts, float32_origin, float32_twin, shortest_between
from dlmdist.scores.gains import Gains
from dlmdist.scores.screening import column_merits

SCORES = {
    "normal": lambda random, rows: random.normal(size=rows),
    "few values": lambda random, rows: random.integers(6, size=rows).astype(float),
    "heavy tail": lambda random, rows: random.lognormal(sigma=3, size=rows),
    "offset": lambda random, rows: 1e9 + random.integers(100, size=rows),
    "missing": lambda random, rows: np.where(random.random(rows) < 0.3, np.nan, random.normal(size=rows)),
}


@pytest.mark.parametrize("below", [True, False])
@pytest.mark.parametrize("kind", SCORES)
def test_the_best_cut_has_the_gain_that_it_claims_and_nearly_the_most(kind, below):
    for seed in range(20):
        random = np.random.default_rng(seed)
        scores = SCORES[kind](random, 400)
        true_cut, near = np.nanquantile(scores, random.uniform(0.2, 0.8, 2))
        gains = np.where((scores < true_cut) == below, 1.0, -1.0) * random.choice([1, 1, 1, 1, -1], 400)
        values = np.unique(scores[~np.isnan(scores)])
        naive = [gains[scores <= low if below else scores > low].sum() for low in values[:-1]]
        cut = best_cut(scores, gains, below, near)
        place = int(values.searchsorted(cut.low))
        assert (cut.low, cut.high, cut.gain) == (values[place], values[place + 1], naive[place])
        assert cut.gain >= max(naive) - (0 if kind == "few values" else 4)


@pytest.mark.parametrize("scores", [[], [2.0], [2.0, 2.0, np.nan], [np.nan] * 3])
def test_equal_scores_have_no_cut(scores):
    assert best_cut(np.array(scores), np.ones(len(scores)), True, 0.0).gain == -np.inf


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(6, 7, 6.5), (47.2, 53.9, 50), (-0.3, 8, 0), (0.4, 0.5, 0.45), (0.12345, 0.12432, 0.124), (-2600, -1800, -2000)],
)
def test_a_cut_is_the_shortest_decimal(low, high, cut):
    assert shortest_between(low, high) == cut


@given(st.floats(-1e200, 1e200), st.floats(-1e200, 1e200))
def test_a_cut_lies_strictly_between_its_neighbours(low, high):
    assume(np.nextafter(np.nextafter(low, np.inf), np.inf) < high)
    assert low < shortest_between(low, high) < high


@given(st.integers(-9999, 9999), st.integers(1, 20), st.integers(0, 4), st.booleans())
def test_a_cut_parts_short_decimals_alike_in_both_types(start, gap, places, from_float32):
    values = np.arange(start, start + gap + 1) / 10**places
    cut = shortest_between(*values.astype(np.float32 if from_float32 else float)[[0, -1]].tolist())
    rounded = values.astype(np.float32).astype(float)
    assert np.array_equal(np.sign(values - cut), np.sign(rounded - cut))


def test_decimal_parts_and_float32_twins():
    assert [decimal_parts(number) for number in (-0.0125, 300.0)] == [(True, (1, 2, 5), -2), (False, (3,), 2)]
    assert (float32_twin(0.4), float32_origin(0.4000000059604645)) == (0.4000000059604645, 0.4)
    assert float32_twin(0.1 + 0.2) == float32_origin(0.1 + 0.2) == 0.1 + 0.2


def some_gains(random, positive_share):
    rows = np.flatnonzero(random.random(5000) < 0.7).astype(np.uint32)
    return Gains(rows, np.where(random.random(len(rows)) < positive_share, 2.0, -1.0))


def test_gains_are_selected_summed_and_boosted():
    gains, passing = some_gains(random := np.random.default_rng(0), 0.3), random.random(5000) < 0.5
    kept = passing[gains.rows]
    assert np.array_equal(gains.where(passing), (gains.rows[kept], gains.values[kept]))
    assert gains.total(passing) == gains.values[kept].sum()
    assert gains.boosted(3).sides() == (6 * (gains.values > 0).sum(), (gains.values < 0).sum())


@pytest.mark.parametrize("positive_share", [0, 0.005, 0.5, 1])
@pytest.mark.parametrize("offset", [0, 0.5, 0.999999])
def test_thinned_gains_keep_both_totals(positive_share, offset):
    gains = some_gains(np.random.default_rng(0), positive_share)
    thinned = gains.thinned(400, offset)
    assert abs(len(thinned.rows) - 400) <= 2 and np.isin(thinned.rows, gains.rows).all()
    assert thinned.sides() == pytest.approx(gains.sides(), rel=0.01)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_a_columns_merit_is_its_squared_correlation(container):
    random = np.random.default_rng(0)
    X, residuals = random.normal(size=(200, 9)) * (random.random((200, 9)) < 0.5), random.normal(size=(200, 1))
    X[:, 3], X[0, 4], residuals = 7.0, np.nan, residuals - residuals.mean()
    merits = column_merits(container(X), slice(3, 9), residuals) / np.square(residuals).sum()
    expected = np.corrcoef(np.nan_to_num(X[:, 4:]).T, residuals.T)[-1, :-1] ** 2
    assert merits.tolist() == pytest.approx([0, *expected])
