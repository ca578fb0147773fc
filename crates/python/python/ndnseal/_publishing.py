"""Signing, verifying and serving what is on disk."""

from collections.abc import Iterable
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
    to: Certificates | Iterable[Certificates] = (),
    exclude: str | Iterable[str] = (),
    dereference: bool = False,
) -> _native.Manifest:
    """Signs a file or a directory under `name`, and writes PATH.seal.

    Args:
        repo: Add it to this repository, which is made if need be, and write nothing beside it.
        version: By default, milliseconds since 1970.
        valid_for: Have consumers refuse it after this many seconds.
        to: Encrypt to these certificates. Without `repo`, what is published is then PATH.enc.
        exclude: Globs to leave out of a directory.
        dereference: In a directory, sign what links point to, in place of the links.
    """
    return _native.sign(
        path, name, key, repo, version, valid_for, several(to), several(exclude), dereference
    )


def verify(
    path: Path,
    trust: Certificates | Iterable[Certificates],
    *,
    name: str | None = None,
    seal: Path | None = None,
    revoked: Path | Iterable[Path] = (),
) -> _native.Manifest:
    """Checks a copy against its seal, offline, or raises `TrustError`.

    Args:
        name: Require the seal to be for this name, with or without a version.
        seal: By default, PATH.seal.
        revoked: Lists from `ndnseal cert revoke`.
    """
    return _native.verify(path, several(trust), several(revoked), name, seal)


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
