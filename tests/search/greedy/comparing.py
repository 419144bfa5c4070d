"""Fits the product and the oracle on one case, and compares them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from search.greedy import oracle

from dlmdist import DecisionListMachine, SetCoveringMachine
from dlmdist.certificate.draw import draw

FORMS = {None: (None,), "auto": (0, 1), "conjunction": (0,), "disjunction": (1,)}
PARAMS = {"rbf": {"gamma": 0.5}, "poly": {"gamma": 0.5, "degree": 2, "coef0": 1.0}}


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    kinds: tuple = ("ball", "hole")
    penalties: tuple = (2.0,)
    metric: str = "euclidean"
    select: str = "none"
    constrained: bool = False
    form: str | None = None
    weights: list | None = None
    categorical: tuple = ()
    max_rules: int = 100

    def table(self):
        if not self.categorical:
            return self.X
        frame = pd.DataFrame(self.X).add_prefix("x")
        for j in self.categorical:
            frame[f"x{j}"] = pd.Categorical([None if np.isnan(value) else f"v{value}" for value in self.X[:, j]])
        return frame

    def by_class(self):
        return [p if isinstance(p, tuple) else (p,) * (self.y.max() + 1) for p in self.penalties]

    def machine(self, **others):
        settings = {
            "kinds": self.kinds,
            "search": "greedy",
            "candidates": "all",
            "scale": "none",
            "penalty": [dict(enumerate(penalty)) for penalty in self.by_class()],
            "metric": self.metric,
            "metric_params": PARAMS.get(self.metric),
            "select": self.select,
            "constrained": self.constrained,
            "class_weight": self.weights and dict(enumerate(self.weights)),
            "max_rules": self.max_rules,
        } | others
        return SetCoveringMachine(form=self.form, **settings) if self.form else DecisionListMachine(**settings)

    def fit(self, **others):
        return self.machine(**others).fit(self.table(), self.y)

    def check(self, model=None):
        model = model or self.fit()
        naive = oracle.Oracle(
            self.X,
            self.y,
            kinds=self.kinds,
            D=oracle.distances(self.X, self.metric, self.categorical),
            categorical=self.categorical,
            constrained=self.constrained,
            weights=self.weights,
            max_rules=self.max_rules,
        )
        folds = np.argsort(draw(len(self.y), len(self.y), 0)) % 5
        rules, default = naive.select(self.select, self.by_class(), FORMS[self.form], folds)
        assert [(r.kind, r.anchors, r.column, r.below, r.output) for r in model.rules_] == [r[:5] for r in rules]
        assert model.default_ == default
        for found, expected in zip(model.rules_, rules, strict=True):
            if found.kind == "threshold" and self.X.dtype == np.float32:  # the cut is the value as it is written
                assert abs(np.float32(found.threshold)) == abs(expected.limit)
            elif found.column not in self.categorical:
                assert abs(found.threshold) == pytest.approx(abs(expected.limit), rel=1e-14, abs=0)
            # The decoder of a constrained list may pair a rule with another named row of the same score.
            assert self.constrained or found.border == expected.border
        assert {row for r in model.rules_ for row in (*r.anchors, r.border)} <= oracle.named_rows(rules)
        assert np.array_equal(model.predict(self.table()) != self.y, naive.wrong(rules, default))
        certificate, counts = model.certificate_, naive.counted(rules, default, weighted=False)
        assert (certificate.rows, certificate.errors) == counts
        assert certificate.nats == pytest.approx(naive.nats(rules, bool(self.form)))
        if self.y.max() == 1 and set(self.kinds) in ({"ball"}, {"ball", "hole"}, {"halfspace"}):
            assert certificate.paper == pytest.approx(naive.theorem1(rules, default, FORMS[self.form], 0.05, False))
        else:
            assert certificate.paper is None
        assert any(t.size == len(rules) and t.bound == pytest.approx(certificate.risk) for t in model.history_)
        return model


def blobs(rows, columns, classes=2, seed=0, noise=0.1):
    """Clusters with some flipped labels, so that lists are long and alternate."""
    random = np.random.default_rng(seed)
    cluster = random.integers(3 * classes, size=rows)
    X = random.normal(size=(3 * classes, columns))[cluster] * (4 / columns**0.5) + random.normal(size=(rows, columns))
    y = np.where(random.random(rows) < noise, random.integers(classes, size=rows), cluster % classes)
    y[:classes] = range(classes)
    return X, y
