"""Cells as categories, and texts that may be one category typed in two ways."""

import re
from collections.abc import Collection, Iterable
from typing import Any
from unicodedata import combining, normalize

import numpy as np

from dlmdist.data import cells
from dlmdist.data.schema import Schema, category_code

PANDAS_MISSING = cells.MISSING | {"None", "#NA", "#N/A N/A", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
_FLAGS = cells.BOOLEANS | {"1": "True", "0": "False", "1.0": "True", "0.0": "False"}
_NUMERAL = re.compile(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?")


def _shortest(text: str) -> str:
    """A numeral as a number would print: "02" and "2.0" become "2"."""
    found = _NUMERAL.fullmatch(text)
    return f"{found[1]}{found[2]}.{found[3] or ''}".removesuffix(".") if found else text


def spelt(column: Any, schema: Schema, feature: int, known: Collection[str]) -> tuple[list[str | None], np.ndarray]:
    """The column's categories, with None for missing, and each row's position among them.

    A column that is stored as numbers has lost its spelling, so 2 takes that of a `known` category such as "02".
    """
    found, positions = cells.distinct(column)
    texts = [cells.tidy(text) for text in found]
    spellings = _FLAGS if feature in schema.boolean else cells.BOOLEANS
    if feature in schema.codes:
        texts = [_shortest(text) for text in texts]
    elif feature in schema.uniform and cells.is_number(cells.value_type(cells.whole(column))):
        spellings = {_shortest(text): text for text in known} | spellings
    absent = PANDAS_MISSING if schema.pandas_markers else cells.MISSING
    return [*(None if text in absent else spellings.get(text.lower(), text) for text in texts), None], positions


def category_codes(texts: list[str | None], positions: np.ndarray, seen: dict[float, str]) -> np.ndarray:
    """Each row's code. The texts of the codes are added to `seen`."""
    codes = [np.nan if text is None else category_code(text) for text in texts]
    seen.update((code, text) for code, text in zip(codes, texts, strict=True) if text is not None)
    return np.array(codes)[positions]


def lookalikes(texts: Iterable[str | None], known: Collection[str] = ()) -> list[tuple[str, str]]:
    """Pairs that differ only in case, accents, a full stop or zeros. The second is not known, and the first may be."""
    seen = {_loosely(text): text for text in known}
    new = (text for text in dict.fromkeys(texts) if text and text not in known)
    return [(other, text) for text in new if (other := seen.setdefault(_loosely(text), text)) != text]


def two_spellings(title: str, one: str, other: str) -> str:
    return f"in {title}, {one!r} and {other!r} are two categories; if they are one, spell them alike"


def _loosely(text: str) -> str:
    return _shortest("".join(mark for mark in normalize("NFKD", text) if not combining(mark)).casefold().rstrip("."))


def known_categories(model: Any) -> dict[int, list[str]]:
    """For each categorical feature, the values that a list or an on-line model tells apart from others."""
    if hasattr(model, "tests"):
        pairs = [(test.column, text) for test in model.tests for text in getattr(test, "categories", [test.category])]
        pairs += [pair for row in model.named_rows for pair in enumerate(row.values)]
    else:
        pairs = list(model.encoding.categories)
    known: dict[int, list[str]] = {}
    for feature, value in dict.fromkeys(pairs):
        if isinstance(value, str):
            known.setdefault(feature, []).append(value)
    return known
