"""A fitted decision list, as plain data."""

from typing import Any, Literal

import msgspec

from dlmdist.data.schema import Label, Schema
from dlmdist.data.sketch import RowSketch
from dlmdist.rules.kinds import AnyTest


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a model file."""


class Rule(Record, frozen=True):
    """It fires when all of its tests do.

    A rule of one test also has that test's fields: `anchors`, `border`, `column`, `below`, `threshold` and `category`,
    and a set's `categories` or a sum's `weights`. A rule of several has all their anchors, and None for the rest.
    """

    tests: tuple[AnyTest, ...]
    output: Label
    right: int
    wrong: int
    counts: tuple[int, ...]
    """The training rows that it decides, by class. Held-out rows are among them."""

    @property
    def kind(self) -> str:
        return self.tests[0].kind if len(self.tests) == 1 else "and"

    @property
    def anchors(self) -> tuple[int, ...]:
        return tuple(anchor for test in self.tests for anchor in test.anchors)

    def __getattr__(self, name: str) -> Any:
        if name not in ("border", "column", "below", "threshold", "category", "categories", "weights"):
            raise AttributeError(f"a rule has no attribute {name!r}")
        return getattr(self.tests[0], name, None) if len(self.tests) == 1 else None


class RateInterval(Record, frozen=True):
    """How often a rule's output is right on the counted rows that it decides, and certified limits for new rows."""

    rows: int
    rate: float | None
    """None if it decides no counted row. With groups, each group that it decides counts once."""
    low: float
    high: float


class Certificate(Record, frozen=True):
    risk: float
    delta: float
    rows: int
    errors: int
    nats: float
    class_risks: tuple[tuple[Label, float], ...]
    paper: float | None
    method: Literal["held-out", "compression"] = "compression"
    groups: int | None = None
    """How many groups the counted rows form, if `risk` is a bound on the mean error of a new group."""
    rule_rates: tuple[RateInterval, ...] = ()
    """For each rule and then the default. They hold all together. A model of format 1 has none."""
    recall: tuple[Label, float] | None = None
    """The class and the share of `min_recall`."""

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
    """A training row that a test names as an anchor. A model of format 1 also holds its border rows."""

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
    """What the list was trained on, and how. Predictions depend on none of it."""

    rows: int
    digest: str
    """Of the rows and labels, in their order."""
    set_aside: int
    """With the compression certificate, the rows that are not counted although they are no anchor or border."""
    settings: dict[str, Any]
    """Keyword arguments for `ListSettings`."""
    spreads: tuple[float, ...] | None
    """Each column's standard deviation on a sample. Explanations use it."""
    draw: tuple[int, int, int] = (0, 0, 0)
    """How many first rows of the seeded draw form the sample, the pool of anchors and the reference rows."""
    format: int = 2
    """The format in which it was trained. Format 1 drew rows in another way, and had another code."""
    seal: str = ""
    """A checksum that ties all that a prediction depends on to the training rows."""
    grouping: Literal["groups", "id", "copies"] | None = None
    """What made several rows one draw, if anything did."""
    weighted: bool = False
    """Whether rows had sample weights."""
    listed_rows: tuple[int, ...] = ()
    """The positions of the counted rows if there is a `grouping`, and of the others for a compression certificate."""
    class_weights: tuple[float, ...] = ()
    """The weights under which the outputs were chosen, or nothing if they are all the same."""
    search_counts: tuple[tuple[int, ...], ...] = ()
    """With held-out rows: for each rule and then the default, the other rows that it decides, by class."""
    sketch: RowSketch | None = None
    """Hash counts by which `evaluate` recognises the training rows."""
    equivalent_columns: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """For each column that a test cuts, the others that split the training rows alike."""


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
    """With the compression certificate, the symbols from which a decoder rebuilds the list."""
    history: tuple[Trial, ...]
    training: Training

    @property
    def tests(self) -> list[AnyTest]:
        return [test for rule in self.rules for test in rule.tests]

    def used_columns(self) -> list[int]:
        """The features on which a prediction may depend."""
        used = {column for test in self.tests for column in test.named_columns}
        if any(test.anchors for test in self.tests):
            scales = self.distance.scales or (1.0,) * self.schema.width
            used.update(column for column, scale in enumerate(scales) if scale)
        return sorted(used)
