"""On-line ridge regression, linear and with a kernel. `learn` returns each row's error before clipping."""

import math
from typing import Any

import numpy as np
lazy from scipy.linalg import solve_triangular

from dlmdist.online.features import Encoder, dense
from dlmdist.online.kernels import ridge_pass


class Ridge:
    support = None

    def __init__(self, encoder: Encoder, alpha: float, traced: bool) -> None:
        self._alpha, self.seen, width = alpha, 0, encoder.width
        self.least_loss = self.log_determinant = 0.0
        self._factor = math.sqrt(alpha) * np.eye(width, width + 1)
        self._sums = np.zeros((2, width))
        self._path = [np.zeros((1, width))] if traced else []

    def learn(self, rows: Any, targets: np.ndarray) -> np.ndarray:
        path = np.empty((len(targets) if self._path else 0, len(self._factor)))
        errors, shrinkages = ridge_pass(dense(rows), targets, self._factor, self._sums, path)
        if self._path:
            self._path.append(path)
            self.least_loss += float(((errors * shrinkages) ** 2).sum())
            self.log_determinant -= 2 * float(np.log(shrinkages).sum())
        self.seen += len(targets)
        return errors

    def widen(self, older: Encoder, encoder: Encoder) -> None:
        self._sums = encoder.pad(self._sums, older)
        self._factor = np.ascontiguousarray(encoder.pad(encoder.pad(self._factor, older), older, axis=0))
        new = np.flatnonzero(self._factor.diagonal() == 0)
        self._factor[new, new] = math.sqrt(self._alpha)

    def current(self) -> np.ndarray:
        return self._sums[0].copy()

    def average(self) -> np.ndarray:
        return self._sums[1] / self.seen

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.seen + 1), np.concatenate(self._path)

    def state(self) -> dict[str, np.ndarray]:
        return {"factor": self._factor, "sums": self._sums}

    def restore(self, state: dict[str, np.ndarray], support: np.ndarray | None, seen: int) -> None:
        self._factor[:], self._sums[:], self.seen = state["factor"], state["sums"], seen


class KernelRidge:
    """With L L' = K + alpha I and L z = y, row t's error before it is learnt is L[t, t] z[t]."""

    def __init__(self, encoder: Encoder, alpha: float, traced: bool) -> None:
        self._encoder, self._alpha, self.seen = encoder, alpha, 0
        self.least_loss = self.log_determinant = 0.0
        self.support = np.empty((0, encoder.width))
        self._targets, self._z = np.empty(0), np.empty(0)
        self._lower = np.empty((0, 0))

    def learn(self, rows: Any, targets: np.ndarray) -> np.ndarray:
        old, new = len(self.support), len(targets)
        side = _solve(self._lower, self._encoder.gram(self.support, rows)).T
        try:
            corner = np.linalg.cholesky(self._encoder.gram(rows, rows) + self._alpha * np.eye(new) - side @ side.T)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"alpha={self._alpha:g} is lost in the rounding of the kernel's values; raise it, or scale the columns"
            ) from None
        z = _solve(corner, targets - side @ self._z)
        self._lower = np.block([[self._lower, np.zeros((old, new))], [side, corner]])
        self.support = np.concatenate([self.support, rows])
        self._targets, self._z = np.concatenate([self._targets, targets]), np.concatenate([self._z, z])
        self.least_loss += self._alpha * float(z @ z)
        self.log_determinant += float(np.log(corner.diagonal() ** 2 / self._alpha).sum())
        self.seen += new
        return corner.diagonal() * z

    def widen(self, older: Encoder, encoder: Encoder) -> None:
        self._encoder, self.support = encoder, encoder.pad(self.support, older)

    def current(self) -> np.ndarray:
        return _solve(self._lower, self._z, "T")

    def average(self) -> np.ndarray:
        return _solve(self._lower, self._z * (1 - np.arange(len(self._z)) / len(self._z)), "T")

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        steps = self._z[:, None] * _solve(self._lower, np.eye(self.seen))
        return np.arange(self.seen + 1), np.vstack([np.zeros(self.seen), steps.cumsum(axis=0)])

    def state(self) -> dict[str, np.ndarray]:
        return {"targets": self._targets}

    def restore(self, state: dict[str, np.ndarray], support: np.ndarray | None, seen: int) -> None:
        assert support is not None
        self.learn(support, state["targets"].reshape(len(support)))  # the factor is too large for a model file
        self.seen = seen


def _solve(lower: np.ndarray, right: np.ndarray, transpose: str = "N") -> np.ndarray:
    return solve_triangular(lower, right, trans=transpose, lower=True, check_finite=False) if len(lower) else right
