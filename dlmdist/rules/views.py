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
    """The class counts plus one, with the output raised where needed so that it is the likeliest class."""
    weights = class_counts(model) + 1.0
    is_output = outputs(model)[:, None] == np.arange(len(model.classes))
    best_other = np.where(is_output, 0, weights).max(axis=1)
    weights[is_output] = np.maximum(weights[is_output], best_other * _JUST_ABOVE)
    return weights / weights.sum(axis=1, keepdims=True)


def linear_threshold(model: DecisionList) -> tuple[list[int], int]:
    """A weight for each rule, and a bias. Each weight outweighs all that follow it."""
    if len(model.classes) != 2:
        raise ValueError(f"a linear threshold function has two classes, and this list has {len(model.classes)}")
    signs = [1 if output else -1 for output in outputs(model)]
    *weights, bias = (sign << (len(model.rules) - position) for position, sign in enumerate(signs))
    return weights, bias
