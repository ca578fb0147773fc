"""The exceptions, by who is at fault."""


class Error(Exception):
    """The base of this package's exceptions."""

    __module__ = "ndnseal"


class TrustError(Error):
    """Data is forged, damaged, revoked, not current, or signed by a key that is not trusted.

    It is no `OSError`, so code that retries or skips those does not hide it.
    """

    __module__ = "ndnseal"


class NetworkError(Error, ConnectionError):
    """No source could be reached, or none delivered in time."""

    __module__ = "ndnseal"


class NotServedError(NetworkError):
    """No source offers the name. Either it does not exist, or its server is down."""

    __module__ = "ndnseal"


class NotFoundError(Error, FileNotFoundError):
    """A directory's verified listing has no such path."""

    __module__ = "ndnseal"


class LocalError(Error, OSError):
    """This machine failed: a file, a disk, an address in use."""

    __module__ = "ndnseal"

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno

    def __reduce__(self) -> tuple[type["LocalError"], tuple[str, int | None]]:
        return type(self), (self.args[0], self.errno)


class UsageError(Error, ValueError):
    """What was asked for cannot be done."""

    __module__ = "ndnseal"
