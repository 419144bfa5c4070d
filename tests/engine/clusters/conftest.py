import numpy as np
import pandas as pd
import pytest
from engine.clusters.harness import FIT, Place, saved


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three Parquet files. The label says whether a point lies in a disc, with some flipped."""
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for part in range(3):
        frame = pd.DataFrame(random.normal(size=(200, 2)), columns=["x", "y"])
        frame["label"] = ((np.hypot(frame.x, frame.y) < 1) ^ (random.random(200) < 0.03)).astype(int)
        frame.to_parquet(folder / f"{part}.parquet")
    return folder


@pytest.fixture(scope="session")
def expected(data, tmp_path_factory):
    """The model that one process makes with the settings `FIT`."""
    folder = tmp_path_factory.mktemp("expected")
    Place(folder).run("dlmdist", "train", data, *FIT, "-o", "model.json")
    model = saved(folder / "model.json")
    assert model["rules"]
    return model
