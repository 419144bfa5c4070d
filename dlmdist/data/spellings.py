"""Texts that may be one value typed in two ways. They may also be genotypes, so they stay apart, with a note."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import pyarrow as pa

from dlmdist.data import cells
from dlmdist.data.source import Source
from dlmdist.rules.decision_list import DecisionList


def lookalikes(sample: pa.Array, known: Sequence[str] = ()) -> str | None:
    """Two such texts, the second from the sample and the first from either."""
    seen = {_plain(text): text for text in known}
    for text in map(cells.tidy, cells.distinct(sample)[0]):
        if text in cells.MISSING or text in known or text.lower() in cells.BOOLEANS:
            continue
        if (other := seen.setdefault(_plain(text), text)) != text:
            return f"{other!r} and {text!r}"
    return None


def spelling_note(source: Source, column: int, sample: pa.Array, known: Sequence[str] = ()) -> list[str]:
    pair = lookalikes(sample, known)
    return [f"in {source.title(column)}, {pair} are two categories; if they are one, spell them alike"] if pair else []


def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold().rstrip(".")


def known_categories(model: Any) -> dict[int, list[str]]:
    """For each categorical column, the values that a list or an on-line model tells apart from others."""
    if not model.schema.categorical:
        return {}
    pairs: list[tuple[Any, Any]]
    if isinstance(model, DecisionList):
        pairs = [(rule.column, rule.category) for rule in model.rules]
        pairs += [pair for row in model.named_rows for pair in enumerate(row.values)]
    else:
        pairs = list(model.encoding.categories)
    known: dict[int, list[str]] = {}
    for column, value in dict.fromkeys(pairs):
        if isinstance(value, str):
            known.setdefault(column, []).append(value)
    return known
