"""What finding equivalent columns adds to a default fit, in CPU time: python benchmarks/equivalents.py"""

import time
from unittest.mock import patch

import numpy as np
from common import generated, header, load, row

from dlmdist import DecisionListMachine
from dlmdist.search import equivalents
from dlmdist.search.equivalents import EquivalentColumns

MOST_ADDED_SHARE = 0.1


def markers():
    """600 rows by 300,000 markers in blocks of five copies, under (A and B) or C."""
    X = np.repeat(np.random.default_rng(0).random((600, 60_000), dtype=np.float32) < 0.3, 5, axis=1).view(np.uint8)
    return X, (X[:, 10] & X[:, 5000]) | X[:, 200_000]


def long_table():
    """A million rows in which every column has a copy, so that each test is confirmed on all rows."""
    X, y = generated(1_000_000, columns=8)
    return np.hstack([X, -X]), y


def counting(method, spent):
    def timed_method(*arguments):
        start = time.thread_time()
        result = method(*arguments)
        spent.append(time.thread_time() - start)
        return result

    return timed_method


header("table", "fit (CPU s)", "equivalents (CPU s)", "found", f"at most {MOST_ADDED_SHARE:.0%}")
for name, make in (("markers", markers), ("long table", long_table), ("MNIST", lambda: load("mnist")[:2])):
    X, y = make()
    DecisionListMachine().fit(X[:300, :200], y[:300])  # compiles
    spent = []
    narrowing = patch.object(equivalents, "_narrow", counting(equivalents._narrow, spent))
    with narrowing, patch.object(EquivalentColumns, "of_block", counting(EquivalentColumns.of_block, spent)):
        start = time.process_time()
        found = DecisionListMachine().fit(X, y).equivalent_columns_
        whole = time.process_time() - start
    is_met = sum(spent) <= MOST_ADDED_SHARE * whole
    row(name, f"{whole:.2f}", f"{sum(spent):.2f}", sum(map(len, found.values())), "yes" if is_met else "no")
