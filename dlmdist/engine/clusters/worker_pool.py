"""Keeps this task's worker processes running.

They are plain subprocesses, unlike those of Dask's nanny: a script needs no `__main__` guard, the environment is left
alone, and each worker ends when its standard input closes, so that none outlives this process.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict

from dlmdist.engine.clusters import limits
from dlmdist.engine.clusters.credentials import ClusterCredentials

DISMISSED = 0
NO_SCHEDULER = 3
"""The exit statuses after which a worker is not started again."""
_COORDINATOR_BYTES = 300 << 20
"""Left free on every node, since a plan goes by the smallest worker anyway."""
_STEADY_SECONDS = 60
_MAX_EARLY_DEATHS = 5
"""A worker is given up after this many deaths in a row, each within `_STEADY_SECONDS` of its start."""
_ONE_THREAD_EACH = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PROGRAM = "import gc; gc.disable(); from dlmdist.engine.clusters.worker import main; main()"
"""Collecting garbage during the imports would only slow the start."""


class WorkerPool:
    def __init__(self, size: int, tasks_here: int) -> None:
        self.size, self.tasks_here = size, tasks_here
        cores, whole = limits.cores(), limits.memory()
        memory = max(whole // 2, whole - _COORDINATOR_BYTES // tasks_here)
        self._shares = [{"threads": max(1, (cores + i) // size), "memory": memory // size} for i in range(size)]
        self._processes: list[subprocess.Popen[bytes]] = []
        self._supervisors: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._closed = False
        self._scratch = tempfile.TemporaryDirectory(prefix="dlmdist-", ignore_cleanup_errors=True)
        self.failure: str | None = None
        """Why a worker was given up, if one was."""

    def spawn(self) -> None:
        """Starts the processes, which load their libraries while the scheduler comes up."""
        self._processes.extend(_spawn() for _ in self._shares)

    def start(self, credentials: ClusterCredentials) -> None:
        """Tells the processes where the scheduler is, and replaces those that die from now on."""
        for index, share in enumerate(self._shares):
            settings = json.dumps({"credentials": asdict(credentials), "scratch": self._scratch.name, **share})
            supervisor = threading.Thread(target=self._supervise, args=(index, f"{settings}\n".encode()), daemon=True)
            supervisor.start()
            self._supervisors.append(supervisor)

    def wait(self) -> None:
        for supervisor in self._supervisors:
            supervisor.join()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in self._processes:
            process.kill()
        self.wait()
        for process in self._processes:
            process.wait()
            assert process.stdin
            process.stdin.close()
        self._scratch.cleanup()

    def _supervise(self, index: int, settings: bytes) -> None:
        early_deaths = 0
        while True:
            process, born = self._processes[index], time.monotonic()
            assert process.stdin
            with process.stdin:
                with suppress(BrokenPipeError):
                    process.stdin.write(settings)
                status = process.wait()
            early_deaths = early_deaths + 1 if time.monotonic() - born < _STEADY_SECONDS else 0
            with self._lock:
                if self._closed or status == DISMISSED:
                    return
                if status == NO_SCHEDULER:
                    self.failure = "a worker could not reach the scheduler"
                    return
                if early_deaths == _MAX_EARLY_DEATHS:
                    self.failure = f"a worker died {early_deaths} times in a row, last with status {status}"
                    return
                self._processes[index] = _spawn()


def _spawn() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=2,  # standard output is for results
        bufsize=0,
        env={**os.environ, **_ONE_THREAD_EACH, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        process_group=0,  # Ctrl-C is for the coordinator
    )
