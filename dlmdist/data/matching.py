"""Finding a model's columns in a table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from dlmdist.data.schema import Schema
from dlmdist.data.source import Source
from dlmdist.settings.reading import Column

_LISTED = 8


class Match(NamedTuple):
    features: np.ndarray
    label: int | None
    id: int | None


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(repr(name) for name in names[:_LISTED]) + more


def folded(name: str) -> str:
    return "".join(normalize("NFC", name).casefold().split())


def positions_by_name(source: Source, wanted: Iterable[str]) -> list[int | None]:
    """Exact names win; letter case and blanks count only where they tell two columns apart."""
    names, wanted = source.names or (), list(wanted)
    exact = {name: position for position, name in enumerate(names)}
    if len(exact) < len(names):
        counts = Counter(names)
        if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
            raise ValueError(f"{source.prefix}more than one column is named {listing(repeated)}; rename them")
    found = [exact.get(name) for name in wanted]
    if None not in found:
        return found
    loose: dict[str, int | None] = {}
    for name in exact.keys() - set(wanted):
        loose[folded(name)] = None if folded(name) in loose else exact[name]
    return [loose.pop(folded(name), None) if at is None else at for name, at in zip(wanted, found, strict=True)]


def find(source: Source, column: Column, role: str) -> int:
    """The position of a column that the user gave by name, or by position from 1."""
    if isinstance(column, str) and (position := positions_by_name(source, [column])[0]) is not None:
        return position
    if not isinstance(column, str) or column.isdecimal():
        if 1 <= int(column) <= source.width:
            return int(column) - 1
        raise ValueError(f"{source.prefix}the {role} column is {column}, but positions run from 1 to {source.width}")
    if source.names is None:
        hint = f"there is no header, so give its position, from 1 to {source.width}"
    elif close := get_close_matches(column, source.names[:10_000], n=1):
        hint = f"did you mean {close[0]!r}?"
    else:
        hint = f"the columns are {listing(source.names)}"
    raise ValueError(f"{source.prefix}the {role} column {column!r} is not in the table; {hint}")


def match(source: Source, schema: Schema, label: Column | None, *, any_width: bool = False) -> Match:
    if source.names is None or schema.names is None:
        return _by_position(source, schema, label, any_width)
    *features, id = positions_by_name(source, [*schema.names, schema.id or ""])
    if absent := [name for name, position in zip(schema.names, features, strict=True) if position is None]:
        raise ValueError(f"{source.prefix}the table is missing {len(absent)} of the model's columns: {listing(absent)}")
    at = None if label is None else find(source, label, "label")
    return Match(np.array(features), at, id if schema.id else None)


def _by_position(source: Source, schema: Schema, label: Column | None, any_width: bool) -> Match:
    """The table is like the training table, or lacks its label, or has only the label besides the features."""
    everything = np.arange(source.width)
    own_label = schema.label_position
    if label is not None and (own_label is None or str(label) != schema.label):
        own_label = find(source, label, "label")
        if source.width == schema.width + 1:
            return Match(np.delete(everything, own_label), own_label, None)
        if source.width != schema.table_width or own_label not in schema.skipped:
            raise _wrong_width(source, schema, source.width - 1)
    skipped = set(schema.skipped)
    labels = {column for column in skipped if column == own_label}
    absences: list[set[int]] = [set(), labels, skipped] if label is None else [set(), skipped - labels]
    for absent in absences:
        if source.width == schema.table_width - len(absent):
            kept = {column: column - sum(other < column for other in absent) for column in skipped - absent}
            at = None if label is None or own_label is None else kept[own_label]
            id = None if schema.id_position is None else kept.get(schema.id_position)
            return Match(np.delete(everything, list(kept.values())), at, id)
    if label is not None and source.width == schema.width:
        raise ValueError(f"{source.prefix}the table has only the {schema.width} features, and no label column")
    if any_width and label is None:
        return Match(everything, None, None)
    raise _wrong_width(source, schema, source.width)


def _wrong_width(source: Source, schema: Schema, found: int) -> ValueError:
    whole = f", or all {schema.table_width} columns of the training table" if schema.skipped else ""
    return ValueError(
        f"{source.prefix}X has {found} features, but dlmdist is expecting {schema.width} features as input{whole} "
        "(without names on both sides, columns are matched by position)"
    )
