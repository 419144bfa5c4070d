"""What a worker needs to join a cluster, and the private file that carries it from the first task to the others."""

import hashlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from dlmdist.engine.clusters.launch import launch_name
from dlmdist.engine.clusters.limits import positive_setting

POLL_SECONDS = 0.05
_DEFAULT_WAIT_SECONDS = 300


class ClusterError(ConnectionError):
    """A cluster could not be formed or reached."""


@dataclass(frozen=True, repr=False)
class Ticket:
    address: str
    certificate: str
    key: str


def patience() -> float:
    """The seconds to wait for a scheduler or for workers."""
    return positive_setting("DLMDIST_WAIT") or _DEFAULT_WAIT_SECONDS


def ticket_path() -> Path:
    name = hashlib.sha256(os.fsencode(launch_name())).hexdigest()[:16]
    return Path(os.environ.get("DLMDIST_KEY_DIR", "")).absolute() / f".dlmdist-{name}.key"


@contextmanager
def posted(ticket: Ticket) -> Iterator[None]:
    path = ticket_path()
    try:
        descriptor, draft = tempfile.mkstemp(prefix=path.name, dir=path.parent)  # for this user's eyes only
    except OSError as error:
        raise ClusterError(
            f"cannot write the cluster's keys in {path.parent} ({error.strerror}); "
            "set DLMDIST_KEY_DIR to a folder that all nodes share"
        ) from None
    try:
        with open(descriptor, "w") as file:
            json.dump({"arguments": sys.argv[1:], "ticket": asdict(ticket)}, file)
        os.replace(draft, path)
        yield
    finally:
        Path(draft).unlink(missing_ok=True)
        path.unlink(missing_ok=True)


def collect() -> Ticket:
    """Waits for the first task's ticket."""
    path, seconds = ticket_path(), patience()
    deadline = time.monotonic() + seconds
    while not path.exists():
        if time.monotonic() > deadline:
            raise ClusterError(
                f"the first task's keys did not appear in {path.parent} within {seconds:g} seconds; "
                "DLMDIST_KEY_DIR names a folder that all nodes share, and DLMDIST_WAIT sets the time"
            )
        time.sleep(4 * POLL_SECONDS)
    with path.open() as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:  # whoever has the keys can run code on the workers
            raise ClusterError(f"{path} is not private to you; set DLMDIST_KEY_DIR to a folder that keeps it so")
        content = json.load(file)
    if content["arguments"] != sys.argv[1:]:
        raise ClusterError("the tasks were given different arguments; to run them as separate jobs, use --workers 0")
    return Ticket(**content["ticket"])
