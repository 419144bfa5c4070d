"""Finding a model's columns in a table."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

import numpy as np

from dlmdist.data.schema import Schema
from dlmdist.data.source import Source, Storage
from dlmdist.settings.reading import Column

_LISTED = 8


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(repr(name) for name in names[:_LISTED]) + more


def folded(name: str) -> str:
    return "".join(normalize("NFC", name).casefold().split())


def positions_by_name(source: Source, wanted: Iterable[str]) -> list[int | None]:
    """Exact names win; letter case and blanks count only where they tell two columns apart."""
    names, wanted = source.names or (), list(wanted)
    exact = {name: position for position, name in enumerate(names)}
    found = [exact.get(name) for name in wanted]
    if None not in found:
        return found
    loose: dict[str, int | None] = {}
    for name in exact.keys() - set(wanted):
        loose[folded(name)] = None if folded(name) in loose else exact[name]
    return [loose.pop(folded(name), None) if at is None else at for name, at in zip(wanted, found, strict=True)]


def find(source: Source, column: Column, role: str) -> int:
    """The position of a column that the user gave by name, or by position from 1."""
    role = role.removesuffix("s")
    if source.written_names.count(column) > 1 and role != "ignored":  # the other one would become a feature
        raise ValueError(f"{source.prefix}more than one column is named {column!r}; rename them")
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


def match(
    source: Source, schema: Schema, label: Column | None, used: Collection[int] | None, *, any_width: bool
) -> tuple[np.ndarray, dict[str, int]]:
    """Each stored feature's column in the source, or -1 if it is not needed, and those of the labels and the id."""
    if source.first_index is not None:
        return np.arange(schema.width), {} if label is None else {"labels": schema.width}
    if source.names is None or schema.names is None:
        features, at, id = _by_position(source, schema, label, any_width)
    else:
        *found, id = positions_by_name(source, [*schema.names[: schema.stored_width], schema.id or ""])
        needed = sorted(set(range(len(found)) if used is None else used).difference(schema.blank))
        if absent := [schema.names[at] for at in needed if found[at] is None]:
            raise ValueError(
                f"{source.prefix}the table is missing {len(absent)} of the model's columns: {listing(absent)}"
            )
        features = np.array([-1 if column is None else column for column in found])
        at, id = None if label is None else find(source, label, "labels"), id if schema.id else None
    if used is not None and not (source.is_array and source.storage.max() <= Storage.FLOAT64):  # it would cost a copy
        features[np.setdiff1d(np.arange(len(features)), list(used))] = -1
    features[list(schema.blank)] = -1
    return features, {role: column for role, column in (("labels", at), ("id", id)) if column is not None}


def _by_position(source: Source, schema: Schema, label: Column | None, any_width: bool) -> tuple[np.ndarray, Any, Any]:
    """The table is like the training table, or lacks its label, or has only the label besides the features."""
    everything = np.arange(source.width, dtype=np.int32)
    own_label = schema.label_position
    if label is not None and (own_label is None or str(label) != schema.label):
        own_label = find(source, label, "label")
        if source.width == schema.stored_width + 1:
            return np.delete(everything, own_label), own_label, None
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
            return np.delete(everything, list(kept.values())), at, id
    if label is not None and source.width == schema.stored_width:
        raise ValueError(f"{source.prefix}the table has only the {schema.stored_width} features, and no label column")
    if any_width and label is None:
        return everything, None, None
    raise _wrong_width(source, schema, source.width)


def _wrong_width(source: Source, schema: Schema, found: int) -> ValueError:
    whole = f", or all {schema.table_width} columns of the training table" if schema.skipped else ""
    return ValueError(
        f"{source.prefix}X has {found} features, but dlmdist is expecting {schema.stored_width} features as "
        f"input{whole} (without names on both sides, columns are matched by position)"
    )
