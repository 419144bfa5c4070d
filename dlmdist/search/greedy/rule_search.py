"""The coordinator's side of the search for each round's most useful rules: one task for each partition of scores."""

import tempfile
from contextlib import ExitStack
from functools import reduce
from operator import or_

import numpy as np

from dlmdist.engine.resources import resources
from dlmdist.engine.score_matrix import ScoreMatrix
from dlmdist.engine.shards import Shards
from dlmdist.engine.workdir import Workdir, fingerprint
from dlmdist.scores.histogram import TILE
from dlmdist.scores.metric import Metric
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.kernels.rounds import TIE
from dlmdist.search.greedy.layout import CENTRES, WorkLayout, lay_out
from dlmdist.search.greedy.precomputed import store_matrix
from dlmdist.search.greedy.worker.partition import BestRules, GreedyWorker, Partition, RuleRequest
from dlmdist.search.greedy.worker.rows import SearchOrder
from dlmdist.search.greedy.worker.symmetry import code_both_ways, has_products
from dlmdist.search.problem import Problem

_CODES_FORMAT = 2
"""It goes up whenever a distance could get another code."""
_MOST_STEPS = 50
"""The most reports of progress while the codes are computed."""


class RuleSearch:
    layout: WorkLayout
    _partitions: Shards

    def __init__(
        self, problem: Problem, order: SearchOrder, metric: Metric, runs: int, key: str, cleanup: ExitStack
    ) -> None:
        """Have the workers compute their codes. `key` is a hash of the rows and the metric."""
        self.problem, self.runner, self._runs, self._key = problem, problem.runner, runs, key
        have = resources(self.runner)
        layout = lay_out(problem.options, problem.book, runs, have)
        if layout.matrix_on_disk:
            folder = problem.workdir or Workdir(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dlmdist-")))
            self._data = order, metric, store_matrix(problem, order, folder, key, have.memory)
        else:
            self._data = order, metric, problem.sample
        self._start(layout)

    def next_runs(self, growing: np.ndarray) -> np.ndarray:
        """Return the runs of the next round. Run r uses slot r mod `slots`, once the earlier runs have left it."""
        if self._partitions.need_dealing():
            del self._partitions  # so that the workers need no room for two sets
            options, book, on_disk = self.problem.options, self.problem.book, self.layout.matrix_on_disk
            self._start(lay_out(options, book, self._runs, resources(self.runner), on_disk))
        runs = np.flatnonzero(growing)
        return runs[np.unique(runs % self.layout.slots, return_index=True)[1]]

    def most_useful_rules(self, request: RuleRequest) -> BestRules:
        """Return the best of the partitions' best rules, for each run."""
        answers = self._partitions.ask(Partition.best_rules, request)
        if len(answers) == 1:
            return answers[0]
        usefulness, rules, fires = (np.stack(parts) for parts in zip(*answers, strict=True))
        winners = np.lexsort((rules[:, :, TIE], -usefulness), axis=0)[0], np.arange(len(request.runs))
        return BestRules(usefulness[winners], rules[winners], fires[winners])

    def _start(self, layout: WorkLayout) -> None:
        self.layout, book, matrices = layout, layout.book, {}
        for anchors, each in layout.types.items():
            workdir = self.problem.workdir if anchors == CENTRES else None  # the others are quick to code again
            key = fingerprint(_CODES_FORMAT, self._key, book.pool, each.bins)
            shape, chunks = (each.padded // TILE, book.sample, TILE), (each.panel_scores // TILE, each.block_rows, TILE)
            matrices[anchors] = ScoreMatrix.open(workdir, key, shape, chunks)
        self._worker = self.runner.replicate(GreedyWorker, *self._data, layout, matrices)
        self._partitions = Shards(self.runner, Partition, [(self._worker, at) for at in range(layout.partitions)])
        if CENTRES in matrices:
            self._code_by_symmetry(matrices[CENTRES].stored)
        codes = sum(each.scores for each in layout.types.values()) * book.sample
        panels = max((each.panels for each in layout.types.values()), default=1)
        steps = min(codes // (tuning.CODES_PER_STEP * layout.partitions), -(-panels // layout.partitions), _MOST_STEPS)
        for step in range(steps):
            self.problem.progress("scoring candidates", step, steps)
            self._partitions.ask(Partition.prepare, (step + 1) / steps)

    def _code_by_symmetry(self, stored: bool) -> None:
        """Where every row is a centre and products are dear, compute each distance once, for both of its rows.

        The two codes belong to different partitions, so they need a place that all tasks can reach: the work folder,
        or the memory of this process.
        """
        runner, book, centres = self.runner, self.layout.book, self.layout.types[CENTRES]
        if centres.table_height or book.pool < book.sample or book.columns <= tuning.NARROW_COLUMNS:
            return
        square = centres.block_rows == centres.panel_scores
        reachable = square if stored else runner.client is None and centres.keeps_codes
        if not reachable or not runner.call(has_products, self._worker):
            return
        targets = None if stored else reduce(or_, self._partitions.ask(Partition.hand_out_codes))
        # By diagonals, so that tasks which run together seldom place the same bins or write to the same page.
        panels = centres.panels
        jobs = [(self._worker, panel, panel - gap, targets) for gap in range(panels) for panel in range(gap, panels)]
        batch = tuning.PRODUCTS_PER_STEP * runner.threads
        for start in range(0, len(jobs), batch):
            self.problem.progress("computing distances", start, len(jobs))
            runner.map(code_both_ways, jobs[start : start + batch])
