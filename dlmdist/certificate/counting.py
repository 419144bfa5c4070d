"""Counts finished lists on all rows, in one reduction over blocks, and certifies them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import xxhash
from msgspec.structs import replace

from dlmdist.certificate.overlap import RowSketch, combine, sketch_block
from dlmdist.certificate.row_hashes import hash_rows
from dlmdist.certificate.setup import Candidate, Setup
from dlmdist.certificate.split import CountedRows
from dlmdist.certificate.tails import binomial_bound, kl_bound
from dlmdist.data.blocks import Block
from dlmdist.data.digest import DIGEST_MODULUS, digest_rows
from dlmdist.rules.decide import Decider
from dlmdist.rules.decision_list import Certificate, DecisionList, RateInterval, Rule, Training


class Tally(NamedTuple):
    """How a list treats the rows. A *cell* is a deciding rule, or the default, together with a true class."""

    all_rows: np.ndarray
    counted: np.ndarray
    """Both are rules by classes."""
    held_out: np.ndarray
    """The same for the held-out rows, which differ from the counted ones if some are copies."""
    grouped: tuple[np.ndarray, np.ndarray] | None
    """If groups are the draws: the cell and the group of each counted row."""
    sketch: RowSketch | None

    def share(self, selected: np.ndarray, marked: np.ndarray, nats: float, delta: float) -> tuple[float | None, float]:
        """Among the counted rows in the `selected` cells, the share in `marked` cells, and its bound for new rows."""
        selected, marked = np.broadcast_arrays(selected, selected & marked, self.counted)[:2]
        if self.grouped is None:
            rows, hits = int(self.counted[selected].sum()), int(self.counted[marked].sum())
            return hits / rows if rows else None, binomial_bound(rows, hits, nats, delta)
        cells, groups = self.grouped
        sizes, hit = (np.bincount(groups, flags.ravel()[cells]) for flags in (selected, marked))
        if not sizes.any():
            return None, 1.0
        mean = float((hit[sizes > 0] / sizes[sizes > 0]).mean())
        return mean, kl_bound(mean, (nats - math.log(delta)) / np.count_nonzero(sizes))


class BlockReduction(Protocol):
    """Other work on all rows, which shares the counting pass and has no bearing on the certificate."""

    def of_block(self, block: Block) -> Any:
        """Runs on the workers."""

    def add(self, result: Any) -> None: ...


def certify(lists: Sequence[tuple[Setup, Candidate]], alongside: BlockReduction | None = None) -> list[DecisionList]:
    """A model for each list, without its history, settings and seal. The setups are for one table."""
    models = [_uncounted_model(setup, candidate) for setup, candidate in lists]
    digest, tallies = _tally(lists, models, all_rows=True, alongside=alongside)
    return [_certified(*pair, model, tally, digest) for pair, model, tally in zip(lists, models, tallies, strict=True)]


def most_specific(setup: Setup, candidates: Sequence[Candidate]) -> Candidate:
    """Tests lists in the order given, and returns the last before the first whose recall is not certified.

    Stopping at the first failure makes the number of tests free. The first list must predict the class for every row.
    """
    lists = [(setup, candidate) for candidate in candidates]
    tallies = _tally(lists, [_uncounted_model(*pair) for pair in lists], all_rows=False)[1]
    passed = [_has_recall(setup, *pair) for pair in zip(candidates, tallies, strict=True)]
    return candidates[[*passed, False].index(False) - 1]


def seal(model: DecisionList) -> str:
    """A checksum of the training rows' digest, and of all that a prediction or a probability depends on.

    A recount cannot notice an edit that leaves the training rows' results as they are, such as a further marker of
    missing values. Fields that are empty are left out, so that a later format may add some.
    """
    training = model.training
    rules = [(rule.output, rule.tests) for rule in model.rules]
    reading = {name: value for name, value in msgspec.structs.asdict(model.schema).items() if value}
    labels = (model.classes, model.label_dtype, model.default, training.class_weights)
    parts = (training.digest, rules, labels, model.distance, reading)
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(parts, order="sorted"))


def _has_recall(setup: Setup, candidate: Candidate, tally: Tally) -> bool:
    assert setup.options.min_recall is not None
    positive, share = setup.options.min_recall
    is_missed = np.array(candidate.outputs)[:, None] != positive
    misses = tally.share(np.arange(len(setup.classes)) == positive, is_missed, 0.0, setup.options.delta)[1]
    return not is_missed.any() or misses <= 1 - share


def _tally(
    lists: Sequence[tuple[Setup, Candidate]],
    models: Sequence[DecisionList],
    all_rows: bool,
    alongside: BlockReduction | None = None,
) -> tuple[str, list[Tally]]:
    first = lists[0][0]
    jobs = [
        _CountingJob(
            Decider(model),
            setup.split.counted(candidate.uncounted),
            setup.split.held_out,
            _by_groups(setup),
            model.used_columns(),
            model.training.grouping in ("groups", "id"),
        )
        for (setup, candidate), model in zip(lists, models, strict=True)
    ]
    per_block = first.dataset.map(_count, first.classes, jobs, all_rows, alongside)
    if alongside is not None:
        for _, _, result in per_block:
            alongside.add(result)
    tallies = []
    for place, (setup, _) in enumerate(lists):
        counts, cells, sketches = zip(*(results[place] for _, results, _ in per_block), strict=True)
        groups = setup.split.groups
        grouped = (np.concatenate(cells), groups.index[setup.split.held_out]) if groups and _by_groups(setup) else None
        tallies.append(Tally(*np.sum(counts, axis=0), grouped, combine(sketches) if all_rows else None))  # type: ignore[call-arg]
    return f"{sum(digest for digest, _, _ in per_block) % DIGEST_MODULUS:016x}", tallies


def _by_groups(setup: Setup) -> bool:
    """Otherwise the counted rows are independent: there are no groups, or one row is counted for each."""
    return setup.method == "held-out" and setup.split.groups is not None and setup.split.groups.source != "copies"


class _CountingJob(NamedTuple):
    decider: Decider
    counted: CountedRows
    held_out: np.ndarray
    by_groups: bool
    used_columns: list[int]
    has_groups: bool


def _count(
    block: Block,
    start: int,
    classes: np.ndarray,
    jobs: list[_CountingJob],
    all_rows: bool,
    alongside: BlockReduction | None,
) -> tuple[int, list[tuple[Any, ...]], Any]:
    """The block's digest, and for each list its rows by cell, and the cells of the counted rows if groups need them."""
    labels, results = block.class_indexes(classes), []
    hashes = hash_rows(block) if all_rows else None
    for decider, counted_rows, held_out, by_groups, used_columns, has_groups in jobs:
        counted, is_held = counted_rows.flags(start, len(block)), CountedRows(held_out, False).flags(start, len(block))
        rows = slice(None) if all_rows else np.flatnonzero(counted)
        cells = decider.apply(block.features if all_rows else block.features[rows]) * len(classes) + labels[rows]
        size = (len(decider.rules) + 1) * len(classes)
        counts = [np.bincount(some, minlength=size) for some in (cells, cells[counted[rows]], cells[is_held[rows]])]
        sketch = sketch_block(block, used_columns, has_groups, hashes) if all_rows else None
        results.append((np.reshape(counts, (3, -1, len(classes))), cells[counted[rows] & by_groups], sketch))
    digest = digest_rows(block.features, labels, start) if all_rows else 0
    return digest, results, None if alongside is None else alongside.of_block(block)


def _uncounted_model(setup: Setup, candidate: Candidate) -> DecisionList:
    classes, book, groups = tuple(setup.classes.tolist()), setup.book, setup.split.groups
    nothing = (0,) * len(classes)
    rules = zip(candidate.rules, candidate.outputs, strict=False)
    named = {row for tests in candidate.rules for test in tests for row in (*test.anchors, test.border)}
    is_compression = setup.method == "compression"
    listed = setup.split.counted(candidate.uncounted).positions.tolist() if groups or is_compression else ()
    return DecisionList(
        schema=setup.dataset.schema,
        classes=classes,
        label_dtype=setup.classes.dtype.str,
        rules=tuple(Rule(tests, classes[output], 0, 0, nothing) for tests, output in rules),
        default=classes[candidate.outputs[-1]],
        default_counts=nothing,
        distance=candidate.distance,
        named_rows=candidate.named_rows,
        certificate=Certificate(1.0, setup.options.delta, 0, 0, 0.0, (), None),
        message=candidate.message if is_compression else (),
        history=(),
        training=Training(
            rows=setup.dataset.rows,
            digest="",
            set_aside=len(set(candidate.uncounted.tolist()) - named) if is_compression else 0,
            settings={},
            spreads=None,
            draw=(book.sample, book.pool, book.reference),
            grouping=groups.source if groups else None,
            listed_rows=tuple(listed),
        ),
    )


def _certified(setup: Setup, candidate: Candidate, model: DecisionList, tally: Tally, digest: str) -> DecisionList:
    rules = tuple(
        replace(rule, right=counts[output], wrong=sum(counts) - counts[output], counts=tuple(counts))
        for rule, counts, output in zip(model.rules, tally.all_rows.tolist(), candidate.outputs, strict=False)
    )
    searched = (tally.all_rows - tally.held_out).tolist() if setup.method == "held-out" else []
    return replace(
        model,
        rules=rules,
        default_counts=tuple(tally.all_rows[-1].tolist()),
        certificate=_certificate(setup, candidate, tally),
        training=replace(model.training, digest=digest, sketch=tally.sketch, search_counts=tuple(map(tuple, searched))),
    )


def _certificate(setup: Setup, candidate: Candidate, tally: Tally) -> Certificate:
    options, classes, delta = setup.options, setup.classes.tolist(), setup.options.delta
    is_compression = setup.method == "compression"
    nats = setup.choice_nats + (candidate.nats if is_compression else 0.0)
    is_wrong = np.array(candidate.outputs)[:, None] != np.arange(len(classes))
    rows, errors = int(tally.counted.sum()), int(tally.counted[is_wrong].sum())
    class_risks = tuple(
        (label, tally.share(np.arange(len(classes)) == place, is_wrong, nats, delta / len(classes))[1])
        for place, label in enumerate(classes)
    )
    recall = None
    if options.min_recall is not None and _has_recall(setup, candidate, tally):
        recall = (classes[options.min_recall[0]], options.min_recall[1])
    return Certificate(
        risk=tally.share(np.array(True), is_wrong, nats, delta)[1],
        delta=delta,
        rows=rows,
        errors=errors,
        nats=nats,
        class_risks=class_risks,
        paper=candidate.theorem1(rows, errors) if candidate.theorem1 and is_compression else None,
        method=setup.method,
        groups=None if tally.grouped is None else len(np.unique(tally.grouped[1])),
        rule_rates=tuple(_rate_interval(tally, place, is_wrong, nats, delta) for place in range(len(is_wrong))),
        recall=recall,
    )


def _rate_interval(tally: Tally, place: int, is_wrong: np.ndarray, nats: float, delta: float) -> RateInterval:
    """Each end of each rule's interval gets an equal share of delta."""
    own, level = np.arange(len(is_wrong))[:, None] == place, delta / (2 * len(is_wrong))
    rate, high = tally.share(own, ~is_wrong, nats, level)
    return RateInterval(int(tally.counted[place].sum()), rate, 1 - tally.share(own, is_wrong, nats, level)[1], high)
