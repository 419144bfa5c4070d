"""The greedy search's shard of the score matrix: some of the scores, on all rows."""

from typing import Any, NamedTuple

import numpy as np

from dlmdist.engine.runner import Runner
from dlmdist.engine.sample import Sample
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.scores.metric import Metric
from dlmdist.search.greedy.kernels.prefixes import pack, unpack
from dlmdist.search.greedy.kernels.rounds import NO_RULE, RULE_FIELDS, TIE, Round
from dlmdist.search.greedy.layout import CENTRES, COLUMNS, PAIRS, WorkLayout
from dlmdist.search.greedy.worker.candidates import BinnedSearch, CategorySearch
from dlmdist.search.greedy.worker.rows import SearchOrder, SearchRows, StoredDistances
from dlmdist.search.greedy.worker.scores import CentreScores, ColumnScores, ManyCentreScores, PairScores


class RuleRequest(NamedTuple):
    """The numbers of the runs in a round, and their state as in `Round`, but with sets of rows packed into bits."""

    runs: np.ndarray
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
    """The rows and the scores, which all the partitions on one worker share."""

    def __init__(
        self,
        runner: Runner,
        order: SearchOrder,
        metric: Metric,
        source: Sample | StoredDistances,
        layout: WorkLayout,
        matrices: dict[int, ScoreMatrix],
    ) -> None:
        self._arguments = (runner, order, metric, source, layout, matrices)
        self.rows, self.layout, self.matrices = SearchRows(runner, order, metric, source), layout, matrices
        self.scores: dict[int, Any] = {}
        for anchors, each in layout.types.items():
            centres = CentreScores if each.table_height else ManyCentreScores
            types: dict[int, Any] = {COLUMNS: ColumnScores, CENTRES: centres, PAIRS: PairScores}
            self.scores[anchors] = types[anchors](self.rows, each, layout.book)

    def __reduce__(self) -> tuple[Any, ...]:
        return GreedyWorker, self._arguments


class Partition:
    def __init__(self, worker: GreedyWorker, number: int) -> None:
        """The panels of all types, and then the categorical columns, are dealt to the partitions in turn."""
        self._order, self._layout = worker.rows.order, worker.layout
        self._binned: dict[int, BinnedSearch] = {}
        layout, first = worker.layout, number
        for anchors, scores in worker.scores.items():
            count = -(-scores.count // scores.layout.panel_scores)
            if panels := range(first, count, layout.partitions):
                self._binned[anchors] = BinnedSearch(scores, panels, worker.matrices[anchors], layout.slots)
            first = (first - count) % layout.partitions
        self._searches = list[BinnedSearch | CategorySearch](self._binned.values())
        if columns := layout.categorical[first :: layout.partitions]:
            self._searches.append(CategorySearch(worker.rows, np.array(columns), layout))

    def prepare(self, share: float) -> None:
        """Compute this share of the codes."""
        for search in self._binned.values():
            search.prepare(share)

    def best_rules(self, request: RuleRequest) -> BestRules:
        """Find each run's most useful rule among these scores."""
        order, runs = self._order, len(request.runs)
        round_ = Round(
            slots=request.runs % self._layout.slots,
            uncovered=unpack(request.uncovered, len(order.labels)),
            protected=unpack(request.protected, len(order.labels)),
            weights=request.weights.copy(),  # what came over the network may be read-only
            bound_weights=request.bound_weights.copy(),
            constrained=self._layout.book.constrained,
            labels=order.labels,
            ranks=order.ranks,
            usefulness=np.zeros(runs),
            rules=np.full((runs, len(RULE_FIELDS)), -1),
        )
        round_.rules[:, TIE], fires = NO_RULE, np.zeros_like(request.uncovered)
        for search in self._searches:
            before = round_.rules[:, TIE].copy()
            search.improve(round_)
            if (won := round_.rules[:, TIE] != before).any():
                fires[won] = pack(search.fires(round_.rules[won]))
        return BestRules(round_.usefulness, round_.rules, fires)

    def hand_out_codes(self) -> dict[int, np.ndarray]:
        """Return the memory for the codes of each panel of centres, which the caller must then fill."""
        if (search := self._binned.get(CENTRES)) is None:
            return {}
        search.has_codes = True
        return {panel: search.histograms.codes[search.tiles(panel)] for panel in search.panels}
