"""Model selection among the pruned prefixes of every run's list: by a bound, or by cross-validation."""

import math
from typing import NamedTuple

import numpy as np

from dlmdist.certificate.border_code import Draft, Scaling, encode, parse
from dlmdist.certificate.tails import binomial_bound, log_choose
from dlmdist.certificate.theorem1 import Theorem1
from dlmdist.rules.decision_list import Trial
from dlmdist.search.greedy.growing_lists import ALL_ROWS, GrowingLists
from dlmdist.search.greedy.kernels.prefixes import (
    COUNTED,
    COUNTED_ERRORS,
    ERRORS,
    NAMED,
    GrownList,
    RowSets,
    pack,
    prefixes,
)
from dlmdist.search.greedy.kernels.rounds import OUTPUT
from dlmdist.search.problem import Problem, Shortlist

_FINALISTS = 6
"""If only a sample steered the search, this many lists go on to be counted on all rows."""
_SPARES = 8
"""Different runs often give the same list, so this many are looked at for each further finalist."""
_HISTORY = 256
"""The history has at most about this many lists, evenly spaced in size."""


class PrunedPrefix(NamedTuple):
    rules: np.ndarray
    """All the rules of its run."""
    kept: np.ndarray
    """Flags for the rules that are in the prefix, and that pruning keeps."""
    default: int
    tally: np.ndarray


class Selection:
    """Prefixes stand in the order that breaks the last ties: by penalty, then form, then length of the prefix."""

    def __init__(self, problem: Problem, lists: GrowingLists, scaling: Scaling) -> None:
        self.problem, self.lists, self.scaling = problem, lists, scaling
        options, book = problem.options, problem.book
        self.weights, self.labels = np.array(options.class_weights), problem.labels.tolist()
        self.prefixes: list[PrunedPrefix] = []
        held_out: list[np.ndarray] = []
        aside = pack(lists.order.places < book.scaling_rows(scaling))
        for run, train, (rules, fires) in zip(lists.runs, lists.train, lists.by_run(), strict=True):
            default = -1 if run.only_output is None else 1 - run.only_output
            grown = GrownList(fires, rules[:, OUTPUT].copy(), lists.named_rows(rules), default)
            row_sets = RowSets(lists.by_class, train, train if run.fold == ALL_ROWS else lists.train[0] & ~train, aside)
            defaults, kept, tallies = prefixes(grown, row_sets, self.weights, options.select != "none")
            if run.fold == ALL_ROWS:
                lengths = range(len(rules) if options.select == "none" else 0, len(rules) + 1)
                self.prefixes += [PrunedPrefix(rules, kept[n], int(defaults[n]), tallies[n]) for n in lengths]
                held_out.append(np.zeros_like(tallies[:, ERRORS]))
            else:  # a fold's list may be shorter than the prefix
                held_out[-1] += tallies[:, ERRORS].take(np.arange(len(held_out[-1])), axis=0, mode="clip")
        self.held_out_errors = np.concatenate(held_out)
        self.sizes = np.array([np.count_nonzero(prefix.kept) for prefix in self.prefixes])
        tallies = np.array([prefix.tally for prefix in self.prefixes])
        self.errors, self.named = tallies[:, ERRORS], tallies[:, NAMED].sum(axis=1)
        # Beyond the sample, rows are taken to err as the sample's counted rows do.
        counted, wrong = tallies[:, COUNTED], tallies[:, COUNTED_ERRORS]
        self.counted = counted.sum(axis=1) + problem.split.readable - book.sample
        self.wrong = self._rescaled(wrong.sum(axis=1), counted.sum(axis=1))
        self.weighted = self._rescaled((wrong * self.weights).sum(axis=1), (counted * self.weights).sum(axis=1))

    def _rescaled(self, wrong: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return np.rint(self.counted * wrong / np.where(counted > 0, counted, 1)).astype(np.int64)

    def shortlist(self) -> Shortlist:
        """Return the best lists, and a history with the most accurate list of each size."""
        problem, select = self.problem, self.problem.options.select
        count = 1 if problem.book.sample == problem.split.readable or select == "cv" else _FINALISTS
        if select in ("cv", "none"):
            scores = ((self.held_out_errors if select == "cv" else self.errors) * self.weights).sum(axis=1)
        else:
            scores = self._bounds(count)
        ranked = np.lexsort((self.sizes, scores))[: 1 + _SPARES * (count - 1)]
        ranked = ranked[np.isfinite(scores[ranked])].tolist()
        drafts = list(dict.fromkeys(map(self._draft, ranked)))[:count]
        by_size = np.lexsort((self.errors.sum(axis=1), self.sizes))
        best_of_size = by_size[np.unique(self.sizes[by_size], return_index=True)[1]].tolist()
        shown = {ranked[0], best_of_size[-1], *best_of_size[:: -(-len(best_of_size) // _HISTORY)]}
        history = dict.fromkeys(self._trial(prefix) for prefix in sorted(shown, key=lambda e: (self.sizes[e], e)))
        return Shortlist(drafts, list(history))

    def _bounds(self, count: int) -> np.ndarray:
        """Return each prefix's bound, or infinity if it is sure not to be among the `count` best.

        Encoding a list is slow, so most prefixes are ruled out by a lower bound on their nats.
        """
        book, options = self.problem.book, self.problem.options
        if options.select == "theorem1":  # it is never below the binomial bound at the price of the named rows
            nats = np.array([log_choose(self.problem.split.readable, named) for named in range(self.named.max() + 1)])
            nats = nats[self.named]
        else:  # the message names those rows, whether one by one or as a set
            nats = np.array([log_choose(book.pool, min(n, book.pool // 2)) for n in range(self.named.max() + 1)])
            nats = nats[self.named] if book.constrained else self.named * math.log(book.pool)
        rate = self.weighted / np.maximum(self.counted, 1)
        scores, worst = np.full(len(nats), np.inf), np.inf
        seen: dict[Draft, float] = {}
        for prefix in np.argsort(rate + np.sqrt(nats / np.maximum(self.counted, 1))).tolist():
            rows, errors = int(self.counted[prefix]), int(self.weighted[prefix])
            if worst < 1 and _surely_above(worst, rows, errors, nats[prefix] - math.log(options.delta)):
                continue
            if (draft := self._draft(prefix)) not in seen:
                seen[draft] = self._score(draft, rows, errors)
                worst = sorted(seen.values())[count - 1] if len(seen) >= count else np.inf
            scores[prefix] = seen[draft]
        return scores

    def _score(self, draft: Draft, counted: int, errors: int) -> float:
        problem, options = self.problem, self.problem.options
        if options.select != "theorem1" or not options.has_prior:
            return self._certificate(draft, counted, errors)
        theorem1 = Theorem1(problem.book, len(options.only_outputs), problem.split.readable, options.delta)
        return theorem1.bound(draft, self.labels, counted, errors)

    def _certificate(self, draft: Draft, counted: int, errors: int) -> float:
        book = self.problem.book
        return binomial_bound(
            counted, errors, parse(book, encode(book, draft, self.labels)).nats, self.problem.options.delta
        )

    def _draft(self, prefix: int) -> Draft:
        rules, kept, default, _ = self.prefixes[prefix]
        draft = Draft(self.lists.clauses(rules[kept]), default)
        return draft._replace(scaling=self.scaling) if draft.anchors else draft

    def _trial(self, prefix: int) -> Trial:
        errors = round(self.errors[prefix].sum() * self.problem.dataset.rows / self.problem.book.sample)
        bound = self._certificate(self._draft(prefix), int(self.counted[prefix]), int(self.wrong[prefix]))
        return Trial(int(self.sizes[prefix]), errors, bound)


def _surely_above(risk: float, rows: int, errors: int, nats: float) -> bool:
    """Whether the binomial bound at the level exp(-nats) exceeds `risk`, judged by the last term of its tail."""
    if errors >= rows * risk:
        return errors >= rows or nats > math.log(2)
    return log_choose(rows, errors) + errors * math.log(risk) + (rows - errors) * math.log1p(-risk) > 1e-6 - nats
