"""Which columns become features, of what type, and how a model finds them again."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

import dlmdist
from dlmdist.data.opening import open_matching, open_table
from dlmdist.data.schema import Schema

ROWS = 200
NOISE = np.random.default_rng(0).random(ROWS)
CLASSES = np.repeat([0, 1], ROWS // 2)
SHUFFLED = np.random.default_rng(0).permutation(ROWS)


@pytest.fixture(params=["frame", "csv", "parquet"])
def with_column(request, tmp_path):
    """A table sorted by class, with one honest feature and the given column."""

    def table(values, name="extra", **options):
        data = pd.DataFrame({name: values, "x": NOISE, "y": CLASSES})
        if request.param != "frame":
            getattr(data, f"to_{request.param}")(tmp_path / "table", index=False)
        return open_table(data if request.param == "frame" else tmp_path / "table", "y", **options)

    return table


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("extra", np.arange(ROWS)),
        ("extra", np.arange(ROWS)[::-1] * 10.0),
        ("extra", SHUFFLED * 2 + 1000),
        ("extra", np.r_[np.arange(120), np.arange(80)]),
        ("extra", [f"P{row}" for row in SHUFFLED]),
        ("PatientID", SHUFFLED**3 + 5),
        ("Unnamed: 0", np.arange(ROWS) % 5),
        ("extra", pd.date_range("2020-01-01", periods=ROWS)),
        *(
            ("extra", pd.date_range("2020-01-01", periods=5).repeat(40).strftime(form))
            for form in ("%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ")
        ),
    ],
)
def test_row_numbers_names_and_dates_are_left_out_with_a_note(name, values, with_column):
    table = with_column(values, name)
    assert table.schema.names == ("x",)
    assert [f"column {name!r} is left out" in note for note in table.notes] == [True]
    assert not with_column(values, name, ignore=[name]).notes


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("marker", CLASSES),
        ("age", np.r_[np.sort(SHUFFLED[:100] % 60), np.sort(SHUFFLED[100:] % 60)]),
        ("hour", np.arange(ROWS) % 24),
        ("salary", SHUFFLED**2 * 7 + 20_000),
        ("ward_id", SHUFFLED % 6),
        ("acid", SHUFFLED**2),
    ],
)
def test_measurements_stay(name, values, with_column):
    table = with_column(values, name)
    assert (table.schema.names, table.schema.categorical, table.notes) == ((name, "x"), (), ())


def test_a_stored_pandas_index_is_no_feature(tmp_path, read):
    frame = pd.DataFrame({"x": NOISE, "y": CLASSES}, index=pd.Index(SHUFFLED % 9, name="batch"))
    frame.to_parquet(tmp_path / "t")
    for data in (frame, tmp_path / "t"):
        assert open_table(data, "y").schema.names == ("x",)
        assert read(open_table(data, "y", id="batch")).ids.tolist() == [str(value) for value in frame.index]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_array_keeps_its_positions_when_a_counter_is_left_out(container, read):
    X = container(np.c_[np.arange(ROWS), NOISE])
    table = open_table(X, CLASSES)
    assert "left out" in table.notes[0]
    for block in (read(table), read(open_matching(X, table.schema))):
        assert sparse.csr_array(block.features).toarray().tolist() == np.c_[np.zeros(ROWS), NOISE].tolist()
    assert X[5, 0] == 5


@pytest.mark.parametrize("X", [np.arange(ROWS)[:, None], np.c_[np.arange(40), NOISE[:40]], np.arange(8).reshape(4, 2)])
def test_made_up_examples_keep_their_counter(X, read):
    table = open_table(X, np.arange(len(X)) % 2)
    assert read(table).features.tolist() == X.tolist()
    assert len(table.notes) == (len(X) >= 20)


@pytest.mark.parametrize("values", [SHUFFLED % 2, NOISE.round(3)])
def test_a_stray_word_is_an_error(values, with_column, read):
    texts = values.astype(str).astype(object)
    texts[150] = "twelve"
    with pytest.raises(ValueError, match=r"row 151, column 'extra' should hold numbers, but holds 'twelve'.*--missing"):
        read(with_column(texts))


def test_a_stray_word_beyond_the_sample_is_an_error(read):
    frame = pd.DataFrame({"x": ["1", "2"] * 8000 + ["oops"], "y": 0})
    with pytest.raises(ValueError, match=r"row 16001, column 'x' .* 'oops'"):
        read(open_table(frame, "y"))
    table = open_table(frame[:-1], "y")
    assert table.schema.categorical == (0,)
    assert "stored as text" in table.notes[0]


def test_numbers_that_a_marker_made_text_are_numbers(with_column, decoded):
    assert [row[0] for row in decoded(with_column(["1", "?", "3", "4"] * 50))[:4]] == [1, None, 3, 4]


def test_levels_that_mix_numbers_and_words_are_categories(with_column, decoded):
    table = with_column(["0", "1", "2", "3+", "many"] * 40)
    assert [row[0] for row in decoded(table)[:5]] == ["0", "1", "2", "3+", "many"]
    assert "mixes numbers and words" in table.notes[0]


def test_levels_with_a_letter_are_no_measurements(with_column):
    assert with_column(["3G", "4G"] * 100).schema.categorical == (0,)


def test_other_pandas_types(decoded):
    frame = pd.DataFrame(
        {"bin": pd.cut([1, 7], [0, 5, 9]), "wait": pd.to_timedelta([90, None], "s"), "level": pd.Categorical([3, 4])}
    )
    assert decoded(open_table(frame, [0, 1])) == [["(0, 5]", 90, "3"], ["(5, 9]", None, "4"]]
    with pytest.raises(TypeError, match="column 'vector' holds neither numbers nor text"):
        open_table(frame.assign(vector=[[1], [2]]), [0, 1])


@pytest.mark.parametrize(
    "y", [np.array(["a", "NA"]), np.array([True, False]), np.array([-1, 1]), np.array([3, 250], dtype=np.uint8)]
)
def test_labels_come_back_as_given(y, tmp_path, read):
    frame = pd.DataFrame({"x": [0.5, 1.5], "y": y})
    frame.to_parquet(tmp_path / "t")
    for data, labels in ((frame[["x"]], y), (frame, "y"), (tmp_path / "t", "y")):
        found = read(open_table(data, labels)).label_values()
        assert found.tolist() == y.tolist()
        assert found.dtype == y.dtype or y.dtype.kind == "U"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (("+1", "-1"), [1, -1]),
        (("TRUE", "false"), [True, False]),
        (("01", "1"), ["01", "1"]),
        ((" a", "2"), ["a", "2"]),
        (("730000000000045006", "730000000000045007"), [730000000000045006, 730000000000045007]),
        (("9" * 20, "9" * 19 + "8"), ["9" * 20, "9" * 19 + "8"]),
        (("None", "mild"), ["None", "mild"]),
        (("0.5", "2"), [0.5, 2.0]),
    ],
)
def test_labels_in_text_files(cells, labels, write, read):
    found = read(open_table(write("x,y\n0.5,{}\n1.5,{}\n".format(*cells)), "y")).label_values().tolist()
    assert list(map(repr, found)) == list(map(repr, labels))


def test_labels_that_look_alike_get_a_note(write):
    assert "'sick' and 'Sick.'" in open_table(write("x,y\n1,sick\n2,Sick.\n"), "y").notes[0]


def test_categories_that_look_alike_get_a_note(write):
    rows = "site,y\n" + "Left lung,1\nLeft\xa0lung ,1\nliver,0\n" * 50
    assert not open_table(write(rows), "y").notes
    assert "'liver' and 'Liver' are two categories" in open_table(write(rows + "Liver,0\n"), "y").notes[0]


@pytest.mark.parametrize("estimator", ["DecisionListMachine", "PNormPerceptron"])
def test_a_category_spelt_unlike_the_models_is_named(estimator, write):
    rows = "site,y\n" + "lung,1\nliver,0\n" * 50
    model = getattr(dlmdist, estimator)().fit(write(rows), "y").model_
    assert not open_matching(write(rows), model.schema, model=model).notes
    both = open_matching(write(rows + "LUNG,1\nLIVER,0\n"), model.schema, model=model)
    assert "are two categories" in both.notes[0]
    for other in (rows.upper(), rows.replace("u", "ü").replace("ive", "ivé")):
        with pytest.raises(ValueError, match="where the model knows"):
            open_matching(write(other), model.schema, model=model)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2], [0, 1], "Reshape your data"),
        (np.empty((0, 3)), [], "no rows"),
        (np.empty((2, 0)), [0, 1], r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required"),
        ([[1j], [2]], [0, 1], "Complex data not supported"),
        ([[1], [2, 3]], [0, 1], "not all of the same length"),
        ([[1], [2]], None, "requires y to be passed, but the target y is None"),
        ([[1], [2]], [0], "inconsistent numbers of samples: 2 rows and 1 labels"),
        ([[1], [2]], [[0, 1], [1, 0]], "1d array"),
        ([[1], [2]], [0, np.nan], "row 2 of y has a missing label"),
        ([[1], [2]], ["a", np.nan], "row 2 of y has a missing label"),
        ([[1], [2]], ["a", None], "row 2 of y has a missing label"),
        ([[1], [2]], [0, np.inf], "row 2 of y holds infinity"),
        ([[1, 2], [3, np.inf]], [0, 1], "row 2, column 2 holds an infinite value"),
        (sparse.csr_array([[0, 0], [0, -np.inf]]), [0, 1], "row 2, column 2 holds an infinite value"),
        ([[1], [2]], 3, "positions run from 1 to 1"),
    ],
)
def test_bad_arrays(X, y, message, read):
    with pytest.raises(ValueError, match=message):
        read(open_table(X, y))


def test_wrong_types(read):
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        open_table(np.array([[{"a": 1}], [2.0]]), [0, 1])
    with pytest.raises(TypeError, match="all text or all numbers"):
        open_table([[1], [2]], ["a", 1])
    with pytest.warns(DataConversionWarning, match="column-vector y"):
        assert read(open_table([[1], [2]], [[0], [1]])).labels.tolist() == [0, 1]


@pytest.fixture
def schema(write):
    table = open_table(write("id,size,room,lit,y\n007,1.5,A,true,1\n008,2.5,7,false,x\n009,3,B,true,x\n"), "y", id="id")
    return msgspec.json.decode(msgspec.json.encode(table.schema), type=Schema)


def test_columns_are_matched_by_name_and_typed_by_the_model(schema, write, decoded, read):
    table = open_matching(write("Y,lit,more,ROOM,size,id\n1,1,?,7,4,010\n1,0,?,,5,011\n"), schema, "y")
    assert decoded(table) == [[4, "7", "True"], [5, None, "False"]]
    assert (read(table).ids.tolist(), read(table).label_values().tolist()) == (["010", "011"], ["1", "1"])
    frame = pd.DataFrame({"lit": [1, 0], "room": [7, np.nan], "size": [4, 5]})
    for data in (frame, frame[["size", "room", "lit"]].to_numpy()):
        assert decoded(open_matching(data, schema)) == decoded(table)
        assert read(open_matching(data, schema)).ids is None


def test_what_is_missing_at_prediction_is_named(schema, write, read):
    with pytest.raises(ValueError, match="missing 1 of the model's columns: 'room'"):
        open_matching(write("size,lit,hall\n1,true,A\n"), schema)
    with pytest.raises(ValueError, match="label column 'y' is not in the table"):
        open_matching(write("size,lit,room\n1,true,A\n"), schema, "y")
    with pytest.raises(ValueError, match="X has 1 features, but dlmdist is expecting 3 features"):
        open_matching([[1]], schema)
    with pytest.raises(ValueError, match=r"column 'size' should hold numbers, but holds 'big'[^-]*$"):
        read(open_matching(write("size,lit,room\nbig,true,A\n"), schema))


@pytest.mark.parametrize(
    ("row", "label", "expected"),
    [
        ("007,1,5,9,6", None, (["007"], None)),
        ("007,1,5,9,6", "2", (["007"], [1])),
        ("007,5,9,6", None, (["007"], None)),
        ("5,6", None, (None, None)),
        ("1,5,6", "2", (None, [1])),
        ("5,6,1", "3", (None, [1])),
    ],
)
def test_without_a_header_the_other_columns_may_be_there_or_not(row, label, expected, write, read):
    schema = open_table(write("001,0,2,3,4\n002,1,3,4,5\n"), "2", id="1", ignore=["4"]).schema
    assert (schema.label, schema.name(0), schema.name(1)) == ("2", "x2", "x4")
    block = read(open_matching(write(row), schema, label))
    assert block.features.tolist() == [[5, 6]]
    assert tuple(None if found is None else found.tolist() for found in (block.ids, block.labels)) == expected


def test_a_precomputed_matrix_is_taken_as_it_is(read):
    distances = np.abs(np.subtract.outer(np.arange(ROWS), np.arange(ROWS))) + 2**40
    table = open_table(distances, CLASSES, precomputed=True)
    assert not table.notes
    assert read(table).features.tolist() == distances.tolist()
    new = np.array([[np.inf, np.nan, 1]])
    assert np.array_equal(read(open_matching(new, table.schema, precomputed=True)).features, new, equal_nan=True)
    with pytest.raises(ValueError, match="row 1, column 2 is missing"):
        read(open_table([[0, np.nan], [1, 0]], [0, 1], precomputed=True))
