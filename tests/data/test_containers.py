"""The same values give the same blocks, whatever holds them and however they are cut."""

import bz2
import gzip
import io
import lzma
import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest
import zarr
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from dlmdist.data.opening import open_matching, open_table


def saved(writer, name):
    def container(frame, folder):
        writer(frame, folder / name)
        return folder / name

    return container


def csv_through(compress):
    return saved(lambda frame, path: path.write_bytes(compress(frame.to_csv(index=False).encode())), "TABLE.CSV.X")


def two_files(frame, folder):
    frame[250:].iloc[:, ::-1].to_csv(folder / "b.csv", index=False)
    frame[:250].to_parquet(folder / "a.parquet", index=False)
    frame[:0].to_parquet(folder / "c.parquet", index=False)
    (folder / "_SUCCESS").touch()
    return folder


def many_files(frame, folder):
    for start in range(0, len(frame), 20):
        frame[start : start + 20].to_csv(folder / f"{start:04}.csv", index=False)
    return folder


def url(frame, folder):
    with fsspec.open(f"memory://{folder.name}/t.parquet", "wb") as stream:
        frame.to_parquet(stream)
    return f"memory://{folder.name}/*.parquet"


def arrow_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


FRAMES = {
    "pandas": lambda frame, _: frame,
    "objects": lambda frame, _: frame.astype(object),
    "nullable": lambda frame, _: frame.convert_dtypes(),
    "categories": lambda frame, _: frame.astype({"town": "category", "outcome": "category"}),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy polars": lambda frame, _: pl.from_pandas(frame).with_columns(pl.col("town").cast(pl.Categorical)).lazy(),
    "arrow": lambda frame, _: pa.Table.from_batches(pa.Table.from_pandas(frame).to_batches(77)),
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=3),
    "parquet": saved(lambda frame, path: frame.to_parquet(path, row_group_size=40), "t.parquet"),
    "one row group": saved(lambda frame, path: frame.to_parquet(path), "t[1].pq"),
    "feather": saved(lambda frame, path: pyarrow.feather.write_feather(frame, path, chunksize=50), "t.feather"),
    "arrow stream": saved(arrow_stream, "t.arrows"),
    "partitioned": saved(lambda frame, path: frame.to_parquet(path, partition_cols=["outcome"], index=False), "t"),
    "csv": csv_through(bytes),
    "gzip": csv_through(gzip.compress),
    "bz2": csv_through(bz2.compress),
    "xz": csv_through(lzma.compress),
    "zstd": csv_through(lambda data: pa.compress(data, "zstd", asbytes=True)),
    "zip": saved(lambda frame, path: frame.to_csv(path, index=False, sep="\t"), "t.tsv.zip"),
    "workbook": saved(lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1), "t.xlsx"),
    "dicts": lambda frame, _: frame.to_dict("records"),
    "many files": many_files,
    "folder": two_files,
    "pattern": lambda frame, folder: f"{two_files(frame, folder)}/[abc].*",
    "url": url,
}


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("container", FRAMES)
def test_tables(container, big, patients, patient_rows, tmp_path, read, decoded, request):
    if big:
        request.getfixturevalue("small_parts")
    table = open_table(FRAMES[container](patients, tmp_path), "outcome")
    assert table.schema.names == ("weight", "visits", "town", "smoker")
    assert decoded(table) == patient_rows
    assert read(table).label_values().tolist() == patients["outcome"].tolist()
    assert not table.notes
    if big and container in ("pandas", "arrow", "parquet", "feather", "csv"):
        assert len(table.parts) > 2


def unknown_chunks(array):
    array = da.from_array(array, chunks=(130, 2)[: array.ndim])
    return array[da.ones(len(array), chunks=130, dtype=bool)]


def as_zarr(array, path):
    zarr.create_array(path, data=array, chunks=(50, 2)[: array.ndim])
    return zarr.open_array(path, mode="r")


MATRICES = {
    "numpy": lambda X, _: X,
    "fortran": lambda X, _: np.asfortranarray(X),
    "big-endian": lambda X, _: X.astype(X.dtype.newbyteorder(">")),
    "pandas": lambda X, _: pd.DataFrame(X),
    "dask": lambda X, _: da.from_array(X, chunks=(130, 2)),
    "unknown chunks": lambda X, _: unknown_chunks(X),
    "zarr": lambda X, folder: as_zarr(X, folder / "x"),
    "zarr path": saved(as_zarr, "x.zarr"),
    "npy": saved(lambda X, path: np.save(path, X), "x.npy"),
    "parquet": saved(lambda X, path: pd.DataFrame(X).rename(columns="c{}".format).to_parquet(path), "x.parquet"),
}


@pytest.mark.parametrize(
    ("given", "held"), [("uint8", "uint8"), ("int16", "float32"), ("float32", "float32"), ("int32", "float64")]
)
@pytest.mark.parametrize("container", MATRICES)
def test_matrices_keep_their_values(container, given, held, tmp_path, read, small_parts):
    random = np.random.default_rng(0)
    X, y = random.integers(2**31, size=(600, 5)).astype(given), random.integers(2, size=600)
    block = read(open_table(MATRICES[container](X, tmp_path), y))
    assert block.features.dtype == held
    assert block.features.tolist() == X.tolist()
    assert block.label_values().tolist() == y.tolist()


@pytest.mark.parametrize("labels", ["dask", "unknown chunks", "series", "zarr", "polars", "list"])
def test_labels_beside_a_table_of_unknown_length(labels, patients, tmp_path, read):
    y = patients["visits"].to_numpy()
    given = {
        "dask": lambda: da.from_array(y, chunks=77),
        "unknown chunks": lambda: unknown_chunks(y),
        "series": lambda: dd.from_pandas(patients["visits"], npartitions=2),
        "zarr": lambda: as_zarr(y, tmp_path / "y"),
        "polars": lambda: pl.Series(y),
        "list": y.tolist,
    }[labels]()
    block = read(open_table(dd.from_pandas(patients, npartitions=4), given))
    assert block.label_values().tolist() == block.features[:, 1].tolist() == y.tolist()


def test_workers_read_their_own_parts(client, patients, patient_rows, tmp_path, decoded, small_parts):
    for container in ("many files", "dask", "parquet", "csv", "arrow"):
        assert decoded(open_table(FRAMES[container](patients, tmp_path), "outcome")) == patient_rows
    frame = dd.from_pandas(patients, npartitions=3)
    assert decoded(open_table(frame.drop(columns="outcome"), frame["outcome"])) == patient_rows


def test_opening_a_dask_array_computes_only_its_start():
    computed = []

    def chunk(block_id=None):
        computed.append(block_id[0])
        return np.random.default_rng(0).random((10_000, 2))

    array = da.map_blocks(chunk, chunks=((10_000,) * 9, (2,)), meta=np.empty((0, 2)))
    assert len(open_table(array, np.zeros(90_000)).parts) == 9
    assert computed == [0]


def test_arrays_are_shared_among_threads_without_a_copy():
    X = np.random.default_rng(0).random((200_000, 8), dtype=np.float32)
    table = open_table(X, np.zeros(len(X)))
    assert len(table.parts) >= 4
    assert all(np.shares_memory(next(part.read(*part.sources)).features, X) for part in table.parts)
    assert len(open_table(X[:1000], np.zeros(1000)).parts) == 1


@pytest.mark.parametrize("container", ["arrow", "pandas", "parquet", "csv"])
def test_a_part_carries_no_other_rows(container, patients, tmp_path, small_parts):
    table = open_table(FRAMES[container](pd.concat([patients] * 10, ignore_index=True), tmp_path), "outcome")
    assert len(pickle.dumps(table.parts[1])) < 20_000


def test_wide_tables_are_transposed_exactly(tmp_path, read):
    X = np.random.default_rng(0).integers(256, size=(2500, 200), dtype=np.uint8)
    frame = pd.DataFrame(X).rename(columns="p{}".format).assign(label=np.arange(2500) % 3)
    frame.to_parquet(tmp_path / "t")
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert read(open_table(tmp_path / "t", "label")).features.dtype == np.uint8
    for path in ("t", "t.csv"):
        assert np.array_equal(read(open_table(tmp_path / path, "label")).features, X)


def test_files_of_different_types_share_the_wider(tmp_path, decoded):
    for name, values in (("a", pa.array([1, 2], pa.uint8())), ("b", pa.array([3, None], pa.uint8())), ("c", [0.1, 7])):
        pl.from_arrow(pa.table({"x": values, "y": [0, 1]})).write_parquet(tmp_path / name)
    assert decoded(open_table([tmp_path / "b", tmp_path / "a"], "y")) == [[3], [None], [1], [2]]
    assert decoded(open_table(tmp_path, "y")) == [[1], [2], [3], [None], [0.1], [7]]


def test_lists_and_object_arrays_have_a_type_for_each_column(decoded):
    rows = [[1.5, "a", True], [None, "b", False], [3, None, True]]
    for data in (rows, np.array(rows, dtype=object)):
        assert decoded(open_table(data, [0, 1, 0])) == [[1.5, "a", "True"], [None, "b", "False"], [3, None, "True"]]
    assert decoded(open_table(np.array([[1.5, "a"], [2, "b"]]), [0, 1])) == [[1.5, "a"], [2, "b"]]
    assert decoded(open_table(np.ma.masked_equal([[1, 2], [3, 9]], 9), [0, 1])) == [[1, 2], [3, None]]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_sparse_stays_sparse(form, read, small_parts):
    X = sparse.random_array((300, 50_000), density=1e-4, rng=0, dtype=np.float32)
    features = read(open_table(X.asformat(form), np.arange(300) % 2)).features
    assert (features.format, features.dtype, features.has_sorted_indices) == ("csr", np.float64, True)
    assert (features != X).nnz == 0


def test_unsorted_sparse_input_is_left_untouched(read):
    X = sparse.csr_matrix(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    features = read(open_table(X, [0, 1])).features
    assert (features.indices.tolist(), features.data.tolist()) == ([0, 2], [2, 4])
    assert X.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(zero_based, tmp_path, read, write, small_parts):
    X = sparse.random_array((300, 6), density=0.4, rng=0).toarray().round(3)
    y = np.arange(300) % 2 * 2 - 1
    dump_svmlight_file(X, y, str(tmp_path / "train"), zero_based=zero_based, comment="a comment")
    table = open_table(tmp_path / "train", None)
    block = read(table)
    assert len(table.parts) > 1
    assert np.array_equal(block.features.toarray(), X)
    assert (block.labels.tolist(), block.labels.dtype.kind) == (y.tolist(), "i")
    expected = [[0, 0, 5, 0, 0, 0] if zero_based else [0, 5, 0, 0, 0, 0]]
    for new in ("+1 2:5\n", "+1 2:5 90:1\n"):
        assert read(open_matching(write(new), table.schema)).features.toarray().tolist() == expected


def test_arff(write, decoded, read):
    path = write(
        "% note\n@RELATION r\n@attribute 'a b' numeric\n@attribute level {1,2}\n@attribute day date 'yyyy-MM-dd'\n"
        "@attribute class {no,'oh yes'}\n@data\n1.5,1,2020-01-02,no\n?,?,2020-01-03,'oh yes'\n"
    )
    table = open_table(path, "class")
    assert table.schema.names == ("a b", "level")
    assert decoded(table) == [[1.5, "1"], [None, None]]
    assert read(table).label_values().tolist() == ["no", "oh yes"]


def test_arff_as_weka_reads_it(write, decoded, read):
    path = write(
        "@relation\tr\n@attribute v integer [0,100]\n@attribute y{no,yes}\n@data\n"
        "0.4,yes,\n7 no % a remark\n3,yes,{2.5}\n{0 9}\n{1 yes}, {4}\n"
    )
    table = open_table(path, "y")
    assert decoded(table) == [[0.4], [7], [3], [9], [0]]
    assert read(table).label_values().tolist() == ["yes", "no", "yes", "no", "yes"]
    assert read(table).weights.tolist() == [1, 1, 2.5, 1, 4]
    assert read(open_table(path, "y", ignore="row weight")).weights is None


def test_a_compressed_libsvm_file_is_decompressed_once_in_a_pass(write, read, small_parts):
    table = open_table(write(gzip.compress(b"1 1:0.5 3:2\n-1 2:1\n" * 900)), None)
    assert len(table.parts) == 1
    assert read(table).features.toarray().tolist() == [[0.5, 0, 2], [0, 1, 0]] * 900
    assert table.schema.name(2) == "x3"


def test_every_partition_of_a_folder_is_read(tmp_path, decoded):
    sources = ["_tmp", "app.log", "b.json"]
    pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": 0, "_src": sources}).to_parquet(tmp_path / "t", partition_cols=["_src"])
    assert decoded(open_table(tmp_path / "t", "y")) == [[0.5, "_tmp"], [1.5, "app.log"], [2.5, "b.json"]]


def test_a_repeated_label_is_refused_in_a_partitioned_folder_too(write, tmp_path):
    write("x,y,y\n0.5,a,a\n1.5,b,b\n", "site=1/a.csv")
    with pytest.raises(ValueError, match="more than one column is named 'y'"):
        open_table(tmp_path, "y")


@pytest.mark.parametrize(
    ("log", "data"),
    [("_delta_log/0.json", "k=1/a.csv"), (".hoodie/1.commit", "a.csv"), ("metadata/v1.metadata.json", "data/a.csv")],
)
def test_a_table_that_keeps_deleted_files_is_refused(log, data, write, tmp_path):
    write("{}", log)
    path = write("x,y\n1,a\n", data)
    for given in (tmp_path, tmp_path / "**" / "*.csv"):
        with pytest.raises(ValueError, match="include deleted rows"):
            open_table(given, "y")
    assert open_table(path, "y").schema.names == ("x",)


def test_an_object_store_folder_with_its_own_empty_key(decoded, monkeypatch):
    from moto.backends import get_backend
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        address = "http://{}:{}".format(*server.get_host_and_port())
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": address, "key": "k", "secret": "s"})
        store = fsspec.filesystem("s3")
        store.mkdir("bucket")
        store.call_s3("put_object", Bucket="bucket", Key="data/", Body=b"")
        store.pipe("bucket/data/a.csv", b"x,y\n1.5,a\n")
        monkeypatch.setattr("dlmdist.data.files._CARRIED_BYTES", 0)
        table = open_table("s3://bucket/data", "y")
        assert decoded(table) == [[1.5]]
        store.pipe("bucket/data/a.csv", b"x,y\n2.5,a\n")
        with pytest.raises(ValueError, match="changed while it was in use"):
            decoded(table)
    finally:
        get_backend("s3").reset()  # the mock's buckets outlive its server
        server.stop()


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_standard_input(encode, patients, patient_rows, decoded, monkeypatch, small_parts):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(encode(patients.to_csv(index=False).encode()))))
    assert decoded(open_table("-", "outcome")) == patient_rows


def test_reading_files_imports_nothing_heavy(patients, tmp_path):
    patients.to_csv(tmp_path / "t.csv")
    patients.to_parquet(tmp_path / "t.parquet")
    script = (
        "import sys; from dlmdist.data.opening import open_table\n"
        "for path in sys.argv[1:]:\n"
        "    (part,) = open_table(path, 'outcome', id='visits').parts; list(part.read(*part.sources))\n"
        "print({'pandas', 'sklearn', 'scipy', 'zarr', 'distributed'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr


@pytest.mark.parametrize(
    ("name", "label", "shape", "counts"),
    [
        ("raw/breast-cancer-wisconsin.data", "11", (699, 9), [458, 241]),
        ("raw/horse-colic.data", 24, (300, 27), [191, 109]),
        ("raw/winequality-red.csv", "quality", (1599, 11), [10, 53, 681, 638, 199, 18]),
        ("raw/bank.csv", "y", (4521, 16), [4000, 521]),
        ("raw/Heart.csv", "AHD", (303, 13), [164, 139]),
        ("raw/heart_scale", "label", (270, 13), [150, 120]),
        ("raw/a1a", None, (1605, 119), [1210, 395]),
        ("raw/vote.arff", "Class", (435, 16), [267, 168]),
        ("raw/diabetes.arff", "class", (768, 8), [500, 268]),
        ("raw/seeds_dataset.txt", "8", (210, 7), [70, 70, 70]),
        ("raw/shuttle.csv.gz", "anomaly", (49097, 9), [45586, 3511]),
        ("large/adult.parquet", "label", (48842, 14), [37155, 11687]),
        ("large/diabetes130.parquet", "label", (101766, 47), [11357, 35545, 54864]),
    ],
)
def test_public_files(name, label, shape, counts, shared, read):
    block = read(open_table(shared / "data" / name, label))
    assert block.features.shape == shape
    assert np.unique(block.label_values(), return_counts=True)[1].tolist() == counts


@pytest.mark.parametrize("container", ["pandas", "dask", "csv", "parquet"])
def test_a_wide_table_with_text_and_an_identifier_in_the_middle(container, tmp_path, read):
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.integers(99, size=(40, 700)) / 4).add_prefix("gene")
    numbers["gene5"] = numbers["gene5"].astype(np.int16)
    frame = numbers.copy()
    frame.insert(350, "sample_id", np.arange(40))
    frame.insert(300, "site", ["a", "b"] * 20)
    frame.insert(0, "outcome", np.repeat([0, 1], 20))
    table = open_table(FRAMES[container](frame, tmp_path), "outcome")
    block = read(table)
    assert "'sample_id' is left out" in table.notes[0]
    assert np.array_equal(np.delete(block.features, 300, axis=1), numbers)
    assert [block.categories[code] for code in block.features[:, 300]] == frame["site"].tolist()
    assert block.labels.tolist() == frame["outcome"].tolist()
