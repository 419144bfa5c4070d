"""Connecting to a scheduler that the user runs. TLS keys come from Dask's own settings."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client, Security

from dlmdist.engine.clusters.ticket import POLL_SECONDS, ClusterError, patience


@contextmanager
def join(address: str) -> Iterator[Client]:
    """Yields a client once the scheduler has a worker."""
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
        seconds = patience()
        try:
            client.wait_for_workers(1, timeout=seconds)
        except TimeoutError:
            raise ClusterError(
                f"the scheduler at {address} got no worker within {seconds:g} seconds; DLMDIST_WAIT sets the time"
            ) from None
        yield client


def read_address(path: Path) -> str:
    """Waits for the file, since a job script often starts the scheduler just before."""
    seconds = patience()
    deadline = time.monotonic() + seconds
    while not (path.exists() and path.stat().st_size):
        if time.monotonic() > deadline:
            raise ClusterError(f"no scheduler wrote {path} within {seconds:g} seconds; DLMDIST_WAIT sets the time")
        time.sleep(4 * POLL_SECONDS)
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(path.read_bytes())["address"])
    raise ValueError(f"{path} is not a Dask scheduler file")
