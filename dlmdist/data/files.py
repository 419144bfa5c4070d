"""Paths, patterns, folders and standard input, as a list of files that any worker can open."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

_CARRIED_BYTES = 4 << 20
"""Files this small in all travel with their tasks, so the workers need not see them."""
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_NOT_DATA = (".crc", ".json", ".md", ".log", ".yaml", ".yml")


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise zipfile.BadZipFile("it is a spreadsheet; save it as CSV")
    if len(names) != 1:
        raise zipfile.BadZipFile(f"the archive holds {len(names)} files; unpack it first")
    return archive.open(names[0])


def _zstandard(stream: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))


_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _zstandard,
    b"PK\x03\x04": _only_member,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}


@dataclass(frozen=True)
class File:
    name: str
    """As the user would write it."""
    system: Any = None
    path: str = ""
    size: int = 0
    data: bytes | None = None
    is_zarr: bool = False
    keys: tuple[tuple[str, str], ...] = ()
    """The `key=value` folders above it, which stand for columns."""

    @property
    def is_local(self) -> bool:
        return self.data is None and isinstance(self.system, LocalFileSystem)

    def raw(self) -> IO[bytes]:
        if self.data is not None:
            return io.BytesIO(self.data)
        return open(self.path, "rb") if self.is_local else self.system.open(self.path, "rb")

    def for_arrow(self) -> Any:
        if self.data is not None:
            return pa.BufferReader(self.data)
        return pa.OSFile(self.path) if self.is_local else self.raw()

    def decompressor(self) -> Any:
        with self.raw() as stream:
            start = stream.read(8)
        return next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes."""
        decompressor = self.decompressor()
        with self.blamed(), self.raw() as stream:
            yield decompressor(stream) if decompressor else stream

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a library's complaint about the contents into an error that names the file."""
        try:
            yield
        except UnicodeDecodeError:
            raise ValueError(f"{self.name} is not UTF-8 text, nor of a known binary format; save it as UTF-8") from None
        except (pa.ArrowInvalid, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None):
                raise
            raise ValueError(f"{self.name} cannot be read: {' '.join(str(error).split())[:300]}") from None


def list_files(paths: Sequence[str | os.PathLike[str]]) -> list[File]:
    """In the order given, and sorted by name within a pattern or a folder."""
    files = [file for path in paths for file in _expand(os.fspath(path))]
    seen = set()
    for file in files:
        if (file.system, file.path) in seen:  # its rows would count twice in the certificate
            raise ValueError(f"{file.name} is given more than once")
        seen.add((file.system, file.path))
    if sum(file.size for file in files) > _CARRIED_BYTES:
        return files
    return [file if file.is_zarr else _carried(file) for file in files]


def _carried(file: File) -> File:
    with file.raw() as stream:
        return replace(file, data=stream.read())


def _expand(given: str) -> list[File]:
    if given == "-":
        data = sys.stdin.buffer.read()
        return [File("standard input", size=len(data), data=data)]
    system, path = (
        url_to_fs(given) if "://" in given else (LocalFileSystem(), os.path.abspath(os.path.expanduser(given)))
    )
    if system.exists(path):
        return _inside(system, path, given)
    if found := sorted(system.glob(path)):
        return [file for match in found for file in _inside(system, match, match, _fixed_part(path))]
    raise MissingFileError(f"no such file: {given}")


class MissingFileError(FileNotFoundError, ValueError):
    """Bad input, like any other, and also what Python programs expect."""


def _fixed_part(pattern: str) -> str:
    return pattern[: min(pattern.find(mark) % (len(pattern) + 1) for mark in "*?[")].rpartition("/")[0]


def _inside(system: Any, path: str, name: str, root: str | None = None) -> list[File]:
    if isinstance(system, LocalFileSystem) and not (os.path.isfile(path) or os.path.isdir(path)):
        with open(path, "rb") as pipe:  # it can be read only once
            data = pipe.read()
        return [File(name, system, path, len(data), data)]
    if not system.isdir(path):
        folders = PurePosixPath(path[len(root) :]).parent.parts if root is not None else ()
        keys = tuple(
            (key, unquote(value)) for key, is_key, value in (part.partition("=") for part in folders) if is_key
        )
        return [File(name, system, path, system.size(path), keys=keys)]
    if any(system.exists(f"{path}/{mark}") for mark in _ZARR_MARKS):
        return [File(name, system, path, is_zarr=True)]
    files = []
    for child in sorted(entry.rstrip("/") for entry in system.ls(path, detail=False)):
        base = PurePosixPath(child).name
        if not base.startswith((".", "_", "README")) and not base.lower().endswith(_NOT_DATA):
            files += _inside(system, child, f"{name.rstrip('/')}/{base}", path if root is None else root)
    if not files and root is None:
        raise ValueError(f"the folder {name} holds no data files")
    return files
