"""Connecting to a scheduler that the user runs. TLS keys come from Dask's own settings."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client, Security

from dlmdist.engine.clusters.monitor import ClusterMonitor
from dlmdist.engine.clusters.waiting import ClusterError, wait_for_file, wait_seconds


@contextmanager
def join(address: str) -> Iterator[Client]:
    """Yields a client once the scheduler has a worker, and both have this dlmdist."""
    security = Security()
    keys = security.get_tls_config_for_role("client")
    if address.startswith("tls://") and not (keys["ca_file"] and keys["cert"]):
        raise ValueError(
            f"{address} needs TLS keys: set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"
        )
    try:
        client = Client(address, security=security)
    except OSError as error:
        raise ClusterError(f"cannot connect to the scheduler at {address}: {error.__cause__ or error}") from None
    with client:
        monitor = ClusterMonitor(client)  # while it lives, an adaptive cluster keeps the worker that it started
        monitor.workers()
        yield client


def read_address(path: Path) -> str:
    """Waits for the file, since a job script often starts the scheduler just before."""
    if not wait_for_file(path, seconds := wait_seconds()):
        raise ClusterError(f"no scheduler wrote {path} within {seconds:g} seconds; DLMDIST_WAIT sets the time")
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(path.read_bytes())["address"])
    raise ValueError(f"{path} is not a Dask scheduler file")
