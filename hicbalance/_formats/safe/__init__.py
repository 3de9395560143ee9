"""Read and change users' files so that no failure leaves one damaged.

`hdf5.storing` describes how weights are stored in a cooler, and docs/safety.md states what that
guarantees.
"""

from hicbalance._formats.safe.access import Stamp, reading, require_writable, stamp
from hicbalance._formats.safe.hdf5.storing import store
from hicbalance._formats.safe.hdf5.weight_column import WeightColumn
from hicbalance._formats.safe.staging import copy_file, staged

__all__ = [
    "Stamp",
    "WeightColumn",
    "copy_file",
    "reading",
    "require_writable",
    "staged",
    "stamp",
    "store",
]
