"""Recognising columns that only number or name the rows.

In a table sorted by class such a column predicts the training labels perfectly, and nothing else.
"""

import re

import numpy as np

FEW_ROWS = 20
"""Below this, values alone say nothing."""

_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|identifier)|id[\W_].*|index|idx|level_0|#|no\.?|nr\.?|name|key|obs"
    r"|(row|sample|case|record|serial|subject|patient)[\W_]?(code)?[\W_]?(s|id|number|num|nbr|no\.?|names?)?)"
    r"|.*[a-z](Id|ID)"
)


def looks_like_identifier(name: str) -> bool:
    return bool(_INDEX.fullmatch(name) or _IDENTIFIER.fullmatch(name))


def is_identifier(name: str, distinct: int, rows: int) -> bool:
    """By its name, for text or whole numbers with so many different values in so many rows."""
    return bool(_INDEX.fullmatch(name) or (_IDENTIFIER.fullmatch(name) and distinct > max(2, rows / 2)))


def names_rows(distinct: int, rows: int) -> bool:
    """For text."""
    return rows >= FEW_ROWS and distinct >= 0.9 * rows


def are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())


def numbers_rows(values: np.ndarray, *, leading: bool) -> bool:
    """For whole numbers. `leading` is for the first column of a table without a header."""
    rows = len(values)
    if rows < FEW_ROWS or np.ptp(values) + 1 < rows / 6:  # so narrow a range fails every test below
        return False
    steps, distinct = np.diff(values), len(np.unique(values))
    is_monotone = (steps > 0).all() or (steps < 0).all()
    restarts = np.mean(steps == 1) >= 0.9 and distinct > max(31, rows / 6)
    # Measurements over so narrow a range would repeat: a dozen equal pairs are expected.
    is_shuffled = distinct == rows and rows * rows / 2 > 12 * (np.ptp(values) + 1)
    is_serial = leading and distinct >= 0.9 * rows and values.min() >= 10_000
    return bool(is_monotone or restarts or is_shuffled or is_serial)
