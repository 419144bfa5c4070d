"""Predictions and explanations for any model, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlmdist.data.blocks import Block, Table
from dlmdist.data.classes import class_array
from dlmdist.engine.applying import each_block
from dlmdist.report.words import view_of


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
    view = view_of(model)
    reasons, scorer = view.explanations(model) if explain else {}, view.scorer(model)
    for ids, outcomes, margins in each_block(table, _score, scorer, explain):
        predicted = Column(class_array(model), scorer.class_places(outcomes)) if model.classes else Column(outcomes)
        columns = {"prediction": predicted} | {name: Column(values, outcomes) for name, values in reasons.items()}
        if margins is not None:
            columns["margin"] = Column(margins)
        name = "id" if model.schema.id in (None, *columns) else model.schema.id
        yield columns if ids is None else {name: Column(ids), **columns}


def _score(block: Block, scorer: Any, explain: bool) -> tuple[Any, np.ndarray, np.ndarray | None]:
    outcomes = scorer.outcomes(block.features)
    return block.ids, outcomes, scorer.margins(block.features, outcomes) if explain else None
