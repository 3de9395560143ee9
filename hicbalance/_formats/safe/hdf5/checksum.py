"""The checksum that ends each of HDF5's newer blocks of metadata: Bob Jenkins's lookup3 hash."""

import struct

CHECKSUM_BYTES = 4

# The hash has a state of three 32-bit words, and takes in three words at a time.
_THREE_WORDS = struct.Struct("<3I")
_WORD_BITS = 32
_WORD_MASK = 0xFFFFFFFF
_SEED = 0xDEADBEEF
_MIX_ROTATIONS = (4, 6, 8, 16, 19, 4)
_FINAL_ROTATIONS = (14, 11, 25, 16, 4, 14, 24)

_State = tuple[int, int, int]


def with_checksum(data: bytes) -> bytes:
    """Return a block of metadata, which must not be empty, followed by its checksum."""
    padding = bytes(-len(data) % _THREE_WORDS.size)
    *earlier_words, last_words = _THREE_WORDS.iter_unpack(data + padding)
    seed = (_SEED + len(data)) & _WORD_MASK
    state = (seed, seed, seed)
    for words in earlier_words:
        state = _mix(_add(state, words))
    checksum = _finish(_add(state, last_words))
    return data + checksum.to_bytes(CHECKSUM_BYTES, "little")


def _add(state: _State, words: tuple[int, ...]) -> _State:
    a, b, c = ((value + word) & _WORD_MASK for value, word in zip(state, words, strict=True))
    return a, b, c


def _mix(state: _State) -> _State:
    """Stir the state. Each round is the same, with the three words taking turns in its roles."""
    a, b, c = state
    for bits in _MIX_ROTATIONS:
        a = (a - c) & _WORD_MASK
        a ^= _rotated(c, bits)
        c = (c + b) & _WORD_MASK
        a, b, c = b, c, a
    return a, b, c


def _finish(state: _State) -> int:
    """Stir the state a last time, and return the word that the last round has changed."""
    a, b, c = state
    for bits in _FINAL_ROTATIONS:
        c ^= b
        c = (c - _rotated(b, bits)) & _WORD_MASK
        a, b, c = b, c, a
    return b


def _rotated(word: int, bits: int) -> int:
    return ((word << bits) | (word >> (_WORD_BITS - bits))) & _WORD_MASK
