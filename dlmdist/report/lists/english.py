"""The `Language` in which tests are shown to people."""

from collections.abc import Sequence
from enum import Enum, auto

from dlmdist.report.text import exact, shortened
from dlmdist.rules.decision_list import DecisionList, Rule

MOST_TERMS, _LARGEST_TERMS = 8, 4
"""A sum of more terms than the first is printed by so many of its largest."""
_MOST_CATEGORIES, _FIRST_CATEGORIES = 24, 10
"""Likewise for a set, on a terminal."""


class Detail(Enum):
    FULL = auto()
    PAGE = auto()
    """Long sums are abridged."""
    TERMINAL = auto()
    """So are long sets and long texts."""


class English:
    """Users' text is left as it is. Whoever prints it makes it safe for that place."""

    def __init__(self, model: DecisionList, detail: Detail = Detail.PAGE) -> None:
        self.model, self._schema, self._detail = model, model.schema, detail
        self.rows = {row.position: row for row in model.named_rows}
        self.abridged: set[str] = set()
        """A clause for each way in which the tests that were spelt so far were shortened."""

    def condition(self, rule: Rule) -> str:
        """When the rule fires. Its numbers are given in full, so that this is exactly what predicts."""
        return " and ".join(test.spell(self) for test in rule.tests)

    def column(self, column: int) -> str:
        return self._text(self._schema.name(column))

    def row(self, position: int) -> str:
        name = self.rows[position].name
        return f"row {position}" if name is None else self.value(name)

    def value(self, value: float | str | None, digits: int = 7) -> str:
        """Digits before the point are never rounded."""
        if value is None:
            return "missing"
        if isinstance(value, str):
            return '"{}"'.format(self._text(value).replace('"', '""'))
        return exact(round(value) if abs(value) >= 10**digits else float(f"{value:.{digits}g}"))

    def distance(self, anchor: int) -> str:
        return f"D({self.row(anchor)})"

    def shown_terms(self, columns: Sequence[int]) -> Sequence[int]:
        return columns if self._detail is Detail.FULL or len(columns) <= MOST_TERMS else columns[:_LARGEST_TERMS]

    def weighted_sum(self, columns: Sequence[int], weights: Sequence[float]) -> str:
        terms = [
            f"{'-' if weight < 0 else '+'} {(exact(abs(weight)) + ' * ') * (abs(weight) != 1)}{self.column(column)}"
            for column, weight in zip(self.shown_terms(columns), weights, strict=False)
        ]
        if others := len(columns) - len(terms):
            self.abridged.add("a long sum is printed by its largest terms")
            terms.append(f"+ ... ({others:,} smaller terms)")
        return " ".join(terms).removeprefix("+ ")

    def number(self, number: float, column: int | None = None) -> str:
        return exact(number) if column is None else self._schema.format_value(column, number)

    def comparison(self, score: str, below: bool, threshold: str, *, excluded: str | None = None) -> str:
        return f"{score} {'<' if below else '>'} {threshold}"

    def membership(self, column: int, categories: Sequence[str | None], inside: bool) -> str:
        if len(categories) == 1:
            return f"{self.column(column)} {'is' if inside else 'is not'} {self.value(categories[0])}"
        if self._detail is Detail.TERMINAL and len(categories) > _MOST_CATEGORIES:
            self.abridged.add("a long set is printed by its first categories")
            shown = [*map(self.value, categories[:_FIRST_CATEGORIES])]
            shown.append(f"... ({len(categories) - len(shown):,} more)")
        else:
            shown = [*map(self.value, categories)]
        return f"{self.column(column)} {'in' if inside else 'not in'} {{{', '.join(shown)}}}"

    def _text(self, text: str) -> str:
        if self._detail is not Detail.TERMINAL or (short := shortened(text)) == text:
            return text
        self.abridged.add("a long text is printed without its middle")
        return short
