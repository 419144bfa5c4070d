"""The schema of a training table: which columns are features, and of what type."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from dlmdist.model.schema import Schema
from dlmdist.tables import cells, row_names
from dlmdist.tables.matching import Column, find, listing, positions_by_name
from dlmdist.tables.source import Kind, Request, Source

Verdict = Literal["number", "category", "boolean", "date", "names", "counter", "empty"]

_SAMPLED_FILES = 8
_EDGE_COLUMNS = 64
"""Of a wide table's numeric columns, so many at each end are checked for row numbers."""
_EXAMPLE_ROWS = 100
"""A shorter array is taken for a made-up example, in which `arange` is a real feature."""
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d*)?"
_DATE = (
    rf"(?i)^((\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([t, ]+{_CLOCK})?|{_CLOCK})$"
)
_DRESSED_NUMBER = r"^[-+(]?[$€£¥]? ?-?(\d{1,3}([,.' \x{a0}\x{202f}]\d{3})+|\d+)([.,]\d+)?[ \x{a0}]?[%$€£]?[-)]?$"
"""With thousands separators, a currency or a percent sign. These are refused, since as categories they mean nothing."""
_REASONS = {
    "date": "it holds dates or times; to use it, convert it to a number",
    "names": "it only names the rows; use --id to keep the names, or --ignore",
    "counter": "it only numbers the rows; use --id to keep the numbers as row names, or --ignore",
}


@dataclass(frozen=True)
class Roles:
    label: Column | None
    id: Column | None
    ignore: Sequence[Column]


def infer_schema(sources: Sequence[Source], roles: Roles, *, precomputed: bool) -> tuple[Schema, list[str]]:
    first = sources[0]
    label = None if roles.label is None else find(first, roles.label, "label")
    id = None if roles.id is None else find(first, roles.id, "id")
    if id is not None and id == label:
        raise ValueError(f"{first.title(id)} cannot be both the label and the id")
    skipped = {find(first, column, "ignored") for column in roles.ignore} | {at for at in (label, id) if at is not None}
    orders = [_order(source, first) for source in sources]
    verdicts: dict[int, Verdict] = {}
    notes: list[str] = []
    if not precomputed:
        verdicts, notes = _judge_all(sources, orders, np.delete(np.arange(first.width), list(skipped)))
    for column, verdict in verdicts.items():
        if verdict in _REASONS:
            notes.append(f"{first.title(column)} is left out: {_REASONS[verdict]}")
    skipped |= {column for column, verdict in verdicts.items() if verdict in (*_REASONS, "empty")}
    features = np.delete(np.arange(first.width), list(skipped))
    if not len(features):
        raise ValueError("; ".join([f"{first.prefix}the table has no feature columns", *notes]))

    def those(*wanted: Verdict) -> tuple[int, ...]:
        return tuple(np.searchsorted(features, sorted(at for at in verdicts if verdicts[at] in wanted)).tolist())

    def name(column: int | None) -> str | None:
        return None if column is None else first.names[column] if first.names else str(column + 1)

    schema = Schema(
        len(features),
        names=None if precomputed or first.names is None else tuple(first.names[at] for at in features),
        categorical=those("category", "boolean"),
        label=name(label),
        id=name(id),
        boolean=those("boolean"),
        skipped=tuple(sorted(skipped)),
        label_position=label,
        id_position=id,
    )
    return schema, notes


def _order(source: Source, first: Source) -> np.ndarray:
    """Where each of the first file's columns is in another file."""
    if source.width == first.width and (source.names == first.names or not source.names or not first.names):
        return np.arange(first.width)
    order = positions_by_name(source, first.names or ())
    if source.width != first.width or None in order:
        odd = sorted(set(source.names or ()) ^ set(first.names or ()))
        detail = f"only one has {listing(odd)}" if odd else f"they have {first.width} and {source.width}"
        raise ValueError(f"{first.origin} and {source.origin} have different columns: {detail}")
    return np.array(order)


def sample_of(sources: Sequence[Source], columns: Sequence[Sequence[int]]) -> list[pa.Array]:
    """Rows from a few of the files, given where the columns are in each."""
    chosen = np.unique(np.linspace(0, len(sources) - 1, _SAMPLED_FILES).astype(int))
    samples = [sources[at].sample(list(columns[at])) for at in chosen]
    return [_concatenate([cells.plain(array) for array in arrays]) for arrays in zip(*samples, strict=True)]


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    if len({array.type for array in arrays}) > 1:
        arrays = [array.cast(pa.large_string()) for array in arrays]
    return pa.concat_arrays(arrays)


def _judge_all(
    sources: Sequence[Source], orders: list[np.ndarray], columns: np.ndarray
) -> tuple[dict[int, Verdict], list[str]]:
    first = sources[0]
    kinds = np.max([source.kinds[order] for source, order in zip(sources, orders, strict=True)], axis=0)
    least = np.min([source.kinds[order] for source, order in zip(sources, orders, strict=True)], axis=0)
    kinds[(kinds == Kind.TEXT) & (least <= Kind.FLOAT64)] = Kind.CELLS
    for column in columns[kinds[columns] == Kind.OTHER]:
        raise TypeError(f"{first.prefix}{first.title(column)} holds neither numbers nor text; flatten or --ignore it")
    is_edge = (columns < _EDGE_COLUMNS) | (columns >= first.width - _EDGE_COLUMNS)
    looked_at = columns[is_edge | (kinds[columns] > Kind.FLOAT64)].tolist()
    samples = sample_of(sources, [order[looked_at].tolist() for order in orders]) if looked_at else []
    verdicts: dict[int, Verdict] = {}
    notes: list[str] = []
    for column, sample in zip(looked_at, samples, strict=True):
        verdicts[column] = _judge(first, column, Kind(kinds[column]), sample, notes)
    if empty := [column for column in looked_at if verdicts[column] == "empty"]:
        for column, sample in _first_values(sources, orders, empty).items():
            verdicts[column] = _judge(first, column, Kind(kinds[column]), sample, notes)
        for column in empty:  # only a column without a name, which a separator at each line's end leaves, is dropped
            if verdicts[column] == "empty" and not _is_padding(first, column):
                verdicts[column] = "number" if kinds[column] == Kind.CELLS else "category"
    is_alone = len(looked_at) == len(columns) and not any(
        verdicts[column] in ("number", "category", "boolean") and len(sample.unique()) > 1
        for column, sample in zip(looked_at, samples, strict=True)
    )
    for column, sample in zip(looked_at, samples, strict=True):
        is_example = is_alone or (first.bare and len(sample) < _EXAMPLE_ROWS)
        if verdicts[column] == "counter" and is_example and not _is_named_as_id(first, column, sample):
            verdicts[column] = "number"
            notes.append(f"{first.title(column)} is a feature, but if it only numbers the rows the certificate is void")
    return verdicts, notes


def _is_padding(source: Source, column: int) -> bool:
    return source.names[column].startswith("Unnamed: ") if source.names else False


def _is_named_as_id(source: Source, column: int, sample: pa.Array) -> bool:
    name = source.names[column] if source.names else ""
    is_index = column in source.index or row_names.is_index_name(name)
    return is_index or row_names.is_identifier(name, len(sample.unique()), len(sample))


def _first_values(sources: Sequence[Source], orders: list[np.ndarray], columns: list[int]) -> dict[int, pa.Array]:
    """For columns that the sample shows as empty, their values in the first piece that has some."""
    found: dict[int, pa.Array] = {}
    for source, order in zip(sources, orders, strict=True):
        for piece in source.pieces if source.origin or source.in_memory else ():
            if not (wanted := [column for column in columns if column not in found]):
                return found
            for table in piece.load(Request(order[wanted].tolist()), *piece.arguments):
                for column, array in zip(wanted, table.columns, strict=True):
                    if _counts(array):
                        found.setdefault(column, cells.plain(array))
    return found


def _counts(sample: pa.Array) -> Counter[str]:
    """How often each text occurs, without the markers of a missing value."""
    texts, codes = cells.distinct(cells.trimmed(sample))
    counts = np.bincount(codes[codes >= 0], minlength=len(texts)).tolist()
    return Counter({text: count for text, count in zip(texts, counts, strict=True) if text not in cells.MISSING})


def _judge(source: Source, column: int, kind: Kind, sample: pa.Array, notes: list[str]) -> Verdict:
    name = source.names[column] if source.names else None
    if kind == Kind.DATE:
        return "date"
    if column in source.index:
        return "names"
    if kind == Kind.BOOLEAN:
        return "boolean"
    if kind > Kind.FLOAT64:
        texts = cells.trimmed(sample)
        is_number = cells.matches(texts, cells.number_pattern(source.decimal))
        if not (kind == Kind.CELLS and is_number.any() and is_number.all()):
            verdict = _judge_text(source, column, kind, texts, notes)
            if verdict != "number":
                return verdict
        sample = texts.filter(cells.from_numbers(is_number))
    values = cells.numbers(sample, source.decimal).astype(np.float64)
    values = values[~np.isnan(values)]
    if not len(values) or not row_names.are_whole(values):
        return "number"
    leading = column == 0 and name is None
    is_counter = row_names.numbers_rows(values, bare=source.bare, leading=leading)
    return "counter" if is_counter or _is_named_as_id(source, column, sample) else "number"


def _judge_text(source: Source, column: int, kind: Kind, texts: pa.Array, notes: list[str]) -> Verdict:
    counts = _counts(texts)
    if not counts:
        return "empty"
    if {text.lower() for text in counts} <= cells.BOOLEANS.keys():
        return "boolean"
    name = source.names[column] if source.names else None
    different, weights, rows = cells.from_texts(counts), np.array(list(counts.values())), counts.total()
    if row_names.is_index_name(name or "") or row_names.is_identifier(name, len(counts), rows):
        return "names"
    if kind != Kind.CATEGORY:
        if weights[cells.matches(different, _DATE)].sum() >= 0.9 * rows:
            return "date"
        is_number = cells.matches(different, cells.number_pattern(".,")) | cells.matches(different, _DRESSED_NUMBER)
        is_word = ~is_number & np.array([not cells.means_no_number(text) for text in counts])
        numbers, words = weights[is_number].sum(), weights[is_word].sum()
        if numbers and not words:
            # Digits that were stored as text are codes, unless a marker such as "?" is what made them text.
            are_codes = rows == len(texts) - texts.null_count and cells.matches(different, r"^-?\d+$").all()
            if kind == Kind.CELLS or not are_codes:
                return "number"
        elif numbers > words or is_number.sum() > 10:
            is_rare = words == 1 or words <= 0.02 * rows
            if is_word.sum() <= 3 and (is_rare or is_number.sum() > 10):
                return "number"  # reading it then names the first stray word
            word = different[int(is_word.argmax())].as_py()
            if not row_names.names_rows(name, len(counts), rows):
                notes.append(f"{source.title(column)} mixes numbers with text such as {word!r}, so it is categorical")
    return "names" if row_names.names_rows(name, len(counts), rows) else "category"
