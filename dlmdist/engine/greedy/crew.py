"""The coordinator's handle on the shards: it starts them, builds their codes, and asks them for the best rules."""

import time
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from dlmdist.certificate.border_code import BALL, HALFSPACE
from dlmdist.engine.greedy.group import Group
from dlmdist.engine.greedy.layout import NARROW_COLUMNS, Layout
from dlmdist.engine.greedy.shard import Answer, Commons, Question, Shard, mirror
from dlmdist.engine.greedy.sources import Centres, Pairs, pair_anchors
from dlmdist.engine.greedy.space import Order
from dlmdist.engine.greedy.storing import open_codes, open_lines, written
from dlmdist.engine.runner import Held, Progress, Result, Runner
from dlmdist.engine.workdir import Workdir
from dlmdist.scores.greedy.lanes import TIE
from dlmdist.scores.metric import Metric

_SCORES_PER_STEP = 1 << 28
_PRODUCTS_PER_TASK = 5
_RECOUNT_SECONDS = 5.0


class Crew:
    def __init__(
        self,
        runner: Runner,
        order: Order,
        metric: Metric,
        source: Held,
        lay_out: Callable[[], Layout],
        workdir: Workdir | None,
        key: str,
        progress: Progress,
    ) -> None:
        """`source` is the sample or a matrix's `Lines`, and `key` names it with the metric."""
        self.runner, self.workdir, self.progress = runner, workdir, progress
        self._data, self._lay_out, self._key = (order, metric, source), lay_out, key
        self._start(lay_out())

    def _start(self, layout: Layout) -> None:
        self.layout, self._turn = layout, 0
        self._threads, self._counted = self.runner.threads, time.monotonic()
        self.code_store = pair_store = None
        if self.workdir is not None and (centres := layout.family(BALL)):
            self.code_store = open_codes(self.workdir, self._key, centres, layout.book)
        if self.workdir is not None and (pairs := layout.family(HALFSPACE)):
            anchors = pair_anchors(self._data[0], layout.book, pairs.table_lines)
            pair_store = open_lines(self.workdir, self._key, anchors, layout.book.sample)
        self.commons = self.runner.replicate(_commons, *self._data, layout, self.code_store, pair_store)
        self._mirror()
        scores = sum(family.sources for family in layout.families) * layout.book.sample
        panels = max((family.panels for family in layout.families), default=1)
        steps = min(scores // (_SCORES_PER_STEP * layout.shards), -(-panels // layout.shards), 50)
        for step in range(steps):
            self.progress("scoring candidates", step, steps)
            self._on_shards(Shard.build, (step + 1) / steps)

    def _on_shards(self, method: Callable[..., Result], argument: Any) -> list[Result]:
        jobs = [(self.commons, number, self._turn, method, argument) for number in range(self.layout.shards)]
        self._turn += 1
        return self.runner.map(_on_shard, jobs)

    def _mirror(self) -> None:
        """Where products are dear and their codes have a place that all tasks can reach, computes each just once."""
        runner, book, family = self.runner, self.layout.book, self.layout.family(BALL)
        if family is None or family.table_lines or book.pool < book.sample or book.columns <= NARROW_COLUMNS:
            return
        to_store = self.code_store is not None and family.height == family.side
        to_memory = self.code_store is None and runner.client is None and family.resident
        if not (to_store or to_memory) or not runner.call(_has_products, self.commons):
            return
        pairs = [(first, second) for first in range(family.panels) for second in range(first + 1)]
        targets: dict[int, np.ndarray] | None = None
        if self.code_store is not None and self.workdir is not None:
            there = written(self.code_store, self.workdir)
            pairs = [pair for pair in pairs if not {pair, pair[::-1]} <= there]
        else:
            targets = {}
            shards = [self.commons.shard(number, 0) for number in range(self.layout.shards)]
            for group in (group for shard in shards for group in shard.groups(self.commons)):
                if isinstance(group, Group) and group.family.kind == BALL:
                    targets |= {panel: group.codes[group.tiles(panel)] for panel in group.panels}
                    group.filled = True
        jobs = []
        for first, row in groupby(pairs, key=itemgetter(0)):
            seconds = [second for _, second in row]
            pieces = (seconds[at : at + _PRODUCTS_PER_TASK] for at in range(0, len(seconds), _PRODUCTS_PER_TASK))
            jobs += [(self.commons, first, piece, targets) for piece in pieces]
        batch = 16 * runner.threads
        for start in range(0, len(jobs), batch):
            self.progress("computing distances", start, len(jobs))
            runner.map(mirror, jobs[start : start + batch])

    def follow_workers(self) -> None:
        """Lays the work out again if the workers have doubled, as when a batch queue starts them late, or halved."""
        if self.runner.client and time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._counted, threads = time.monotonic(), self.runner.threads
            if not self._threads / 2 < threads < 2 * self._threads and (layout := self._lay_out()) != self.layout:
                self._start(layout)

    def ask(self, question: Question) -> Answer:
        answers = self._on_shards(Shard.answer, question)
        if len(answers) == 1:
            return answers[0]
        best, rules, fires = (np.stack(parts) for parts in zip(*answers, strict=True))
        winners = np.lexsort((rules[:, :, TIE], -best), axis=0)[0], np.arange(len(question.slots))
        return Answer(best[winners], rules[winners], fires[winners])


def _commons(runner: Runner, *parts: Any) -> Commons:
    commons = Commons(*parts)
    for sources in commons.sources.values():
        stored = isinstance(sources, Pairs) and sources.stored is not None
        if isinstance(sources, Centres | Pairs) and sources.family.table_lines and not stored:
            commons.space.table(sources.rows, runner)  # now, while all of the worker's threads are free
    return commons


def _on_shard(commons: Commons, number: int, turn: int, method: Callable[..., Result], argument: Any) -> Result:
    return method(commons.shard(number, turn), commons, argument)


def _has_products(commons: Commons) -> bool:
    return commons.space.products is not None
