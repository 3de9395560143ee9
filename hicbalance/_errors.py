"""What hicbalance raises. A message names the thing, the cause and the way out, in one line."""


class HicBalanceError(Exception):
    """The base of every error that hicbalance raises on purpose."""


class InputError(HicBalanceError, ValueError):
    """A file, matrix or argument cannot be used."""


class OptionError(InputError):
    """An option has an impossible value, or contradicts another."""


class StorageError(HicBalanceError, OSError):
    """A file is locked, or cannot be written."""


class ConvergenceError(HicBalanceError):
    """There are no balancing weights, or they were not found."""


class HicBalanceWarning(UserWarning):
    """The job went on, but its input or result deserves a look."""
