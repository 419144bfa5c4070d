"""ARFF files, as Weka reads them: blanks and commas both separate values, and a row may be sparse or have a weight."""

import re
from dataclasses import replace

import pyarrow as pa

from dlmdist.data.files import File
from dlmdist.data.objects import from_arrow
from dlmdist.data.source import Source

_WEIGHTS = "row weight"
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_TYPES = {"{": pa.dictionary(pa.int32(), pa.string()), "string": pa.string(), "date": pa.string()}
"""Attributes of any other type are numbers."""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def _value(token: str) -> str | None:
    if token[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
    return None if token == "?" else token


def from_arff(file: File) -> Source:
    with file.open() as stream:
        table = _parse(re.split(r"\r\n?|\n", stream.read().decode("utf-8-sig")))
    if table.columns[-1].unique().to_pylist() in ([], [1.0]):
        return from_arrow(table.remove_column(table.num_columns - 1))
    return replace(from_arrow(table), weights=_WEIGHTS, notes=(f"the rows' weights are the column {_WEIGHTS!r}",))


def _parse(lines: list[str]) -> pa.Table:
    """The attributes, and then each row's weight."""
    names: list[str | None] = []
    zeros: list[str] = []  # what a sparse row leaves out
    types, rows, weights, in_data = [], [], [], False
    for number, line in enumerate(lines, 1):
        tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
        try:
            if tokens and in_data:
                has_weight = len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}")
                weights.append(float(tokens[-2]) if has_weight else 1.0)
                tokens = tokens[:-3] if has_weight else tokens
                if tokens[0] == "{":
                    given = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
                    tokens = [given.pop(at, zero) for at, zero in enumerate(zeros)] + list(given.values())
                if len(tokens) != len(names):
                    raise ValueError(f"it has {len(tokens)} values for {len(names)} attributes")
                rows.append([*map(_value, tokens)])
            elif tokens and tokens[0].lower() == "@attribute":
                names.append(_value(tokens[1]))
                types.append(tokens[2].lower())
                zeros.append(tokens[3] if tokens[2] == "{" else "0")
            in_data = in_data or line.lower().split()[:1] == ["@data"]
        except (ValueError, IndexError) as error:
            raise ValueError(f"it is not a valid ARFF file: line {number}: {error}") from None
    columns = [pa.array([row[at] for row in rows], _TYPES.get(type, pa.string())) for at, type in enumerate(types)]
    columns = [each if type in _TYPES else each.cast(pa.float64()) for each, type in zip(columns, types, strict=True)]
    return pa.Table.from_arrays([*columns, pa.array(weights, pa.float64())], [*names, _WEIGHTS])
