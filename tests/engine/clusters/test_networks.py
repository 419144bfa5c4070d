"""Two machines, made of network namespaces and a virtual cable. The far one cannot see the tests' files."""

import json
import shlex
import sys
from contextlib import ExitStack

import pytest
from engine.clusters.harness import FIT, PROBE, ROOT, Place, inside, namespaces, require, saved, wait_until

NEAR, FAR = "10.77.0.1", "10.77.0.2"


@pytest.fixture
def machines(tmp_path):
    with namespaces(tmp_path) as near_pid, namespaces(tmp_path, "--mount") as far_pid:
        near = Place(tmp_path, *inside(near_pid))
        far = Place(tmp_path, *inside(far_pid), f"--mount=/proc/{far_pid}/ns/mnt")
        near.run("ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", far_pid)
        for machine, address in ((near, NEAR), (far, FAR)):
            machine.run("sh", "-ec", f"ip address add {address}/24 dev cable; ip link set cable up")
        yield near, far


def test_tasks_on_two_machines_find_each_other(machines):
    require("mpiexec")
    near, far = machines
    shell = near.folder / "remote-shell"
    shell.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(far.prefix)} sh -c "$*"\n')
    shell.chmod(0o755)
    launcher = ("-launcher", "rsh", "-launcher-exec", shell, "-iface", "cable", "-hosts", f"{NEAR},{FAR}")
    report = json.loads(near.run("mpiexec", *launcher, "-n", 2, *PROBE, "finish").stdout)
    assert report["scheduler"].startswith(f"tls://{NEAR}:")
    assert sorted(address.rsplit(":", 1)[0] for address in report["pids"]) == [f"tls://{NEAR}", f"tls://{FAR}"]
    assert report["relayed"] == 2


def test_a_pbs_script_under_open_mpi_whose_ssh_passes_no_variables(machines, data, expected):
    require("mpiexec.openmpi")
    near, far = machines
    for name in ("bin", "keys"):
        (near.folder / name).mkdir()
    (near.folder / "hosts").write_text(f"{NEAR} slots=1\n{FAR} slots=1\n")
    programs = {
        "remote-shell": f'shift\nexec {shlex.join(far.prefix)} env -i PATH=/usr/bin:/bin HOME="$HOME" sh -c "$*"',
        "mpiexec": "exec mpiexec.openmpi --allow-run-as-root --bind-to none --hostfile hosts "
        f'--mca plm_rsh_agent {near.folder}/bin/remote-shell "$@"',
    }
    for name, text in programs.items():
        (near.folder / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (near.folder / "bin" / name).chmod(0o755)
    request = ("pbs", "--nodes=2", "--cores=1", "--dry-run", "--setup", 'PATH="$PWD/bin:$PATH"')
    script = near.run("dlmdist", "submit", *request, "--", "train", data, *FIT, "-o", "model.json", "--json").stdout
    variables = {"PBS_JOBID": "7.head", "DLMDIST_KEY_DIR": str(near.folder / "keys"), "DLMDIST_WAIT": "60"}
    assert json.loads(near.run("bash", "-c", script, **variables).stdout)["rules"]
    assert saved(near.folder / "model.json") == expected


def test_a_users_tls_cluster_whose_worker_shares_no_files(machines, data, expected, tmp_path_factory):
    require("openssl")
    near, far = machines
    settings = (ROOT / "cluster/dask.yaml").read_text()
    near.run("sh", "-c", next(line for line in settings.splitlines() if "openssl" in line).lstrip(" #"))
    (near.folder / "dask.yaml").write_text(settings.replace("&key dask.pem", f"&key {near.folder}/dask.pem"))
    near.variables = far.variables = {"DASK_CONFIG": str(near.folder / "dask.yaml")}
    far.run("mount", "-t", "tmpfs", "empty", tmp_path_factory.getbasetemp())
    far.run("mkdir", near.folder)
    for name in ("dask.pem", "dask.yaml"):
        far.run("sh", "-c", 'printf %s "$1" >"$0"', near.folder / name, (near.folder / name).read_text())
    far.run("test", "-e", data, status=1)

    with ExitStack() as stack:
        scheduler = ("--host", NEAR, "--port", 8786, "--no-dashboard", "--scheduler-file", "scheduler.json")
        stack.enter_context(near.start("dask", "scheduler", *scheduler))
        stack.enter_context(far.start("dask", "worker", f"tls://{NEAR}:8786", "--no-nanny", "--no-dashboard"))
        wait_until((near.folder / "scheduler.json").exists)
        near.run(sys.executable, "-c", FIT_A_FRAME, data, f"tls://{NEAR}:8786")
    assert saved(near.folder / "model.json")["rules"] == expected["rules"]


FIT_A_FRAME = """
import sys, pandas
from dlmdist import DecisionListMachine
from dlmdist.engine.clusters import connect

frame = pandas.read_parquet(sys.argv[1])
with connect(scheduler=sys.argv[2]):
    model = DecisionListMachine(max_rules=3, kinds=("ball", "hole"), search="greedy", penalty=2)
    model.fit(frame[["x", "y"]], frame["label"]).save("model.json")
"""
