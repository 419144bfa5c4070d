"""A linear on-line model's weights in the user's units."""

from typing import NamedTuple

import numpy as np

from dlmdist.online.model import OnlineModel


class LinearForm(NamedTuple):
    coefficients: np.ndarray
    """One for each column; 0 for a text or boolean one."""
    categories: dict[tuple[int, str | None], float]
    intercept: float


def linear_form(model: OnlineModel) -> LinearForm | None:
    """None for a kernel, and for an average of clipped predictions."""
    if model.kernel or model.hypothesis.kind == "average":
        return None
    encoding, width = model.encoding.with_first(model.hypothesis.categories), model.schema.width
    weights = model.hypothesis.weights.values[0]
    coefficients = weights[:width] * encoding.scales.values
    intercept = model.offset + encoding.intercept * weights[-1] - coefficients @ encoding.centres.values
    categories = dict(zip(encoding.categories, weights[width:].tolist(), strict=False))
    return LinearForm(coefficients, categories, float(intercept))
