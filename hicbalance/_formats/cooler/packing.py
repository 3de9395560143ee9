"""Making the chunks that HDF5's shuffle and gzip filters would store.

A shuffled chunk has the first bytes of all its values, then the second bytes, and so on. Most of
those planes are zeros in a table of ids and counts, and are compressed only once.
"""

import math
import zlib
from functools import cache
from typing import Any

import numpy as np
from isal import isal_zlib

from hicbalance._arrays import Bytes, Ids
from hicbalance._contacts.extent import Values
from hicbalance._jit import kernel

# A chunk has this many values. Two chunks of ids then fit the cache that HDF5 gives a reader.
CHUNK_VALUES = 1 << 16
ISAL_LEVEL = 2
_ZLIB_HEADER = b"\x78\x5e"
_RAW_DEFLATE = -zlib.MAX_WBITS
_ADLER_MODULUS = 65521


def pack(values: Values, dtype: np.dtype[Any]) -> list[bytes]:
    """Return the chunks that store some values as `dtype`. Zeros fill up the last."""
    padding = -len(values) % CHUNK_VALUES
    if padding:
        values = np.concatenate([values, np.zeros(padding, values.dtype)])
    return [_pack_chunk(part, dtype) for part in values.reshape(-1, CHUNK_VALUES)]


def _pack_chunk(values: Values, dtype: np.dtype[Any]) -> bytes:
    if values.dtype == np.int32 and dtype.kind in "iu":
        planes = np.empty(4 * CHUNK_VALUES, np.uint8)
        bits = _shuffle(values, planes)
        if bits >= 0:
            used_planes = min(dtype.itemsize, math.ceil(bits.bit_length() / 8))
            zero_planes = dtype.itemsize - used_planes
            return _compress(planes[: used_planes * CHUNK_VALUES], zero_planes * CHUNK_VALUES)
    by_value = values.astype(dtype).view(np.uint8).reshape(CHUNK_VALUES, -1)
    return isal_zlib.compress(by_value.T.tobytes(), ISAL_LEVEL)


def _compress(head: Bytes, zeros: int) -> bytes:
    """Return a zlib stream of some bytes and then so many zeros."""
    compressor = isal_zlib.compressobj(ISAL_LEVEL, wbits=_RAW_DEFLATE)
    # This flush ends at a whole byte and leaves the stream open, so other blocks may follow.
    blocks = compressor.compress(head.data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    # A zero leaves the low half of Adler's checksum as it is, and adds that to the high half.
    high, low = divmod(isal_zlib.adler32(head.data), 1 << 16)
    high = (high + zeros * low) % _ADLER_MODULUS
    checksum = (high << 16) | low
    return b"".join([_ZLIB_HEADER, blocks, _last_blocks(zeros), checksum.to_bytes(4, "big")])


@cache
def _last_blocks(zeros: int) -> bytes:
    return zlib.compress(bytes(zeros), 9, _RAW_DEFLATE)


@kernel
def _shuffle(values: Ids, planes: Bytes) -> int:
    """Write a chunk's four planes. Return the bitwise or of its values, negative if one is."""
    bits = np.int32(0)
    for k in range(CHUNK_VALUES):
        value = values[k]
        bits |= value
        for byte in range(4):
            planes[k + byte * CHUNK_VALUES] = value >> (8 * byte)
    return int(bits)
