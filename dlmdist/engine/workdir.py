"""The work folder: zarr stores and checkpoints, each under a name that is a hash of all that it depends on.

Every file is written whole and checks itself, and two runs that write one file write equivalent bytes. So runs may
share a folder without locks, and whatever is missing or damaged is computed again.
"""

import errno
import logging
import math
import os
import shutil
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import xxhash
from dask.utils import format_bytes
lazy import zarr
lazy from fsspec.core import url_to_fs
lazy from fsspec.implementations.local import LocalFileSystem
lazy from zarr.codecs import Crc32cCodec
lazy from zarr.storage import MemoryStore

from dlmdist.engine.whole_file import DRAFT_SUFFIX, whole_file

FORMAT = 2
SPARE_BYTES = 4 << 20
"""What stores leave free, for checkpoints and the model."""
_CHECKPOINT_SECONDS = 2.0
"""The least time between two checkpoints."""
_ABANDONED_SECONDS = 3600
"""A draft of this age was left by a killed run."""

_log = logging.getLogger("dlmdist")


def fingerprint(*parts: Any) -> str:
    digest = xxhash.xxh3_128(str(FORMAT).encode())
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        digest.update(b"|")
    return digest.hexdigest()


class Workdir:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        if not isinstance(location, str | os.PathLike) or not (given := os.fspath(location)):
            raise ValueError(f"workdir must be a folder's path or a URL, not {location!r}")
        try:
            self.files, root = url_to_fs(given)
        except ImportError as error:
            raise ValueError(f"the workdir {given} needs another package: {error}") from None
        self.local = isinstance(self.files, LocalFileSystem)
        # A folder of our own inside the user's, so that it can be private whatever the outer one is.
        self.root = f"{root.rstrip('/')}/dlmdist-{FORMAT}"
        self.url = self.root if self.local else f"{given.rstrip('/')}/dlmdist-{FORMAT}"

    def create(self) -> None:
        if not self.local:
            self.check()
            return
        root = Path(self.root)
        root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        root.mkdir(mode=0o700, exist_ok=True)
        if root.stat().st_uid != os.geteuid() and not _has_own_files_under(root):
            raise ValueError(f"{root} belongs to another user, who could read the data; give a workdir of your own")
        root.chmod(0o700)
        for draft in root.rglob(f"*{DRAFT_SUFFIX}"):
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    draft.unlink()

    def check(self) -> None:
        """Raises an error if nothing could be written here. It creates no folder and no bucket."""
        if self.local:
            if not (os.path.isdir(parent := self._nearest_existing()) and os.access(parent, os.W_OK)):
                raise ValueError(f"cannot make the workdir {self.url}: {parent} is not a folder that you can write to")
            return
        name = f"{uuid4().hex}{DRAFT_SUFFIX}"
        try:  # a write is the only test that needs no more rights than the fit does
            self._put(name, b"")
        except OSError as error:
            raise ValueError(f"cannot write to the workdir {self.url}: {error}") from None
        with suppress(OSError):
            self.files.rm_file(f"{self.root}/{name}")

    def free_bytes(self) -> float:
        """What a store may take: the free space, and what the largest earlier store holds, since it may be this one."""
        stores = Path(self.root).glob("*.zarr") if self.local else ()
        return self._free_now() + max(map(_bytes_in, stores), default=0)

    def fits(self, nbytes: int) -> bool:
        """Whether a store of this size is expected to be kept."""
        return nbytes + SPARE_BYTES <= self.free_bytes()

    def _free_now(self) -> float:
        return shutil.disk_usage(self._nearest_existing()).free if self.local else np.inf

    def _nearest_existing(self) -> Path:
        return next(each for each in (Path(self.root), *Path(self.root).parents) if each.exists())

    def store(self, key: str, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str, fill: float) -> Store:
        """`fill` must be a value that is never written: it marks a missing chunk.

        A store that does not fit on the disk keeps nothing.
        """
        url, nbytes = f"{self.url}/{key}.zarr", math.prod(shape) * np.dtype(dtype).itemsize
        stored = _bytes_in(Path(url)) if self.local else 0
        if stored < nbytes and nbytes - stored + SPARE_BYTES > self._free_now():
            warnings.warn(
                f"{self.url} has no room for a store of {format_bytes(nbytes)}; the fit goes on without it",
                stacklevel=2,
            )
            return Store(None)
        # Made in memory and written whole, so that a rival run or a damaged copy cannot get in the way.
        described: dict[str, Any] = {}
        layout: dict[str, Any] = {"shape": shape, "chunks": chunks, "dtype": dtype, "fill_value": fill}
        keys: Any = {"name": "default", "separator": "."}
        zarr.create_array(MemoryStore(described), **layout, compressors=Crc32cCodec(), chunk_key_encoding=keys)
        if self.files.exists(f"{self.root}/{key}.zarr/zarr.json"):
            _log.info("Reusing the store %s", url)
        return Store(url if self.write(f"{key}.zarr/zarr.json", described["zarr.json"].to_bytes()) else None)

    def write(self, name: str, content: bytes) -> bool:
        """Returns False, with a warning, if the disk is full."""
        try:
            self._put(name, content)
        except OSError as error:
            if not _is_full(error):
                raise
            warnings.warn(f"{self.url} is full; the fit goes on, but could not resume from here", stacklevel=1)
            return False
        return True

    def _put(self, name: str, content: bytes) -> None:
        path = f"{self.root}/{name}"
        if self.local and not os.path.isdir(self.root):  # purged during the run
            self.create()
        if self.local or self.root.startswith("/"):  # an object store has no folders, and would make a misspelt bucket
            self.files.makedirs(path.rpartition("/")[0], exist_ok=True)
        if self.local:
            with whole_file(path) as file:
                file.write(content)
        else:
            self.files.pipe_file(path, content)


def _has_own_files_under(folder: Path) -> bool:
    """Some network file systems give all that this user makes to another id."""
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.fstat(file.fileno()).st_uid == folder.stat().st_uid


def _bytes_in(folder: Path) -> int:
    total = 0
    for file in folder.glob("*"):
        with suppress(FileNotFoundError):  # another run has just renamed its draft
            total += file.stat().st_size
    return total


def _is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Store:
    """A zarr array that is read and written in whole chunks, each by one task. It may lose any of them."""

    url: str | None
    """None for a store that keeps nothing."""

    def _open(self) -> Any:
        try:
            return zarr.open_array(self.url, mode="r+", zarr_format=3)
        except FileNotFoundError as error:
            raise ValueError(
                f"a worker cannot see {self.url}; give a workdir that all workers share, or none"
            ) from error

    def read(self, region: tuple[slice, ...]) -> np.ndarray | None:
        """One chunk, or None if it is missing or damaged."""
        if self.url is None:
            return None
        array = self._open()
        try:
            chunk: np.ndarray = array[region]
        except ValueError:  # a wrong checksum or length
            return None
        return None if chunk.flat[0] == array.fill_value else chunk

    def write(self, region: tuple[slice, ...], chunk: np.ndarray) -> None:
        """Leaves the chunk out if the disk has filled up since the store was made."""
        if self.url is None or (
            os.path.isdir(self.url) and shutil.disk_usage(self.url).free < chunk.nbytes + SPARE_BYTES
        ):
            return
        try:
            # Otherwise zarr compares each chunk with the fill value, on one thread for the whole process.
            self._open().with_config({"write_empty_chunks": True})[region] = chunk
        except OSError as error:
            if not _is_full(error):
                raise


class Checkpoint:
    """A search's state, saved now and then. Without a work folder it does nothing."""

    def __init__(self, workdir: Workdir | None, key: str) -> None:
        self._workdir, self._name, self._due = workdir, f"{key}.checkpoint", -np.inf

    def load(self, shape: Any) -> Any:
        """The saved state as the type `shape`, or None."""
        if self._workdir is None:
            return None
        with suppress(FileNotFoundError, msgspec.ValidationError):
            digest, _, content = self._workdir.files.cat_file(f"{self._workdir.root}/{self._name}").partition(b"\n")
            if digest == xxhash.xxh3_128_hexdigest(content).encode():
                state = msgspec.json.decode(content, type=shape)
                _log.info("Resuming from %s/%s", self._workdir.url, self._name)
                return state
        return None

    def save(self, state: Any, *, final: bool) -> None:
        if self._workdir is not None and (final or time.monotonic() >= self._due):
            start = time.monotonic()
            content = msgspec.json.encode(state)
            self._workdir.write(self._name, xxhash.xxh3_128_hexdigest(content).encode() + b"\n" + content)
            # A large state or a slow disk is saved less often, so that saving takes a tenth of the time at most.
            self._due = time.monotonic() + _CHECKPOINT_SECONDS * max(1, 5 * (time.monotonic() - start))
