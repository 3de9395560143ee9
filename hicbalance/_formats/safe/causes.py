"""Put low-level failures into words."""

import os


class UnsafeError(Exception):
    """The file is built in a way that rules out a safe store. The message says why."""


def cause(error: BaseException) -> str:
    """Return the reason for an error as part of a line. h5py's own can run to several."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    text = error.args[0] if isinstance(error, KeyError) and error.args else error
    return " ".join(str(text).split()).rstrip(".") or type(error).__name__
