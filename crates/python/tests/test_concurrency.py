"""Ctrl-C, the GIL, threads and forks. A call that fails here hangs, and pytest ends the run."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

import ndnseal
from conftest import NOISE
from relay import Relay


@contextlib.contextmanager
def interrupted(when):
    """Sends SIGINT once `when` has returned, which a thread can do only if the GIL is free."""

    def interrupt():
        when()
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts background jobs with SIGINT ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        yield
    signal.signal(signal.SIGINT, earlier)


def is_open(name):
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if descriptor.readlink().name == name:
                return True
    return False


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


@pytest.mark.parametrize(
    "call", ["publication", "names", "read", "file", "download", "exists", "ranges"]
)
def test_ctrl_c_ends_a_call_that_waits_for_the_network(client, source, call):
    fs = fsspec.filesystem("ndn", trust="lab.cert", connect=source.uri, timeout=600)
    fs.info("lab/noise")
    noise = client.publication("/lab/noise")
    unused = ndnseal.Client("lab.cert", source.uri, timeout=600)
    calls = {
        "publication": lambda: unused.publication("/lab/noise"),
        "names": lambda: unused.names("/lab"),
        "read": noise.read,
        "file": lambda: noise.open().read(10),
        "download": lambda: noise.download("copy"),
        "exists": lambda: fs.exists("lab/data/site/index"),
        "ranges": lambda: fs.cat_ranges(["lab/noise"], 0, 10),
    }
    source.is_silent = True
    with interrupted(when=source.has_withheld.wait):
        calls[call]()


def test_after_ctrl_c_the_same_objects_work(repo, closing):
    source = closing(Relay(closing(ndnseal.serve(repo=repo, listen="tcp://127.0.0.1:0")).uris[0]))
    client = ndnseal.Client("lab.cert", source.uri, timeout=600)
    noise = client.publication("/lab/noise")
    site = client.publication("/lab/data/site")
    file = noise.open()
    for call in [site.entries, lambda: file.read(10), lambda: noise.download("copy")]:
        source.has_withheld.clear()
        source.is_silent = True
        with interrupted(when=source.has_withheld.wait):
            call()
    source.is_silent = False
    assert not Path("copy").exists()
    noise.download("copy")
    assert Path("copy").read_bytes() == NOISE
    assert file.read(10) == NOISE[:10]
    assert site.read("index") == b"welcome\n"


@pytest.mark.parametrize("repo_folder", [None, "repo"])
def test_ctrl_c_stops_signing_and_leaves_no_seal(key, repo_folder):
    with open("huge", "wb") as sparse:
        sparse.truncate(1 << 40)
    with interrupted(when=lambda: wait_until(lambda: is_open("huge"))):
        ndnseal.sign("huge", "/lab/huge", key, repo=repo_folder)
    wait_until(lambda: not is_open("huge"))
    assert not Path("huge.seal").exists()


@pytest.mark.parametrize(
    "call", [ndnseal.Key.load, ndnseal.Client, lambda pipe: ndnseal.verify("file", pipe)]
)
def test_ctrl_c_ends_a_call_that_waits_for_a_pipe(call):
    os.mkfifo("pipe")
    writers = []
    with interrupted(when=lambda: writers.append(os.open("pipe", os.O_WRONLY))):
        call("pipe")
    os.close(writers[0])


def test_ctrl_c_ends_waiting_for_a_server_and_so_does_closing_it(repo):
    with ndnseal.serve(repo=repo, listen="tcp://127.0.0.1:0") as server:
        with interrupted(when=lambda: time.sleep(0.2)):
            server.wait()
        threading.Timer(0.2, server.close).start()
        server.wait()


def test_python_runs_while_a_call_blocks(key):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(ndnseal.Key.load, "pipe")
        Path("pipe").write_bytes(Path("lab.key").read_bytes() + key.certificate)
        assert loading.result().certificate == key.certificate


def test_threads_share_a_client_and_a_file(client):
    noise = client.publication("/lab/noise")
    shared = noise.open()

    def read(number):
        with noise.open() as own:
            own.seek(number * 90_000)
            assert own.read(90_000) == NOISE[number * 90_000 :][:90_000]
        return shared.read(10_000)

    with ThreadPoolExecutor(8) as pool:
        parts = sorted(pool.map(read, range(32)), key=NOISE.index)
    assert b"".join(parts) == NOISE[:320_000]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_goes_on_with_what_it_inherits(client, key, repo, folder):
    noise = client.publication("/lab/noise")
    file = noise.open()
    assert file.read(100_000) == NOISE[:100_000]
    server = ndnseal.serve(repo=repo, listen=f"unix://{folder}/ndn.sock")

    def work():
        assert file.read(2_000_000) == NOISE[100_000:2_100_000]
        assert noise.read() == NOISE
        # These use all cores in the parent.
        client.publication("/lab/data/site").download("copy")
        ndnseal.sign("noise", "/lab/child", key)
        server.close()

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert file.read(10) == NOISE[100_000:100_010]
    assert ndnseal.verify("noise", "lab.cert").size == len(NOISE)
    assert ndnseal.Client("lab.cert").publication("/lab/noise").read(end=5) == NOISE[:5]
    server.close()


def test_the_interpreter_exits_cleanly_with_work_under_way(repo):
    script = """
import threading, ndnseal
server = ndnseal.serve(repo="repo", listen="tcp://127.0.0.1:0")
noise = ndnseal.Client("lab.cert", server.uris).publication("/lab/noise")
def read():
    while True:
        noise.open().read(1 << 20)
threading.Thread(target=read, daemon=True).start()
noise.read()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
