"""The reader of both codes for lists, and the only place where the length of a message is added up.

A message is a sequence of whole numbers, its symbols. Each method reads symbols under a distribution whose chances sum
to at most 1, and adds -ln of their chance to `nats`. If a code chooses each call from the settings and the earlier
symbols alone, then exp(-nats) sums to at most 1 over all its messages, which is all that the certificate asks of it.
"""

import math
from collections import Counter
from collections.abc import Sequence

from dlmdist.certificate.tails import log_choose


def log_zeta(count: int) -> float:
    """Return ln of the chance 6 / (pi (count + 1))^2. By Euler's series, these chances sum to 1."""
    return math.log(6 / math.pi**2) - 2 * math.log(count + 1)


class SymbolReader:
    """Reads one message. Every method raises ValueError if the next symbols are not among its choices."""

    def __init__(self, message: Sequence[int]) -> None:
        self.nats = 0.0
        self._message, self._place = message, 0

    def _next(self, low: int, high: int) -> int:
        if self._place == len(self._message):
            raise ValueError("the message ends early")
        symbol = self._message[self._place]
        if not low <= symbol < high:
            raise ValueError(f"symbol {self._place} of the message is out of range")
        self._place += 1
        return symbol

    def finish(self) -> None:
        if self._place != len(self._message):
            raise ValueError("the message has symbols after its end")

    def count(self) -> int:
        """Read any whole number from 0, such as the number of rules."""
        symbol = self._next(0, len(self._message))  # no message can go on to list more things than it has symbols
        self.nats -= log_zeta(symbol)
        return symbol

    def choice(self, choices: int) -> int:
        """Read one of several equally likely choices."""
        symbol = self._next(0, choices)
        self.nats += math.log(choices)
        return symbol

    def weighted(self, chances: Sequence[float]) -> int:
        """Read a choice with these chances, which must sum to at most 1. Only the first of them may be 0."""
        symbol = self._next(0 if chances[0] else 1, len(chances))
        self.nats -= math.log(chances[symbol])
        return symbol

    def urn(self, seen: Counter[int], choices: int) -> int:
        """Read a choice that gets likelier each time it is made, by the Krichevsky-Trofimov estimate."""
        symbol = self._next(0, choices)
        self.nats += math.log((seen.total() + choices / 2) / (seen[symbol] + 0.5))
        seen[symbol] += 1
        return symbol

    def early(self, choices: int) -> int:
        """Read a choice whose chance falls about as 1 / (choice + 1). The chances telescope to 1."""
        symbol = self._next(0, choices)
        self.nats += math.log(math.log(choices + 1) / math.log1p(1 / (symbol + 1)))
        return symbol

    def favouring(self, favourites: set[int], share: float, choices: int) -> int:
        """Read a choice where the `favourites` divide this share of the chance equally, and all choices the rest."""
        symbol = self._next(0, choices)
        self.nats += math.log(len(favourites) / share if symbol in favourites else choices / (1 - share))
        return symbol

    def subset(self, size: int, choices: int) -> tuple[int, ...]:
        """Read one of the equally likely sets of this size, in ascending order."""
        members: list[int] = []
        for _ in range(size):
            members.append(self._next(members[-1] + 1 if members else 0, choices))
        self.nats += log_choose(choices, size)
        return tuple(members)
