"""From a path of the file system to a publication, and a place in it."""

import logging
import time
from typing import Any, NamedTuple, TypeAlias

from . import _native
from ._errors import Error, NetworkError, NotFoundError, UsageError

Info: TypeAlias = dict[str, Any]

# Each may hold a listing.
_MAX_KEPT = 256


class Place(NamedTuple):
    """A publication, and a path in it or else `None`."""

    publication: _native.Publication
    inner: str | None

    def describe(self, path: str) -> Info | None:
        """What fsspec says of this place, which is at `path`. `None` if nothing is there."""
        manifest = self.publication.manifest
        if self.inner is None:
            is_folder = manifest.kind == "directory"
            return _info(path, "directory" if is_folder else "file", manifest.size, manifest)
        entry = self.publication.entry(self.inner) if manifest.kind == "directory" else None
        return None if entry is None else _info(path, entry[1], entry[2], manifest)

    def children(self, path: str) -> list[Info]:
        """What is in this place, which is a folder at `path`."""
        manifest = self.publication.manifest
        folder = self.publication.entry(self.inner or "")
        if folder is None:
            raise absent(path)
        infos = []
        for inner, kind, size in self.publication.children(folder[0]):
            name = f"{path}/{inner.rpartition('/')[2]}"
            if kind != "link":
                infos.append(_info(name, kind, size, manifest))
            elif (target := self.publication.entry(inner)) and target[1] == "file":
                infos.append(_info(name, "file", target[2], manifest))
            else:
                # A link to a folder can make a loop, so a walk must not follow it.
                infos.append(_info(name, "link", 0, manifest))
        return infos


class _Kept(NamedTuple):
    publication: _native.Publication
    expires: float


class Locator:
    """Finds publications, and keeps each for `lifetime` seconds.

    It takes no lock, which a fork could leave held. At worst two threads open the same name.
    """

    def __init__(self, client: _native.Client, lifetime: float) -> None:
        self._client = client
        self._lifetime = lifetime
        self._kept: dict[tuple[str, ...], _Kept] = {}

    def forget(self) -> None:
        self._kept = {}

    def locate(self, path: str) -> Place:
        """The publication that `path` leads to or into, which need not have the rest of it."""
        steps = _steps(path)
        for depth in range(len(steps), 0, -1):
            kept = self._kept.get(steps[:depth])
            if kept and time.monotonic() < kept.expires:
                place = Place(kept.publication, "/".join(steps[depth:]) or None)
                if place.describe(path):
                    return place
        publication, depth = self._client.open_enclosing(steps)
        return Place(self._keep(steps[:depth], publication), "/".join(steps[depth:]) or None)

    def is_prefix(self, path: str) -> bool:
        """Whether a source says that it has names under `path`."""
        return any(rest for rest, _ in self._catalog(path))

    def names_under(self, path: str) -> list[Info]:
        """The next steps from the prefix `path`. A publication must verify to be among them."""
        infos: dict[str, Info] = {}
        published = set()
        for rest, _ in self._catalog(path):
            child = "/".join([*_steps(path), *rest[:1]])
            if len(rest) == 1:
                published.add(child)
            elif rest:
                infos[child] = folder_info(child)

        names = sorted(published)
        failure = None
        for name, outcome in zip(names, self._client.open(names), strict=True):
            if isinstance(outcome, NetworkError):
                raise outcome
            if isinstance(outcome, Error):
                logging.getLogger("ndnseal").warning("%s is left out: %s", name, outcome)
                failure = outcome
            elif info := Place(self._keep(_steps(name), outcome), None).describe(name):
                infos[name] = info
        if not infos:
            raise failure or absent(path)
        return [infos[name] for name in sorted(infos)]

    def _catalog(self, path: str) -> list[tuple[list[str], str]]:
        try:
            return self._client.catalog(f"/{path}/")
        except UsageError:
            # No name is spelled so.
            return []

    def _keep(self, steps: tuple[str, ...], opened: _native.Publication) -> _native.Publication:
        earlier = self._kept.get(steps)
        if earlier and _identity(earlier.publication) == _identity(opened):
            # It has the listing already.
            opened = earlier.publication
        if len(self._kept) >= _MAX_KEPT:
            self.forget()
        self._kept[steps] = _Kept(opened, time.monotonic() + self._lifetime)
        return opened


def absent(path: str) -> NotFoundError:
    return NotFoundError(f"nothing is published at {path!r}; list the folder above it")


def folder_info(path: str) -> Info:
    return {"name": path, "type": "directory", "size": 0}


def _info(path: str, kind: str, size: int, manifest: _native.Manifest) -> Info:
    size = size if kind == "file" else 0
    return {"name": path, "type": kind, "size": size, "publication": manifest.name}


def _identity(publication: _native.Publication) -> tuple[str, str, str]:
    manifest = publication.manifest
    return manifest.name, manifest.root, manifest.signer


def _steps(path: str) -> tuple[str, ...]:
    return tuple(step for step in path.split("/") if step)
