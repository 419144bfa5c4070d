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
    "Windows-1252": lambda frame: text(frame).encode("cp1252"),
    "UTF-16": lambda frame: text(frame, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "compressed UTF-16": lambda frame: gzip.compress(text(frame).encode("utf-16")),
    "header twice": lambda frame: text(frame[:77]) + "\ufeff" + text(frame[77:]),
    "units row": lambda frame: text(frame).replace("\n", "\nkg,per year,,,\n", 1),
    "no units row": lambda frame: text(frame).replace("\n", "\n-,-,,,\n", 1),
    "row count": lambda frame: text(frame) + "\n(600 rows)\n",
    "spreadsheet errors": lambda frame: text(frame.fillna({"weight": np.inf})).replace("inf", "#DIV/0!"),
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
    table = open_table(write(text(frame)), "y", keep="x")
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
        ("x,y\n1,a\n-inf,b\n", "row 2, column 'x' holds an infinite value"),
        ("x,y,y\n1,2,a\n", "more than one column is named 'y'"),
        ("x,y\n1,a\n2,b\n3,a\nSource: our survey\n", "seems to be a note or a footer"),
        ("k,x,y\nu,1,a\nv,2,b\nTotal,3,\n", "seems to hold totals"),
        ("x,y\n" + "".join(f"{n} kg,a\n" for n in range(30)) + "7 lb,b\n", "row 31, .* in kg, but holds '7 lb'"),
        ('x,y,"note\n' + "1,a,fine\n" * 9, "line 1 has a stray quote"),
        (bytes(range(256)), "is not Western text"),
        ("x,yy\n1,a\n", "the label column 'y' is not in the table; did you mean 'yy'"),
        ("1,2\n3,4\n", "there is no header, so give its position, from 1 to 2"),
        ("y\na\nb\n", "no feature columns"),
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


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["$95,400", "$7", "-$1,200.50", "($3)"], ",", [95400, 7, -1200.5, -3]),
        (["63.7%", "5 %", "-"], ",", [63.7, 5, None]),
        (["1,675.91", "12.5", "1,000"], ",", [1675.91, 12.5, 1000]),
        (["1,675", "950"], ",", [1675, 950]),
        (["1.675,91 €", "12,5 €", "1 000 €"], ";", [1675.91, 12.5, 1000]),
        (["950 €", *["1.200 €"] * 10], ";", [950, *[1200] * 10]),
        (["95.4 kg", "7kg", "\\N"], "\t", [95.4, 7, None]),
    ],
)
def test_numbers_in_one_form(cells, separator, values, write, decoded):
    frame = pd.DataFrame({"x": cells, "y": "a"})
    for data in (write(text(frame, sep=separator)), *([] if separator == ";" else [frame])):
        table = open_table(data, "y")
        assert decoded(table) == decoded(open_matching(data, table.schema)) == [[value] for value in values]
    assert decoded(open_matching(pd.DataFrame({"x": [2.5]}), table.schema)) == [[2.5]]


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("notes", [{150: '"seems better'}, {150: '"seems', 170: '"better'}, {150: '"a', 151: '5"'}])
def test_a_stray_quote_names_its_line(notes, big, write, read, request):
    if big:
        request.getfixturevalue("small_parts")
    rows = "".join(f"{row % 7}.5\t{row % 2}\t{notes.get(row, 'fine')}\n" for row in range(2, 900))
    with pytest.raises(ValueError, match="line 150 has a stray quote"):
        read(open_table(write(f"x\ty\tnote\n{rows}"), "y"))


@pytest.mark.parametrize(
    ("written", "cell"),
    [('5" pipe', '5" pipe'), (r'"say \"a,b\""', 'say "a,b"'), ("long " * 30_000, "long " * 30_000)],
    ids=range(3),
)
def test_odd_cells_lose_no_row(written, cell, write, read):
    block = read(open_table(write(f"name,x,y\nu,1.5,a\n{written},2.5,b\nv,3.5,a\n"), "y", id="name"))
    assert (block.ids.tolist(), block.features.tolist()) == (["u", cell, "v"], [[1.5], [2.5], [3.5]])


def test_a_first_row_of_rare_categories_is_no_header(write, read):
    assert len(read(open_table(write("red,1.5,c\n" + "blue,2.5,a\ngreen,3.5,b\n" * 20), 3))) == 41


def test_repeated_and_numeric_names(write):
    rows = "".join(f"p{row},{row % 7}.5,{'PA'[row % 2]},{row % 5}.5,{'PA'[row % 3 % 2]}\n" for row in range(40))
    assert open_table(write(f"probe,1,call,2,call\n{rows}"), [0, 1] * 20).schema.names == ("1", "call", "2", "call.1")


@given(st.text(st.characters(min_codepoint=161, categories=["L", "S", "N", "P"]), min_size=1, max_size=9))
def test_utf8_is_never_taken_for_another_encoding(write, read, name):
    assert read(open_table(write(f"name,x,y\n{name},1.5,a\n"), "y", id="name")).ids.tolist() == [name]


def test_the_model_remembers_an_encoding_and_still_reads_unicode(write, decoded, read, small_parts, monkeypatch):
    monkeypatch.setattr("dlmdist.data.formats._HEAD_BYTES", 1000)
    early, late = "town,y\nŁódź,1\n", "town,y\n" + "Oslo,0\n" * 900 + "Łódź,1\n"
    schema = open_table(write(early.encode("cp1250")), "y", encoding="cp1250").schema
    for contents in (early.encode("cp1250"), late.encode("cp1250"), early):
        assert decoded(open_matching(write(contents), schema))[-1] == ["Łódź"]
    with pytest.raises(ValueError, match="--encoding"):
        read(open_table(write(late.encode("cp1250")), "y"))
    with pytest.raises(ValueError, match="encoding 'polish' is unknown"):
        open_table(write(early), "y", encoding="polish")
