"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

PathLike = str | os.PathLike[str]


@contextmanager
def whole_file(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only when the block ends without an error."""
    if _is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft, file = _open_draft(path)
    try:
        with file:
            with suppress(OSError):  # no earlier file, or a file system without modes
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Raises now the error that `whole_file` would raise after hours of work."""
    if not _is_stream(path):
        draft, file = _open_draft(path)
        file.close()
        draft.unlink()


def _is_stream(path: PathLike) -> bool:
    """Pipes and devices are written in place: a rename would destroy them."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _open_draft(path: PathLike) -> tuple[Path, IO[bytes]]:
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    draft = target.with_name(f".dlmdist-{uuid4().hex}.part")
    try:
        return draft, draft.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
