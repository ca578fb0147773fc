"""Each test has a folder of its own, and servers of its own on loopback."""

import contextlib
import os
import random
import subprocess
from pathlib import Path

import pytest

import ndnseal
from relay import Relay
from web_server import WebServer

ROOT = Path(__file__).parents[3]
PROGRAM = Path(os.environ.get("NDNSEAL", ROOT / "target/debug/ndnseal")).resolve()
NOISE = random.Random(1).randbytes(3_000_001)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("NDNSEAL_SYSTEM_CONFIG", str(tmp_path / "etc"))
    monkeypatch.setenv("NDN_CLIENT_TRANSPORT", f"unix://{tmp_path}/ndn.sock")
    monkeypatch.setenv("no_proxy", "*")
    return tmp_path


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def key():
    key = ndnseal.Key.generate("/lab")
    key.save("lab")
    return key


@pytest.fixture
def repo(key):
    """The repository `repo`, with the file /lab/noise and the directory /lab/data/site."""
    Path("noise").write_bytes(NOISE)
    Path("site/docs/deep").mkdir(parents=True)
    Path("site/index").write_text("welcome\n")
    Path("site/empty").touch()
    Path("site/docs/100% [sure]*.txt").write_text("odd\n")
    Path("site/docs/deep/noise").write_bytes(NOISE[:100_000])
    Path("site/home").symlink_to("index")
    Path("site/docs/up").symlink_to("..")
    ndnseal.sign("noise", "/lab/noise", key, repo="repo", version=1)
    ndnseal.sign("site", "/lab/data/site", key, repo="repo", version=1)
    return Path("repo").absolute()


@pytest.fixture(params=["ndn", "web"])
def serve_repo(request, closing, folder):
    """Serves `repo` behind a relay: once over NDN, and once over HTTP."""

    def serve():
        if request.param == "web":
            return closing(Relay(closing(WebServer(folder)).uri + "/repo"))
        return closing(
            Relay(closing(ndnseal.serve(repo="repo", listen="tcp://127.0.0.1:0")).uris[0])
        )

    return serve


@pytest.fixture
def source(repo, serve_repo):
    return serve_repo()


@pytest.fixture
def client(source, closing):
    # A test that waits for this timeout is ended as hanging.
    return closing(ndnseal.Client("lab.cert", source.uri, timeout=600))


@pytest.fixture
def program():
    """Runs `ndnseal` to its end, or as a server until it is ready, and gives what it printed."""
    servers = []

    def run(line, *, serves=False):
        command = [PROGRAM, *line.split()]
        if not serves:
            return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        ready = servers[-1].stdout.readline()
        assert ready.startswith("ready")
        return ready

    yield run
    for server in servers:
        server.terminate()
        server.communicate()
