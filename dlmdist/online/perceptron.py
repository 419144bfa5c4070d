"""The p-norm Perceptron, and the kernel Perceptron. Targets are -1 and +1, and a score of 0 is a mistake."""

from typing import Any

import numpy as np

from dlmdist.online.features import Encoder, dense
from dlmdist.online.kernels import kernel_perceptron_pass, link, pair_sums, perceptron_pass, unpack


class Perceptron:
    support = None

    def __init__(self, encoder: Encoder, p: float, traced: bool) -> None:
        self._p, self.seen = p, 0
        self._sums = np.zeros((3, encoder.width))
        self._path = [(np.zeros(1, dtype=int), np.zeros((1, encoder.width)))] if traced else []

    def learn(self, rows: Any, targets: np.ndarray) -> np.ndarray:
        before = self._sums[:1].copy() if self._path else None
        mistakes = perceptron_pass(*unpack(rows), targets, self._sums, self.seen, self._p)
        if before is not None and len(updates := np.flatnonzero(mistakes)):
            thetas = np.vstack([before, targets[updates, None] * dense(rows[updates])]).cumsum(axis=0)[1:]
            self._path.append((self.seen + updates + 1, np.array([link(theta, self._p) for theta in thetas])))
        self.seen += len(targets)
        return mistakes

    def widen(self, older: Encoder, encoder: Encoder) -> None:
        self._sums = encoder.pad(self._sums, older)

    def current(self) -> np.ndarray:
        return link(self._sums[0], self._p)

    def average(self) -> np.ndarray:
        return link(self._sums[0] - self._sums[1] / self.seen, self._p)

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        times, weights = zip(*self._path, strict=True)
        return np.concatenate(times), np.concatenate(weights)

    def state(self) -> dict[str, np.ndarray]:
        return {"sums": self._sums[:2]}

    def restore(self, state: dict[str, np.ndarray], support: np.ndarray | None, seen: int) -> None:
        self._sums[:2], self.seen = state["sums"], seen
        self._sums[2] = self.current()


class KernelPerceptron:
    def __init__(self, encoder: Encoder, p: float, traced: bool) -> None:
        self._encoder, self.seen = encoder, 0
        self.support = np.empty((0, encoder.width))
        self._signs, self._times = np.empty(0), np.empty(0)

    def learn(self, rows: Any, targets: np.ndarray) -> np.ndarray:
        scores = pair_sums(self._signs[None], self._encoder.gram(rows, self.support), False)[0]
        mistakes = kernel_perceptron_pass(scores, self._encoder.gram(rows, rows), targets)
        updates = np.flatnonzero(mistakes)
        self.support = np.concatenate([self.support, rows[updates]])
        self._signs = np.concatenate([self._signs, targets[updates]])
        self._times = np.concatenate([self._times, self.seen + updates])
        self.seen += len(targets)
        return mistakes

    def widen(self, older: Encoder, encoder: Encoder) -> None:
        self._encoder, self.support = encoder, encoder.pad(self.support, older)

    def current(self) -> np.ndarray:
        return self._signs

    def average(self) -> np.ndarray:
        return self._signs * (1 - self._times / self.seen)

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self._signs)
        return np.append(0, self._times + 1).astype(int), np.tri(count + 1, count, -1) * self._signs

    def state(self) -> dict[str, np.ndarray]:
        return {"updates": np.column_stack([self._signs, self._times])}

    def restore(self, state: dict[str, np.ndarray], support: np.ndarray | None, seen: int) -> None:
        assert support is not None
        self._signs, self._times = state["updates"].reshape(len(support), 2).T.copy()
        self.support, self.seen = support, seen
