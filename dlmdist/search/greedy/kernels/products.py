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
_CELLS_AT_ONCE = 1 << 17
"""The products that are made at once, so that they stay in the cache, for each _CHEAP_COLUMNS columns."""
_CHEAP_COLUMNS = 32
_STRIP = 4
"""The rows that are coded for one tile before the next, so that both the products and the codes are read in order."""


class ProductRows(NamedTuple):
    """The rows in float32, centred and in a power-of-two unit, with what their exact distances need."""

    centred: np.ndarray
    norms: np.ndarray
    """The squared lengths of the `centred` rows."""
    area: float
    """The square of the unit."""
    whole: bool
    """Whether the rows are small whole numbers, whose products are exact."""
    features: np.ndarray
    places: np.ndarray
    """Row r of the search is `features[places[r]]`."""
    columns: np.ndarray
    factors: np.ndarray


class BinnedCentres(NamedTuple):
    """Centres with their bins."""

    rows: np.ndarray
    maps: np.ndarray
    """The result of `log_maps`."""
    bins: int
    terms: np.ndarray
    """A line for each tile, with the first of `_sure_code`'s terms for all its centres, then the second, and so on."""


def product_rows(metric: Metric, features: Any, places: np.ndarray) -> ProductRows | None:
    """Return None unless the distances are Euclidean ones between dense rows, with no categories or missing values."""
    width = len(metric.columns)
    if metric.name != "euclidean" or not is_dense(features) or metric.mismatch.any() or not 0 < width < 1 << 20:
        return None
    low, high = metric.scaled(np.array([features.min(axis=0), features.max(axis=0)]))
    if not 1e-100 < (spread := (high - low).max()) < 1e100:  # a missing value fails this too
        return None
    parts = np.array_split(features, 1 + features.size // _CELLS_AT_ONCE)
    small = np.square((high - low) / 2 + 0.5).sum() < 1 / _ROUNDING
    whole = bool(small and (metric.factors == 1).all()) and (
        features.dtype == np.uint8 or all(np.array_equal(np.rint(part), part) for part in parts)
    )
    centre = np.rint((low + high) / 2) if whole else np.median(metric.scaled(features[:255]), axis=0)
    features, unit = read_only(features), 2.0 ** -int(np.frexp(spread)[1])
    centred = np.empty((len(places), width), np.float32)
    centre_rows(features, places, metric.columns, metric.factors, centre, unit, centred)
    norms = np.einsum("ij,ij->i", centred, centred, dtype=np.float64)
    return ProductRows(centred, norms, unit**2, whole, features, places, metric.columns, metric.factors)


def whole_distances(data: ProductRows, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return distances as centres by rows. They are exact if the rows are `whole`."""
    products = data.centred[centres] @ data.centred[rows].T
    return np.asarray((data.norms[centres, None] + data.norms[rows] - 2 * products) / data.area)


def binned_centres(data: ProductRows, centres: np.ndarray, maps: np.ndarray, bins: int) -> BinnedCentres:
    """The terms are a centre's norm less its base, its scale, the two parts of its error, and the rest of its map."""
    width, norms = len(data.columns), data.norms[centres]
    error = (24 + (0 if data.whole else width / (1 - width * _ROUNDING))) * _ROUNDING
    base, scale = maps[:, 0] * data.area, maps[:, 1] / data.area
    fits = (scale > 1e-20) & (scale < 1e25) & (np.abs(base) < 1e9)
    base, scale = np.where(fits, base, 0.0), np.where(fits, scale, 0.0)
    fixed = np.where(fits, scale * (error * (norms + np.abs(base)) + 1e-30), 1e30)
    terms = np.array([norms - base, scale, scale * error, fixed, *maps[:, 2:].T], np.float32)
    tiles = -(-len(centres) // TILE)
    return BinnedCentres(centres, maps, bins, terms.reshape(len(terms), tiles, -1).swapaxes(0, 1).reshape(tiles, -1))


def product_codes(data: ProductRows, centres: BinnedCentres, rows: np.ndarray) -> np.ndarray:
    """Return the codes of these rows, as tiles by rows by centres. There is either one centre, or whole tiles."""
    own, (ids, maps, bins, terms) = data.centred[centres.rows], centres
    gathered = data.centred if len(rows) == len(data.centred) else data.centred.take(rows, axis=0)
    out = np.empty((len(terms), len(rows), min(TILE, len(own))), np.uint8)
    if len(own) == 1:
        _code_centre(data, gathered @ own[0], centres, 0, rows, data.norms[rows].astype(np.float32), out.ravel())
        return out
    step = 1 + _CELLS_AT_ONCE * max(1, own.shape[1] // _CHEAP_COLUMNS) // (TILE * len(rows))
    for start in range(0, len(out), step):
        tiles, part = slice(start, start + step), slice(start * TILE, (start + step) * TILE)
        some = BinnedCentres(ids[part], maps[part], bins, terms[tiles])
        code_by_rows(data, gathered @ own[part].T, some, rows, out[tiles], 0)
    return out


@leaf
def _sure_code(product: np.float32, norm: np.float32, terms: tuple[np.float32, ...], most: np.int32) -> np.uint8:
    """Return NO_CODE for a pair that is too near an edge."""
    shift, scale, growing, fixed, rate, slope, start, span = terms
    height, error = (norm + shift - (product + product)) * scale, norm * growing + fixed
    low = log_steps(height - error, rate, slope, start, span)
    high = log_steps(height + error, rate, slope, start, span)
    return np.uint8((low if low < most else most) if low == high else NO_CODE)


@leaf
def _exact_code(data: ProductRows, product: np.float32, centres: BinnedCentres, place: int, row: int) -> int:
    """Code a pair from a distance that has the bits of `sums.dense_sums`."""
    centre, distance = centres.rows[place], 0.0
    if data.whole:
        distance = (data.norms[centre] + data.norms[row] - 2 * np.float64(product)) / data.area
    else:
        first, second = data.features[data.places[row]], data.features[data.places[centre]]
        for j in range(len(data.columns)):
            gap = first[data.columns[j]] * data.factors[j] - second[data.columns[j]] * data.factors[j]
            distance += gap * gap
    return log_code(distance, centres.maps[place], centres.bins)


@leaf
def _every(terms: np.ndarray, at: int, step: int) -> tuple[np.float32, ...]:
    first = terms[at], terms[at + step], terms[at + 2 * step], terms[at + 3 * step]
    return (*first, terms[at + 4 * step], terms[at + 5 * step], terms[at + 6 * step], terms[at + 7 * step])


@leaf
def _sure_codes(
    products: np.ndarray, norms: np.ndarray, centres: BinnedCentres, out: np.ndarray, first: int, doubtful: np.ndarray
) -> int:
    """List in `doubtful` the tiles and rows that still lack a code, and return their number."""
    most, count = np.int32(centres.bins - 1), 0
    for start in range(0, len(norms), _STRIP):
        for t in range(len(out)):
            terms = centres.terms[t]
            for r in range(start, min(start + _STRIP, len(norms))):
                line, codes, norm, highest = products[r, t * TILE :], out[t, first + r], norms[r], np.uint8(0)
                for s in range(TILE):
                    codes[s] = code = _sure_code(line[s], norm, _every(terms, s, TILE), most)
                    highest = max(highest, code)
                doubtful[count] = t * len(norms) + r
                count += highest == NO_CODE
    return count


@kernel
def code_by_rows(
    data: ProductRows, products: np.ndarray, centres: BinnedCentres, rows: np.ndarray, out: np.ndarray, first: int
) -> None:
    """Write codes to the lines of `out` from the `first` on, given `products` as rows by centres."""
    doubtful = np.empty(len(out) * len(rows), np.int64)
    for i in range(_sure_codes(products, data.norms[rows].astype(np.float32), centres, out, first, doubtful)):
        t, r = divmod(doubtful[i], len(rows))
        for s in range(TILE):
            if out[t, first + r, s] == NO_CODE:
                out[t, first + r, s] = _exact_code(data, products[r, t * TILE + s], centres, t * TILE + s, rows[r])


@leaf
def _code_centre(
    data: ProductRows,
    products: np.ndarray,
    centres: BinnedCentres,
    place: int,
    rows: np.ndarray,
    norms: np.ndarray,
    out: np.ndarray,
) -> None:
    terms = _every(centres.terms[place // TILE], place % TILE, min(TILE, len(centres.rows)))
    for start in range(0, len(rows), 4 * TILE):
        line, own_norms, codes, highest = products[start:], norms[start:], out[start : start + 4 * TILE], np.uint8(0)
        for r in range(len(codes)):
            codes[r] = code = _sure_code(line[r], own_norms[r], terms, np.int32(centres.bins - 1))
            highest = max(highest, code)
        for r in range(len(codes) if highest == NO_CODE else 0):
            if codes[r] == NO_CODE:
                codes[r] = _exact_code(data, line[r], centres, place, rows[start + r])


@kernel
def code_by_centres(
    data: ProductRows, products: np.ndarray, centres: BinnedCentres, rows: np.ndarray, out: np.ndarray, first: int
) -> None:
    """Do what `code_by_rows` does, given centres by rows. The codes of eight centres are transposed as one word."""
    norms, codes = data.norms[rows].astype(np.float32), np.zeros(len(rows), np.uint8)
    words, targets = np.zeros((TILE // 8, len(rows)), np.uint64), out.view(np.uint64)
    for t in range(len(out)):
        for s in range(TILE):
            place, word = t * TILE + s, words[s // 8]
            _code_centre(data, products[place], centres, place, rows, norms, codes)
            for r in range(len(rows)):
                word[r] = word[r] >> np.uint64(8) | np.uint64(codes[r]) << np.uint64(56)
        target = targets[t, first:]
        for r in range(len(rows)):
            for w in range(TILE // 8):
                target[r, w] = words[w, r]
