"""What one worker holds, and the tasks that it runs on a partition of the scores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dlmdist.engine.runner import Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.scores.metric import Metric
from dlmdist.search.greedy.kernels.prefixes import pack, unpack
from dlmdist.search.greedy.kernels.rounds import NO_RULE, OWNER, RULE_FIELDS, TIE, Round
from dlmdist.search.greedy.layout import CENTRES, COLUMNS, PAIRS, WorkLayout
from dlmdist.search.greedy.worker.candidates import BinnedSearch, CategorySearch
from dlmdist.search.greedy.worker.rows import SearchOrder, SearchRows, StoredDistances
from dlmdist.search.greedy.worker.scores import CentreScores, ColumnScores, ManyCentreScores, PairScores, ScoreSet

Partition = list[BinnedSearch | CategorySearch]


class RuleRequest(NamedTuple):
    """The runs of a round, as in `Round`, but with sets of rows packed into bits."""

    slots: np.ndarray
    uncovered: np.ndarray
    protected: np.ndarray
    weights: np.ndarray
    bound_weights: np.ndarray


class BestRules(NamedTuple):
    """Each run's most useful rule, as in `Round`, and the set of rows on which it fires."""

    usefulness: np.ndarray
    rules: np.ndarray
    fires: np.ndarray


class GreedyWorker:
    """The rows and the scores, and the partitions that this worker was lately asked about."""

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
        self._partitions: dict[int, tuple[Partition, int]] = {}
        self._lock = threading.Lock()
        self.scratch = threading.local()
        """Arrays that a thread reuses from task to task, since fresh memory costs more to map than to fill."""

    def __reduce__(self) -> tuple[Any, ...]:
        return GreedyWorker, self._arguments

    def prepare(self, number: int, call: int, share: float) -> None:
        """Compute this share of a partition's codes. `call` counts the coordinator's calls."""
        with self._partition(number, call) as searches:
            for search in searches:
                if isinstance(search, BinnedSearch):
                    search.prepare(share)

    def best_rules(self, number: int, call: int, request: RuleRequest) -> BestRules:
        """Find each run's most useful rule in a partition."""
        order, runs = self.rows.order, len(request.slots)
        round_ = Round(
            slots=request.slots.copy(),  # what came over the network may be read-only
            uncovered=unpack(request.uncovered, len(order.labels)),
            protected=unpack(request.protected, len(order.labels)),
            weights=request.weights.copy(),
            bound_weights=request.bound_weights.copy(),
            constrained=self.layout.book.constrained,
            labels=order.labels,
            ranks=order.ranks,
            usefulness=np.zeros(runs),
            rules=np.full((runs, len(RULE_FIELDS)), -1),
        )
        round_.rules[:, TIE], fires = NO_RULE, np.zeros_like(request.uncovered)
        with self._partition(number, call) as searches:
            for search in searches:
                search.improve(round_)
            for search in searches:
                if (won := round_.rules[:, OWNER] == search.candidates.owner).any():
                    fires[won] = pack(search.fires(round_.rules[won]))
        return BestRules(round_.usefulness, round_.rules, fires)

    def has_products(self) -> bool:
        return self.rows.products is not None

    def hand_out_codes(self) -> dict[int, np.ndarray]:
        """Return the memory for the codes of each panel of centres, which the caller must then fill."""
        targets: dict[int, np.ndarray] = {}
        for number in range(self.layout.partitions):
            with self._partition(number, 0) as searches:
                for search in searches:
                    if isinstance(search, BinnedSearch) and search.layout.anchors == CENTRES:
                        targets |= {panel: search.histograms.codes[search.tiles(panel)] for panel in search.panels}
                        search.has_codes = True
        return targets

    @contextmanager
    def _partition(self, number: int, call: int) -> Iterator[Partition]:
        """Lend a partition to one task. It is not taken back if the task fails, since it may be half updated."""
        with self._lock:
            if (kept := self._partitions.pop(number, None)) is None:  # the work was dealt anew, so others may have left
                self._partitions = {other: each for other, each in self._partitions.items() if each[1] >= call}
        searches = self._make_partition(number) if kept is None else kept[0]
        yield searches
        with self._lock:
            self._partitions[number] = searches, call

    def _make_partition(self, number: int) -> Partition:
        """The panels of all types, and then the categorical columns, are dealt to the partitions in turn."""
        layout, first = self.layout, number
        searches: Partition = []
        for anchors, scores in self.scores.items():
            count = -(-scores.count // scores.layout.panel_scores)
            if panels := range(first, count, layout.partitions):
                searches.append(BinnedSearch(scores, panels, self.matrices[anchors], layout.slots, len(searches)))
            first = (first - count) % layout.partitions
        if columns := layout.categorical[first :: layout.partitions]:
            searches.append(CategorySearch(self.rows, np.array(columns), layout, len(searches)))
        return searches


def start_worker(runner: Runner, *arguments: Any) -> GreedyWorker:
    worker = GreedyWorker(*arguments)
    for scores in worker.scores.values():
        if isinstance(scores, CentreScores | PairScores) and scores.layout.table_height:
            worker.rows.distance_table(scores.anchors, runner)  # now, while all of the worker's threads are free
    return worker
