"""The `ndn://` file system for fsspec, which finds it by its entry point."""

import contextlib
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK

from . import _native
from ._buffered import BufferedFile
from ._errors import Error, NotFoundError, NotServedError, UsageError
from ._fetching import Client, Publication
from ._file import File
from ._locating import Info, Locator, Place, Steps, absent, folder_info, not_served

__all__ = ["FileSystem"]

# A version from this number on is in milliseconds since 1970, or in a finer unit.
_MAX_SECONDS = 10**11


class FileSystem(AbstractFileSystem):
    """Publications as a read-only file system.

    `ndn://lab/site/index` is the name `/lab/site/index`, or `index` in the directory `/lab/site`.
    `ndn://lab/site@3/index` is the same in version 3, and `site@stable` in that tag's version.

    It takes the arguments of `ndnseal.Client`, and can be pickled if they can. It stays on the
    first version that it finds of each publication, and so do its pickled copies. It looks again
    after `invalidate_cache`, or every `listings_expiry_time` seconds if that is given, or at
    each use if `use_listings_cache` is false.
    """

    protocol = "ndn"
    # An instance that fsspec kept would not see a new anchor or list under the same file name.
    cachable = False

    def __init__(
        self,
        *args: Any,
        listings_expiry_time: float | None = None,
        use_listings_cache: bool = True,
        max_paths: int | None = None,
        asynchronous: bool = False,
        loop: object = None,
        **options: Any,
    ) -> None:
        # Libraries pass `max_paths`, `asynchronous` and `loop` to any file system. This one keeps
        # a bounded number of listings anyway, and they run it on threads.
        super().__init__()  # type: ignore[no-untyped-call]
        self._client = Client(*args, **options)
        lifetime = listings_expiry_time if use_listings_cache else 0
        self._locator = Locator(self._client._native, lifetime)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return super()._strip_protocol(path).lstrip("/")  # type: ignore[no-untyped-call]

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self._locator.pins()  # type: ignore[no-untyped-call]

    def __setstate__(self, pins: dict[Steps, tuple[str, str]]) -> None:
        self._locator.adopt(pins)

    def invalidate_cache(self, path: str | None = None) -> None:
        self._locator.forget(self._strip_protocol(path or ""))

    def info(self, path: str, **kwargs: Any) -> Info:
        path = self._normalize(path)
        if found := self._find(path):
            return found[1]
        if not self._locator.is_prefix(path):
            raise not_served(path)
        return folder_info(path)

    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Info] | list[str]:
        path = self._normalize(path)
        if found := self._find(path):
            place, info = found
            infos = place.children(path) if info["type"] == "directory" else [info]
        else:
            infos = self._locator.names_under(path)
        return infos if detail else [info["name"] for info in infos]

    def modified(self, path: str) -> datetime:
        """The version as a time. By default a version is the time of signing.

        A small version number counts as seconds, so that a tool's cache tells version 1 from 2.
        """
        path = self._normalize(path)
        found = self._find(path)
        if found is None:
            raise not_served(path)
        seconds: float = found[0].publication.manifest.version
        while seconds >= _MAX_SECONDS:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)

    # fsspec's own versions of the next three give back the caller's spelling of a version.

    def find(self, path: str, *args: Any, **kwargs: Any) -> Any:
        find: Any = super().find
        return find(self._normalize(path), *args, **kwargs)

    def glob(self, path: str, *args: Any, **kwargs: Any) -> Any:
        glob: Any = super().glob
        # A final slash asks for folders only.
        return glob(self._normalize(path) + "/" * path.endswith("/"), *args, **kwargs)

    def expand_path(self, path: Any, recursive: bool = False, *args: Any, **kwargs: Any) -> Any:
        expand: Any = super().expand_path
        paths = [path] if isinstance(path, str | os.PathLike) else path
        paths = [self._normalize(each) for each in paths]
        found = expand(paths, recursive, *args, **kwargs)
        if recursive or any(glob.has_magic(str(each)) for each in paths):
            # A link that leads nowhere has nothing to read or copy.
            return [each for each in found if self._type(each) != "link"]
        return found

    def get(self, rpath: Any, *args: Any, **kwargs: Any) -> Any:
        get: Any = super().get
        for path in [rpath] if isinstance(rpath, str | os.PathLike) else rpath:
            # If it is time to look for a newer version, that happens now and not halfway.
            with contextlib.suppress(NotServedError):
                self._locator.locate(self._normalize(path))
        with self._locator.holding():
            return get(rpath, *args, **kwargs)

    # fsspec's own versions of the next five take a failure of any kind for an absent path.

    def exists(self, path: str, **kwargs: Any) -> bool:
        return self._type(path) not in (None, "link")

    def lexists(self, path: str, **kwargs: Any) -> bool:
        return self._type(path) is not None

    def isfile(self, path: str) -> bool:
        return self._type(path) == "file"

    def isdir(self, path: str) -> bool:
        return self._type(path) == "directory"

    def walk(
        self,
        path: str,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: Any = None,
        **kwargs: Any,
    ) -> Iterator[Any]:
        on_error = on_error or _raise_unless_absent
        walk: Any = super().walk
        yield from walk(self._normalize(path), maxdepth, topdown, on_error, **kwargs)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any
    ) -> bytes:
        publication, inner = self._file(path)
        return publication.read(inner, start, end)

    def cat_ranges(
        self,
        paths: list[str],
        starts: list[int | None] | int | None,
        ends: list[int | None] | int | None,
        max_gap: int | None = None,
        on_error: str = "return",
        **kwargs: Any,
    ) -> list[bytes | Exception]:
        """Fetches the ranges side by side, so `max_gap` would gain nothing and is ignored."""
        if not isinstance(paths, list):
            raise TypeError("paths must be a list")
        starts = starts if isinstance(starts, list) else [starts] * len(paths)
        ends = ends if isinstance(ends, list) else [ends] * len(paths)
        places: dict[str, Place | Exception] = {}
        for path in dict.fromkeys(paths):
            try:
                places[path] = self._file(path)
            except (Error, IsADirectoryError) as error:
                places[path] = error

        requests = []
        for path, start, end in zip(paths, starts, ends, strict=True):
            if isinstance(place := places[path], Place):
                requests.append((place.publication, place.inner, start, end))
        fetched = iter(_native.read_ranges(requests))
        outcomes: list[bytes | Exception] = []
        for path in paths:
            place = places[path]
            outcome = next(fetched) if isinstance(place, Place) else place
            if isinstance(outcome, Exception) and on_error != "return":
                raise outcome
            outcomes.append(outcome)
        return outcomes

    def get_file(
        self,
        rpath: str,
        lpath: Any = None,
        callback: Any = DEFAULT_CALLBACK,
        outfile: Any = None,
        **kwargs: Any,
    ) -> None:
        """As fsspec's, but a file gets its name only once it is complete."""
        if not isinstance(lpath, str | os.PathLike) or outfile or self.isdir(rpath):
            super().get_file(rpath, lpath, callback, outfile)  # type: ignore[no-untyped-call]
            return
        folder = os.path.dirname(os.path.abspath(lpath))
        os.makedirs(folder, exist_ok=True)
        partial = os.path.join(folder, f".ndnseal-{secrets.token_hex(8)}")
        with File(*self._published(rpath)) as source:
            callback.set_size(source.size)
            mode = 0o600 if source.manifest.encrypted else 0o666
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            try:
                with open(descriptor, "wb") as copy:
                    shutil.copyfileobj(source, copy, self.blocksize)
                os.replace(partial, lpath)
            except BaseException:
                os.unlink(partial)
                raise
            callback.absolute_update(source.size)

    def _open(self, path: str, mode: str = "rb", *args: Any, **kwargs: Any) -> File | BufferedFile:
        if mode != "rb":
            raise UsageError("ndn:// is read-only; publish with ndnseal.sign")
        if (respelled := self._normalize(path)) != self._strip_protocol(path):
            raise UsageError(
                f"pyarrow and DuckDB take the version in {path!r} for a column; open {respelled!r}"
            )
        if kwargs.get("cache_type") is None:
            return File(*self._published(path))
        return BufferedFile(self, path, *self._published(path), **kwargs)

    def _published(self, path: str) -> tuple[Publication, str | None]:
        native, inner = self._file(path)
        return Publication(self._client, native), inner

    def _normalize(self, path: Any) -> str:
        return self._locator.respell(self._strip_protocol(path))

    def _find(self, path: str) -> tuple[Place, Info] | None:
        """What is at `path`, or `None` if it can only be a prefix of names."""
        try:
            place = self._locator.locate(path)
        except NotServedError:
            return None
        if info := place.describe(path):
            return place, info
        if place.is_in_listing():
            raise absent(path)
        return None

    def _file(self, path: str) -> Place:
        path = self._normalize(path)
        found = self._find(path)
        if found is None:
            raise not_served(path)
        if found[1]["type"] == "link":
            raise NotFoundError(f"{path!r} is a link that leads nowhere")
        if found[1]["type"] != "file":
            raise IsADirectoryError(f"{path!r} is a folder; choose a file in it")
        return found[0]

    def _type(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except NotFoundError:
            return None


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, NotFoundError):
        raise error
