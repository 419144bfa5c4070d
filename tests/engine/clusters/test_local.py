"""`--workers N`: private, replaceable and tidy."""

import json
import os
import signal
import socket
import ssl
import sys
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPException

import psutil
import pytest
from engine.clusters.harness import FIT, PROBE, alive, family, first_report, listeners, saved, wait_until

from dlmdist.engine.clusters import ClusterError, connect, limits, worker_pool
from dlmdist.engine.resources import Resources, resources
from dlmdist.engine.runner import Runner

# Stops a socket call before it is made, in every Python process, unless it stays on loopback.
LOOPBACK_GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as log:
            print(os.getpid(), repr(arguments[1][0]), file=log)
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            os._exit(99)

sys.addaudithook(guard)
"""


def get(address, path):
    link = HTTPConnection(address, timeout=30)
    try:
        link.request("GET", path)
        return link.getresponse().status
    finally:
        link.close()


def own_listeners():
    return listeners(filter(alive, family(os.getpid())))


class TestRunningCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def running():
        environment, others = dict(os.environ), own_listeners()
        with connect(workers=2) as client:
            assert dict(os.environ) == environment
            yield client, own_listeners() - others
        assert Runner().client is None

    def test_only_the_tls_ports_are_open_and_only_on_loopback(self, running):
        client, ports = running
        assert {f"tls://{port}" for port in ports} == {client.scheduler.address, *client.nthreads()}
        assert len(ports) == 3
        assert all(port.startswith("127.0.0.1:") for port in ports)

    def test_no_port_serves_a_page(self, running):
        for address in running[1]:
            with pytest.raises((HTTPException, ConnectionError)):
                get(address, "/info/main/logs.html")

    def test_only_a_client_with_the_keys_is_greeted(self, running):
        from distributed import Security

        def greeting(address, context):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # it is the server that must refuse
            try:
                with context.wrap_socket(socket.create_connection(address.split(":"), timeout=30)) as link:
                    return link.recv(8)
            except ssl.SSLError, ConnectionError:
                return b""

        client, ports = running
        keys, strangers = (
            security.get_connection_args("client")["ssl_context"]
            for security in (client.security, Security.temporary())
        )
        for address in ports:
            assert greeting(address, keys)
            assert not greeting(address, strangers)
            assert not greeting(address, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def test_the_keys_hold_on_a_node_whose_clock_is_a_day_behind(self, running):
        from cryptography.x509 import load_pem_x509_certificate

        certificate = load_pem_x509_certificate(running[0].security.tls_ca_file.encode())
        assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(days=1)

    def test_the_workers_divide_the_machine(self, running):
        assert resources(Runner()) == Resources(2, max(2, limits.cores()), (limits.memory() - 300 * 2**20) // 2)

    def test_workers_neither_spill_nor_pause(self, running):
        def habits(dask_worker):
            return type(dask_worker.data), dask_worker.memory_manager.memory_pause_fraction

        assert list(running[0].run(habits).values()) == [(dict, False)] * 2

    def test_killed_workers_are_replaced_and_their_values_computed_again(self, running):
        client, runner = running[0], Runner()
        held = runner.hold(os.getpid)
        first = set(client.run(os.getpid).values())
        assert runner.fetch([held])[0] in first
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(psutil.pid_exists, first)))
        client.wait_for_workers(2, timeout=120)
        assert runner.call(int, held) not in first


def test_a_run_is_quiet_stays_on_loopback_and_leaves_nothing(here):
    (here.folder / "sitecustomize.py").write_text(LOOPBACK_GUARD)
    result = here.run(*PROBE, "finish", 2, PYTHONPATH=str(here.folder))
    report = json.loads(result.stdout)
    assert (report["squares"][7], report["relayed"], result.stderr) == (49, 2, "")
    pids, hosts = zip(*map(str.split, (here.folder / "hosts").read_text().splitlines()), strict=True)
    assert set(hosts) <= {"'127.0.0.1'", "'::1'"}
    assert set(map(int, pids)) == {report["pid"], *report["pids"].values()}
    assert not any(map(psutil.pid_exists, report["pids"].values()))
    assert here.leftovers() == []


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_nothing(here, stop, status):
    with here.start(*PROBE, "stay", 1) as process:
        first_report(process)
        members = family(process.pid)
        assert [(here.folder / name).stat().st_mode & 0o777 for name in here.leftovers()] == [0o700]
        process.send_signal(stop)
        assert process.wait(60) == status
        wait_until(lambda: not any(map(alive, members)))
        assert process.stderr.read() == ""
    assert here.leftovers() == []


SLOW_COMMAND = """
import time
from dlmdist.cli.main import main
from dlmdist.search import training

def stall(dataset, *_, **__):
    print("working", flush=True)
    dataset.runner.map(time.sleep, [(600,)] * 4)

training.train = stall
main()
"""


def test_ctrl_c_gives_one_line(here, data):
    command = ("train", data, *FIT, "--workers", 2, "--quiet", "-o", "model.json")
    with here.start(sys.executable, "-c", SLOW_COMMAND, *command) as process:
        assert process.stdout.readline(), process.stderr.read()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == ("dlmdist: stopped by SIGINT\n", 130)
    assert here.leftovers() == []


def test_without_workers_no_cluster_is_started_or_imported(here):
    report = json.loads(here.run(*PROBE, "finish").stdout)
    assert (report["scheduler"], report["imported_distributed"], report["workers"]) == (None, False, 1)


def test_the_dashboard_is_served_on_loopback_when_asked_for(capfd):
    others = own_listeners()
    with connect(workers=1, dashboard=True):
        address = capfd.readouterr().err.split("http://")[1].split("/")[0]
        assert get(address, "/info/main/workers.html") == 200
        assert {port.split(":")[0] for port in own_listeners() - others} == {"127.0.0.1"}


def test_workers_that_cannot_start_give_an_error(monkeypatch):
    monkeypatch.setattr(worker_pool.sys, "executable", "false")
    start = time.monotonic()
    with pytest.raises(ClusterError, match="died 5 times in a row, last with status 1"), connect(workers=1):
        pass
    assert time.monotonic() - start < 100  # and not only once the wait for workers is over


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"workers": -1}, "whole number"),
        ({"workers": 1.5}, "whole number"),
        ({"workers": 10**6}, "do not fit"),
        ({"workers": 2, "scheduler_file": "scheduler.json"}, "only one of"),
        ({"scheduler": ""}, "empty"),
        ({"scheduler": "tls://127.0.0.1:1"}, "needs TLS keys"),
        ({"scheduler_file": __file__}, "not a Dask scheduler file"),
        ({"dashboard": True}, "add --workers"),
    ],
)
def test_bad_choices_are_named(choice, cause):
    with pytest.raises(ValueError, match=cause), connect(**choice):
        pass


def test_train_on_workers_gives_the_same_model(here, data, expected):
    here.run("dlmdist", "train", data, *FIT, "--workers", 2, "--workdir", "work", "-o", "model.json")
    assert saved(here.folder / "model.json") == expected
