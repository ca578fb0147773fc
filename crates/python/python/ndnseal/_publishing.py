"""Signing, verifying and serving what is on disk."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

from . import _native
from ._arguments import Certificates, Path, several
from ._errors import UsageError


def sign(
    path: Path,
    name: str,
    key: _native.Key,
    *,
    repo: Path | None = None,
    version: int | None = None,
    valid_for: float | None = None,
    message: str | None = None,
    to: Certificates | Iterable[Certificates] = (),
    trust: Certificates | Iterable[Certificates] = (),
    revoked: Path | Iterable[Path] = (),
    exclude: str | Iterable[str] = (),
    dereference: bool = False,
    allow_private: str | Iterable[str] = (),
    allow_unencrypted: bool = False,
    allow_older: bool = False,
    allow_new_anchor: bool = False,
    allow_identical: bool = False,
) -> _native.Manifest:
    """Signs a file or a directory under `name`, and writes PATH.seal.

    Args:
        repo: Add it to this repository, a folder or `s3://bucket/prefix`, which is made if need
            be, and write nothing beside it.
        version: By default, milliseconds since 1970.
        valid_for: Have consumers refuse it after this many seconds.
        message: A note that is signed with it. It is never encrypted.
        to: Encrypt to these certificates. Without `repo`, what is published is then PATH.enc.
        trust: Anchors that vouch for recipients, beside the key's own.
        revoked: Lists from `ndnseal cert revoke`, beside the remembered ones.
        exclude: Globs to leave out of a directory.
        dereference: In a directory, sign what links point to, in place of the links.
        allow_private: Globs to publish although they hold a private key, have a name such as
            `.env`, or were excluded from the last version.
        allow_unencrypted: Publish in the clear although the last version was encrypted.
        allow_older: Add a version below the repository's highest.
        allow_new_anchor: Add a version whose anchor is not that of the repository's highest.
        allow_identical: Add a version even if the repository's newest has the same content. By
            default that one's manifest is returned, unless `version` is given.
    """
    arguments = {
        "repo": repo,
        "version": version,
        "valid_for": valid_for,
        "message": message,
        "to": several(to),
        "trust": several(trust),
        "revoked": several(revoked),
        "exclude": several(exclude),
        "dereference": dereference,
        "allow_private": several(allow_private),
        "allow_unencrypted": allow_unencrypted,
        "allow_older": allow_older,
        "allow_new_anchor": allow_new_anchor,
        "allow_identical": allow_identical,
    }
    return _native.sign(path, name, key, arguments)


def verify(
    path: Path,
    trust: Certificates | Iterable[Certificates] = (),
    *,
    name: str | None = None,
    seal: Path | None = None,
    revoked: Path | Iterable[Path] = (),
    at: datetime | None = None,
    max_age: float | None = None,
    statements: Path | Iterable[Path] = (),
    allow_unfinished: bool = False,
    allow_excluded: bool = False,
    only: Path | Iterable[Path] = (),
    exclude: Path | Iterable[Path] = (),
    decrypt: _native.Key | Path | None = None,
) -> _native.Manifest:
    """Checks a copy against its seal, offline, or raises `TrustError`.

    Args:
        trust: By default, the anchors of the remote for `name`.
        name: The name that the seal must be for, or a prefix of it. It is needed unless a key in
            `trust` itself signed.
        seal: By default PATH.seal, or else the record that a download or a snapshot left.
        revoked: Lists from `ndnseal cert revoke`, beside the remembered ones.
        at: Judge certificates and expiry as of this time, and not the present.
        max_age: Accept only a version that was attested as current at most this many seconds ago.
        statements: Files from `ndnseal repo attest --out`, beside the remembered ones.
        allow_unfinished: Accept a stream whose end was not signed, and which may be cut short.
        allow_excluded: Accept paths that the seal's exclusions match. Nothing vouches for those.
        only: For a copy without a seal, the `only` that it was fetched with.
        exclude: Likewise, its `exclude`.
        decrypt: Likewise, the recipient's key.
    """
    arguments = {
        "trust": several(trust),
        "revoked": several(revoked),
        "name": name,
        "seal": seal,
        "at": None if at is None else max(0, int(at.timestamp())),
        "max_age": max_age,
        "statements": several(statements),
        "allow_unfinished": allow_unfinished,
        "allow_excluded": allow_excluded,
        "only": several(only),
        "exclude": several(exclude),
    }
    if not isinstance(decrypt, _native.Key | None):
        decrypt = _native.Key.load(decrypt)
    return _native.verify(path, arguments, decrypt)


def serve(
    *paths: Path,
    repo: Path | None = None,
    listen: str | Iterable[str] = (),
    connect: str | None = None,
) -> "Server":
    """Serves signed `paths`, or a repository as it changes, in the background. It needs no key.

    Args:
        listen: Serve at these URIs, with a built-in forwarder. Port 0 takes any that is free.
        connect: Serve through this forwarder instead. By default, the local one.
    """
    addresses = several(listen)
    if bool(paths) == (repo is not None):
        raise UsageError("give either paths or `repo` to serve")
    if addresses and connect is not None:
        raise UsageError("give either `listen` or `connect`")
    return Server(_native.Server(paths, repo, addresses, connect))


class Server:
    """Serves until it is closed, or no longer referred to. `serve` makes one."""

    __module__ = "ndnseal"

    def __init__(self, native: _native.Server) -> None:
        self._native = native

    @property
    def uris(self) -> list[str]:
        """What clients can connect to."""
        return self._native.uris

    def wait(self) -> None:
        """Blocks until another thread closes it. It raises if all of its paths have changed."""
        self._native.wait()

    def close(self) -> None:
        """Stops, and frees its addresses."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
