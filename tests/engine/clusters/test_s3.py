"""Data and work folders in a mock of S3 on loopback."""

import os

import fsspec
import pandas as pd
import pytest
from engine.clusters.harness import FIT, Place, saved
from moto.backends import get_backend
from moto.server import ThreadedMotoServer


@pytest.fixture(scope="module")
def variables():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    settings = {
        **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "FSSPEC_S3_ENDPOINT_URL"), endpoint),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "dummy"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("AWS_PROFILE", raising=False)
        for name, value in settings.items():
            patch.setenv(name, value)
        yield settings
    get_backend("s3").reset()  # the mock's buckets outlive its server
    server.stop()


@pytest.fixture(scope="module")
def s3(variables, data):
    files = fsspec.filesystem("s3", endpoint_url=variables["AWS_ENDPOINT_URL"], use_listings_cache=False)
    files.mkdir("bucket")
    files.call_s3("put_object", Bucket="bucket", Key="data/", Body=b"")  # as the web console makes a folder
    for path in data.iterdir():
        files.put_file(path, f"bucket/data/{path.name}")
    files.pipe_file("bucket/table.csv", pd.read_parquet(data).to_csv(index=False).encode())
    return files


def test_workers_share_a_work_folder_and_a_second_run_resumes(s3, tmp_path, data, expected):
    train = ("dlmdist", "train", data, *FIT, "--workdir", "s3://bucket/work", "-o", "model.json")
    for workers, resumes in ((1, False), (0, True)):
        assert ("Resuming" in Place(tmp_path).run(*train, "--workers", workers).stderr) == resumes
        assert saved(tmp_path / "model.json") == expected
    assert s3.glob("bucket/work/dlmdist-2/*.zarr/c.*")
    assert not s3.glob("bucket/work/**/*.partial")


@pytest.mark.parametrize("before", [(), ("submit", "slurm", "--")], ids=["train", "submit"])
def test_a_misspelt_bucket_is_named_and_not_created(s3, tmp_path, data, before):
    train = ("train", data, *FIT, "--workdir", "s3://bucet/work", "-o", "model.json")
    assert "s3://bucet/work" in Place(tmp_path).run("dlmdist", *before, *train, status=2).stderr
    assert s3.ls("") == ["bucket"]


@pytest.mark.parametrize("source", ["s3://bucket/data", "s3://bucket/table.csv"])
def test_data_is_read_from_a_bucket(s3, tmp_path, expected, source):
    Place(tmp_path).run("dlmdist", "train", source, *FIT, "-o", "model.json")
    assert saved(tmp_path / "model.json")["rules"] == expected["rules"]
