"""What is settled before learning: targets, and the encoding and range, which come from rows that are not counted."""

from typing import Any

import numpy as np

from dlmdist.data.blocks import Block
from dlmdist.data.schema import Schema, category_code
from dlmdist.online.features import WIDE, Encoder, dense
from dlmdist.online.model import MOST_CATEGORIES, Array, Encoding, Kernel
from dlmdist.scores.standardise import centres_and_spreads
from dlmdist.settings.online import OnlineSettings, check_range

FIRST_CATEGORIES = 64  # so many of a column's commonest values in the first rows get a weight


def with_targets(block: Block, classes: np.ndarray | None, weights: np.ndarray | None = None) -> Block:
    """The rows as learners take them. A label is a position in `classes`, or without classes a float."""
    targets = _numbers(block) if classes is None else _class_positions(block, classes)
    return Block(block.features, targets, categories=block.categories, weights=weights)


def _class_positions(block: Block, classes: np.ndarray) -> np.ndarray:
    labels = np.asarray(block.labels)
    if block.label_names is None and len(classes) == 2 and labels.dtype.kind == classes.dtype.kind:  # spares a count
        indexes = 2 * (labels == classes[1]).view(np.int8) + (labels == classes[0]).view(np.int8) - 1
    else:
        indexes = block.class_indexes(classes)
    if len(indexes) and indexes.min() < 0:
        stranger = block.label_values()[[indexes.argmin()]].tolist()[0]
        raise ValueError(f"the label {stranger!r} is not one of the classes {classes.tolist()}")
    return indexes


def _numbers(block: Block) -> np.ndarray:
    try:
        targets = block.label_values().astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"a regression needs numbers as targets: {error}") from None
    if not np.isfinite(targets).all():
        raise ValueError("a target is NaN or infinite")
    return targets


def two_classes(classes: np.ndarray) -> np.ndarray:
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. The Perceptron is a two-class learner, and the labels have "
            f"{len(classes)} classes; a decision list takes any number"
        )
    if len(classes) < 2:
        raise ValueError(f"the Perceptron is a two-class learner, and the labels have {len(classes)} class")
    return classes


def needs_head(schema: Schema, settings: OnlineSettings) -> bool:
    no_range = settings.learner == "ridge" and settings.given_range is None
    return settings.scale == "auto" or bool(schema.categorical) or no_range


def range_of(head: Block) -> tuple[float, float]:
    low, high = float(head.label_values().min()), float(head.label_values().max())
    slack = 0.0 if low < high else abs(low) or 1.0
    check_range(y_range := (low - slack, high + slack))
    return y_range


def encoder_for(head: Block, schema: Schema, settings: OnlineSettings) -> Encoder:
    kernel = None
    if settings.kernel == "rbf" or settings.kernel == "poly":
        kernel = Kernel(settings.kernel, settings.gamma or 1 / schema.width, settings.degree, settings.coef0)
    return Encoder(fit_encoding(head, schema, settings.scale, settings.fit_intercept), kernel)


def fit_encoding(head: Block, schema: Schema, scale: str, intercept: bool) -> Encoding:
    centres, scales = np.zeros(schema.width), np.ones(schema.width)
    if scale == "auto":
        centres, spreads = _centres_and_spreads(head.features)
        spreads[list(schema.categorical)] = 0
        known = spreads > 1e-300
        scales = 1 / np.where(known, spreads, np.median(spreads[known]) if known.any() else 1.0)
    categories: list[tuple[int, str | None]] = []
    for column in schema.categorical:
        centres[column] = scales[column] = 0
        codes, counts = np.unique(dense(head.features[:, [column]]), return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[:FIRST_CATEGORIES]]
        categories += [(column, None if np.isnan(code) else head.categories[code]) for code in commonest.tolist()]
    return Encoding(Array.of(centres), Array.of(scales), tuple(categories), intercept)


def new_categories(block: Block, encoding: Encoding, schema: Schema) -> list[tuple[int, str | None]]:
    """The block's categories that the encoding lacks and has room for, in the order in which they first occur."""
    found = []
    for column in schema.categorical:
        known = [text for own, text in encoding.categories if own == column]
        codes, rows = np.unique(dense(block.features[:, [column]]), return_index=True)
        is_known = np.isin(codes, [category_code(text) for text in known if text is not None])
        is_known |= np.isnan(codes) & (None in known)
        new = sorted(zip(rows[~is_known].tolist(), codes[~is_known].tolist(), strict=True))
        found += [(row, column, code) for row, code in new[: MOST_CATEGORIES - len(known)]]
    return [(column, None if np.isnan(code) else block.categories[code]) for _, column, code in sorted(found)]


def _centres_and_spreads(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Wide rows that are mostly zeros are not centred, so that they stay sparse."""
    rows, width = features.shape
    is_dense = isinstance(features, np.ndarray)
    if width <= WIDE or np.count_nonzero(features if is_dense else features.data) >= rows * width / 4:
        return centres_and_spreads(features)
    centres, sizes = np.zeros((2, width))
    if is_dense:
        return centres, np.fmax(np.fmax.reduce(features, initial=0), -np.fmin.reduce(features, initial=0), dtype=float)
    np.fmax.at(sizes, features.indices, np.abs(features.data))
    return centres, sizes
