"""The work folder: zarr stores and checkpoints, each under a name that is a hash of all that it depends on.

Every file is written whole and checks itself, and two runs that write one file write equivalent bytes. So runs may
share a folder without locks, and whatever is missing or damaged is computed again.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import xxhash

FORMAT = 1
_CHECKPOINT_SECONDS = 2.0


def fingerprint(*parts: Any) -> str:
    digest = xxhash.xxh3_128(str(FORMAT).encode())
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        digest.update(b"|")
    return digest.hexdigest()


class Workdir:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        import fsspec

        self.files, root = fsspec.core.url_to_fs(os.fspath(location))
        self.local = "file" in self.files.protocol
        # A folder of our own inside the user's, so that it can be private whatever the outer one is.
        self.root = f"{root.rstrip('/')}/dlmdist-{FORMAT}"
        self.url = self.root if self.local else f"{os.fspath(location).rstrip('/')}/dlmdist-{FORMAT}"

    def create(self) -> None:
        if self.local:
            Path(self.root).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Path(self.root).mkdir(mode=0o700, exist_ok=True)
            Path(self.root).chmod(0o700)

    def free_bytes(self) -> float:
        """What stores may take: the free space, and what earlier stores hold, since one of those may be reused."""
        if not self.local:
            return np.inf
        import shutil

        existing = next(folder for folder in (Path(self.root), *Path(self.root).parents) if folder.exists())
        return float(shutil.disk_usage(existing).free + (self.files.du(self.root) if Path(self.root).exists() else 0))

    def store(self, key: str, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str, fill: float) -> "Store":
        """`fill` must be a value that is never written: it marks a missing chunk."""
        import zarr
        from zarr.codecs import Crc32cCodec
        from zarr.storage import MemoryStore

        # Made in memory and written whole, so that a rival run or a damaged copy cannot get in the way.
        described: dict[str, Any] = {}
        layout: dict[str, Any] = {"shape": shape, "chunks": chunks, "dtype": dtype, "fill_value": fill}
        keys: Any = {"name": "default", "separator": "."}
        zarr.create_array(MemoryStore(described), **layout, compressors=Crc32cCodec(), chunk_key_encoding=keys)
        self.write(f"{key}.zarr/zarr.json", described["zarr.json"].to_bytes())
        return Store(f"{self.url}/{key}.zarr")

    def write(self, name: str, content: bytes) -> None:
        path = f"{self.root}/{name}"
        self.files.makedirs(path.rpartition("/")[0], exist_ok=True)
        draft = f"{path}.{uuid4().hex}.partial"
        try:
            self.files.pipe_file(draft, content)
            self.files.mv(draft, path)
        finally:
            with suppress(FileNotFoundError):
                self.files.rm_file(draft)


@dataclass(frozen=True)
class Store:
    """A zarr array that is read and written in whole chunks, each by one task."""

    url: str

    def _open(self) -> Any:
        import zarr

        try:
            return zarr.open_array(self.url, mode="r+")
        except FileNotFoundError as error:
            raise ValueError(
                f"a worker cannot see {self.url}; give a workdir that all workers share, or none"
            ) from error

    def read(self, region: tuple[slice, ...]) -> np.ndarray | None:
        """One chunk, or None if it is missing or damaged."""
        array = self._open()
        try:
            chunk: np.ndarray = array[region]
        except ValueError:  # a wrong checksum or length
            return None
        return None if chunk.flat[0] == array.fill_value else chunk

    def write(self, region: tuple[slice, ...], chunk: np.ndarray) -> None:
        self._open()[region] = chunk


class Checkpoint:
    """A search's state, saved now and then. Without a work folder it does nothing."""

    def __init__(self, workdir: Workdir | None, key: str) -> None:
        self._workdir, self._name, self._saved = workdir, f"{key}.checkpoint", -np.inf

    def load(self, shape: Any) -> Any:
        """The saved state as the type `shape`, or None."""
        if self._workdir is None:
            return None
        try:
            digest, _, content = self._workdir.files.cat_file(f"{self._workdir.root}/{self._name}").partition(b"\n")
        except FileNotFoundError:
            return None
        intact = digest == xxhash.xxh3_128_hexdigest(content).encode()
        return msgspec.json.decode(content, type=shape) if intact else None

    def save(self, state: Any, *, final: bool) -> None:
        if self._workdir is not None and (final or time.monotonic() > self._saved + _CHECKPOINT_SECONDS):
            content = msgspec.json.encode(state)
            self._workdir.write(self._name, xxhash.xxh3_128_hexdigest(content).encode() + b"\n" + content)
            self._saved = time.monotonic()
