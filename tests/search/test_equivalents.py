import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from dlmdist import DecisionListMachine, load


def blocks(machine):
    return sorted(sorted([column, *others]) for column, others in machine.equivalent_columns_.items())


@pytest.mark.parametrize("container", [np.asarray, csr_array, lambda X: da.from_array(X, chunks=(70, -1))])
def test_copied_and_complemented_markers_are_named(container, tmp_path):
    X = np.random.default_rng(1).integers(0, 2, (300, 400), dtype=np.uint8)
    X[:, 50], X[:, 399], X[:, 7] = X[:, 3], 1 - X[:, 3], X[:, 200]
    y = X[:, 3] & X[:, 200]
    X[:, 60] = X[:, 3]
    X[np.flatnonzero(X[:, 200])[:12], 60] ^= 1
    DecisionListMachine(kinds=("threshold",)).fit(container(X), y).save(tmp_path / "model.json")
    machine = load(tmp_path / "model.json")
    assert blocks(machine) == [[3, 50, 399], [7, 200]]
    machine.report(tmp_path / "page.html")
    for text in (machine.describe(), (tmp_path / "page.html").read_text(), str(machine.rules_frame().to_dict())):
        assert all(f"x{column}" in text for column in (3, 50, 399, 7, 200))


def test_one_row_that_differs_is_enough_wherever_it_lies():
    v = np.random.default_rng(2).normal(size=30_000).round(2)
    near = np.repeat(v[:, None], 20, axis=1)
    near[np.arange(20) * 1500, np.arange(20)] *= -1  # more rows than the narrowing reads, some of them held out
    frame = pd.DataFrame(near).add_prefix("near").assign(v=v, cube=-(v**3), word=np.where(v > 0.005, "hi", "lo"))
    frame["gap"] = frame.v.mask(frame.v < 0.005)
    frame["torn"] = (
        frame.v.mask(frame.index % 15_000 == 7).mask(frame.index == np.argmax(v)).mask(frame.index == np.argmin(v))
    )
    machine = DecisionListMachine(kinds=("threshold",), max_rules=1, max_tests=1).fit(frame, v > 0.005)
    fired = machine.apply(frame) == 0

    def splits_alike(column):
        inside, outside = column[fired], column[~fired]
        if inside.isna().any() and outside.isna().any():
            return False
        return (
            inside.isna().all() or outside.isna().all() or inside.max() < outside.min() or outside.max() < inside.min()
        )

    expected = [at for at, name in enumerate(frame) if splits_alike(frame[name])]
    assert blocks(machine) == [expected] and len(expected) < 6


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_a_term_of_a_sum_is_matched_by_linear_functions_alone(container):
    X = np.random.default_rng(3).normal(size=(1500, 8))
    X[:, 5], X[:, 6], X[:, 7] = 32 - 1.8 * X[:, 0], X[:, 1], np.exp(X[:, 1])
    machine = DecisionListMachine(kinds=("sum",), max_rules=1, max_tests=1).fit(container(X), X[:, 0] + X[:, 1] > 0)
    twins = {0: [5], 5: [0], 1: [6], 6: [1]}
    assert machine.equivalent_columns_ == {column: twins.get(column, []) for column in machine.rules_[0].weights}
    assert any(machine.equivalent_columns_.values()) and "alike for" in machine.describe()
