"""Generated tables, and ways to reach the paths for large tables with small ones."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from dlmdist.data.opening import open_table
from dlmdist.engine.dataset import Dataset
from dlmdist.engine.runner import Runner

SITES = np.array(["lung", "skin", "bone", "liver", "brain", "colon", "blood", "heart"], object)


def slanted(rows, seed=0, width=5, noise=0.03):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return X, (X[:, :3].sum(axis=1) > 0.5) ^ (random.random(rows) < noise)


def disc(rows, seed=0, width=4):
    """A noisy disc, in columns of very different units."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    y = (np.hypot(X[:, 0] - 0.5, X[:, 1]) < 1.3) ^ (random.random(rows) < 0.05)
    return X * np.geomspace(1e-2, 1e3, width), y


def patients(rows, seed=0):
    """A frame with categories and missing values, whose label takes a set and a sum."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "glucose": random.normal(100, 20, rows).round(1),
            "bmi": random.normal(26, 5, rows).round(2),
            "site": random.choice([*SITES, None], rows),
            "dose": np.where(random.random(rows) < 0.1, np.nan, random.random(rows)),
        }
    )
    is_ill = (frame.glucose + 4 * frame.bmi > 220) | frame.site.isin(SITES[:3])
    return frame, np.where(is_ill ^ (random.random(rows) < 0.03), "ill", "well")


def error(model, X, y):
    return (model.predict(X) != y).mean()


def dataset(X, y, **keywords):
    return Dataset(open_table(X, y, **keywords), Runner())


def predictive_parts(estimator):
    """All that a prediction depends on."""
    model = estimator.model_
    rules = [(rule.tests, rule.output) for rule in model.rules]
    return rules, model.default, model.distance, model.named_rows


def shrink_sample(patch, rows, chunk_rows=1024):
    """A table with more rows than this to search takes the path for long tables, in chunks of `chunk_rows`."""
    patch.setattr("dlmdist.certificate.options._SAMPLE_ROWS", rows)
    patch.setattr("dlmdist.search.refine.shard_recipe._CHUNK_ROWS", chunk_rows)


@contextmanager
def sample_of(rows):
    with pytest.MonkeyPatch.context() as patch:
        if rows:
            shrink_sample(patch, rows)
        yield
