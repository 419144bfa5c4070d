import pytest
from engine.faults.jobs import SETTINGS, Job, frame

from dlmdist.engine import board
from dlmdist.search.refine import searching


@pytest.fixture(autouse=True)
def like_a_large_job(monkeypatch):
    monkeypatch.setattr(searching, "_SHARED_ROUND_ON_WORKERS", 0)
    monkeypatch.setattr(board, "_TILE_CELLS", 1)


@pytest.fixture(scope="session")
def jobs(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("data"), frame()
    for part, start in enumerate(range(0, len(table), 2000)):
        table[start : start + 2000].to_parquet(folder / f"{part}.parquet", index=False)
    return {name: Job(folder, settings) for name, settings in SETTINGS.items()}


@pytest.fixture(params=SETTINGS)
def job(request, jobs):
    return jobs[request.param]
