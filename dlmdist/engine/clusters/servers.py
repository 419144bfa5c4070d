"""What the scheduler and the workers that dlmdist starts have in common: TLS, quiet logs and no HTTP server."""

import logging
from typing import Any

from distributed import Security

LOG_LEVEL = logging.CRITICAL  # a task's error reaches the coordinator as an exception, and a lost worker is replaced

DASK_SETTINGS = {
    # Results hold caches that tasks update in place. Spilling them only slows a fit, and a paused worker never resumes.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


class WithoutHttp:
    """Dask always opens an HTTP port, which TLS does not cover and which serves logs to anyone.

    No setting turns it off. The tests of the open ports fail if Dask stops calling this method.
    """

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


def tls_security(certificate: str, key: str) -> Security:
    """Every process holds the same certificate, and trusts no other."""
    roles = ("client", "scheduler", "worker")
    return Security(
        require_encryption=True,
        tls_ca_file=certificate,
        **{f"tls_{role}_cert": certificate for role in roles},
        **{f"tls_{role}_key": key for role in roles},
    )
