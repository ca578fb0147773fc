"""Publish and fetch large files over Named Data Networking or HTTPS, verified as they arrive.

To publish, `sign` a path with a `Key`, and `serve` it. To fetch, take a `snapshot`, ask a `Client`
for a `Publication`, or give an `ndn://` URL to fsspec. No byte comes out before it is verified.
"""

from ._errors import (
    Error,
    LocalError,
    NetworkError,
    NotFoundError,
    NotServedError,
    TrustError,
    UsageError,
)
from ._fetching import Changes, Client, Entry, Publication, diff, snapshot
from ._file import File
from ._native import Key, Manifest
from ._native import __version__ as __version__
from ._publishing import Server, serve, sign, verify
from ._releases import Releases, tag, untag, withdraw

__all__ = [
    "Changes",
    "Client",
    "Entry",
    "Error",
    "File",
    "Key",
    "LocalError",
    "Manifest",
    "NetworkError",
    "NotFoundError",
    "NotServedError",
    "Publication",
    "Releases",
    "Server",
    "TrustError",
    "UsageError",
    "diff",
    "serve",
    "sign",
    "snapshot",
    "tag",
    "untag",
    "verify",
    "withdraw",
]
