"""The schema of a training table: which columns are features, and of what type."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec import structs

from dlmdist.data import cells, dates
from dlmdist.data.categories import lookalikes, spelt, two_spellings
from dlmdist.data.column_types import IDENTIFIER, ColumnType, are_digits, column_type, text_counts
from dlmdist.data.matching import find, listing, positions_by_name
from dlmdist.data.schema import DATE_PARTS, DateColumn, Schema
from dlmdist.data.source import Source, Storage
from dlmdist.settings.reading import Column, ReadSettings

_SAMPLED_FILES = 8
_EDGE_COLUMNS, _ARRAY_EDGE_COLUMNS = 256, 32
"""Of a wide table's numeric columns, so many at each end are checked for row numbers, and the others by their names."""
_EXAMPLE_ROWS = 100
"""A shorter array is taken for a made-up example, in which `arange` is a real feature."""

_CODE = re.compile(r"-?(0|[1-9][0-9]*)([.,]0+)?")
_CATEGORICAL = ("category", "boolean", "digits", "mixture")
_LEFT_OUT = ("date", "names", "counter", "index", "empty")
_REMARKS = {
    "digits": "holds digits that are stored as text, so it is categorical",
    "mixture": "mixes numbers and words, so it is categorical",
    "date": "is left out: it holds dates or times; --keep uses its time, hour, weekday and month",
    "names": "is left out: it only names the rows; --id makes it the row names, and --keep a feature",
    "counter": "is left out: it only numbers the rows; --id makes it the row names, and --keep a feature",
    "index": "is left out: it only identifies the rows; --id makes it the row names, and --keep a feature",
}


def sample_of(sources: Sequence[Source], columns: Sequence[list[int]], markers: Sequence[str]) -> list[pa.Array]:
    """Rows from a few of the files, given where the columns are in each. Columns of different types become text."""
    chosen = np.unique(np.linspace(0, len(sources) - 1, _SAMPLED_FILES).astype(int))
    samples = []
    for arrays in zip(*(sources[at].sample(columns[at]) for at in chosen), strict=True):
        if len({array.type for array in arrays}) > 1:
            arrays = tuple(array.cast(pa.large_string()) for array in arrays)
        samples.append(cells.without(pa.concat_arrays(arrays) if arrays[1:] else arrays[0], markers))
    return samples


def _order(source: Source, first: Source) -> np.ndarray:
    """Where each of the first file's columns is in another file."""
    if source.width == first.width and (source.names == first.names or not source.names or not first.names):
        return np.arange(first.width, dtype=np.int32)
    order = positions_by_name(source, first.names or ())
    if source.width != first.width or None in order:
        odd = sorted(set(source.names or ()) ^ set(first.names or ()))
        detail = f"only one has {listing(odd)}" if odd else f"they have {first.width} and {source.width}"
        raise ValueError(f"{first.origin} and {source.origin} have different columns: {detail}")
    return np.array(order)


class ColumnSurvey:
    """The type of each column, for all the files together. Columns without one are plain numbers."""

    def __init__(self, sources: Sequence[Source], roles: dict[str, Column], settings: ReadSettings) -> None:
        self._sources, self._settings, first = sources, settings, sources[0]
        self._first, self._orders = first, [_order(source, first) for source in sources]
        stored = np.array([source.storage[order] for source, order in zip(sources, self._orders, strict=True)])
        self._storage = stored.max(axis=0)
        self._storage[(self._storage == Storage.TEXT) & (stored.min(axis=0) <= Storage.FLOAT64)] = Storage.UNTYPED
        self._roles = {role: find(first, column, role) for role, column in roles.items()}
        for role in self._roles.keys() - {"labels"}:
            if self._roles[role] == self._roles.get("labels"):
                raise ValueError(f"{first.title(self._roles[role])} cannot be both the label and the {role}")
        self._skipped = {find(first, column, "ignored") for column in settings.ignore} | set(self._roles.values())
        coded = {find(first, column, "categorical") for column in settings.categorical}
        self._kept = {find(first, column, "kept") for column in settings.keep} | coded
        if both := self._kept & self._skipped:
            raise ValueError(f"{first.title(min(both))} cannot be a feature and also be ignored or have another role")
        self._storage[list(coded)] = Storage.CATEGORY
        self._samples: dict[int, pa.Array] = {}
        self._types: dict[int, ColumnType] = {}
        self.has_other_features = True
        """Whether any column varies besides counters and those by which the sample is sorted."""
        self.notes: list[str] = []

    def examine(self) -> None:
        first, columns = self._first, np.delete(self._orders[0], list(self._skipped))
        if (others := columns[self._storage[columns] == Storage.OTHER]).size:
            title = first.prefix + first.title(others[0])
            raise TypeError(f"{title} holds neither numbers nor text; flatten it, or --ignore it")
        edge = _ARRAY_EDGE_COLUMNS if first.is_array else _EDGE_COLUMNS
        is_suspect = (columns < edge) | (columns >= first.width - edge) | np.isin(columns, first.index)
        if first.names:
            is_suspect |= np.fromiter(map(IDENTIFIER.fullmatch, first.names), bool)[columns]
        if chosen := columns[is_suspect | (self._storage[columns] > Storage.FLOAT64)].tolist():
            places = [order[chosen].tolist() for order in self._orders]
            for column, sample in zip(chosen, sample_of(self._sources, places, self._settings.missing), strict=True):
                self._judge(column, sample)
        self._look_further()
        for column in self._those("empty"):  # only the one that a separator at the end of each line leaves is dropped
            if self._storage[column] != Storage.UNTYPED or not self._is_nameless(column):
                self._types[column] = ColumnType("number" if self._storage[column] == Storage.UNTYPED else "category")
        features = (at for at in self._those("number", *_CATEGORICAL) if not self._types[at].is_sorted)
        varies = (len(self._samples[at].unique()) > 1 for at in features)
        self.has_other_features = len(chosen) < len(columns) or any(varies)
        for column in self._those("counter"):
            if not self.has_other_features or (first.is_array and len(self._samples[column]) < _EXAMPLE_ROWS):
                self._types[column] = ColumnType("number")
                self.notes.append(f"{first.title(column)} is kept, but the certificate is void if it only numbers rows")
        remarked = (at for at in self._those(*_REMARKS) if at not in self._kept)
        self.notes += [f"{first.title(at)} {_REMARKS[self._types[at].name]}" for at in remarked]

    def _judge(self, column: int, sample: pa.Array) -> None:
        self._samples[column], storage = sample, Storage(self._storage[column])
        self._types[column] = column_type(self._first, column, storage, sample, keep=column in self._kept)

    def _those(self, *names: str) -> list[int]:
        return [column for column, found in self._types.items() if found.name in names]

    def _is_nameless(self, column: int) -> bool:
        names = self._first.names
        return names[column].startswith("Unnamed: ") if names else column == self._first.width - 1

    def _shows_too_little(self, column: int, sample: pa.Array) -> bool:
        texts, found = cells.trimmed(sample), self._types[column].name
        if found == "date":
            return bool(cells.matches(texts, dates.UNORDERED).any()) and dates.is_day_first(texts) is None
        return are_digits(texts) if found == "digits" else not text_counts(texts)

    def _look_further(self) -> None:
        """Reads on in columns that are empty so far, or only digits, or dates whose day and month could be swapped."""
        unclear = [at for at in self._those("empty", "digits") if not (self._first.names and self._is_nameless(at))]
        kept_dates = (at for at in self._those("date") if at in self._kept)
        unclear += [at for at in kept_dates if self._shows_too_little(at, self._samples[at])]
        for source, order in zip(self._sources, self._orders, strict=True):
            for piece in source.pieces if source.origin or source.in_memory else ():
                if not (wanted := list(unclear)):
                    return
                places = order[wanted].tolist()
                for loaded in piece.load(places, places, *piece.arguments):
                    for column, values in zip(wanted, loaded, strict=True):
                        sample = cells.without(cells.plain(values), self._settings.missing)
                        if column in unclear and not self._shows_too_little(column, sample):
                            self._judge(column, sample)
                            unclear.remove(column)

    def schema(self, *, precomputed: bool) -> tuple[Schema, list[int]]:
        """The schema, and the features by which the sample is sorted."""
        first, left_out = self._first, set(self._those(*_LEFT_OUT)) - (self._kept & set(self._those("date")))
        # scikit-learn expects a feature for each column of X, so there a column that is left out becomes zeros.
        keeps_places = first.is_array or (first.origin is None and first.in_memory and "labels" not in self._roles)
        skipped = self._skipped if keeps_places else self._skipped | left_out
        stored = np.delete(self._orders[0], list(skipped))
        if len(stored) == len(left_out - skipped):
            raise ValueError("; ".join([f"{first.prefix}the table has no feature columns", *self.notes]))
        feature_of = dict(zip(self._types, np.searchsorted(stored, list(self._types)).tolist(), strict=True))
        kept_dates: list[DateColumn] = []
        for column in (at for at in self._those("date") if at in self._kept):
            hour, day_first = len(stored) + len(DATE_PARTS) * len(kept_dates), dates.is_day_first(self._samples[column])
            kept_dates.append(DateColumn(feature_of[column], hour, hour + 1, hour + 2, day_first))
        names = [first.names[at] for at in stored] if first.names and not precomputed else []
        names += [f"{names[date.time]} ({part})" for date in kept_dates if names for part in DATE_PARTS]
        titles = {role: first.names[at] if first.names else str(at + 1) for role, at in self._roles.items()}
        categorical = {feature_of[at]: at for at in self._those(*_CATEGORICAL)}
        counts = {feature: text_counts(cells.trimmed(self._samples[at])) for feature, at in categorical.items()}
        schema = Schema(
            len(stored) + len(DATE_PARTS) * len(kept_dates),
            names=tuple(names) or None,
            categorical=(*categorical, *(at for date in kept_dates for at in (date.weekday, date.month))),
            label=titles.get("labels"),
            id=titles.get("id"),
            boolean=tuple(feature_of[at] for at in self._those("boolean")),
            blank=tuple(sorted(feature_of[at] for at in left_out - skipped)),
            skipped=tuple(sorted(skipped)),
            label_position=self._roles.get("labels"),
            id_position=self._roles.get("id"),
            groups=titles.get("groups"),
            weights=titles.get("weights"),
            missing=self._settings.missing,
            encoding=self._settings.encoding,
            dates=tuple(kept_dates),
            units=tuple((feature_of[at], found.unit) for at, found in self._types.items() if found.unit is not None),
            codes=tuple(feature for feature, texts in counts.items() if texts and all(map(_CODE.fullmatch, texts))),
            pandas_markers=True,
        )
        uniform = []
        for feature, column in categorical.items():
            sample, title = self._samples[column], first.title(column)
            if pairs := lookalikes(spelt(sample, schema, feature, ())[0]):
                self.notes.append(two_spellings(title, *pairs[0]))
            else:
                uniform.append(feature)
            if "None" in counts[feature] and counts[feature].total() < len(sample):
                self.notes.append(f"in {title}, 'None' and empty cells are both missing; rename it if it is a category")
        suspects = [feature_of[at] for at, found in self._types.items() if found.is_sorted]
        return structs.replace(schema, uniform=tuple(uniform)), suspects
