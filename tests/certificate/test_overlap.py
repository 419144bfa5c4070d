import msgspec
import numpy as np
import pytest
from scipy.sparse import csr_array

from dlmdist.certificate.overlap import RowSketch, combine, find_overlap, sketch_block
from dlmdist.data.blocks import Block

POPULATIONS = {
    "measurements": lambda random, rows: random.normal(size=(rows, 4)),
    "some repeats": lambda random, rows: random.geometric(0.15, size=(rows, 4)).astype(float),
    "only repeats": lambda random, rows: random.integers(3, size=(rows, 4)).astype(float),
}


def drawn(name, rows, seed):
    random = np.random.default_rng(seed)
    return Block(POPULATIONS[name](random, rows), random.integers(2, size=rows))


def overlaps(training, test, used=None, **level):
    return find_overlap(sketch_block(training, used), sketch_block(test, used), **level) is not None


@pytest.mark.parametrize("name", POPULATIONS)
@pytest.mark.parametrize("rows", [150, 50_000])
def test_the_training_rows_are_recognised_shuffled_and_less_one(name, rows):
    training = drawn(name, rows, 0)
    assert overlaps(training, training.take(np.random.default_rng(1).permutation(rows)[1:]))


@pytest.mark.parametrize("name", ["measurements", "some repeats"])
@pytest.mark.parametrize("rows", [300, 20_000])
def test_a_subset_and_a_partly_old_test_set_are_recognised(name, rows):
    both = drawn(name, 2 * rows, 0)
    training = both.take(slice(rows))
    assert overlaps(training, both.take(slice(rows // 10)))
    assert overlaps(training, both.take(slice(rows - rows // 4, rows + rows // 4)))


@pytest.mark.parametrize("name", POPULATIONS)
def test_true_test_sets_are_refused_no_more_often_than_the_level(name):
    sizes = [(200, 200), (3000, 300), (100, 2000), (10_000, 5000)] * 25
    pairs = ((drawn(name, old, seed), drawn(name, new, 1000 + seed)) for seed, (old, new) in enumerate(sizes))
    refused = [overlaps(*pair, false_alarm=0.1) for pair in pairs]
    assert sum(refused) <= 15


def test_a_stratified_test_set_of_a_tiny_population_is_new():
    def table(times):
        return Block(np.tile([[0.5], [2.5], [1.5]], (times, 1)), np.tile([0, 1, 2], times))

    assert not overlaps(table(80_000), table(20_000))


def test_number_types_storage_and_unused_columns_do_not_hide_the_overlap():
    training = drawn("measurements", 500, 0)
    X, y = training.features, training.labels
    assert overlaps(training, Block(X.astype(np.float32), y.astype(float)))
    assert overlaps(training, Block(csr_array(X), y))
    lacking = Block(X * [1, np.nan, 1, 0], y)
    assert overlaps(training, lacking, used=[2, 0])
    assert not overlaps(training, lacking)


def test_new_rows_of_training_groups_are_recognised():
    def sketch(seed, names):
        rows = drawn("measurements", 5 * len(names), seed)
        rows.groups = np.repeat(np.array(names, np.uint64), 5)
        return sketch_block(rows, grouped=True)

    training = sketch(0, range(1, 400))
    assert "groups" in find_overlap(training, sketch(1, range(370, 470)))
    assert find_overlap(training, sketch(1, range(400, 500))) is None


@pytest.mark.parametrize("name", POPULATIONS)
def test_a_sketch_is_small_and_does_not_depend_on_the_blocks(name):
    rows = drawn(name, 60_000, 0)
    whole = sketch_block(rows, [1, 3])
    pieces = [sketch_block(rows.take(slice(*ends)), [1, 3]) for ends in [(40_000, None), (0, 0), (0, 7), (7, 40_000)]]
    assert combine(pieces) == whole
    text = msgspec.json.encode(whole)
    assert len(text) < 20_000 and msgspec.json.decode(text, type=RowSketch) == whole


def test_many_other_rows_fall_in_the_cells_of_the_training_rows():
    cells = set(sketch_block(drawn("measurements", 1000, 0)).whole.cells)
    strangers = sketch_block(drawn("measurements", 1000, 1)).whole.cells
    assert len(cells.intersection(strangers)) > 40
