"""A model against labelled test rows: its errors, and hold-out bounds where the rows allow them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dlmdist.certificate.groups import Groups, find_groups, survey_block
from dlmdist.certificate.overlap import combine, find_overlap, sketch_block
from dlmdist.certificate.row_hashes import hash_rows
from dlmdist.certificate.tails import binomial_bound, kl_bound
from dlmdist.data import cells
from dlmdist.data.blocks import Block, Table
from dlmdist.data.labels import group_hashes
from dlmdist.data.schema import Label
from dlmdist.data.sketch import RowSketch
from dlmdist.engine.applying import each_block
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner
from dlmdist.report.evaluation_results import ClassRates, Confusion, HoldOutResult, SquaredError
from dlmdist.report.guarantee import is_about_groups
from dlmdist.report.view import RowScorer, view_of
from dlmdist.settings.validation import DEFAULT_DELTA

_RATES_PER_CLASS = 3
"""The bounds on sensitivity, specificity and precision of all classes share delta equally."""
_ROWS_PER_PART = 1 << 40
"""More than any part has, so that rows without a name get different numbers in different parts."""


def evaluate(
    model: Any, opener: Callable[..., Table], groups: Any = None, delta: float = DEFAULT_DELTA
) -> Confusion | SquaredError:
    """`opener` opens the test rows, given the keywords `groups` and `used_only` of `open_matching`."""
    if not 0 < delta < 1:
        raise ValueError(f"delta must be between 0 and 1, not {delta}")
    table = _open(model, opener, groups)
    if not table.has_groups and model.schema.id:
        parts = [replace(part, read=partial(_ids_as_groups, at, part.read)) for at, part in enumerate(table.parts)]
        table = replace(table, parts=tuple(parts))
    dataset = Dataset(table, Runner(local=table.in_memory))
    if not dataset.rows:
        raise ValueError("the table has no rows")
    return (_confusion if model.classes else _squared_error)(model, dataset, delta)


def right_rows(model: Any, table: Table) -> np.ndarray:
    """Whether a classifier is right on each row, without the cost of the checks that a bound needs."""
    right, known = zip(*each_block(table, _right_and_known, view_of(model).scorer(model), model.classes), strict=True)
    _check_labels(model, any(known))
    return np.concatenate(right)


def _right_and_known(block: Block, scorer: RowScorer, classes: tuple[Label, ...]) -> tuple[np.ndarray, bool]:
    true, predicted = _true_and_predicted(block, scorer, classes)
    return true == predicted, bool((true < len(classes)).any())


def _check_labels(model: Any, any_known: Any) -> None:
    if not any_known:
        raise ValueError(f"no row's label is among the model's classes, which are {list(model.classes)[:10]}")


def _open(model: Any, opener: Callable[..., Table], groups: Any) -> Table:
    """With all the model's columns and its column of groups, as far as the table has them."""
    own = model.schema.groups if groups is None and model.schema.names else None
    refusals = []
    for given in (groups,) if own is None else (own, None):
        for used_only in (False, True):
            try:
                return opener(groups=given, used_only=used_only)
            except ValueError as refusal:
                refusals.append(refusal)
    raise refusals[0]


def _survey(
    model: Any, dataset: Dataset, delta: float, measure: Callable[[Block], Any]
) -> tuple[list[Any], Groups | None, HoldOutResult]:
    """Measures each block and, in the same pass, looks for groups and for training rows. The bound is still to come."""
    training = view_of(model).training(model)
    was_grouped = is_about_groups(training.grouping)
    measures: list[Any] = []
    sketches: list[RowSketch] = []

    def group_surveys() -> Iterator[Any]:
        arguments = (measure, dataset.rows, model.used_columns(), was_grouped)
        for measured, sketch, survey in dataset.stream(_survey_block, *arguments):
            measures.append(measured)
            sketches[:] = [combine([*sketches, sketch])]
            yield survey

    surveys = group_surveys()
    groups = find_groups(dataset, surveys)
    for _ in surveys:  # given groups need no survey, so the pass may not have been made yet
        pass
    (sketch,) = sketches
    withheld = find_overlap(training.sketch, sketch)
    if training.sketch and (training.sketch.rows, training.sketch.whole) == (sketch.rows, sketch.whole):
        withheld = "these are the training rows"
    if was_grouped and (sketch.groups is None or (training.grouping == "groups" and not dataset.table.has_groups)):
        withheld = withheld or "the training rows came in groups, and these do not say theirs; name them with --groups"
    count, grouping = (groups.count, groups.source) if groups else (None, None)
    return measures, groups, HoldOutResult(dataset.rows, None, delta, count, grouping, withheld, bool(training.sketch))


def _survey_block(block: Block, measure: Any, rows: int, used_columns: list[int], grouped: bool) -> tuple[Any, ...]:
    hashes = hash_rows(block)
    return measure(block), sketch_block(block, used_columns, grouped, hashes), survey_block(block, rows, hashes)


def _ids_as_groups(part: int, read: Callable[..., Iterator[Block]], *sources: Any) -> Iterator[Block]:
    start = part * _ROWS_PER_PART
    for block in read(*sources):
        if block.ids is not None:
            block.groups = group_hashes(cells.from_texts(block.ids), start + np.arange(len(block)))
        start += len(block)
        yield block


def _group_bound(groups: Groups, selected: np.ndarray, losses: np.ndarray, delta: float) -> float:
    """A bound on a new group's mean loss among its `selected` rows. Losses lie between 0 and 1."""
    sizes = np.bincount(groups.index[selected])
    means = np.bincount(groups.index[selected], losses[selected])[sizes > 0] / sizes[sizes > 0]
    if groups.source == "copies" and losses.dtype == bool:  # copies are all right or all wrong
        return binomial_bound(len(means), math.ceil(means.sum()), 0.0, delta)
    return kl_bound(float(means.mean()), -math.log(delta) / len(means)) if len(means) else 1.0


def _confusion(model: Any, dataset: Dataset, delta: float) -> Confusion:
    scorer, classes, rows = view_of(model).scorer(model), model.classes, dataset.rows
    measures, groups, result = _survey(model, dataset, delta, partial(_count, scorer=scorer, classes=classes))
    outcomes, counts = _merged(*map(np.concatenate, zip(*measures, strict=True)))
    _check_labels(model, counts[:, :-1].any())
    matrix = np.zeros((len(classes) + 1, len(classes)), np.int64)  # true classes by predicted classes
    np.add.at(matrix.T, scorer.class_places(outcomes), counts)
    if not result.overlap_checked and scorer.has_training_counts(outcomes, counts[:, :-1]):
        result.withheld = "every count is as in training, so these are taken for the training rows"
    errors, level = rows - int(np.trace(matrix)), delta / (_RATES_PER_CLASS * len(classes))
    shares = [_class_shares(matrix, place) for place in range(len(classes))]
    if result.withheld:
        lows: list[Sequence[float | None]] = [(None,) * _RATES_PER_CLASS] * len(classes)
    elif groups is None:
        result.bound = binomial_bound(rows, errors, 0.0, delta)
        lows = [[1 - binomial_bound(total, total - right, 0.0, level) for right, total in own] for own in shares]
    else:
        true, predicted = np.concatenate(list(dataset.stream(_true_and_predicted, scorer, classes)), axis=1)
        result.bound = _group_bound(groups, np.ones(rows, bool), true != predicted, delta)
        lows = [_lows_by_groups(groups, true == at, predicted == at, level) for at in range(len(classes))]
    rankings, by_class = scorer.rankings(outcomes), []
    for place, label in enumerate(classes):
        rates = [right / total if total else None for right, total in shares[place]]
        auc = _auc(rankings[:, place], counts[:, place], counts.sum(axis=1) - counts[:, place])
        by_class.append(ClassRates(label, shares[place][0][1], auc, *rates, *lows[place]))
    aucs, commonest = [each.auc for each in by_class if each.auc is not None], max(by_class, key=lambda each: each.rows)
    return Confusion(
        **vars(result),
        errors=errors,
        error_rate=errors / rows,
        classes=classes,
        confusion=(matrix if matrix[-1].any() else matrix[:-1]).tolist(),
        by_class=by_class,
        auc=float(np.mean(aucs)) if aucs else None,
        baseline_class=commonest.label,
        baseline_error=1 - commonest.rows / rows,
    )


def _class_shares(matrix: np.ndarray, place: int) -> list[tuple[int, int]]:
    """The rows that are right and all rows, for a class's sensitivity, specificity and precision."""
    found, own, claimed = int(matrix[place, place]), int(matrix[place].sum()), int(matrix[:, place].sum())
    others = int(matrix.sum()) - own
    return [(found, own), (others - (claimed - found), others), (found, claimed)]


def _lows_by_groups(groups: Groups, is_true: np.ndarray, is_predicted: np.ndarray, delta: float) -> list[float]:
    selections = (is_true, ~is_true, is_predicted)
    return [1 - _group_bound(groups, selected, is_true != is_predicted, delta) for selected in selections]


def _auc(ranking: np.ndarray, own: np.ndarray, others: np.ndarray) -> float | None:
    """The chance that a row of the class ranks above another row, where a tie counts half."""
    levels = np.unique(ranking, return_inverse=True)[1]
    own, others = np.bincount(levels, own), np.bincount(levels, others)
    pairs = own.sum() * others.sum()
    return float(own @ (others.cumsum() - others / 2) / pairs) if pairs else None


def _true_places(block: Block, classes: tuple[Label, ...]) -> np.ndarray:
    """Positions in `classes`, or their number for a label that is not among them."""
    found, inverse = block.distinct_labels()
    # A file may hold as numbers the classes that training saw as text, or the other way round.
    index: dict[Any, int] = {key: place for place, label in enumerate(classes) for key in (str(label), label)}
    places = [index.get(label, index.get(str(label), len(classes))) for label in found.tolist()]
    return np.asarray(np.array(places, dtype=np.intp)[inverse])


def _true_and_predicted(block: Block, scorer: RowScorer, classes: tuple[Label, ...]) -> np.ndarray:
    return np.array([_true_places(block, classes), scorer.class_places(scorer.outcomes(block.features))], np.int32)


def _count(block: Block, scorer: RowScorer, classes: tuple[Label, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes that occur, and their rows by true class, with unknown labels last."""
    outcomes, inverse = np.unique(scorer.outcomes(block.features), return_inverse=True)
    width = len(classes) + 1
    counts = np.bincount(inverse * width + _true_places(block, classes), minlength=len(outcomes) * width)
    return outcomes, counts.reshape(-1, width)


def _merged(outcomes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each outcome once, with the sum of its counts."""
    distinct, inverse = np.unique(outcomes, return_inverse=True)
    totals = np.zeros((len(distinct), counts.shape[1]), np.int64)
    np.add.at(totals, inverse, counts)
    return distinct, totals


def _squared_error(model: Any, dataset: Dataset, delta: float) -> SquaredError:
    rows, worst = dataset.rows, (model.y_range[1] - model.y_range[0]) ** 2
    squares = partial(_squares, scorer=view_of(model).scorer(model), y_range=model.y_range)
    measures, groups, result = _survey(model, dataset, delta, partial(_totals, squares=squares))
    mean, clipped = (np.sum(measures, axis=0) / rows).tolist()
    if result.withheld or not worst:
        result.bound = None if result.withheld else 0.0
    elif groups is None:
        result.bound = worst * kl_bound(clipped / worst, -math.log(delta) / rows)
    else:
        losses = np.concatenate([each[1] for each in dataset.stream(squares)]) / worst
        result.bound = worst * _group_bound(groups, np.ones(rows, bool), losses, delta)
    return SquaredError(
        **vars(result), mean_squared_error=mean, clipped_mean_squared_error=clipped, y_range=model.y_range
    )


def _squares(block: Block, scorer: RowScorer, y_range: tuple[float, float]) -> np.ndarray:
    """Each row's squared error, against its target and against its clipped target."""
    targets = block.label_values().astype(float)
    return np.asarray(np.square(np.array([targets, targets.clip(*y_range)]) - scorer.outcomes(block.features)))


def _totals(block: Block, squares: Callable[[Block], np.ndarray]) -> np.ndarray:
    return np.asarray(squares(block).sum(axis=1))
