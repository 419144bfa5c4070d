"""Euclidean codes from a float32 matrix product. They equal the codes of the exact distances.

With u = 2^-24 and N the sum of two centred rows' squared norms, the product errs by at most (columns * u) N, and by
nothing if the rows are whole numbers with norms under 2^12. Rounding the rows, the norms and the arithmetic below adds
less than 20 u (N + |base|). Where both ends of that interval share a bin, the exact distance lies in it too. The
other pairs are computed exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from dlmdist.scores.centring import centre_rows
from dlmdist.scores.compiled import kernel, leaf
from dlmdist.scores.histogram import NO_CODE, TILE
from dlmdist.scores.metric import Metric, is_dense, read_only
from dlmdist.search.greedy.kernels.bins import log_code, log_steps

_ROUNDING = 2.0**-24
_CELLS_AT_ONCE = 1 << 18
"""The products that are made at once, so that they stay in the cache, for each _CHEAP_COLUMNS columns."""
_CHEAP_COLUMNS = 32
_STRIP = 4
"""The rows that are coded for one tile before the next, so that both the products and the codes are read in order."""


class BinnedCentres(NamedTuple):
    """Centres with their bins."""

    rows: np.ndarray
    maps: np.ndarray
    """The result of `log_maps`."""
    bins: int

    def take(self, part: slice) -> "BinnedCentres":
        return BinnedCentres(self.rows[part], self.maps[part], self.bins)


def has_plain_products(metric: Metric, features: Any) -> bool:
    """Whether the distances are Euclidean ones between dense rows, with no categories and no missing values."""
    if metric.name != "euclidean" or not is_dense(features) or metric.mismatch.any():
        return False
    return 0 < len(metric.columns) < 1 << 20 and bool(features.dtype == np.uint8 or not np.isnan(features.min()))


class EuclideanProducts:
    """The rows in float32, centred and in a power-of-two unit. Row r of the search is `features[places[r]]`."""

    def __init__(self, metric: Metric, features: np.ndarray, places: np.ndarray) -> None:
        self.metric, self.features, self.places = metric, features, places
        width = len(metric.columns)
        low, high = metric.scaled(np.array([features.min(axis=0), features.max(axis=0)]))
        spread = float((high - low).max())
        self.usable = 1e-100 < spread < 1e100
        parts = np.array_split(features, 1 + features.size // _CELLS_AT_ONCE)
        small = np.square((high - low) / 2 + 0.5).sum() < 1 / _ROUNDING
        self.whole = bool(small and (metric.factors == 1).all()) and (
            features.dtype == np.uint8 or all(np.array_equal(np.rint(part), part) for part in parts)
        )
        centre = np.rint((low + high) / 2) if self.whole else np.median(metric.scaled(features[:255]), axis=0)
        self.unit = 2.0 ** -int(np.frexp(spread)[1]) if self.usable else 1.0
        self.rows = np.empty((len(places), width), np.float32)
        centre_rows(read_only(features), places, metric.columns, metric.factors, centre, self.unit, self.rows)
        self.norms = np.einsum("ij,ij->i", self.rows, self.rows, dtype=np.float64)
        self._norms32 = self.norms.astype(np.float32)
        self._error = (24 + (0 if self.whole else width / (1 - width * _ROUNDING))) * _ROUNDING

    def whole_distances(self, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return distances as centres by rows. They are exact if the rows are `whole`."""
        products = self.rows[centres] @ self.rows[rows].T
        return np.asarray((self.norms[centres, None] + self.norms[rows] - 2 * products) / self.unit**2)

    def codes(self, centres: BinnedCentres, rows: np.ndarray, out: np.ndarray) -> None:
        """Write the codes of these rows, as tiles by rows by centres."""
        gathered, own, terms = self.rows.take(rows, axis=0), self.rows[centres.rows], self.tile_terms(centres)
        step = max(1, _CELLS_AT_ONCE * max(1, own.shape[1] // _CHEAP_COLUMNS) // (TILE * max(1, len(rows))))
        room = np.empty(len(rows) * min(step * TILE, len(own)), np.float32)
        for start in range(0, len(out), step):
            tiles, part = slice(start, start + step), slice(start * TILE, (start + step) * TILE)
            products = room[: len(rows) * len(own[part])].reshape(1, len(rows), len(own[part]))
            np.matmul(gathered, own[part].T, out=products[0])
            self.encode(products, centres.take(part), terms[tiles], rows, out[tiles])

    def encode(
        self, products: np.ndarray, centres: BinnedCentres, terms: np.ndarray, rows: np.ndarray, out: np.ndarray
    ) -> None:
        """Do the same from `products`, which are rows by centres, as one sheet or as a sheet for each tile."""
        doubtful = np.empty(len(out) * len(rows) + 1, np.int64)
        if count := _sure_codes(products, self._norms32.take(rows), terms, centres.bins, out, doubtful):
            self._settle(_uncoded(out, doubtful[:count]), centres, rows, out)

    def codes_of_one(self, centre: BinnedCentres) -> np.ndarray:
        """Return one centre's codes for all rows."""
        products, out = self.rows @ self.rows[centre.rows[0]], np.empty(len(self.rows), np.uint8)
        _sure_codes_of_one(products, self._norms32, self._terms(centre)[:, 0], centre.bins, out)
        if len(rows := np.flatnonzero(out == NO_CODE)):
            self._settle(np.column_stack([rows, 0 * rows]), centre, np.arange(len(out)), out.reshape(1, -1, 1))
        return out

    def _settle(self, pairs: np.ndarray, centres: BinnedCentres, rows: np.ndarray, out: np.ndarray) -> None:
        """Code these pairs of a row and a centre from their exact distances."""
        first, second = self.places[rows[pairs[:, 0]]], self.places[centres.rows[pairs[:, 1]]]
        distances = _paired_squares(self.features, first, second, self.metric.columns, self.metric.factors)
        _exact_codes(distances, pairs, centres.maps, centres.bins, out)

    def _terms(self, centres: BinnedCentres) -> np.ndarray:
        """Return each centre's norm less its base, its scale, the two parts of its error, and the rest of its map."""
        maps, norms = centres.maps, self.norms[centres.rows]
        base, scale = maps[:, 0] * self.unit**2, maps[:, 1] / self.unit**2
        fits = (scale > 1e-20) & (scale < 1e25) & (np.abs(base) < 1e9)
        base, scale = np.where(fits, base, 0.0), np.where(fits, scale, 0.0)
        fixed = np.where(fits, scale * (self._error * (norms + np.abs(base)) + 1e-30), 1e30)
        return np.array([norms - base, scale, scale * self._error, fixed, *maps[:, 2:].T], np.float32)

    def tile_terms(self, centres: BinnedCentres) -> np.ndarray:
        """Return a line for each tile, with the first term of all its centres, then the second, and so on."""
        terms = self._terms(centres)
        return terms.reshape(len(terms), -1, TILE).swapaxes(0, 1).reshape(-1, len(terms) * TILE)


@leaf
def _sure_code(product: np.float32, norm: np.float32, terms: tuple[np.float32, ...], most: np.int32) -> np.uint8:
    """Return NO_CODE for a pair that is too near an edge."""
    shift, scale, growing, fixed, rate, slope, start, span = terms
    height, error = (norm + shift - (product + product)) * scale, norm * growing + fixed
    low = log_steps(height - error, rate, slope, start, span)
    high = log_steps(height + error, rate, slope, start, span)
    return np.uint8((low if low < most else most) if low == high else NO_CODE)


@leaf
def _every(terms: np.ndarray, at: int, step: int) -> tuple[np.float32, ...]:
    first = terms[at], terms[at + step], terms[at + 2 * step], terms[at + 3 * step]
    return (*first, terms[at + 4 * step], terms[at + 5 * step], terms[at + 6 * step], terms[at + 7 * step])


@leaf
def _sure_codes_of_one(products: np.ndarray, norms: np.ndarray, terms: np.ndarray, bins: int, out: np.ndarray) -> None:
    own = _every(terms, 0, 1)
    for r in range(len(out)):
        out[r] = _sure_code(products[r], norms[r], own, np.int32(bins - 1))


@leaf
def _sure_codes(
    products: np.ndarray, norms: np.ndarray, terms: np.ndarray, bins: int, out: np.ndarray, doubtful: np.ndarray
) -> int:
    """List in `doubtful` the lines of `out` that still lack a code, and return their number."""
    most, count = np.int32(bins - 1), 0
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
                count += highest == NO_CODE
    return count


@kernel
def _uncoded(out: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Return the row and the centre of each pair that has no code yet."""
    pairs, found = np.empty((len(lines) * TILE, 2), np.int64), 0
    for place in lines:
        t, r = divmod(place, out.shape[1])
        for s in range(TILE):
            if out[t, r, s] == NO_CODE:
                pairs[found, 0], pairs[found, 1] = r, t * TILE + s
                found += 1
    return pairs[:found]


@kernel
def _exact_codes(distances: np.ndarray, pairs: np.ndarray, maps: np.ndarray, bins: int, out: np.ndarray) -> None:
    for i in range(len(pairs)):
        r, s = pairs[i, 0], pairs[i, 1]
        out[s // TILE, r, s % TILE] = log_code(distances[i], maps[s], bins)


@kernel
def _paired_squares(
    features: np.ndarray, first: np.ndarray, second: np.ndarray, columns: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return the bits of `sums.dense_sums` for scattered pairs of rows. Four sums advance together, in column order."""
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
    """Write tiles by columns by rows. Eight rows at a time are read in step, which is quicker than NumPy's copy."""
    for t in range(len(out)):
        for i in range(0, TILE, 8):
            lines, target = matrix[t * TILE + i :], out[t]
            for j in range(len(target)):
                for k in range(8):
                    target[j, np.uint64(i + k)] = lines[k, j]
