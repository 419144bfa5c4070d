"""Predictions and explanations for any model, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlmdist.data.blocks import Block, Table
from dlmdist.data.classes import class_array
from dlmdist.engine.applying import each_block
from dlmdist.report.rule_words import RuleWords
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.views import outputs


@dataclass(frozen=True)
class Column:
    values: np.ndarray
    picks: np.ndarray | None = None
    """For each row, its position in `values`. Text that many rows share is then held, and prepared, once."""

    def expanded(self) -> Any:
        """For a pandas frame, which infers a type for text before it is repeated."""
        import pandas as pd

        values = pd.Series(self.values).array
        return values if self.picks is None else values.take(self.picks)


def predictions(model: Any, table: Table, *, explain: bool = False) -> Iterator[dict[str, Column]]:
    """For each block: its row names if it has any, `prediction`, and with `explain` the reasons."""
    blocks = _of_list(model, table, explain) if isinstance(model, DecisionList) else _of_online(model, table, explain)
    for ids, columns in blocks:
        name = "id" if model.schema.id in (None, *columns) else model.schema.id
        yield columns if ids is None else {name: Column(ids), **columns}


def _of_list(model: DecisionList, table: Table, explain: bool) -> Iterator[tuple[Any, dict[str, Column]]]:
    decider, words = Decider(model), RuleWords(model)
    labels = class_array(model)[outputs(model)]
    tests = np.array([*map(words.test, model.rules), "default"], dtype=object)
    anchors = np.array([*("; ".join(map(words.row_name, rule.anchors)) for rule in model.rules), ""], dtype=object)
    for ids, decided, margins in each_block(table, _decide, decider, explain):
        columns = {"prediction": Column(labels, decided)}
        if margins is not None:
            columns |= {
                "rule": Column(np.arange(len(tests)), decided),
                "test": Column(tests, decided),
                "anchors": Column(anchors, decided),
            }
            columns["margin"] = Column(margins)
        yield ids, columns


def _of_online(model: Any, table: Table, explain: bool) -> Iterator[tuple[Any, dict[str, Column]]]:
    if explain:
        raise ValueError("only a decision list can explain its predictions; an on-line model has no rules")
    for ids, predicted in each_block(table, _predict_online, model):
        sides = (predicted == model.classes[1]).astype(np.intp) if model.classes else None
        yield ids, {"prediction": Column(predicted if sides is None else class_array(model), sides)}


def _decide(block: Block, decider: Decider, explain: bool) -> tuple[Any, np.ndarray, np.ndarray | None]:
    decided = decider.apply(block.features)
    return block.ids, decided, decider.margins(block.features, decided) if explain else None


def _predict_online(block: Block, model: Any) -> tuple[Any, np.ndarray]:
    from dlmdist.online.model import predict

    return block.ids, predict(model, block.features)
