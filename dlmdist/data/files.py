"""Paths, patterns, folders and standard input, as a list of files that any worker can open."""

import io
import lzma
import os
import platform
import re
import sys
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.compression import compr
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

_CARRIED_BYTES = 4 << 20
"""Files this small in all travel with their tasks, so the workers need not see them."""
_ZARR_MARKS = {"zarr.json", ".zarray", ".zgroup"}
_NOT_DATA = re.compile(r"[._].*|README.*|.*\.(?i:crc|json|md|log|yaml|yml)")
_VERSIONED = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_VERSION_FIELDS = ("size", "mtime", "ETag", "etag", "generation")


def _only_member(stream: IO[bytes], mode: str) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"the archive holds {len(names)} files; unpack it first")
    return archive.open(names[0])


DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": compr["gzip"],
    b"\xfd7zXZ": compr["xz"],
    b"\x28\xb5\x2f\xfd": lambda stream, mode: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
    b"PK\x03\x04": _only_member,
    **{b"BZh%d1AY" % level: compr["bz2"] for level in range(1, 10)},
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
    version: dict[str, Any] = field(default_factory=dict)
    listed_at: float = field(default_factory=time.time)
    listed_on: str = platform.node()
    compression: bytes | None = None
    """Its key in `DECOMPRESSORS`."""
    encoding: str | None = None
    """None for UTF-8 and for binary formats."""

    @property
    def is_local(self) -> bool:
        return self.data is None and isinstance(self.system, LocalFileSystem)

    @property
    def is_seekable(self) -> bool:
        return not (self.compression or self.encoding)

    @contextmanager
    def open(self, *, for_arrow: bool = False) -> Iterator[Any]:
        """The decompressed bytes, with text in UTF-8. Errors name the file, and a file that has changed is one."""
        try:
            with self._open_raw(for_arrow) as raw:
                stream = DECOMPRESSORS[self.compression](raw, mode="rb") if self.compression else raw
                if self.encoding:
                    stream = pa.transcoding_input_stream(pa.input_stream(stream), self.encoding, "utf8")
                yield io.BufferedReader(stream) if self.encoding else stream
        except UnicodeDecodeError:
            raise ValueError(
                f"{self.name} is not {self.encoding or 'UTF-8'} throughout; save it so, or train with --encoding"
            ) from None
        except (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None) or str(error).startswith(f"{self.name} "):
                raise
            raise ValueError(f"{self.name} cannot be read: {' '.join(str(error).splitlines())[:300]}") from None
        finally:
            self.check_unchanged()

    def _open_raw(self, for_arrow: bool) -> Any:
        """Arrow's own files are faster for its readers, but cannot give lines."""
        if self.data is not None:
            return pa.BufferReader(self.data) if for_arrow else io.BytesIO(self.data)
        return (pa.OSFile if for_arrow else open)(self.path, "rb") if self.is_local else self.system.open(self.path)

    def check_unchanged(self) -> None:
        if self.data is not None:
            return
        if self.is_local:  # fsspec would take several times as long, which shows with thousands of files
            status = os.stat(self.path)
            now = {"size": status.st_size, "mtime": status.st_mtime, "created": status.st_ctime}
        else:
            self.system.invalidate_cache(self.path)
            now = self.system.info(self.path)
        # Another node may have its own copy, with other dates, if that was made before the file was listed.
        is_elsewhere = self.is_local and platform.node() != self.listed_on
        is_copy = is_elsewhere and now["size"] == self.size and now["created"] < self.listed_at
        if not is_copy and any(now.get(key, value) != value for key, value in self.version.items()):
            raise ValueError(f"{self.name} changed while it was in use, so its rows cannot be trusted; run again")


class MissingFileError(FileNotFoundError, ValueError):
    """Bad input, like any other, and also what Python programs expect."""


def list_files(paths: Sequence[str | os.PathLike[str]]) -> list[File]:
    """In the order given, and sorted by name within a pattern or a folder."""
    files, seen = [file for path in paths for file in _expand(os.fspath(path))], set()
    for file in files:
        if (key := (file.system, os.path.realpath(file.path) if file.is_local else file.path)) in seen:
            raise ValueError(f"{file.name} is given more than once")  # its rows would count twice in the certificate
        seen.add(key)
    below = [file for file in files if file.system and (files[1:] or file.name != os.fspath(paths[0]))]
    for system, root in {(file.system, re.sub(r"(/data)?(/[^/]*=[^/]*)*/[^/]*$", "", file.path)) for file in below}:
        for mark, kind in _VERSIONED.items():
            if system.glob(f"{root}/{mark}") if "*" in mark else system.exists(f"{root}/{mark}"):
                raise ValueError(
                    f"{root} is {kind} table, whose files include deleted rows; "
                    "load it with its own library, and give the result or save it as Parquet"
                )
    if sum(file.size for file in files) > _CARRIED_BYTES:
        return files
    return [file if file.is_zarr else in_memory(file) for file in files]


def in_memory(file: File) -> File:
    with file.open() as stream:
        return replace(file, data=stream.read(), compression=None)


def _expand(given: str) -> list[File]:
    if given == "-":
        data = sys.stdin.buffer.read()
        return [File("standard input", size=len(data), data=data)]
    system, path = url_to_fs(given)
    system.invalidate_cache()
    if system.exists(path):
        files = _inside(system, system.info(path), given, path)
    elif found := system.glob(path, detail=True):
        root = re.split(r"[*?[]", path)[0].rpartition("/")[0]
        files = [file for match in sorted(found) for file in _inside(system, found[match], match, root)]
    else:
        raise MissingFileError(f"no such file: {given}")
    if not files:
        raise ValueError(f"the folder {given} holds no data files")
    return files


def _inside(system: Any, info: dict[str, Any], name: str, root: str) -> list[File]:
    path = info["name"].rstrip("/")
    if isinstance(system, LocalFileSystem) and (info := system.info(path))["type"] == "other":
        with open(path, "rb") as pipe:  # it can be read only once
            data = pipe.read()
        return [File(name, system, path, len(data), data)]
    if info["type"] != "directory" and not info["name"].endswith("/"):
        keys = tuple((key, unquote(value)) for key, value in re.findall(r"([^/=]*)=([^/]*)/", path[len(root) :]))
        version = {key: info[key] for key in _VERSION_FIELDS if key in info}
        return [File(name, system, path, info["size"], keys=keys, version=version)]
    # An object store may list a folder's own empty key among its files.
    children = {child["name"].rstrip("/")[len(path) + 1 :]: child for child in system.ls(path, detail=True)}
    if _ZARR_MARKS & children.keys():
        return [File(name, system, path, is_zarr=True)]
    files = []
    for base in filter(None, sorted(children)):
        is_folder = children[base]["type"] == "directory" and ("=" in base or not base.startswith((".", "_")))
        if is_folder or not _NOT_DATA.fullmatch(base):
            files += _inside(system, children[base], f"{name.rstrip('/')}/{base}", root)
    return files
