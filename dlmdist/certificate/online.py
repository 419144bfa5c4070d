"""Risk bounds for on-line learners, after Cesa-Bianchi, Conconi and Gentile. Losses lie in [0, max_loss]."""

import math

import numpy as np

from dlmdist.certificate.tails import binomial_bound, kl_bound


def stream_share(announced: bool) -> float:
    """The share of delta that `fit` keeps for the certificates of a stream that follows it, so that all hold at once.

    Unless the settings announce a stream, the share is too small to show in the certificate of `fit`.
    """
    return 0.5 if announced else 1e-7


def has_whole_losses(grouping: str | None) -> bool:
    """Whether a classifier is wholly right or wholly wrong on each independent draw."""
    return grouping in (None, "copies")


def later_rows_bound(rows: int, loss: float, nats: float, delta: float, max_loss: float | None) -> float:
    """For a hypothesis with this total loss on independent draws that it has not seen.

    `max_loss` is None if each draw's loss is 0 or 1. A group is one draw, whose loss is the mean over its rows.
    """
    if max_loss is None:
        return float(binomial_bound(rows, math.ceil(loss - 1e-6), nats, delta))  # a sum of fractions may be rounded
    return max_loss * (kl_bound(loss / rows / max_loss, (nats - math.log(delta)) / rows) if rows else 1.0)


def average_bound(total: float, rows: int, delta: float, max_loss: float) -> float:
    """Lemma 1 and Theorem 2, from the cumulative loss or any upper bound on it."""
    return min(max_loss, total / rows + max_loss * math.sqrt(-2 * math.log(delta) / rows))


def penalized_estimates(losses: np.ndarray, later: np.ndarray, rows: int, delta: float, max_loss: float) -> np.ndarray:
    """What the penalised choice minimises, for hypotheses with these total losses on `later` rows each."""
    return losses / later + max_loss * np.sqrt((math.log(2 * rows * (rows + 1)) - math.log(delta)) / (2 * later))


def penalized_bound(total: float, rows: int, delta: float, max_loss: float) -> float:
    """Theorem 3, from the cumulative loss or any upper bound on it."""
    return min(max_loss, total / rows + 6 * max_loss * math.sqrt((math.log(2 * (rows + 1)) - math.log(delta)) / rows))


def mistake_bound(hinge: float, complexity: float) -> float:
    """The most mistakes of a p-norm Perceptron, given a comparator's S and C."""
    return hinge + complexity + math.sqrt(complexity * hinge)


def ridge_loss_bound(least_loss: float, log_determinant: float, max_loss: float) -> float:
    """The most loss of ridge, given the least regularised loss and the sum of ln(1 + eigenvalue / alpha)."""
    return least_loss + max_loss * log_determinant
