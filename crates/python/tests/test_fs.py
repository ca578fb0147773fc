"""ndn:// through fsspec, and the libraries that read through it."""

import json
import os
import pickle
import struct
import time
from pathlib import Path

import duckdb
import fsspec
import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import safetensors.numpy
import zarr

import ndnseal
from conftest import NOISE


@pytest.fixture
def fs(source):
    return fsspec.filesystem("ndn", trust=["lab.cert"], connect=[source.uri], asynchronous=False)


def test_a_url_goes_on_into_a_directory(source):
    options = {"trust": ["lab.cert"], "connect": [source.uri]}
    for url in ["ndn://lab/data/site/index", "ndn:///lab/data/site@1/docs/up/index"]:
        with fsspec.open(url, "rt", **options) as file:
            assert file.read() == "welcome\n"


def test_listing_goes_from_names_into_directories(fs):
    assert fs.ls("", detail=False) == ["lab"]
    assert fs.ls("ndn://lab") == [
        {"name": "lab/data", "type": "directory", "size": 0},
        {"name": "lab/noise", "type": "file", "size": len(NOISE), "publication": "/lab/noise/v=1"},
    ]
    assert fs.glob("lab/**/noise") == ["lab/data/site/docs/deep/noise", "lab/noise"]
    inside = ["docs/100% [sure]*.txt", "docs/deep/noise", "docs/up", "empty", "home", "index"]
    assert fs.find("lab/data/site") == [f"lab/data/site/{path}" for path in inside]
    assert fs.size("lab/data/site/home") == 8
    assert fs.isdir("lab/data")
    for path in ["lab/data/site/absent", "lab/data/site/100%", "lab/data/site@1/absent"]:
        assert not fs.exists(path)
        with pytest.raises(FileNotFoundError):
            fs.open(path)
    assert fs.glob("lab/data/site/absent/*") == []
    with pytest.raises(IsADirectoryError):
        fs.open("lab/data/site/docs")
    with pytest.raises(ndnseal.UsageError, match="read-only"):
        fs.open("lab/noise", "wb")


def test_ranges(fs):
    assert fs.cat_file("lab/noise", -10, -2) == NOISE[-10:-2]
    assert fs.cat_file("lab/data/site/docs/100% [sure]*.txt") == b"odd\n"
    starts = list(range(0, 3_000_000, 30_000))
    parts = fs.cat_ranges(["lab/noise"] * 100, starts, [start + 9 for start in starts])
    assert parts == [NOISE[start : start + 9] for start in starts]
    paths = ["lab/data/site/absent", "lab/data/site/index"]
    missing, found = fs.cat_ranges(paths, 3, None)
    assert (type(missing), found) == (ndnseal.NotFoundError, b"come\n")
    with pytest.raises(FileNotFoundError):
        fs.cat_ranges(paths, 3, None, on_error="raise")


def test_a_failure_is_not_taken_for_an_absent_path(source):
    stranger = ndnseal.Key.generate("/lab").certificate
    untrusting = fsspec.filesystem("ndn", trust=stranger, connect=source.uri)
    for call in [untrusting.isfile, untrusting.find]:
        with pytest.raises(ndnseal.TrustError):
            call("lab/data/site")
    source.is_silent = True
    unheard = fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri, timeout=0.3)
    for call in [unheard.exists, unheard.isfile, unheard.isdir, unheard.find]:
        with pytest.raises(ndnseal.NetworkError):
            call("lab/data/site")


def test_only_a_verified_listing_says_that_a_path_is_absent(fs):
    unsigned = ["lab/absent", "lab/100%", "lab/noise/more", "lab/data/site@2/index"]
    for path in [*unsigned, "lab/data/site/v=2/index"]:
        for call in [fs.exists, fs.cat_file, fs.find]:
            with pytest.raises(ndnseal.NetworkError) as raised:
                call(path)
            assert not isinstance(raised.value, FileNotFoundError)


def test_zarr_fails_and_gives_no_zeros_when_its_server_has_gone(key, program):
    values = numpy.frombuffer(NOISE[:200_000], "u1")
    array = zarr.create_array("array", shape=400_000, chunks=100_000, dtype="u1")
    array[:200_000] = values
    ndnseal.sign("array", "/lab/array", key)
    program("forward --cache-size 0 --listen unix://" + os.path.abspath("ndn.sock"), serves=True)
    for expiry in [None, 0]:
        options = {"trust": "lab.cert", "timeout": 5, "listings_expiry_time": expiry}
        with ndnseal.serve("array"):
            remote = zarr.open_array("ndn://lab/array", mode="r", storage_options=options)
            # The chunks that were never written are absent, and the listing says so.
            assert remote[:].tobytes() == values.tobytes() + bytes(200_000)
        with pytest.raises(ndnseal.NetworkError):
            remote[:100_000]


def add_model(key, version):
    Path("model").mkdir(exist_ok=True)
    for name in ["weights", "config", f"only{version}"]:
        Path("model", name).write_text(str(version))
    ndnseal.sign("model", "/lab/model", key, repo="repo", version=version)


def test_a_file_system_stays_on_one_version_until_it_is_told_to_look_again(
    key, serve_repo, monkeypatch
):
    add_model(key, 1)
    options = {"trust": "lab.cert", "connect": serve_repo().uri}
    fs = fsspec.filesystem("ndn", **options)
    assert fs.cat("lab/model/weights") == b"1"
    add_model(key, 2)
    eager = fsspec.filesystem("ndn", listings_expiry_time=0, **options)
    while eager.cat("lab/model/config") != b"2":
        time.sleep(0.1)

    # The version is verified again at every use, and is not among those kept open.
    monkeypatch.setattr(ndnseal._locating, "_VERIFY_AFTER_SECONDS", 0)
    monkeypatch.setattr(ndnseal._locating, "_MAX_OPEN", 1)
    while isinstance(pinned := fs.cat_ranges(["lab/model@2/config"], 0, 1)[0], OSError):
        # A client keeps a web server's index for a moment.
        time.sleep(0.1)
    assert pinned == b"2"
    for same in [fs, pickle.loads(pickle.dumps(fs))]:
        assert not same.exists("lab/model/only2")
        assert same.ls("lab")[0]["publication"] == "/lab/model/v=1"
        same.invalidate_cache("lab/other")
        assert same.cat("lab/model/config") == b"1"
    fs.invalidate_cache()
    while fs.cat("lab/model/config") != b"2":
        fs.invalidate_cache("lab/model/config")


def test_a_pinned_version_adds_no_column_and_a_real_partition_does(key, serve_repo):
    table = pyarrow.table({"v": [7], "x": [1]})
    Path("data/v=9").mkdir(parents=True)
    pyarrow.parquet.write_table(table, "data/t.parquet")
    pyarrow.parquet.write_table(table.select(["x"]), "data/v=9/t.parquet")
    Path("data/icon@2").write_text("large")
    ndnseal.sign("data", "/lab/data", key, repo="repo", version=3)
    source = serve_repo()

    def fresh():
        return fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri)

    for pinned in ["lab/data@3", "lab/data/v=3"]:
        fs = fresh()
        paths = fs.glob(f"{pinned}/*.parquet")
        assert paths == fs.glob(f"{pinned}/t.parquet") == ["lab/data@3/t.parquet"]
        assert pyarrow.parquet.read_table(paths, filesystem=fs) == table
        assert all(path.startswith("lab/data@3") for path in fs.find(pinned, withdirs=True))
        fs.get(pinned, f"copy{len(pinned)}", recursive=True)
        assert Path(f"copy{len(pinned)}/icon@2").read_text() == "large"
    with pytest.raises(ndnseal.UsageError, match="lab/data@3/t"):
        pyarrow.parquet.read_table(["lab/data/v=3/t.parquet"], filesystem=fresh())

    for path in ["lab/data/v=9/t.parquet", "lab/data@3/v=9/t.parquet"]:
        read = pyarrow.parquet.read_table([path], filesystem=fresh())
        assert read.to_pydict() == {"x": [1], "v": [9]}
    assert not fresh().exists("lab/data/v=9/absent")
    assert fresh().cat("lab/data/icon@2") == fresh().cat("lab/data@3/icon@2") == b"large"


def test_duckdb_reads_each_pinned_version_with_its_own_column(key, serve_repo):
    Path("data").mkdir()
    for version in [3, 4]:
        pyarrow.parquet.write_table(pyarrow.table({"v": [version * 10]}), "data/t.parquet")
        ndnseal.sign("data", "/lab/data", key, repo="repo", version=version)
    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=serve_repo().uri)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register_filesystem(fs)
    for path, value in [("data@3/t.parquet", 30), ("data@4/*.parquet", 40), ("data/*", 40)]:
        assert database.sql(f"from read_parquet('ndn://lab/{path}')").fetchall() == [(value,)]
    assert fs.modified("lab/data@3/t.parquet").timestamp() == 3


def test_walks_follow_links_to_folders_but_not_round_a_loop(key, serve_repo):
    for number, folder in enumerate(["all", "all", "t", "t"]):
        Path("d", folder).mkdir(parents=True, exist_ok=True)
        pandas.DataFrame({"x": [number]}).to_parquet(f"d/{folder}/{number}.parquet")
    Path("d/all/more").symlink_to("../t")
    ndnseal.sign("d", "/lab/d", key, repo="repo")
    Path("d/t/back").symlink_to("../all")
    ndnseal.sign("d", "/lab/loop", key, repo="repo")
    options = {"trust": "lab.cert", "connect": serve_repo().uri}

    table = pandas.read_parquet("ndn://lab/d/all", storage_options=options)
    assert sorted(table["x"]) == [0, 1, 2, 3]
    fs = fsspec.filesystem("ndn", **options)
    fs.get("lab/d/all", "copy", recursive=True)
    assert Path("copy/more/3.parquet").read_bytes() == Path("d/t/3.parquet").read_bytes()
    inside = ["0.parquet", "1.parquet", "more/2.parquet", "more/3.parquet", "more/back"]
    assert fs.find("lab/loop/all") == [f"lab/loop/all/{path}" for path in inside]


def test_a_glob_fails_rather_than_leave_out_a_shard_that_does_not_verify(key, serve_repo):
    Path("shard").write_text("rows")
    ndnseal.sign("shard", "/lab/shards/0", key, repo="repo")
    ndnseal.sign("shard", "/lab/shards/1", ndnseal.Key.generate("/lab"), repo="repo")
    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=serve_repo().uri)
    with pytest.raises(ndnseal.TrustError):
        fs.glob("lab/shards/*")


def test_get_leaves_a_whole_file_or_none(source):
    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri, timeout=2)
    fs.get("lab/data/site", "copy", recursive=True)
    assert Path("copy/docs/deep/noise").read_bytes() == NOISE[:100_000]
    source.damage = NOISE[2_000_000:2_000_004]
    with pytest.raises(ndnseal.TrustError):
        fs.get("lab/noise", "out/noise")
    assert list(Path("out").iterdir()) == []


def test_the_longest_name_answers_and_a_listing_is_fetched_once(key, serve_repo):
    Path("many").mkdir()
    for number in range(2000):
        Path(f"many/{number}").write_text(str(number))
    Path("own").write_text("its own")
    ndnseal.sign("many", "/lab/many", key, repo="repo")
    ndnseal.sign("own", "/lab/many/own", key, repo="repo")
    source = serve_repo()
    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri)
    assert fs.cat("lab/many/0") == b"0"
    assert source.received > 2000 * 32  # a hash for each file
    source.received = 0
    assert fs.cat("lab/many/1999") == b"1999"
    assert source.received < 20_000
    assert fs.cat("lab/many/own") == b"its own"


def test_a_pickled_file_system_and_open_file_work(fs):
    assert pickle.loads(pickle.dumps(fs)).cat("lab/data/site/index") == b"welcome\n"
    opener = fsspec.open("ndn://lab/noise", **fs.storage_options)
    with pickle.loads(pickle.dumps(opener)) as file:
        assert file.read(10) == NOISE[:10]


def test_pyarrow_fetches_little_more_than_one_column(key, serve_repo):
    rng = numpy.random.default_rng(1)
    table = pyarrow.table({f"c{number}": rng.random(200_000) for number in range(12)})
    Path("data").mkdir()
    pyarrow.parquet.write_table(table, "data/t.parquet", row_group_size=100_000)
    metadata = pyarrow.parquet.read_metadata("data/t.parquet")
    wanted = sum(metadata.row_group(group).column(5).total_compressed_size for group in range(2))
    ndnseal.sign("data", "/lab/data", key, repo="repo")
    source = serve_repo()

    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri)
    column = pyarrow.parquet.read_table("lab/data/t.parquet", columns=["c5"], filesystem=fs)
    assert column == table.select(["c5"])
    # Packets add some 5%, and pyarrow takes the last 64 KiB for the footer.
    assert wanted < source.received < 1.1 * wanted + 200_000


@pytest.mark.parametrize("tensor", ["layer0", "layer7"])
def test_one_tensor_fetches_little_more_than_its_bytes(key, serve_repo, tensor):
    rng = numpy.random.default_rng(1)
    tensors = {f"layer{number}": rng.random((500, 1000), "f4") for number in range(10)}
    safetensors.numpy.save_file(tensors, "model.safetensors")
    ndnseal.sign("model.safetensors", "/lab/model", key, repo="repo")
    source = serve_repo()

    with fsspec.open("ndn://lab/model", trust="lab.cert", connect=source.uri) as file:
        [header_len] = struct.unpack("<Q", file.read(8))
        described = json.loads(file.read(header_len))[tensor]
        file.seek(described["data_offsets"][0], 1)
        array = numpy.empty(described["shape"], "<f4")
        file.readinto(array)
        # Whatever was asked for ahead has come by the time that this has.
        file.seek(-1, 2)
        file.read(1)
    assert numpy.array_equal(array, tensors[tensor])
    # Each float holds 24 random bits, which no compressor shrinks.
    assert 0.75 * array.nbytes < source.received < 1.1 * array.nbytes + 100_000


def test_pandas_reads_csv_and_a_partitioned_dataset(key, serve_repo):
    frame = pandas.DataFrame({"value": range(1000), "year": [2025, 2026] * 500})
    Path("data").mkdir()
    frame.to_csv("data/all.csv.gz", index=False)
    frame.to_parquet("data/parts", partition_cols=["year"])
    ndnseal.sign("data", "/lab/data", key, repo="repo")
    options = {"trust": ["lab.cert"], "connect": [serve_repo().uri]}

    assert pandas.read_csv("ndn://lab/data/all.csv.gz", storage_options=options).equals(frame)
    filters = [("year", "=", 2026)]
    part = pandas.read_parquet("ndn://lab/data/parts", filters=filters, storage_options=options)
    assert list(part["value"]) == list(range(1, 1000, 2))
