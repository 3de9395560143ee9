"""Reading a plain or compressed file as large pieces of text. The file is never rewound."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from isal import isal_zlib

from hicbalance._errors import InputError
from hicbalance._formats.safe.foreign import GZIP_SIGNATURE, PACKING_ERRORS, Packing, packing_of
from hicbalance._jit.libdeflate import inflate

# A thread parses so much text at a time.
PIECE_BYTES = 1 << 23
# The first piece is small, since it is often read only to learn the layout.
FIRST_PIECE_BYTES = 1 << 16
READ_BYTES = 1 << 21
# The parser loads 64 bytes at once, so it may look that far past the end of a piece.
PIECE_PADDING = bytes(64)

# BGZF is gzip whose members, called blocks, state their own size in an extra field of the header.
_BGZF_FIELD = b"\x06\x00BC\x02\x00"
_BGZF_FIELD_OFFSET = 10
_BLOCK_SIZE_OFFSET = 16
_MIN_BLOCK_BYTES = 28
_MAX_BLOCK_BYTES = 1 << 16  # This limit holds both in the file and as text.
_GZIP_WBITS = 31  # This tells zlib to expect a gzip header.


class TextPiece(NamedTuple):
    """Some consecutive text. BGZF blocks stay compressed, so that any thread can inflate them."""

    parts: list[bytes | memoryview]
    block_lengths: list[int]  # The length of each block as text. It is empty if the parts are text.
    file_bytes: int  # How much of the file it took, for the progress bar.

    def padded_text(self) -> bytes:
        """Return the text, followed by `PIECE_PADDING`."""
        joined = b"".join([*self.parts, PIECE_PADDING])
        if not self.block_lengths:
            return joined
        text = bytearray(sum(self.block_lengths) + len(PIECE_PADDING))
        sizes = np.array([len(block) for block in self.parts])
        starts = sizes.cumsum() - sizes
        blocks = np.column_stack([starts, sizes, self.block_lengths])
        source = np.frombuffer(joined, np.uint8)
        target = np.frombuffer(text, np.uint8)
        inflated = inflate(source, blocks, target, True)
        if inflated < len(blocks):
            raise _damage("gzip")
        return cast(bytes, text)

    def text(self) -> bytes:
        return bytes(self.padded_text()[: -len(PIECE_PADDING)])


class _Part(NamedTuple):
    """The result of one read: some text, or one BGZF block."""

    data: bytes | memoryview
    is_block: bool
    text_bytes: int
    file_bytes: int


def read_pieces(file: BinaryIO) -> Iterator[TextPiece]:
    waiting: list[_Part] = []
    waiting_bytes = 0
    enough_bytes = min(FIRST_PIECE_BYTES, PIECE_BYTES)
    for part in _read_parts(file):
        # A piece holds either blocks or text, but a file may hold both.
        if waiting and part.is_block != waiting[0].is_block:
            yield _piece_of(waiting)
            waiting = []
            waiting_bytes = 0
        waiting.append(part)
        waiting_bytes += part.text_bytes
        if waiting_bytes >= enough_bytes:
            yield _piece_of(waiting)
            waiting = []
            waiting_bytes = 0
            enough_bytes = PIECE_BYTES
    if waiting:
        yield _piece_of(waiting)


def skip_bytes(pieces: Iterable[TextPiece], count: int) -> Iterator[TextPiece]:
    """Leave out the first `count` bytes of the text."""
    for piece in pieces:
        if count:
            text = piece.text()
            piece = TextPiece([text[count:]], [], piece.file_bytes)
            count = max(0, count - len(text))
        yield piece


def _piece_of(parts: list[_Part]) -> TextPiece:
    return TextPiece(
        parts=[part.data for part in parts],
        block_lengths=[part.text_bytes for part in parts if part.is_block],
        file_bytes=sum(part.file_bytes for part in parts),
    )


def _text_part(text: bytes, file_bytes: int) -> _Part:
    return _Part(text, is_block=False, text_bytes=len(text), file_bytes=file_bytes)


def _read_parts(file: BinaryIO) -> Iterator[_Part]:
    data = file.read(READ_BYTES)
    packing = packing_of(data)
    if data.startswith(GZIP_SIGNATURE):
        yield from _gzip_parts(data, file)
    elif packing:
        yield from _unpacked_parts(data, file, packing)
    else:
        while data:
            yield _text_part(data, len(data))
            data = file.read(READ_BYTES)


def _unpacked_parts(data: bytes, file: BinaryIO, packing: Packing) -> Iterator[_Part]:
    """Unpack one stream after another. `data` has been read from the file already.

    The libraries' own file objects are not used, since they stop silently at a damaged stream.
    """
    while data:
        unpacker = packing.unpacker()
        while not unpacker.eof:
            if unpacker.needs_input and not data:
                data = file.read(READ_BYTES)
                if not data:
                    raise _damage(packing.name)
            try:
                text = unpacker.decompress(data, READ_BYTES)
            except PACKING_ERRORS:
                raise _damage(packing.name) from None
            rest = unpacker.unused_data or b""
            yield _text_part(text, len(data) - len(rest))
            data = rest
        data = _after_zeros(data, file)


def _after_zeros(data: bytes, file: BinaryIO) -> bytes:
    """Skip the zeros that may pad a stream. Return what follows, which is empty at the end."""
    data = data.lstrip(b"\0")
    while not data:
        more = file.read(READ_BYTES)
        if not more:
            break
        data = more.lstrip(b"\0")
    return data


def _gzip_parts(data: bytes, file: BinaryIO) -> Iterator[_Part]:
    """Yield BGZF blocks as they are, and the text of any other gzip member."""
    at = 0
    awaits_end_block = False
    while True:
        if len(data) - at < _MAX_BLOCK_BYTES:
            more = file.read(READ_BYTES)
            if more:
                data = data[at:] + more
                at = 0
        if at == len(data):
            break
        if data[at] == 0:
            # Tapes and some archivers pad a member with zeros, and gzip allows that.
            data = data[at:].lstrip(b"\0")
            at = 0
        elif data.startswith(_BGZF_FIELD, at + _BGZF_FIELD_OFFSET):
            block = _block_at(data, at)
            if block.text_bytes:
                yield block
            at += block.file_bytes
            awaits_end_block = block.text_bytes > 0
        else:
            inflater = isal_zlib.decompressobj(_GZIP_WBITS)
            data = data[at:]
            while not inflater.eof:
                if not data:
                    data = file.read(READ_BYTES)
                text, rest = _inflate_some(inflater, data)
                yield _text_part(text, len(data) - len(rest))
                data = rest
            at = 0
            awaits_end_block = False
    # BGZF ends with an empty block. Only its absence shows a file that was cut between blocks.
    if awaits_end_block:
        raise _damage("gzip")


def _block_at(data: bytes, at: int) -> _Part:
    size_at = at + _BLOCK_SIZE_OFFSET
    file_bytes = int.from_bytes(data[size_at : size_at + 2], "little") + 1
    end = at + file_bytes
    text_bytes = int.from_bytes(data[end - 4 : end], "little")
    if end > len(data) or file_bytes < _MIN_BLOCK_BYTES or text_bytes > _MAX_BLOCK_BYTES:
        raise _damage("gzip")
    block = memoryview(data)[at:end]
    return _Part(block, is_block=True, text_bytes=text_bytes, file_bytes=file_bytes)


def _inflate_some(inflater: Any, data: bytes) -> tuple[bytes, bytes]:
    """Return some text, and the data that is left."""
    try:
        text = inflater.decompress(data, READ_BYTES)
    except isal_zlib.error:  # type: ignore[misc]
        raise _damage("gzip") from None
    if inflater.eof:
        return text, inflater.unused_data
    if not text and not data:
        raise _damage("gzip")
    return text, inflater.unconsumed_tail


def _damage(packing: str) -> InputError:
    return InputError(f"is packed by {packing}, and is damaged or cut short. Copy it again.")
