"""Finding publications, and getting their bytes."""

import os
import pathlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self

from . import _native
from ._arguments import Certificates, Path, request, several
from ._errors import Error
from ._file import File
from ._progress import Progress, showing
from ._releases import Releases


class Client:
    """Fetches from forwarders and repositories. It connects when it is first used.

    Threads may share it, and a forked child connects anew. It can be pickled unless `decrypt` is
    a `Key`. The remotes from `ndnseal remote add` fill in for `trust` and `connect`.

    Args:
        trust: Certificates, by path or as bytes, each trusted for the names under its identity.
        connect: Sources: `unix:///path`, `tcp://host:port`, `udp://host:port`, or a repository at
            `https://host/path`, at `s3://bucket/prefix` or in a folder. With no remote either, the
            local forwarder.
        revoked: Lists from `ndnseal cert revoke`, beside those that the sources offer.
        max_age: Accept only a version that was attested as current at most this many seconds ago.
        decrypt: A recipient's key, or its path, for the publications that are encrypted.
        timeout: Give up after this many seconds without progress.
        tls_ca: PEM files of private authorities for the TLS of web servers.
        allow_stale: When no producer answers, take a cache's word for which version is the newest.
        allow_unfinished: Read what there is so far of a stream whose end has not been signed.
        allow_http_credentials: Send a password or token over plain HTTP, also to another machine.
    """

    __module__ = "ndnseal"

    def __init__(
        self,
        trust: Certificates | Iterable[Certificates] = (),
        connect: Path | Iterable[Path] = (),
        *,
        revoked: Path | Iterable[Path] = (),
        max_age: float | None = None,
        decrypt: _native.Key | Path | None = None,
        timeout: float = 15,
        tls_ca: Path | Iterable[Path] = (),
        allow_stale: bool = False,
        allow_unfinished: bool = False,
        allow_http_credentials: bool = False,
    ) -> None:
        self._arguments: dict[str, Any] = {
            "trust": several(trust),
            "connect": [os.fspath(source) for source in several(connect)],
            "revoked": several(revoked),
            "max_age": max_age,
            "decrypt": decrypt,
            "timeout": timeout,
            "tls_ca": several(tls_ca),
            "allow_stale": allow_stale,
            "allow_unfinished": allow_unfinished,
            "allow_http_credentials": allow_http_credentials,
        }
        if not isinstance(decrypt, _native.Key | None):
            decrypt = _native.Key.load(decrypt)
        self._native = _native.Client(self._arguments, decrypt)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Client, **self._arguments), ()

    def publication(
        self, name: str, *, tag: str | None = None, root: str | None = None
    ) -> "Publication":
        """Verifies the version that `name` ends in, or else the newest on offer.

        Args:
            tag: Take the version that this tag names.
            root: Accept only content with this root, in whichever version has it.
        """
        [outcome] = self._native.open([request(name, tag, root)])
        if isinstance(outcome, Error):
            raise outcome
        return Publication(self, outcome)

    def snapshot(
        self,
        name: str,
        *,
        tag: str | None = None,
        root: str | None = None,
        include: Path | Iterable[Path] = (),
        exclude: Path | Iterable[Path] = (),
        link: Path | None = None,
        force: bool = False,
        progress: Progress = None,
    ) -> pathlib.Path:
        """The path of a read-only copy of one version, in the cache that `get --cache` uses too.

        It fetches only what the cache lacks, and verifies the rest. A cached version that `name`
        or `root` pins needs no network. `name` may go on to one file of a directory.

        Args:
            tag: Take the version that this tag names.
            root: Accept only content with this root, in whichever version has it.
            include: Of a directory, only these paths or globs. At least one must match.
            exclude: Of a directory, not these paths or globs.
            link: Point a symbolic link at the copy, in one step. No trim then removes the copy.
            force: Let `link` replace a file, or a link that does not lead into the cache.
            progress: Whether to draw a bar on stderr, as is the default in a terminal or a
                notebook; or a function to call with the bytes that are done and their total.
        """
        arguments = _download_arguments(include, exclude, force=force)
        with showing(progress, name) as show:
            return self._native.snapshot(request(name, tag, root), link, arguments, show)

    def diff(self, old: str, new: str) -> "Changes":
        """The files, links and empty folders in which two versions differ, from their listings."""
        added, changed, removed = self._native.diff(request(old), request(new))
        return Changes(added, changed, removed)

    def releases(self, name: str) -> Releases:
        """The verified tags and withdrawals of `name`."""
        return Releases._of(self._native.releases(name))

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
    """The paths that a download touched or would touch, or in which two versions differ.

    Only a dry run has `conflicts`, which would stop the download, and `bytes_to_fetch`.
    """

    __module__ = "ndnseal"

    added: list[str]
    changed: list[str]
    removed: list[str]
    conflicts: list[str] = field(default_factory=list)
    bytes_to_fetch: int = 0


class Publication:
    """One verified version of a file or a directory. `Client.publication` makes one.

    In a directory, `path` says which file is meant, and links are followed.
    """

    __module__ = "ndnseal"

    def __init__(self, client: Client, native: _native.Publication) -> None:
        self._client = client
        self._native = native

    def __reduce__(self) -> tuple[Any, ...]:
        reopen = partial(Client.publication, root=self.manifest.root)
        return reopen, (self._client, self.manifest.name)

    @property
    def manifest(self) -> _native.Manifest:
        return self._native.manifest

    def entries(self) -> list[Entry]:
        """All that a directory holds, each folder before its contents."""
        return [Entry(*row) for row in self._native.entries()]

    def open(self, path: Path | None = None) -> File:
        """A seekable binary file, which fetches what is read of it."""
        return File(self, path)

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
        exclude: Path | Iterable[Path] = (),
        update: bool = False,
        add: bool = False,
        force: bool = False,
        dry_run: bool = False,
        allow_missing_links: bool = False,
        progress: Progress = False,
    ) -> Changes:
        """Writes the file or directory at `to`, which appears only when it is complete.

        After any interruption, the same call goes on from what had come.

        Args:
            only: Of a directory, only these paths or globs.
            exclude: Of a directory, not these paths or globs.
            update: Create `to` or bring it up to date, fetching only what it lacks. It replaces or
                removes only what a download wrote and nobody has changed, and otherwise raises.
            add: Put a directory's files into an existing folder, beside those that it has.
            force: Replace what is at `to`.
            dry_run: Only find out what would change and be fetched.
            allow_missing_links: Leave out symbolic links where the file system has none.
            progress: As for `Client.snapshot`.
        """
        arguments = _download_arguments(
            only,
            exclude,
            update=update,
            add=add,
            force=force,
            dry_run=dry_run,
            allow_missing_links=allow_missing_links,
        )
        with showing(progress, self.manifest.name) as show:
            (added, changed, removed, conflicts), size = self._native.download(to, arguments, show)
        return Changes(added, changed, removed, conflicts, size)

    def __repr__(self) -> str:
        return f"<ndnseal.Publication {self.manifest.name}>"


def snapshot(
    name: str,
    *,
    tag: str | None = None,
    root: str | None = None,
    include: Path | Iterable[Path] = (),
    exclude: Path | Iterable[Path] = (),
    link: Path | None = None,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> pathlib.Path:
    """The path of a read-only, verified copy of `name` in the shared cache.

    `Client.snapshot` describes the arguments, and `Client` the `options`, such as `trust`.
    """
    with Client(**options) as client:
        return client.snapshot(
            name,
            tag=tag,
            root=root,
            include=include,
            exclude=exclude,
            link=link,
            force=force,
            progress=progress,
        )


def diff(old: str, new: str, **options: Any) -> Changes:
    """The paths in which two versions differ. The `options` are those of `Client`."""
    with Client(**options) as client:
        return client.diff(old, new)


def _download_arguments(
    only: Path | Iterable[Path], exclude: Path | Iterable[Path], **flags: bool
) -> dict[str, object]:
    unset = dict.fromkeys(["update", "add", "force", "dry_run", "allow_missing_links"], False)
    return {"only": several(only), "exclude": several(exclude), **unset, **flags}
