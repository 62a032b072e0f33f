"""Shows how far a long call is."""

import sys
import time

from ._types import Progress

_QUIET_SECONDS = 1.0  # A call that ends sooner draws nothing.
_WIDTH = 30


def in_session() -> bool:
    """Whether a person is typing at a prompt or in a notebook."""
    return hasattr(sys, "ps1")


class Meter:
    """Passes progress to a function, or draws it on a terminal or in a notebook."""

    def __init__(self, op: str, progress: bool | Progress) -> None:
        self.op, self.progress, self.start, self.drawn = op, progress, time.monotonic(), ""

    def __enter__(self) -> "Meter":
        return self

    def show(self, done: float | None) -> None:
        if callable(self.progress):
            self.progress(self.op, done)
            return
        seconds = time.monotonic() - self.start
        if self.progress and seconds >= _QUIET_SECONDS and sys.stderr and (in_session() or sys.stderr.isatty()):
            bar = "" if done is None else f" [{'#' * int(done * _WIDTH):<{_WIDTH}}] {done:4.0%}"
            self._draw(f"segivf: {self.op}{bar} {seconds:.0f} s")

    def _draw(self, line: str) -> None:
        if line != self.drawn:
            sys.stderr.write(f"\r{line:<{len(self.drawn)}}" + ("" if line else "\r"))
            sys.stderr.flush()
            self.drawn = line

    def __exit__(self, *_: object) -> None:
        self._draw("")
