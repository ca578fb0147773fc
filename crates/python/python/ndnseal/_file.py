"""A published file as a file object."""

import errno
import io
import operator
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import Path

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    from ._fetching import Publication

# A segment. Whatever fills the buffer is fetched, so a larger one would make small reads dearer.
_BUFFER_SIZE = 8192
_MAX_POSITION = 2**63 - 1


class File(io.BufferedReader):
    """A seekable binary file of verified bytes, all of one version. `Publication.open` makes one.

    It fetches what a read needs, and reads ahead once several reads have been sequential. A pickled
    copy has the same version and position.
    """

    __module__ = "ndnseal"

    manifest: _native.Manifest
    size: int

    def __init__(self, publication: "Publication", path: Path | None, position: int = 0) -> None:
        raw = _RawFile(publication._native, path)
        raw.seek(position)
        super().__init__(raw, _BUFFER_SIZE)
        self.manifest = publication.manifest
        self.size = raw.size
        self._origin = publication, path

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return File, (*self._origin, self.tell())


class _RawFile(io.RawIOBase):
    """The position, and the fetch that follows it. `File` takes a lock around every call."""

    mode = "rb"
    _reader: _native.Reader | None = None

    def __init__(self, publication: _native.Publication, path: Path | None) -> None:
        self._reader = _native.Reader(publication, path)
        self._publication = publication
        self._path = path
        self._position = 0
        self.size = self._reader.size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        count = self._open_reader().read_at(self._position, memoryview(buffer).cast("B"))
        self._position += count
        return count

    def readall(self) -> bytes:
        self._open_reader()
        rest = self._publication.read(self._path, self._position, None)
        self._position += len(rest)
        return rest

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._open_reader()
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        if whence not in origins:
            raise ValueError(f"whence is {whence}; give 0, 1 or 2")
        position = origins[whence] + operator.index(offset)
        if not 0 <= position <= _MAX_POSITION:
            # As a file on disk does, which zipfile counts on.
            raise OSError(errno.EINVAL, f"cannot seek to byte {position}")
        self._position = position
        return position

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
        super().close()

    def _open_reader(self) -> _native.Reader:
        if self._reader is None:
            raise ValueError("I/O operation on closed file")
        return self._reader
