"""The program of one worker process. Its orders come as a line on standard input, so that no key shows in `ps`."""

import asyncio
import json
import logging
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from typing import Any, NoReturn

import dask
from distributed.comm import get_address_host_port

from dlmdist.engine.clusters.crew import DISMISSED, NO_SCHEDULER
from dlmdist.engine.clusters.servers import DASK_SETTINGS, LOG_LEVEL, PrivateWorker, worker_security
from dlmdist.engine.clusters.ticket import Ticket, patience

_DISCONNECTED = 1


class _CrewWorker(PrivateWorker):
    """Leaves at once, without waiting for a kernel whose result nobody wants."""

    async def close(self, *_: Any, **__: Any) -> NoReturn:
        time.sleep(0.5)  # if the parent is gone too, `_end_with_parent` tidies up meanwhile
        os._exit(_DISCONNECTED)


async def _work(ticket: Ticket, threads: int, memory: int, scratch: str) -> None:
    try:  # Dask would keep knocking at a port that refuses
        with socket.create_connection(get_address_host_port(ticket.address), timeout=patience()) as link:
            own_address = link.getsockname()[0]  # on the network that leads to the scheduler
    except OSError:
        os._exit(NO_SCHEDULER)
    worker = _CrewWorker(
        ticket.address,
        host=own_address,
        security=worker_security(ticket),
        nthreads=threads,
        memory_limit=memory,
        local_directory=scratch,
        death_timeout=patience(),
    )
    worker.stream_handlers["dismiss"] = lambda: os._exit(DISMISSED)
    await worker
    await worker.finished()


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
