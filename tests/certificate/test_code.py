"""The code sums to at most 1: every message of a small codebook is enumerated."""

import math
from dataclasses import replace

import pytest

from dlmdist.certificate import border_code as code
from dlmdist.certificate.border_code import Codebook, parse
from dlmdist.certificate.grid import GRID_CHANCES, grid_chances
from dlmdist.certificate.symbols import SymbolReader

BALL, HOLE, HALFSPACE, THRESHOLD = ALL = (0, 1, 2, 3)
PLAIN = Codebook(
    3, 2, 1, 2, 2, frozenset({1}), ALL, refined=False, constrained=False, one_output=False, may_scale=False
)
BOOKS = {
    "plain": PLAIN,
    "three classes": replace(PLAIN, classes=3, kinds=(HOLE, THRESHOLD), columns=1),
    "refined": replace(PLAIN, refined=True, kinds=(BALL, HOLE, THRESHOLD)),
    "refined half-spaces": replace(PLAIN, refined=True, kinds=(HALFSPACE,)),
    "constrained": replace(PLAIN, constrained=True),
    "covering machine": replace(PLAIN, one_output=True),
    "scaled": replace(PLAIN, may_scale=True, kinds=(BALL, THRESHOLD), sample=2, columns=2, one_output=True),
}


def total_chance(book, prefix, symbols):
    """Over all messages that start with `prefix`."""
    try:
        return math.exp(-parse(book, prefix).nats)
    except ValueError as error:
        if "ends early" not in str(error) and len(prefix) > 2:
            return 0.0
    return sum(total_chance(book, (*prefix, symbol), symbols) for symbol in range(symbols))


@pytest.mark.parametrize("size", [0, 1, 2])
@pytest.mark.parametrize("name", BOOKS)
def test_the_lists_of_each_size_share_at_most_its_part_of_1(name, size, monkeypatch):
    monkeypatch.setattr(code, "GRID_CHANCES", grid_chances(4))
    part = 6 / (math.pi * (size + 1)) ** 2
    total = total_chance(BOOKS[name], (size,), 17 if BOOKS[name].refined else 5)
    assert 0.01 * part < total <= part * (1 + 1e-12)


def test_the_full_grid_and_the_early_borders_sum_to_1():
    assert sum(GRID_CHANCES) == pytest.approx(1)
    readers = [SymbolReader([place]) for place in range(5000)]
    assert [reader.early(5000) for reader in readers] == list(range(5000))
    assert sum(math.exp(-reader.nats) for reader in readers) == pytest.approx(1)


@pytest.mark.parametrize("message", [(), (1, 0), (0, 0, 0), (0, 2), (1, 0, 0, 2, 0), (-1, 0), (10**9, 0)])
def test_anything_else_is_not_a_message(message):
    with pytest.raises(ValueError, match="message"):
        parse(PLAIN, message)
