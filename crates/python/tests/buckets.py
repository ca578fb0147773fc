"""A repository in a bucket. It needs a server, so run it as `.ci/with-s3 pytest THIS_FILE`."""

import multiprocessing
import os
from pathlib import Path

import fsspec
import pytest

import ndnseal
from conftest import NOISE

BUCKET = "s3://lab-data/python"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_bucket_is_written_tagged_served_and_read_also_after_a_fork(key):
    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    Path("data").mkdir()
    Path("data/noise").write_bytes(NOISE)
    for version in [1, 2, 3]:
        Path("data/version").write_text(str(version))
        ndnseal.sign("data", "/lab/data", key, repo=BUCKET, version=version)
    ndnseal.tag("/lab/data/v=1", "stable", key, repo=BUCKET)
    ndnseal.withdraw("/lab/data/v=3", key, repo=BUCKET)

    path = ndnseal.snapshot("/lab/data", tag="stable", trust="lab.cert", connect=BUCKET)
    assert ((path / "version").read_text(), (path / "noise").read_bytes()) == ("1", NOISE)
    with ndnseal.serve(repo=BUCKET, listen="tcp://127.0.0.1:0") as server:
        served = fsspec.filesystem("ndn", trust="lab.cert", connect=server.uris)
        assert served.cat("lab/data/version") == b"2"

    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=BUCKET)
    assert fs.cat("lab/data/version") == b"2"

    def read():
        assert fs.cat_file("lab/data/noise", 1_000_000, 1_000_010) == NOISE[1_000_000:1_000_010]

    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert not Path("s3:").exists()
