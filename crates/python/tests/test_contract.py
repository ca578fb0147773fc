"""What fsspec promises its users, and the libraries that count on that."""

import pickle
import posixpath
from pathlib import Path

import dask.array
import dask.dataframe
import duckdb
import fsspec
import numpy
import pandas
import polars
import pytest
import zarr
from fsspec.tests import abstract

import ndnseal
from conftest import NOISE
from ndnseal.fs import FileSystem

LOCAL = {"trust": "lab.cert", "connect": "./repo"}


class Publishing(FileSystem):
    """Lets fsspec's fixtures write their scenarios, which are published before the first read."""

    def __init__(self, key):
        super().__init__(**LOCAL)
        self.key = key
        self.is_published = False

    def mkdir(self, path, **kwargs):
        Path(path).mkdir(parents=True, exist_ok=True)

    def touch(self, path, **kwargs):
        self.pipe(path, b"")

    def pipe(self, path, value=None, **kwargs):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(value)

    def rm(self, *args, **kwargs):
        """The folder goes with the test."""

    def _normalize(self, path):
        if not self.is_published:
            self.is_published = True
            ndnseal.sign("lab/data", "/lab/data", self.key, repo="repo")
        return super()._normalize(path)


class TestGet(abstract.AbstractGetTests, abstract.AbstractFixtures):
    """The other abstract tests are of writing."""

    @pytest.fixture
    def fs(self, key):
        return Publishing(key)

    @pytest.fixture
    def fs_path(self):
        return "lab/data"

    @pytest.fixture
    def fs_join(self):
        return posixpath.join


def test_files_pickle_with_their_version_and_position(repo, key):
    fs = fsspec.filesystem("ndn", **LOCAL)
    files = [
        fs.open("lab/noise"),
        fs.open("lab/noise", cache_type="readahead", block_size=1000),
        ndnseal.Client(**LOCAL).publication("/lab/noise").open(),
    ]
    assert [file.read(5) for file in files] == [NOISE[:5]] * 3
    Path("noise").write_text("another version")
    ndnseal.sign("noise", "/lab/noise", key, repo="repo", version=2)
    assert [pickle.loads(pickle.dumps(file)).read(5) for file in files] == [NOISE[5:10]] * 3


@pytest.mark.parametrize(
    "option",
    [
        {"use_listings_cache": False},
        {"listings_expiry_time": None},
        {"max_paths": 1},
        {"skip_instance_cache": True},
        {"asynchronous": False, "loop": None},
    ],
)
def test_common_options_are_taken(repo, option):
    assert fsspec.filesystem("ndn", **LOCAL, **option).size("lab/noise") == len(NOISE)


def test_a_link_that_leads_nowhere_stops_nothing(key):
    Path("d").mkdir()
    Path("d/link").symlink_to("gone")
    Path("d/z").write_text("last")
    ndnseal.sign("d", "/lab/d", key, repo="repo")
    fs = fsspec.filesystem("ndn", **LOCAL)
    fs.get("lab/d", "copy", recursive=True)
    assert Path("copy/z").read_text() == "last"
    assert (fs.du("lab/d"), fs.cat("lab/d/*")) == (4, {"lab/d/z": b"last"})
    assert fs.lexists("lab/d/link")
    assert not fs.exists("lab/d/link")
    with pytest.raises(FileNotFoundError):
        fs.get("lab/d/link", "link")


@pytest.mark.parametrize("cache", ["blockcache", "filecache", "simplecache"])
def test_fsspecs_caches_spare_the_second_read(source, cache):
    options = {"ndn": {"trust": "lab.cert", "connect": source.uri}, cache: {"cache_storage": "c"}}
    for _ in range(2):
        source.received = 0
        with fsspec.open(f"{cache}::ndn://lab/data/site/docs/deep/noise", **options) as file:
            file.seek(70_000)
            assert file.read(10) == NOISE[70_000:70_010]
    assert source.received < 50_000


def test_a_block_cache_gives_neither_zeros_after_a_failure_nor_two_versions(repo, key, serve_repo):
    source = serve_repo()

    def open_noise():
        target = fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri, timeout=2)
        cached = fsspec.filesystem("blockcache", fs=target, cache_storage="c")
        return cached.open("lab/noise", block_size=100_000)

    source.damage = NOISE[2_000_000:2_000_004]
    with open_noise() as file:
        assert file.read(10) == NOISE[:10]
        file.seek(2_000_000)
        with pytest.raises(ndnseal.TrustError):
            file.read(10)
    source = serve_repo()
    with open_noise() as file:
        file.seek(2_000_000)
        assert file.read(10) == NOISE[2_000_000:2_000_010]

    Path("noise").write_bytes(NOISE[::-1])
    ndnseal.sign("noise", "/lab/noise", key, repo="repo", version=2)
    source = serve_repo()
    with pytest.raises(ndnseal.UsageError, match="another version"):
        open_noise()


@pytest.fixture
def tables(key):
    """A directory /lab/data with the numbers below 100 in two Parquet files, and in an array."""
    Path("data/parts").mkdir(parents=True)
    for part in range(2):
        numbers = pandas.DataFrame({"x": range(50 * part, 50 * part + 50)})
        numbers.to_parquet(f"data/parts/{part}.parquet")
    zarr.create_array("data/array", data=numpy.arange(100), chunks=(30,))
    ndnseal.sign("data", "/lab/data", key, repo="repo")


def test_duckdb_and_polars_read_parquet(tables):
    fs = fsspec.filesystem("ndn", **LOCAL)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register_filesystem(fs)
    assert database.sql("select sum(x) from 'ndn://lab/data/parts/*.parquet'").fetchall() == [
        (4950,)
    ]

    with fs.open("lab/data/parts/1.parquet") as file:
        assert polars.read_parquet(file)["x"].min() == 50
    parts = ndnseal.snapshot("/lab/data", include="parts", **LOCAL) / "parts"
    assert polars.scan_parquet(parts / "*.parquet").sum().collect().item() == 4950


def test_dask_reads_parquet_and_zarr_from_pickled_tasks(tables):
    frame = dask.dataframe.read_parquet("ndn://lab/data/parts", storage_options=LOCAL)
    array = dask.array.from_zarr("ndn://lab/data/array", storage_options=LOCAL)
    for total in [frame["x"].sum(), array.sum()]:
        # As a scheduler does, to send them to other processes.
        assert pickle.loads(pickle.dumps(total)).compute() == 4950
