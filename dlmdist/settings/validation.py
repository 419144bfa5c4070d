"""Checks users' settings against the types and ranges that a settings class declares."""

import secrets
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

Delta = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1")]
Seed = Annotated[int, Meta(ge=0, description="a whole number from 0")]
DEFAULT_DELTA, DEFAULT_SEED = 0.05, 0
_fields: Any = cache(msgspec.structs.fields)  # it evaluates every annotation, which takes longer than a short batch


def validated[Checked: msgspec.Struct](settings: type[Checked], given: Mapping[str, Any]) -> Checked:
    """The settings with these values. Raises ValueError, with the setting's name and what it allows, on a bad one."""
    values = {name: _plain(value) for name, value in given.items()}
    if "random_state" in values:
        values["random_state"] = _seed(values["random_state"])
    for field in _fields(settings):
        if field.name in values:
            try:
                values[field.name] = msgspec.convert(values[field.name], field.type)
            except msgspec.ValidationError:
                allowed = _in_words(msgspec.inspect.type_info(field.type))
                raise ValueError(f"{field.name} must be {allowed}, not {given[field.name]!r}") from None
    return settings(**values)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and other containers, as the built-in types that msgspec knows."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _seed(random_state: Any) -> Any:
    """As in scikit-learn, None asks for a fresh seed, and a `RandomState` supplies one."""
    if random_state is None:
        return secrets.randbits(32)
    return int(random_state.randint(2**31)) if hasattr(random_state, "randint") else random_state


def _in_words(allowed: msgspec.inspect.Type) -> str:
    """A number or a container is described by the `description` in its `Meta`."""
    match allowed:
        case msgspec.inspect.Metadata(extra_json_schema={"description": description}):
            return str(description)
        case msgspec.inspect.UnionType(types):
            return " or ".join(map(_in_words, types))
        case msgspec.inspect.LiteralType(values):
            return f"one of {', '.join(map(repr, values))}" if len(values) > 1 else repr(values[0])
        case msgspec.inspect.BoolType():
            return "True or False"
        case msgspec.inspect.NoneType():
            return "None"
    raise TypeError(f"{allowed} has no description")
