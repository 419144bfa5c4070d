"""Groups and weights reach the blocks in the same form, however they are given."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dlmdist.data.blocks import join
from dlmdist.data.opening import open_matching, open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RANDOM.random(600), "who": RANDOM.integers(-9, 50, 600), "w": RANDOM.random(600)})
FRAME["y"] = RANDOM.integers(2, size=600)


def labels_only(table):
    return Runner().map(lambda read, *on: join(list(read(*on))), [(p.read_labels, *p.sources) for p in table.parts])


def test_every_container_gives_the_same_groups_and_weights(write, read, small_parts):
    X, y, who, w = FRAME[["x"]], FRAME["y"], FRAME["who"], FRAME["w"]
    lazy = dd.from_pandas(FRAME, npartitions=3)
    tables = [
        open_table(FRAME, "y", groups="who", weights="w"),
        open_table(write(FRAME.astype({"who": float}).to_csv(index=False)), "y", groups="who", weights="w"),
        open_table(FRAME.to_numpy(), 4, groups=2, weights=3),
        open_table(X, y, groups=who.astype(str).tolist(), weights=w.tolist()),
        open_table(X, y, groups=da.from_array(who.to_numpy(float), chunks=77), weights=w),
        open_table(lazy[["x"]], lazy["y"], groups=lazy["who"], weights=lazy["w"]),
    ]
    expected = read(tables[0]).groups
    assert np.array_equal(pd.factorize(expected)[0], pd.factorize(who)[0])
    for table in tables:
        assert (table.schema.width, table.has_groups, table.has_weights) == (1, True, True)
        for block in (read(table), join(labels_only(table))):
            assert (block.groups.dtype, block.groups.tolist()) == (np.uint64, expected.tolist())
            assert block.take(slice(5, None)).weights.tolist() == w.tolist()[5:]
    assert tables[-1].schema == tables[-2].schema


def test_ids_are_groups_and_a_row_without_one_stands_alone(write, read, small_parts):
    frame = FRAME.assign(who=FRAME["who"].where(FRAME["who"] > 0))
    tables = [open_table(data, "y", id="who") for data in (frame, write(frame.to_csv(index=False)))]
    groups = read(tables[0]).groups
    assert len(set(groups)) == frame["who"].nunique() + frame["who"].isna().sum()
    assert groups.tolist() == read(tables[1]).groups.tolist() == join(labels_only(tables[1])).groups.tolist()
    assert not tables[0].has_groups
    assert read(open_table(FRAME, "y")).groups is None


def test_verifying_finds_the_columns_again_and_predicting_needs_neither(read):
    table = open_table(FRAME, "y", groups="who", weights="w")
    again = read(open_matching(FRAME, table.schema, "y", training_roles=True))
    assert (again.groups.tolist(), again.weights.tolist()) == (read(table).groups.tolist(), FRAME["w"].tolist())
    assert read(open_matching(FRAME[["x"]], table.schema)).groups is None


@pytest.mark.parametrize(
    ("role", "value", "problem"),
    [
        ("weights", -1, "negative"),
        ("weights", np.nan, "missing"),
        ("weights", np.inf, "infinite"),
        ("groups", None, "missing"),
    ],
)
def test_bad_values_name_their_row(role, value, problem, read):
    values = [1, 1, value]
    for data, given in ((FRAME[:3], values), (FRAME[:3].assign(w=values), "w")):
        with pytest.raises(ValueError, match=f"row 3.* {problem}"):
            read(open_table(data, "y", **{role: given}))


def shard_rows(parts, scale):
    return [(number, start, join(list(read())).features[:, 0] * scale) for number, start, read in parts]


@pytest.mark.parametrize("count", [1, 3, 100])
@pytest.mark.parametrize("passes", [True, False])
def test_shards_are_runs_of_parts(count, passes, client, small_parts):
    dataset = Dataset(open_table(FRAME, "y"), Runner(), passes=passes)
    shards = dataset.hold_shards(count, shard_rows, 2).ask(list)
    parts = [part for shard in shards for part in shard]
    assert len(shards) == min(count, len(dataset.table.parts))
    assert [part[:2] for part in parts] == list(enumerate(dataset.starts[:-1]))
    assert np.concatenate([part[2] for part in parts]).tolist() == (2 * FRAME["x"]).tolist()
