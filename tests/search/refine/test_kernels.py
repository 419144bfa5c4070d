"""The editor's arithmetic against recounting whole lists."""

import numpy as np
import pytest
from search.tables import disc, patients, sample_of

from dlmdist import DecisionListMachine
from dlmdist.rules.kinds import Threshold
from dlmdist.rules.kinds.slot import Choices
from dlmdist.search.refine import searching
from dlmdist.search.refine.editor import LabelledRows, ListEditor
from dlmdist.search.refine.objective import Objective, price_of
from dlmdist.search.refine.patterns import Patterns
from dlmdist.search.refine.tallies import DecidedRows
from dlmdist.search.weighting import sampling_strides

ROWS, CLASSES = 3000, 3
RULES = [(Threshold(column=column, below=True, threshold=0.0),) for column in range(14)]
OBJECTIVE = Objective(CLASSES, (Threshold,), max_rules=100, max_tests=1, choices=Choices(len(RULES), 1, {}))


class Table:
    """Rows on which each rule fires at random, though more often on one class."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.labels, self.weights = (
            random.integers(CLASSES, size=ROWS, dtype=np.uint16),
            random.integers(4, size=ROWS) / 2,
        )
        chances = np.where(self.labels == random.integers(CLASSES, size=(len(RULES), 1)), 0.4, 0.15)
        self.fired = dict(zip(RULES, random.random(chances.shape) < chances, strict=True))
        self.rows = LabelledRows(self.labels, self.weights, np.ones(CLASSES), self.hits)

    def hits(self, rule):
        return np.flatnonzero(self.fired[rule]).astype(np.uint32)

    def first(self, rules):
        return np.vstack([*(self.fired[rule] for rule in rules), np.ones(ROWS)]).argmax(axis=0)

    def row_losses(self, rules, losses):
        return self.weights * np.array(losses)[self.first(rules), self.labels]


def with_item(items, place, replace, *new):
    return [*items[:place], *new, *items[place + replace :]]


@pytest.mark.parametrize("size", [0, 1, 6])
def test_gains_and_deletions_are_changes_in_the_loss(size):
    table, rules = Table(size), RULES[:size]
    *losses, own = np.random.default_rng(0).integers(5, size=(size + 2, CLASSES)) / 4
    decided, before = (
        DecidedRows.of(list(map(table.hits, rules)), table.labels, table.weights),
        table.row_losses(rules, losses),
    )
    assert np.array_equal(decided.first, table.first(rules))
    for place, replace in [*((at, False) for at in range(size + 1)), *((at, True) for at in range(size))]:
        without = table.row_losses(with_item(rules, place, replace), with_item(losses, place, replace))
        after = table.row_losses(with_item(rules, place, replace, RULES[-1]), with_item(losses, place, replace, own))
        gains = decided.gains(np.array(losses), place, replace, own, table.hits(RULES[-1]))
        assert np.array_equal(np.bincount(gains.rows, gains.values, ROWS), without - after) and gains.values.all()
        if replace:
            assert decided.deletion_losses(np.array(losses))[place] == (without - before).sum()


@pytest.mark.parametrize("seed", range(8))
def test_a_rule_is_placed_where_it_saves_most(seed):
    table, rules, new = Table(seed), RULES[:seed], RULES[-1]
    editor = ListEditor(table.rows, OBJECTIVE, rules)

    outputs, before = editor.outputs.tolist(), table.first(rules)

    def commonest(rows):
        return np.bincount(table.labels[rows], table.weights[rows], CLASSES).argmax()

    def cost(rules, outputs, predicted):
        prices = sum(price_of(rule, editor.prices[output]) for rule, output in zip(rules, outputs, strict=False))
        return table.weights[predicted != table.labels].sum() + prices

    savings = {}
    for place, replace in [*((at, False) for at in range(seed + 1)), *((at, True) for at in range(seed))]:
        edited = with_item(rules, place, replace, new)
        taken = table.first(edited) == place
        new_outputs = with_item(outputs, place, replace, commonest(taken))
        predicted = np.take(new_outputs, table.first(edited))
        for later in range(place + replace, seed + 1):  # each takes the best output for what is left of its rows
            left = (before == later) & ~taken
            predicted[left] = commonest(left)
        savings[place, replace] = cost(rules, outputs, np.take(outputs, before)) - cost(edited, new_outputs, predicted)
    best = editor.best_placement(new)
    assert best.saving == pytest.approx(savings[best.place, best.replace]) == pytest.approx(max(savings.values()))


@pytest.mark.parametrize("seed", range(4))
def test_patterns_stand_for_their_rows_however_those_are_sharded(seed):
    table, rules, offers = Table(seed), RULES[:4], RULES[4:]
    decided = DecidedRows.of(list(map(table.hits, rules)), table.labels, table.weights)

    def patterns(rows):
        return Patterns.of(DecidedRows(*(each[rows] for each in decided)), [table.fired[rule][rows] for rule in offers])

    whole, merged = (
        patterns(slice(None)),
        Patterns.merged([patterns(slice(*ends)) for ends in [(7,), (7, 7), (7, ROWS)]]),
    )
    assert np.array_equal(whole.keys, merged.keys) and np.array_equal(whole.weights, merged.weights)
    on_rows, on_patterns = (
        ListEditor(rows, OBJECTIVE, rules) for rows in (table.rows, whole.as_rows(rules, offers, np.ones(CLASSES)))
    )
    assert on_rows.scored() == on_patterns.scored()
    assert list(map(on_rows.best_placement, offers)) == list(map(on_patterns.best_placement, offers))


def test_a_small_stratum_is_sampled_whole():
    counts = np.array([1_000_000, 40_000, 17, 0])
    strides = sampling_strides(counts, 5000)
    assert strides[2] == 1 < strides[1] < strides[0] and (counts / strides).sum() == pytest.approx(5000, rel=0.05)


def whole_numbers(rows):
    X = np.random.default_rng(0).integers(12, size=(rows, 4))
    return X, (X[:, 0] + X[:, 1] * (X[:, 2] > 4)) % 12 // 3


@pytest.mark.parametrize(
    ("make", "kinds", "sample"),
    [
        (patients, "auto", None),
        (disc, ("ball", "hole", "halfspace"), None),
        (whole_numbers, "auto", None),
        (patients, ("threshold", "set"), 800),
        (whole_numbers, "threshold", 800),
    ],
)
def test_the_list_fires_as_the_search_believed(make, kinds, sample, monkeypatch):
    results, run = [], searching._Refinement.run
    monkeypatch.setattr(searching._Refinement, "run", lambda *given: results.append(run(*given)) or results[-1])
    with sample_of(sample):
        model = DecisionListMachine(kinds=kinds, max_rules=10).fit(*make(2000)).model_
    misplaced = np.abs(np.subtract(results[0].found.totals, model.training.search_counts)).sum() / 2
    assert model.rules and misplaced <= (5 if sample else 0)  # a value outside the sample may lie on an edge
