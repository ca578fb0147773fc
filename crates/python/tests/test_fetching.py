"""The client and its file objects, over NDN and over HTTP alike."""

import io
import random
import socket
import ssl
import subprocess
import time
import zipfile
from pathlib import Path

import numpy
import pytest

import ndnseal
from conftest import NOISE, PROGRAM
from web_server import WebServer


def test_reads_are_slices(client):
    noise = client.publication("ndn://lab/noise")
    assert noise.read() == NOISE
    for start, end in [(5, 9000), (-10, None), (None, -2_999_000), (9, 3), (10**9, None), (0, 0)]:
        assert noise.read(start=start, end=end) == NOISE[start:end]


def test_a_file_object_behaves_as_one_on_disk(client):
    rng = random.Random(2)
    with client.publication("/lab/noise").open() as ours, open("noise", "rb") as theirs:
        assert isinstance(ours, io.BufferedIOBase)
        assert ours.size == len(NOISE)
        for _ in range(150):
            size = rng.choice([0, 1, 8191, 8192, 8193, 70_000])
            method, *arguments = rng.choice(
                [
                    ("seek", rng.randrange(len(NOISE) + 10_000)),
                    ("seek", -size, io.SEEK_END),
                    ("seek", size, io.SEEK_CUR),
                    ("read", size),
                    ("read", size),
                    ("readline",),
                ]
            )
            assert getattr(ours, method)(*arguments) == getattr(theirs, method)(*arguments)
            assert ours.tell() == theirs.tell()
        ours.seek(5)
        array = numpy.zeros((700, 1000), numpy.uint32)
        assert ours.readinto(array) == array.nbytes
        assert array.tobytes() + ours.read() == NOISE[5:]
        with pytest.raises(OSError, match="cannot seek"):
            ours.seek(-1)
        with pytest.raises(io.UnsupportedOperation):
            ours.write(b"no")
    with pytest.raises(ValueError, match="closed"):
        ours.read(1)


def test_a_small_read_fetches_little_and_a_sequential_one_nothing_twice(client, source):
    with client.publication("/lab/noise").open() as file:
        opened = source.received
        file.seek(2_000_000)
        assert file.read(100) == NOISE[2_000_000:][:100]
        assert source.received - opened < 40_000
        file.seek(0)
        assert b"".join(iter(lambda: file.read(5000), b"")) == NOISE
        assert source.received - opened < 1.1 * len(NOISE)


def test_a_directory_is_listed_read_and_downloaded(client):
    site = client.publication("/lab/data/site")
    assert (site.manifest.kind, site.manifest.size) == ("directory", 100_012)
    assert ndnseal.Entry("home", "link", 0) in site.entries()
    assert ndnseal.Entry("docs/deep/noise", "file", 100_000) in site.entries()
    assert site.read("docs/up/home") == b"welcome\n"
    assert site.read("docs/100% [sure]*.txt") == b"odd\n"
    assert site.read("empty") == site.open("empty").read(5) == b""
    with pytest.raises(ndnseal.NotFoundError):
        site.read("ind*")
    for folder in [None, "docs"]:
        with pytest.raises(ndnseal.UsageError, match="one file"):
            site.open(folder)

    site.download("part", only="ind*")
    assert [path.name for path in Path("part").iterdir()] == ["index"]
    with pytest.raises(ndnseal.LocalError, match="exists"):
        site.download("part")
    site.download("part", force=True)
    assert Path("part/docs/deep/noise").read_bytes() == NOISE[:100_000]


def test_an_update_fetches_what_changed_and_an_open_file_keeps_its_version(client, source, key):
    first = client.publication("/lab/noise")
    first.download("copy", update=True)
    file = first.open()
    Path("noise").write_bytes(b"new" + NOISE[3:])
    ndnseal.sign("noise", "/lab/noise", key, repo="repo", version=2)
    before = source.received
    client.publication("/lab/noise/v=2").download("copy", update=True)
    assert source.received - before < len(NOISE) / 10
    assert Path("copy").read_bytes() == b"new" + NOISE[3:]
    assert file.read(3) == NOISE[:3]
    assert client.names("/lab/noise") == ["/lab/noise/v=1", "/lab/noise/v=2"]


def test_an_update_says_what_it_did_and_spares_an_edited_file(client, key):
    client.publication("/lab/data/site").download("copy", update=True)
    Path("site/empty").unlink()
    Path("site/index").write_text("changed\n")
    Path("site/new").touch()
    ndnseal.sign("site", "/lab/data/site", key, repo="repo", version=2)
    second = client.publication("/lab/data/site/v=2")

    Path("copy/index").write_text("mine\n")
    with pytest.raises(ndnseal.LocalError, match="index"):
        second.download("copy", update=True)
    assert Path("copy/index").read_text() == "mine\n"
    Path("copy/index").write_text("welcome\n")
    assert second.download("copy", update=True) == ndnseal.Changes(["new"], ["index"], ["empty"])


def test_an_unfinished_stream_is_read_only_on_request(key, folder):
    line = f"put - --follow --name /lab/log --key lab.key --listen unix://{folder}/ndn.sock"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, *line.split()], **pipes) as producer:
        try:
            producer.stdin.write(NOISE[:50_000])
            producer.stdin.flush()
            assert producer.stdout.readline().startswith(b"ready")
            lenient = ndnseal.Client("lab.cert", allow_unfinished=True)
            while not (so_far := lenient.publication("/lab/log").open().read(10)):
                time.sleep(0.1)
            assert so_far == lenient.publication("/lab/log").read(end=10) == NOISE[:10]

            log = ndnseal.Client("lab.cert").publication("/lab/log")
            for call in [log.open, lambda: log.read(start=50_000), lambda: log.download("copy")]:
                with pytest.raises(ndnseal.TrustError):
                    call()
        finally:
            producer.kill()


def test_encrypted_content_needs_a_recipients_key(repo, key, serve_repo):
    bob = ndnseal.Key.generate("/lab/bob", algorithm="ml-kem-768", issuer=key)
    eve = ndnseal.Key.generate("/lab/eve", algorithm="ml-kem-768", issuer=key)
    ndnseal.sign("site", "/lab/secret", key, repo=repo, to=bob.certificate)
    uri = serve_repo().uri
    with ndnseal.Client("lab.cert", uri, decrypt=bob) as client:
        file = client.publication("/lab/secret").open("docs/deep/noise")
        file.seek(50_000)
        assert file.read(20_000) == NOISE[50_000:70_000]
        assert client.publication("/lab/noise").read(end=5) == NOISE[:5]
    for other in [None, eve]:
        secret = ndnseal.Client("lab.cert", uri, decrypt=other).publication("/lab/secret")
        assert secret.manifest.encrypted
        with pytest.raises(ndnseal.TrustError):
            secret.read("index")


def test_zipfile_reads_one_member(key, serve_repo):
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("noise", NOISE)
        archive.writestr("note", "hello")
    ndnseal.sign("all.zip", "/lab/all.zip", key, repo="repo")
    source = serve_repo()
    file = ndnseal.Client("lab.cert", source.uri).publication("/lab/all.zip").open()
    assert zipfile.ZipFile(file).read("note") == b"hello"
    assert source.received < 100_000


def test_forged_bytes_never_come_out_and_a_later_read_tries_anew(source):
    noise = ndnseal.Client("lab.cert", source.uri, timeout=2).publication("/lab/noise")
    source.damage = NOISE[1_000_000:1_000_004]
    file = noise.open()
    file.seek(1_000_000)
    buffer = bytearray(b"untouched")
    for fetch in [lambda: file.readinto(buffer), lambda: noise.read(start=999_999, end=1_000_009)]:
        with pytest.raises(ndnseal.TrustError, match="forged or damaged"):
            fetch()
    assert buffer == b"untouched"
    source.damage = None
    assert file.read(9) == NOISE[1_000_000:1_000_009]


@pytest.mark.parametrize("identity", ["/lab", "/elsewhere"])
def test_another_anchor_is_a_trust_error(source, identity):
    client = ndnseal.Client(ndnseal.Key.generate(identity).certificate, source.uri)
    with pytest.raises(ndnseal.TrustError):
        client.publication("/lab/noise")


def test_an_unknown_name_is_not_found(client):
    with pytest.raises(ndnseal.NotServedError, match="/lab/absent"):
        client.publication("/lab/absent")
    assert client.names("/lab/absent") == []


@pytest.mark.parametrize("scheme", ["tcp", "http"])
def test_an_absent_server_is_a_network_error(key, scheme, closing):
    unheard = closing(socket.socket())
    unheard.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{unheard.getsockname()[1]}"
    client = ndnseal.Client("lab.cert", f"{scheme}://{address}", timeout=1)
    with pytest.raises(ndnseal.NetworkError, match=address):
        client.publication("/lab/noise")


def test_a_source_that_falls_silent_is_a_network_error_and_leaves_no_file(source):
    noise = ndnseal.Client("lab.cert", source.uri, timeout=2).publication("/lab/noise")
    source.is_silent = True
    with pytest.raises(ndnseal.NetworkError):
        noise.download("copy")
    assert not Path("copy").exists()


def test_a_closed_client_refuses_its_files(client):
    file = client.publication("/lab/noise").open()
    client.close()
    with pytest.raises(ndnseal.UsageError, match="closed"):
        file.read(1)


@pytest.mark.parametrize("is_offered", [False, True])
def test_a_revoked_key_is_refused(key, program, serve_repo, is_offered):
    ann = ndnseal.Key.generate("/lab/ann", issuer=key)
    ann.save("ann")
    Path("file").write_text("by ann")
    ndnseal.sign("file", "/lab/ann/file", ann)
    program("repo add file --repo repo")
    program("cert revoke ann.cert --issuer lab.key --list lab.list")
    if is_offered:
        program("repo add lab.list --repo repo")
    client = ndnseal.Client("lab.cert", serve_repo().uri, revoked=[] if is_offered else "lab.list")
    with pytest.raises(ndnseal.TrustError, match="revoked"):
        client.publication("/lab/ann/file")
    with pytest.raises(ndnseal.TrustError, match="revoked"):
        ndnseal.verify("file", "lab.cert", revoked=[] if is_offered else "lab.list")


def test_max_age_takes_only_what_was_attested_lately(repo, key, program, serve_repo):
    program("repo attest --repo repo --key lab.key")
    ndnseal.sign("noise", "/lab/noise", key, repo=repo, version=2)
    uri = serve_repo().uri
    current = ndnseal.Client("lab.cert", uri, max_age=3600).publication("/lab/noise")
    assert current.manifest.version == 1
    time.sleep(2)
    with pytest.raises(ndnseal.TrustError):
        ndnseal.Client("lab.cert", uri, max_age=1).publication("/lab/noise")


def test_https_with_a_private_authority(repo, closing):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"
    authority = "-subj /CN=authority -keyout ca.key -out ca.pem"
    server = """-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"""
    for rest in [authority, server]:
        subprocess.run(f"{new} {rest}".split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.pem", "server.key")
    uri = closing(WebServer(repo, tls)).uri
    assert (
        ndnseal.Client("lab.cert", uri, tls_ca="ca.pem").publication("/lab/noise").read() == NOISE
    )
    with pytest.raises(ndnseal.NetworkError, match="certificate"):
        ndnseal.Client("lab.cert", uri).publication("/lab/noise")
