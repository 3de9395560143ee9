"""Add vectors to a .hic file so that every reader can use it after every single write.

1. If the file ends before the footer's last two parts, append them, empty.
2. Append a new footer and the new vectors. The old vectors stay where they are.
3. Point the header to the new footer, with one small write.

Each stage is synced. So there is no journal and no recovery; the old footer stays as dead bytes.
If the last write would cross a sector's boundary, the stages go to a copy of the file.
"""

import os
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._contacts.layout import Mode
from hicbalance._errors import StorageError, cause, flag
from hicbalance._formats.address import naming
from hicbalance._formats.base import CHANGED, Checksums, Origin
from hicbalance._formats.juicer.blocks import BlockTable
from hicbalance._formats.juicer.cursor import read_at
from hicbalance._formats.juicer.expected import Expected
from hicbalance._formats.juicer.footer import Footer, Norm, Span, read_footer
from hicbalance._formats.juicer.header import Header, parse_header
from hicbalance._formats.juicer.matrix import HicMatrix, Vectors
from hicbalance._formats.safe.access import (
    can_tear,
    exclusive,
    make_room,
    require_unchanged,
    stamp,
    write_synced,
)
from hicbalance._formats.safe.staging import change_through_copy
from hicbalance._signals import deferred_signals

WRITTEN_VERSIONS = (8, 9)
POINTERS = 8  # Where the header's pointers begin.
COPIED = 1 << 22  # Bytes at a time.

Piece = bytes | Span  # New bytes, or old ones to copy.


class Revision(NamedTuple):
    """New vectors, and the expected values that go with them and with those that stay."""

    norm: Norm
    vectors: Vectors
    expected: Expected
    # What they were made from.
    basis: Hashable
    mode: Mode
    origin: Origin | None  # None if only the expected values are new.


def require_updatable(header: Header, footer: Footer) -> None:
    if header.version not in WRITTEN_VERSIONS:
        raise StorageError(
            f"is a version {header.version} file, and vectors are stored only in versions 8 and "
            f"9. Convert it with {flag('output', 'OUT.mcool')}."
        )
    if header.index and not sum(footer.raw) <= header.index <= footer.index_at:
        raise StorageError(
            "its header and its footer lead to different lists of vectors, and storing could "
            f"lose one. Rebuild the file, or convert it with {flag('output', 'OUT.mcool')}."
        )


def padding(header: Header) -> bytes:
    """Return the zeros that must end a file, since two readers read past what they need."""
    if min(*header.resolutions, *header.fragments, 500) < 500:
        # At such a level Java takes 500,000 expected values at once, however few there are.
        return bytes(500_000 * struct.calcsize(header.real))
    return bytes(128)  # juicebox.js never returns from an index that ends the file.


def update(path: Path, revisions: Sequence[Revision]) -> bool:
    """Store all the revisions or none. Return False if the vectors that they saw have changed."""
    with exclusive(path) as descriptor, naming(path):
        now, header = stamp(path), parse_header(descriptor)
        require_updatable(header, footer := read_footer(descriptor, header))
        for revision in revisions:
            matrix = HicMatrix(descriptor, header, revision.norm.resolution)
            matrix.footer = footer
            if revision.origin and revision.origin.stamp != now:
                _verify(matrix.pixels(revision.mode == "cis"), revision.origin.checksums)
            if matrix.basis(revision.norm.name) != revision.basis:
                return False
        pieces, pointers = _plan(header, footer, revisions, start := now.size + footer.lacking)
        require_unchanged(path, now)
        if can_tear(POINTERS, pointers):  # A long name of the genome lies between them.
            writes = chain(_writes(descriptor, start, pieces), [(POINTERS, pointers)])
            change_through_copy(path, writes, start + _size(pieces))
            return True
        with deferred_signals():
            _carry_out(descriptor, now.size, footer.lacking, pieces, pointers)
    return True


def _verify(table: BlockTable, checksums: Checksums) -> None:
    if table.size != max((hi for (_, hi), _ in checksums), default=0) or any(
        table.checksum(*span) != checksum for span, checksum in checksums
    ):
        raise StorageError(CHANGED)


def _plan(
    header: Header, footer: Footer, revisions: Sequence[Revision], start: int
) -> tuple[list[Piece], bytes]:
    """Return what to append at `start`, and the pointers to it."""
    revised = {revision.norm for revision in revisions}
    expected: list[Piece] = [span for norm, span in footer.expected if norm not in revised]
    expected += [pack_expected(header, revision.norm, revision.expected) for revision in revisions]
    pieces = [footer.raw, struct.pack("<i", len(expected)), *expected]
    vectors = {
        (revision.norm, k + header.first): pack_array(header, vector)
        for revision in revisions
        for k, vector in revision.vectors.items()
    }
    index_at = start + _size(pieces)
    spans = footer.vectors | dict.fromkeys(vectors, Span(0, 0))
    position = index_at + len(_pack_index(header, spans))
    for key, vector in vectors.items():
        spans[key] = Span(position, len(vector))
        position += len(vector)
    index = _pack_index(header, spans)
    pointers = pack_pointers(header, start, Span(index_at, len(index)))
    return [*pieces, index, *vectors.values(), padding(header)], pointers


def _carry_out(
    descriptor: int, size: int, lacking: int, pieces: Sequence[Piece], pointers: bytes
) -> None:
    old, diverted = read_at(descriptor, POINTERS, len(pointers)), False
    try:
        if lacking:  # Or readers would take the start of a half-written footer for these parts.
            os.ftruncate(descriptor, size + lacking)  # Unlike a write, this cannot be torn.
            os.fsync(descriptor)
        write_synced(descriptor, _writes(descriptor, size + lacking, pieces))
        diverted = True
        write_synced(descriptor, [(POINTERS, pointers)])
    except BaseException as error:
        state = "is sound, and has its old vectors or all the new ones"
        with suppress(OSError):
            if diverted:
                write_synced(descriptor, [(POINTERS, old)])
            os.ftruncate(descriptor, size)
            state = "is as it was"
        if not isinstance(error, OSError):
            raise
        raise StorageError(
            f"storing failed ({cause(error)}); the file {state}. {make_room(_size(pieces))}"
        ) from error


def _writes(descriptor: int, position: int, pieces: Iterable[Piece]) -> Iterator[tuple[int, bytes]]:
    for piece in pieces:
        if isinstance(piece, Span):
            for at in range(0, piece.size, COPIED):
                size = min(COPIED, piece.size - at)
                yield position + at, read_at(descriptor, piece.position + at, size)
        else:
            yield position, piece
        position += _size([piece])


def _size(pieces: Iterable[Piece]) -> int:
    return sum(piece.size if isinstance(piece, Span) else len(piece) for piece in pieces)


def pack_array(header: Header, values: Vector) -> bytes:
    return struct.pack(f"<{header.long}", len(values)) + header.rounded(values).tobytes()


def pack_expected(header: Header, norm: Norm, expected: Expected) -> bytes:
    factors = np.empty(len(expected.factors), f"<i,<{header.real}")
    factors["f0"] = [k + header.first for k in expected.factors]
    factors["f1"] = header.rounded(np.array([*expected.factors.values()]))
    key = _text(norm.name) + norm.unit + struct.pack("<xi", norm.resolution)
    count = struct.pack("<i", len(factors))
    return key + pack_array(header, expected.values) + count + factors.tobytes()


def _pack_index(header: Header, spans: dict[tuple[Norm, int], Span]) -> bytes:
    entries = [pack_index_entry(header, norm, k, span) for (norm, k), span in spans.items()]
    return struct.pack("<i", len(entries)) + b"".join(entries)


def pack_index_entry(header: Header, norm: Norm, chromosome: int, span: Span) -> bytes:
    key = _text(norm.name) + struct.pack("<i", chromosome) + norm.unit
    return key + struct.pack(f"<xiq{header.long}", norm.resolution, *span)


def pack_pointers(header: Header, footer: int, index: Span) -> bytes:
    """Return the header's bytes from `POINTERS` on. Only version 9 points to the index."""
    pointers = struct.pack("<q", footer)
    if header.version > 8:
        pointers += header.assembly + struct.pack("<xqq", *index)
    return pointers


def _text(name: str) -> bytes:
    return name.encode("latin-1") + b"\0"
