"""The draw: a random order of the rows that depends on the seed and the row count alone."""

import hashlib

import numpy as np

_SORTED_DRAW_ROWS = 1 << 20


def random_stream(seed: int, purpose: str) -> np.random.PCG64:
    """Random bits that are unrelated to any stream which a user gets by giving NumPy a seed.

    Data that is simulated from `default_rng(seed)` must not line up with the draw, so the seed is hashed first.
    """
    digest = hashlib.blake2b(f"{purpose} {seed}".encode(), person=b"dlmdist").digest()
    return np.random.PCG64(int.from_bytes(digest, "little"))


def draw(rows: int, count: int, seed: int) -> np.ndarray:
    """The first `count` positions of the seed's uniformly random order of `rows` positions."""
    return first_positions(rows, count, random_stream(seed, "draw"))


def first_positions(rows: int, count: int, stream: np.random.PCG64) -> np.ndarray:
    """It uses the stream's raw output, which NumPy never changes."""
    if rows <= _SORTED_DRAW_ROWS or 4 * count > rows:
        keys = stream.random_raw(rows)
        order = np.argsort(keys)  # several times as fast as a stable sort, and the same unless two keys tie
        return (order if np.diff(keys[order]).all() else np.argsort(keys, kind="stable"))[:count]
    drawn = np.empty(0, np.int64)
    while len(drawn) < count:
        drawn = np.concatenate([drawn, (stream.random_raw(2 * count) % np.uint64(rows)).astype(np.int64)])
        drawn = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
    return drawn[:count]
