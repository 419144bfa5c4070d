"""Settles every "auto" among the settings, from the table's shape, its types and its set of classes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import msgspec
import numpy as np

from dlmdist.certificate.border_code import Codebook
from dlmdist.certificate.groups import Groups, find_groups
from dlmdist.certificate.theorem1 import FAMILIES
from dlmdist.data.schema import Schema
from dlmdist.engine.dataset import Dataset
from dlmdist.rules.kinds import KINDS
from dlmdist.settings.lists import METRIC_PARAMS, ListSettings, MetricName

Method = Literal["held-out", "compression"]

MAX_RULES = 10_000
FOLDS = 5
_TESTS = 4
"""The most tests in a rule of a default list."""
_PENALTY_GRID = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, math.inf)
_FEWEST_ROWS_TO_HOLD_OUT, _MOST_ROWS_FOR_BOTH = 50, 1000
"""Between these, `certify="auto"` tries both certificates."""
_FEWEST_ROWS_WITH_COPIES = 100
"""The greedy search takes a smaller table row for row, so that it can be checked by hand against the paper."""
_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 100_000, 200_000_000, 20_000
"""A search keeps at most this many rows and cells in one sample, but no fewer rows than the last."""
_PART_SAMPLE_ROWS = 50_000
"""The sample of a longer table, where refinement goes on to use all rows."""
_POOL_CELLS = 200_000_000


@dataclass(frozen=True)
class Options:
    kinds: tuple[int, ...]
    """Places among `KINDS`."""
    greedy: bool
    methods: tuple[Method, ...]
    """The certificates to try."""
    penalties: tuple[tuple[float, ...], ...]
    """For each run of the greedy search, the cost of wrongly covering a row of each class."""
    max_rules: int
    max_tests: int
    risk: bool
    min_recall: tuple[int, float] | None
    select: str
    candidates: str | int
    constrained: bool
    metric: MetricName
    metric_params: dict[str, float]
    may_scale: bool
    class_weights: tuple[float, ...]
    """With `balanced`, all 1 until the search's rows have been counted."""
    balanced: bool
    delta: float
    seed: int
    only_outputs: tuple[int | None, ...]
    """The forms to try: the one output of a set covering machine's rules, or None for a decision list."""
    has_prior: bool
    """Whether Theorem 1 applies."""

    @property
    def kind_names(self) -> tuple[str, ...]:
        return tuple(list(KINDS)[kind] for kind in self.kinds)

    @property
    def uses_anchors(self) -> bool:
        return any(KINDS[name].anchor_signs for name in self.kind_names)

    @property
    def uses_columns(self) -> bool:
        return not all(KINDS[name].anchor_signs for name in self.kind_names)


def check_settings(settings: ListSettings) -> None:
    """Raises ValueError for settings that do not go together on any table."""
    greedy = _is_greedy(settings)
    _kinds(settings, greedy, greedy)
    _methods(settings, greedy, 0, None)
    _metric_params(settings.metric, settings.metric_params or {}, 1)


def resolve(
    settings: ListSettings, schema: Schema, classes: np.ndarray, rows: int, groups: Groups | None = None
) -> Options:
    """Raises ValueError for settings that do not go together, or do not suit the table."""
    greedy = _is_greedy(settings)
    is_papers = greedy or settings.form is not None
    kinds = _kinds(settings, greedy, is_papers)
    max_tests = (1 if is_papers else _TESTS) if settings.max_tests == "auto" else settings.max_tests
    if settings.metric == "precomputed" and schema.width != rows:
        raise ValueError(f"a precomputed matrix must be square, but this one is {rows} by {schema.width}")
    if settings.select == "theorem1" and not (kinds in FAMILIES and len(classes) <= 2):
        raise ValueError("Theorem 1 has a prior only for two classes, with balls, balls and holes, or half-spaces")
    if settings.form is not None and len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported by a set covering machine; these are {len(classes)} classes"
        )
    weights = _by_class(
        "class_weight", settings.class_weight if isinstance(settings.class_weight, dict) else {}, classes
    )
    if not all(map(math.isfinite, weights)) or not any(weights[: len(classes)]):
        raise ValueError("class weights must be finite, and not all 0")
    methods = _methods(settings, is_papers, rows, groups)
    has_anchors = any(list(KINDS.values())[kind].anchor_signs for kind in kinds)
    return Options(
        kinds=kinds,
        greedy=greedy,
        methods=methods,
        penalties=_penalties(settings.penalty, classes),
        max_rules=min(settings.max_rules, MAX_RULES),
        max_tests=max_tests,
        risk=settings.objective == "risk",
        min_recall=_min_recall(settings, classes),
        select=settings.select,
        candidates=settings.candidates,
        constrained=settings.constrained,
        metric=settings.metric,
        metric_params=_metric_params(settings.metric, settings.metric_params or {}, schema.width),
        may_scale=settings.scale == "auto" and settings.metric != "precomputed" and has_anchors,
        class_weights=tuple(weights),
        balanced=settings.class_weight == "balanced",
        delta=settings.delta,
        seed=settings.random_state,
        only_outputs={None: (None,), "auto": (0, 1), "conjunction": (0,), "disjunction": (1,)}[settings.form],
        has_prior=greedy and kinds in FAMILIES and len(classes) == 2 and methods == ("compression",),
    )


def certified_groups(settings: ListSettings, dataset: Dataset) -> Groups | None:
    """The groups that the certificate takes for its draws."""
    groups = find_groups(dataset)
    is_toy = dataset.rows < _FEWEST_ROWS_WITH_COPIES and _is_greedy(settings)
    return None if groups is not None and groups.source == "copies" and is_toy else groups


def draw_sizes(options: Options, method: Method, rows: int, width: int) -> tuple[int, int, int]:
    """The sample, the pool and the reference rows, among so many rows that the search may read."""
    reference = min(rows, 1024, max(3, math.isqrt(rows)) if method == "compression" else max(3, rows // 4))
    is_exact = options.greedy and not options.uses_anchors and options.candidates == "auto"
    if options.candidates == "all" or (is_exact and rows * max(width, 64) <= _SAMPLE_CELLS):
        return rows, rows, reference
    wide = options.metric != "precomputed"
    sample = min(rows, _SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // width if wide else _SAMPLE_ROWS))
    if sample < rows and method == "held-out" and not options.greedy:
        sample = min(sample, _PART_SAMPLE_ROWS)
    reference = min(reference, sample)
    if isinstance(options.candidates, int):
        pool = min(rows, options.candidates)
        return max(sample, pool), pool, reference
    # The more columns, the more good anchors differ from the next best, and the more a large pool is worth its cost.
    fewest = 1024 if 4096 <= sample <= 65_536 else 512  # few rows cannot pay for more, and many need the memory
    pool = 4096 if method == "held-out" and not options.greedy else max(fewest, 16 * width if wide else 2048)
    return sample, min(sample, 4096, pool, _POOL_CELLS // sample), reference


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


def as_stored(settings: ListSettings) -> dict[str, Any]:
    """The settings as JSON can hold them, in a form that `resolve` reads back."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return "inf" if value == math.inf else value

    return {name: plain(value) for name, value in msgspec.structs.asdict(settings).items()}


def _is_greedy(settings: ListSettings) -> bool:
    for_greedy = {
        "constrained=True": settings.constrained,
        "select='theorem1'": settings.select == "theorem1",
        "a penalty": settings.penalty != "auto",
    }
    for_refinement = {
        "more than one test in a rule": settings.max_tests not in ("auto", 1),
        "objective='risk'": settings.objective == "risk",
        "min_recall": settings.min_recall is not None,
    }
    greedy = settings.search == "greedy" or (settings.search == "auto" and any(for_greedy.values()))
    for reason, applies in (for_refinement if greedy else for_greedy).items():
        if applies:
            needed, other = ("refine", "the greedy search") if greedy else ("greedy", "refinement")
            raise ValueError(f"{reason} needs search={needed!r}; {other} does not use it")
    return greedy


def _kinds(settings: ListSettings, greedy: bool, is_papers: bool) -> tuple[int, ...]:
    names, precomputed = list(KINDS), settings.metric == "precomputed"
    if settings.kinds == "auto":
        if settings.select == "theorem1":
            return FAMILIES[1]
        allowed = [
            (kind.in_paper or not is_papers) and (kind.anchor_signs or not precomputed) for kind in KINDS.values()
        ]
        return tuple(place for place, is_allowed in enumerate(allowed) if is_allowed)
    given = [settings.kinds] if isinstance(settings.kinds, str) else settings.kinds
    if not given:
        raise ValueError("kinds must name at least one kind of test")
    for name in given:
        if name not in KINDS:
            raise ValueError(f"each of kinds must be one of {', '.join(map(repr, names))}, not {name!r}")
        if precomputed and not KINDS[name].anchor_signs:
            raise ValueError(f"{name} tests need columns of features, and a precomputed matrix has none")
        if greedy and not KINDS[name].in_paper:
            raise ValueError(f"{name} tests need search='refine'; the greedy search does not know them")
    return tuple(sorted({names.index(name) for name in given}))


def _methods(settings: ListSettings, is_papers: bool, rows: int, groups: Groups | None) -> tuple[Method, ...]:
    if settings.certify == "compression" and settings.min_recall is not None:
        raise ValueError("min_recall is certified on held-out rows, so it cannot have certify='compression'")
    if settings.certify == "held-out" and settings.select == "theorem1":
        raise ValueError("select='theorem1' is a compression bound, so it cannot have certify='held-out'")
    if settings.certify != "auto":
        return (settings.certify,)
    if settings.select == "theorem1":
        return ("compression",)
    if settings.min_recall is not None or (groups is not None and groups.source != "copies"):
        return ("held-out",)
    draws = rows if groups is None else groups.count
    if is_papers or draws < _FEWEST_ROWS_TO_HOLD_OUT:
        return ("compression",)
    is_by_bound = settings.select == "bound" and settings.objective == "error"
    return ("held-out", "compression") if draws <= _MOST_ROWS_FOR_BOTH and is_by_bound else ("held-out",)


def _min_recall(settings: ListSettings, classes: np.ndarray) -> tuple[int, float] | None:
    if settings.min_recall is None:
        return None
    if len(classes) != 2 or len(settings.min_recall) != 1:
        raise ValueError("min_recall needs two classes, and names one of them, as in {'yes': 0.8}")
    if settings.class_weight is not None or settings.objective == "risk":
        raise ValueError("min_recall chooses the class weights itself; leave out class_weight and objective='risk'")
    ((key, share),) = settings.min_recall.items()
    if isinstance(share, bool) or not isinstance(share, Real) or not 0 < float(share) < 1:
        raise ValueError(f"the share in min_recall must lie between 0 and 1, not {share!r}")
    return _class_place("min_recall", key, classes), float(share)


def _amount(name: str, value: Any) -> float:
    if value == "inf":
        return math.inf
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number from 0, not {value!r}")
    return float(value)


def _class_place(name: str, key: Any, classes: np.ndarray) -> int:
    """A key that is text may also spell a class, as on the command line."""
    labels = classes.tolist()
    whole = [str(label).removesuffix(".0") if isinstance(label, float) else label for label in labels]
    for spellings in (labels, list(map(str, labels)), whole):
        if key in spellings:
            return int(spellings.index(key))
    raise ValueError(f"{name} names {key!r}, which is not one of the classes {labels}")


def _by_class(name: str, given: Mapping[Any, Any], classes: np.ndarray) -> list[float]:
    """Classes that are left out get 1."""
    values = [1.0] * max(2, len(classes))
    for key, value in given.items():
        values[_class_place(name, key, classes)] = _amount(f"the {name} of class {key!r}", value)
    return values


def _penalties(value: Any, classes: np.ndarray) -> tuple[tuple[float, ...], ...]:
    entries = _PENALTY_GRID if value == "auto" else value if isinstance(value, list) else [value]
    if len(entries) == 0:
        raise ValueError("penalty must not be an empty list")
    return tuple(
        tuple(_by_class("penalty", entry, classes))
        if isinstance(entry, Mapping)
        else (_amount("penalty", entry),) * max(2, len(classes))
        for entry in entries
    )


def _metric_params(metric: str, given: Mapping[str, Any], width: int) -> dict[str, float]:
    known = METRIC_PARAMS.get(metric, ())
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"metric {metric!r} takes {', '.join(known) or 'no parameters'}, not {unknown[0]!r}")
    values = {"gamma": 1 / width, "degree": 3, "coef0": 1.0} | dict(given)
    params = {name: _amount(f"the metric's {name}", values[name]) for name in known}
    if not all(map(math.isfinite, params.values())) or params.get("gamma") == 0:
        raise ValueError("the metric's parameters must be finite, and gamma above 0")
    if params.get("degree", 1) not in range(1, 21):
        raise ValueError(f"the metric's degree must be a whole number from 1 to 20, not {values['degree']!r}")
    return params
