import pytest
from faults.jobs import SETTINGS, Job, frame


@pytest.fixture(scope="session")
def jobs(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("data"), frame()
    for part, start in enumerate(range(0, len(table), 6000)):
        table[start : start + 6000].to_parquet(folder / f"{part}.parquet", index=False)
    return {name: Job(folder, settings) for name, settings in SETTINGS.items()}


@pytest.fixture(params=SETTINGS)
def job(request, jobs):
    return jobs[request.param]
