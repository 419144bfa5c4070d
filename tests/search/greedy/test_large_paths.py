"""The paths that large tables take, forced on small ones by shrinking the limits."""

import math
from dataclasses import replace
from types import SimpleNamespace

import dask
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csc_array, csr_array
from search.greedy.comparing import Case, blobs
from search.greedy.oracle import KINDS
from search.greedy.test_oracle import SHAPES, cases

from dlmdist.certificate import options
from dlmdist.engine.clusters import limits
from dlmdist.scores import sparse_sums
from dlmdist.scores.metric import Metric
from dlmdist.search.greedy import layout, rule_search, tuning
from dlmdist.search.greedy.kernels import bins, exact, products
from dlmdist.search.greedy.worker import candidates


def force(patch, *, resident=True, slots=2, partitions=3, count=8, tables=False, recount=False):
    def lay_out(*arguments):
        planned = layout.lay_out(*arguments)
        changes = {"keeps_codes": resident, "keeps_histograms": not (resident and recount), "bins": count}
        changes |= {"panel_scores": 64, "block_rows": min(64, planned.book.sample)}
        types = {anchors: replace(each, **changes) for anchors, each in planned.types.items()}
        return replace(planned, types=types, slots=slots, partitions=partitions)

    patch.setattr(rule_search, "lay_out", lay_out)
    patch.setattr(tuning, "TABLE_CELLS", tuning.TABLE_CELLS * tables)
    patch.setattr(tuning, "THREADED_TERMS", 0)


@settings(max_examples=100)
@given(cases(), st.booleans(), st.sampled_from([1, 3]), st.sampled_from([4, 32, 252]), st.booleans(), st.booleans())
def test_small_cases(case, resident, slots, count, tables, recount):
    with pytest.MonkeyPatch.context() as patch:
        force(patch, resident=resident, slots=slots, count=count, tables=tables, partitions=slots, recount=recount)
        case.check()


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("shape", "resident"), [("uint8", True), ("float32", True), ("offset", False)])
def test_wide_rows_use_each_product_twice(monkeypatch, tmp_path, shape, resident, stored):
    force(monkeypatch, resident=resident, count=64)
    mirrored, mirror = [], rule_search.code_both_ways
    monkeypatch.setattr(rule_search, "code_both_ways", lambda *arguments: mirrored.append(mirror(*arguments)))
    X, y = blobs(150, 70, classes=3)
    case = Case(
        SHAPES[shape](X), y, ("ball", "hole", "threshold"), (1.0, math.inf), max_rules=5, constrained=not resident
    )
    case.check(case.fit(workdir=tmp_path if stored else None))
    assert len(mirrored) == 6 * (resident or stored)


@pytest.mark.parametrize("columns", [1, 5, 300])
@pytest.mark.parametrize("shape", [*SHAPES, "far apart"])
def test_codes_from_products_equal_codes_of_exact_distances(shape, columns):
    X, y = blobs(1500, columns)
    X = X + 1e6 * y[:, None] if shape == "far apart" else SHAPES[shape](X)
    metric, rows, centres = Metric("euclidean", {}, columns), np.arange(1500), np.arange(128)
    distances = metric.between(X[centres], X)
    maps = bins.log_maps(distances[:, :256], np.zeros(128), 1500, 254)
    expected, mirrored = np.empty((2, 2, 1500, 64), np.uint8)
    bins.log_codes(distances, 0, maps, 254, expected)
    data = products.product_rows(metric, X, rows)
    binned = products.binned_centres(data, centres, maps, 254)
    found = products.product_codes(data, binned, rows)
    products.code_by_centres(data, data.centred[centres] @ data.centred.T, binned, rows, mirrored, 0)
    one = products.product_codes(data, products.binned_centres(data, centres[70:71], maps[70:71], 254), rows)
    assert np.array_equal(one.ravel(), expected[1, :, 6])
    assert np.array_equal(found, expected)
    assert np.array_equal(mirrored, expected)
    assert (np.diff(expected[0, distances[0].argsort(), 0].astype(int)) >= 0).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "rbf", "cosine"])
@pytest.mark.parametrize("tables", [False, True])
def test_sparse_rows(monkeypatch, tables, metric):
    force(monkeypatch, resident=False, tables=tables)
    monkeypatch.setattr(sparse_sums, "_BY_COLUMN_ANCHORS", 2)
    monkeypatch.setattr("dlmdist.engine.sample._DENSE_CELLS", 0)
    X, y = blobs(50, 70)
    case = Case(np.where(X > 1, X, 0), y, KINDS, metric=metric, max_rules=4)
    case.check(case.machine().fit(csr_array(case.X), y))


@pytest.mark.parametrize("stored", [False, True])
def test_a_precomputed_matrix_that_does_not_fit_in_memory(monkeypatch, tmp_path, stored):
    X, y = blobs(700, 3)
    matrix = np.abs(X[:, None] - X).sum(axis=2) * np.linspace(1, 2, 700)[:, None]
    case = Case(matrix, y, metric="precomputed", penalties=(1.0, 4.0), max_rules=5)
    expected = case.fit()
    on_disk = zarr.create_array(tmp_path / "matrix.zarr", data=matrix, chunks=(100, 700))
    monkeypatch.setattr(tuning, "MEMORY_SHARE", 0)
    monkeypatch.setattr(tuning, "TABLE_CELLS", 0)
    monkeypatch.setattr("dlmdist.search.problem.Problem.sample", None)
    assert case.machine(workdir=tmp_path / "work" if stored else None).fit(on_disk, y).model_ == expected.model_


def test_a_sample_of_the_rows_steers_the_search(monkeypatch):
    monkeypatch.setattr(options, "_SAMPLE_ROWS", 500)
    X, y = blobs(3000, 2, noise=0.02)
    with dask.config.set(num_workers=1):
        model = Case(X, y, KINDS, (1.0, 4.0), select="bound").fit(candidates=100)
    assert model.model_.training.draw[:2] == (500, 100)
    assert model.verify(X, y) == model.certificate_
    assert model.certificate_.risk < 0.8 * np.bincount(y).min() / 3000


def test_all_pairs_of_many_rows_are_refused_at_once():
    X, y = blobs(50_000, 2)
    with pytest.raises(ValueError, match=r"pairs of anchors .* minutes; use candidates='auto'"):
        Case(X, y, ("halfspace",)).fit()


def test_a_search_that_does_not_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 400_000_000)
    X, y = blobs(200_000, 2)
    with pytest.raises(ValueError, match=r"on each worker.*set candidates=\d+"):
        Case(X, y).fit()


@pytest.mark.parametrize("density", [0.02, 0.5])
@pytest.mark.parametrize("name", ["euclidean", "manhattan"])
def test_sparse_sums_by_column_have_the_bits_of_dense_distances(name, density):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 400)) ** 5 * (random.random((300, 400)) < density)
    metric, anchors = Metric(name, {}, 400), random.permutation(300)[:200]
    found = metric.between(csr_array(X[anchors]), csr_array(X[:250]))
    assert np.array_equal(found, metric.between(X[anchors], X[:250]))


@pytest.mark.parametrize("wide", [False, True])
def test_sparse_columns_in_several_blocks(monkeypatch, wide):
    """A tall table is cut by rows first, and a wide one by columns."""
    force(monkeypatch, resident=False)
    monkeypatch.setattr("dlmdist.engine.sample._DENSE_CELLS", 0)
    X, y = blobs(70, 200) if wide else blobs(200, 6)
    case = Case(np.where(X > 0.5, X, 0), y, ("threshold",), max_rules=4)
    case.check(case.machine().fit(csr_array(case.X), y))


def test_counts_beyond_16_bits():
    """One class has more equal values than 16 bits can count, and only they are worth a rule."""
    X, y = np.repeat([[0.0], [1.0], [2.0]], [66_000, 900, 600], axis=0), np.repeat([0, 1, 0], [66_000, 900, 600])
    model = Case(X, y, ("threshold",)).fit()
    assert (model.rules_[0].below, model.rules_[0].right, model.rules_[0].wrong) == (True, 66_000, 0)


def test_a_bin_with_no_border_does_not_raise_the_bound(monkeypatch):
    """Covering every row would be useful here, but no rule can, so nearly no column needs its exact values."""
    random, visits, find_window = np.random.default_rng(0), [], exact.find_window
    X, y = (random.random((100, 3000)) < 0.5).astype(np.uint8), (np.arange(100) < 10).astype(int)
    monkeypatch.setattr(tuning, "TABLE_CELLS", 0)
    counting = SimpleNamespace(**vars(exact) | {"find_window": lambda *each: visits.append(1) or find_window(*each)})
    monkeypatch.setattr(candidates, "exact", counting)
    Case(X, y, ("threshold",), (0.0,), max_rules=1).fit()
    assert 0 < len(visits) < 10


def test_sparse_columns_get_the_codes_of_dense_ones():
    random = np.random.default_rng(0)
    X = random.choice([0, 0, 0, 0, -1.5, 2, np.nan, *random.normal(size=5)], size=(90, 128))
    maps, matrix = bins.quantile_edges(X[:30].T, 12, True), csc_array(X)
    expected, found = np.empty((2, 2, 90, 64), np.uint8)
    bins.edge_codes(X.T.copy(), 0, maps, 12, True, expected)
    bins.sparse_edge_codes((matrix.indptr, matrix.indices, matrix.data), maps, 12, found)
    assert np.array_equal(found, expected)
