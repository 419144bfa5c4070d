"""The histogram kernel against NumPy's unbuffered addition, which also adds in the order given."""

import numpy as np
import pytest

from dlmdist.scores.histogram import add_histograms


@pytest.mark.parametrize("width", [1, 7, 8, 63, 64])
def test_weights_are_added_in_the_order_given(width):
    random = np.random.default_rng(width)
    codes = random.integers(9, size=(200, width), dtype=np.uint8)
    rows, weights = random.integers(200, size=333, dtype=np.uint32), random.normal(size=333) ** 9
    found, expected = np.ones((2, 9, width))
    add_histograms(codes, rows, weights, found)
    np.add.at(expected, (codes[rows], np.arange(width)), weights[:, None])
    assert np.array_equal(found, expected)
