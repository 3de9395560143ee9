"""A stream of text in large pieces, whether it is plain or compressed. It is never rewound."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from isal import isal_zlib

from hicbalance._errors import InputError
from hicbalance._formats.safe.foreign import GZIP, PACKING_ERRORS, Packing, packing_of
from hicbalance._jit.libdeflate import inflate

PIECE = 1 << 23  # Bytes of text.
FIRST_PIECE = 1 << 16  # It is small, since it is often read only to learn the layout.
READ = 1 << 21
PIECE_PADDING = bytes(64)  # Follows each piece, since the parser reads so many bytes at once.
_BGZF = b"\x06\x00BC\x02\x00"
_LONGEST_BLOCK = 1 << 16  # Bytes of a BGZF block, both in the file and as text.


class Piece(NamedTuple):
    """Parts of the text, or else BGZF blocks, which any thread can inflate."""

    parts: list[bytes | memoryview]
    lengths: list[int]  # Of the blocks as text. Empty if the parts are text.
    consumed: int  # Bytes of the file.

    def text(self) -> bytes:
        """Return the text, and `PIECE_PADDING`."""
        joined = b"".join([*self.parts, PIECE_PADDING])
        if not self.lengths:
            return joined
        text, sizes = (
            bytearray(sum(self.lengths) + len(PIECE_PADDING)),
            np.array([*map(len, self.parts)]),
        )
        streams = np.column_stack([sizes.cumsum() - sizes, sizes, self.lengths])
        data, out = (np.frombuffer(each, np.uint8) for each in (joined, text))
        if inflate(data, streams, out, True) < len(sizes):
            raise _damage("gzip")
        return cast(bytes, text)

    def bare_text(self) -> bytes:
        return bytes(self.text()[: -len(PIECE_PADDING)])


class _Part(NamedTuple):
    data: bytes | memoryview
    is_block: bool
    length: int  # As text.
    consumed: int


def read_pieces(file: BinaryIO) -> Iterator[Piece]:
    waiting: list[_Part] = []
    size = 0
    enough = min(FIRST_PIECE, PIECE)
    for part in _parts(file):
        if waiting and part.is_block != waiting[0].is_block:
            yield _piece(waiting)
            waiting = []
            size = 0
        waiting.append(part)
        size += part.length
        if size >= enough:
            yield _piece(waiting)
            waiting = []
            size = 0
            enough = PIECE
    if waiting:
        yield _piece(waiting)


def skipping(pieces: Iterable[Piece], size: int) -> Iterator[Piece]:
    """Leave out so many bytes at the start of the text."""
    for piece in pieces:
        if size:
            text = piece.bare_text()
            piece = Piece([text[size:]], [], piece.consumed)
            size = max(0, size - len(text))
        yield piece


def _piece(parts: list[_Part]) -> Piece:
    lengths = [part.length for part in parts if part.is_block]
    return Piece([part.data for part in parts], lengths, sum(part.consumed for part in parts))


def _parts(file: BinaryIO) -> Iterator[_Part]:
    data = file.read(READ)
    packing = packing_of(data)
    if data.startswith(GZIP):
        yield from _gzip_parts(data, file)
    elif packing:
        yield from _unpacked_parts(data, file, packing)
    else:
        while data:
            yield _Part(data, False, len(data), len(data))
            data = file.read(READ)


def _unpacked_parts(data: bytes, file: BinaryIO, packing: Packing) -> Iterator[_Part]:
    """Read stream after stream. The libraries' own files end in silence at one that is damaged."""
    while True:
        unpacker = packing.unpacker()
        while not unpacker.eof:
            if unpacker.needs_input and not data:
                data = file.read(READ)
                if not data:
                    raise _damage(packing.name)
            try:
                text = unpacker.decompress(data, READ)
            except PACKING_ERRORS:
                raise _damage(packing.name) from None
            rest = unpacker.unused_data or b""
            yield _Part(text, False, len(text), len(data) - len(rest))
            data = rest
        data = data.lstrip(b"\0")
        while not data:
            data = file.read(READ)
            if not data:
                return
            data = data.lstrip(b"\0")


def _gzip_parts(data: bytes, file: BinaryIO) -> Iterator[_Part]:
    """Yield BGZF blocks as they are, and the text of any other member."""
    at, open_ended = 0, False
    while True:
        if len(data) - at < _LONGEST_BLOCK:
            more = file.read(READ)
            if more:
                data = data[at:] + more
                at = 0
        if at == len(data):
            break
        if data[at] == 0:  # Tapes and some archivers pad a member with zeros, and gzip allows it.
            data = data[at:].lstrip(b"\0")
            at = 0
        elif data.startswith(_BGZF, at + 10):
            block = _block_at(data, at)
            if block.length:
                yield block
            at += block.consumed
            open_ended = block.length > 0
        else:
            inflater = isal_zlib.decompressobj(31)
            data = data[at:]
            while not inflater.eof:
                data = data or file.read(READ)
                text, rest = _inflate_some(inflater, data)
                yield _Part(text, False, len(text), len(data) - len(rest))
                data = rest
            at, open_ended = 0, False
    if open_ended:  # BGZF ends with an empty block, since a cut between blocks would not show.
        raise _damage("gzip")


def _block_at(data: bytes, at: int) -> _Part:
    end = at + 1 + int.from_bytes(data[at + 16 : at + 18], "little")
    length = int.from_bytes(data[end - 4 : end], "little")
    if end > len(data) or end < at + 28 or length > _LONGEST_BLOCK:
        raise _damage("gzip")
    return _Part(memoryview(data)[at:end], True, length, end - at)


def _inflate_some(inflater: Any, data: bytes) -> tuple[bytes, bytes]:
    """Return some text, and the data that is left."""
    try:
        text = inflater.decompress(data, READ)
    except isal_zlib.error:  # type: ignore[misc]
        raise _damage("gzip") from None
    if not (text or data or inflater.eof):
        raise _damage("gzip")
    return text, inflater.unused_data if inflater.eof else inflater.unconsumed_tail


def _damage(packing: str) -> InputError:
    return InputError(f"is packed by {packing}, and is damaged or cut short. Copy it again.")
