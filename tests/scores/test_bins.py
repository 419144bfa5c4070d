"""One-byte codes, their histograms, and tests on rows that are known by their codes alone."""

import numpy as np
import pytest

from dlmdist.data.schema import Schema, category_code
from dlmdist.rules.kinds import CategorySet, Threshold, WeightedSum
from dlmdist.scores.bins import MISSING, MOST_CODES, OTHER_CATEGORY, Bins
from dlmdist.scores.coded_rows import CodedRows, CutGrid
from dlmdist.scores.decimals import shortest_between
from dlmdist.scores.gains import Gains
from dlmdist.scores.metric import Metric
from dlmdist.scores.sample import CodedScores
from dlmdist.scores.sources import FeatureScores
from dlmdist.scores.splits import best_category, best_edge

ROWS, WIDTH, CATEGORICAL = 2000, 70, 5
"""So many lines fill two tiles."""
TEXTS = {category_code(str(number)): str(number) for number in range(300)}
EVERY_ROW = np.arange(ROWS, dtype=np.uint32)


@pytest.fixture(scope="module")
def values():
    """Scores by rows: whole numbers, mostly zeros, a constant, none at all, gaps, categories, and then normal ones."""
    random = np.random.default_rng(0)
    values = random.normal(size=(WIDTH, ROWS))
    values[0], values[2], values[3] = random.integers(20, size=ROWS), 3.0, np.nan
    values[1] *= random.random(ROWS) < 0.1
    values[CATEGORICAL] = random.choice(list(TEXTS), ROWS)
    values[4:6, ::9] = np.nan
    return values


@pytest.fixture(scope="module")
def bins(values):
    return Bins.of(values, np.arange(WIDTH) == CATEGORICAL, 64)


def test_a_code_is_a_values_place_among_the_edges(values, bins):
    codes = bins.encode(values)
    assert codes.max() < MOST_CODES and bins.sizes[:4].tolist()[::2] == [21, 2] and bins.sizes[1] > 30
    for line in set(range(WIDTH)) - {CATEGORICAL}:
        expected = np.where(np.isnan(values[line]), MISSING, bins.edges[line].searchsorted(values[line]))
        assert np.array_equal(bins.codes_of(codes, line), expected)
    assert np.array_equal(bins.encode(bins.decode(codes)), codes)


def test_rare_categories_share_a_code(values, bins):
    decoded, own = bins.decode(bins.encode(values))[CATEGORICAL], values[CATEGORICAL]
    is_rare = decoded == OTHER_CATEGORY
    assert np.array_equal(decoded[~is_rare], own[~is_rare], equal_nan=True)
    rare, common = (np.unique(own[flags & (own == own)], return_counts=True)[1] for flags in (is_rare, ~is_rare))
    assert len(common) == MOST_CODES - 2 and rare.max() <= common.min()


def test_bytes_get_the_codes_of_floats():
    pixels = np.random.default_rng(0).integers(256, size=(WIDTH, 700), dtype=np.uint8)
    bins = Bins.of(pixels, np.zeros(WIDTH, bool), 64)
    assert np.array_equal(bins.encode(pixels), bins.encode(pixels.astype(float)))


@pytest.mark.parametrize("seed", range(5))
def test_histograms_give_the_best_edge_and_the_best_category(values, bins, seed):
    gains, codes = np.random.default_rng(seed).choice([-1.0, 1.0], ROWS), bins.encode(values)
    totals = bins.histograms(codes, Gains(EVERY_ROW, gains)).totals
    for line in range(WIDTH):
        assert np.array_equal(totals[line], np.bincount(bins.codes_of(codes, line), gains, bins.size))

    by_edge = {
        (line, code, below): gains[values[line] < edge if below else values[line] > edge].sum()
        for line in set(range(WIDTH)) - {CATEGORICAL}
        for code, edge in enumerate(bins.edges[line, 1 : bins.sizes[line] - 1], 1)
        for below in (True, False)
    }
    gain, *found = best_edge(totals, bins.sizes, bins.categorical, True, True)
    assert gain == by_edge[tuple(found)] == max(by_edge.values())

    by_code = {
        (line, code, equal): gains[(bins.codes_of(codes, line) == code) == equal].sum()
        for line, code in [(4, MISSING), *((CATEGORICAL, code) for code in range(MOST_CODES - 1))]
        for equal in (True, False)
    }
    gain, *found = best_category(totals, bins.sizes, bins.categorical, np.arange(WIDTH) > 3)
    assert gain == by_code[tuple(found)] == max(by_code.values())


def test_coded_rows_fire_as_the_rows_do(values):
    """The cut at 7 is itself a value of its column, which passes on neither side. Column 69 has very many cuts."""
    cuts = {0: [7.0, 11.5], 1: [0.0], 4: [0.123], 69: (np.arange(-40, 40) / 20).tolist()}
    bins = Bins.of(values, np.arange(WIDTH) == CATEGORICAL, 230)
    bins = bins.with_short_edges(values, cuts, lambda _, low, high: shortest_between(low, high))
    assert bins.size <= MOST_CODES
    coded = CodedRows(
        CodedScores(np.arange(WIDTH), (), bins, TEXTS, Schema(WIDTH).round_cuts, True), bins.encode(values)
    )
    exact = FeatureScores(np.ascontiguousarray(values.T), Metric("euclidean", {}, WIDTH), {})
    named = tuple(TEXTS[code] for code in bins.values[CATEGORICAL, 1:13])
    for below in (True, False):
        for test in (
            *(
                Threshold(column=line, below=below, threshold=float(cut))
                for line, given in cuts.items()
                for cut in (*given, *bins.edges[line, 1 : bins.sizes[line] - 1 : 5])
            ),
            Threshold(column=4, below=below),
            Threshold(column=CATEGORICAL, below=below, category=named[0]),
            CategorySet(column=CATEGORICAL, below=below, categories=(*named, None)),
        ):
            assert np.array_equal(coded.fired(test.column, test.fires), test.fires(exact, EVERY_ROW)), test
    total = WeightedSum(columns=(69, 4, 0), coefficients=(1.0, -2.0, 0.1), below=True, threshold=1.0)
    assert (coded.fired(None, total.fires) != total.fires(exact, EVERY_ROW)).mean() < 0.005


def test_a_grid_sums_the_gains_below_each_of_its_cuts():
    random = np.random.default_rng(0)
    scores, gains = random.normal(50, 9, 1000), random.integers(-2, 3, 1000).astype(float)
    scores[::50] = np.nan
    grid = CutGrid.around(47.3, scores)
    below = grid.histogram(scores, gains).totals[0, 1:].cumsum()[:-1]
    assert below.tolist() == [gains[scores < grid.cut(number)].sum() for number in range(1, MOST_CODES - 1)]
    assert grid.cut(1) < 40 and grid.cut(MOST_CODES - 2) > 55
