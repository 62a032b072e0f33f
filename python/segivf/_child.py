"""Starts the binary as a private child, and hands it pipes. Package parent, in Go, describes the protocol."""

import os
import struct
import subprocess
import sys
import threading
import weakref
from contextlib import suppress

from _segivf_binary import PATH

from ._errors import Error

_ATTACH, _CANCEL = 1, 2
_ORDER = struct.Struct("<Q8sQQ")

# A fork takes this too, so that it never copies a descriptor that its process can't find again to close.
_descriptors = threading.RLock()
_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()
_children: "weakref.WeakSet[Child]" = weakref.WeakSet()


class Channel:
    """This process's ends of two pipes, which carry one call at a time."""

    def __init__(self, token: bytes, calls: int, answers: int) -> None:
        self.token, self.calls, self.answers = token, calls, answers
        self.unread = bytearray()
        _channels.add(self)

    def end_calls(self) -> None:
        with _descriptors:
            calls, self.calls = self.calls, -1
            if calls >= 0:
                os.close(calls)

    def close(self) -> None:
        with _descriptors:
            self.end_calls()
            answers, self.answers = self.answers, -1
            if answers >= 0:
                os.close(answers)

    def __del__(self) -> None:
        self.close()


if sys.platform == "win32":
    import _winapi
    import msvcrt

    _PIPE_BYTES = 1 << 20  # The default is 4 KiB, which would slow a large call.

    class _Orders:
        """Standard input is a pipe, and handles are copied straight into the child."""

        def start(self, command: list[str], stderr: int | None) -> "subprocess.Popen[bytes]":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            process = subprocess.Popen(
                command, 0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=stderr, creationflags=flags
            )
            assert process.stdin
            self.pipe, self.child = process.stdin, _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, process.pid)
            return process

        def send(self, order: bytes) -> None:
            if self.pipe.closed:
                raise BrokenPipeError
            self.pipe.write(order)

        def attach(self, token: bytes) -> Channel:
            if self.pipe.closed:
                raise BrokenPipeError
            their_calls, calls = _winapi.CreatePipe(None, _PIPE_BYTES)
            answers, their_answers = _winapi.CreatePipe(None, _PIPE_BYTES)
            channel = Channel(token, *(msvcrt.open_osfhandle(end, os.O_NOINHERIT) for end in (calls, answers)))
            try:
                me, access = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
                theirs = [
                    _winapi.DuplicateHandle(me, end, self.child, 0, False, access)
                    for end in (their_calls, their_answers)
                ]
                self.send(_ORDER.pack(_ATTACH, token, *theirs))
            finally:
                _winapi.CloseHandle(their_calls)
                _winapi.CloseHandle(their_answers)
            return channel

        def close(self, for_all: bool) -> None:
            if not self.pipe.closed:
                self.pipe.close()
                _winapi.CloseHandle(self.child)

else:
    import socket

    class _Orders:
        """Standard input is one of a pair of sockets, which carries descriptors. Forked processes share it."""

        def start(self, command: list[str], stderr: int | None) -> "subprocess.Popen[bytes]":
            self.socket, theirs = socket.socketpair()
            with theirs:
                self.socket.setblocking(True)  # whatever socket.setdefaulttimeout says
                theirs.setblocking(True)
                return subprocess.Popen(command, 0, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=stderr)

        def send(self, order: bytes) -> None:
            self.socket.sendall(order)

        def attach(self, token: bytes) -> Channel:
            if self.socket.fileno() < 0:
                raise BrokenPipeError
            ends: list[int] = []
            try:
                ends += os.pipe()
                ends += os.pipe()
                channel = Channel(token, calls=ends.pop(1), answers=ends.pop(1))
                socket.send_fds(self.socket, [_ORDER.pack(_ATTACH, token, 0, 0)], ends)
            finally:
                for end in ends:
                    os.close(end)
            return channel

        def close(self, for_all: bool) -> None:
            if for_all:
                with suppress(OSError):
                    self.socket.shutdown(socket.SHUT_RDWR)
            self.socket.close()

    def _after_fork() -> None:
        _descriptors.release()
        for channel in list(_channels):
            channel.close()
        for child in _children:
            child.idle.clear()
            child.process.returncode = 0  # It is not this process's to wait for.

    os.register_at_fork(before=_descriptors.acquire, after_in_parent=_descriptors.release, after_in_child=_after_fork)


class Child:
    """A running binary. It ends with the process that started it."""

    def __init__(self, *arguments: str, stderr: int | None = None) -> None:
        self.idle: list[Channel] = []
        self._orders, self._owner = _Orders(), os.getpid()
        with _descriptors:
            try:
                self.process = self._orders.start([PATH, "python", *arguments], stderr)
            except OSError as error:
                raise Error(f"cannot start segivf's binary: {error}") from error
            _children.add(self)

    @property
    def owned(self) -> bool:
        """Whether this process started it, and is no fork of the one that did."""
        return os.getpid() == self._owner

    def channel(self) -> Channel:
        """Returns a channel for one call, after which it may join the idle ones."""
        try:
            return self.idle.pop()
        except IndexError:
            with _descriptors:
                return self._orders.attach(os.urandom(8))

    def cancel(self, channel: Channel) -> None:
        """Cancels a channel's call, and waits until the child has left off."""
        try:
            with suppress(OSError):
                with _descriptors:
                    self._orders.send(_ORDER.pack(_CANCEL, channel.token, 0, 0))
                channel.end_calls()
                while os.read(channel.answers, 1 << 16):
                    pass
        finally:
            channel.close()

    def stop(self) -> None:
        """Ends the child, or in a forked process lets go of it."""
        with _descriptors:
            self._orders.close(for_all=self.owned)
        self.idle.clear()
        self.process.wait()
