"""The greedy search's shard of the score matrix: some of the scores, on all rows."""

from typing import NamedTuple

import numpy as np

from dlmdist.search.greedy.kernels.prefixes import pack, unpack
from dlmdist.search.greedy.kernels.rounds import NO_RULE, OWNER, RULE_FIELDS, TIE, Round
from dlmdist.search.greedy.layout import CENTRES
from dlmdist.search.greedy.worker.candidates import BinnedSearch, CategorySearch
from dlmdist.search.greedy.worker.state import GreedyWorker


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


class Partition:
    def __init__(self, worker: GreedyWorker, number: int) -> None:
        """The panels of all types, and then the categorical columns, are dealt to the partitions in turn."""
        self._order, self._constrained = worker.rows.order, worker.layout.book.constrained
        layout, first, binned = worker.layout, number, list[BinnedSearch]()
        for anchors, scores in worker.scores.items():
            count = -(-scores.count // scores.layout.panel_scores)
            if panels := range(first, count, layout.partitions):
                binned.append(BinnedSearch(scores, panels, worker.matrices[anchors], layout.slots, len(binned)))
            first = (first - count) % layout.partitions
        self._binned, self._searches = binned, list[BinnedSearch | CategorySearch](binned)
        if columns := layout.categorical[first :: layout.partitions]:
            self._searches.append(CategorySearch(worker.rows, np.array(columns), layout, len(binned)))

    def prepare(self, share: float) -> None:
        """Compute this share of the codes."""
        for search in self._binned:
            search.prepare(share)

    def best_rules(self, request: RuleRequest) -> BestRules:
        """Find each run's most useful rule among these scores."""
        order, runs = self._order, len(request.slots)
        round_ = Round(
            slots=request.slots.copy(),  # what came over the network may be read-only
            uncovered=unpack(request.uncovered, len(order.labels)),
            protected=unpack(request.protected, len(order.labels)),
            weights=request.weights.copy(),
            bound_weights=request.bound_weights.copy(),
            constrained=self._constrained,
            labels=order.labels,
            ranks=order.ranks,
            usefulness=np.zeros(runs),
            rules=np.full((runs, len(RULE_FIELDS)), -1),
        )
        round_.rules[:, TIE], fires = NO_RULE, np.zeros_like(request.uncovered)
        for search in self._searches:
            search.improve(round_)
        for search in self._searches:
            if (won := round_.rules[:, OWNER] == search.candidates.owner).any():
                fires[won] = pack(search.fires(round_.rules[won]))
        return BestRules(round_.usefulness, round_.rules, fires)

    def hand_out_codes(self) -> dict[int, np.ndarray]:
        """Return the memory for the codes of each panel of centres, which the caller must then fill."""
        targets: dict[int, np.ndarray] = {}
        for search in self._binned:
            if search.layout.anchors == CENTRES:
                targets |= {panel: search.histograms.codes[search.tiles(panel)] for panel in search.panels}
                search.has_codes = True
        return targets
