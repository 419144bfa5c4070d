"""The code for refined lists sums to at most 1, and its reader undoes its writer."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmdist.certificate import list_code
from dlmdist.certificate.border_code import Codebook, Scaling
from dlmdist.certificate.list_code import ListCode
from dlmdist.certificate.symbols import SymbolReader
from dlmdist.data.schema import Schema, category_code
from dlmdist.rules.kinds import KINDS, Ball, CategorySet, Halfspace, Hole, Threshold, WeightedSum

TEXTS = {category_code(text): text for text in "ab"}
BOOK = Codebook(3, 2, 1, 2, 3, frozenset({2}), (), refined=True, constrained=False, one_output=False, may_scale=False)
CODE = ListCode(
    BOOK, Schema(3, categorical=(2,)), tuple(KINDS), 4, np.array([7, 4, 9]), {2: np.array([*TEXTS, np.nan])}, TEXTS
)


def test_each_table_of_chances_sums_to_at_most_1():
    tables = [
        getattr(list_code, name) for name in ("_FORMS", "_LENGTHS", "_FIRST_DIGITS", "_LAST_DIGITS", "_EXPONENTS")
    ]
    for chances in (*tables, *map(list_code._halves, range(1, 17))):
        assert min(chances) >= 0 and 0.9 < math.fsum(chances) <= 1 + 1e-12


class Unfinished(Exception):
    """The reader wants another symbol, from this range."""


def chances_of_messages(read, longest, prefix=()):
    """Of all messages with up to `longest` symbols that start with `prefix`."""
    try:
        yield math.exp(-read(prefix))
    except Unfinished as wanted:
        for symbol in range(*wanted.args) if len(prefix) < longest else ():
            yield from chances_of_messages(read, longest, (*prefix, symbol))
    except ValueError:
        return


@pytest.fixture
def asking(monkeypatch):
    """Makes the reader name the symbols that may come next. Counts go up to 1."""

    def next_symbol(reader, low, high):
        if reader._place == len(reader._message):
            raise Unfinished(low, high)
        reader._place += 1
        return reader._message[reader._place - 1]

    def count(reader):
        if reader._place == len(reader._message):
            raise Unfinished(0, 2)
        return counting(reader)

    counting = SymbolReader.count
    monkeypatch.setattr(SymbolReader, "_next", next_symbol)
    monkeypatch.setattr(SymbolReader, "count", count)


def test_the_numbers_share_at_most_1(asking, monkeypatch):
    def read(symbols):
        (reader := list_code._Reader(CODE, symbols)).decimal()
        return reader.nats

    monkeypatch.setattr(list_code, "_EXPONENTS", (0.5, 0.5))
    assert math.fsum(chances_of_messages(read, 6)) == pytest.approx(0.06 + 0.94 * sum(list_code._LENGTHS[:4]))


@pytest.mark.parametrize(
    "code",
    [
        *(replace(CODE, kinds=(kind,), max_tests=1) for kind in KINDS),
        replace(CODE, kinds=("ball", "hole", "threshold"), max_tests=2),
        replace(CODE, kinds=("ball",), max_tests=3, book=replace(BOOK, classes=3)),
        replace(CODE, kinds=("ball", "threshold"), max_tests=1, book=replace(BOOK, one_output=True, may_scale=True)),
    ],
    ids=lambda code: "+".join(code.kinds),
)
def test_the_lists_of_one_rule_share_at_most_their_part_of_1(code, asking, monkeypatch):
    monkeypatch.setattr(list_code._Reader, "decimal", lambda reader: 1.0 + reader.choice(2))
    total = math.fsum(chances_of_messages(lambda symbols: code.read(symbols)[-1].nats, 20, (1,)))
    part = 6 / (2 * math.pi) ** 2
    assert 0.2 * part < total <= part * (1 + 1e-12)


numbers = st.floats(allow_nan=False, allow_infinity=False)
sides, anchors, categories = st.booleans(), st.sampled_from([7, 4]), st.sampled_from(["a", "b", None])
any_test = st.one_of(
    st.builds(Threshold, column=st.integers(0, 1), below=sides, threshold=st.none() | numbers),
    st.builds(Threshold, column=st.just(2), below=sides, category=categories),
    st.builds(
        CategorySet, column=st.just(2), below=sides, categories=st.lists(categories, min_size=1, unique=True).map(tuple)
    ),
    st.builds(
        WeightedSum,
        columns=st.permutations([0, 1]).map(tuple),
        coefficients=st.tuples(st.just(1.0), numbers),
        below=sides,
        threshold=numbers,
    ),
    st.builds(Ball, anchors=st.tuples(anchors), threshold=numbers),
    st.builds(Hole, anchors=st.tuples(anchors), threshold=numbers),
    st.builds(Halfspace, anchors=st.tuples(anchors, anchors), threshold=numbers),
)


@given(st.lists(st.lists(any_test, min_size=1, max_size=4).map(tuple), max_size=3), st.randoms())
def test_a_list_comes_back_from_its_message(rules, dice):
    outputs = [dice.randrange(2) for _ in range(len(rules) + 1)]
    message = CODE.write(rules, outputs, Scaling())
    assert CODE.read(message)[:2] == (rules, outputs)
    for damaged in (message[:-1], (*message, 0)):
        with pytest.raises(ValueError, match="message"):
            CODE.read(damaged)


def test_the_rows_that_a_message_names_are_reported():
    rule = (Ball(anchors=(4,), threshold=1.0), CategorySet(column=2, below=True, categories=("a", None)))
    reader = CODE.read(CODE.write([rule], [0, 1], Scaling()))[-1]
    assert (reader.anchors, reader.category_places) == ({1}, {0, 2})
