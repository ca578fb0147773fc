"""Tagging and withdrawing versions."""

from dataclasses import dataclass
from typing import Self

from . import _native
from ._arguments import Path, request
from ._errors import UsageError


@dataclass(frozen=True, slots=True)
class Releases:
    """The version that each tag of a name has, and the versions that were withdrawn."""

    __module__ = "ndnseal"

    tags: dict[str, int]
    withdrawn: list[int]

    @classmethod
    def _of(cls, summary: tuple[list[tuple[str, int]], list[int]]) -> Self:
        return cls(dict(summary[0]), summary[1])


def tag(name: str, tag: str, key: _native.Key, *, repo: Path) -> Releases:
    """Points `tag` at the version that `name` ends in, which may be lower than its last."""
    return Releases._of(_native.tag(_untagged(name), tag, key, repo))


def untag(name: str, tag: str, key: _native.Key, *, repo: Path) -> Releases:
    """Removes `tag` from `name`, which has no version."""
    return Releases._of(_native.untag(name, tag, key, repo))


def withdraw(name: str, key: _native.Key, *, repo: Path, allow_missing: bool = False) -> Releases:
    """Takes back the version that `name` ends in, everywhere and for good.

    Args:
        allow_missing: Withdraw a version that the repository does not know.
    """
    return Releases._of(_native.withdraw(_untagged(name), key, repo, allow_missing))


def _untagged(name: str) -> str:
    versioned, tag, _ = request(name)
    if tag is not None:
        raise UsageError(f"{name!r} has a tag; give the version's number")
    return versioned
