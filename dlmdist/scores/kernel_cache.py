"""Keeps compiled kernels on disk, in the folder that numba would choose.

numba's own cache notices changes to a kernel's file alone, lets two processes overwrite each other's entries, checks
nothing that it reads, and raises when the disk is full. Here each entry is one file with a checksum, which also covers
all the code and constants that the kernel reaches. An entry that is stale, damaged or half written fails the checksum,
and is compiled again, so no lock is needed.
"""

import inspect
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize
from numba.extending import is_jitted
from xxhash import xxh3_128_hexdigest

SUFFIX = ".kernel"


class KernelCache(caching.NullCache):
    """Takes the place of a dispatcher's cache."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @cached_property
    def _storage(self) -> Any:
        return _storage_for(self._dispatcher.py_func)

    @property
    def cache_path(self) -> str | None:
        return self._storage and self._storage.locator.get_cache_path()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if self._storage:
            path, sources = self._entry(signature, context.codegen())
            with suppress(OSError):
                checksum, _, content = path.read_bytes().partition(b"\n")
                if checksum == _checksum(sources, content):
                    return self._storage.rebuild(context, pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._storage and self._storage.check_cachable(compiled):
            path, sources = self._entry(signature, compiled.codegen)
            content = serialize.dumps(self._storage.reduce(compiled))
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_checksum(sources, content) + b"\n" + content)

    def _entry(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """The file for these argument types on this processor, and a description of all that its code depends on."""
        function = self._dispatcher.py_func
        package = function.__module__.partition(".")[0]
        variant = repr([sys.implementation.cache_tag, codegen.magic_tuple(), *_describe(signature, package, {})])
        name = f"{function.__module__}.{function.__name__}-{xxh3_128_hexdigest(variant.encode())}{SUFFIX}"
        compiler = [sys.version, numba.__version__, llvmlite.__version__, np.__version__]
        options = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "OPT")]
        sources = repr([variant, *compiler, *options, *_describe(self._dispatcher, package, {})])
        return Path(self._storage.locator.get_cache_path(), name), sources.encode()


def folder() -> str | None:
    """Where the kernels of this subpackage are kept, if anywhere."""
    storage = _storage_for(folder)
    return storage and storage.locator.get_cache_path()


def _storage_for(function: Any) -> Any:
    """It knows the folder, and turns compiled code into plain values. None if no folder is writable."""
    with suppress(RuntimeError, OSError):
        return caching.CompileResultCacheImpl(function)
    return None


def _checksum(sources: bytes, content: bytes) -> bytes:
    return xxh3_128_hexdigest(sources + content).encode()


def _describe(value: Any, package: str, seen: dict[Any, int]) -> Iterator[Any]:
    """Plain values that change whenever the code that numba makes from `value` could.

    They come from the objects in memory and not from files, which an upgrade may have replaced since the import.
    """
    yield type(value).__name__, getattr(value, "_fields", None)
    if value is None or value is ... or isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, xxh3_128_hexdigest(value.tobytes())
    elif isinstance(value, tuple | list | set | frozenset):
        yield len(value)
        for item in value if isinstance(value, tuple | list) else sorted(value, key=repr):
            yield from _describe(item, package, seen)
    elif isinstance(value, numba.types.Dispatcher):
        yield from _describe(value.dispatcher, package, seen)
    elif isinstance(value, numba.types.BaseTuple):  # its name leaves out the order of a named tuple's fields
        yield from _describe([getattr(value, "instance_class", None), *cast(Any, value).types], package, seen)
    elif isinstance(value, numba.types.Type):
        yield str(value)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_argcount
        yield from _describe(value.co_consts, package, seen)
    elif is_jitted(value):
        yield from _describe(sorted(value.targetoptions.items()), package, seen)
        yield from _describe_function(value.py_func, package, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__, getattr(value, "__version__", None)
    elif isinstance(value, type) and issubclass(value, tuple):
        yield value.__module__, value.__name__
        yield from _describe(value.__new__.__defaults__ if hasattr(value, "_fields") else None, package, seen)
    elif callable(value) and not _is_in(package, getattr(value, "__module__", "")):
        yield getattr(value, "__module__", None), getattr(value, "__name__", value)
    elif not isinstance(value, FunctionType) and isinstance(function := inspect.unwrap(value), FunctionType):
        yield from _describe_function(function, package, seen)  # an intrinsic
    else:  # such as a function that an overload implements, which could be anywhere
        yield _package_digest(package)


def _describe_function(function: Any, package: str, seen: dict[Any, int]) -> Iterator[Any]:
    if function in seen:
        yield seen[function]
        return
    seen[function] = len(seen)
    yield function.__module__, function.__qualname__
    names = sorted(set(_names_in(function.__code__)))
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    used = list(_look_up(names, function.__globals__, package, set()))
    yield from _describe([function.__code__, function.__defaults__, cells, used], package, seen)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _look_up(names: list[str], namespace: dict[str, Any], package: str, entered: set[ModuleType]) -> Iterator[Any]:
    """The values that these names may have, as globals or as attributes of the package's modules."""
    for name in filter(namespace.__contains__, names):
        yield name, (value := namespace[name])
        if isinstance(value, ModuleType) and _is_in(package, value.__name__) and value not in entered:
            entered.add(value)
            yield from _look_up(names, vars(value), package, entered)


def _is_in(package: str, module: str | None) -> bool:
    return (module or "").partition(".")[0] == package


@cache
def _package_digest(package: str) -> str:
    top = Path(inspect.getfile(sys.modules[package]))
    files = sorted(top.parent.rglob("*.py")) if top.stem == "__init__" else [top]
    return xxh3_128_hexdigest(b"\0".join(file.read_bytes() for file in files))
