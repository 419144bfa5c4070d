"""The default search: a walk of refinement on a board, and the lists from it that go to selection."""

import math
from dataclasses import replace

import numpy as np

from dlmdist.certificate.border_code import THRESHOLD, Codebook, Draft
from dlmdist.certificate.scaling import fitted_rows
from dlmdist.data.schema import Schema
from dlmdist.engine.board import (
    Board,
    board_bytes,
    hold_board,
    rank_columns,
    sends_tiles,
    tile_bytes,
    tile_height,
    tiles_at_once,
)
from dlmdist.engine.resources import Resources
from dlmdist.engine.runner import Held
from dlmdist.engine.workdir import Checkpoint, Workdir, fingerprint
from dlmdist.rules.decision_list import Trial
from dlmdist.search.options import FOLDS, Options
from dlmdist.search.problem import Geometry, Needs, Problem, Shortlist
from dlmdist.search.refine import moves
from dlmdist.search.refine.editor import Goal
from dlmdist.search.refine.judge import Judge
from dlmdist.search.refine.walk import CYCLE, Found, Walk, cycle, start_walk

_SHARED_ROUND_ON_THREADS, _SHARED_ROUND_ON_WORKERS = 50_000, 600_000
"""A round of fewer proposals times rows takes less time than sharing it out."""
_PROPOSED_ROWS = 300_000_000
_SHORTLIST = 3


def needs(options: Options, book: Codebook, schema: Schema, have: Resources, workdir: Workdir | None) -> Needs:
    memory = board_bytes(book) + (min(options.max_rules, 200) + 32 * have.threads_each) * book.sample
    if book.kinds == (THRESHOLD,):
        return Needs(memory, 0, ["each worker keeps the ranks of those rows in each column"])
    cells, height, at_once = book.pool * book.sample, tile_height(book), tiles_at_once(book, have)
    stored = workdir is not None and workdir.fits(4 * cells)
    sent = not stored and sends_tiles(book, have)
    memory += at_once * tile_bytes(book) + 4 * cells * sent
    way = "stored for later runs" if stored else "computed once" if sent else "recomputed by each worker"
    lines = [
        f"{cells:,} distances in {-(-book.pool // height)} tiles of {height:,} x {book.sample:,}, {at_once} at a time",
        f"they are {way}, and stay in memory",
    ]
    return Needs(memory, 4 * cells * stored, lines)


def search(problem: Problem, geometry: Geometry) -> Shortlist:
    runner, book, options = problem.runner, problem.book, problem.options
    problem.progress("computing distances", 0, None)
    lines = runner.hold(rank_columns, problem.sample, book)
    board = hold_board(runner, problem.sample, lines, book, geometry.metric, problem.workdir)
    skipped = fitted_rows(geometry.scaling, book)
    goals = [
        Goal(book, options.class_weights, options.max_rules, output, geometry.scaling, skipped)
        for output in options.only_outputs
    ]
    walks = [_walk(problem, board, goal) for goal in goals]
    found = sorted((each for walk in walks for each in walk.best_by_size.values()), key=Found.rank)
    if options.select == "cv":
        found = _cross_validated(problem, board, goals, walks)
    judge = _judge(problem, goals[0])
    history = [Trial(len(each.draft.clauses), *judge.estimate(each.draft, each.wrong)) for each in found]
    on_a_sample = book.sample < problem.dataset.rows
    return Shortlist([each.draft for each in found[: _SHORTLIST if on_a_sample else 1]], history)


def _judge(problem: Problem, goal: Goal) -> Judge:
    options = problem.options
    return Judge.of(goal, problem.labels, problem.dataset.rows, options.delta, options.select)


def _walk(problem: Problem, board: Held, goal: Goal) -> Walk:
    runner, options, judge = problem.runner, problem.options, _judge(problem, goal)
    key = ""
    if problem.workdir is not None:
        book = replace(problem.book, categorical=sorted(problem.book.categorical))  # type: ignore[arg-type]
        digest = runner.call(getattr, problem.sample, "digest")
        key = fingerprint("walk", digest, judge.rows, options, book, goal.scaling, goal.only_output, goal.held_out)
    checkpoint = Checkpoint(problem.workdir, key)
    walk: Walk = checkpoint.load(Walk) or start_walk(goal, judge, problem.labels)
    limits, shared_round = (
        _limits(problem.book),
        _SHARED_ROUND_ON_WORKERS if runner.client else _SHARED_ROUND_ON_THREADS,
    )
    while (done := walk.share_done(*limits)) < 1:
        problem.progress("refining", int(100 * done), 100)
        if (len(walk.current.draft.clauses) + 9) * problem.book.sample < shared_round:
            walk = runner.call(cycle, board, goal, judge, walk, options.seed)
        else:
            walk = cycle(board, goal, judge, walk, options.seed, runner)
        checkpoint.save(walk, final=walk.share_done(*limits) >= 1)
    return walk


def _limits(book: Codebook) -> tuple[int, int]:
    """The most rounds and proposals. Wide tables get more, since their distances take most of the time anyway."""
    rounds = CYCLE * min(40, max(8, math.isqrt(book.sample) // 3 - 2))
    return rounds, int(_PROPOSED_ROWS * min(2, max(1, book.columns / 200)) / max(book.sample, 20_000))


def _cross_validated(problem: Problem, board: Held, goals: list[Goal], walks: list[Walk]) -> list[Found]:
    """The lists found on all rows, in order of the held-out errors of the best lists no longer than each."""
    ranked = []
    for goal, walk in zip(goals, walks, strict=True):
        sizes = sorted(walk.best_by_size)
        held_out = np.zeros(len(sizes))
        for fold in range(FOLDS):
            trial = _walk(problem, board, replace(goal, folds=FOLDS, held_out=fold))
            fitted = [_best_up_to(trial, size) for size in sizes]
            held_out += problem.runner.call(_errors, board, goal, [each.draft for each in fitted])
            held_out -= [each.errors for each in fitted]
        ranked += [(errors, size, _best_up_to(walk, size)) for errors, size in zip(held_out, sizes, strict=True)]
    ordered = sorted(ranked, key=lambda entry: entry[:2])
    return list({found.draft: found for _, _, found in ordered}.values())


def _best_up_to(walk: Walk, size: int) -> Found:
    return min((found for length, found in walk.best_by_size.items() if length <= size), key=Found.rank)


def _errors(board: Board, goal: Goal, drafts: list[Draft]) -> np.ndarray:
    return np.array([moves.stand(board, goal, draft).missed.sum() for draft in drafts])
