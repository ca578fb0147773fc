"""Arguments that may be written in several ways."""

import os
import re
from collections.abc import Iterable
from typing import TypeAlias, TypeVar, cast

from ._errors import UsageError

Path: TypeAlias = str | os.PathLike[str]
# A file of certificates: its path, or its contents.
Certificates: TypeAlias = Path | bytes
# A name, and the tag and root that choose its version.
Request: TypeAlias = tuple[str, str | None, str | None]

_URL_WITH_VERSION = re.compile(r"(ndn://[^@]+)@([^@/]+)(/.*)?")

T = TypeVar("T", bound=Certificates)


def several(given: T | Iterable[T]) -> list[T]:
    """`given` as a list, in which a string is one item and not its characters."""
    if isinstance(given, str | bytes | os.PathLike):
        return [cast(T, given)]
    return list(given)


def request(name: str, tag: str | None = None, root: str | None = None) -> Request:
    """What `name` asks for. As in fsspec, a URL may have `@3` for a version, or `@stable`."""
    found = _URL_WITH_VERSION.fullmatch(name)
    if not found:
        return name, tag, root
    before, version, after = found[1], found[2], (found[3] or "").replace("@", "%40")
    if is_number(version):
        return f"{before}/v={version}{after}", tag, root
    if tag not in (None, version):
        raise UsageError(f"{name!r} has a tag already; give only one")
    return before + after, version, root


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()
