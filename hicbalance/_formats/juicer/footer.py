"""The footer of a .hic file, which has five parts in a row.

1. The size of the next two.
2. The master index, of a matrix for each pair of chromosomes.
3. The expected values of the raw counts. A file may end here.
4. The expected values under each normalisation.
5. The index of the normalisation vectors, which may lie anywhere.
"""

import re
import struct
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._formats.juicer.cursor import Cursor, read_at
from hicbalance._formats.juicer.header import Header

BP, FRAG = b"BP", b"FRAG"


class Norm(NamedTuple):
    """A normalisation at one resolution."""

    name: str  # Decoded as Latin-1, so that any bytes can be written back.
    resolution: int
    unit: bytes = BP


class Span(NamedTuple):
    position: int
    size: int


class Footer(NamedTuple):
    """Where everything is. Chromosomes have the header's numbers."""

    raw: Span  # Parts 1 to 3.
    expected: list[tuple[Norm, Span]]
    index_at: int  # The position of part 5.
    vectors: dict[tuple[Norm, int], Span]
    lacking: int  # The zero bytes that would complete an empty part 4 or 5.


def read_matrices(descriptor: int, header: Header) -> dict[tuple[int, int], Span]:
    """Return where each pair's matrix is. The rest of the footer is left unread."""
    cursor = Cursor(descriptor, header.footer, "footer")
    cursor.count(1, header.long)
    matrices = _master_index(cursor, header)
    following = cursor.take(min(12, cursor.left))
    cursor.require(not re.match(rb"\d+_\d", following), "has more matrices than it declares")
    for pair, span in matrices.items():
        found = struct.unpack("<ii", read_at(descriptor, span.position, 8))
        cursor.require(found == pair, "does not lead to the matrix that it names")
    # The overview is no matrix of contacts, and one that mirrors another is not read twice.
    return {
        (a, b): span
        for (a, b), span in matrices.items()
        if a >= header.first and (a <= b or (b, a) not in matrices)
    }


def read_footer(descriptor: int, header: Header) -> Footer:
    cursor = Cursor(descriptor, header.footer, "footer")
    end = cursor.count(1, header.long) + cursor.position
    _master_index(cursor, header)
    for _ in range(cursor.count(15)):
        _skip_expected(cursor, header, b"")
    # Some readers jump by the size and others walk, and they must see the same vectors.
    cursor.require(cursor.position == end, "does not have the size that it declares")
    raw, expected = Span(header.footer, end - header.footer), []
    if cursor.left < 8:
        lacking = 8 - cursor.left
        cursor.require(not any(cursor.take(cursor.left)), "ends early")
        return Footer(raw, [], end + 4, {}, lacking)
    for _ in range(cursor.count(16)):
        start = cursor.position
        norm = _skip_expected(cursor, header, cursor.name())
        expected.append((norm, Span(start, cursor.position - start)))
    index, vectors = cursor.position, {}
    for _ in range(cursor.count(24)):
        name, (chromosome,) = cursor.name(), cursor.numbers("i")
        norm, span = _norm(cursor, name), Span(*cursor.numbers(f"q{header.long}"))
        cursor.require_inside(*span)
        vectors[norm, chromosome] = span
    return Footer(raw, expected, index, vectors, 0)


def read_vector(descriptor: int, header: Header, span: Span, most: int) -> Vector:
    """Return the first `most` values as they are stored, or all if there are fewer."""
    cursor, width = Cursor(descriptor, span.position, "vector"), struct.calcsize(header.real)
    count = cursor.count(width, header.long)
    size = cursor.position - span.position + count * width
    cursor.require(size <= span.size, "is longer than the index says")
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        return np.frombuffer(cursor.take(min(count, most) * width), f"<{header.real}").astype(float)


def _master_index(cursor: Cursor, header: Header) -> dict[tuple[int, int], Span]:
    matrices, chromosomes = dict[tuple[int, int], Span](), header.first + len(header.lengths)
    for _ in range(cursor.count(16)):
        keys, (position, size) = cursor.name().split(b"_"), cursor.numbers("qi")
        pair = [int(key) for key in keys if key.isdigit() and len(key) < 10]
        known = len(keys) == len(pair) == 2 and max(pair) < chromosomes
        known = known and (min(pair) >= header.first or pair == [0, 0])
        cursor.require(known, "lists a matrix of unknown chromosomes")
        cursor.require((pair[0], pair[1]) not in matrices, "lists a matrix twice")
        cursor.require_inside(position, size)
        matrices[pair[0], pair[1]] = Span(position, size)
    return matrices


def _norm(cursor: Cursor, name: bytes) -> Norm:
    unit = cursor.name()
    cursor.require(unit in (BP, FRAG), "has a unit that is neither BP nor FRAG")
    return Norm(name.decode("latin-1"), cursor.numbers("i")[0], unit)


def _skip_expected(cursor: Cursor, header: Header, name: bytes) -> Norm:
    norm, width = _norm(cursor, name), struct.calcsize(header.real)
    cursor.skip(width * cursor.count(width, header.long))
    cursor.skip((4 + width) * cursor.count(4 + width))
    return norm
