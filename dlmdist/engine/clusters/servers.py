"""What the scheduler and the workers that dlmdist starts have in common: TLS, quiet logs and no HTTP server."""

import logging
import ssl
from contextlib import suppress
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


class _IsolatedSocket(ssl.SSLSocket):
    """Python leaves a failed write's error in OpenSSL's queue, where the thread's next read takes it for its own
    (CPython issue 148594). One dead worker would then cut off a healthy one, or the client."""

    def send(self, *arguments: Any) -> int:
        try:
            return super().send(*arguments)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # no call just empties the queue, but this one does as it fails
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise


class _IsolatingSecurity(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_isolated_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_isolated_sockets(super().get_listen_args(role))


def _with_isolated_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _IsolatedSocket
    return arguments


def tls_security(certificate: str, key: str) -> Security:
    """Every process holds the same certificate, and trusts no other."""
    roles = ("client", "scheduler", "worker")
    return _IsolatingSecurity(
        require_encryption=True,
        tls_ca_file=certificate,
        **{f"tls_{role}_cert": certificate for role in roles},
        **{f"tls_{role}_key": key for role in roles},
    )
