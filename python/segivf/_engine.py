"""Calls to the child that holds an index. cmd/segivf/python.go is the other end."""

import errno
import os
import pickle
import re
import struct
from collections.abc import Sequence
from typing import Any

from . import _errors
from ._child import Channel, Child
from ._encode import Buffer, encode
from ._progress import Meter
from ._types import Progress

SIZES = struct.Struct("<QQ")
_SIZE = struct.Struct("<Q")
_PIPE_BYTES = 1 << 16  # what a pipe holds, and so what one read or write is good for

_FLAG = re.compile(r"--(id-column|vector-column|format|column|metric|precision)\b")


class Engine:
    """Safe for concurrent use, also from forked processes."""

    def __init__(self, progress: bool | Progress) -> None:
        self.child, self.progress = Child("index"), progress
        self.ended: str | None = None  # why it takes no more calls

    def call(self, request: dict[str, Any], data: Sequence[Buffer] = ()) -> tuple[Any, ...]:
        """Returns the items of the answer. Whatever interrupts it, such as Ctrl-C, cancels the call."""
        text, size = encode(request), sum(map(len, data))
        parts = [SIZES.pack(len(text), size), text, *data]
        large = size > _PIPE_BYTES * len(data)  # so that copying costs more than a write for each
        return self.exchange(request["op"], parts if large else [b"".join(parts)])

    def exchange(self, op: str, parts: Sequence[Buffer]) -> tuple[Any, ...]:
        """Is call, for one that is encoded."""
        if self.ended:
            raise _errors.ClosedError(self.ended)
        channel = None
        try:
            channel = self.child.channel()
            _send(channel.calls, parts)
            message = _receive(channel)
            if message[0] != "result":
                message = self._follow(op, channel, message)
        except BaseException as error:
            if channel:
                self.child.cancel(channel)
            if isinstance(error, _Ended) or channel is None and _is_broken(error):
                raise _errors.ClosedError(self.ended or self._why_ended()) from None
            raise
        self.child.idle.append(channel)
        if message[0] != "result":
            raise _errors.BY_NAME[message[0]](_as_arguments(message[1]))
        return message[1:]

    def _follow(self, op: str, channel: Channel, message: tuple[Any, ...]) -> tuple[Any, ...]:
        """Passes on the messages that come before the answer, and returns that."""
        with Meter(op, self.progress) as meter:
            while (kind := message[0]) in ("progress", "info", "warning"):
                if kind == "progress":
                    meter.show(message[1])
                else:
                    import logging  # which is slow to import, and seldom needed

                    getattr(logging.getLogger("segivf"), kind)("%s", _as_arguments(message[1]))
                message = _receive(channel)
        return message

    def _why_ended(self) -> str:
        if self.child.owned:
            return "the index's process has ended, and what wasn't committed is gone; open the index again"
        return "the process that this one was forked from has closed the index, or has ended; open the index again"

    def stop(self, why: str) -> None:
        self.ended = self.ended or why
        self.child.stop()


class _Ended(Exception):
    """The child has closed its end of a channel."""


def _is_broken(error: BaseException) -> bool:
    """Whether the error means that the child has gone. Windows has no one code for that."""
    return isinstance(error, ConnectionError) or (
        isinstance(error, OSError) and error.errno in (errno.EINVAL, errno.EACCES, errno.ENOTCONN)
    )


def _as_arguments(message: str) -> str:
    """Turns the command's flags in a message into this package's arguments."""
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_"), message)


def _send(pipe: int, parts: Sequence[Buffer]) -> None:
    try:
        for part in parts:
            while (written := os.write(pipe, part)) < len(part):
                part = memoryview(part)[written:]
    except OSError as error:
        if _is_broken(error):
            raise _Ended from error
        raise


def _receive(channel: Channel) -> tuple[Any, ...]:
    unread = channel.unread
    while len(unread) < _SIZE.size or len(unread) < (end := _SIZE.size + _SIZE.unpack_from(unread)[0]):
        more = os.read(channel.answers, _PIPE_BYTES)
        if not more:
            raise _Ended
        unread += more
    # The package's own binary wrote this, and it writes nothing but plain data.
    message: tuple[Any, ...] = pickle.loads(unread[_SIZE.size : end])
    del unread[:end]
    return message
