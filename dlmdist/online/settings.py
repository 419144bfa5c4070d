"""The settings of an on-line learner, checked, and the limits of those that grow with the rows."""

import math
import secrets
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np

MAX_GRID = 64
MAX_RIDGE_WIDTH = 4096
_MAX_KERNEL_ROWS = {"perceptron": 100_000, "ridge": 10_000}
_MAX_KERNEL_NUMBERS = 200_000_000
# For each choice that keeps every hypothesis: rows, rows with a kernel, and rows times columns.
_MAX_TRACED = {"penalized": (100_000, 4_000, 50_000_000), "average": (50_000, 2_000, 4_000_000)}
_SELECTIONS = {
    "perceptron": ("checkpoint", "penalized", "last"),
    "ridge": ("checkpoint", "penalized", "average", "last"),
}


class Settings(msgspec.Struct, frozen=True):
    learner: str
    grid: tuple[float, ...]
    """The values of p or alpha."""
    y_range: tuple[float, float] | None
    kernel: Any
    gamma: float | None
    degree: int
    coef0: float
    fit_intercept: bool
    scale: str
    select: str
    comparator: tuple[float, ...] | None
    margin: float | None
    shuffle: bool
    random_order: bool
    delta: float
    random_state: int

    @property
    def traced(self) -> bool:
        return self.select in _MAX_TRACED

    def parameters(self) -> dict[str, Any]:
        """As the estimator takes them, in JSON's types."""
        values = msgspec.json.decode(msgspec.json.encode(self))
        grid = values.pop("grid")
        values["p" if self.learner == "perceptron" else "alpha"] = grid[0] if len(grid) == 1 else grid
        foreign = ("learner", *(("y_range",) if self.learner == "perceptron" else ("comparator", "margin")))
        return {name: value for name, value in values.items() if name not in foreign}

    def check_size(self, rows: int, width: int) -> None:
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
        if self.traced:
            most, with_kernel, numbers = _MAX_TRACED[self.select]
            most = (with_kernel if self.kernel else min(most, numbers // width)) // len(self.grid)
            if rows > most:
                raise ValueError(
                    f'select="{self.select}" keeps every hypothesis, so its limit here is {most:,} rows, '
                    f'and there are {rows:,}; use select="checkpoint"'
                )


def checked(learner: str, **given: Any) -> Settings:
    """`given` holds the estimator's parameters; those left out have their defaults."""
    get = given.get
    one_of("learner", learner, tuple(_SELECTIONS))
    name, least = ("p", 2.0) if learner == "perceptron" else ("alpha", None)
    values = get(name, least or 1.0)
    values = list(values) if isinstance(values, list | tuple | np.ndarray | range) else [values]
    grid = tuple(dict.fromkeys(number(name, value, least) for value in values))
    if not 1 <= len(grid) <= MAX_GRID:
        raise ValueError(f"{name} must be a number or a list of 1 to {MAX_GRID} numbers, not {len(grid)}")
    kernel = one_of("kernel", get("kernel"), (None, "linear", "rbf", "poly"))
    settings = Settings(
        learner=learner,
        grid=grid,
        y_range=checked_range(get("y_range")),
        kernel=None if kernel == "linear" else kernel,
        gamma=None if get("gamma") is None else number("gamma", get("gamma")),
        degree=whole("degree", get("degree", 3), 1),
        coef0=number("coef0", get("coef0", 1.0), 0.0),
        fit_intercept=flag("fit_intercept", get("fit_intercept", True)),
        scale=one_of("scale", get("scale", "auto"), ("auto", "none")),
        select=one_of(f"select, for {learner},", get("select", "checkpoint"), _SELECTIONS[learner]),
        comparator=_checked_comparator(get("comparator")),
        margin=None if get("margin") is None else number("margin", get("margin")),
        shuffle=flag("shuffle", get("shuffle", True)),
        random_order=flag("random_order", get("random_order", False)),
        delta=checked_delta(get("delta", 0.05)),
        random_state=checked_seed(get("random_state", 0)),
    )
    if settings.kernel and learner == "perceptron" and grid != (2.0,):
        raise ValueError("a kernel needs p=2")
    if settings.select == "last" and len(grid) > 1:
        raise ValueError(f'select="last" has no certificate to choose by, so it needs one value of {name}')
    if settings.comparator and (settings.kernel or settings.select != "penalized"):
        raise ValueError('a comparator needs select="penalized" and no kernel')
    if settings.margin and not settings.comparator:
        raise ValueError("a margin needs a comparator")
    return settings


def one_of(name: str, value: Any, allowed: tuple[str | None, ...]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def number(name: str, value: Any, least: float | None = None) -> float:
    """A finite number from `least` on, or else a positive one."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result) or (result <= 0 if least is None else result < least):
        raise ValueError(
            f"{name} must be finite and {'above 0' if least is None else f'at least {least:g}'}, not {value}"
        )
    return result


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {value}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def checked_delta(delta: Any) -> float:
    if number("delta", delta) >= 1:
        raise ValueError(f"delta must be between 0 and 1, not {delta}")
    return float(delta)


def checked_seed(seed: Any) -> int:
    return secrets.randbits(32) if seed is None else whole("random_state", seed, 0)


def checked_range(y_range: Any) -> tuple[float, float] | None:
    if y_range is None:
        return None
    ends = _numbers(y_range)
    if len(ends) != 2 or not 1e-140 < ends[1] - ends[0] < 1e140:
        raise ValueError(f"y_range must be two finite numbers (low, high), 1e-140 to 1e140 apart, not {y_range!r}")
    return ends[0], ends[1]


def _checked_comparator(comparator: Any) -> tuple[float, ...] | None:
    if comparator is None:
        return None
    weights = _numbers(comparator)
    if not any(weights) or not np.isfinite(weights).all():
        raise ValueError("comparator must be a vector of finite weights, not all zero")
    return weights


def _numbers(values: Any) -> tuple[float, ...]:
    try:
        return tuple(np.asarray(values, dtype=float).ravel().tolist())
    except (TypeError, ValueError):
        return ()
