"""A decision list as the source of a Python function that imports nothing."""

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

from dlmdist.data.numbers import NO_NUMBER
from dlmdist.data.schema import MONTHS, WEEKDAYS
from dlmdist.export import helpers
from dlmdist.export.program import ProgramLanguage
from dlmdist.rules.decision_list import DecisionList
from dlmdist.scores.sums import PRODUCTS, SQUARES

_MOST_TERMS_IN_LINE = 8
"""A longer sum is a loop, because Python's compiler limits the depth of an expression."""
_FLAGS = {"1": "True", "0": "False", "1.0": "True", "0.0": "False"}


def to_python(model: DecisionList) -> str:
    language, rules = Python(model), []
    for rule in model.rules:
        rules += [f"if {' and '.join(test.spell(language) for test in rule.tests)}:", f"    return {rule.output!a}"]
    body = [
        '"""The class of one row, given by its columns\' names. None and NaN stand for a missing value."""\n',
        *(_source(helper) for helper in language.helpers),
        *(f"{name} = {value}" for name, value in language.variables.items()),
        "",
        *rules,
        f"return {model.default!a}",
    ]
    return "def predict(row: dict):\n" + textwrap.indent("\n".join(body), "    ") + "\n"


def _source(helper: Callable[..., Any]) -> str:
    return re.sub(r"  # type: ignore.*", "", inspect.getsource(helper))


class Python(ProgramLanguage):
    """It collects the helpers and the variables that the conditions need. No user's text is ever a Python name."""

    name, most_distance_terms = "Python", 2_000_000

    def __init__(self, model: DecisionList) -> None:
        super().__init__(model)
        self.helpers: dict[Callable[..., Any], None] = {}
        self.variables: dict[str, str] = {}

    def _call(self, helper: Callable[..., Any], *arguments: str) -> str:
        self.helpers[helper] = None
        return f"{helper.__name__}({', '.join(arguments)})"

    def _variable(self, name: str, value: str) -> str:
        self.variables.setdefault(name, value)
        return name

    def _cell(self, column: int) -> str:
        name = ascii(self.schema.name(self.schema.origin(column)[0]))
        return f"row[{name}]" if self.schema.first_index is None else f"row.get({name}, 0)"  # LIBSVM omits zeros

    def _no_number(self) -> str:
        markers = (
            *sorted(NO_NUMBER),
            "nat",
            *(marker.lower() for marker in self.schema.missing),
            *self.missing_numbers(),
        )
        return self._variable("no_number", ascii(markers))

    def _date_part(self, column: int) -> str:
        date, part = self.schema.origin(column)
        parts = self._variable(f"date{date}", self._call(helpers.clock, self._cell(column), self._no_number()))
        return f"{parts}[{part!r}]"

    def column(self, column: int) -> str:
        if self.schema.origin(column)[1]:
            return self._date_part(column)
        return self._call(helpers.number, self._cell(column), self._no_number())

    def _category(self, column: int) -> str:
        schema, known = self.schema, self.known.get(column, ())
        if part := schema.origin(column)[1]:
            names = dict(enumerate(WEEKDAYS if part == "weekday" else MONTHS))
            return f"{self._variable(f'{part}s', repr(names))}.get({self._date_part(column)})"
        spellings: dict[Any, str] = {other: text for text in known if (other := normalize("NFD", text)) != text}
        if column in schema.boolean:
            spellings |= _FLAGS
        elif column in schema.uniform and column not in schema.codes:
            spellings |= {("number", short): text for text in known if (short := helpers.shortest(text)) != text}
        markers = (*self.missing_texts, *schema.missing, *map(helpers.shortest, schema.missing))
        self.helpers[helpers.shortest] = None
        arguments = [self._cell(column), self._variable("no_category", ascii(markers)), ascii(spellings)]
        return self._call(helpers.category, *arguments, *["codes=True"] * (column in schema.codes))

    def number(self, number: float, column: int | None = None) -> str:
        return repr(float(number)) if math.isfinite(number) else f"float('{number}')"

    def weighted_sum(self, columns: Sequence[int], weights: Sequence[float]) -> str:
        terms = [f"{self.number(weight)} * {self.column(at)}" for at, weight in zip(columns, weights, strict=True)]
        if len(terms) <= _MOST_TERMS_IN_LINE:
            return " + ".join(terms)
        return self._call(helpers.total, _tall_list(terms))

    def comparison(self, score: str, below: bool, threshold: str, *, excluded: str | None = None) -> str:
        return f"{score} {'<' if below else '>'} {threshold}" + (f" and {score} != {excluded}" if excluded else "")

    def membership(self, column: int, categories: Sequence[str | None], inside: bool) -> str:
        if column not in self.schema.categorical:
            return f"str({self.column(column)}) {'==' if inside else '!='} 'nan'"
        return f"{self._category(column)} {'in' if inside else 'not in'} {tuple(categories)!a}"

    def _point(self) -> str:
        """The row as the distance sees it."""
        if "point" not in self.variables:
            values = [
                self._category(column) if mismatch else f"{self.column(column)} * {self.number(factor)}"
                for column, factor, mismatch in self.distance_columns
            ]
            self._variable("point", _tall_list(values))
            self._variable("mismatches", repr(tuple(each.mismatch for each in self.distance_columns)))
        return "point"

    def sum_over_columns(self, anchor: int) -> str:
        point, values = self._point(), self._variable(f"row{anchor}", ascii(tuple(self.anchor_values(anchor))))
        if self.metric.form == PRODUCTS:
            term = self._call(helpers.product, "*each")
        else:
            term = self._call(helpers.difference, "*each", repr(self.metric.form == SQUARES))
        return self._call(helpers.total, f"{term} for each in zip({point}, {values}, mismatches)")

    def squared_norm(self) -> str:
        point = self._point()
        own = tuple(math.sqrt(each.mismatch) * math.sqrt(each.mismatch) for each in self.distance_columns)
        terms = f"{self._call(helpers.product, '*each')} for each in zip({point}, {point}, {own!r})"
        return self._variable("squared_norm", self._call(helpers.total, terms))

    def exp(self, power: str) -> str:
        return self._call(helpers.exp, power)

    def cosine(self, product: str, anchor_length: str, squared_norm: str) -> str:
        return self._call(helpers.cosine, product, anchor_length, squared_norm)


def _tall_list(items: Sequence[str]) -> str:
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
