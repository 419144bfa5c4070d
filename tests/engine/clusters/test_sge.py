"""Against a real Grid Engine with one node."""

import pytest
from engine.clusters.harness import FIT, Place, batch_system, inside, require, saved, wait_until


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    require("sge_qmaster", "sge_execd", "qsub", "ip", "unshare", "nsenter", root=True)
    with batch_system("one-node-sge.sh", "SGE_ROOT", tmp_path_factory.mktemp("sge")) as running:
        yield running


@pytest.fixture
def sge(daemons, tmp_path):
    pid, root = daemons
    ports = {"SGE_QMASTER_PORT": "6444", "SGE_EXECD_PORT": "6445"}
    return Place(tmp_path, *inside(pid), f"--uts=/proc/{pid}/ns/uts", SGE_ROOT=root, **ports)


def submit(sge, *words, **variables):
    return sge.run("dlmdist", "submit", "sge", "--cores=2", "--memory=2GB", *words, **variables).stdout.split()[2]


def test_a_job_gets_the_environment_and_its_limits(sge, data, expected):
    report = 'echo "$DLMDIST_WAIT $NSLOTS $DLMDIST_CORES $DLMDIST_MEMORY_MB" >seen'
    train = ("train", data, *FIT, "-o", "model.json")
    submit(sge, "--walltime=10m", "--queue=main", "--setup", report, "--log=log", "--", *train, DLMDIST_WAIT="77")
    wait_until(lambda: not sge.run("qstat").stdout)
    assert (sge.folder / "seen").read_text() == "77 2 2 2048\n"
    assert saved(sge.folder / "model.json") == expected, (sge.folder / "log").read_text()


def test_memory_is_asked_for_as_the_site_counts_it(sge):
    def request():
        job = submit(sge, "--directive=-h", "--", "show", "model.json")  # held, so that it stays in the queue
        details = sge.run("qstat", "-j", job).stdout
        sge.run("qdel", job)
        return next(line.split()[-1] for line in details.splitlines() if line.startswith("hard resource_list"))

    assert request() == "mem_free=2048M"
    sge.run("sh", "-ec", "qconf -sc | sed '/^virtual_free/s/ NO / YES /' >resources; qconf -Mc resources")
    assert request() == "virtual_free=1024M"
