"""Turning values into the chunks that HDF5's shuffle and gzip filters would store.

A shuffled column of integers is a few planes of bytes, and most are one long run. libdeflate
hashes every byte of a run, which for a pixel table is most of its time, and its output cannot be
continued by other blocks. So it gets all other data, and small integers are written here as
DEFLATE (RFC 1951) that steps over runs and gives each busy plane a code of its own.
"""

from itertools import pairwise
from typing import Any

import deflate
import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Ids, Indices
from hicbalance._jit import inline, kernel, word_at
from hicbalance._jit.libdeflate import adler32

CHUNK = 1 << 14  # Values. It also keeps a block under 2¹⁵ symbols, and so its codes to 15 bits.
U = np.uint64  # Numba checks a signed index for being negative.
Chunk = bytes | memoryview
Tokens = NDArray[np.uint32]

# DEFLATE's two alphabets in one table: 256 literals, the end of a block, lengths, and distances.
_END, _DISTANCES, _SYMBOLS = 256, 286, 316
# A symbol stands for its base, plus a number in so many extra bits.
_EXTRA = np.r_[[0] * 261, np.arange(24) // 4, 0, 0, 0, np.arange(28) // 2]
_BASE = np.r_[[0] * 257, 3, 3 + np.cumsum(1 << _EXTRA[257:284]), 258]
_BASE = np.r_[_BASE, 1, 1 + np.cumsum(1 << _EXTRA[286:315])]
# The symbol of each length, and of each distance counting from 1, so that 0 can mark a literal.
_LENGTH = (256 + np.searchsorted(_BASE[257:286], np.arange(259), "right")).astype(np.uint16)
_DISTANCE = np.searchsorted(_BASE[286:], np.arange(CHUNK), "right").astype(np.uint8)
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)])
_DYNAMIC = 2 << 1 | 29 << 3 | 29 << 8 | 15 << 13  # A block that lists the codes of all symbols.
_ZLIB_HEADER = 0x78, 0x01
_ZERO: Any = np.int64(0)  # A plain 0 would have the kernels compiled for that value as well.
_FEWEST_TOKENS = 1024  # That are worth a block.


def pack(values: NDArray[Any], dtype: np.dtype[Any]) -> list[Chunk]:
    """Return the chunks that hold the values as `dtype`. Zeros fill up the last."""
    if spare := -len(values) % CHUNK:
        values = np.concatenate([values, np.zeros(spare, values.dtype)])
    if dtype.kind not in "iu" or values.min(initial=0) < 0 or values.max(initial=0) >= 2**31:
        parts = values.astype(dtype).view(np.uint8).reshape(-1, CHUNK, dtype.itemsize)
        return [bytes(deflate.zlib_compress(part.T.tobytes(), 4)) for part in parts]
    rows = np.ascontiguousarray(values, np.int32).reshape(-1, CHUNK)
    # The system lends pages only once they are written, so room for the worst case is free.
    out, ends = (
        np.empty(3 * max(4, dtype.itemsize) * len(values), np.uint8),
        np.empty(len(rows), int),
    )
    _pack(rows, dtype.itemsize, out, ends)
    return [out[lo:hi].data for lo, hi in pairwise([0, *ends.tolist()])]


@kernel
def _pack(rows: Ids, width: int, out: Bytes, ends: Indices) -> None:
    room, end = np.zeros(max(4, width) * CHUNK, np.uint8), 0
    for k in range(len(rows)):
        _shuffle(rows[k], room)
        out[end], out[end + 1] = _ZLIB_HEADER
        end += 2 + _deflate(room[: width * CHUNK], out[end + 2 :])
        checksum = adler32(1, room.ctypes.data, width * CHUNK)
        for byte in range(4):
            out[end + byte] = checksum >> 24 - 8 * byte
        ends[k] = end = end + 4


@kernel
def _shuffle(values: Ids, planes: Bytes) -> None:
    for k in range(CHUNK):
        value = values[k]
        for byte in range(4):
            planes[k + byte * CHUNK] = value >> 8 * byte


@kernel
def _deflate(planes: Bytes, out: Bytes) -> int:
    tokens, count = np.empty(CHUNK + _FEWEST_TOKENS + 1, np.uint32), _ZERO
    seen, bit = np.zeros(1 << 12, np.uint16), _ZERO
    out[0] = 0
    for end in range(CHUNK, len(planes) + 1, CHUNK):
        count += _tokenise(planes[end - CHUNK : end], seen, tokens[count:])
        if count >= _FEWEST_TOKENS or end == len(planes):
            tokens[count] = _END
            bit, count = _write_block(tokens[: count + 1], end == len(planes), out, bit), 0
    return int((bit + 7) // 8)


@kernel
def _tokenise(plane: Bytes, seen: NDArray[np.uint16], tokens: Tokens) -> int:
    """Split a plane into literals and repeats. `seen` has the last place of each hashed word.

    A token has a symbol (9 bits), its extra bits (5), and the same for a distance (5 and 13).
    """
    tokens[0], count, at, one = plane[0], U(1), U(1), U(1)
    varies = np.uint8(0)
    for k in range(CHUNK):
        varies = np.uint8(varies | plane[k] ^ plane[0])
    while at < CHUNK - 8:
        word, source = word_at(plane, at - one), at - one
        if (word ^ word >> U(8)) << U(40):  # Not a run. Dense rows repeat their neighbours' ids.
            word = word_at(plane, at)
            slot = (word << U(16)) * U(0x9E3779B185EBCA87) >> U(52)
            source, seen[slot] = U(seen[slot]), at
            if (word_at(plane, source) ^ word) << U(16) or source >= at:
                tokens[count], count, at = word & U(255), count + one, at + one
                continue
        most = min(U(258), U(CHUNK) - at)
        length = U(0) if varies else most
        while length + U(8) <= most and word_at(plane, at + length) == word_at(
            plane, source + length
        ):
            length += U(8)
        while length < most and plane[at + length] == plane[source + length]:
            length += one
        symbol, far = _LENGTH[length], np.int64(_DISTANCE[at - source])
        over = np.int64(length) - _BASE[symbol], np.int64(at - source) - _BASE[285 + far]
        tokens[count] = symbol | over[0] << 9 | far << 14 | over[1] << 19
        count, at = count + one, at + length
    for rest in range(at, CHUNK):
        tokens[count], count = plane[rest], count + one
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _choose_codes(counts: Indices, lengths: Indices, codes: Indices) -> None:
    """Make a complete prefix code, in DEFLATE's canonical order and with its bits reversed.

    Shannon's lengths are rounded up. The slack goes first to the symbols that lost most by that.
    """
    counts[0], counts[1] = max(counts[0], 1), max(counts[1], 1)  # A code needs two symbols.
    total, slack = counts.sum(), 1 << 15
    for k in range(len(counts)):
        while counts[k] and counts[k] << lengths[k] < total:
            lengths[k] += 1
        slack -= 1 << 15 >> lengths[k] if counts[k] else 0
    eighths = 15
    while slack:
        for k in range(len(counts)):
            cost = 1 << 15 >> lengths[k]
            if lengths[k] > 1 and cost <= slack and 8 * counts[k] << lengths[k] >= eighths * total:
                lengths[k], slack = lengths[k] - 1, slack - cost
        eighths -= 1
    following = np.zeros(17, np.int64)  # The next code of each length, as a share of 2¹⁶.
    for length in lengths:
        following[length + 1] += 1 << 16 >> length if length else 0
    for length in range(16):
        following[length + 1] += following[length]
    for k, length in enumerate(lengths):
        if length:
            code, following[length] = following[length], following[length] + (1 << 16 >> length)
            codes[k] = _REVERSED[code >> 8] | _REVERSED[code & 255] << 8


@inline
def _put(out: Bytes, bit: int, pending: int, value: int, length: int) -> tuple[int, int]:
    """Append up to 48 bits. `pending` has those of the last, unfinished byte."""
    pending |= value << (bit & 7)
    for k in range(8):
        out[U(bit >> 3) + U(k)] = pending >> 8 * k
    return bit + length, pending >> ((bit & 7) + length & 56)


@kernel
def _write_block(tokens: Tokens, last: bool, out: Bytes, bit: int) -> int:
    counts, lengths, codes = np.zeros((3, _SYMBOLS), np.int64)
    for token in tokens:
        counts[U(token & 511)] += 1
        if token >> 14:
            counts[U(285 + (token >> 14 & 31))] += 1
    for part in (slice(0, _DISTANCES), slice(_DISTANCES, _SYMBOLS)):
        _choose_codes(counts[part], lengths[part], codes[part])
    # The header lists every length, by a fixed code: 1 bit for none, and 5 bits for 1 to 16.
    bit, pending = _put(out, bit, _ZERO + out[bit >> 3], last | _DYNAMIC, 17)
    for k in range(19):
        bit, pending = _put(out, bit, pending, 0 if k in (1, 2) else 1 if k == 3 else 5, 3)
    for length in lengths:
        code = _REVERSED[15 + length << 3] if length else 0
        bit, pending = _put(out, bit, pending, code, 5 if length else 1)
    for token in tokens:
        symbol = U(token & 511)
        value, size = codes[symbol], lengths[symbol]
        if token >> 14:
            far = U(285 + (token >> 14 & 31))
            value |= (token >> 9 & 31) << size
            size += _EXTRA[symbol]
            value |= (codes[far] | token >> 19 << lengths[far]) << size
            size += lengths[far] + _EXTRA[far]
        bit, pending = _put(out, bit, pending, value, size)
    return bit
