"""A progress bar on stderr."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

# It is told the bytes that are done, and their total.
Callback: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = Callback | bool | None

_WIDTH = 30
_REDRAW_SECONDS = 0.2


@contextlib.contextmanager
def showing(progress: Progress, label: str) -> Iterator[Callback | None]:
    """The callback for `progress`. `None` asks for a bar only in a terminal or a notebook."""
    if callable(progress):
        yield progress
    elif progress or (progress is None and _is_watched()):
        with contextlib.closing(_Bar(label, at_once=bool(progress))) as bar:
            yield bar.draw
    else:
        yield None


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Bar:
    def __init__(self, label: str, *, at_once: bool) -> None:
        self._label = ascii(label)[1:-1][-_WIDTH:]
        # Unless it was asked for, a quick call shows nothing.
        self._due = 0 if at_once else time.monotonic() + _REDRAW_SECONDS
        self._is_shown = False

    def draw(self, done: int, total: int) -> None:
        if time.monotonic() < self._due and not (self._is_shown and done == total):
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        self._is_shown = True
        filled = "#" * (_WIDTH * done // total)
        sizes = f"{done / 2**20:,.1f}/{total / 2**20:,.1f} MiB"
        line = f"\r{self._label} [{filled:{_WIDTH}}] {sizes:24}"
        print(line, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._is_shown:
            print(file=sys.stderr)
