"""Arguments that may be one value or several."""

import os
from collections.abc import Iterable
from typing import TypeAlias, TypeVar, cast

Path: TypeAlias = str | os.PathLike[str]
# A file of certificates: its path, or its contents.
Certificates: TypeAlias = Path | bytes

T = TypeVar("T", bound=Certificates)


def several(given: T | Iterable[T]) -> list[T]:
    """`given` as a list, in which a string is one item and not its characters."""
    if isinstance(given, str | bytes | os.PathLike):
        return [cast(T, given)]
    return list(given)
