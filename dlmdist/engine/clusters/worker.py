"""The program of one worker process. Its settings come as a line on standard input, so that no key shows in `ps`."""

import asyncio
import gc
import json
import logging
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from importlib import import_module
from typing import Any, NoReturn

import dask
from distributed import Worker
from distributed.comm import get_address_host_port

from dlmdist.engine.clusters.credentials import ClusterCredentials
from dlmdist.engine.clusters.servers import DASK_SETTINGS, LOG_LEVEL, WithoutHttp, tls_security
from dlmdist.engine.clusters.waiting import wait_seconds
from dlmdist.engine.clusters.worker_pool import DISMISSED, NO_SCHEDULER

_DISCONNECTED = 1


class _PoolWorker(WithoutHttp, Worker):
    """Leaves at once, without waiting for a kernel whose result nobody wants."""

    async def close(self, *_: Any, **__: Any) -> NoReturn:
        time.sleep(0.5)  # if the parent is gone too, `_end_with_parent` tidies up meanwhile
        os._exit(_DISCONNECTED)


async def _work(credentials: ClusterCredentials, threads: int, memory: int, scratch: str) -> None:
    try:  # Dask would keep knocking at a port that refuses
        with socket.create_connection(get_address_host_port(credentials.address), timeout=wait_seconds()) as link:
            own_address = link.getsockname()[0]  # on the network that leads to the scheduler
    except OSError:
        os._exit(NO_SCHEDULER)
    worker = _PoolWorker(
        credentials.address,
        host=own_address,
        security=tls_security(credentials.certificate, credentials.key),
        nthreads=threads,
        memory_limit=memory,
        local_directory=scratch,
        death_timeout=wait_seconds(),
    )
    worker.stream_handlers["dismiss"] = lambda: os._exit(DISMISSED)
    await worker
    await worker.finished()


def _end_with_parent(scratch: str) -> None:
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(_DISCONNECTED)


def main() -> None:
    import_module("dlmdist.engine.dataset")  # the first task needs it, and the scheduler is not up yet anyway
    gc.freeze()  # what the imports made stays for good, so no collection needs to walk it
    gc.enable()
    if not (line := sys.stdin.readline()):
        return
    settings = json.loads(line)
    threading.Thread(target=_end_with_parent, args=(settings["scratch"],), daemon=True).start()
    tempfile.tempdir = settings["scratch"]  # Dask loads keys through a temporary file, which a kill would leave behind
    logging.getLogger("distributed").setLevel(LOG_LEVEL)
    dask.config.set(DASK_SETTINGS)
    asyncio.run(_work(ClusterCredentials(**settings.pop("credentials")), **settings))
