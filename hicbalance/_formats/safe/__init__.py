"""Read and change users' files so that no failure leaves one damaged.

`storing` describes how a store works; docs/safety.md states what it guarantees.
"""

from hicbalance._formats.safe.access import Stamp, reading, require_writable, stamp
from hicbalance._formats.safe.columns import Column
from hicbalance._formats.safe.staging import copy_file, staged
from hicbalance._formats.safe.storing import store

__all__ = [
    "Column",
    "Stamp",
    "copy_file",
    "reading",
    "require_writable",
    "staged",
    "stamp",
    "store",
]
