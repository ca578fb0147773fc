"""A file with one of fsspec's caches, which `blockcache::` and `cache_type` ask for."""

from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.caching import MMapCache
from fsspec.spec import AbstractBufferedFile

from ._errors import UsageError
from ._fetching import Publication


class BufferedFile(AbstractBufferedFile):
    """All of its blocks are of one version, those that an earlier run left on disk too."""

    def __init__(
        self,
        fs: AbstractFileSystem,
        path: str,
        publication: Publication,
        inner: str | None,
        size: int | None = None,
        **options: Any,
    ) -> None:
        self._publication = publication
        self._inner = inner
        self.manifest = publication.manifest
        with publication.open(inner) as file:
            own_size = file.size
        super().__init__(fs, path, size=own_size, **options)  # type: ignore[no-untyped-call]
        if size not in (None, own_size):
            raise self._other_version()

    @property
    def cache(self) -> Any:
        return self._cache

    @cache.setter
    def cache(self, cache: Any) -> None:
        if isinstance(cache, MMapCache) and cache.location:
            # `blockcache::` goes by the path alone, whatever version its blocks came from.
            note = Path(f"{cache.location}.root")
            if note.exists() and note.read_text() not in ("", self.manifest.root):
                raise self._other_version()
            note.write_text(self.manifest.root)
            # That one would look the path up again.
            cache.multi_fetcher = None
        self._cache = cache

    def read(self, length: int | None = -1) -> bytes:
        try:
            data: bytes = super().read(length)  # type: ignore[no-untyped-call]
        except BaseException:
            # That cache notes blocks before it has them, and would give zeros for them later.
            if isinstance(self.cache, MMapCache):
                end = self.size if length is None or length < 0 else self.loc + length
                failed = range(self.loc // self.blocksize, end // self.blocksize + 1)
                self.cache.blocks.difference_update(failed)
            raise
        return data

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._publication.read(self._inner, start=start, end=end)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._publication.open(self._inner) as file:
            file.seek(self.loc)
            return file.__reduce_ex__(None)

    def _other_version(self) -> UsageError:
        return UsageError(
            f"the cache has part of {self.path!r} from another version than {self.manifest.name};"
            " clear the cache, or put the version in the URL with @"
        )
