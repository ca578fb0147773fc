from collections.abc import Mapping, Sequence
from typing import Literal, Self, TypeAlias, final

from ._arguments import Certificates, Path
from ._errors import Error

__all__ = [
    "Client",
    "Key",
    "Manifest",
    "Publication",
    "Reader",
    "Server",
    "__version__",
    "read_ranges",
    "sign",
    "verify",
]
__version__: str

_Row: TypeAlias = tuple[str, Literal["file", "directory", "link"], int]

@final
class Key:
    @staticmethod
    def generate(
        identity: str,
        *,
        algorithm: str | None = None,
        issuer: Key | None = None,
        valid_for: float | None = None,
    ) -> Key: ...
    @staticmethod
    def load(path: Path, *, passphrase: str | None = None) -> Key: ...
    def save(self, stem: Path, *, passphrase: str | None = None) -> None: ...
    @property
    def identity(self) -> str: ...
    @property
    def algorithm(self) -> str: ...
    @property
    def certificate(self) -> bytes: ...

@final
class Manifest:
    @property
    def name(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def kind(self) -> Literal["file", "directory", "stream"]: ...
    @property
    def size(self) -> int: ...
    @property
    def root(self) -> str: ...
    @property
    def signer(self) -> str: ...
    @property
    def encrypted(self) -> bool: ...

@final
class Client:
    def __new__(
        cls,
        anchors: Sequence[Certificates],
        connect: Sequence[str],
        revoked: Sequence[Path],
        max_age: float | None,
        decrypt: Key | None,
        timeout: float,
        tls_ca: Sequence[Path],
        allow_stale: bool,
        allow_unfinished: bool,
    ) -> Self: ...
    def open(self, names: Sequence[str]) -> list[Publication | Error]: ...
    def open_enclosing(self, steps: Sequence[str]) -> tuple[Publication, int]: ...
    def catalog(self, prefix: str) -> list[tuple[list[str], str]]: ...
    def close(self) -> None: ...

@final
class Publication:
    @property
    def manifest(self) -> Manifest: ...
    def entries(self) -> list[_Row]: ...
    def entry(self, path: Path) -> _Row | None: ...
    def children(self, folder: Path) -> list[_Row]: ...
    def read(self, path: Path | None, start: int | None, end: int | None) -> bytes: ...
    def download(
        self,
        to: Path,
        only: Sequence[Path],
        update: bool,
        add: bool,
        force: bool,
        allow_missing_links: bool,
    ) -> list[list[str]]: ...

@final
class Reader:
    def __new__(cls, publication: Publication, path: Path | None) -> Self: ...
    @property
    def size(self) -> int: ...
    def read_at(self, position: int, view: memoryview) -> int: ...
    def close(self) -> None: ...

@final
class Server:
    def __new__(
        cls, paths: Sequence[Path], repo: Path | None, listen: Sequence[str], connect: str | None
    ) -> Self: ...
    @property
    def uris(self) -> list[str]: ...
    def wait(self) -> None: ...
    def close(self) -> None: ...

def read_ranges(
    requests: Sequence[tuple[Publication, Path | None, int | None, int | None]],
) -> list[bytes | Error]: ...
def sign(path: Path, name: str, key: Key, arguments: Mapping[str, object]) -> Manifest: ...
def verify(path: Path, arguments: Mapping[str, object]) -> Manifest: ...
