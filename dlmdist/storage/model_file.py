"""Reading and writing model files."""

import json
import math
from operator import methodcaller
from typing import Any

import msgspec
import xxhash

from dlmdist.engine.whole_file import PathLike, whole_file
from dlmdist.online.model import OnlineModel
from dlmdist.rules.decision_list import DecisionList
from dlmdist.storage.migrations import from_format_1

FORMAT = 2


class EditedModelError(ValueError):
    """The file is well formed, but it is not what was saved."""


def write_model(model: msgspec.Struct, path: PathLike) -> None:
    fields = {"format": FORMAT, **_spell_infinities(msgspec.to_builtins(model, enc_hook=methodcaller("tolist")))}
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
    intact = checksum == _checksum(fields)
    del fields["format"]
    try:
        model = msgspec.convert(from_format_1(fields) if version == 1 else fields, DecisionList | OnlineModel)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: a field of format {version} is missing or malformed ({error})") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not intact:  # one changed digit would leave a certificate that is about another model
        raise EditedModelError(f"{path} was damaged or edited after it was saved: its checksum does not match")
    return model


def _checksum(fields: dict[str, Any]) -> str:
    """It covers the values, so indenting the file or reordering its keys does not change it."""
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _spell_infinities(value: Any) -> Any:
    """JSON has no word for infinity, but 1e999 is valid and reads as one."""
    if isinstance(value, float):
        return msgspec.Raw(b"1e999" if value > 0 else b"-1e999") if math.isinf(value) else value
    if isinstance(value, dict):
        return {str(key): _spell_infinities(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_infinities(item) for item in value]
    return value
