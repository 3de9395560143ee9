"""Read the footer of a .hic file, which has five parts in a row.

1. The size of the next two parts.
2. The master index, which says where the matrix record of each pair of chromosomes is.
3. The expected values of the raw counts. A file may end here.
4. The expected values under each normalisation.
5. The index of the normalisation vectors. The vectors themselves may lie anywhere in the file.
"""

import re
import struct
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._formats.juicer.cursor import LIST_COUNT_BYTES, Cursor, read_at
from hicbalance._formats.juicer.header import Header

# A resolution is counted either in base pairs or in restriction fragments.
BP = b"BP"
FRAG = b"FRAG"
# A matrix record begins with the numbers of its two chromosomes.
CHROMOSOME_PAIR = struct.Struct("<ii")

# An entry of each list takes at least so many bytes, with the shortest strings and no values.
_MIN_MASTER_ENTRY_BYTES = 16
_MIN_RAW_EXPECTED_BYTES = 15
_MIN_EXPECTED_BYTES = 16
_MIN_INDEX_ENTRY_BYTES = 24
_CHROMOSOME_NUMBER_BYTES = 4
# When parts 4 and 5 are empty, each is only a count of zero.
_EMPTY_PARTS_BYTES = 2 * LIST_COUNT_BYTES

# The master index names a matrix by the numbers of its chromosomes, as in "1_2".
_MATRIX_KEY = re.compile(rb"(\d{1,9})_(\d{1,9})")
_MATRIX_KEY_START = re.compile(rb"\d+_\d")
_MATRIX_KEY_START_BYTES = 12
_OVERVIEW_PAIR = (0, 0)


class Norm(NamedTuple):
    """A normalisation at one resolution.

    The name is decoded as Latin-1, so that any bytes can be written back as they were.
    """

    name: str
    resolution: int
    unit: bytes = BP


class Span(NamedTuple):
    """A run of bytes in the file."""

    position: int
    size: int

    @property
    def end(self) -> int:
        return self.position + self.size


class Footer(NamedTuple):
    """Where the contents of a footer lie in the file."""

    # This covers parts 1 to 3, which do not depend on any normalisation.
    raw_parts: Span
    # These are the entries of part 4.
    expected: list[tuple[Norm, Span]]
    # Part 5 begins here.
    index_position: int
    # A key is a normalisation, and the number that the header gives a chromosome.
    vectors: dict[tuple[Norm, int], Span]
    # If the file ends early, so many zero bytes would complete an empty part 4 and part 5.
    missing_bytes: int


def read_matrices(descriptor: int, header: Header) -> dict[tuple[int, int], Span]:
    """Return where the matrix record of each pair of chromosomes is.

    The rest of the footer is left unread, so a file with damaged vectors still gives its pixels.
    """
    cursor = Cursor(descriptor, header.footer_position, "footer")
    _read_raw_parts_size(cursor, header)
    matrices = _read_master_index(cursor, header)
    another_key = _MATRIX_KEY_START.match(cursor.peek(_MATRIX_KEY_START_BYTES))
    cursor.require(not another_key, "has more matrices than it declares")

    wanted = {}
    for pair, span in matrices.items():
        record_start = read_at(descriptor, span.position, CHROMOSOME_PAIR.size)
        stored_pair = CHROMOSOME_PAIR.unpack(record_start)
        cursor.require(stored_pair == pair, "does not lead to the matrix that it names")
        first, second = pair
        # Both of these repeat contacts that another matrix has.
        is_overview = first < header.first_number
        is_mirror_image = first > second and (second, first) in matrices
        if not is_overview and not is_mirror_image:
            wanted[pair] = span
    return wanted


def read_footer(descriptor: int, header: Header) -> Footer:
    cursor = Cursor(descriptor, header.footer_position, "footer")
    declared_size = _read_raw_parts_size(cursor, header)
    raw_end = cursor.position + declared_size
    _read_master_index(cursor, header)
    for _ in range(cursor.count(_MIN_RAW_EXPECTED_BYTES)):
        _skip_expected(cursor, header, name=b"")
    # Some readers jump by the declared size and others walk through the parts. Both kinds must
    # arrive at the same vectors.
    cursor.require(cursor.position == raw_end, "does not have the size that it declares")
    raw_parts = Span(header.footer_position, raw_end - header.footer_position)

    if cursor.bytes_left < _EMPTY_PARTS_BYTES:
        rest = cursor.take(cursor.bytes_left)
        cursor.require(not any(rest), "ends early")
        return Footer(
            raw_parts,
            expected=[],
            index_position=raw_end + LIST_COUNT_BYTES,
            vectors={},
            missing_bytes=_EMPTY_PARTS_BYTES - len(rest),
        )

    expected = _locate_expected(cursor, header)
    index_position = cursor.position
    vectors = _read_vector_index(cursor, header)
    return Footer(raw_parts, expected, index_position, vectors, missing_bytes=0)


def read_vector(descriptor: int, header: Header, span: Span, max_values: int) -> Vector:
    """Return the values of a vector as they are stored, but no more than `max_values`."""
    cursor = Cursor(descriptor, span.position, "vector")
    value_bytes = struct.calcsize(header.value_code)
    count = cursor.count(value_bytes, header.length_code)
    end = cursor.position + count * value_bytes
    cursor.require(end <= span.end, "is longer than the index says")
    data = cursor.take(min(count, max_values) * value_bytes)
    # Converting a signalling NaN would give a warning.
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, f"<{header.value_code}").astype(float)


def read_unit(cursor: Cursor) -> bytes:
    unit = cursor.name()
    cursor.require(unit in (BP, FRAG), "has a unit that is neither BP nor FRAG")
    return unit


def _read_raw_parts_size(cursor: Cursor, header: Header) -> int:
    return cursor.count(min_item_bytes=1, code=header.length_code)


def _read_master_index(cursor: Cursor, header: Header) -> dict[tuple[int, int], Span]:
    matrices: dict[tuple[int, int], Span] = {}
    numbers = range(header.first_number, header.first_number + len(header.lengths))
    for _ in range(cursor.count(_MIN_MASTER_ENTRY_BYTES)):
        pair = _parse_matrix_key(cursor.name())
        position, size = cursor.numbers("qi")
        is_known = pair == _OVERVIEW_PAIR or (pair[0] in numbers and pair[1] in numbers)
        cursor.require(is_known, "lists a matrix of unknown chromosomes")
        cursor.require(pair not in matrices, "lists a matrix twice")
        cursor.require_inside(position, size)
        matrices[pair] = Span(position, size)
    return matrices


def _parse_matrix_key(key: bytes) -> tuple[int, int]:
    """Return the numbers of a matrix's two chromosomes. A malformed key gives -1 for both."""
    match = _MATRIX_KEY.fullmatch(key)
    if not match:
        return -1, -1
    return int(match[1]), int(match[2])


def _locate_expected(cursor: Cursor, header: Header) -> list[tuple[Norm, Span]]:
    entries = []
    for _ in range(cursor.count(_MIN_EXPECTED_BYTES)):
        start = cursor.position
        name = cursor.name()
        norm = _skip_expected(cursor, header, name)
        entries.append((norm, Span(start, cursor.position - start)))
    return entries


def _read_vector_index(cursor: Cursor, header: Header) -> dict[tuple[Norm, int], Span]:
    vectors = {}
    for _ in range(cursor.count(_MIN_INDEX_ENTRY_BYTES)):
        name = cursor.name()
        chromosome = cursor.number("i")
        norm = _read_norm(cursor, name)
        position, size = cursor.numbers(f"q{header.length_code}")
        cursor.require_inside(position, size)
        vectors[norm, chromosome] = Span(position, size)
    return vectors


def _read_norm(cursor: Cursor, name: bytes) -> Norm:
    """Read the unit and the resolution that go with a name."""
    unit = read_unit(cursor)
    resolution = cursor.number("i")
    return Norm(name.decode("latin-1"), resolution, unit)


def _skip_expected(cursor: Cursor, header: Header, name: bytes) -> Norm:
    """Move past an entry of expected values, whose name has been read. Return what it is for."""
    norm = _read_norm(cursor, name)
    value_bytes = struct.calcsize(header.value_code)
    values = cursor.count(value_bytes, header.length_code)
    cursor.skip(values * value_bytes)
    factor_bytes = _CHROMOSOME_NUMBER_BYTES + value_bytes
    factors = cursor.count(factor_bytes)
    cursor.skip(factors * factor_bytes)
    return norm
