"""The program of one worker process. Its orders come as a line on standard input, so that no key shows in `ps`."""

import asyncio
import json
import logging
import os
import shutil
import sys
import tempfile
import threading
from typing import Any

import dask
from distributed.comm import get_address_host
from distributed.utils import get_ip

from dlmdist.engine.clusters.crew import DISMISSED, NO_SCHEDULER
from dlmdist.engine.clusters.servers import DASK_SETTINGS, LOG_LEVEL, PrivateWorker, worker_security
from dlmdist.engine.clusters.ticket import Ticket

_DISCONNECTED = 1


async def _work(ticket: Ticket, threads: int, memory: int, scratch: str) -> None:
    worker = PrivateWorker(
        ticket.address,
        host=get_ip(get_address_host(ticket.address)),  # on the network that leads to the scheduler
        security=worker_security(ticket),
        nthreads=threads,
        memory_limit=memory,
        local_directory=scratch,
    )
    worker.stream_handlers["dismiss"] = lambda: os._exit(DISMISSED)
    try:
        await worker
    except (OSError, RuntimeError):
        os._exit(NO_SCHEDULER)
    await worker.finished()
    os._exit(_DISCONNECTED)  # at once, without waiting for a kernel whose result nobody wants


def _end_with_parent(scratch: str) -> None:
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(_DISCONNECTED)


def main(orders: dict[str, Any]) -> None:
    threading.Thread(target=_end_with_parent, args=(orders["scratch"],), daemon=True).start()
    tempfile.tempdir = orders["scratch"]  # Dask loads keys through a temporary file, which a kill would leave behind
    logging.getLogger("distributed").setLevel(LOG_LEVEL)
    dask.config.set(DASK_SETTINGS)
    asyncio.run(_work(Ticket(**orders.pop("ticket")), **orders))


if __name__ == "__main__" and (line := sys.stdin.readline()):
    main(json.loads(line))
