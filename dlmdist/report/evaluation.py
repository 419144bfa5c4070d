"""A model against labelled test rows: its errors, and the hold-out bound."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlmdist.certificate.tails import binomial_bound, kl_bound
from dlmdist.data.blocks import Block, Table
from dlmdist.data.schema import Label
from dlmdist.engine.applying import each_block
from dlmdist.report.guarantee import confidence, error_claim, round_up
from dlmdist.report.text import aligned, counted, exact, printable
from dlmdist.rules import views
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import DecisionList

UNKNOWN = "(other)"


@dataclass(frozen=True)
class Confusion:
    rows: int
    errors: int
    error_rate: float
    bound: float | None
    """None when the rows are the training rows."""
    delta: float
    classes: tuple[Label, ...]
    confusion: list[list[int]]
    """True classes by predicted classes. Labels that the model does not know, if any, make one more row."""

    def summary(self) -> str:
        return f"{counted(self.errors, 'error')} in {counted(self.rows, 'row')} ({self.error_rate:.2%})."

    def claim(self) -> str:
        if self.bound is None:
            return "Every count is as in training, so these are taken for the training rows: no hold-out bound."
        return _held_out(error_claim(self.bound), self.delta)

    def labelled_rows(self) -> list[tuple[Label, list[int]]]:
        return list(zip((*self.classes, UNKNOWN), self.confusion, strict=False))

    def describe(self) -> str:
        header = ["true \\ predicted", *map(printable, self.classes)]
        rows = [[printable(label), *(f"{count:,}" for count in counts)] for label, counts in self.labelled_rows()]
        return "\n".join(
            [self.summary(), "", *aligned([header, *rows], "<" + ">" * len(self.classes)), "", self.claim()]
        )


@dataclass(frozen=True)
class SquaredError:
    rows: int
    mean_squared_error: float
    clipped_mean_squared_error: float
    bound: float
    """On the mean squared error against targets clipped to `y_range`."""
    delta: float
    y_range: tuple[float, float]

    def summary(self) -> str:
        return (
            f"Mean squared error {self.mean_squared_error:.4g} on {counted(self.rows, 'row')}, and "
            f"{self.clipped_mean_squared_error:.4g} with targets clipped to [{', '.join(map(exact, self.y_range))}]."
        )

    def claim(self) -> str:
        return _held_out(
            f"the mean squared error against clipped targets is at most {round_up(self.bound)}", self.delta
        )

    def describe(self) -> str:
        return f"{self.summary()}\n{self.claim()}"


def evaluate(model: Any, table: Table, delta: float = 0.05) -> Confusion | SquaredError:
    if not 0 < delta < 1:
        raise ValueError(f"delta must be between 0 and 1, not {delta}")
    return confusion(model, table, delta) if model.classes else _squared_error(model, table, delta)


def confusion(model: Any, table: Table, delta: float = 0.05) -> Confusion:
    is_list = isinstance(model, DecisionList)
    outputs = views.outputs(model) if is_list else np.arange(2)
    decide = Decider(model).apply if is_list else _SideOf(model)
    counts = np.sum(list(each_block(table, _count, decide, len(outputs), model.classes)), axis=0)
    rows, known = _nonzero(counts.sum()), counts[:-1]
    if not known.any():
        raise ValueError(f"no row's label is among the model's classes, which are {list(model.classes)[:10]}")
    matrix = (counts if counts[-1].any() else known) @ (outputs[:, None] == np.arange(len(model.classes)))
    errors = rows - int(np.trace(matrix))
    is_training = is_list and len(outputs) > 1 and np.array_equal(known.T, views.class_counts(model))
    bound = None if is_training else binomial_bound(rows, errors, 0.0, delta)
    return Confusion(rows, errors, errors / rows, bound, delta, model.classes, matrix.tolist())


@dataclass(frozen=True)
class _SideOf:
    perceptron: Any

    def __call__(self, features: Any) -> np.ndarray:
        from dlmdist.online.model import predict

        return (predict(self.perceptron, features) == self.perceptron.classes[1]).astype(np.intp)


def _count(block: Block, decide: Any, outcomes: int, classes: tuple[Label, ...]) -> np.ndarray:
    """True classes, with unknown labels last, by outcomes."""
    found, inverse = block.distinct_labels()
    # A file may hold as numbers the classes that training saw as text, or the other way round.
    index: dict[Any, int] = {key: place for place, label in enumerate(classes) for key in (str(label), label)}
    places = [index.get(label, index.get(str(label), len(classes))) for label in found.tolist()]
    cells = np.array(places, dtype=np.intp)[inverse] * outcomes + decide(block.features)
    return np.bincount(cells, minlength=(len(classes) + 1) * outcomes).reshape(-1, outcomes)


def _squared_error(model: Any, table: Table, delta: float) -> SquaredError:
    count, total, clipped_total = np.sum(list(each_block(table, _sum_squares, model)), axis=0).tolist()
    rows, worst = _nonzero(count), (model.y_range[1] - model.y_range[0]) ** 2
    bound = worst and worst * kl_bound(clipped_total / rows / worst, -math.log(delta) / rows)
    return SquaredError(rows, total / rows, clipped_total / rows, bound, delta, model.y_range)


def _sum_squares(block: Block, model: Any) -> tuple[int, float, float]:
    from dlmdist.online.model import predict

    targets, predicted = block.label_values().astype(float), predict(model, block.features)
    return len(block), np.sum((targets - predicted) ** 2), np.sum((targets.clip(*model.y_range) - predicted) ** 2)


def _nonzero(rows: float) -> int:
    if not rows:
        raise ValueError("the table has no rows")
    return int(rows)


def _held_out(claim: str, delta: float) -> str:
    return (
        f"With {confidence(delta)} confidence, {claim}, provided that these rows and the new ones are independent "
        "draws from one population, and that these played no part in training or choosing the model."
    )
