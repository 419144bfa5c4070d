"""The schema of a training table: which columns are features, and of what type."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dlmdist.data import cells, row_names
from dlmdist.data.matching import find, listing, positions_by_name
from dlmdist.data.schema import Schema
from dlmdist.data.source import Kind, Request, Source
from dlmdist.data.spellings import spelling_note
from dlmdist.data.verdicts import Verdict, are_numbers, could_change, judge
from dlmdist.settings.reading import Column, ReadSettings

_SAMPLED_FILES = 8
_EDGE_COLUMNS = 256
"""Of a wide table's numeric columns, so many at each end are checked for row numbers, and the others by their names."""
_ARRAY_EDGE_COLUMNS = 32
_EXAMPLE_ROWS = 100
"""A shorter array is taken for a made-up example, in which `arange` is a real feature."""
_NOTES = 10

_CATEGORICAL: tuple[Verdict, ...] = ("category", "boolean", "codes", "mixture")
_LEFT_OUT: tuple[Verdict, ...] = ("date", "names", "counter", "index", "empty")
_REMARKS: dict[Verdict, str] = {
    "codes": "holds digits that are stored as text, so it is categorical",
    "mixture": "mixes numbers and words, so it is categorical",
    "date": "is left out: it holds dates or times; to use it, convert it to a number",
    "names": "is left out: it only names the rows; --id keeps it as row names",
    "counter": "is left out: it only numbers the rows; --id keeps it as row names",
    "index": "is left out: it only identifies the rows; --id keeps it as row names",
}


def infer_schema(
    sources: Sequence[Source], roles: dict[str, Column], settings: ReadSettings, *, precomputed: bool
) -> tuple[Schema, list[str]]:
    first = sources[0]
    places = {role: find(first, column, role.removesuffix("s")) for role, column in roles.items()}
    label, id = places.get("labels"), places.get("id")
    if id is not None and id == label:
        raise ValueError(f"{first.title(id)} cannot be both the label and the id")
    skipped = {find(first, column, "ignored") for column in settings.ignore} | set(places.values())
    survey = _Survey(sources)
    if not precomputed:
        survey.examine(np.delete(np.arange(first.width), list(skipped)))
    if not first.bare:
        skipped.update(survey.those(*_LEFT_OUT))
    features = np.delete(np.arange(first.width), list(skipped))

    def those(*verdicts: Verdict) -> tuple[int, ...]:
        return tuple(np.searchsorted(features, survey.those(*verdicts)).tolist())

    def name(column: int | None) -> str | None:
        return None if column is None else first.names[column] if first.names else str(column + 1)

    blank = those(*_LEFT_OUT) if first.bare else ()
    if len(features) == len(blank):
        raise ValueError("; ".join([f"{first.prefix}the table has no feature columns", *survey.notes]))
    schema = Schema(
        len(features),
        names=None if precomputed or first.names is None else tuple(first.names[at] for at in features),
        categorical=those(*_CATEGORICAL),
        label=name(label),
        id=name(id),
        boolean=those("boolean"),
        blank=blank,
        skipped=tuple(sorted(skipped)),
        label_position=label,
        id_position=id,
        groups=name(places.get("groups")),
        weights=name(places.get("weights")),
        missing=settings.missing,
        encoding=settings.encoding,
    )
    return schema, survey.notes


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
    return [cells.concatenate([cells.plain(array) for array in arrays]) for arrays in zip(*samples, strict=True)]


class _Survey:
    """A verdict on each column, for all the files together. Columns without one are numbers."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._first = sources, sources[0]
        self._orders = [_order(source, self._first) for source in sources]
        kinds = np.array([source.kinds[order] for source, order in zip(sources, self._orders, strict=True)])
        self._kinds = kinds.max(axis=0)
        self._kinds[(self._kinds == Kind.TEXT) & (kinds.min(axis=0) <= Kind.FLOAT64)] = Kind.CELLS
        self._samples: dict[int, pa.Array] = {}
        self._verdicts: dict[int, Verdict] = {}
        self.notes: list[str] = []

    def those(self, *verdicts: Verdict) -> list[int]:
        return [column for column, verdict in self._verdicts.items() if verdict in verdicts]

    def examine(self, columns: np.ndarray) -> None:
        first, kinds = self._first, self._kinds[columns]
        if (others := columns[kinds == Kind.OTHER]).size:
            title = first.prefix + first.title(others[0])
            raise TypeError(f"{title} holds neither numbers nor text; flatten it, or --ignore it")
        is_suspect = self._could_number_rows(columns)
        if chosen := columns[is_suspect | (kinds > Kind.FLOAT64)].tolist():
            samples = sample_of(self._sources, [order[chosen].tolist() for order in self._orders])
            self._samples = dict(zip(chosen, samples, strict=True))
        if inner := columns[~is_suspect & (kinds == Kind.CELLS)].tolist():
            for column in np.compress(are_numbers([self._samples[at] for at in inner], first.decimal), inner):
                del self._samples[column]
        for column in self._samples:
            self._judge(column)
        self._look_further()
        self._settle_empty_columns()
        self._spare_examples(has_more=len(self._samples) < len(columns))
        self.notes += [f"{first.title(column)} {_REMARKS[self._verdicts[column]]}" for column in self.those(*_REMARKS)]
        for column in self.those("category", "mixture"):
            self.notes += spelling_note(first, column, self._samples[column])
        if len(self.notes) > _NOTES + 1:
            self.notes[_NOTES:] = [f"{len(self.notes) - _NOTES} more columns are left out or read in such a way"]

    def _could_number_rows(self, columns: np.ndarray) -> np.ndarray:
        first = self._first
        edge = _ARRAY_EDGE_COLUMNS if first.bare else _EDGE_COLUMNS
        is_suspect = (columns < edge) | (columns >= first.width - edge) | np.isin(columns, first.index)
        if first.names:
            is_suspect |= np.fromiter(map(row_names.looks_like_identifier, first.names), bool)[columns]
        return np.asarray(is_suspect)

    def _judge(self, column: int) -> None:
        self._verdicts[column] = judge(self._first, column, Kind(self._kinds[column]), self._samples[column])

    def _look_further(self) -> None:
        """Reads on in the text columns of which the sample shows too little, until it finds more."""
        open_columns = [column for column in self.those("empty", "codes") if not self._is_nameless(column)]
        for source, order in zip(self._sources, self._orders, strict=True):
            for piece in source.pieces if source.origin or source.in_memory else ():
                if not (wanted := list(open_columns)):
                    return
                for table in piece.load(Request(order[wanted].tolist()), *piece.arguments):
                    for column, values in zip(wanted, table.columns, strict=True):
                        if column in open_columns and could_change(self._verdicts[column], values):
                            self._samples[column] = cells.plain(values)
                            self._judge(column)
                            open_columns.remove(column)

    def _is_nameless(self, column: int) -> bool:
        return self._first.names is not None and self._first.names[column].startswith("Unnamed: ")

    def _settle_empty_columns(self) -> None:
        """Only the nameless column that a separator at the end of each line leaves is dropped."""
        for column in self.those("empty"):
            is_last = self._first.names is None and column == self._first.width - 1
            if self._kinds[column] != Kind.CELLS:
                self._verdicts[column] = "category"
            elif not (is_last or self._is_nameless(column)):
                self._verdicts[column] = "number"

    def _spare_examples(self, *, has_more: bool) -> None:
        """A counter stays where nothing else could be learned from, and in a short array."""
        if not (counters := self.those("counter")):
            return
        has_more |= any(len(self._samples[column].unique()) > 1 for column in self.those("number", *_CATEGORICAL))
        if not has_more or (self._first.bare and len(self._samples[counters[0]]) < _EXAMPLE_ROWS):
            self._verdicts |= dict.fromkeys(counters, "number")
            title = self._first.title(counters[0])
            self.notes.append(f"{title} is kept as a feature, but the certificate is void if it only numbers the rows")
