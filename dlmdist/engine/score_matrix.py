"""The matrix of one-byte score codes that both searches keep in the work folder."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from fsspec.core import url_to_fs

from dlmdist.engine.workdir import Store, Workdir, fingerprint
from dlmdist.scores.histogram import NO_CODE


@dataclass(frozen=True)
class ScoreMatrix:
    """A zarr array of codes, laid out as tiles by rows by the scores of a tile.

    A *panel* is the run of tiles, and a *block* the run of rows, that one chunk spans. The matrix is only a cache: a
    chunk that is missing or damaged is computed again. It is small and picklable, so a task can take it as an argument.
    """

    store: Store
    shape: tuple[int, int, int]
    chunks: tuple[int, int, int]

    @classmethod
    def open(
        cls, workdir: Workdir | None, key: str, shape: tuple[int, int, int], chunks: tuple[int, int, int]
    ) -> ScoreMatrix:
        """Open the matrix of this name, or create it.

        Parameters
        ----------
        workdir : Workdir or None
            With no work folder, or no room in it, the matrix stores nothing.
        key : str
            A fingerprint of all that the codes depend on, apart from `shape` and `chunks`.
        shape, chunks : tuple of int
            The tiles, the rows and the scores of a tile, in the whole matrix and in one chunk.

        Returns
        -------
        ScoreMatrix
        """
        if chunks[2] != shape[2]:
            raise ValueError(f"a chunk must span whole tiles of {shape[2]} scores, not {chunks[2]}")
        if workdir is None:
            return cls(Store(None), shape, chunks)
        name = fingerprint("codes", key, shape, chunks)
        return cls(workdir.store(name, shape, chunks, "uint8", NO_CODE), shape, chunks)

    @property
    def stored(self) -> bool:
        """Whether chunks are kept. If not, `chunk` computes them every time."""
        return self.store.url is not None

    def chunk(self, panel: int, block: int, compute: Callable[[], np.ndarray], rows: int | None = None) -> np.ndarray:
        """Read a chunk, or else compute and write it.

        Parameters
        ----------
        panel, block : int
            The chunk's coordinates along the tiles and along the rows.
        compute : callable
            Returns the chunk's codes, as uint8 tiles by rows by scores. None of them may be 255.
        rows : int, optional
            How many rows the chunk has, if it has fewer than the matrix has room for in this block.

        Returns
        -------
        ndarray
            The codes, as tiles by rows by scores.
        """
        codes = self.read(panel, block, rows)
        if codes is None:
            codes = compute()
            self.write(panel, block, codes, rows)
        return codes

    def has(self, panel: int, block: int) -> bool:
        """Whether a chunk has a file. This reads nothing, so the file may still prove to be damaged."""
        if not self.stored:
            return False
        files, folder = url_to_fs(self.store.url)
        return bool(files.exists(f"{folder}/c.{panel}.{block}.0"))

    def read(self, panel: int, block: int, rows: int | None = None) -> np.ndarray | None:
        """Return a chunk's codes, or None if the chunk is missing, damaged or shorter than `rows`."""
        codes = None if rows == 0 else self.store.read(self._region(panel, block))
        if codes is None or codes[:, :rows][0, -1, 0] == NO_CODE:
            return None
        return np.ascontiguousarray(codes[:, :rows])

    def write(self, panel: int, block: int, codes: np.ndarray, rows: int | None = None) -> None:
        """Store a chunk. Only one task at a time may write a given chunk."""
        tiles, room = (part.stop - part.start for part in self._region(panel, block))
        expected = (tiles, room if rows is None else rows, self.shape[2])
        if codes.shape != expected or expected[1] > room:
            raise ValueError(f"chunk {panel, block} has room for {room} rows and must be {expected}, not {codes.shape}")
        if not self.stored or rows == 0:
            return
        if codes.shape[1] < room:  # zarr would read the old chunk to write a part of it, and fail if that is damaged
            codes = np.pad(codes, ((0, 0), (0, room - codes.shape[1]), (0, 0)), constant_values=NO_CODE)
        self.store.write(self._region(panel, block), codes)

    def _region(self, panel: int, block: int) -> tuple[slice, ...]:
        places = zip((panel, block), self.chunks, self.shape, strict=False)
        return tuple(slice(at * step, min((at + 1) * step, size)) for at, step, size in places)
