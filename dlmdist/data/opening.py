"""The one door for every input: arrays, frames, Dask collections and paths.

A reader (see `formats`) opens the input as sources. For training, `inference` judges a sample of each column and
makes the schema. From there on, training and prediction are alike: `matching` finds the schema's columns in each
source, and `decoding` turns each piece of a source into blocks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import dask
import numpy as np
from msgspec import structs

from dlmdist.data import labels as labelling
from dlmdist.data.blocks import Part, Table
from dlmdist.data.decoding import Decoder, Layout
from dlmdist.data.formats import open_sources
from dlmdist.data.frames import attach_series
from dlmdist.data.inference import infer_schema, sample_of
from dlmdist.data.labels import Reading
from dlmdist.data.matching import Match, find, match
from dlmdist.data.schema import Schema
from dlmdist.data.source import DTYPES, Kind, Piece, Request, Source, is_text
from dlmdist.data.spellings import known_categories, lookalikes, spelling_note
from dlmdist.settings.reading import Column, ReadSettings

_NOTES = 5
_ATTACHED = "the given "
"""Starts the name of a column that a Dask series becomes."""


def open_table(
    data: Any, labels: Any, settings: ReadSettings | None = None, *, precomputed: bool = False, **keywords: Any
) -> Table:
    """A table to train on. `labels` is one label for each row, or the label column's name or position from 1.

    `keywords` are fields of `ReadSettings`, for a caller that has none yet.
    """
    settings = settings or ReadSettings(**keywords)
    data, roles, beside = _split(data, labels=labels, id=settings.id, groups=settings.groups, weights=settings.weights)
    sources = _open(data, [*roles.values(), *settings.ignore], None)
    first = sources[0]
    if first.first_index is not None:
        if roles.keys() - {"labels"} or settings.ignore:
            raise ValueError("a LIBSVM file has no columns for --id, --ignore, --groups or --weight")
        schema, notes = Schema(first.width - 1, label="label", first_index=first.first_index), list[str]()
        roles = {} if "labels" in beside else {"labels": "label"}
    elif labels is None:
        raise ValueError(
            "training requires y to be passed, but the target y is None; name its column with --label or y"
        )
    else:
        schema, notes = infer_schema(sources, roles, settings, precomputed=precomputed)
    if "labels" in roles:
        roles["labels"] = schema.label or ""
    table = _table(sources, schema, roles, beside, _is_not_finite if precomputed else np.isinf, training=True)
    return replace(table, schema=_without_attached(table.schema), notes=(*table.notes, *notes))


def open_matching(
    data: Any,
    schema: Schema,
    labels: Any = None,
    *,
    precomputed: bool = False,
    model: Any = None,
    training_roles: bool = False,
    groups: Any = None,
    weights: Any = None,
) -> Table:
    """A table with the columns of a fitted model. `labels` is as above, or None when they are not needed.

    With the `model`, a note names any category that is spelt almost like one of the model's. With `training_roles`,
    groups and weights that are not given come from the columns that held them in training, or groups from the id.
    """
    if training_roles:
        groups, weights = schema.groups if groups is None else groups, schema.weights if weights is None else weights
    data, roles, beside = _split(data, attach=bool(schema.names), labels=labels, groups=groups, weights=weights)
    if training_roles and schema.id:
        roles["id"] = schema.id
    sources = _open(data, [*roles.values(), schema.label, schema.id, *(schema.names or ())], schema)
    table = _table(sources, schema, roles, beside, None if precomputed else np.isinf, training=False)
    first, known = sources[0], {} if model is None else known_categories(model)
    if not known or first.is_matrix:
        return table
    columns = match(first, schema, roles.get("labels")).features[list(known)].tolist()
    checks = zip(columns, first.sample(columns), known.values(), strict=True)
    notes = [note for check in checks for note in spelling_note(first, *check)]
    return replace(table, notes=(*table.notes, *notes[:_NOTES]))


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
            beside[role] = labelling.one_dimensional(value, role)
    return data, roles, beside


def _without_attached(schema: Schema) -> Schema:
    """The schema of the user's own Dask table."""
    for role in ("label", "groups", "weights"):
        if (getattr(schema, role) or "").startswith(_ATTACHED):
            schema = structs.replace(schema, **{role: None}, skipped=schema.skipped[:-1])
    return schema if schema.label else structs.replace(schema, label_position=None)


def _open(data: Any, columns: Sequence[Column | None], schema: Schema | None) -> list[Source]:
    sources = open_sources(data, [column for column in columns if isinstance(column, str)], schema)
    if filled := [source for source in sources if any(piece.rows != 0 for piece in source.pieces)]:
        return filled
    raise ValueError(f"{sources[0].prefix if sources else ''}the table has no rows")


def _is_not_finite(values: np.ndarray) -> np.ndarray:
    return ~np.isfinite(values)


def _match(source: Source, schema: Schema, label: Column | None, any_width: bool) -> Match:
    if source.first_index is None:
        return match(source, schema, label, any_width=any_width)
    return Match(np.arange(schema.width), None if label is None else schema.width, None)


def _table(
    sources: list[Source],
    schema: Schema,
    roles: dict[str, Column],
    beside: dict[str, Any],
    refused: Callable[[np.ndarray], np.ndarray] | None,
    *,
    training: bool,
) -> Table:
    label, values = roles.get("labels"), beside.get("labels")
    has_groups, has_weights = (role in roles or role in beside for role in ("groups", "weights"))
    ids_are_groups = "id" in roles and not has_groups
    matches = [_match(source, schema, label, any_width=refused is None) for source in sources]
    reading, texts = _label_reading(sources, matches, schema)
    notes = [note for source in sources for note in source.notes][:_NOTES]
    if training and (texts is not None or (values is not None and labelling.are_text(values))):
        schema = structs.replace(schema, text_labels=True)
        if texts is not None and (pair := lookalikes(texts)):
            notes.append(f"the labels {pair} are two classes; if they are one, spell them alike")
    kind = max(source.kinds[found.features].max() for source, found in zip(sources, matches, strict=True))
    dtype = DTYPES[Kind.FLOAT64 if schema.categorical else min(kind, Kind.FLOAT64)]
    if beside or ids_are_groups:
        sources = [replace(source, pieces=_counted(source.pieces)) for source in sources]
    readers: list[tuple[Decoder, Piece]] = []
    for source, found in zip(sources, matches, strict=True):
        layout = Layout(
            *found,
            dtype=dtype,
            categorical=frozenset(schema.categorical),
            boolean=frozenset(schema.boolean),
            blank=schema.blank,
            reading=reading,
            decimal=source.decimal,
            refused=refused,
            names=source.names,
            prefix=source.prefix,
            is_matrix=source.is_matrix,
            groups=find(source, roles["groups"], "group") if "groups" in roles else None,
            weights=find(source, roles["weights"], "weight") if "weights" in roles else None,
            ids_are_groups=ids_are_groups,
        )
        readers += _decoders(source, layout)
    counts = [piece.rows or 0 for _, piece in readers]
    given, starts = labelling.cut(beside, counts), accumulate(counts, initial=0)
    readers = [(replace(decoder, position=next(starts)), piece) for decoder, piece in readers]
    parts = (
        Part(decoder.read, decoder.read_labels, (own, *piece.arguments), piece.rows)
        for (decoder, piece), own in zip(readers, given, strict=True)
    )
    sizes = [source.cells for source in sources]
    return Table(
        schema,
        tuple(parts),
        nbytes=None if None in sizes else dtype.itemsize * sum(filter(None, sizes)),
        in_memory=any(source.in_memory for source in sources),
        notes=tuple(notes),
        has_groups=has_groups,
        has_weights=has_weights,
    )


def _decoders(source: Source, layout: Layout) -> Iterator[tuple[Decoder, Piece]]:
    start: int | None = 0
    for number, piece in enumerate(source.pieces, 1):
        before = start if start is not None else piece.rows_before or f"part {number}"
        yield Decoder(layout, piece.load, piece.rows, before), piece
        start = None if start is None or piece.rows is None else start + piece.rows


def _label_reading(sources: list[Source], matches: list[Match], schema: Schema) -> tuple[Reading, Any]:
    """How to read the label column in all the sources, and a sample of it if that gives text."""
    columns = [found.label for found in matches if found.label is not None]
    if not columns:
        return "given", None
    kinds = {source.kinds[column] for source, column in zip(sources, columns, strict=True)}
    if schema.text_labels:
        return ("words" if Kind.CELLS in kinds else "text"), None
    if max(kinds) <= Kind.BOOLEAN:
        return ("given" if sources[0].first_index is None else "numbers"), None
    (sample,) = sample_of(sources, [[column] for column in columns])
    if Kind.CELLS in kinds or min(kinds) <= Kind.BOOLEAN:
        reading = labelling.reading_of_cells(sample, sources[0].decimal)
        return reading, sample if reading == "words" else None
    return "given", sample if is_text(sample.type) else None


def _counted(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """The pieces with their sizes, by which labels that come separately are cut."""
    if all(piece.rows is not None for piece in pieces):
        return pieces
    sizes = dask.compute(*(dask.delayed(_count, traverse=False)(piece.load, *piece.arguments) for piece in pieces))
    return [replace(piece, rows=rows) for piece, rows in zip(pieces, sizes, strict=True)]


def _count(load: Callable[..., Any], *arguments: Any) -> int:
    loaded = load(Request([0]), *arguments)
    return sum(map(len, loaded)) if isinstance(loaded, Iterator) else int(loaded.shape[0])
