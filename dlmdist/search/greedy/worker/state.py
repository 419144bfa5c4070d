"""What all the partitions on one worker share."""

import threading
from typing import Any

from dlmdist.engine.runner import Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.scores.metric import Metric
from dlmdist.search.greedy.layout import CENTRES, COLUMNS, PAIRS, WorkLayout
from dlmdist.search.greedy.worker.rows import SearchOrder, SearchRows, StoredDistances
from dlmdist.search.greedy.worker.scores import CentreScores, ColumnScores, ManyCentreScores, PairScores, ScoreSet


class GreedyWorker:
    """The rows and the scores."""

    def __init__(
        self,
        order: SearchOrder,
        metric: Metric,
        source: Sample | StoredDistances,
        layout: WorkLayout,
        matrices: dict[int, ScoreMatrix],
    ) -> None:
        self._arguments = (order, metric, source, layout, matrices)
        self.rows, self.layout, self.matrices = SearchRows(order, metric, source), layout, matrices
        self.scores: dict[int, ScoreSet] = {}
        for anchors, each in layout.types.items():
            centres = CentreScores if each.table_height else ManyCentreScores
            types: dict[int, Any] = {COLUMNS: ColumnScores, CENTRES: centres, PAIRS: PairScores}
            self.scores[anchors] = types[anchors](self.rows, each, layout.book)
        self.scratch = threading.local()
        """Arrays that a thread reuses from task to task, since fresh memory costs more to map than to fill."""

    def __reduce__(self) -> tuple[Any, ...]:
        return GreedyWorker, self._arguments

    def has_products(self) -> bool:
        return self.rows.products is not None


def start_worker(runner: Runner, *arguments: Any) -> GreedyWorker:
    worker = GreedyWorker(*arguments)
    for scores in worker.scores.values():
        if isinstance(scores, CentreScores | PairScores) and scores.layout.table_height:
            worker.rows.distance_table(scores.anchors, runner)  # now, while all of the worker's threads are free
    return worker
