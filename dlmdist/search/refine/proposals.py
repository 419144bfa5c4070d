"""Finds a good rule for one place in a list, a test at a time."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dlmdist.rules.kinds.slot import Slot
from dlmdist.rules.kinds.test import Offer, Test
from dlmdist.scores.gains import Gains, flagged_rows
from dlmdist.scores.sample import CodedSample
from dlmdist.search.refine.editor import LabelledRows, ListEditor
from dlmdist.search.refine.objective import Objective, Tests

_RANDOM_START = 0.2
"""The share of new rules that start with a random test. In "A xor B", no first test looks better than any other."""
_SPLIT = 0.25
"""The share of new rules that start from the tests of the rule that they go before, and so split its rows."""
_BOOST_POWERS = (0.6, 1.4)
"""For a rule's first test, rows that gain count (losses / gains) to a random power between these."""
_RARE, _BALANCED = 10, 0.7
"""Where the losses are so many times the gains, this share of rules weigh the two equally until their last test."""
_PLAIN, _PLAIN_IF_BALANCED = 0.3, 0.5
"""The share of rules that are sought among the plainest kinds alone, so that those get their chance. Balanced gains
favour a sum that blurs several patterns, so such a rule gets a further chance of that."""
_REUSE = 0.3
"""How often a score that the list already has is tried for a slot, with a cut of its own."""
_REGROW = 0.25
"""The share of polished rules that first lose some tests and grow again."""
_USED_KIND_CHANCE = 0.5
"""A kind that the list already has is tried at least this often."""
_PRICE_PER_DIGIT = 0.1
"""As a share of the price of a plain test."""


class Request(NamedTuple):
    """Where to look for a rule."""

    place: int
    replace: bool
    """Whether to polish the rule at that place, or find a new one to go before it."""
    output: int
    seed: int
    penalty: float = 1.0
    """A row that loses counts this many times. Above 1, the rule comes out smaller and purer."""


class Proposal(NamedTuple):
    """A rule, and the place for which it was made."""

    tests: Tests
    place: int
    replace: bool
    output: int
    losses: np.ndarray
    """Its loss on a row of each class."""


def fired(sample: CodedSample, test: Test) -> np.ndarray:
    """Whether the test fires on each row of the sample."""
    if (flags := sample.remembered.get(test)) is None:
        flags = sample.remembered.put(test, test.fires(sample, sample.all_rows))
    return flags


def passing(sample: CodedSample, tests: Sequence[Test]) -> np.ndarray:
    flags = fired(sample, tests[0])
    for test in tests[1:]:
        flags = flags & fired(sample, test)
    return flags


def editor_on(sample: CodedSample, objective: Objective, rules: Sequence[Tests]) -> ListEditor:
    def hits(tests: Tests) -> np.ndarray:
        if (rows := sample.remembered.get(tests)) is None:
            rows = sample.remembered.put(tests, flagged_rows(passing(sample, tests)))
        return rows

    rows = LabelledRows(sample.labels, sample.weights, sample.row_weights[: objective.classes], hits)
    return ListEditor(rows, objective, rules)


def propose(sample: CodedSample, editor: ListEditor, request: Request) -> Proposal | None:
    """A rule for the place that the request names, or None if no row could gain."""
    place, replace, output, seed, penalty = request
    rng = random.Random(seed)
    if replace:
        losses = editor.losses[place]
    else:
        losses = editor.objective.losses_of_new_rule(editor.totals[place], output, rng.random())
    gains = editor.gains(place, replace, losses)
    if penalty != 1 and not editor.objective.risk:
        gains = Gains(gains.rows, penalty * gains.boosted(1 / penalty).values)
    builder = RuleBuilder(sample, editor, gains, output, rng)
    if builder.gains.sides()[0] == 0:
        return None
    tests: Any = list(editor.rules[place]) if replace else []
    if not replace and place < len(editor.rules) and rng.random() < _SPLIT:
        wider = editor.rules[place]
        tests = builder.grown(rng.sample(wider, min(len(wider), editor.objective.max_tests - 1)))
    elif not replace:
        tests = builder.grown(builder.random_start() if rng.random() < _RANDOM_START else [])
    elif rng.random() < _REGROW:
        tests = builder.grown(rng.sample(tests, rng.randrange(len(tests))))
    if editor.objective.risk and tests:  # a stratum's losses follow from the rows that it has come to hold
        reaching = editor.decided.taken_over(editor.rows.hits(tuple(tests)), editor.losses)[0][place:].sum(axis=0)
        losses = editor.objective.losses(reaching[None], np.array([output]))[0]
        builder.gains = editor.gains(place, replace, losses)
    polished: Any = tuple(builder.polished(tests))
    return Proposal(polished, place, replace, output, losses) if polished else None


def tidied(sample: CodedSample, objective: Objective, rules: Sequence[Tests]) -> ListEditor:
    """The list with each number as short as it can be at next to no loss, and without the tests that do not pay."""
    editor = editor_on(sample, objective, rules)
    for place, tests in enumerate(rules):
        gains = editor.gains(place, True, editor.losses[place])
        builder = RuleBuilder(sample, editor, gains, int(editor.outputs[place]), random.Random(0))
        simpler: Any = tuple(builder.simplified(list(tests)))
        if simpler != tests:
            editor.put(place, True, simpler)
    editor.prune()
    return editor


class RuleBuilder:
    """Coordinate ascent: with a rule's other tests fixed, the best test is a one-test problem on the rows they pass."""

    def __init__(self, sample: CodedSample, editor: ListEditor, gains: Gains, output: int, rng: random.Random) -> None:
        self.sample, self.gains, self.output, self.rng = sample, gains, output, rng
        self.objective, self.prices = editor.objective, editor.prices[output]
        used = {type(test) for tests in editor.rules for test in tests}
        self._reusable = [test for tests in editor.rules for test in tests if test.column is None]
        self._chances = {
            kind: max(kind.chance_to_try, _USED_KIND_CHANCE * (kind in used or self.objective.asks_for(kind)))
            for kind in self.objective.kinds
            if kind.suits(sample)
        }
        if not editor.rules:  # an early rule shapes all later ones, so no kind may be overlooked for it
            self._chances = {kind: max(chance, min(0.5, 4 * chance)) for kind, chance in self._chances.items()}
        else:
            self._keep_plain(_PLAIN)

    def _keep_plain(self, share: float) -> None:
        if self.rng.random() < share and 1.0 in self._chances.values():
            self._chances = {kind: float(chance == 1) for kind, chance in self._chances.items()}

    def random_start(self) -> list[Test]:
        starts = [kind.at_random(self.sample, self.rng) for kind in self.objective.kinds]
        return [test for test in starts if test is not None][: min(1, self.objective.max_tests - 1)]

    def grown(self, tests: list[Test]) -> list[Test]:
        """Adds tests one by one.

        In "A and B" neither test gains alone. So the rows that gain count for more at first, which makes an early test
        keep nearly all of them and leave the rest of the work to the later ones.
        """
        positive, negative = self._passing(tests).sides()
        is_balanced = negative > _RARE * positive and self.rng.random() < _BALANCED
        if is_balanced:
            self._keep_plain(_PLAIN_IF_BALANCED)
        for power in self._boost_powers(len(tests), is_balanced)[len(tests) :]:
            gains = self._passing(tests)
            positive, negative = gains.sides()
            if positive == 0 or (tests and negative <= self.prices.unit):
                break
            boost = max(1.0, negative / positive) ** power
            if (best := self._best_test(gains.boosted(round(boost, 3)), None)) is None:
                break
            tests.append(best.test)
        return tests

    def _boost_powers(self, present: int, is_balanced: bool) -> list[float]:
        """A power for each test that the rule may have. They usually fall step by step, but then the middle tests of
        a rare pattern would find nothing that gains."""
        most = self.objective.max_tests
        if is_balanced:
            return [1.0] * (most - 1) + [0.0]
        depth, first = self.rng.randint(min(present + 2, most), most), self.rng.uniform(*_BOOST_POWERS)
        return [first * (depth - 1 - place) / max(1, depth - 1) for place in range(depth)]

    def polished(self, tests: list[Test]) -> list[Test]:
        """Replaces or drops each test in turn, and then adds one if that pays."""
        for test in self.rng.sample(tests, len(tests)):
            place = tests.index(test)
            gains = self._passing(tests[:place] + tests[place + 1 :])
            best = self._best_test(gains, test)
            without = float(gains.values.sum()) if len(tests) > 1 else -np.inf
            tests[place : place + 1] = [] if best is None or without >= self._value(best) else [best.test]
        if tests and len(tests) < self.objective.max_tests:
            gains = self._passing(tests)
            positive, negative = gains.sides()
            best = self._best_test(gains, None) if negative > self.prices.unit else None
            if best is not None and self._value(best) > positive - negative:
                tests.append(best.test)
        return tests

    def simplified(self, tests: list[Test]) -> list[Test]:
        for test in list(tests):
            place = tests.index(test)
            gains = self._passing(tests[:place] + tests[place + 1 :])
            value = partial(self._value_with_digits, gains)
            while (best := max([test, *test.simplifications(self.sample, gains, self.prices)], key=value)) != test:
                test = best
            is_needed = len(tests) == 1 or self._value(self._as_it_is(test, gains)) > gains.values.sum()
            tests[place : place + 1] = [test] if is_needed else []
        return tests

    def _passing(self, tests: Sequence[Test]) -> Gains:
        return self.gains.where(passing(self.sample, tests)) if tests else self.gains

    def _value(self, offer: Offer) -> float:
        return offer.gain - self.prices.of(offer.test)

    def _value_with_digits(self, gains: Gains, test: Test) -> float:
        return self._value(self._as_it_is(test, gains)) - _PRICE_PER_DIGIT * self.prices.unit * test.digits

    def _as_it_is(self, test: Test, gains: Gains) -> Offer:
        return Offer(test, gains.total(fired(self.sample, test)))

    def _best_test(self, gains: Gains, previous: Test | None) -> Offer | None:
        """Asks some kinds for their offers, and tunes those that could be the best."""
        if not len(gains.rows):
            return None
        slot = Slot(self.sample, gains, self.output, self.prices, self.rng, previous)
        offers = [offer for kind in self._kinds_to_try(previous) for offer in kind.propose(slot)]
        if self._reusable and self.rng.random() < _REUSE:
            offers.append(Offer(self.rng.choice(self._reusable).turned(self.rng), np.inf))
        best, best_value = None, -np.inf
        if previous is not None:
            best = self._as_it_is(previous, gains)
            best_value = self._value(best)
            offers.append(Offer(previous, np.inf))
        for offer in sorted(offers, key=lambda offer: -offer.gain):
            if offer.gain - self.prices.unit * (offer.test.size - 1) > best_value:
                price = self.prices.of(previous) if offer.test is previous else self.prices.least(offer.test)
                tuned = offer.test.tuned(self.sample, gains, self.prices, best_value + price)
                if tuned is not None and (value := self._value(tuned)) > best_value:
                    best, best_value = tuned, value
        return best

    def _kinds_to_try(self, previous: Test | None) -> list[type[Test]]:
        chances = self._chances.items()
        chosen = [kind for kind, chance in chances if type(previous) is kind or self.rng.random() < chance]
        return chosen or self.rng.sample(list(self._chances), min(1, len(chances)))
