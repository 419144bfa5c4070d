"""The `Language` in which tests are shown to people."""

from collections.abc import Sequence
from enum import Enum, auto

from dlmdist.report.text import exact, shortened
from dlmdist.rules.decision_list import DecisionList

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
    def __init__(self, model: DecisionList, detail: Detail) -> None:
        self._schema, self._detail = model.schema, detail
        self._row_names = {row.position: row.name for row in model.named_rows}
        self._abridged: set[str] = set()

    def omissions(self) -> list[str]:
        """A sentence on what the tests that were spelt so far leave out, if they leave out anything."""
        if not self._abridged:
            return []
        return [f"{'; '.join(sorted(self._abridged)).capitalize()}. The command dlmdist show --json prints all."]

    def column(self, column: int) -> str:
        return self._text(self._schema.name(column))

    def row(self, position: int) -> str:
        name = self._row_names[position]
        return f"row {position}" if name is None else self.value(name)

    def value(self, value: float | str | None, digits: int = 7) -> str:
        return value_text(self._text(value) if isinstance(value, str) else value, digits)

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
            self._abridged.add("a long sum is printed by its largest terms")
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
            self._abridged.add("a long set is printed by its first categories")
            shown = [*map(self.value, categories[:_FIRST_CATEGORIES])]
            shown.append(f"... ({len(categories) - len(shown):,} more)")
        else:
            shown = [*map(self.value, categories)]
        return f"{self.column(column)} {'in' if inside else 'not in'} {{{', '.join(shown)}}}"

    def _text(self, text: str) -> str:
        if self._detail is not Detail.TERMINAL or (short := shortened(text)) == text:
            return text
        self._abridged.add("a long text is printed without its middle")
        return short


def value_text(value: float | str | None, digits: int = 7) -> str:
    """Digits before the point are never rounded."""
    if value is None:
        return "missing"
    if isinstance(value, str):
        return '"{}"'.format(value.replace('"', '""'))
    return exact(round(value) if abs(value) >= 10**digits else float(f"{value:.{digits}g}"))
