"""The one door for every input: arrays, frames, Dask collections and paths.

A reader (see `formats`) opens the input as sources. For training, `inference` judges a sample of each column and
makes the schema. From there on, training and prediction are alike: `matching` finds the schema's columns in each
source, and `decoding` turns each piece of a source into blocks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np
from msgspec import structs

from dlmdist.data import labels as labelling
from dlmdist.data.blocks import Part, Table
from dlmdist.data.decoding import Decoder, Layout
from dlmdist.data.formats import open_sources
from dlmdist.data.frames import ATTACHED_LABEL, with_dask_labels
from dlmdist.data.inference import Roles, infer_schema, sample_of
from dlmdist.data.labels import Reading
from dlmdist.data.matching import Column, Match, match
from dlmdist.data.schema import Schema
from dlmdist.data.source import DTYPES, Kind, Piece, Request, Source, is_text
from dlmdist.data.spellings import known_categories, lookalikes, spelling_note

_NOTES = 5


def open_table(
    data: Any, labels: Any, *, id: Column | None = None, ignore: Sequence[Column] = (), precomputed: bool = False
) -> Table:
    """A table to train on. `labels` is one label for each row, or the label column's name or position from 1."""
    if (joined := with_dask_labels(data, labels)) is not None:
        table = open_table(joined, ATTACHED_LABEL, id=id, ignore=ignore, precomputed=precomputed)
        schema = structs.replace(table.schema, label=None, label_position=None, skipped=table.schema.skipped[:-1])
        return replace(table, schema=schema)
    label, values = _split(labels)
    ignore = [ignore] if isinstance(ignore, str | int) else list(ignore or ())
    sources = _open(data, [label, id, *ignore], None)
    first = sources[0]
    if first.first_index is not None:
        if id is not None or ignore:
            raise ValueError("a LIBSVM file has no columns for --id or --ignore")
        schema, notes = Schema(first.width - 1, label="label", first_index=first.first_index), list[str]()
    elif labels is None:
        raise ValueError(
            "training requires y to be passed, but the target y is None; name its column with --label or y"
        )
    else:
        schema, notes = infer_schema(sources, Roles(label, id, ignore), precomputed=precomputed)
    wanted = schema.label if values is None else None
    table = _table(sources, schema, wanted, values, _is_not_finite if precomputed else np.isinf, training=True)
    return replace(table, notes=(*table.notes, *notes))


def open_matching(
    data: Any, schema: Schema, labels: Any = None, *, precomputed: bool = False, model: Any = None
) -> Table:
    """A table with the columns of a fitted model. `labels` is as above, or None when they are not needed.

    With the `model`, a note names any category that is spelt almost like one of the model's.
    """
    if schema.names and (joined := with_dask_labels(data, labels)) is not None:
        data, labels = joined, ATTACHED_LABEL
    label, values = _split(labels)
    sources = _open(data, [label, schema.label, schema.id, *(schema.names or ())], schema)
    table = _table(sources, schema, label, values, None if precomputed else np.isinf, training=False)
    first, known = sources[0], {} if model is None else known_categories(model)
    if not known or first.is_matrix:
        return table
    columns = match(first, schema, label).features[list(known)].tolist()
    checks = zip(columns, first.sample(columns), known.values(), strict=True)
    notes = [note for check in checks for note in spelling_note(first, *check)]
    return replace(table, notes=(*table.notes, *notes[:_NOTES]))


def _split(labels: Any) -> tuple[Column | None, Any]:
    """The label column, or else the labels themselves."""
    if labels is None or isinstance(labels, str):
        return labels, None
    if isinstance(labels, int | np.integer) and not isinstance(labels, bool):
        return int(labels), None
    return None, labelling.one_dimensional(labels)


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
    label: Column | None,
    values: Any,
    refused: Callable[[np.ndarray], np.ndarray] | None,
    *,
    training: bool,
) -> Table:
    matches = [_match(source, schema, label, any_width=refused is None) for source in sources]
    reading, texts = _label_reading(sources, matches, schema)
    notes = [note for source in sources for note in source.notes][:_NOTES]
    if training and (texts is not None or (values is not None and labelling.are_text(values))):
        schema = structs.replace(schema, text_labels=True)
        if texts is not None and (pair := lookalikes(texts)):
            notes.append(f"the labels {pair} are two classes; if they are one, spell them alike")
    kind = max(source.kinds[found.features].max() for source, found in zip(sources, matches, strict=True))
    dtype = DTYPES[Kind.FLOAT64 if schema.categorical else min(kind, Kind.FLOAT64)]
    if values is not None:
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
        )
        readers += _decoders(source, layout)
    given = (
        [None] * len(readers) if values is None else labelling.cut(values, [piece.rows or 0 for _, piece in readers])
    )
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
