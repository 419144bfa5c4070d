"""From a block's features to scores. Certifying and predicting both go through `Scorer.scores`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from dlmdist.data.schema import category_code
from dlmdist.online.kernels import pair_sums, sparse_products, standardise
from dlmdist.online.model import Encoding, Kernel

WIDE = 4096
"""Past this many columns nothing is centred, so that sparse rows stay sparse."""
_TILE_NUMBERS = 1 << 17


def slices(rows: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


def dense(rows: Any) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


class Encoder:
    def __init__(self, encoding: Encoding, kernel: Kernel | None = None) -> None:
        self.encoding, self.kernel = encoding, kernel
        self.centres, self.scales = encoding.centres.values, encoding.scales.values
        self._columns = np.array([column for column, _ in encoding.categories], dtype=np.intp)
        self._codes = np.array([np.nan if text is None else category_code(text) for _, text in encoding.categories])
        self._ones = int(encoding.intercept and kernel is None)
        self.width = len(self.scales) + len(self._codes) + self._ones
        self._keeps_sparse = len(self.scales) > WIDE and not (kernel or encoding.categories or self.centres.any())

    def pad(self, values: np.ndarray, older: Encoder, axis: int = 1) -> np.ndarray:
        """The values for an older encoder's vectors, with zeros for the categories that have come since."""
        return np.insert(values, [older.width - self._ones] * (self.width - older.width), 0.0, axis)

    def narrow(self, encoded: Any, categories: int) -> Any:
        """The vectors as they were when the encoding had only so many categories."""
        later = slice(len(self.scales) + categories, self.width - self._ones)
        return encoded if categories == len(self._codes) else np.delete(encoded, later, axis=1)

    def tile_rows(self, features: Any) -> int:
        """How many rows to encode at a time, so that they stay in the cache."""
        if self._keeps_sparse and not isinstance(features, np.ndarray):
            return 4096
        if self.kernel:
            return max(16, min(512, 32 * _TILE_NUMBERS // self.width))
        return max(
            _TILE_NUMBERS // self.width, min(16 if self.width > WIDE else 128, 32 * _TILE_NUMBERS // self.width), 1
        )

    def __call__(self, features: Any) -> Any:
        """Float64 vectors, dense unless the rows are wide and sparse."""
        if features.shape[1] != len(self.scales):
            raise ValueError(f"the rows have {features.shape[1]} columns, and the model expects {len(self.scales)}")
        if self._keeps_sparse and not isinstance(features, np.ndarray):
            values = np.nan_to_num(features.data * self.scales[features.indices])
            scaled = csr_array((values, features.indices, features.indptr), shape=features.shape)
            return hstack([scaled, csr_array(np.ones((features.shape[0], self._ones)))], format="csr")
        features = np.ascontiguousarray(dense(features))
        encoded = standardise(features, self.centres, self.scales, self.width, self._ones)
        if len(self._codes):
            found = features[:, self._columns]
            matches = (found == self._codes) | (np.isnan(found) & np.isnan(self._codes))
            encoded[:, len(self.scales) : self.width - self._ones] = matches
        return encoded

    def gram(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The kernel's values between encoded rows, left by right."""
        assert self.kernel is not None
        values = pair_sums(left, right, self.kernel.name == "rbf")
        if self.kernel.name == "rbf":
            values *= -self.kernel.gamma
            np.exp(values, out=values)
        else:
            values = (self.kernel.gamma * values + self.kernel.coef0) ** self.kernel.degree
        values += self.encoding.intercept
        return values


@dataclass(frozen=True)
class Scorer:
    encoder: Encoder
    support: np.ndarray | None
    offset: float
    y_range: tuple[float, float] | None

    def tiles(self, features: Any, weights: np.ndarray) -> list[slice]:
        longest = max(len(weights), 0 if self.support is None else len(self.support))
        step = min(self.encoder.tile_rows(features), max(128, 8 * _TILE_NUMBERS // longest))
        return slices(features.shape[0], step)

    def scores(self, encoded: Any, weights: np.ndarray, categories: int) -> np.ndarray:
        """Hypotheses by rows, for hypotheses that know so many categories."""
        rows = self.encoder.narrow(encoded, categories)
        if self.support is not None:
            rows = self.encoder.gram(rows, np.ascontiguousarray(self.support[: weights.shape[1], : rows.shape[1]]))
        if isinstance(rows, np.ndarray):
            values = pair_sums(weights, rows, False)
        else:
            values = sparse_products(weights, rows.data, rows.indices, rows.indptr)
        if self.y_range is None:
            return values
        values += self.offset
        return np.fmin(np.fmax(values, self.y_range[0]), self.y_range[1])  # unlike clip, these leave no NaN
