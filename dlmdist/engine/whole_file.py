"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO
from uuid import uuid4

PathLike = str | os.PathLike[str]
DRAFT_SUFFIX = ".partial"


@contextmanager
def whole_file(path: PathLike, *, private: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only when the block ends without an error.

    A `private` file is for its owner alone, and replaces whatever has its name. Any other keeps the mode of the
    earlier file, and is written through a link or into a pipe.
    """
    if not private and _is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path) if private else _link_target(path)
    draft, file = _open_draft(target, 0o600 if private else 0o666)
    try:
        with file:
            if not private:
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
        draft, file = _open_draft(_link_target(path), 0o600)
        file.close()
        draft.unlink()


def _is_stream(path: PathLike) -> bool:
    """Pipes and devices are written in place: a rename would destroy them."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _link_target(path: PathLike) -> Path:
    return Path(os.path.realpath(path) if os.path.islink(path) else path)


def _open_draft(target: Path, mode: int) -> tuple[Path, IO[bytes]]:
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder")
    draft = target.absolute().with_name(f".dlmdist-{uuid4().hex}{DRAFT_SUFFIX}")
    try:
        return draft, open(draft, "xb", opener=partial(os.open, mode=mode))
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(target)) from None
