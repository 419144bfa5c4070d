"""Passes over a table whose parts come as several blocks."""

import os
import pickle
import tracemalloc
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import sparse

from dlmdist.data.blocks import Block, join
from dlmdist.data.files import list_files
from dlmdist.data.opening import open_matching, open_table
from dlmdist.engine import dataset as datasets
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner

SAVERS = {
    "one row group": lambda frame, path: frame.to_parquet(path),
    "row groups": lambda frame, path: frame.to_parquet(path, row_group_size=170),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "gzip": lambda frame, path: frame.to_csv(path, index=False, compression="gzip"),
}


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 3)).round(3), columns=list("abc"))
    return frame.assign(label=np.repeat(["x", "z", "y"], [100, 200, 300]))


@pytest.fixture
def too_large_to_keep(monkeypatch):
    monkeypatch.setattr("dlmdist.engine.resources.Resources.room_for_blocks", 0)
    monkeypatch.setattr(datasets, "_LONG_PART_BYTES", 5000)


def placed(block, start):
    return start, block.features


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("saver", SAVERS)
def test_every_pass_gives_the_same_rows(saver, beside, frame, tmp_path, small_parts, too_large_to_keep):
    X, y = frame[list("abc")].to_numpy(), frame["label"].to_numpy()
    SAVERS[saver](frame[list("abc")] if beside else frame, tmp_path / "t")
    dataset = Dataset(open_table(tmp_path / "t", y if beside else "label"), Runner())
    assert [each.tolist() for each in dataset.class_counts] == [["x", "y", "z"], [100, 300, 200]]
    blocks = dataset.map(placed)
    assert max(len(rows) for _, rows in blocks) < 100
    assert sum(len(rows) for _, rows in blocks) == 600
    assert all(np.array_equal(rows, X[start : start + len(rows)]) for start, rows in blocks)
    assert max(map(len, dataset.blocks())) < 300
    positions = np.random.default_rng(1).permutation(600)[:50]
    for block, rows in ((dataset.hold_rows(positions), positions), (join(list(dataset.blocks())), slice(None))):
        assert np.array_equal(block.features, X[rows])
        assert block.label_values().tolist() == y[rows].tolist()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("passes", [True, False])
def test_rows_come_in_the_order_asked_for(container, passes, frame, small_parts):
    X, y = frame[list("abc")].to_numpy(), frame["label"].to_numpy()
    dataset = Dataset(open_table(container(X), y, weights=np.arange(600)), Runner(), passes=passes)
    assert len(dataset.table.parts) > 2
    for positions in (np.random.default_rng(1).integers(600, size=900), np.array([599, 0]), np.arange(0)):
        block = dataset.hold_rows(positions)
        assert np.array_equal(sparse.csr_array(block.features).toarray(), X[positions])
        assert (block.label_values().tolist(), block.weights.tolist()) == (y[positions].tolist(), positions.tolist())


def test_a_sample_of_a_wide_array_is_its_only_copy():
    X, order = np.random.default_rng(0).integers(2, size=(100, 400_000), dtype=np.uint8), np.arange(100)[::-1]
    tracemalloc.start()
    block = Dataset(open_table(X, order % 2), Runner()).hold_rows(order)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(block.features, X[order])
    assert peak < 1.25 * X.nbytes


def test_counting_classes_reads_only_the_labels(frame, tmp_path, small_parts, too_large_to_keep, monkeypatch):
    frame.to_parquet(tmp_path / "t")
    table, asked, iter_batches = open_table(tmp_path / "t", "label"), [], pq.ParquetFile.iter_batches

    def spy(self, rows, groups, columns, **options):
        asked.append(columns)
        return iter_batches(self, rows, groups, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", spy)
    assert Dataset(pickle.loads(pickle.dumps(table)), Runner()).class_counts[1].sum() == 600
    assert asked == [["label"]]


def restless(frame):
    """Like a Dask merge, it gives each partition's rows in whichever order they arrive."""
    seeds = iter(range(1000))
    parts = dd.from_pandas(frame, npartitions=3)
    return parts.map_partitions(lambda part: part.sample(frac=1, random_state=next(seeds)), meta=frame.iloc[:0])


@pytest.mark.parametrize("first", ["class_counts", "rows"])
def test_a_collection_that_changes_its_order_is_refused(first, frame, too_large_to_keep):
    dataset = Dataset(open_table(restless(frame), "label"), Runner())
    getattr(dataset, first)
    with pytest.raises(ValueError, match="persist"):
        dataset.map(placed)
    steady = Dataset(open_table(restless(frame).persist(), "label"), Runner())
    assert sum(len(rows) for _, rows in steady.map(placed)) == 600


def test_a_small_collection_is_computed_once_for_all_passes(frame):
    dataset = Dataset(open_table(restless(frame), "label"), Runner())
    rows = np.concatenate([rows for _, rows in dataset.map(placed)])
    assert np.array_equal(dataset.hold_rows(np.arange(600)).features, rows)


@pytest.mark.parametrize(
    "labels", [np.int8([127, -128, 5, 5]), np.uint8([255, 0]), [True, False, True], np.uint64([2**63, 1]), [1.0, -1.0]]
)
def test_distinct_labels_are_numpys(labels):
    labels = np.asarray(labels)
    found, inverse = Block(np.empty((len(labels), 0)), labels).distinct_labels()
    assert (found.dtype, found.tolist()) == (labels.dtype, sorted(set(labels.tolist())))
    assert np.array_equal(found[inverse], labels)


@pytest.mark.parametrize("text", [False, True])
def test_labels_stay_with_their_rows_after_a_merge(text, frame):
    random = np.random.default_rng(1)
    left = frame.assign(key=random.integers(50, size=600), label=frame["a"] > 0)
    left = left.astype({"label": str}) if text else left
    right = pd.DataFrame({"key": range(50), "size": random.random(50)})
    merged = dd.from_pandas(left, npartitions=5).merge(dd.from_pandas(right, npartitions=3), on="key")
    X, y = merged.drop(columns="label"), merged["label"]
    table = open_table(X, y, ignore=["b"])
    assert table.schema == open_table(X.compute(), y.compute(), ignore=["b"]).schema
    for opened in (table, open_matching(X, table.schema, y)):
        block = join(list(Dataset(opened, Runner()).blocks()))
        expected = block.features[:, 0] > 0
        assert block.label_values().tolist() == (expected.astype(str) if text else expected).tolist()


@pytest.mark.parametrize("as_array", [False, True])
def test_labels_selected_from_a_parquet_folder_by_dask(as_array, frame, tmp_path):
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "t")
    stored = dd.read_parquet(tmp_path / "t")  # Dask merges the reads of a narrow selection
    X = frame[list("abc")].to_numpy()
    table = open_table(X if as_array else stored.drop(columns="label"), stored["label"])
    block = join(list(Dataset(table, Runner()).blocks()))
    assert np.array_equal(block.features, X)
    assert block.label_values().tolist() == frame["label"].tolist()


WRITERS = SAVERS | {
    "npy": lambda frame, path: np.save(path.open("wb"), frame.to_numpy()),
    "zarr": lambda frame, path: zarr.create_array(path, data=frame.to_numpy(), chunks=(100, 4), overwrite=True),
    "feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
}


@pytest.mark.parametrize("change", ["cut short", "reordered within its classes"])
@pytest.mark.parametrize("writer", WRITERS)
def test_input_that_changes_between_passes_is_refused(writer, change, frame, tmp_path, small_parts, too_large_to_keep):
    frame = frame.assign(label=np.repeat([0.0, 1.0], 300))
    WRITERS[writer](frame, tmp_path / "t")
    os.utime(tmp_path / "t", (0, 0))
    dataset = Dataset(open_table(tmp_path / "t", 4), Runner())
    assert sum(len(rows) for _, rows in dataset.map(placed)) == 600
    WRITERS[writer](frame[:400] if change == "cut short" else frame.sort_values(["label", "a"]), tmp_path / "t")
    with pytest.raises(ValueError, match="changed"):
        dataset.map(placed)


def test_another_node_may_have_its_own_copy(frame, tmp_path, small_parts):
    frame.to_csv(tmp_path / "t", index=False)
    (file,) = list_files([tmp_path / "t"])
    staged = replace(file, version=file.version | {"mtime": 0}, listed_on="login", listed_at=file.listed_at + 1)
    staged.check_unchanged()
    with pytest.raises(ValueError, match="changed"):
        replace(staged, listed_at=0).check_unchanged()


@pytest.mark.parametrize("labels", [["a", "b"], [3, 2**57 + 1], [True, False]])
@pytest.mark.parametrize("saver", [None, *SAVERS])
def test_rows_without_a_label_are_skipped_and_counted(saver, labels, frame, tmp_path, small_parts, too_large_to_keep):
    frame["label"] = pd.Series(labels * 300, dtype=object).mask(frame.index % 50 == 7, None)
    if saver:
        SAVERS[saver](frame, tmp_path / "t")
    dataset = Dataset(open_table(tmp_path / "t" if saver else frame, "label", weights=np.arange(600)), Runner())
    with pytest.warns(UserWarning, match="12 rows have no label"):
        assert dataset.rows == 588
    block, kept = dataset.hold_rows(np.arange(588)), frame.dropna()
    assert block.features.tolist() == kept[list("abc")].to_numpy().tolist()
    assert (block.label_values().tolist(), block.weights.tolist()) == (kept["label"].tolist(), kept.index.tolist())
