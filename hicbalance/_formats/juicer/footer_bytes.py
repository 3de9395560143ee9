"""Encode the parts of a footer, for both a new file and an updated one. See `footer` for them."""

import struct
from collections.abc import Collection

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._formats.juicer.expected import Expected
from hicbalance._formats.juicer.footer import Norm, Span
from hicbalance._formats.juicer.header import Header

# Below this resolution, in either unit, Juicer reads a fixed number of expected values at once.
# It does so however few there are, and fails if the file ends first.
_READ_AHEAD_BELOW_RESOLUTION = 500
_READ_AHEAD_VALUES = 500_000
# juicebox.js never returns from an index of vectors that ends the file.
_MIN_PADDING_BYTES = 128


def padding(header: Header) -> bytes:
    """Return the zeros that must end a file, because two readers read past what they need."""
    finest = min([*header.resolutions, *header.fragment_resolutions])
    if finest < _READ_AHEAD_BELOW_RESOLUTION:
        return bytes(_READ_AHEAD_VALUES * struct.calcsize(header.value_code))
    return bytes(_MIN_PADDING_BYTES)


def pack_string(text: bytes) -> bytes:
    return text + b"\0"


def pack_count(count: int) -> bytes:
    """Encode the number of items with which a list begins."""
    return struct.pack("<i", count)


def pack_list(items: Collection[bytes]) -> bytes:
    return pack_count(len(items)) + b"".join(items)


def pack_length(header: Header, length: int) -> bytes:
    """Encode a length or a size, whose width depends on the version."""
    return struct.pack(f"<{header.length_code}", length)


def pack_vector(header: Header, values: Vector) -> bytes:
    return pack_length(header, len(values)) + header.rounded(values).tobytes()


def pack_master_entry(first: int, second: int, position: int, size: int) -> bytes:
    """Encode where the matrix record of two chromosomes is, for part 2."""
    return b"%d_%d\0" % (first, second) + struct.pack("<qi", position, size)


def pack_raw_expected(header: Header, norm: Norm, expected: Expected) -> bytes:
    """Encode an entry of part 3, which has the unit and the resolution of `norm` but no name."""
    factor_type = np.dtype([("chromosome", "<i4"), ("factor", f"<{header.value_code}")])
    factors = np.empty(len(expected.factors), factor_type)
    factors["chromosome"] = [header.first_number + chromosome for chromosome in expected.factors]
    factors["factor"] = header.rounded(np.array(list(expected.factors.values())))
    fields = [
        _pack_resolution(norm),
        pack_vector(header, expected.values),
        pack_count(len(factors)),
        factors.tobytes(),
    ]
    return b"".join(fields)


def pack_expected(header: Header, norm: Norm, expected: Expected) -> bytes:
    """Encode an entry of part 4."""
    return _pack_name(norm) + pack_raw_expected(header, norm, expected)


def pack_index_entry(header: Header, norm: Norm, chromosome: int, span: Span) -> bytes:
    """Encode an entry of part 5. The chromosome has the number that the header gives it."""
    key = _pack_name(norm) + struct.pack("<i", chromosome) + _pack_resolution(norm)
    return key + struct.pack(f"<q{header.length_code}", span.position, span.size)


def pack_pointers(header: Header, footer_position: int, index: Span) -> bytes:
    """Encode the header's pointers, which are written at `FOOTER_POINTER_OFFSET`.

    Version 9 also points to the index of vectors. The assembly's name lies between the two.
    """
    pointers = struct.pack("<q", footer_position)
    if header.version >= 9:
        pointers += pack_string(header.assembly)
        pointers += struct.pack("<qq", index.position, index.size)
    return pointers


def _pack_name(norm: Norm) -> bytes:
    return pack_string(norm.name.encode("latin-1"))


def _pack_resolution(norm: Norm) -> bytes:
    return pack_string(norm.unit) + struct.pack("<i", norm.resolution)
