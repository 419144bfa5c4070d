"""Theorem 1 of Marchand and Sokolova (JMLR 6, 2005), with its priors for two-class lists.

A list is rebuilt from d of the m rows, its compression set, and from a message with the prior chance P. If it errs on k
of the other rows, then with probability 1 - delta, and with zeta(a) = 6 / (pi (a + 1))^2, its risk is at most

    1 - exp(-[ln C(m, d) + ln C(m - d, k) - ln P - ln zeta(d) - ln zeta(k) - ln delta] / (m - d - k)).
"""

import math
from typing import Any, NamedTuple

from dlmdist.certificate.border_code import NUMBERED_KINDS, Codebook, Draft, encode, parse
from dlmdist.certificate.symbols import log_zeta
from dlmdist.certificate.tails import log_choose
from dlmdist.rules.kinds import Ball, Halfspace, Hole

BALLS, BALLS_AND_HOLES, HALFSPACES = FAMILIES = tuple(
    tuple(map(NUMBERED_KINDS.index, kinds)) for kinds in ((Ball,), (Ball, Hole), (Halfspace,))
)
"""The sets of kinds for which the paper gives a prior. The settings pick the prior, not the rules that were found."""


class Compression(NamedTuple):
    """A list's size, and its compression set counted by class: negative, then positive."""

    rules: int
    rows: tuple[int, int]
    centres: tuple[int, int]


class Theorem1(NamedTuple):
    """What the theorem needs to know of a fit, whose kinds must be one of the FAMILIES."""

    book: Codebook
    forms: int
    """It is 2 if the data chooses between a conjunction and a disjunction, and otherwise 1."""
    rows: int
    """A named row may also be a set-aside one, so the compression set is chosen among all rows."""
    delta: float

    def bound(self, draft: Draft, labels: Any, counted: int, errors: int) -> float:
        """Bound the risk of a list with these errors on the counted rows. `labels` gives the class of each place."""
        book, named, centres = self.book, self.book.named_rows(draft), draft.anchors

        def by_class(places: set[int]) -> tuple[int, int]:
            positives = int(sum(labels[place] for place in places))
            return len(places) - positives, positives

        if draft.clauses and book.one_output and book.constrained and book.kinds == BALLS_AND_HOLES:
            nats = covering_prior_nats(by_class(named)[draft.default], by_class(named - centres)[draft.default])
        else:
            compression = Compression(len(draft.clauses), by_class(named), by_class(centres))
            nats = list_prior_nats(book.kinds, book.constrained, compression)
        # The paper fixes the form and the scaling beforehand. Where the data chooses them, the message pays for it.
        nats += math.log(self.forms)
        if book.may_scale:
            nats += parse(book, encode(book, draft, labels)).scaling_nats
        return theorem1_bound(self.rows, len(named), counted, errors, nats, self.delta)


def list_prior_nats(kinds: tuple[int, ...], constrained: bool, compression: Compression) -> float:
    """Return -ln P for a list of r rules, with u positive and v negative named rows, of which cu and cv are centres.

    kinds            P                           P if constrained
    balls            2^-d v^-cu u^-cv / r!       2^-d / r!
    balls and holes  zeta(r) 2^-r d^-2r          zeta(r) 2^-r d^-r
    half-spaces      zeta(r) (2uv)^-r d^-r       zeta(r) (2uv)^-r
    """
    r, (v, u), (cv, cu) = compression
    d = u + v
    if r == 0:  # either class may be the default
        return math.log(2)
    if kinds == BALLS:
        pairing = 0.0 if constrained else cu * math.log(max(v, 1)) + cv * math.log(max(u, 1))
        return d * math.log(2) + math.lgamma(r + 1) + pairing
    per_rule = math.log(2 * d) if kinds == BALLS_AND_HOLES else math.log(2 * u * v)
    return -log_zeta(r) + r * (per_rule + (0.0 if constrained else math.log(d)))


def covering_prior_nats(default_rows: int, only_borders: int) -> float:
    """Return -ln P for a constrained set covering machine of balls and holes.

    Its message only says which of the named rows of the default's class are borders and not centres.
    """
    return log_choose(default_rows, only_borders) - log_zeta(only_borders)


def theorem1_bound(rows: int, named: int, counted: int, errors: int, prior_nats: float, delta: float) -> float:
    """`counted` stands for m - d. It is `rows` less the `named` ones and any that are set aside."""
    if errors >= counted:
        return 1.0
    nats = log_choose(rows, named) + log_choose(counted, errors) + prior_nats
    nats -= log_zeta(named) + log_zeta(errors) + math.log(delta)
    return -math.expm1(-nats / (counted - errors))
