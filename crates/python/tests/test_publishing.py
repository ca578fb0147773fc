"""Keys, signing, verifying and serving, and exchange with the program."""

import errno
import functools
import json
import pickle
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import ndnseal
from conftest import NOISE


def test_a_saved_key_loads_only_with_its_passphrase_and_is_never_replaced():
    key = ndnseal.Key.generate("/lab", algorithm="ed25519")
    key.save("lab", passphrase="sesame")
    assert Path("lab.key").stat().st_mode & 0o777 == 0o600
    loaded = ndnseal.Key.load("lab", passphrase="sesame")
    assert (loaded.identity, loaded.algorithm) == ("/lab", "ed25519")
    assert loaded.certificate == key.certificate == Path("lab.cert").read_bytes()
    for passphrase in [None, "barley"]:
        with pytest.raises(ndnseal.Error, match="passphrase"):
            ndnseal.Key.load("lab.key", passphrase=passphrase)
    with pytest.raises(ndnseal.LocalError, match="never overwritten"):
        ndnseal.Key.generate("/lab").save("lab")
    with pytest.raises(TypeError):
        pickle.dumps(key)


def test_verify_refuses_damage_another_name_and_another_key(key):
    Path("file").write_bytes(NOISE)
    signed = ndnseal.sign("file", "/lab/file", key, version=7)
    assert (signed.name, signed.kind, signed.size) == ("/lab/file/v=7", "file", len(NOISE))
    assert ndnseal.verify("file", key.certificate, name="/lab/file").root == signed.root
    with pytest.raises(ndnseal.TrustError, match="not /lab/other"):
        ndnseal.verify("file", "lab.cert", name="/lab/other")
    with pytest.raises(ndnseal.TrustError):
        ndnseal.verify("file", ndnseal.Key.generate("/lab").certificate)
    Path("file").write_bytes(NOISE[:-1] + b"?")
    with pytest.raises(ndnseal.TrustError, match="does not match its seal"):
        ndnseal.verify("file", "lab.cert")


def test_verify_needs_the_name_unless_the_trusted_key_itself_signed(key):
    Path("file").write_text("not the firmware")
    ndnseal.sign("file", "/lab/guest/file", ndnseal.Key.generate("/lab/guest", issuer=key))
    with pytest.raises(ndnseal.Error, match="give the name"):
        ndnseal.verify("file", "lab.cert")
    assert ndnseal.verify("file", "lab.cert", name="/lab/guest").size == 16
    with pytest.raises(ndnseal.TrustError, match="expired"):
        ndnseal.verify("file", "lab.cert", name="/lab/guest", at=datetime.now() + timedelta(400))
    with pytest.raises(ndnseal.TrustError):
        ndnseal.verify("file", "lab.cert", name="/lab/guest", max_age=60)


def test_another_key_is_published_only_by_name_and_the_signing_key_never(key):
    Path("site").mkdir()
    ndnseal.Key.generate("/other").save("site/other")
    with pytest.raises(ndnseal.Error, match=r"other\.key"):
        ndnseal.sign("site", "/lab/site", key)
    ndnseal.sign("site", "/lab/site", key, allow_private="other.key")
    key.save("site/own")
    with pytest.raises(ndnseal.Error, match=r"own\.key"):
        ndnseal.sign("site", "/lab/site", key, allow_private="*.key")

    ndnseal.sign("site", "/lab/site", key, exclude="*.key")
    with pytest.raises(ndnseal.TrustError):
        ndnseal.verify("site", "lab.cert")
    ndnseal.verify("site", "lab.cert", allow_excluded=True)


def test_a_recipient_must_be_trusted_and_encryption_is_not_dropped_unasked(key, caplog):
    partner = ndnseal.Key.generate("/partner")
    bob = ndnseal.Key.generate("/partner/bob", algorithm="x-wing", issuer=partner)
    Path("file").write_text("secret")
    sign = functools.partial(ndnseal.sign, "file", "/lab/file", key, repo="repo")
    with pytest.raises(ndnseal.Error, match="/partner/bob"):
        sign(to=bob.certificate)
    assert sign(to=bob.certificate, trust=partner.certificate, version=5).encrypted
    with pytest.raises(ndnseal.Error, match="encrypted"):
        sign(version=6)
    assert not sign(version=6, allow_unencrypted=True).encrypted
    with pytest.raises(ndnseal.Error):
        sign(version=4)
    assert sign(version=4, allow_older=True).version == 4

    brief = ndnseal.Key.generate("/lab/brief", issuer=key, valid_for=3600)
    ndnseal.sign("file", "/lab/brief/file", brief)
    assert caplog.records[-1].name == "ndnseal"
    assert "renew it" in caplog.text


def test_a_key_inherits_its_issuers_algorithm_and_a_revoked_one_issues_nothing(program):
    root = ndnseal.Key.generate("/lab", algorithm="ml-dsa-44-ed25519")
    site = ndnseal.Key.generate("/lab/site", issuer=root)
    assert site.algorithm == "ml-dsa-44-ed25519"
    root.save("root")
    site.save("site")
    program("cert revoke site.cert --issuer root.key --list list")
    with pytest.raises(ndnseal.TrustError, match="revoked"):
        ndnseal.Key.generate("/lab/site/a", issuer=site)


def test_a_missing_file_is_a_local_error_with_its_errno(key):
    with pytest.raises(ndnseal.LocalError, match="absent") as caught:
        ndnseal.sign("absent", "/lab/file", key)
    assert pickle.loads(pickle.dumps(caught.value)).errno == errno.ENOENT


@pytest.mark.parametrize(
    "call",
    [
        lambda: ndnseal.Key.generate("/lab", algorithm="rot13"),
        lambda: ndnseal.Key.generate("/lab", algorithm="x-wing"),
        lambda: ndnseal.Key.generate("/lab/100%"),
        lambda: ndnseal.Key.generate("/lab", valid_for=float("nan")),
        lambda: ndnseal.Client([]),
        lambda: ndnseal.Client("/dev/zero"),
        lambda: ndnseal.Client("lab.key"),
        lambda: ndnseal.Client("lab.cert", "ftp://127.0.0.1"),
        lambda: ndnseal.Client("lab.cert", timeout=float("inf")),
        lambda: ndnseal.Client("lab.cert", max_age=-1),
        lambda: ndnseal.serve(),
        lambda: ndnseal.serve("file", listen="tcp://127.0.0.1:0", connect="tcp://127.0.0.1:1"),
    ],
)
def test_bad_arguments_are_usage_errors(key, call):
    with pytest.raises(ndnseal.UsageError):
        call()


def test_a_server_holds_its_address_until_it_is_closed(repo, folder):
    uri = f"unix://{folder}/ndn.sock"
    with ndnseal.serve(repo=repo, listen=uri) as server:
        assert server.uris == [uri]
        with pytest.raises(ndnseal.LocalError):
            ndnseal.serve(repo=repo, listen=uri)
    assert not Path("ndn.sock").exists()


def test_waiting_ends_when_the_only_file_has_changed(key):
    Path("file").write_text("as signed")
    ndnseal.sign("file", "/lab/file", key)
    with ndnseal.serve("file", listen="tcp://127.0.0.1:0") as server:
        Path("file").write_text("edited")
        with pytest.raises(ndnseal.LocalError, match="sign it again"):
            server.wait()


def test_the_program_takes_what_python_makes(key, program, folder):
    ndnseal.Key.generate("/lab/ann", issuer=key, algorithm="ml-dsa-44").save("ann")
    Path("file").write_bytes(NOISE)
    signed = ndnseal.sign("file", "/lab/ann/file", ndnseal.Key.load("ann.key"))
    verified = json.loads(program("verify file --name /lab/ann --trust lab.cert --json"))
    assert verified["root"] == signed.root
    program(f"forward --listen unix://{folder}/ndn.sock", serves=True)
    with ndnseal.serve("file"):
        program("get /lab/ann/file --trust lab.cert -o copy")
    assert Path("copy").read_bytes() == NOISE
    program("sign copy --name /lab/ann/copy --key ann.key")
    assert ndnseal.verify("copy", "lab.cert", name="/lab/ann").signer == signed.signer


def test_python_takes_what_the_program_makes(program, folder):
    program("key new /lab --out lab")
    program("key new /lab/bob --out bob --alg x-wing --issuer lab.key")
    Path("file").write_bytes(NOISE)
    signing = "--name /lab/file --key lab.key --to bob.cert --scheme per-segment"
    program(f"put file {signing} --listen unix://{folder}/ndn.sock", serves=True)
    with ndnseal.Client("lab.cert", decrypt="bob.key") as client:
        assert client.publication("/lab/file").read() == NOISE
