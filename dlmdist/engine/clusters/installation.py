"""Whether every process of a cluster runs the same dlmdist.

Dask closes a worker that cannot unpickle a task, and other code could give a wrong model, so this is checked first.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from dlmdist.engine.clusters.waiting import ClusterError

_MOST_NAMED = 4


@cache
def source_digest() -> str:
    """It tells apart two installs from git that have the same version number."""
    sources = (path.read_text("utf-8") for path in sorted(Path(__file__).parents[2].rglob("*.py")))
    return xxh3_64_hexdigest("\0".join(sources).encode())[:8]


def make_probe() -> Callable[[], str]:
    """A function that describes the dlmdist of the process in which it runs.

    It is local and refers to nothing in this module, so that it travels as code, and runs where dlmdist is missing.
    """

    def describe_installation() -> str:
        try:
            package = import_module("dlmdist")
        except ImportError:
            return "no dlmdist"
        version = "dlmdist"
        with suppress(metadata.PackageNotFoundError):  # a checkout that is on the path but not installed
            version += f" {getattr(package, '__version__', '')}"
        try:
            from dlmdist.engine.clusters.installation import source_digest

            import_module("dlmdist.engine.runner")  # every task needs it, and the libraries that it imports
        except ImportError as error:
            return f"{version}, which cannot import {error.name}"
        return f"{version} (source {source_digest()})"

    return describe_installation


def check_installations(found: dict[str, str]) -> None:
    """`found` has the probe's answer under the name of each process."""
    if wrong := [
        f"{name} has {answer}" for name, answer in found.items() if f"(source {source_digest()})" not in answer
    ]:
        more = f"; and {len(wrong) - _MOST_NAMED} more" if len(wrong) > _MOST_NAMED else ""
        raise ClusterError(
            f"this process has {make_probe()()}, but {'; '.join(wrong[:_MOST_NAMED])}{more}. "
            "Install the same dlmdist everywhere, and start those processes again"
        )
