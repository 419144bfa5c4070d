"""How long dlmdist waits for the parts of a cluster, and the error with which a wait ends."""

import os
import time
from contextlib import suppress
from pathlib import Path

from dlmdist.engine.clusters.limits import positive_setting

POLL_SECONDS = 0.02
"""Between two looks at something in this process."""
FILE_POLL_SECONDS = 0.1
"""Between two looks at a shared file system."""
START_SECONDS = 300
"""For processes that have been started already."""
QUEUE_SECONDS = 3600
"""For a worker of the user's cluster, which may first have to pass a batch queue."""


class ClusterError(ConnectionError):
    """A cluster could not be formed or reached."""


def wait_seconds(default: float = START_SECONDS) -> float:
    return positive_setting("DLMDIST_WAIT") or default


def wait_for_file(path: Path, seconds: float) -> bool:
    """Returns whether the file appeared in time, with something in it."""
    deadline = time.monotonic() + seconds
    while not _has_content(path):
        if time.monotonic() > deadline:
            return False
        time.sleep(FILE_POLL_SECONDS)
    return True


def _has_content(path: Path) -> bool:
    with suppress(FileNotFoundError):
        # NFS remembers for up to a minute that a name was missing, but it asks the server when a folder is opened.
        with suppress(PermissionError):
            if path.name not in os.listdir(path.parent):
                return False
        with path.open("rb") as file:
            return bool(file.read(1))
    return False
