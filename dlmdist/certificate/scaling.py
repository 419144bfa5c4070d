"""Column scales, as the decoder reads them from the message and the set-aside rows."""

from typing import Any

import numpy as np

from dlmdist.certificate.border_code import COLUMN_WEIGHTS, CONTRASTED, UNSCALED, WEIGHTED, Codebook, Scaling
from dlmdist.scores.moments import Moments, column_moments
from dlmdist.scores.sample import share_a_unit
from dlmdist.scores.standardise import column_spreads


def column_scales(scaling: Scaling, book: Codebook, features: Any, labels: np.ndarray) -> np.ndarray | None:
    """Return what each column is multiplied by. `features` and `labels` start with the first rows of the draw."""
    if scaling.mode == UNSCALED:
        return None
    rows = slice(book.scaling_rows(scaling))
    moments = column_moments(features[rows], labels[rows])
    varied = moments.deviations > 1e-150
    varied[list(book.categorical)] = False
    # A column that did not vary is left out.
    scales = np.zeros(book.columns)
    scales[varied] = 1 / column_spreads(moments)[varied]
    if scaling.mode == CONTRASTED and varied.any():
        scales[varied] = _contrasted(Moments(*(each[varied] for each in moments)), scales[varied])
    scales[list(book.categorical)] = 1.0
    if scaling.mode == WEIGHTED:
        scales *= np.array(COLUMN_WEIGHTS)[list(scaling.weights)]
    # Two digits are easy to read, and the same on every machine.
    return np.array([float(f"{scale:.1e}") for scale in scales.tolist()])


def fitted_rows(scaling: Scaling, book: Codebook) -> int:
    """Return how many first rows the scales were fitted to, labels and all. Errors on them would mislead."""
    return book.scaling_rows(scaling) if scaling.mode == CONTRASTED else 0


def _contrasted(moments: Moments, scales: np.ndarray) -> np.ndarray:
    """Columns count for more the further apart the classes lie in them."""
    if share_a_unit(moments.ranges):  # a pixel that is seldom lit must not be blown up
        scales = 1 / np.hypot(moments.deviations, 0.5 * np.quantile(moments.deviations, 0.9))
    contrasts = moments.contrasts * scales
    weights = contrasts + 0.3 * np.quantile(contrasts, 0.9)
    return np.asarray(scales * np.sqrt(weights / (weights.max() or 1.0)))
