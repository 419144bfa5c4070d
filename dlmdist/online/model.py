"""A fitted on-line learner, as plain data, and its predictions."""

import math
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from dlmdist.data.schema import Label, Schema
from dlmdist.data.sketch import RowSketch
lazy from dlmdist.online.features import Encoder, Scorer  # numba, which `show` does without

MOST_CATEGORIES = 256  # a stream gives each new value of a column a weight, until the column has so many
Grouping = Literal["groups", "id", "copies"]
"""Why rows were taken to belong together."""


class _ModelPart(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """It cannot change, and a file with unknown fields is refused."""


class Array(_ModelPart, frozen=True):
    """Little-endian float64 numbers in row order. JSON holds them in base 64, so they come back exactly."""

    shape: tuple[int, ...]
    data: bytes

    def __post_init__(self) -> None:
        if min(self.shape, default=-1) < 0 or 8 * math.prod(self.shape) != len(self.data):
            raise ValueError(f"an array of shape {self.shape} cannot hold {len(self.data)} bytes")

    def __repr__(self) -> str:
        return f"Array(shape={self.shape})"

    @classmethod
    def of(cls, values: Any) -> Array:
        values = np.asarray(values, dtype="<f8")
        return cls(values.shape, values.tobytes())

    @property
    def values(self) -> np.ndarray:
        return np.frombuffer(self.data, dtype="<f8").reshape(self.shape).copy()


class Encoding(_ModelPart, frozen=True):
    """How a row becomes a vector: (x - centres) * scales with 0 where missing, then a 0 or 1 for each category."""

    centres: Array
    scales: Array
    categories: tuple[tuple[int, str | None], ...]
    """A column and one of its values; None stands for a missing value."""
    intercept: bool
    """Whether a last 1 follows. With a kernel, that 1 is added to the kernel's value."""


class Kernel(_ModelPart, frozen=True):
    name: Literal["rbf", "poly"]
    gamma: float
    degree: int
    coef0: float


class OnlineCertificate(_ModelPart, frozen=True):
    risk: float
    """The bound on the error rate, or on the mean squared error against clipped targets."""
    delta: float
    paper: float | None
    """Theorem 3 for the penalised choice and Theorem 2 for the average."""
    cumulative_loss: float
    """The total loss on the `online_rows`, each predicted before it was learnt."""
    online_rows: int
    """All rows but those set aside."""
    rows: int
    """The rows that tested the hypothesis. A group counts as one row, with the mean loss of its rows."""
    loss: float
    """Its total loss on them."""
    nats: float
    """What the choice among hypotheses cost."""
    max_loss: float
    margin_bound: float | None = None
    eigenvalue_bound: float | None = None
    grouping: Grouping | None = None
    """With groups, `risk` bounds the mean loss over the rows of a new group."""


class HistoryPoint(_ModelPart, frozen=True):
    """A point in the pass."""

    rows: int
    """How many rows had been learnt."""
    loss: float | None
    """The mean on-line loss up to here, or None while no row has been counted."""
    bound: float | None
    """The best bound for a hypothesis saved here, or None where none was."""


class Hypothesis(_ModelPart, frozen=True):
    kind: Literal["iterate", "running average", "average"]
    """The weights after `rows` rows; their mean up to there; or Theorem 2's mean of clipped predictions."""
    rows: int
    weights: Array
    """One row, or for "average" one for each member. The columns match the encoded vector, or the support rows."""
    categories: int
    """How many of the encoding's categories it knows. A stream adds more as they come."""


class TestedHypothesis(_ModelPart, frozen=True):
    """A candidate for the certificate, with its price and its loss on the rows that came after it."""

    hypothesis: Hypothesis
    nats: float
    rows: float
    """The total weight of the rows that have tested it, in which each group counts as one."""
    loss: float


class FirstRows(_ModelPart, frozen=True):
    """The rows of a stream that is still too short to fix the encoding. They are never saved."""

    cells: Array
    """The row, the column and the value of each cell that is not zero."""
    targets: Array
    categories: tuple[str, ...]


class LearnerState(_ModelPart, frozen=True):
    """What a learner needs to go on from its last row."""

    arrays: dict[str, Array]
    cumulative_loss: float
    candidates: tuple[TestedHypothesis, ...] = ()
    looks: int = 0
    """How many certificates `partial_fit` has issued."""
    stream_nats: float = 0.0
    """A stream's certificates share exp(-stream_nats) of delta, and an earlier `fit` had the rest."""
    first_rows: FirstRows | None = None


class OnlineModel(_ModelPart, frozen=True, tag_field="model", tag="online", weakref=True):
    learner: Literal["perceptron", "ridge"]
    schema: Schema
    classes: tuple[Label, ...]
    """Empty for ridge."""
    label_dtype: str
    """The NumPy type in which predictions come back."""
    y_range: tuple[float, float] | None
    """Ridge clips targets and predictions to it."""
    offset: float
    """Added to every score."""
    parameter: float
    """The chosen p or alpha."""
    encoding: Encoding
    kernel: Kernel | None
    support: Array | None
    """With a kernel, the encoded training rows that the weights refer to."""
    hypothesis: Hypothesis
    certificate: OnlineCertificate | None
    """None when the order of the rows is not known to be random."""
    history: tuple[HistoryPoint, ...]
    rows: int
    set_aside: int
    """The first rows, which fixed the encoding and the range. They are learnt, but not counted."""
    clipped: int
    """Training targets outside `y_range`."""
    settings: dict[str, Any]
    """The estimator's parameters."""
    state: LearnerState
    grouping: Grouping | None = None
    sketch: RowSketch | None = None
    """By it, training rows are recognised among test rows. A model from format 1 has none."""

    def __post_init__(self) -> None:
        # The compiled kernels check no index, so a damaged file must stop here.
        encoding, columns = self.encoding, self.schema.width
        width = columns + len(encoding.categories) + (encoding.intercept and self.kernel is None)
        support = self.support.shape if self.support else (width, width)

        def fits_weights(hypothesis: Hypothesis) -> bool:
            shape, unknown = hypothesis.weights.shape, len(encoding.categories) - hypothesis.categories
            if len(shape) != 2 or shape[0] == 0 or not 0 <= unknown <= len(encoding.categories):
                return False
            return shape[1] <= support[0] if self.support else shape[1] == width - unknown

        fits = (
            encoding.centres.shape == encoding.scales.shape == (columns,)
            and all(0 <= column < columns for column, _ in encoding.categories)
            and (self.kernel is None) == (self.support is None)
            and support[1:] == (width,)
            and all(map(fits_weights, (self.hypothesis, *(each.hypothesis for each in self.state.candidates))))
            and (len(self.classes) == 2 if self.learner == "perceptron" else self.y_range is not None)
        )
        if not fits:
            raise ValueError("the parts of the on-line model do not fit together")

    def used_columns(self) -> list[int]:
        """The positions of the columns on which a prediction can depend."""
        width, categories = self.schema.width, self.encoding.categories[: self.hypothesis.categories]
        weighted: Any = (
            np.ones(width + len(categories), bool) if self.kernel else self.hypothesis.weights.values.any(axis=0)
        )
        used = weighted[:width] & (self.encoding.scales.values != 0)
        used[[column for (column, _), counts in zip(categories, weighted[width:], strict=False) if counts]] = True
        return list(np.flatnonzero(used).tolist())

    def without_spare_rows(self) -> OnlineModel:
        """The model as it is saved: with no training row that its predictions do not need.

        A stream in random order keeps its support rows, because the hypotheses that it is still testing need them.
        """
        model = replace(self, state=replace(self.state, first_rows=None))
        if self.support is None or self.settings.get("random_order"):
            return model
        weights = self.hypothesis.weights.values
        needed = int(np.flatnonzero(weights.any(axis=0)).max(initial=-1)) + 1
        hypothesis = replace(self.hypothesis, weights=Array.of(weights[:, :needed]))
        candidates = tuple(
            replace(each, hypothesis=hypothesis) for each in self.state.candidates if each.hypothesis == self.hypothesis
        )
        arrays = {name: Array.of(array.values[:needed]) for name, array in self.state.arrays.items()}
        state = replace(model.state, arrays=arrays, candidates=candidates)
        return replace(model, support=Array.of(self.support.values[:needed]), hypothesis=hypothesis, state=state)


class LinearForm(NamedTuple):
    """A linear model's weights in the user's units."""

    coefficients: np.ndarray
    """One for each column; 0 for a text or boolean one."""
    categories: dict[tuple[int, str | None], float]
    intercept: float


def linear_form(model: OnlineModel) -> LinearForm | None:
    """None for a kernel, and for an average of clipped predictions."""
    if model.kernel or model.hypothesis.kind == "average":
        return None
    encoding, width = model.encoding, model.schema.width
    weights = model.hypothesis.weights.values[0]
    coefficients = weights[:width] * encoding.scales.values
    intercept = model.offset + encoding.intercept * weights[-1] - coefficients @ encoding.centres.values
    categories = dict(zip(encoding.categories[: model.hypothesis.categories], weights[width:].tolist(), strict=False))
    return LinearForm(coefficients, categories, float(intercept))


def scores(model: OnlineModel, features: Any) -> np.ndarray:
    """For the Perceptron a number that is positive for the second class; for ridge the clipped prediction."""
    support = model.support.values if model.support else None
    encoder, weights = Encoder(model.encoding, model.kernel), model.hypothesis.weights.values
    scorer = Scorer(encoder, support, model.offset, model.y_range)
    tiles = (encoder(features[rows]) for rows in scorer.tiles(features, weights))
    means = [scorer.scores(tile, weights, model.hypothesis.categories).mean(axis=0) for tile in tiles]
    return np.concatenate([np.empty(0), *means])


def predict(model: OnlineModel, features: Any) -> np.ndarray:
    """One label or number for each row of a block's features."""
    values = scores(model, features)
    if model.learner == "ridge":
        return values
    return np.array(model.classes, dtype=model.label_dtype)[(values > 0).astype(np.intp)]
