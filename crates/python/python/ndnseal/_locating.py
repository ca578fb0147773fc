"""From a path of the file system to a publication, and a place in it."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from . import _native
from ._arguments import Request, is_number
from ._errors import Error, NotFoundError, NotServedError, TrustError, UsageError

Info: TypeAlias = dict[str, Any]
Steps: TypeAlias = tuple[str, ...]

# How paths give a version or a tag, and how NDN names do. Hive takes the second for a column.
_AT_VERSION = re.compile(r"(.+)@([^@]+)")
_NAME_VERSION = re.compile(r"v=([0-9]+)")
# Revocation lists and other statements are published under keyword components.
_KEYWORD = "32="

# Each open publication may hold a listing.
_MAX_OPEN = 256
# An open version is verified again this often, so that a revocation or an expiry takes effect.
_VERIFY_AFTER_SECONDS = 60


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
        if manifest.kind != "directory":
            return None
        if entry := self.publication.entry(self.inner):
            return _info(path, entry[1], entry[2], manifest)
        return _info(path, "link", 0, manifest) if self.publication.is_link(self.inner) else None

    def is_in_listing(self) -> bool:
        """Whether a verified listing decides if this place exists."""
        return self.publication.manifest.kind == "directory"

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
            elif (target := self.publication.entry(inner)) and not self._passes_through(target[0]):
                infos.append(_info(name, target[1], target[2], manifest))
            else:
                # It leads nowhere, or back to a folder that a walk is already in.
                infos.append(_info(name, "link", 0, manifest))
        return infos

    def _passes_through(self, folder: str) -> bool:
        """Whether the way to this place, with its links followed, is through `folder`."""
        steps = _steps(self.inner or "")
        entries = (self.publication.entry("/".join(steps[:n])) for n in range(len(steps) + 1))
        return any(entry and entry[0] == folder for entry in entries)


class _Pin(NamedTuple):
    """The version that a path stands for, and when that was decided."""

    name: str
    root: str
    since: float


class _Open(NamedTuple):
    publication: _native.Publication
    verified: float


class Locator:
    """Finds publications, and stays on the version of each that it found first.

    With a `lifetime`, it looks for a newer version after that many seconds. It takes no lock, which
    a fork could leave held. If two threads find different versions, both use the first.
    """

    def __init__(self, client: _native.Client, lifetime: float | None) -> None:
        self._client = client
        self._lifetime = lifetime
        self._pins: dict[Steps, _Pin] = {}
        self._open: dict[str, _Open] = {}
        self._holds: list[None] = []

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Looks for no newer version meanwhile, so that one operation does not mix two."""
        self._holds.append(None)
        try:
            yield
        finally:
            self._holds.pop()

    def pins(self) -> dict[Steps, tuple[str, str]]:
        """The name and root of each version in use, for `adopt`."""
        return {steps: (pin.name, pin.root) for steps, pin in self._pins.copy().items()}

    def adopt(self, pins: dict[Steps, tuple[str, str]]) -> None:
        """Uses the versions that another locator does."""
        now = time.monotonic()
        self._pins = {steps: _Pin(name, root, now) for steps, (name, root) in pins.items()}

    def forget(self, path: str) -> None:
        """Lets go of the publications at, under or around `path`."""
        given = _steps(path)
        for steps in list(self._pins):
            if steps[: len(given)] == given[: len(steps)]:
                self._pins.pop(steps, None)

    def locate(self, path: str) -> Place:
        """The publication that `path` leads to or into, which need not have the rest of it."""
        steps = _steps(path)
        depth = next((n for n in range(len(steps), 0, -1) if steps[:n] in self._pins), 0)
        if depth:
            place = self._place(steps, depth)
            if place.describe(path) or _AT_VERSION.fullmatch(steps[depth - 1]):
                return place
        return self._search(steps, depth)

    def respell(self, path: str) -> str:
        """`path`, with `name@3` for `name/v=3` unless the publication has a folder `v=3`."""
        steps = _steps(path)
        index, version = _first_match(_NAME_VERSION, steps)
        if not version or index == 0 or _AT_VERSION.fullmatch(steps[index - 1]):
            return path
        name = "/".join(steps[:index])
        try:
            publication, inner = self.locate(name)
        except NotServedError:
            return path
        if inner or Place(publication, steps[index]).describe(path):
            return path
        return "/".join([f"{name}@{version[1]}", *steps[index + 1 :]])

    def is_prefix(self, path: str) -> bool:
        """Whether names are known under `path`."""
        return bool(self._steps_under(path))

    def names_under(self, path: str) -> list[Info]:
        """The next steps from the prefix `path`. Each publication among them must verify."""
        prefix = _steps(path)
        known = self._steps_under(path)
        if not known:
            raise not_served(path)
        infos = {rest[0]: folder_info("/".join([*prefix, rest[0]])) for rest in known}
        published = sorted((*prefix, *rest) for rest in known if len(rest) == 1)
        new = [steps for steps in published if steps not in self._pins]
        for steps, outcome in zip(new, self._client.open(list(map(_request, new))), strict=True):
            if isinstance(outcome, Error):
                raise outcome
            self._pin(steps, outcome)
        for steps in published:
            if info := self._place(steps, len(steps)).describe("/".join(steps)):
                infos[steps[-1]] = info
        return [infos[step] for step in sorted(infos)]

    def _steps_under(self, path: str) -> set[Steps]:
        """What follows `path` in the names on offer, and in those that were on offer earlier."""
        prefix = _steps(path)
        try:
            known = {tuple(rest) for rest, _ in self._client.catalog(f"/{path}/")}
        except UsageError:
            # No name is spelled so.
            known = set()
        for steps in list(self._pins):
            if steps[: len(prefix)] == prefix and not _AT_VERSION.fullmatch(steps[-1]):
                known.add(steps[len(prefix) :])
        return {rest for rest in known if rest and not any(s.startswith(_KEYWORD) for s in rest)}

    def _search(self, steps: Steps, pinned_depth: int) -> Place:
        """Asks the sources for a publication with a longer name than `steps[:pinned_depth]`."""
        index, at = _first_match(_AT_VERSION, steps)
        if at and not is_number(at[2]):
            return self._search_tag(steps, index, (*steps[:index], at[1]))
        if at:
            name = (*steps[:index], at[1], f"v={at[2]}")
        elif pinned_depth:
            # Inside a publication, `v=3` is a folder.
            name = steps[: _first_match(_NAME_VERSION, steps)[0]]
        else:
            name = steps

        depth = pinned_depth
        try:
            publication, found_depth = self._client.open_enclosing(name)
        except NotServedError:
            if not pinned_depth:
                raise
        else:
            if at and found_depth == len(name):
                found_depth = index + 1
            if found_depth > pinned_depth:
                depth = found_depth
                self._pin(steps[:depth], publication)

        # The step may be a file's name, such as `icon@2`. If not, that version is out of reach.
        if at and depth <= index and not self._place(steps[: index + 1], depth).describe(""):
            raise not_served("/".join(steps[: index + 1]))
        return self._place(steps, depth)

    def _search_tag(self, steps: Steps, index: int, untagged: Steps) -> Place:
        """As `_search`, where `steps[index]` has a tag or is a file's name, such as `a@2x.png`."""
        tagged = steps[: index + 1]
        if self._client.is_offered(untagged):
            self._pin(tagged, self._verify(_request(tagged)))
            return self._place(steps, len(tagged))
        publication, inner = self.locate("/".join(steps[:index]))
        place = Place(publication, "/".join((*_steps(inner or ""), *steps[index:])))
        if not place.is_in_listing():
            raise not_served("/".join(tagged))
        return place

    def _place(self, steps: Steps, depth: int) -> Place:
        return Place(self._publication(steps[:depth]), "/".join(steps[depth:]) or None)

    def _publication(self, steps: Steps) -> _native.Publication:
        """The version that `steps` are pinned to."""
        now = time.monotonic()
        pin = self._pins.get(steps)
        lifetime = None if self._holds else self._lifetime
        if pin is None or (lifetime is not None and now - pin.since >= lifetime):
            newest = self._verify(_request(steps))
            self._pins[steps] = _Pin(newest.manifest.name, newest.manifest.root, now)
            return newest

        held = self._open.get(pin.name)
        is_recent = held and now - held.verified < _VERIFY_AFTER_SECONDS
        publication = (
            held.publication if held and is_recent else self._verify((pin.name, None, None))
        )
        if publication.manifest.root != pin.root:
            raise TrustError(
                f"{pin.name} has been signed again with other content; call invalidate_cache"
            )
        return publication

    def _pin(self, steps: Steps, publication: _native.Publication) -> None:
        manifest = self._keep(publication).manifest
        self._pins.setdefault(steps, _Pin(manifest.name, manifest.root, time.monotonic()))

    def _verify(self, request: Request) -> _native.Publication:
        [outcome] = self._client.open([request])
        if isinstance(outcome, Error):
            raise outcome
        return self._keep(outcome)

    def _keep(self, opened: _native.Publication) -> _native.Publication:
        earlier = self._open.get(opened.manifest.name)
        if earlier and _identity(earlier.publication) == _identity(opened):
            # It has the listing already.
            opened = earlier.publication
        elif len(self._open) >= _MAX_OPEN:
            self._open = {}
        self._open[opened.manifest.name] = _Open(opened, time.monotonic())
        return opened


def absent(path: str) -> NotFoundError:
    return NotFoundError(f"the publication has no {path!r}; list the folder above it")


def not_served(path: str) -> NotServedError:
    return NotServedError(f"no source offers {path!r}; check the name, and that its server runs")


def folder_info(path: str) -> Info:
    return {"name": path, "type": "directory", "size": 0}


def _info(path: str, kind: str, size: int, manifest: _native.Manifest) -> Info:
    size = size if kind == "file" else 0
    return {"name": path, "type": kind, "size": size, "publication": manifest.name}


def _identity(publication: _native.Publication) -> tuple[str, str]:
    return publication.manifest.root, publication.manifest.signer


def _request(steps: Steps) -> Request:
    """The publication that `steps` name. The last may have a version or a tag."""
    at = _AT_VERSION.fullmatch(steps[-1])
    name = "/" + "/".join([*steps[:-1], at[1] if at else steps[-1]])
    if at and is_number(at[2]):
        return f"{name}/v={at[2]}", None, None
    return name, at[2] if at else None, None


def _steps(path: str) -> Steps:
    return tuple(step for step in path.split("/") if step)


def _first_match(pattern: re.Pattern[str], steps: Steps) -> tuple[int, re.Match[str] | None]:
    """The first of `steps` that matches, and its index. Without one, the index is past the end."""
    matches = enumerate(map(pattern.fullmatch, steps))
    return next(((index, match) for index, match in matches if match), (len(steps), None))
