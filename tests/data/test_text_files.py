"""A file as people save it gives the clean file's rows, or a message that names the cause."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmdist.data.opening import open_matching, open_table


def text(frame, **options):
    return frame.to_csv(**{"index": False} | options)


SPELLINGS = {
    "semicolons": lambda frame: text(frame, sep=";"),
    "decimal commas": lambda frame: text(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: text(frame, decimal=","),
    "tabs and decimal commas": lambda frame: text(frame, sep="\t", decimal=","),
    "bars": lambda frame: text(frame, sep="|"),
    "aligned": lambda frame: (
        "  " + text(frame, sep="\t", na_rep="?", quoting=csv.QUOTE_NONNUMERIC).replace("\t", "   ")
    ),
    "blanks after commas": lambda frame: text(frame, sep="\t", quoting=csv.QUOTE_NONNUMERIC).replace("\t", ", "),
    "all quoted": lambda frame: text(frame, quoting=csv.QUOTE_ALL),
    "byte-order mark": lambda frame: "\ufeff" + text(frame),
    "CRLF": lambda frame: text(frame, lineterminator="\r\n"),
    "CR": lambda frame: text(frame, lineterminator="\r"),
    "no last line end": lambda frame: text(frame).rstrip(),
    "blank rows": lambda frame: "\n" + text(frame).replace("sick\n", "sick\n\n,,,,\n  \n", 3) + ",,,,\n\n",
    "title": lambda frame: "Ward 7, spring 2024\n\n" + text(frame),
    "padded title": lambda frame: "Ward 7;;;;\nExported;today;;;\n;;;;\n" + text(frame, sep=";"),
    "comments": lambda frame: "# one, two, three, four, five\n#six\n" + text(frame) + "# end\n",
    "commented header": lambda frame: "# " + text(frame),
    "separator at line ends": lambda frame: text(frame).replace("\n", ",\n"),
    "separator at row ends": lambda frame: text(frame).replace("\n", ",\n").replace(",\n", "\n", 1),
    "question marks": lambda frame: text(frame, na_rep="?"),
    "NA": lambda frame: text(frame, na_rep="NA"),
    "capital booleans": lambda frame: text(frame).replace("True", "TRUE").replace("False", "false"),
    "decomposed accents": lambda frame: text(frame).replace("ö", "o\u0308", 5),
    "minus signs": lambda frame: text(frame).replace("-", "\u2212"),
    "pandas index": lambda frame: frame.to_csv(),
    "R row names": lambda frame: frame.to_csv(index_label=False),
}


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(spelling, big, patients, patient_rows, write, decoded, read, request):
    if big:
        request.getfixturevalue("small_parts")
    path = write(SPELLINGS[spelling](patients))
    table = open_table(path, "outcome")
    assert table.schema.names == ("weight", "visits", "town", "smoker")
    assert decoded(table) == patient_rows
    assert read(table).label_values().tolist() == patients["outcome"].tolist()
    assert decoded(open_matching(path, open_table(patients, "outcome").schema)) == patient_rows


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("columns", [slice(None), slice(2, None)])
def test_the_header_is_found_without_its_names(header, columns, patients, patient_rows, write, decoded):
    frame = patients.iloc[:, columns]
    table = open_table(write(text(frame, header=header)), str(frame.shape[1]))
    assert (table.schema.names is not None) == header
    assert decoded(table) == [row[columns] for row in patient_rows]


@pytest.mark.parametrize("names", [[0, 1, 2, 3, 4, 5], [400, 410, 420, 430, 440, "kind"]])
def test_numbers_as_names(names, write, read):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 6)), columns=names)
    frame[names[-1]] = ["a", "b"] * 15
    assert read(open_table(write(text(frame)), 6)).features.tolist() == frame.iloc[:, :5].to_numpy().tolist()


@pytest.mark.parametrize(
    ("contents", "rows"),
    [("x\n1,5\n2,25\n", [[1.5], [2.25]]), ("x\n1.5\n", [[1.5]]), ("1.5\n3\n", [[1.5], [3]]), ("x\n?\n", [[None]])],
)
def test_a_single_column(contents, rows, write, decoded):
    schema = open_table(pd.DataFrame({"x": [0.5, 1.5]}), [0, 1]).schema
    assert decoded(open_matching(write(contents), schema)) == rows


def test_short_files_of_text_lose_no_row(write, decoded):
    schema = open_table(write("a,b,x\na,c,y\nd,b,x\n"), 3).schema
    assert decoded(open_matching(write("a,b\n"), schema)) == [["a", "b"]]
    assert decoded(open_matching(write("a,b\nd,c\n"), schema)) == [["a", "b"], ["d", "c"]]
    schema = open_table(write("town,y\nNew York,0\nOslo,1\n"), "y").schema
    assert decoded(open_matching(write("town\nNew York\nSan Remo\n"), schema)) == [["New York"], ["San Remo"]]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8), st.sampled_from([".", ","]))
def test_numbers_are_read_exactly(write, read, values, decimal):
    rows = "".join(f"{value!r};1\n" for value in [0.5, *values]).replace(".", decimal)
    for blank in ("", ";\n"):  # a blank row sends the file down the slow path
        assert read(open_table(write(f"x;y\n{rows}{blank}"), "y")).features[1:, 0].tolist() == values


def test_line_breaks_in_cells_never_split_a_row(write, read, small_parts):
    names = [f'row {row}\n1,2,3\n"x"' if row % 7 == 0 else f"row {row}" for row in range(900)]
    frame = pd.DataFrame({"name": names, "x": np.arange(900) / 8, "y": np.arange(900) % 2})
    block = read(open_table(write(text(frame)), "y", id="name"))
    assert (block.ids.tolist(), block.features[:, 0].tolist()) == (names, frame["x"].tolist())


def test_types_that_show_only_late_in_a_big_file(write, decoded, read, small_parts):
    frame = pd.DataFrame({"x": np.arange(2000) / 8, "rare": None, "y": ["1"] * 1200 + ["other"] * 800})
    frame.loc[900, "rare"] = "yes"
    table = open_table(write(text(frame)), "y")
    assert [row for row in decoded(table) if row[1]] == [[112.5, "yes"]]
    assert read(table).label_values().tolist() == frame["y"].tolist()


def test_a_stray_word_is_located_in_a_late_part(write, read, small_parts):
    values = [*(np.arange(1500) / 8), "oops", 0.5]
    with pytest.raises(ValueError, match=r"table.csv: row 1501, column 'x' .* 'oops'"):
        read(open_table(write(text(pd.DataFrame({"x": values, "y": 1}))), "y"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no rows"),
        ("x,y\n", "no rows"),
        ("x,y\n1,a\n2,b\n3,a,4\n", "has 2 columns, but this row has 3: '3,a,4'"),
        ("x,y\n0.5,1,a\n0.7,2,b\n", "the header has 2 columns, but most rows have 3"),
        ('x,y\n"1,234",a\n"12,500",b\n', "row 1, column 'x' should hold numbers, but holds '1,234'"),
        ("x,y\n5%,a\n7%,b\n", "holds '5%'"),
        ("x,y\n1,a\n-inf,b\n", "row 2, column 'x' holds an infinite value"),
        ("x,y\n1,a\n2,\n", "row 2, column 'y' has a missing label"),
        ("x,y\n1,0\n2,NA\n", "row 2, column 'y' has a missing label"),
        ("x,x,y\n1,2,a\n", "more than one column is named 'x'"),
        ("x,yy\n1,a\n", "the label column 'y' is not in the table; did you mean 'yy'"),
        ("1,2\n3,4\n", "there is no header, so give its position, from 1 to 2"),
        ("y\na\nb\n", "no feature columns"),
        ("x,y\n1,é\n".encode("latin-1"), "not UTF-8"),
        ("x,y\n1,a\n".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b"x,y\n" + b"1,a\n" * 99)[:-9], "table.csv cannot be read"),
        (b"PAR1 and then nothing", "table.csv cannot be read"),
        ("1 1:2 3:4\n1 2:x\n", "not a valid LIBSVM file"),
        ("@relation r\n@attribute y numeric\n@data\n1,2\n", "not a valid ARFF file"),
    ],
)
def test_bad_files(contents, message, write, read):
    with pytest.raises(ValueError, match=message):
        read(open_table(write(contents), "y"))


def test_bad_paths(write, tmp_path):
    first, second = write("x,y\n1,a\n", "a.csv"), write("z,y\n1,a\n", "b.csv")
    with pytest.raises(ValueError, match="different columns: only one has 'x', 'z'"):
        open_table([first, second], "y")
    with pytest.raises(ValueError, match="more than once"):
        open_table([first, tmp_path], "y")
    with pytest.raises(FileNotFoundError, match=r"no such file: .*\*.parquet"):
        open_table(tmp_path / "*.parquet", "y")
