"""What a kind of test may use to write its code and its words."""

from collections.abc import Sequence
from typing import Protocol

from dlmdist.data.schema import Schema


class MessageWriter(Protocol):
    """Each method appends the symbols that the reader's method of the same name reads."""

    schema: Schema

    def choice(self, chosen: int) -> None: ...

    def count(self, count: int) -> None: ...

    def decimal(self, number: float) -> None: ...

    def columns(self, columns: Sequence[int]) -> None: ...

    def anchor(self, position: int) -> None: ...

    def category(self, column: int, text: str | None) -> None: ...


class MessageReader(Protocol):
    schema: Schema

    def choice(self, choices: int) -> int:
        """A number below `choices`."""

    def count(self) -> int:
        """A whole number from 0. Small ones are cheap."""

    def decimal(self) -> float:
        """Any finite number, or NaN. Short ones are cheap."""

    def columns(self, count: int) -> tuple[int, ...]:
        """This many columns, in ascending order."""

    def anchor(self) -> int:
        """A training row's position."""

    def category(self, column: int) -> str | None:
        """A value of the column, or None for a missing one."""


class Language(Protocol):
    """English, SQL or Python. A method raises ValueError for what the language cannot say."""

    def column(self, column: int) -> str: ...

    def distance(self, anchor: int) -> str: ...

    def weighted_sum(self, columns: Sequence[int], weights: Sequence[float]) -> str: ...

    def number(self, number: float, column: int | None = None) -> str:
        """With `column`, the number is one of that column's values, and may be a time."""

    def comparison(self, score: str, below: bool, threshold: str, *, excluded: str | None = None) -> str:
        """True when the score lies strictly on that side of the threshold, and is not the `excluded` number."""

    def membership(self, column: int, categories: Sequence[str | None], inside: bool) -> str:
        """None stands for a missing value, and is the only category that a numeric column is asked about."""
