"""Finding publications, and getting their bytes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from . import _native
from ._arguments import Certificates, Path, several
from ._errors import Error
from ._file import File


class Client:
    """Fetches from forwarders and web servers. It connects when it is first used.

    Threads may share it, and a forked child connects anew.

    Args:
        trust: Certificates, by path or as bytes, each trusted for the names under its identity.
        connect: Sources: `unix:///path`, `tcp://host:port`, `udp://host:port`, or a repository at
            `https://host/path`. By default the local forwarder.
        revoked: Lists from `ndnseal cert revoke`, beside those that the sources offer.
        max_age: Accept only a version that was attested as current at most this many seconds ago.
        decrypt: A recipient's key, or its path, for the publications that are encrypted.
        timeout: Give up after this many seconds without progress.
        tls_ca: PEM files of private authorities for the TLS of web servers.
        allow_stale: When no producer answers, take a cache's word for which version is the newest.
        allow_unfinished: Read what there is so far of a stream whose end has not been signed.
    """

    __module__ = "ndnseal"

    def __init__(
        self,
        trust: Certificates | Iterable[Certificates],
        connect: str | Iterable[str] = (),
        *,
        revoked: Path | Iterable[Path] = (),
        max_age: float | None = None,
        decrypt: _native.Key | Path | None = None,
        timeout: float = 15,
        tls_ca: Path | Iterable[Path] = (),
        allow_stale: bool = False,
        allow_unfinished: bool = False,
    ) -> None:
        if not isinstance(decrypt, _native.Key | None):
            decrypt = _native.Key.load(decrypt)
        self._native = _native.Client(
            several(trust),
            several(connect),
            several(revoked),
            max_age,
            decrypt,
            timeout,
            several(tls_ca),
            allow_stale,
            allow_unfinished,
        )

    def publication(self, name: str) -> "Publication":
        """Verifies the version that `name` ends in, or else the newest on offer."""
        # As in fsspec's URLs, and unlike NDN's, no host comes first.
        [outcome] = self._native.open([name.removeprefix("ndn://")])
        if isinstance(outcome, Error):
            raise outcome
        return Publication(outcome)

    def names(self, prefix: str) -> list[str]:
        """The versions that sources say they have under `prefix`. Nothing vouches for them."""
        return [name for _, name in self._native.catalog(prefix)]

    def close(self) -> None:
        """Refuses further reads, by its publications and files too."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@dataclass(frozen=True, slots=True)
class Entry:
    """A path in a published directory. It comes from the network: print it with `repr`."""

    __module__ = "ndnseal"

    path: str
    kind: Literal["file", "directory", "link"]
    size: int


@dataclass(frozen=True, slots=True)
class Changes:
    """The files and links that an update or an addition touched, by their paths in the folder."""

    __module__ = "ndnseal"

    added: list[str]
    changed: list[str]
    removed: list[str]


class Publication:
    """One verified version of a file or a directory. `Client.publication` makes one.

    In a directory, `path` says which file is meant, and links are followed.
    """

    __module__ = "ndnseal"

    def __init__(self, native: _native.Publication) -> None:
        self._native = native

    @property
    def manifest(self) -> _native.Manifest:
        return self._native.manifest

    def entries(self) -> list[Entry]:
        """All that a directory holds, each folder before its contents."""
        return [Entry(*row) for row in self._native.entries()]

    def open(self, path: Path | None = None) -> File:
        """A seekable binary file, which fetches what is read of it."""
        return File(self._native, path)

    def read(
        self, path: Path | None = None, *, start: int | None = None, end: int | None = None
    ) -> bytes:
        """The bytes `[start:end]` of the file. Only their segments are fetched."""
        return self._native.read(path, start, end)

    def download(
        self,
        to: Path,
        *,
        only: Path | Iterable[Path] = (),
        update: bool = False,
        add: bool = False,
        force: bool = False,
        allow_missing_links: bool = False,
    ) -> Changes:
        """Writes the file or directory at `to`, which appears only when it is complete.

        After any interruption, the same call goes on from what had come.

        Args:
            only: Of a directory, only these paths or globs.
            update: Create `to` or bring it up to date, fetching only what it lacks. It replaces or
                removes only what a download wrote and nobody has changed, and otherwise raises.
            add: Put a directory's files into an existing folder, beside those that it has.
            force: Replace what is at `to`.
            allow_missing_links: Leave out symbolic links where the file system has none.
        """
        paths = self._native.download(to, several(only), update, add, force, allow_missing_links)
        return Changes(*paths)

    def __repr__(self) -> str:
        return f"<ndnseal.Publication {self.manifest.name}>"
