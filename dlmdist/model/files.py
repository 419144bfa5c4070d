"""Model files, and how any output file is written: whole or not at all."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import msgspec
import xxhash

from dlmdist.model.decision_list import DecisionList

FORMAT = 1
PathLike = str | os.PathLike[str]


class EditedModelError(ValueError):
    """The file is well formed, but it is not what was saved."""


def write_model(model: msgspec.Struct, path: PathLike) -> None:
    fields = {"format": FORMAT, **_spell_infinities(msgspec.to_builtins(model, enc_hook=_from_numpy))}
    lines = [b'"%s": %s' % (name.encode(), msgspec.json.encode(value)) for name, value in fields.items()]
    lines.append(b'"checksum": "%s"' % _checksum(json.loads(b"{%s}" % b",".join(lines))).encode())
    with whole_file(path) as file:
        file.write(b"{\n%s\n}\n" % b",\n".join(lines))


def read_model(path: PathLike) -> Any:
    """A `DecisionList` or an `OnlineModel`. Reading runs no code from the file."""
    with open(path, "rb") as file:
        if not file.peek().lstrip().startswith(b"{"):  # data given in its place may be huge
            raise ValueError(f"{path} is not a dlmdist model file: it does not start as a JSON object")
        try:
            fields = json.load(file)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is damaged: it is not complete JSON ({error})") from None
    version, checksum = fields.get("format"), fields.pop("checksum", None)
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is not a dlmdist model file: it has no format number")
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, from a newer dlmdist; this one reads format {FORMAT}")
    if "model" not in fields:
        raise ValueError(f"{path} is damaged: the field `model` is missing")
    intact = checksum == _checksum(fields)
    del fields["format"]
    try:
        model = msgspec.convert(fields, _model_type(fields["model"]))
    except msgspec.ValidationError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not intact:  # one changed digit would leave a certificate that is about another model
        raise EditedModelError(f"{path} was damaged or edited after it was saved: its checksum does not match")
    return model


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


def _model_type(tag: object) -> Any:
    if tag == DecisionList.__struct_config__.tag:
        return DecisionList
    from dlmdist.model.online import OnlineModel

    return OnlineModel


def _checksum(fields: dict[str, Any]) -> str:
    """It covers the values, so indenting the file or reordering its keys does not change it."""
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _from_numpy(value: Any) -> Any:
    return value.tolist()


def _spell_infinities(value: Any) -> Any:
    """JSON has no word for infinity, but 1e999 is valid and reads as one."""
    if isinstance(value, float):
        return msgspec.Raw(b"1e999" if value > 0 else b"-1e999") if math.isinf(value) else value
    if isinstance(value, dict):
        return {str(key): _spell_infinities(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_infinities(item) for item in value]
    return value
