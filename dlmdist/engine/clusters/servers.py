"""Dask's scheduler and worker as dlmdist runs them: on TLS, quiet, and with no HTTP server."""

import logging
from typing import Any

from distributed import Scheduler, Security, Worker

from dlmdist.engine.clusters.ticket import Ticket

LOG_LEVEL = logging.CRITICAL  # a task's error reaches the coordinator as an exception, and a lost worker is replaced

DASK_SETTINGS = {
    # Results hold caches that tasks update in place. Spilling them only slows a fit, and a paused worker never resumes.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


class _WithoutHttp:
    """Dask always opens an HTTP port, which TLS does not cover and which serves logs to anyone."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class PrivateScheduler(_WithoutHttp, Scheduler):
    pass


class PrivateWorker(_WithoutHttp, Worker):
    pass


def worker_security(ticket: Ticket) -> Security:
    return Security(
        require_encryption=True,
        tls_ca_file=ticket.certificate,
        tls_worker_cert=ticket.certificate,
        tls_worker_key=ticket.key,
    )
