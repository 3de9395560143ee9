"""A stream of text in large pieces, whether it is plain, gzip or BGZF. It is never rewound."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import numpy as np
from isal import isal_zlib

from hicbalance._errors import InputError
from hicbalance._jit.libdeflate import inflate

PIECE = 1 << 23  # Bytes of text.
READ = 1 << 21
SLACK = bytes(64)  # Follows each piece, so that the parser may read whole words.
_GZIP, _BGZF = b"\x1f\x8b", b"\x06\x00BC\x02\x00"


class Piece(NamedTuple):
    """Parts of the text, or else BGZF blocks, which any thread can inflate."""

    parts: list[bytes | memoryview]
    lengths: list[int]  # Of the blocks as text. Empty if the parts are text.
    consumed: int  # Bytes of the file.

    def text(self) -> bytes:
        """Return the text, and `SLACK`."""
        joined = b"".join([*self.parts, SLACK])
        if not self.lengths:
            return joined
        text, sizes = bytearray(sum(self.lengths) + len(SLACK)), np.array([*map(len, self.parts)])
        streams = np.column_stack([sizes.cumsum() - sizes, sizes, self.lengths])
        data, out = (np.frombuffer(each, np.uint8) for each in (joined, text))
        if inflate(data, streams, out, True) < len(sizes):
            raise _damage()
        return cast(bytes, text)


def read_pieces(file: BinaryIO) -> Iterator[Piece]:
    parts, lengths, size, consumed = list[bytes | memoryview](), list[int](), 0, 0
    for part, is_block, length, used in _parts(file):
        if parts and (size >= PIECE or is_block != bool(lengths)):
            yield Piece(parts, lengths, consumed)
            parts, lengths, size, consumed = [], [], 0, 0
        parts.append(part)
        lengths += [length] if is_block else []
        size, consumed = size + length, consumed + used
    if parts:
        yield Piece(parts, lengths, consumed)


def _parts(file: BinaryIO) -> Iterator[tuple[bytes | memoryview, bool, int, int]]:
    """Yield bytes, whether they are a BGZF block, and their lengths as text and in the file."""
    data = file.read(READ)
    if not data.startswith(_GZIP):
        while data:
            yield data, False, len(data), len(data)
            data = file.read(READ)
        return
    at, view, open_ended = 0, memoryview(data), False
    while True:
        if len(data) - at < 1 << 16 and (more := file.read(READ)):
            at, view = 0, memoryview(data := data[at:] + more)
        if at == len(data):
            break
        if data.startswith(_BGZF, at + 10):
            end = at + 1 + int.from_bytes(view[at + 16 : at + 18], "little")
            length = int.from_bytes(view[end - 4 : end], "little")
            if end > len(data) or end < at + 28 or length > 1 << 16:
                raise _damage()
            if length:
                yield view[at:end], True, length, end - at
            at, open_ended = end, length > 0
            continue
        inflater, data, open_ended = isal_zlib.decompressobj(31), data[at:], False
        while not inflater.eof:
            data = data or file.read(READ)
            try:
                text = inflater.decompress(data, READ)
            except isal_zlib.error:  # type: ignore[misc]
                raise _damage() from None
            if not (text or data or inflater.eof):
                raise _damage()
            rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            yield text, False, len(text), len(data) - len(rest)
            data = rest
        at, view = 0, memoryview(data)
    if open_ended:  # BGZF ends with an empty block, since a cut between blocks would not show.
        raise _damage()


def _damage() -> InputError:
    return InputError("the gzip data is damaged or cut short. Copy it again.")
