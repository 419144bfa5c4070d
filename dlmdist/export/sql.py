"""A decision list as one SQL `CASE` expression, in the SQL that SQLite and DuckDB share.

All arithmetic is in double precision, and NULL plays the part of NaN: a comparison with it does not pass.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from unicodedata import normalize

from dlmdist.data.schema import MONTHS, WEEKDAYS, Label
from dlmdist.export.helpers import shortest
from dlmdist.export.program import DistanceColumn, ProgramLanguage
from dlmdist.rules.decision_list import DecisionList
from dlmdist.scores.sums import PRODUCTS, SQUARES

_MOST_TERMS_IN_LINE, _TERMS_AT_ONCE = 800, 100
"""Databases limit an expression's depth to 1,000, so a sum of more terms than the first is added up in steps."""
_SAFE_ROUNDING = Fraction(495, 1000)
"""A decimal that is further than this from its double, in units of the last place, gets more digits.

SQLite rounds twice when it reads a number, which can move one that lies almost halfway between two doubles.
"""
_NUMERIC_TYPES = ("integer", "real", "bigint", "smallint", "tinyint", "double", "float")


def to_sql(model: DecisionList) -> str:
    language = Sql(model)
    branches = [
        ("\n   AND ".join(test.spell(language) for test in rule.tests), rule.output) for rule in model.rules
    ] or [("1 = 1", model.default)]
    lines = [f"  WHEN {condition}\n    THEN {language.label(output)}" for condition, output in branches]
    return "\n".join(["CASE", *lines, f"  ELSE {language.label(model.default)}", "END"])


class Sql(ProgramLanguage):
    name, most_distance_terms = "SQL", 50_000

    def __init__(self, model: DecisionList) -> None:
        super().__init__(model)
        self._folded_names = Counter(name.encode().lower() for name in self.schema.names or ())
        self._subtotal = "subtotal"
        while self._subtotal.encode() in self._folded_names:
            self._subtotal += "_"

    def label(self, label: Label) -> str:
        if isinstance(label, str):
            return self._quoted(label)
        if isinstance(label, int) and not -(2**63) < label < 2**63:
            raise self.refusal(f"the class {label} does not fit a 64-bit integer")
        return self.number(label) if isinstance(label, float) else str(label).upper()

    def number(self, number: float, column: int | None = None) -> str:
        """With an exponent, since DuckDB would take 0.1 for a DECIMAL."""
        number = max(-sys.float_info.max, min(float(number), sys.float_info.max))
        text = repr(number).removesuffix(".0")
        if abs(Fraction(text) - Fraction(number)) > _SAFE_ROUNDING * Fraction(math.ulp(number)):
            text = f"{number:.17e}"
        return text if "e" in text else f"{text}e0"

    def column(self, column: int) -> str:
        if self.schema.origin(column)[1]:
            return self._date_part(column)
        if column in dict(self.schema.units):
            raise self.refusal(
                f"{self.schema.name(column)!r} was read from text with a unit or separators, which SQL would misread; "
                "train on a table that holds plain numbers"
            )
        value = f"CAST({self._identifier(column)} AS DOUBLE PRECISION)"
        for marker in ("'NaN'", *map(self.number, self.missing_numbers())):  # in DuckDB, NaN exceeds every number
            value = f"NULLIF({value}, {marker})"
        return value

    def weighted_sum(self, columns: Sequence[int], weights: Sequence[float]) -> str:
        return self._added([self._times(weight, self.column(at)) for at, weight in zip(columns, weights, strict=True)])

    def comparison(self, score: str, below: bool, threshold: str, *, excluded: str | None = None) -> str:
        return f"{score} {'<' if below else '>'} {threshold}" + (f" AND {score} <> {excluded}" if excluded else "")

    def membership(self, column: int, categories: Sequence[str | None], inside: bool) -> str:
        if column not in self.schema.categorical:
            return f"{self.column(column)} IS {'NULL' if inside else 'NOT NULL'}"
        condition = " OR ".join(self._ways_to_match(column, categories)) or "1 = 0"
        return f"({condition})" if inside else f"NOT ({condition})"

    def _ways_to_match(self, column: int, categories: Sequence[str | None]) -> list[str]:
        """Conditions that are never NULL, for the ways in which a table may hold these categories."""
        schema, named = self.schema, [each for each in categories if each is not None]
        if schema.origin(column)[1]:
            return self._among(f"COALESCE({self._date_part(column)}, '')", [each or "" for each in categories])
        text, flags = self._text(column), [each for each in named if each in ("True", "False")]
        plain = [normalize(form, each) for each in named if each not in flags for form in ("NFC", "NFD")]
        if column in schema.boolean:
            plain += [f"{int(flag == 'True')}{ending}" for flag in flags for ending in ("", ".0")]
        ways = self._among(text, [*plain, *(self._missing_texts() if None in categories else ())])
        ways += self._among(f"LOWER({text})", [flag.lower() for flag in flags])
        numerals = [shortest(each) for each in named if each.lstrip("+-").replace(".", "", 1).isdecimal()]
        if column in schema.codes:
            unpadded = [each.lstrip("0") + ending for each in numerals for ending in ("", ".0", ".00")]
            ways += [f"{text} <> '' AND {way}" for way in self._among(f"LTRIM({text}, '+0')", unpadded)]
        elif stored := [each + ending for each in numerals if column in schema.uniform for ending in ("", ".0")]:
            (is_number,) = self._among(f"LOWER(TYPEOF({self._identifier(column)}))", _NUMERIC_TYPES)
            ways += [f"{is_number} AND {way}" for way in self._among(text, stored)]
        return ways

    def _among(self, value: str, texts: Iterable[str]) -> list[str]:
        listed = ", ".join(map(self._quoted, dict.fromkeys(texts)))
        return [f"{value} IN ({listed})"] if listed else []

    def _missing_texts(self) -> list[str]:
        numerals = [form(number) for number in self.missing_numbers() for form in (repr, lambda at: shortest(repr(at)))]
        return [*self.missing_texts, *self.schema.missing, *numerals]

    def _text(self, column: int) -> str:
        return f"COALESCE(TRIM(CAST({self._identifier(column)} AS TEXT), ' \t'), '')"

    def _date_part(self, column: int) -> str:
        """From the ISO text of a date, since the two databases have no date function in common."""
        stored, part = self.schema.origin(column)
        if any(date.time == stored and date.day_first is not None for date in self.schema.dates):
            raise self.refusal(
                f"the dates in {self.schema.name(stored)!r} were not written like 2020-12-31, and SQL would misread "
                "them; train on a table that writes them so"
            )
        text = self._text(stored)

        def digits(start: int, count: int) -> str:
            return f"CAST('0' || SUBSTR({text}, {start}, {count}) AS BIGINT)"

        def quotient(dividend: str, divisor: int) -> str:  # `/` rounds down in SQLite, and not in DuckDB
            return f"({dividend} - {dividend} % {divisor}) / {divisor}"

        def pick(place: str, values: Iterable[str]) -> str:
            return f"CASE {place} {' '.join(f'WHEN {at} THEN {value}' for at, value in enumerate(values))} END"

        month = f"({digits(6, 2)} - 1)"
        year = f"({digits(1, 4)} - CASE WHEN {month} < 2 THEN 1 ELSE 0 END)"  # so that a leap day ends its year
        leap_days = f"{quotient(year, 4)} - {quotient(year, 100)} + {quotient(year, 400)}"
        since_march = pick(month, (str((153 * ((at + 10) % 12) + 2) // 5) for at in range(12)))
        days = f"(365 * {year} + {leap_days} + {since_march} + {digits(9, 2)} - 719469)"
        rest = f"SUBSTR({text}, 18)"
        second = f"CAST(SUBSTR({rest}, 1, LENGTH({rest}) - LENGTH(LTRIM({rest}, '0123456789.'))) AS DOUBLE PRECISION)"
        second = f"CASE WHEN SUBSTR({text}, 17, 1) = ':' THEN {second} ELSE 0e0 END"
        value = {
            "time": f"86400e0 * {days} + 3600 * {digits(12, 2)} + 60 * {digits(15, 2)} + {second}",
            "hour": f"1e0 * {digits(12, 2)}",
            "weekday": pick(f"({days} % 7 + 10) % 7", map(self._quoted, WEEKDAYS)),
            "month": pick(month, map(self._quoted, MONTHS)),
        }[str(part)]
        return f"CASE WHEN SUBSTR({text}, 5, 1) = '-' THEN {value} END"

    def sum_over_columns(self, anchor: int) -> str:
        pairs = zip(self.distance_columns, self.anchor_values(anchor), strict=True)
        return self._added([term for each, value in pairs if (term := self._term(each, value))])

    def _term(self, own: DistanceColumn, value: float | str | None) -> str | None:
        """None for a term that is always zero."""
        is_product = self.metric.form == PRODUCTS
        if own.mismatch:
            adds = self.membership(own.column, [None if value is None else str(value)], inside=is_product)
            return f"CASE WHEN {adds} THEN {self.number(own.mismatch)} ELSE 0e0 END"
        scaled = self._times(own.factor, self.column(own.column))
        if is_product:
            return f"COALESCE({scaled} * {self.number(float(value))}, 0e0)" if value else None
        if value is None:
            return f"CASE WHEN {scaled} IS NULL THEN 0e0 ELSE 1e0 END"
        gap = f"({scaled} - {self.number(float(value))})"
        return f"COALESCE({gap} * {gap}, 1e0)" if self.metric.form == SQUARES else f"COALESCE(ABS{gap}, 1e0)"

    def squared_norm(self) -> str:
        terms = []
        for column, factor, mismatch in self.distance_columns:
            scaled = self.number(math.sqrt(mismatch)) if mismatch else f"({self._times(factor, self.column(column))})"
            terms.append(f"COALESCE({scaled} * {scaled}, 0e0)")
        return self._added(terms)

    def exp(self, power: str) -> str:
        return f"EXP({power})"

    def cosine(self, product: str, anchor_length: str, squared_norm: str) -> str:
        return f"COALESCE({product} / NULLIF({anchor_length} * SQRT({squared_norm}), 0e0), 0e0)"

    def _times(self, factor: float, value: str) -> str:
        return value if factor == 1 else f"{self.number(factor)} * {value}"

    def _added(self, terms: Sequence[str]) -> str:
        """From left to right. Brackets around parts of a long sum would round differently."""
        if len(terms) <= _MOST_TERMS_IN_LINE:
            return f"({' + '.join(terms) or '0e0'})"
        name, steps = self._subtotal, []
        for step, start in enumerate(range(0, len(terms), _TERMS_AT_ONCE)):
            added = " + ".join([*[name] * bool(step), *terms[start : start + _TERMS_AT_ONCE]])
            earlier = f" FROM {name}{step - 1}" if step else ""
            steps.append(f"{name}{step} AS (SELECT {added} AS {name}{earlier} LIMIT 1)")  # LIMIT keeps the steps apart
        chain = ",\n      ".join(steps)
        return f"(WITH {chain}\n      SELECT {name} FROM {name}{len(steps) - 1})"

    def _identifier(self, column: int) -> str:
        name = self.schema.name(column)
        if self._folded_names[name.encode().lower()] > 1:
            raise self.refusal(f"another column's name differs from {name!r} only in case, which SQL ignores")
        if not name:
            raise self.refusal("one of its columns has an empty name")
        return self._quoted(name, '"')

    def _quoted(self, text: str, mark: str = "'") -> str:
        if "\0" in text:
            raise self.refusal(f"{text!r} holds a NUL character")
        return f"{mark}{text.replace(mark, 2 * mark)}{mark}"
