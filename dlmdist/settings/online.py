"""The settings of the on-line learners, and the limits of those that grow with the rows."""

import math
import sys
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from dlmdist.settings.validation import DEFAULT_DELTA, DEFAULT_SEED, Delta, Seed

MAX_GRID = 64
MAX_RIDGE_WIDTH = 4096
_MAX_KERNEL_ROWS = {"perceptron": 100_000, "ridge": 10_000}
_MAX_KERNEL_NUMBERS = 200_000_000
# For each choice that keeps every hypothesis: rows, rows with a kernel, and rows times columns.
_MAX_TRACED = {"penalized": (100_000, 4_000, 50_000_000), "average": (50_000, 2_000, 4_000_000)}

_LARGEST = sys.float_info.max
_Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
_Positive = Annotated[float, Meta(gt=0, le=_LARGEST, description="finite and above 0")]
_NotNegative = Annotated[float, Meta(ge=0, le=_LARGEST, description="finite and at least 0")]
_Norm = Annotated[float, Meta(ge=2, le=_LARGEST, description="finite and at least 2")]
_Count = Annotated[int, Meta(ge=1, le=sys.maxsize, description="a whole number from 1")]
_GRID = Meta(min_length=1, max_length=MAX_GRID, description=f"a list of 1 to {MAX_GRID} such numbers")
_Range = Annotated[tuple[_Finite, _Finite], Meta(description="two finite numbers (low, high)")]
_Vector = Annotated[tuple[_Finite, ...], Meta(description="a vector of finite weights")]
Scale = Literal["auto", "none"]


class OnlineSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What the Perceptron and ridge have in common."""

    learner: ClassVar[Literal["perceptron", "ridge"]]
    grid_name: ClassVar[str]
    """The setting that may hold a list of values to choose from."""

    kernel: Literal["linear", "rbf", "poly"] | None = None
    gamma: _Positive | None = None
    degree: _Count = 3
    coef0: _NotNegative = 1.0
    fit_intercept: bool = True
    scale: Scale = "auto"
    select: Literal["checkpoint", "penalized", "average", "last"] = "checkpoint"
    shuffle: bool = True
    random_order: bool = False
    delta: Delta = DEFAULT_DELTA
    random_state: Seed = DEFAULT_SEED

    def __post_init__(self) -> None:
        if self.kernel == "linear":
            msgspec.structs.force_setattr(self, "kernel", None)
        if self.select == "last" and len(self.grid) > 1:
            raise ValueError(
                f'select="last" has no certificate to choose by, so it needs one value of {self.grid_name}'
            )

    @property
    def grid(self) -> tuple[float, ...]:
        """The distinct values of p or alpha."""
        values = getattr(self, self.grid_name)
        return tuple(dict.fromkeys(values)) if isinstance(values, tuple) else (float(values),)

    @property
    def given_range(self) -> tuple[float, float] | None:
        return None

    @property
    def fit_certifies(self) -> bool:
        return (self.shuffle or self.random_order) and self.select != "last"

    @property
    def stream_certifies(self) -> bool:
        return self.random_order and self.select != "last"

    @property
    def traced(self) -> bool:
        """Whether `fit` keeps every hypothesis of its pass."""
        return self.fit_certifies and self.select in _MAX_TRACED

    def parameters(self) -> dict[str, Any]:
        """As the estimator takes them, in JSON's types."""
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    def check_size(self, rows: int, width: int, *, streaming: bool = False) -> None:
        most = min(int(_MAX_KERNEL_ROWS[self.learner] / math.sqrt(len(self.grid))), _MAX_KERNEL_NUMBERS // width)
        if self.kernel and rows > most:
            raise ValueError(
                f"a kernel {self.learner} keeps rows, so its limit here is {most:,} rows, and there are {rows:,}; "
                "use a sample, or no kernel"
            )
        if self.learner == "ridge" and not self.kernel and width > MAX_RIDGE_WIDTH:
            raise ValueError(
                f"ridge keeps a square matrix, so its limit is {MAX_RIDGE_WIDTH:,} columns, and there are {width:,} "
                'with categories and intercept; for few rows use kernel="poly" with degree=1'
            )
        if self.traced and not streaming:
            most, with_kernel, numbers = _MAX_TRACED[self.select]
            most = (with_kernel if self.kernel else min(most, numbers // width)) // len(self.grid)
            if rows > most:
                raise ValueError(
                    f'select="{self.select}" keeps every hypothesis, so its limit here is {most:,} rows, '
                    f'and there are {rows:,}; use select="checkpoint"'
                )


class PerceptronSettings(OnlineSettings, frozen=True, kw_only=True):
    learner = "perceptron"
    grid_name = "p"

    p: _Norm | Annotated[tuple[_Norm, ...], _GRID] = 2
    comparator: _Vector | None = None
    margin: _Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.select == "average":
            raise ValueError('select="average" is for ridge, whose loss is convex')
        if self.kernel and self.grid != (2.0,):
            raise ValueError("a kernel needs p=2")
        if self.comparator is not None and not any(self.comparator):
            raise ValueError("comparator must have a weight that is not zero")
        if self.comparator and (self.kernel or self.select != "penalized"):
            raise ValueError('a comparator needs select="penalized" and no kernel')
        if self.margin and not self.comparator:
            raise ValueError("a margin needs a comparator")


class RidgeSettings(OnlineSettings, frozen=True, kw_only=True):
    learner = "ridge"
    grid_name = "alpha"

    alpha: _Positive | Annotated[tuple[_Positive, ...], _GRID] = 1.0
    y_range: _Range | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.y_range)

    @property
    def given_range(self) -> tuple[float, float] | None:
        return self.y_range


class ThirdPartySettings(msgspec.Struct, frozen=True, kw_only=True):
    """Those of `certify_online`."""

    loss: Literal["zero_one", "squared", "absolute"] | None = None
    max_loss: _Positive | None = None
    y_range: _Range | None = None
    scale: Scale = "none"
    batch_size: _Count | None = None
    delta: Delta = DEFAULT_DELTA
    random_state: Seed = DEFAULT_SEED

    def __post_init__(self) -> None:
        check_range(self.y_range)
        if self.loss == "zero_one" and self.y_range:
            raise ValueError('y_range is for a regression, and loss="zero_one" is for classes')


LEARNERS: dict[str, type[OnlineSettings]] = {"perceptron": PerceptronSettings, "ridge": RidgeSettings}


def check_range(y_range: tuple[float, float] | None) -> None:
    """The square of the range's width must neither overflow nor vanish."""
    if y_range and not 1e-140 < y_range[1] - y_range[0] < 1e140:
        raise ValueError(f"y_range must be (low, high), 1e-140 to 1e140 apart, not {y_range!r}")
