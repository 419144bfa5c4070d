"""Theorem 1 of Marchand and Sokolova (JMLR 6, 2005), with its priors."""

import math
from typing import NamedTuple

from dlmdist.certificate.border_code import BALL, HALFSPACE, HOLE, log_zeta
from dlmdist.certificate.tails import log_choose

FAMILIES = ((BALL,), (BALL, HOLE), (HALFSPACE,))
"""The sets of kinds that have a prior."""


class Compression(NamedTuple):
    """A list's compression set, counted by class: negative, then positive."""

    rules: int
    rows: tuple[int, int]
    centres: tuple[int, int]


def list_prior_nats(kinds: tuple[int, ...], constrained: bool, compression: Compression) -> float:
    """-ln P for a two-class list."""
    r, (v, u), (cv, cu) = compression
    d = u + v
    if r == 0:
        return math.log(2)
    if kinds == (BALL,):
        pairing = 0.0 if constrained else cu * math.log(max(v, 1)) + cv * math.log(max(u, 1))
        return d * math.log(2) + math.lgamma(r + 1) + pairing
    per_rule = math.log(2 * d) if kinds == (BALL, HOLE) else math.log(2 * u * v)
    return -log_zeta(r) + r * (per_rule + (0.0 if constrained else math.log(d)))


def covering_prior_nats(default_rows: int, only_borders: int) -> float:
    """-ln P for a constrained set covering machine of balls and holes."""
    return log_choose(default_rows, only_borders) - log_zeta(only_borders)


def theorem1_bound(rows: int, named: int, counted: int, errors: int, prior_nats: float, delta: float) -> float:
    """`counted` is `rows` less the `named` ones and any that are set aside; `errors` is among those."""
    if errors >= counted:
        return 1.0
    nats = log_choose(rows, named) + log_choose(counted, errors) + prior_nats
    nats -= log_zeta(named) + log_zeta(errors) + math.log(delta)
    return -math.expm1(-nats / (counted - errors))
