"""Balance Hi-C contact maps, matrices and tensors by Newton's method."""

from hicbalance._version import __version__

__all__ = ["__version__"]
