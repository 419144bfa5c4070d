"""The coordinator's side of a cluster that dlmdist starts: the scheduler, the keys and the client."""

import ipaddress
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import dask
import psutil
from distributed import Client, Scheduler, SpecCluster

from dlmdist.engine.clusters.credentials import ClusterCredentials, new_keys, published
from dlmdist.engine.clusters.servers import DASK_SETTINGS, LOG_LEVEL, WithoutHttp, tls_security
from dlmdist.engine.clusters.waiting import POLL_SECONDS, ClusterError, wait_seconds
from dlmdist.engine.clusters.worker_pool import WorkerPool

_LOOPBACK = "127.0.0.1"
_GOODBYE_SECONDS = 3
"""How long the workers get to leave by themselves."""


class _PrivateScheduler(WithoutHttp, Scheduler):
    pass


@contextmanager
def host(pool: WorkerPool, tasks: int, *, dashboard: bool) -> Iterator[Client]:
    """Yields a client once the workers of this pool, and of those in the other tasks, have joined."""
    certificate, key = new_keys()
    security = tls_security(certificate, key)
    options = {
        "host": _address_for_other_nodes() if tasks > pool.tasks_here else _LOOPBACK,
        "port": 0,
        "protocol": "tls",
        "security": security,
        "dashboard": dashboard,
        "dashboard_address": f"{_LOOPBACK}:0",
    }
    specification = {"cls": Scheduler if dashboard else _PrivateScheduler, "options": options}
    with ExitStack() as stack:
        stack.enter_context(
            dask.config.set({**DASK_SETTINGS, "distributed.scheduler.no-workers-timeout": wait_seconds()})
        )
        cluster = stack.enter_context(SpecCluster(scheduler=specification, security=security, silence_logs=LOG_LEVEL))
        stack.callback(_dismiss_workers, cluster)
        credentials = ClusterCredentials(cluster.scheduler_address, certificate, key)
        pool.start(credentials)
        with published(credentials) if tasks > 1 else nullcontext():
            _await_workers(cluster.scheduler, pool, pool.size * tasks)
        if dashboard:
            print(f"Dashboard: http://{_LOOPBACK}:{cluster.scheduler.http_server.port}/", file=sys.stderr, flush=True)
        yield stack.enter_context(Client(cluster))


def _await_workers(scheduler: Scheduler, pool: WorkerPool, expected: int) -> None:
    seconds = wait_seconds()
    deadline = time.monotonic() + seconds
    while (arrived := len(scheduler.running)) < expected:
        if pool.failure:
            raise ClusterError(pool.failure)
        if time.monotonic() > deadline:
            raise ClusterError(
                f"only {arrived} of {expected} workers reached {scheduler.address} within {seconds:g} seconds; "
                "DLMDIST_WAIT sets the time, and DLMDIST_INTERFACE the network"
            )
        time.sleep(POLL_SECONDS)


def _dismiss_workers(cluster: SpecCluster) -> None:
    """Tells the workers that the end is meant, so that their tasks exit with 0 and the coordinator's status stands."""
    scheduler = cluster.scheduler

    def dismiss() -> None:
        for address in list(scheduler.workers):
            scheduler.worker_send(address, {"op": "dismiss"})

    deadline = time.monotonic() + _GOODBYE_SECONDS
    while scheduler.workers and time.monotonic() < deadline:
        scheduler.loop.add_callback(dismiss)
        time.sleep(POLL_SECONDS)


def _address_for_other_nodes() -> str:
    """The chosen interface's address, else the one that this node's name stands for, else its first."""
    states = psutil.net_if_stats()
    addresses = [
        (interface, entry.address)
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and (interface not in states or states[interface].isup)
    ]
    if chosen := os.environ.get("DLMDIST_INTERFACE"):
        if chosen not in dict(addresses):
            raise ValueError(f"DLMDIST_INTERFACE is {chosen!r}, but this node has only {', '.join(dict(addresses))}")
        return dict(addresses)[chosen]
    outward = [address for _, address in addresses if not ipaddress.ip_address(address).is_loopback]
    if len(outward) > 1:
        with suppress(OSError):
            if (named := socket.gethostbyname(socket.gethostname())) in outward:
                return named
    return outward[0] if outward else _LOOPBACK
