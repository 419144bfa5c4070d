"""Which columns matter most to a test."""

from functools import cached_property

import numpy as np

from dlmdist.data.schema import category_code
from dlmdist.rules.decision_list import DecisionList, NamedRow
from dlmdist.rules.kinds import Test

_CONTRASTS = 8
_CATEGORY_SPREAD = 0.5  # the largest standard deviation of a term that is 0 or 1
_NEGLIGIBLE = 0.05


class Influence:
    """Estimates how much each column's term in a test's score varies from row to row."""

    def __init__(self, model: DecisionList) -> None:
        self._model = model
        self._rows = {row.position: row for row in model.named_rows}
        self._categorical = list(model.schema.categorical)
        self._manhattan = model.distance.metric == "manhattan"

    def strongest(self, test: Test, count: int) -> list[int]:
        """Up to `count` columns that reach the test through a distance, the strongest first."""
        if not test.anchors or self._model.distance.metric == "precomputed":
            return []
        sizes = self.sizes(test)
        best = np.argsort(-sizes, kind="stable")[:count]
        return [int(column) for column in best if sizes[column] > _NEGLIGIBLE * sizes[best[0]]]

    def sizes(self, test: Test) -> np.ndarray:
        """A number for each column, which is zero for those that the test does not read."""
        sizes = np.zeros(self._model.schema.width)
        if weights := test.weights:
            spreads = self._model.training.spreads
            sizes[list(weights)] = [abs(weight) * (spreads[at] if spreads else 1) for at, weight in weights.items()]
        elif not test.anchors or self._model.distance.metric == "precomputed":
            sizes[list(test.anchors or test.named_columns)] = 1
        else:
            with np.errstate(all="ignore"):
                sizes = np.nan_to_num(self._between(test) if len(test.anchors) > 1 else self._around(test))
            sizes[self._scales == 0] = 0
        return sizes

    def _between(self, test: Test) -> np.ndarray:
        gap = self._gap(*(self._rows[anchor] for anchor in test.anchors))
        return 2 * np.minimum(gap / 2, self._spreads) if self._manhattan else self._squared(gap)

    def _around(self, test: Test) -> np.ndarray:
        """Named rows of other classes show in which columns the centre stands out."""
        centre = self._rows[test.anchors[0]]
        others = [row for row in self._model.named_rows if row.label != centre.label]
        others = sorted(others, key=lambda row: row.position != test.border)[:_CONTRASTS]
        squared_gap = sum(self._gap(centre, row) ** 2 for row in others) / max(1, len(others))
        reach = np.sqrt(self._spreads**2 / 2 + squared_gap)
        return np.where(self._spreads > 0, reach if self._manhattan else self._squared(reach), 0)

    def _squared(self, gap: np.ndarray) -> np.ndarray:
        """A squared difference varies by twice the gap times the spread; a category's term is just 0 or 1."""
        sizes = 2 * gap * self._spreads
        sizes[self._categorical] /= 2
        return sizes

    def _gap(self, first: NamedRow, second: NamedRow) -> np.ndarray:
        points = [numbers(row, self._model.schema.width) for row in (first, second)]
        differs = (points[0] != points[1]) & ~(np.isnan(points[0]) & np.isnan(points[1]))
        points = [point * self._scales for point in points]
        if self._model.distance.metric == "cosine":
            points = [point / (np.linalg.norm(np.nan_to_num(point)) or 1) for point in points]
        gap = np.nan_to_num(np.abs(points[0] - points[1]))
        gap[self._categorical] = (differs * self._scales)[self._categorical]
        return gap

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array(self._model.distance.scales or np.ones(self._model.schema.width))

    @cached_property
    def _spreads(self) -> np.ndarray:
        spreads = self._scales * np.array(self._model.training.spreads or 1.0)
        spreads[self._categorical] = _CATEGORY_SPREAD * self._scales[self._categorical]
        return spreads


def cell(row: NamedRow, column: int) -> float | str | None:
    if row.columns is None:
        return row.values[column]
    return row.values[row.columns.index(column)] if column in row.columns else 0.0


def numbers(row: NamedRow, width: int) -> np.ndarray:
    """The row as a block would hold it, but always dense."""
    dense = np.zeros(width)
    values = [category_code(value) if isinstance(value, str) else value for value in row.values]
    dense[slice(None) if row.columns is None else list(row.columns)] = np.array(values, dtype=float)
    return dense
