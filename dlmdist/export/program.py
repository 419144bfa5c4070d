"""What SQL and Python share: the formula of each distance, with every operation in the order that prediction uses."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dlmdist.data.categories import PANDAS_MISSING, known_categories
from dlmdist.data.cells import MISSING
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.influence import cell, numbers
from dlmdist.rules.kinds import KINDS
from dlmdist.scores.sums import PRODUCTS


class DistanceColumn(NamedTuple):
    column: int
    factor: float
    """What a number is multiplied by."""
    mismatch: float
    """What unequal categories add to a sum of differences, and equal ones to a product. It is 0 for numbers."""


class ProgramLanguage(ABC):
    """A `Language` for machines."""

    name: str
    most_distance_terms: int
    """A list whose distances have more terms in all is refused."""

    def __init__(self, model: DecisionList) -> None:
        self.model, self.schema, self.metric = model, model.schema, Decider(model).metric
        self.known = known_categories(model)
        self.missing_texts = sorted(PANDAS_MISSING if model.schema.pandas_markers else MISSING)
        self._rows = {row.position: row for row in model.named_rows}
        anchors = 0 if self.metric.precomputed else sum(len(test.anchors) for test in model.tests)
        if (terms := anchors * len(self.metric.columns)) > self.most_distance_terms:
            raise self.refusal(
                f"its distances have {terms:,} terms, and the limit is {self.most_distance_terms:,}; "
                f"train it with --kinds {','.join(name for name, kind in KINDS.items() if not kind.anchor_signs)}"
            )
        parts = (self.metric.columns, self.metric.factors, self.metric.mismatch) if anchors else ()
        self.distance_columns = [DistanceColumn(*each) for each in zip(*map(np.ndarray.tolist, parts), strict=True)]

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"this list cannot be written in {self.name}: {reason}")

    def missing_numbers(self) -> list[float]:
        """The user's markers of a missing value that are numbers."""
        found = []
        for marker in self.schema.missing:
            try:
                found.append(float(marker))
            except ValueError:
                continue
        return [number for number in found if np.isfinite(number)]

    def anchor_values(self, anchor: int) -> list[float | str | None]:
        """For each of the `distance_columns`: a scaled number, a category, or None if it is missing."""
        row, dense = self._rows[anchor], numbers(self._rows[anchor], self.schema.width).tolist()
        return [
            None if np.isnan(dense[column]) else cell(row, column) if mismatch else dense[column] * factor
            for column, factor, mismatch in self.distance_columns
        ]

    def distance(self, anchor: int) -> str:
        metric, number = self.metric, self.number
        if metric.precomputed:
            return self.column(anchor)
        total = self.sum_over_columns(anchor)
        if metric.name == "rbf":
            power = f"{number(-metric.params['gamma'])} * {total}"
            return f"(-{self.exp(power)})"
        if metric.form != PRODUCTS:
            return total
        norm = metric.squared_norms(numbers(self._rows[anchor], self.schema.width)[None])[0]
        if metric.name == "cosine":
            return f"(1 - {self.cosine(total, number(np.sqrt(norm)), self.squared_norm())})"
        return f"({self._poly(number(norm))} + {self._poly(self.squared_norm())} - 2 * {self._poly(total)})"

    def _poly(self, product: str) -> str:
        params = self.metric.params
        base = f"({self.number(params['gamma'])} * {product} + {self.number(params['coef0'])})"
        return f"({' * '.join([base] * int(params['degree']))})"

    @abstractmethod
    def column(self, column: int) -> str: ...

    @abstractmethod
    def number(self, number: float, column: int | None = None) -> str: ...

    @abstractmethod
    def sum_over_columns(self, anchor: int) -> str:
        """The squared or absolute differences from the anchor, or the products with it, as `scores.sums` adds them."""

    @abstractmethod
    def squared_norm(self) -> str:
        """The row's product with itself."""

    @abstractmethod
    def exp(self, power: str) -> str: ...

    @abstractmethod
    def cosine(self, product: str, anchor_length: str, squared_norm: str) -> str:
        """It is 0 if either length is."""
