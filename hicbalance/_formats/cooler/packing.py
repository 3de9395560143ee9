"""Making the chunks that HDF5's shuffle and gzip filters would store.

A shuffled chunk has the first bytes of all its values, then the second bytes, and so on. Most of
those planes are zeros in a table of ids and counts, and are compressed only once.
"""

import zlib
from functools import cache
from typing import Any

import numpy as np
from isal import isal_zlib

from hicbalance._arrays import Bytes, Ids
from hicbalance._contacts.extent import Values
from hicbalance._jit import kernel

CHUNK = 1 << 16  # Values. Two chunks of ids fit the cache that HDF5 gives a reader.
LEVEL = 2  # Of ISA-L.
_ZLIB_HEADER = b"\x78\x5e"
_RAW_DEFLATE = -zlib.MAX_WBITS
_ADLER_MODULUS = 65521


def pack(values: Values, dtype: np.dtype[Any]) -> list[bytes]:
    """Return the chunks of some values, stored as a type. Zeros fill up the last."""
    if spare := -len(values) % CHUNK:
        values = np.concatenate([values, np.zeros(spare, values.dtype)])
    are_short = values.dtype == np.int32 and dtype.kind in "iu"
    planes = np.empty((4, CHUNK), np.uint8)
    chunks = []
    for part in values.reshape(-1, CHUNK):
        bits = _shuffle(part, planes.reshape(-1)) if are_short else -1
        if bits < 0:
            by_value = part.astype(dtype).view(np.uint8).reshape(CHUNK, -1)
            chunks.append(isal_zlib.compress(by_value.T.tobytes(), LEVEL))
        else:
            used = min(dtype.itemsize, (bits.bit_length() + 7) // 8)
            chunks.append(_compress(planes[:used].reshape(-1), CHUNK * (dtype.itemsize - used)))
    return chunks


def _compress(head: Bytes, zeros: int) -> bytes:
    """Return a zlib stream of some bytes and then so many zeros."""
    compressor = isal_zlib.compressobj(LEVEL, wbits=_RAW_DEFLATE)
    # This flush ends at a whole byte and leaves the stream open, so other blocks may follow.
    blocks = compressor.compress(head.data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    # A zero leaves the low half of Adler's checksum as it is, and adds that to the high half.
    high, low = divmod(isal_zlib.adler32(head.data), 1 << 16)
    checksum = (high + zeros * low) % _ADLER_MODULUS << 16 | low
    return b"".join([_ZLIB_HEADER, blocks, _last_blocks(zeros), checksum.to_bytes(4, "big")])


@cache
def _last_blocks(zeros: int) -> bytes:
    return zlib.compress(bytes(zeros), 9, _RAW_DEFLATE)


@kernel
def _shuffle(values: Ids, planes: Bytes) -> int:
    """Also return the bits that any value has, which are negative if one of them is."""
    bits = np.int32(0)
    for k in range(CHUNK):
        value = values[k]
        bits |= value
        for byte in range(4):
            planes[k + byte * CHUNK] = value >> 8 * byte
    return int(bits)
