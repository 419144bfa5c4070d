"""Euclidean bucket codes from a float32 matrix product. They equal the codes of the exact distances.

With u = 2^-24 and N the sum of two centred rows' squared norms, the product errs by at most (columns * u) N, and by
nothing if the rows are whole numbers with norms under 2^12. Rounding the rows, the norms and the arithmetic below adds
less than 20 u (N + |base|). Where both ends of that interval share a bucket, the exact distance lies in it too. The
other pairs are computed exactly.
"""

from typing import Any

import numpy as np

from dlmdist.scores.approximation import has_plain_products
from dlmdist.scores.compiled import kernel, leaf
from dlmdist.scores.greedy.buckets import TILE, UNWRITTEN, log_code, log_steps
from dlmdist.scores.metric import Metric

_ROUNDING = 2.0**-24
_CELLS_AT_ONCE = 1 << 18
_CHEAP_COLUMNS = 32
_STRIP = 4


class Products:
    def __init__(self, metric: Metric, features: np.ndarray, places: np.ndarray) -> None:
        """Row r of the search is `features[places[r]]`."""
        self.metric, self.features, self.places = metric, features, places
        width = len(metric.columns)
        low, high = metric.scaled(np.array([features.min(axis=0), features.max(axis=0)]))
        spread = float((high - low).max())
        self.usable = 1e-100 < spread < 1e100
        step = max(1, _CELLS_AT_ONCE // width)
        small = np.square((high - low) / 2 + 0.5).sum() < 1 / _ROUNDING
        self.whole = bool(small and (metric.factors == 1).all()) and (
            features.dtype == np.uint8
            or all(np.array_equal(np.rint(part), part) for part in np.split(features, range(step, len(places), step)))
        )
        centre = np.rint((low + high) / 2) if self.whole else np.median(metric.scaled(features[:255]), axis=0)
        self.unit = 2.0 ** -int(np.frexp(spread)[1]) if self.usable else 1.0
        self.rows, self.norms = np.empty((len(places), width), np.float32), np.empty(len(places))
        for start in range(0, len(places), step):
            centred = metric.scaled(features[places[start : start + step]])
            centred -= centre
            centred *= self.unit
            self.rows[start : start + step] = centred
            self.norms[start : start + step] = np.einsum("ij,ij->i", centred, centred)
        self.norms32 = self.norms.astype(np.float32)
        self.error = (24 + (0 if self.whole else width / (1 - width * _ROUNDING))) * _ROUNDING

    @staticmethod
    def applies(metric: Metric, features: Any) -> bool:
        return metric.name == "euclidean" and 0 < len(metric.columns) < 1 << 20 and has_plain_products(metric, features)

    def whole_distances(self, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Exact, if the rows are `whole`."""
        products = self.rows[centres] @ self.rows[rows].T
        return np.asarray((self.norms[centres, None] + self.norms[rows] - 2 * products) / self.unit**2)

    def encode(
        self, products: np.ndarray, centres: np.ndarray, keys: np.ndarray, rows: np.ndarray, buckets: int, out: Any
    ) -> None:
        """`products` is rows by centres, as one sheet or as one for each tile, and `out` tiles by rows by centres."""
        self._encode(products, self._tile_terms(centres, keys), centres, keys, rows, buckets, out)

    def codes(self, centres: np.ndarray, keys: np.ndarray, rows: np.ndarray, buckets: int, out: np.ndarray) -> None:
        """The products are made a few tiles at a time, so that they stay in the cache."""
        gathered, own, terms = self.rows.take(rows, axis=0), self.rows[centres], self._tile_terms(centres, keys)
        step = max(1, _CELLS_AT_ONCE * max(1, own.shape[1] // _CHEAP_COLUMNS) // (TILE * max(1, len(rows))))
        room = np.empty(len(rows) * min(step * TILE, len(centres)), np.float32)
        for start in range(0, len(out), step):
            tiles, part = slice(start, start + step), slice(start * TILE, (start + step) * TILE)
            products = room[: len(rows) * len(own[part])].reshape(1, len(rows), len(own[part]))
            np.matmul(gathered, own[part].T, out=products[0])
            self._encode(products, terms[tiles], centres[part], keys[part], rows, buckets, out[tiles])

    def line(self, centre: int, key: np.ndarray, buckets: int) -> np.ndarray:
        """One centre's codes for all rows, as a column."""
        centres, keys, out = np.array([centre]), key[None], np.empty((1, len(self.rows), 1), np.uint8)
        _sure_line(self.rows @ self.rows[centre], self.norms32, self._terms(centres, keys)[:, 0], buckets, out.ravel())
        if len(doubts := np.flatnonzero(out.ravel() == UNWRITTEN)):
            pairs = np.column_stack([doubts, np.zeros_like(doubts)])
            self._settle(pairs, centres, keys, np.arange(len(self.rows)), buckets, out)
        return out[0]

    def _encode(
        self,
        products: np.ndarray,
        terms: np.ndarray,
        centres: np.ndarray,
        keys: np.ndarray,
        rows: np.ndarray,
        buckets: int,
        out: np.ndarray,
    ) -> None:
        lines = np.empty(len(out) * len(rows) + 1, np.int64)
        if count := _sure_codes(products, self.norms32.take(rows), terms, buckets, out, lines):
            self._settle(_unwritten(out, lines[:count]), centres, keys, rows, buckets, out)

    def _settle(
        self, pairs: np.ndarray, centres: np.ndarray, keys: np.ndarray, rows: np.ndarray, buckets: int, out: np.ndarray
    ) -> None:
        first, second = self.places[rows[pairs[:, 0]]], self.places[centres[pairs[:, 1]]]
        distances = paired_squares(self.features, first, second, self.metric.columns, self.metric.factors)
        _exact_codes(distances, pairs, keys, buckets, out)

    def _terms(self, centres: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """For each centre: the norm less the base, the scale, two parts of the error, and the key's rest."""
        base, scale, norms = keys[:, 0] * self.unit**2, keys[:, 1] / self.unit**2, self.norms[centres]
        fits = (scale > 1e-20) & (scale < 1e25) & (np.abs(base) < 1e9)
        base, scale = np.where(fits, base, 0.0), np.where(fits, scale, 0.0)
        fixed = np.where(fits, scale * (self.error * (norms + np.abs(base)) + 1e-30), 1e30)
        return np.array([norms - base, scale, scale * self.error, fixed, *keys[:, 2:].T], np.float32)

    def _tile_terms(self, centres: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """A line for each tile, with the first term of all its centres, then the second, and so on."""
        terms = self._terms(centres, keys)
        return terms.reshape(len(terms), -1, TILE).swapaxes(0, 1).reshape(-1, len(terms) * TILE)


@leaf
def _sure_code(product: np.float32, norm: np.float32, terms: tuple[np.float32, ...], most: np.int32) -> np.uint8:
    """UNWRITTEN for a pair that is too near an edge."""
    shift, scale, growing, fixed, rate, slope, start, span = terms
    height, error = (norm + shift - (product + product)) * scale, norm * growing + fixed
    low = log_steps(height - error, rate, slope, start, span)
    high = log_steps(height + error, rate, slope, start, span)
    return np.uint8((low if low < most else most) if low == high else UNWRITTEN)


@leaf
def _every(terms: np.ndarray, at: int, step: int) -> tuple[np.float32, ...]:
    first = terms[at], terms[at + step], terms[at + 2 * step], terms[at + 3 * step]
    return (*first, terms[at + 4 * step], terms[at + 5 * step], terms[at + 6 * step], terms[at + 7 * step])


@leaf
def _sure_line(products: np.ndarray, norms: np.ndarray, terms: np.ndarray, buckets: int, out: np.ndarray) -> None:
    own = _every(terms, 0, 1)
    for r in range(len(out)):
        out[r] = _sure_code(products[r], norms[r], own, np.int32(buckets - 1))


@leaf
def _sure_codes(
    products: np.ndarray, norms: np.ndarray, terms: np.ndarray, buckets: int, out: np.ndarray, doubtful: np.ndarray
) -> int:
    """Lists the lines of `out` with an UNWRITTEN code, and returns their number."""
    most, count = np.int32(buckets - 1), 0
    for first in range(0, len(norms), _STRIP):
        for t in range(len(terms)):
            sheet, offset = (products[t], 0) if len(products) > 1 else (products[0], t * TILE)
            own = terms[t]
            for r in range(first, min(first + _STRIP, len(norms))):
                line, codes, norm, highest = sheet[r, offset:], out[t, r], norms[r], np.uint8(0)
                for s in range(TILE):
                    codes[s] = code = _sure_code(line[s], norm, _every(own, s, TILE), most)
                    highest = max(highest, code)
                doubtful[count] = t * len(norms) + r
                count += highest == UNWRITTEN
    return count


@kernel
def _unwritten(out: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The row and the centre of each pair that has no code yet."""
    pairs, found = np.empty((len(lines) * TILE, 2), np.int64), 0
    for place in lines:
        t, r = divmod(place, out.shape[1])
        for s in range(TILE):
            if out[t, r, s] == UNWRITTEN:
                pairs[found, 0], pairs[found, 1] = r, t * TILE + s
                found += 1
    return pairs[:found]


@kernel
def _exact_codes(distances: np.ndarray, pairs: np.ndarray, keys: np.ndarray, buckets: int, out: np.ndarray) -> None:
    for i in range(len(pairs)):
        r, s = pairs[i, 0], pairs[i, 1]
        out[s // TILE, r, s % TILE] = log_code(distances[i], keys[s], buckets)


@kernel
def paired_squares(
    features: np.ndarray, first: np.ndarray, second: np.ndarray, columns: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """The bits of `sums.dense_sums` for scattered pairs of rows. Four sums advance together, each in column order."""
    out, last = np.empty(len(first) + 3), len(first) - 1
    for i in range(0, len(first), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a0, a1, a2, a3 = features[first[i]], features[first[i1]], features[first[i2]], features[first[i3]]
        b0, b1, b2, b3 = features[second[i]], features[second[i1]], features[second[i2]], features[second[i3]]
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(columns)):
            c, f = columns[j], factors[j]
            g0, g1, g2, g3 = a0[c] * f - b0[c] * f, a1[c] * f - b1[c] * f, a2[c] * f - b2[c] * f, a3[c] * f - b3[c] * f
            s0, s1, s2, s3 = s0 + g0 * g0, s1 + g1 * g1, s2 + g2 * g2, s3 + g3 * g3
        out[i], out[i + 1], out[i + 2], out[i + 3] = s0, s1, s2, s3
    return out[: len(first)]


@leaf
def transpose_tiles(matrix: np.ndarray, out: np.ndarray) -> None:
    """Writes tiles by columns by rows. Eight rows at a time are read in step, which is quicker than NumPy's copy."""
    for t in range(len(out)):
        for i in range(0, TILE, 8):
            lines, target = matrix[t * TILE + i :], out[t]
            for j in range(len(target)):
                for k in range(8):
                    target[j, np.uint64(i + k)] = lines[k, j]
