"""What a column holds, judged from a sample of its values."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from dlmdist.data import cells, row_names
from dlmdist.data.source import Kind, Source

Verdict = Literal["number", "category", "boolean", "codes", "mixture", "date", "names", "counter", "index", "empty"]
"""`codes` are digits stored as text, and a `mixture` has too many words among its numbers for them to be mistakes."""

_DIGITS = r"^-?\d+$"
_STRAY_WORDS = 3
_FEW_NUMBERS = 10
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d*)?"
_DATE = (
    rf"(?i)^((\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([t, ]+{_CLOCK})?|{_CLOCK})$"
)
_DRESSED_NUMBER = r"^[-+(]?[$€£¥]? ?-?(\d{1,3}([,.' \x{a0}\x{202f}]\d{3})+|\d+)([.,]\d+)?[ \x{a0}]?[%$€£]?[-)]?$"
"""With thousands separators, a currency or a percent sign. These are refused, since as categories they mean nothing."""


def judge(source: Source, column: int, kind: Kind, sample: pa.Array) -> Verdict:
    name = source.names[column] if source.names else None
    if kind == Kind.DATE:
        return "date"
    if column in source.index:
        return "index"
    if kind == Kind.BOOLEAN:
        return "boolean"
    if kind > Kind.FLOAT64:
        texts = cells.trimmed(sample)
        is_number = cells.matches(texts, cells.number_pattern(source.decimal))
        is_plain = kind == Kind.CELLS and is_number.any() and is_number.all()
        if not is_plain and (verdict := _judge_text(name, kind, texts)) != "number":
            return verdict
        sample = texts.filter(cells.from_numbers(is_number))
    values = cells.numbers(sample, source.decimal).astype(np.float64)
    values = values[~np.isnan(values)]
    if not len(values) or not row_names.are_whole(values):
        return "number"
    is_suspect = name is not None and row_names.looks_like_identifier(name)
    if is_suspect and row_names.is_identifier(name or "", len(np.unique(values)), len(values)):
        return "index"
    return (
        "counter" if row_names.numbers_rows(values, leading=column == 0 and not name and not source.bare) else "number"
    )


def are_numbers(samples: Sequence[pa.Array], decimal: str) -> np.ndarray:
    """For text columns of one length, whether each has numbers and no words. Judging each would be far slower."""
    texts = cells.trimmed(cells.concatenate(samples))
    is_number = cells.matches(texts, cells.number_pattern(decimal))
    is_fine = is_number.copy()
    words, codes = cells.distinct(texts.filter(cells.from_numbers(~is_number)))
    is_fine[~is_number] = np.array([*map(cells.means_no_number, words), True])[codes]
    shape = (len(samples), len(samples[0]))
    return np.asarray(is_fine.reshape(shape).all(axis=1) & is_number.reshape(shape).any(axis=1))


def could_change(verdict: Verdict, values: pa.Array) -> bool:
    """Whether these values, from further down, speak against `empty` or `codes`."""
    texts = cells.trimmed(values)
    return bool(_counts(texts)) if verdict == "empty" else not _are_digits(texts)


def _are_digits(texts: pa.Array) -> bool:
    return bool((cells.matches(texts, _DIGITS) | cells.missing(texts)).all())


def _counts(texts: pa.Array) -> Counter[str]:
    """How often each text occurs, without the markers of a missing value."""
    found, codes = cells.distinct(texts)
    counts = np.bincount(codes[codes >= 0], minlength=len(found)).tolist()
    return Counter({text: count for text, count in zip(found, counts, strict=True) if text not in cells.MISSING})


def _judge_text(name: str | None, kind: Kind, texts: pa.Array) -> Verdict:
    counts = _counts(texts)
    if not counts:
        return "empty"
    if {text.lower() for text in counts} <= cells.BOOLEANS.keys():
        return "boolean"
    if name and row_names.is_identifier(name, len(counts), counts.total()):
        return "index"
    verdict = "category" if kind == Kind.CATEGORY else _judge_spelling(counts)
    if verdict == "number" and kind == Kind.TEXT and _are_digits(texts):
        verdict = "codes"
    return (
        "names" if verdict not in ("number", "date") and row_names.names_rows(len(counts), counts.total()) else verdict
    )


def _judge_spelling(counts: Counter[str]) -> Verdict:
    different, weights, rows = cells.from_texts(counts), np.array(list(counts.values())), counts.total()
    if weights[cells.matches(different, _DATE)].sum() >= 0.9 * rows:
        return "date"
    is_number = cells.matches(different, cells.number_pattern(".,")) | cells.matches(different, _DRESSED_NUMBER)
    is_word = ~is_number & np.array([not cells.means_no_number(text) for text in counts])
    numbers, words, is_varied = weights[is_number].sum(), weights[is_word].sum(), is_number.sum() > _FEW_NUMBERS
    if numbers <= words and not is_varied:
        return "category"
    is_rare = words <= max(1, 0.02 * rows)
    # A stray word leaves the column numeric, and reading it then names the word and its row.
    return "number" if is_word.sum() <= _STRAY_WORDS and (is_rare or is_varied) else "mixture"
