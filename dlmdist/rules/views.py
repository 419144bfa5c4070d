"""A decision list as tables: what each rule, and then the default, outputs and has seen."""

import numpy as np

from dlmdist.rules.decision_list import DecisionList

_JUST_ABOVE = 1 + 1e-6  # still above after a cast to float32


def outputs(model: DecisionList) -> np.ndarray:
    """Positions in `model.classes`."""
    labels = [*(rule.output for rule in model.rules), model.default]
    return np.array([model.classes.index(label) for label in labels])


def class_counts(model: DecisionList) -> np.ndarray:
    return np.array([*(rule.counts for rule in model.rules), model.default_counts])


def probabilities(model: DecisionList) -> np.ndarray:
    """Each rule's class frequencies on the rows that were not held out, times the class weights if there were any.

    Smoothing moves all frequencies alike, so it keeps their order. In the rare case that a rule's output is then not
    its likeliest class, as after a tie or under a penalty, it is raised just above the others.
    """
    counts = np.array(model.training.search_counts or class_counts(model), np.float64)
    classes, rows = len(model.classes), counts.sum(axis=1, keepdims=True)
    floor = 1 / (counts.sum() + classes)
    weights = (
        np.divide(counts, rows, out=np.full_like(counts, 1 / classes), where=rows > 0) * (1 - classes * floor) + floor
    )
    weights *= model.training.class_weights or 1.0
    is_output = outputs(model)[:, None] == np.arange(classes)
    best_other = np.where(is_output, 0, weights).max(axis=1)
    weights[is_output] = np.maximum(weights[is_output], best_other * _JUST_ABOVE)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def linear_threshold(model: DecisionList) -> tuple[list[int], int]:
    """A weight for each rule, and a bias. Each weight outweighs all that follow it."""
    if len(model.classes) != 2:
        raise ValueError(f"a linear threshold function has two classes, and this list has {len(model.classes)}")
    signs = [1 if output else -1 for output in outputs(model)]
    *weights, bias = (sign << (len(model.rules) - position) for position, sign in enumerate(signs))
    return weights, bias
