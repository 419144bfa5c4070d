"""Runs commands as a user would, and cleans up whatever they leave."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]
PROBE = [sys.executable, str(Path(__file__).with_name("probe.py"))]
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
TIMEOUT = 240  # a first run may have to compile the kernels
FIT = ["--label", "label", "--max-rules", "3", "--kinds", "ball,hole", "--search", "greedy", "--penalty", "2"]


def require(*programs, root=False):
    """Skips the test where it cannot run, except in CI, where that is a failure."""
    missing = [program for program in programs if not shutil.which(program, path=SEARCH_PATH)]
    if root and not missing and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        missing.append("root, for namespaces")
    if missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {', '.join(missing)}")


class Place:
    """Somewhere to run commands: a folder, an environment, and perhaps namespaces."""

    def __init__(self, folder, *prefix, **variables):
        self.folder, self.prefix, self.variables = folder, prefix, variables

    @contextmanager
    def start(self, *command, **variables):
        environment = {**os.environ, "PATH": SEARCH_PATH, **self.variables, **variables}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = [str(word) for word in (*self.prefix, *command)]
        with subprocess.Popen(words, cwd=self.folder, env=environment, text=True, **pipes) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    for member in family(process.pid):
                        with suppress(psutil.NoSuchProcess):
                            member.kill()

    def run(self, *command, status=0, **variables):
        with self.start(*command, **variables) as process:
            out, err = process.communicate(timeout=TIMEOUT)
        assert status in (None, process.returncode), f"status {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def leftovers(self):
        return [path.name for path in self.folder.rglob("*dlmdist-*")]


@contextmanager
def namespaces(folder, *kinds):
    """Yields the id of a process that keeps new namespaces alive, with loopback up."""
    require("unshare", "nsenter", "ip", root=True)
    with Place(folder).start("unshare", "--net", *kinds, "sh", "-c", "ip link set lo up; echo; exec cat") as holder:
        assert holder.stdout.readline(), holder.stderr.read()
        yield holder.pid


@contextmanager
def batch_system(script, variable, folder, **variables):
    """Runs one of the throwaway batch systems. Yields its process id and the variable that leads to its settings."""
    with Place(folder).start(ROOT / "cluster" / script, "sh", "-c", f'echo "${variable}"; cat', **variables) as process:
        settings = process.stdout.readline().strip()
        assert settings, process.stderr.read()
        yield process.pid, settings
        process.communicate(timeout=TIMEOUT)
    assert not os.path.exists(settings)


def inside(pid):
    return "nsenter", f"--net=/proc/{pid}/ns/net"


def family(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def listeners(processes):
    found = (link for process in processes for link in process.net_connections())
    return {f"{link.laddr.ip}:{link.laddr.port}" for link in found if link.status == psutil.CONN_LISTEN}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def first_report(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


def saved(path):
    return json.loads(path.read_text())
