"""The checksum of HDF5's metadata: Bob Jenkins' lookup3 hash."""

import struct

_MASK = 0xFFFFFFFF


def with_checksum(data: bytes) -> bytes:
    """Return a block of metadata, which is never empty, followed by its checksum."""
    state = [(0xDEADBEEF + len(data)) & _MASK] * 3
    *body, last = struct.iter_unpack("<3I", data + bytes(-len(data) % 12))
    for words in body:
        a, b, c = ((value + word) & _MASK for value, word in zip(state, words, strict=True))
        for bits in (4, 6, 8, 16, 19, 4):
            a, b, c = b, (c + b) & _MASK, ((a - c) & _MASK) ^ _rotated(c, bits)
        state = [a, b, c]
    a, b, c = ((value + word) & _MASK for value, word in zip(state, last, strict=True))
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - _rotated(b, bits)) & _MASK, a
    return data + struct.pack("<I", b)


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _MASK
