"""The exceptions."""


class Error(Exception):
    """The base of all of segivf's exceptions."""

    __module__ = "segivf"


class InvalidError(Error, ValueError):
    """An argument, a row or a file was refused."""

    __module__ = "segivf"


class NotFoundError(Error, FileNotFoundError):
    """There is no such index or file."""

    __module__ = "segivf"


class LockedError(Error):
    """Another writer has the index."""

    __module__ = "segivf"


class ReadOnlyError(Error):
    """The index was opened with read_only."""

    __module__ = "segivf"


class CorruptError(Error):
    """One of the index's files is damaged or missing."""

    __module__ = "segivf"


class ClosedError(Error):
    """The index has been closed, or its process has ended."""

    __module__ = "segivf"


BY_NAME = {kind.__name__: kind for kind in (Error, *Error.__subclasses__())}
