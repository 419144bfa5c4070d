import pytest
from engine.faults.command import set_limits
from engine.faults.jobs import JOBS, Job


@pytest.fixture(autouse=True)
def like_a_large_job(monkeypatch):
    set_limits(monkeypatch)


@pytest.fixture(scope="session")
def jobs(tmp_path_factory):
    jobs = {name: Job(name, tmp_path_factory.mktemp(name), **fields) for name, fields in JOBS.items()}
    for job in jobs.values():
        job.write_parts()
    return jobs


@pytest.fixture(params=JOBS)
def job(request, jobs):
    return jobs[request.param]
