"""What is settled before learning: targets, and the encoding and range, which come from rows that are not counted."""

from typing import Any

import numpy as np

from dlmdist.data.blocks import Block
from dlmdist.data.schema import Schema
from dlmdist.online.features import WIDE, Encoder, dense, slices
from dlmdist.online.model import Array, Encoding, Kernel
from dlmdist.online.settings import Settings, checked_range

MAX_CATEGORIES = 64


def targets_of(block: Block, classes: np.ndarray | None) -> np.ndarray:
    """Each row's position in `classes`, or without classes its target as a float."""
    if classes is not None:
        labels = np.asarray(block.labels)
        if block.label_names is None and len(classes) == 2 and labels.dtype == classes.dtype:  # spares a sort
            indexes = 2 * (labels == classes[1]).view(np.int8) + (labels == classes[0]).view(np.int8) - 1
        else:
            indexes = block.class_indexes(classes)
        if len(indexes) and indexes.min() < 0:
            stranger = block.label_values()[[indexes.argmin()]].tolist()[0]
            raise ValueError(f"the label {stranger!r} is not one of the classes {classes.tolist()}")
        return indexes
    labels = block.label_values()
    try:
        targets = labels.astype(np.float64)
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


def head_size(rows: int) -> int:
    """How many rows to set aside: a fifth, but no more than 1,000, or than 1% of a large table up to 10,000."""
    if rows < 2:
        raise ValueError("the table has no rows" if rows == 0 else "the table has 1 sample, and at least 2 are needed")
    return min(-(-rows // 5), max(1000, min(rows // 100, 10_000)))


def needs_head(schema: Schema, settings: Settings) -> bool:
    no_range = settings.learner == "ridge" and settings.y_range is None
    return settings.scale == "auto" or bool(schema.categorical) or no_range


def range_of(targets: np.ndarray) -> tuple[float, float] | None:
    low, high = float(targets.min()), float(targets.max())
    slack = 0.0 if low < high else abs(low) or 1.0
    return checked_range((low - slack, high + slack))


def encoder_for(head: Block, schema: Schema, settings: Settings) -> Encoder:
    kernel = None
    if settings.kernel:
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
        commonest = codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]]
        categories += [(column, None if np.isnan(code) else head.categories[code]) for code in commonest.tolist()]
    return Encoding(Array.of(centres), Array.of(scales), tuple(categories), intercept)


def _centres_and_spreads(features: Any) -> tuple[np.ndarray, np.ndarray]:
    rows, width = features.shape
    centres, spreads = np.zeros(width), np.zeros(width)
    if width > WIDE and (features != 0).sum() < rows * width / 4:
        from scipy.sparse import csr_array

        stored = csr_array(features)
        np.fmax.at(spreads, stored.indices, np.abs(stored.data))
        return centres, spreads
    for columns in slices(width, 256):
        values = dense(features[:, columns]).astype(np.float64)
        present = ~np.isnan(values)
        counts = np.maximum(present.sum(axis=0), 1)
        size = np.fmax.reduce(np.abs(values), initial=0.0)
        values /= np.where(size > 0, size, 1.0)  # so that no square overflows
        mean = np.nansum(values, axis=0) / counts
        deviation = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / counts)
        extent = np.fmax.reduce(values) - np.fmin.reduce(values)
        # The deviation alone would blow up a column that is nearly always the same.
        centres[columns] = size * mean
        spreads[columns] = size * np.where(extent > 0, np.maximum(deviation, extent / 4), 1.0)
    return centres, spreads
