"""Opens every input: arrays, frames, Dask collections and paths.

A reader (see `formats`) opens the input as sources. For training, `inference` judges a sample of each column and
makes the schema. From there on, training and prediction are alike: `matching` finds the schema's columns in each
source, and `decoding` turns each piece of a source into blocks.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from msgspec import structs

from dlmdist.data import cells, dates, labels
from dlmdist.data.blocks import Block, Part, Table, join
from dlmdist.data.categories import known_categories, lookalikes, spelt, two_spellings
from dlmdist.data.column_types import sorted_with_runs
from dlmdist.data.decoding import BlockReader
from dlmdist.data.inference import ColumnSurvey, sample_of
from dlmdist.data.matching import find, match
from dlmdist.data.objects import attach_series, from_object
from dlmdist.data.schema import Schema
from dlmdist.data.source import Source, Storage, block_dtype, compute_each, count_rows, runs
from dlmdist.settings.reading import Column, ReadSettings
lazy from dlmdist.data.formats import from_paths  # an array or a frame needs none of its libraries

_NOTES = 12
_MANY_FILES = 16
"""Beyond this number, small files share a part."""
_CLOCK_SECONDS = 1e8
"""A rising column of an array is taken for a clock from this size on, and otherwise for simulated data."""
_ATTACHED = "the given "
"""Starts the name of a column that a Dask series becomes."""


def open_table(
    data: Any, y: Any, settings: ReadSettings | None = None, *, precomputed: bool = False, **keywords: Any
) -> Table:
    """A table to train on. `y` is one label for each row, or the label column's name or position from 1.

    `keywords` are fields of `ReadSettings`, for a caller that has none yet.
    """
    settings = settings or ReadSettings(**keywords)
    data, roles, beside = _split(data, labels=y, id=settings.id, groups=settings.groups, weights=settings.weights)
    named = [*roles.values(), *settings.ignore, *settings.keep, *settings.categorical]
    sources = _sources(data, named, Schema(0, missing=settings.missing, encoding=settings.encoding))
    first = sources[0]
    if first.first_index is not None:
        if len(named) > ("labels" in roles):
            raise ValueError("a LIBSVM file has no columns to name; give it with its labels alone")
        schema = Schema(first.width - 1, label="label", first_index=first.first_index, missing=settings.missing)
        roles = {} if "labels" in beside else {"labels": "label"}
        return _table(sources, schema, roles, beside, precomputed, training=True)
    if y is None:
        raise ValueError("training requires y to be passed, but the target y is None; name its column as y or --label")
    if first.weights and first.weights not in named:
        settings = structs.replace(settings, ignore=(*settings.ignore, first.weights))
        roles |= {} if settings.weights is not None else {"weights": first.weights}
    survey = ColumnSurvey(sources, roles, settings)
    if not precomputed:
        survey.examine()
    schema, suspects = survey.schema(precomputed=precomputed)
    roles |= {"labels": schema.label} if schema.label else {}
    table = _table(sources, schema, roles, beside, precomputed, training=True)
    for feature, least in sorted_with_runs(table, suspects).items() if suspects else ():
        fact = f"the rows are sorted by {first.title(schema.position(feature))}, and the labels come in runs"
        if survey.has_other_features and (not first.is_array or least >= _CLOCK_SECONDS):
            raise ValueError(
                f"{first.prefix}{fact}. If it is a clock or a counter, it predicts only these rows: leave it out with "
                "--ignore (ignore= in Python). If it is a measurement, use it with --keep (keep=)"
            )
        survey.notes.append(f"{fact}; it is kept as a feature, but the certificate is void if it is a clock or counter")
    return replace(table, schema=_without_attached(table.schema), notes=_abridged([*table.notes, *survey.notes]))


def open_matching(
    data: Any,
    schema: Schema,
    y: Any = None,
    *,
    precomputed: bool = False,
    model: Any = None,
    used_only: bool = False,
    training_roles: bool = False,
    groups: Any = None,
    weights: Any = None,
) -> Table:
    """A table with the columns of a fitted model. `y` is as above, or None when labels are not needed.

    With the `model`, categories are checked against its own and, without labels or with `used_only`, only the columns
    that it uses are needed. With `training_roles`, groups and weights that are not given come from the columns that
    held them in training, or groups from the id.
    """
    if training_roles:
        groups, weights = schema.groups if groups is None else groups, schema.weights if weights is None else weights
    data, roles, beside = _split(data, attach=bool(schema.names), labels=y, groups=groups, weights=weights)
    roles |= {"id": schema.id} if training_roles and schema.id else {}
    sources = _sources(data, [*roles.values(), schema.label, schema.id, *(schema.names or ())], schema)
    used, first = None, sources[0]
    if model is not None and (used_only or y is None) and not precomputed and first.first_index is None:
        used = {schema.origin(feature)[0] for feature in model.used_columns()}
    known = {} if model is None or training_roles or not schema.categorical else known_categories(model)
    columns = match(first, schema, roles.get("labels"), used, any_width=precomputed)[0]
    wanted = [at for at in (*known, *(date.time for date in schema.dates)) if at < len(columns) and columns[at] >= 0]
    samples = dict(zip(wanted, first.sample(columns[wanted].tolist()) if wanted else (), strict=True))
    notes = []
    for feature in known.keys() & samples.keys():
        texts = spelt(samples[feature], schema, feature, known[feature])[0]
        for own, new in lookalikes(texts, known[feature]):
            title = first.title(columns[feature])
            if feature in schema.uniform and own not in texts:
                raise ValueError(
                    f"{first.prefix}{title} holds {new!r}, where the model knows {own!r}; "
                    "spell them alike if they are one category, and otherwise give the new one another name"
                )
            notes.append(two_spellings(title, own, new))
    own_dates = tuple(dates.in_own_order(date, samples.get(date.time)) for date in schema.dates)
    reading = structs.replace(schema, dates=own_dates)
    table = _table(sources, reading, roles, beside, precomputed, used=used, known=known)
    return replace(table, schema=schema, notes=_abridged([*table.notes, *notes]))


def _sources(data: Any, columns: Sequence[Any], schema: Schema) -> list[Source]:
    """The sources that have rows. The caller will ask for the `columns`. In training, the schema has width 0."""
    expected = [column for column in columns if isinstance(column, str)]
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        sources = from_paths(paths, expected, schema)
    else:
        sources = [from_object(data, expected)]
    if filled := [source for source in sources if any(piece.rows != 0 for piece in source.pieces)]:
        return filled
    raise ValueError(f"{sources[0].prefix if sources else ''}the table has no rows")


def _abridged(notes: list[str]) -> tuple[str, ...]:
    more = len(notes) - _NOTES
    return (*notes[:_NOTES], f"there are {more} more notes of this kind") if more > 1 else tuple(notes)


def _split(data: Any, attach: bool = True, **given: Any) -> tuple[Any, dict[str, Column], dict[str, Any]]:
    """The data, the roles that its columns play, and the roles whose values come beside it."""
    roles: dict[str, Column] = {}
    beside = {}
    for role, value in given.items():
        if isinstance(value, str | int | np.integer) and not isinstance(value, bool):
            roles[role] = value if isinstance(value, str) else int(value)
        elif value is not None and role == "id":
            raise TypeError("id must be a column's name or position")
        elif attach and (joined := attach_series(data, value, _ATTACHED + role)) is not None:
            data, roles[role] = joined, _ATTACHED + role
        elif value is not None:
            beside[role] = labels.one_dimensional(value, role)
    return data, roles, beside


def _without_attached(schema: Schema) -> Schema:
    """The schema of the user's own Dask table."""
    for role in ("label", "groups", "weights"):
        if (getattr(schema, role) or "").startswith(_ATTACHED):
            schema = structs.replace(schema, **{role: None}, skipped=schema.skipped[:-1])
    return schema if schema.label else structs.replace(schema, label_position=None)


def _table(
    sources: list[Source],
    schema: Schema,
    roles: dict[str, Column],
    beside: dict[str, Any],
    precomputed: bool,
    *,
    training: bool = False,
    used: Collection[int] | None = None,
    known: dict[int, list[str]] | None = None,
) -> Table:
    has_groups, has_weights = (role in roles or role in beside for role in ("groups", "weights"))
    ids_are_groups = "id" in roles and not has_groups
    any_width = precomputed and not training
    matches = [match(source, schema, roles.get("labels"), used, any_width=any_width) for source in sources]
    for source, (_, places) in zip(sources, matches, strict=True):
        places |= {role: find(source, roles[role], role) for role in ("groups", "weights") if role in roles}
    label_columns = [[places["labels"]] for _, places in matches if "labels" in places]
    label_type, texts = _label_type(sources, label_columns, schema)
    notes = [note for source in sources for note in source.notes]
    if training and (texts is not None or ("labels" in beside and labels.are_text(beside["labels"]))):
        schema = structs.replace(schema, text_labels=True)
        for one, other in lookalikes(map(cells.tidy, cells.distinct(texts)[0]))[:1] if texts is not None else ():
            notes.append(f"the labels {one!r} and {other!r} are two classes; if they are one, spell them alike")
    storage = max(source.storage[at[at >= 0]].max(initial=0) for source, (at, _) in zip(sources, matches, strict=True))
    dtype = block_dtype(Storage.FLOAT64 if schema.categorical else max(storage, bool(schema.missing) * Storage.FLOAT32))
    pieces = [piece for source in sources for piece in source.pieces]
    counts: list[Any] = [piece.rows for piece in pieces]
    if None in counts and (beside or ids_are_groups):
        counts = compute_each(count_rows, [(piece.load, *piece.arguments) for piece in pieces])
    given = labels.cut(beside, counts) if beside else [{}] * len(counts)
    starts = list(accumulate(counts, initial=0)) if ids_are_groups else [None] * len(counts)
    new_reader = partial(BlockReader, schema, dtype, label_type, known or {}, training, precomputed)
    parts: list[Part] = []
    for source, (features, places) in zip(sources, matches, strict=True):
        described = source.without_rows()
        start: int | None = 0
        for number, piece in enumerate(source.pieces, 1):
            at, before = len(parts), piece.count_earlier or f"part {number}" if start is None else start
            start = None if start is None or counts[at] is None else start + counts[at]
            reader = new_reader(described, features, places, piece.load, counts[at], before, starts[at])
            rows = None if "labels" in places else counts[at]  # rows without a label are skipped
            parts.append(Part(reader.read, reader.read_labels, (given[at], *piece.arguments), rows, counts[at]))
    if len(sources) > _MANY_FILES and all(isinstance(own, dict) for own in given):
        sizes = [8 * (source.cells or 0) // len(source.pieces) for source in sources for _ in source.pieces]
        parts = [_joined(parts[run.start : run.stop]) for run in runs(sizes)]
    sizes_known = all(source.cells is not None for source in sources)
    return Table(
        schema,
        tuple(parts),
        nbytes=dtype.itemsize * sum(source.cells or 0 for source in sources) if sizes_known else None,
        in_memory=any(source.in_memory for source in sources),
        notes=tuple(notes),
        has_groups=has_groups,
        has_weights=has_weights,
        may_change=any(source.may_change for source in sources),
    )


def _joined(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return Part(partial(_read_all, parts, "read"), partial(_read_all, parts, "read_labels"), ())


def _read_all(parts: Sequence[Part], method: str) -> Iterator[Block]:
    yield join([block for part in parts for block in getattr(part, method)(*part.sources)])


def _label_type(sources: list[Source], columns: list[list[int]], schema: Schema) -> tuple[labels.LabelType, Any]:
    """How to read the label column in all the sources, and a sample of it if that gives text."""
    if not columns:
        return "given", None
    storage = {source.storage[column] for source, (column,) in zip(sources, columns, strict=True)}
    if schema.text_labels:
        return ("words" if Storage.UNTYPED in storage else "text"), None
    if max(storage) <= Storage.BOOLEAN:
        return ("given" if sources[0].first_index is None and len(storage) == 1 else "numbers"), None
    (sample,) = sample_of(sources, columns, schema.missing)
    if Storage.UNTYPED in storage or min(storage) <= Storage.BOOLEAN:
        found = labels.label_type_of_cells(sample, sources[0].decimal)
        return found, sample if found == "words" else None
    return "given", sample if cells.is_text(sample.type) else None
