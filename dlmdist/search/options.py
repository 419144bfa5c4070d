"""Checks the user's settings, and settles every "auto"."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np

from dlmdist.certificate.border_code import THRESHOLD, Codebook
from dlmdist.certificate.theorem1 import FAMILIES
from dlmdist.data.schema import Schema
from dlmdist.scores.metric import METRICS
from dlmdist.settings.lists import KINDS, METRIC_PARAMS, Settings

MAX_RULES = 10_000
FOLDS = 5
_PENALTY_GRID = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, math.inf)
_BOARD_CELLS = 200_000_000
_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 100_000, 200_000_000, 20_000


@dataclass(frozen=True)
class Options:
    kinds: tuple[int, ...]
    greedy: bool
    penalties: tuple[tuple[float, ...], ...]
    """For each run of the greedy search, the cost of wrongly covering a row of each class."""
    max_rules: int
    select: str
    candidates: str | int
    constrained: bool
    metric: str
    metric_params: dict[str, float]
    may_scale: bool
    class_weights: tuple[float, ...]

    delta: float
    seed: int
    only_outputs: tuple[int | None, ...]
    """The forms to try: the one output of a set covering machine's rules, or None for a decision list."""
    has_prior: bool
    """Whether Theorem 1 applies."""


def resolve(settings: Settings, schema: Schema, classes: np.ndarray, counts: np.ndarray) -> Options:
    metric = _choice("metric", settings.metric, METRICS)
    select = _choice("select", settings.select, ("bound", "theorem1", "cv", "none"))
    if not isinstance(settings.constrained, bool | np.bool_):
        raise TypeError(f"constrained must be True or False, not {settings.constrained!r}")
    needs_greedy = {
        "constrained=True": settings.constrained,
        "select='theorem1'": select == "theorem1",
        "a penalty": not _is(settings.penalty, "auto"),
    }
    reasons = [reason for reason, applies in needs_greedy.items() if applies]
    search = _choice("search", settings.search, ("auto", "refine", "greedy"))
    if reasons and search == "refine":
        raise ValueError(f"{reasons[0]} needs search='greedy'; refinement does not use it")
    greedy = bool(reasons) or search == "greedy"
    kinds = _kinds(settings.kinds, metric, select)
    if metric == "precomputed" and schema.width != counts.sum():
        raise ValueError(f"a precomputed matrix must be square, but this one is {counts.sum()} by {schema.width}")
    has_prior = greedy and kinds in FAMILIES and len(classes) == 2
    if select == "theorem1" and not (kinds in FAMILIES and len(classes) <= 2):
        raise ValueError("Theorem 1 has a prior only for two classes, with balls, balls and holes, or half-spaces")
    if not isinstance(settings.delta, Real) or not 0 < float(settings.delta) < 1:
        raise ValueError(f"delta must be a number between 0 and 1, not {settings.delta!r}")
    candidates = settings.candidates
    if not (_is(candidates, "auto") or _is(candidates, "all")):
        candidates = _whole("candidates, if not 'auto' or 'all',", candidates, 1)
    may_scale = _choice("scale", settings.scale, ("auto", "none")) == "auto"
    return Options(
        kinds=kinds,
        greedy=greedy,
        penalties=_penalties(settings.penalty, classes),
        max_rules=min(_whole("max_rules", settings.max_rules, 0), MAX_RULES),
        select=select,
        candidates=candidates,
        constrained=bool(settings.constrained),
        metric=metric,
        metric_params=_metric_params(metric, settings.metric_params, schema.width),
        may_scale=may_scale and metric != "precomputed" and kinds != (THRESHOLD,),
        class_weights=_class_weights(settings.class_weight, classes, counts),
        delta=float(settings.delta),
        seed=_seed(settings.random_state),
        only_outputs=_only_outputs(settings.form, len(classes)),
        has_prior=has_prior,
    )


def draw_sizes(options: Options, rows: int, width: int) -> tuple[int, int, int]:
    """The sample, the pool and the reference rows. They depend on shape and settings alone, as the code requires."""
    reference = min(rows, max(3, math.isqrt(rows)), 1024)
    if options.candidates == "all" or (
        options.greedy
        and options.kinds == (THRESHOLD,)
        and options.candidates == "auto"
        and rows * max(width, 64) <= _SAMPLE_CELLS
    ):
        return rows, rows, reference
    wide = options.metric != "precomputed"
    sample = min(rows, _SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // width if wide else _SAMPLE_ROWS))
    if isinstance(options.candidates, int):
        pool = min(rows, options.candidates)
        return max(sample, pool), pool, reference
    # The more columns, the more good anchors differ from the next best, and the more a large pool is worth its cost.
    fewest = 1024 if 4096 <= sample <= 65_536 else 512  # few rows cannot pay for more, and many need the memory
    pool = min(sample, 4096, max(fewest, 16 * width if wide else 2048), _BOARD_CELLS // sample)
    return sample, pool, reference


def codebook(options: Options, schema: Schema, classes: int, sizes: tuple[int, int, int]) -> Codebook:
    return Codebook(
        *sizes,
        classes=max(2, classes),
        columns=schema.width,
        categorical=frozenset(schema.categorical),
        kinds=options.kinds,
        refined=not options.greedy,
        constrained=options.constrained,
        one_output=options.only_outputs != (None,),
        may_scale=options.may_scale,
    )


def as_stored(settings: Settings, options: Options) -> dict[str, Any]:
    """The settings as JSON can hold them, in a form that `resolve` reads back."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset | np.ndarray):
            return [plain(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return "inf" if value == math.inf else value

    given = msgspec.structs.asdict(settings) | {"random_state": options.seed}
    return {name: plain(value) for name, value in given.items()}


def _is(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def _whole(name: str, value: Any, lowest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise ValueError(f"{name} must be a whole number from {lowest}, not {value!r}")
    return int(value)


def _seed(value: Any) -> int:
    if value is None:
        return int(np.random.default_rng().integers(2**32))
    return int(value.randint(2**31)) if isinstance(value, np.random.RandomState) else _whole("random_state", value, 0)


def _kinds(value: Any, metric: str, select: str) -> tuple[int, ...]:
    if _is(value, "auto"):
        return FAMILIES[1] if select == "theorem1" else tuple(range(THRESHOLD + (metric != "precomputed")))
    names = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    kinds = tuple(sorted({KINDS.index(_choice("each of kinds", name, KINDS)) for name in names}))
    if not kinds:
        raise ValueError("kinds must name at least one kind of rule")
    if THRESHOLD in kinds and metric == "precomputed":
        raise ValueError("threshold rules need columns of features, and a precomputed matrix has none")
    return kinds


def _amount(name: str, value: Any) -> float:
    if _is(value, "inf"):
        return math.inf
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number from 0, not {value!r}")
    return float(value)


def _by_class(name: str, given: Mapping[Any, Any], classes: np.ndarray) -> list[float]:
    """Classes that are left out get 1. A key that is text may also spell a class, as on the command line."""
    labels = classes.tolist()
    spellings = {str(label): place for place, label in enumerate(labels)}
    values = [1.0] * max(2, len(labels))
    for key, value in given.items():
        place = labels.index(key) if key in labels else spellings.get(key)
        if place is None:
            raise ValueError(f"{name} names {key!r}, which is not one of the classes {labels}")
        values[place] = _amount(f"the {name} of class {key!r}", value)
    return values


def _penalties(value: Any, classes: np.ndarray) -> tuple[tuple[float, ...], ...]:
    listed = isinstance(value, list | tuple | np.ndarray)
    entries = _PENALTY_GRID if _is(value, "auto") else value if listed else [value]
    if len(entries) == 0:
        raise ValueError("penalty must not be an empty list")
    return tuple(
        tuple(_by_class("penalty", entry, classes))
        if isinstance(entry, Mapping)
        else (_amount("penalty", entry),) * max(2, len(classes))
        for entry in entries
    )


def _class_weights(value: Any, classes: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
    if value is not None and not _is(value, "balanced") and not isinstance(value, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {value!r}")
    weights = np.array(_by_class("class_weight", value if isinstance(value, Mapping) else {}, classes))
    if _is(value, "balanced"):
        weights[: len(counts)] = counts.sum() / (len(counts) * counts)
    if not np.isfinite(weights).all() or not weights[: len(counts)].any():
        raise ValueError("class weights must be finite, and not all 0")
    return tuple(weights.tolist())


def _metric_params(metric: str, given: Any, width: int) -> dict[str, float]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"metric_params must be a dict, not {given!r}")
    known = METRIC_PARAMS.get(metric, ())
    if unknown := [name for name in given or {} if name not in known]:
        raise ValueError(f"metric {metric!r} takes {', '.join(known) or 'no parameters'}, not {unknown[0]!r}")
    values = {"gamma": 1 / width, "degree": 3, "coef0": 1.0} | dict(given or {})
    params = {name: _amount(f"the metric's {name}", values[name]) for name in known}
    if not all(map(math.isfinite, params.values())) or params.get("gamma") == 0:
        raise ValueError("the metric's parameters must be finite, and gamma above 0")
    if params.get("degree", 1) not in range(1, 21):
        raise ValueError(f"the metric's degree must be a whole number from 1 to 20, not {values['degree']!r}")
    return params


def _only_outputs(form: Any, classes: int) -> tuple[int | None, ...]:
    if form is None:
        return (None,)
    forms = {"auto": (0, 1), "conjunction": (0,), "disjunction": (1,)}
    _choice("form", form, tuple(forms))
    if classes > 2:
        raise ValueError(
            f"Only binary classification is supported by a set covering machine; these are {classes} classes"
        )
    return forms[form]
