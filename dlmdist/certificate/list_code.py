"""The code for refined lists, whose rules may have several tests. docs/guarantee.md proves that it sums to at most 1.

A message is a sequence of symbols. The reader takes each from a distribution that depends only on the settings and the
symbols before it, and adds up -ln of their chances. A kind of test can only call the reader, so it cannot undercharge.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dlmdist.certificate.border_code import Codebook, Scaling, read_scaling
from dlmdist.certificate.scaling import column_scales
from dlmdist.certificate.setup import Candidate, RowReader, Setup
from dlmdist.certificate.symbols import SymbolReader
from dlmdist.data.schema import Schema, category_code
from dlmdist.rules.kinds import KINDS, Test
from dlmdist.scores.decimals import decimal_parts

# The chances of each part of a number. Each tuple sums to at most 1.
_POSITIVE, _NEGATIVE, _ZERO, _NAN = range(4)
_FORMS = (0.7, 0.24, 0.05, 0.01)
_LENGTHS = (0.0, 0.34, 0.34, 0.2, *(0.06 / 2**extra for extra in range(14)))
_FIRST_DIGITS = (0.0, *(math.log10(1 + 1 / digit) for digit in range(1, 10)))
_LAST_DIGITS = (0.0, *(0.44 if digit == 5 else 0.07 for digit in range(1, 10)))
_LOWEST_EXPONENT = -324
_EXPONENTS = tuple(1 / (abs(exponent - 0.3) + 2.0) ** 2 for exponent in range(_LOWEST_EXPONENT, 309))

Rules = Sequence[Sequence[Test]]


@dataclass(frozen=True)
class ListCode:
    """What the writer and the reader share: the settings, and the first rows of the draw."""

    book: Codebook
    schema: Schema
    kinds: tuple[str, ...]
    max_tests: int
    positions: np.ndarray
    """The table's row at each place of the draw."""
    categories: Mapping[int, np.ndarray]
    """Each categorical column's value at each place."""
    texts: Mapping[float, str]
    _known_nats: dict[Test, float] = field(default_factory=dict, compare=False)

    def write(self, rules: Rules, outputs: Sequence[int], scaling: Scaling) -> tuple[int, ...]:
        message = _Writer(self)
        message.count(len(rules))
        message.choice(outputs[-1])
        for tests, output in zip(rules, outputs, strict=False):
            message.choice(0 if self.book.one_output else output)
            message.choice(len(tests) - 1)
            for test in tests:
                message.choice(self.kinds.index(test.kind))
                test.write(message)
        if self.book.may_scale and any(test.anchors for tests in rules for test in tests):
            message.symbols += [scaling.mode, *scaling.weights]
        return tuple(map(int, message.symbols))

    def read(self, symbols: Sequence[int]) -> tuple[list[tuple[Any, ...]], list[int], Scaling, _Reader]:
        """The rules, their outputs and then the default, the scaling, and the reader with its nats and places."""
        message, book = _Reader(self, symbols), self.book
        size, default = message.count(), message.choice(book.classes)
        rules, outputs, kinds = [], [], Counter[int]()
        for _ in range(size):
            output = message.choice(1 if book.one_output else book.classes)
            outputs.append(1 - default if book.one_output else output)
            length = message.weighted(_halves(self.max_tests)) + 1
            rules.append(
                tuple(KINDS[self.kinds[message.urn(kinds, len(self.kinds))]].read(message) for _ in range(length))
            )
        scaling = read_scaling(message, book) if message.anchors else Scaling()
        message.finish()
        return rules, [*outputs, default], scaling, message

    def list_nats(self, rules: Rules, outputs: Sequence[int], scaling: Scaling) -> float:
        return self.read(self.write(rules, outputs, scaling))[-1].nats

    def test_nats(self, test: Test) -> float:
        """What the test adds to an empty list, as a rule of its own."""
        if test not in self._known_nats:
            self._known_nats[test] = self.list_nats([[test]], [0, 1], Scaling()) - self._empty_nats
        return self._known_nats[test]

    @cached_property
    def _empty_nats(self) -> float:
        return self.list_nats([], [1], Scaling())


def list_code(setup: Setup, read: RowReader) -> ListCode:
    schema, options, places = setup.dataset.schema, setup.options, np.arange(setup.book.sample)
    block = read(places if schema.categorical else places[:1], places[:0])
    categories = {column: block.features[:, column].copy() for column in schema.categorical}
    return ListCode(
        setup.book, schema, options.kind_names, options.max_tests, setup.positions, categories, block.categories
    )


def decode(setup: Setup, code: ListCode, message: Sequence[int], read: RowReader) -> Candidate:
    """Rebuilds a list from its message. Every row that this reads goes uncounted."""
    rules, outputs, scaling, reader = code.read(message)
    if max(outputs) >= len(setup.classes):
        raise ValueError("the message names a class that the data does not have")
    candidate = with_anchors(setup, rules, outputs, scaling, read)
    if not all(test.is_valid(code.schema) for tests in rules for test in tests):
        raise ValueError("the message names a test that does not fit its column")
    uncounted = np.union1d(candidate.uncounted, setup.positions[sorted(reader.category_places)])
    return candidate._replace(message=tuple(message), nats=reader.nats, uncounted=uncounted)


def with_anchors(setup: Setup, rules: Any, outputs: Sequence[int], scaling: Scaling, read: RowReader) -> Candidate:
    """The list with what its distances need from the first rows of the draw: the anchors and the column scales."""
    wanted = sorted({anchor for tests in rules for test in tests for anchor in test.anchors})
    if not wanted:
        return Candidate(tuple(rules), tuple(outputs), setup.distance(None), ())
    anchors = np.flatnonzero(np.isin(setup.positions[: setup.book.pool], wanted))
    places = np.union1d(np.arange(setup.book.scaling_rows(scaling)), anchors)
    block = read(places, anchors)
    scales = column_scales(scaling, setup.book, block.features, block.class_indexes(setup.classes))
    named = setup.named_rows(block, places, anchors.tolist())
    return Candidate(tuple(rules), tuple(outputs), setup.distance(scales), named, uncounted=setup.positions[places])


def _halves(choices: int) -> list[float]:
    """Chances that halve from one choice to the next. The last two are equal, so they sum to 1."""
    return [0.5 ** min(choice + 1, choices - 1) for choice in range(choices)]


class _Writer:
    def __init__(self, code: ListCode) -> None:
        self.schema, self._code, self.symbols = code.schema, code, list[int]()

    def choice(self, chosen: int) -> None:
        self.symbols.append(chosen)

    def count(self, count: int) -> None:
        self.symbols.append(count)

    def decimal(self, number: float) -> None:
        if math.isnan(number) or number == 0:
            self.symbols.append(_ZERO if number == 0 else _NAN)
            return
        negative, digits, exponent = decimal_parts(number)
        self.symbols += [_NEGATIVE if negative else _POSITIVE, exponent - _LOWEST_EXPONENT, len(digits), *digits]

    def columns(self, columns: Sequence[int]) -> None:
        self.symbols += columns

    def anchor(self, position: int) -> None:
        self.symbols.append(int((self._code.positions[: self._code.book.pool] == position).argmax()))

    def category(self, column: int, text: str | None) -> None:
        values = self._code.categories[column]
        self.symbols.append(int((np.isnan(values) if text is None else values == category_code(text)).argmax()))


class _Reader(SymbolReader):
    def __init__(self, code: ListCode, symbols: Sequence[int]) -> None:
        super().__init__(symbols)
        self.schema, self._code = code.schema, code
        self.anchors, self.category_places = set[int](), set[int]()

    def decimal(self) -> float:
        if (form := self.weighted(_FORMS)) in (_ZERO, _NAN):
            return 0.0 if form == _ZERO else math.nan
        exponent, length = self.weighted(_EXPONENTS) + _LOWEST_EXPONENT, self.weighted(_LENGTHS)
        digits = [self.weighted(_FIRST_DIGITS), *(self.choice(10) for _ in range(length - 2))]
        digits += [self.weighted(_LAST_DIGITS)] if length > 1 else []
        return float(f"{'-' * (form == _NEGATIVE)}0.{''.join(map(str, digits))}e{exponent + 1}")

    def columns(self, count: int) -> tuple[int, ...]:
        return self.subset(count, self.schema.width)

    def anchor(self) -> int:
        place = self.choice(self._code.book.pool)
        self.anchors.add(place)
        return int(self._code.positions[place])

    def category(self, column: int) -> str | None:
        """A category is named by a row that has it. A common one occurs early in the draw, and so is cheap."""
        if column not in self.schema.categorical:
            raise ValueError("the message asks for a category of a numeric column")
        place = self.early(self._code.book.sample)
        self.category_places.add(place)
        return self._code.texts.get(float(self._code.categories[column][place]))
