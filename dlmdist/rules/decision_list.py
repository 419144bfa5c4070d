"""A fitted decision list, as plain data."""

from typing import Any, Literal

import msgspec

from dlmdist.data.schema import Label, Schema


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a model file."""


class Rule(Record, frozen=True):
    """One test and its output. With D the model's distance, it fires on x when:

    ball       D(anchors[0], x) < threshold
    hole       D(anchors[0], x) > threshold
    halfspace  D(anchors[0], x) - D(anchors[1], x) < threshold
    threshold  x[column] < threshold if `below`, else x[column] > threshold; never when x[column] is missing.
               On a categorical column: x[column] is `category` if `below`, else it is not.
    """

    kind: Literal["ball", "hole", "halfspace", "threshold"]
    output: Label
    anchors: tuple[int, ...]
    border: int | None
    column: int | None
    below: bool | None
    threshold: float | None
    """None on a categorical column."""
    category: str | None
    """On a categorical column, None stands for a missing value."""
    right: int
    wrong: int
    counts: tuple[int, ...]
    """The training rows that it decides, by class."""


class Certificate(Record, frozen=True):
    risk: float
    delta: float
    rows: int
    errors: int
    nats: float
    class_risks: tuple[tuple[Label, float], ...]
    paper: float | None

    @property
    def per_class(self) -> dict[Label, float]:
        return dict(self.class_risks)


class Trial(Record, frozen=True):
    """A list that went to model selection."""

    size: int
    errors: int
    """On all training rows."""
    bound: float


class NamedRow(Record, frozen=True):
    """A training row that a rule names as anchor or border."""

    position: int
    name: str | None
    label: Label
    values: tuple[float | str | None, ...]
    """In the user's units, with None where missing. Empty for a precomputed matrix."""
    columns: tuple[int, ...] | None = None
    """For sparse data, the columns of `values`; the others are zero."""


class Distance(Record, frozen=True):
    metric: Literal["euclidean", "manhattan", "cosine", "rbf", "poly", "precomputed"]
    params: dict[str, float]
    scales: tuple[float, ...] | None
    """What each column is multiplied by, or None when the columns are used as they are."""


class Training(Record, frozen=True):
    """What the list was trained on, and how."""

    rows: int
    digest: str
    set_aside: int
    """Rows that are not counted although no rule names them."""
    settings: dict[str, Any]
    """Keyword arguments for `Settings`."""
    spreads: tuple[float, ...] | None
    """Each column's standard deviation on a sample. Explanations use it; predictions do not."""
    draw: tuple[int, int, int] = (0, 0, 0)
    """How many first rows of the seeded draw form the sample, the pool of anchors and the reference rows."""


class DecisionList(Record, frozen=True, tag_field="model", tag="decision_list"):
    schema: Schema
    classes: tuple[Label, ...]
    label_dtype: str
    """The NumPy type in which labels come back."""
    rules: tuple[Rule, ...]
    default: Label
    default_counts: tuple[int, ...]
    distance: Distance
    named_rows: tuple[NamedRow, ...]
    certificate: Certificate
    message: tuple[int, ...]
    """The symbols from which, with the uncounted rows, a decoder rebuilds the list."""
    history: tuple[Trial, ...]
    training: Training

    def used_columns(self) -> list[int]:
        """The features on which a prediction may depend."""
        used = {rule.column for rule in self.rules if rule.column is not None}
        if any(rule.kind != "threshold" for rule in self.rules):
            scales = self.distance.scales or (1.0,) * self.schema.width
            used.update(column for column, scale in enumerate(scales) if scale)
        return sorted(used)
