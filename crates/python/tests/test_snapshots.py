"""The shared cache, tags and withdrawals, diffs, dry runs and remotes."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy
import pytest
import safetensors.numpy

import ndnseal
from conftest import NOISE

WEIGHTS = {"layer": numpy.frombuffer(NOISE[:400_000], "u1")}
LOCAL = {"trust": "lab.cert", "connect": "repo"}


@pytest.fixture
def model(key):
    """Versions 1 to 3 of /lab/model in the repository `repo`, which differ in `config.json`."""
    Path("model/onnx").mkdir(parents=True)
    safetensors.numpy.save_file(WEIGHTS, "model/model.safetensors")
    Path("model/onnx/model.onnx").write_bytes(NOISE[-50_000:])
    Path("model/icon@2x.png").write_text("icon")
    for version in [1, 2, 3]:
        Path("model/config.json").write_text(str(version))
        ndnseal.sign("model", "/lab/model", key, repo="repo", version=version, message="note")


def config(snapshot):
    return int((snapshot / "config.json").read_text())


def test_safetensors_opens_a_snapshot_that_threads_and_the_program_share(
    model, serve_repo, program
):
    source = serve_repo()
    options = {"trust": "lab.cert", "connect": source.uri}
    with ThreadPoolExecutor(4) as pool:
        [path] = set(pool.map(lambda _: ndnseal.snapshot("/lab/model/v=1", **options), range(4)))
    loaded = safetensors.numpy.load_file(path / "model.safetensors")
    assert numpy.array_equal(loaded["layer"], WEIGHTS["layer"])
    assert source.received < 800_000

    newest = ndnseal.snapshot("/lab/model", link="current", **options)
    assert Path("current").resolve() == newest.resolve()
    assert (newest / "model.safetensors").samefile(path / "model.safetensors")
    source.is_silent = True
    assert ndnseal.snapshot("ndn://lab/model@1", **options) == path
    assert program("get /lab/model/v=1 --cache --trust lab.cert") == f"{path}\n"
    assert ndnseal.verify("current", "lab.cert").message == "note"
    with pytest.raises(ndnseal.TrustError):
        ndnseal.snapshot(
            "/lab/model/v=1", trust=ndnseal.Key.generate("/lab").certificate, connect="repo"
        )


def test_patterns_choose_the_files_and_progress_is_shown(model, capsys):
    calls = []
    path = ndnseal.snapshot(
        "/lab/model",
        include=["*.json", "*.safetensors", "*.onnx", "*.absent"],
        exclude="onnx",
        progress=lambda done, total: calls.append((done, total)),
        **LOCAL,
    )
    assert sorted(os.listdir(path)) == ["config.json", "model.safetensors"]
    assert calls[-1][0] == calls[-1][1] > 400_000
    assert capsys.readouterr().err == ""
    with pytest.raises(ndnseal.NotFoundError):
        ndnseal.snapshot("/lab/model", include="*.absent", **LOCAL)

    file = ndnseal.snapshot("/lab/model/onnx/model.onnx", progress=True, **LOCAL)
    assert (file.name, file.read_bytes()) == ("model.onnx", NOISE[-50_000:])
    assert "[" + "#" * 30 + "]" in capsys.readouterr().err


def test_tags_move_both_ways_and_a_withdrawal_reaches_the_cache(model, key):
    for version in [2, 1]:
        releases = ndnseal.tag(f"/lab/model/v={version}", "stable", key, repo="repo")
        assert releases == ndnseal.Releases({"stable": version}, [])
        ndnseal.snapshot("/lab/model", tag="stable", link="current", **LOCAL)
        assert config(Path("current")) == version
        with fsspec.open("ndn://lab/model@stable/config.json", **LOCAL) as file:
            assert int(file.read()) == version

    assert config(ndnseal.snapshot("/lab/model", link="current", **LOCAL)) == 3
    ndnseal.withdraw("ndn://lab/model@3", key, repo="repo")
    assert config(ndnseal.snapshot("/lab/model", link="current", **LOCAL)) == 2
    with pytest.raises(ndnseal.TrustError, match="withdrawn"):
        ndnseal.snapshot("/lab/model/v=3", trust="lab.cert")

    ndnseal.untag("/lab/model", "stable", key, repo="repo")
    with ndnseal.Client(**LOCAL) as client:
        assert client.releases("/lab/model") == ndnseal.Releases({}, [3])
        with pytest.raises(ndnseal.NotServedError):
            client.publication("/lab/model", tag="stable")


def test_a_file_system_tells_a_tag_from_a_file_with_an_at_sign(model, key, serve_repo):
    ndnseal.tag("/lab/model/v=2", "stable", key, repo="repo")
    options = {"trust": "lab.cert", "connect": serve_repo().uri}
    for path in ["lab/model/icon@2x.png", "lab/model@stable/icon@2x.png"]:
        assert fsspec.filesystem("ndn", **options).cat(path) == b"icon"
    fs = fsspec.filesystem("ndn", **options)
    assert fs.glob("lab/model@stable/*.json") == ["lab/model@stable/config.json"]
    assert pickle.loads(pickle.dumps(fs)).cat("lab/model@stable/config.json") == b"2"
    assert not fs.exists("lab/model/other@2x.png")
    with pytest.raises(ndnseal.NotServedError):
        fs.exists("lab/model@absent/config.json")


def test_diffs_roots_dry_runs_and_verifying_a_download(model):
    changes = ndnseal.diff("/lab/model/v=1", "/lab/model", **LOCAL)
    assert changes == ndnseal.Changes([], ["config.json"], [])
    with ndnseal.Client(**LOCAL) as client:
        root = client.publication("/lab/model/v=1").manifest.root
        client.publication("/lab/model", root=root).download("copy", exclude="onnx", update=True)
        Path("copy/icon@2x.png").write_text("mine")
        plan = client.publication("/lab/model").download("copy", update=True, dry_run=True)
    assert (plan.added, plan.changed) == (["onnx/model.onnx"], ["config.json"])
    assert plan.conflicts == ["copy/icon@2x.png"]
    assert 40_000 < plan.bytes_to_fetch < 80_000

    with pytest.raises(ndnseal.TrustError, match="icon"):
        ndnseal.verify("copy", "lab.cert", name="/lab/model/v=1", exclude="onnx")
    Path("copy/icon@2x.png").write_text("icon")
    assert ndnseal.verify("copy", "lab.cert", name="/lab/model/v=1", exclude="onnx").root == root


def test_remotes_give_each_prefix_its_own_anchors_and_sources(model, program, monkeypatch):
    with pytest.raises(ndnseal.UsageError, match="remote add"):
        ndnseal.snapshot("/lab/model")
    other = ndnseal.Key.generate("/other")
    other.save("other")
    ndnseal.sign("model/config.json", "ndn://other/file", other, repo="others")
    program("remote add /lab --trust lab.cert --connect repo")
    program("remote add /other --trust other.cert --connect others")
    monkeypatch.chdir("model")

    path = ndnseal.snapshot("/lab/model")
    assert ndnseal.verify(path, name="/lab/model").version == 3
    fs = fsspec.filesystem("ndn")
    assert fs.cat("other/file") == fs.cat("lab/model/config.json") == b"3"
    with pytest.raises(ndnseal.TrustError):
        ndnseal.Client(trust=ndnseal.Key.generate("/lab").certificate).publication("/lab/model")

    with Path("../config/ndnseal/remotes.toml").open("a") as file:
        file.write("conect = []\n")
    with pytest.raises(ndnseal.UsageError, match=r"line \d+: .conect"):
        ndnseal.Client()
