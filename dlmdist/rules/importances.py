"""How much each column contributes to a list."""

import numpy as np

from dlmdist.rules import views
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.influence import Influence


def feature_importances(model: DecisionList) -> np.ndarray:
    """Each column's share of the fall in Gini impurity, as in a tree. All are zero for a list without rules.

    A rule splits the rows that reach it into those that it decides and the rest. Its tests share that gain equally,
    and the columns of a sum or a distance share a test's part by how much their terms vary.
    """
    importances, influence = np.zeros(model.schema.width), Influence(model)
    gains = _gains(model)
    for rule, gain in zip(model.rules, gains if gains.any() else np.ones(len(gains)), strict=True):
        for test in rule.tests:
            if not (sizes := influence.sizes(test)).any():  # its columns were constant on the rows that were measured
                sizes[list(test.named_columns) or model.used_columns()] = 1
            importances += gain / len(rule.tests) * sizes / (sizes.sum() or 1)
    return importances / (importances.sum() or 1)


def _gains(model: DecisionList) -> np.ndarray:
    decided = views.class_counts(model) * np.array(model.training.class_weights or 1.0)
    reaching = _impurity(decided[::-1].cumsum(axis=0)[::-1])
    return np.asarray(np.maximum(reaching[:-1] - reaching[1:] - _impurity(decided)[:-1], 0))


def _impurity(counts: np.ndarray) -> np.ndarray:
    """For each rule's class counts, its Gini impurity times its rows."""
    rows = counts.sum(axis=1)
    return np.asarray(rows - np.square(counts).sum(axis=1) / np.where(rows > 0, rows, 1))
