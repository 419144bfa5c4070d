"""The coordinator's handle on the shards: it starts them, builds their codes, and asks them for the best rules."""

import time
from collections.abc import Callable
from uuid import uuid4

import numpy as np

from dlmdist.bounds.code import BALL, HALFSPACE
from dlmdist.engine.greedy.group import Group
from dlmdist.engine.greedy.layout import NARROW_COLUMNS, Layout
from dlmdist.engine.greedy.shard import Answer, Commons, Question, Shard, mirror
from dlmdist.engine.greedy.sources import pair_anchors
from dlmdist.engine.greedy.space import Order
from dlmdist.engine.greedy.storing import CodeStore, open_lines
from dlmdist.engine.runner import Held, Progress, Runner
from dlmdist.engine.workdir import Workdir
from dlmdist.scoring.greedy.lanes import TIE
from dlmdist.scoring.metric import Metric

_PAIRS_PER_STEP = 1 << 28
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
        """`source` is the sample or a matrix's `Lines`, `key` names it with the metric, and `lay_out` fits the workers."""
        self.runner, self.workdir, self.progress, self._lay_out = runner, workdir, progress, lay_out
        self.layout = layout = lay_out()
        self.code_store = pair_store = None
        if workdir is not None and layout.stores_codes:
            if centres := layout.family(BALL):
                self.code_store = CodeStore.open(workdir, key, centres, layout.book)
            if pairs := layout.family(HALFSPACE):
                anchors = pair_anchors(order, layout.book, pairs.table_lines)
                pair_store = open_lines(workdir, key, anchors, layout.book.sample)
        self.commons = runner.hold(Commons, order, metric, source, layout, self.code_store, pair_store)
        self._start()

    def _start(self) -> None:
        runner, layout = self.runner, self.layout
        self._threads, self._counted = runner.threads, time.monotonic()
        if client := runner.client:
            # One shard to a thread. Left alone, Dask would put several such quick tasks on one worker.
            threads = sorted((turn, address) for address, count in client.nthreads().items() for turn in range(count))
            homes = [{"workers": [address], "allow_other_workers": True} for _, address in threads] or [{}]
            self.shards = [
                client.submit(Shard, layout, number, key=f"shard-{uuid4().hex}", **homes[number % len(homes)])
                for number in range(layout.shards)
            ]
        else:
            self.shards = [Shard(layout, number) for number in range(layout.shards)]
        self._mirror()
        pairs = sum(family.sources for family in layout.families) * layout.book.sample
        panels = max((family.panels for family in layout.families), default=1)
        steps = min(pairs // (_PAIRS_PER_STEP * layout.shards), -(-panels // layout.shards), 50)
        for step in range(steps):
            self.progress("scoring candidates", step, steps)
            runner.map(Shard.build, [(shard, self.commons, (step + 1) / steps) for shard in self.shards])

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
        targets = None
        if self.code_store is not None and self.workdir is not None:
            written = self.code_store.written(self.workdir)
            pairs = [pair for pair in pairs if not {pair, pair[::-1]} <= written]
        else:
            targets = {}
            for group in (group for shard in self.shards for group in shard.groups(self.commons)):
                if isinstance(group, Group) and group.family.kind == BALL:
                    targets |= {panel: group.codes[group.tiles(panel)] for panel in group.panels}
                    group.filled = True
        batch = 32 * runner.threads
        for start in range(0, len(pairs), batch):
            self.progress("computing distances", start, len(pairs))
            runner.map(mirror, [(self.commons, *pair, targets) for pair in pairs[start : start + batch]])

    def welcome(self) -> None:
        """Shares the work out again if the workers have doubled, as they do when a batch queue starts them late."""
        if self.runner.client and time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._counted = time.monotonic()
            if self.runner.threads >= 2 * self._threads and (layout := self._lay_out()).shards > self.layout.shards:
                self.layout = layout
                self._start()

    def ask(self, question: Question) -> Answer:
        answers = self.runner.map(Shard.answer, [(shard, self.commons, question) for shard in self.shards])
        if len(answers) == 1:
            return answers[0]
        best, rules, fires = (np.stack(parts) for parts in zip(*answers, strict=True))
        winners = np.lexsort((rules[:, :, TIE], -best), axis=0)[0], np.arange(len(question.slots))
        return Answer(best[winners], rules[winners], fires[winners])


def _has_products(commons: Commons) -> bool:
    return commons.space.products is not None
