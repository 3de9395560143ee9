"""Find the blocks of one resolution, by reading the matrix records that list them.

No checksum covers a record. So damage is found by checking that all its parts agree.
"""

import numpy as np
from numpy.typing import NDArray

from hicbalance._formats.juicer.cursor import Cursor, read_at
from hicbalance._formats.juicer.footer import BP, CHROMOSOME_PAIR, Span, read_matrices, read_unit
from hicbalance._formats.juicer.header import Header

# A record has this heading for each resolution, and after it a `LISTED_BLOCK` for each block.
# The layout is that of the unit BP. The unit FRAG takes two bytes more.
RESOLUTION_HEADING = np.dtype(
    [
        ("unit", "S3"),
        ("place", "<i4"),
        ("total", "<f4"),
        ("statistics", "<f4", 3),
        ("resolution", "<i4"),
        ("side", "<i4"),
        ("columns", "<i4"),
        ("blocks", "<i4"),
    ]
)
LISTED_BLOCK = np.dtype([("number", "<i4"), ("position", "<i8"), ("size", "<i4")])
# These `struct` codes pick the resolution from the fields between "unit" and "blocks".
_ONLY_THE_RESOLUTION = "20xi8x"

# `list_blocks` returns this for each block. The two chromosomes count from the first real one.
_FOUND_BLOCK = np.dtype([("position", "i8"), ("size", "i4"), ("first", "i4"), ("second", "i4")])
_ZLIB_FIRST_BYTE = b"x"
_PART = "list of blocks"

StructuredArray = NDArray[np.void]


def list_blocks(
    descriptor: int, header: Header, resolution: int, *, cis_only: bool
) -> StructuredArray:
    """List the blocks of a resolution, in order of the earlier of their two chromosomes."""
    matrices = read_matrices(descriptor, header)
    whole_file = Cursor(descriptor, 0, _PART)
    parts = [np.zeros(0, _FOUND_BLOCK)]
    total_bytes = 0
    for first, second in sorted(matrices, key=sorted):
        if cis_only and first != second:
            continue
        listed = _blocks_of_matrix(descriptor, matrices[first, second], header, resolution)
        if len(listed) == 0:
            continue
        # Records that list the same blocks over and over are refused before they fill the memory.
        total_bytes += int(listed["size"].sum(dtype=np.int64))
        whole_file.require_inside(0, total_bytes)
        part = np.empty(len(listed), _FOUND_BLOCK)
        part["position"] = listed["position"]
        part["size"] = listed["size"]
        part["first"] = first - header.first_number
        part["second"] = second - header.first_number
        parts.append(part)
    blocks = np.concatenate(parts)
    _require_apart(whole_file, blocks)
    return blocks


def _blocks_of_matrix(
    descriptor: int, record: Span, header: Header, resolution: int
) -> StructuredArray:
    """Check a whole record, and return those of its blocks at one resolution that have bytes."""
    cursor = Cursor(descriptor, record.position + CHROMOSOME_PAIR.size, _PART)
    lists = _read_lists(cursor)
    if (BP, resolution) not in lists:
        # The wanted list may be there, under a resolution that damage has changed.
        stored = {size for unit, size in lists if unit == BP}
        cursor.require(stored <= set(header.resolutions), "has a resolution that the header lacks")

    every_block = np.frombuffer(b"".join(lists.values()), LISTED_BLOCK)
    is_empty = every_block["size"] == 0
    filled = every_block[~is_empty]
    _require_apart(cursor, filled)
    # The footer may give a record too few bytes, which is harmless. It may give too many only
    # because it counts the blocks that follow the record.
    if cursor.position < record.end:
        follows = (filled["position"] >= cursor.position) & (filled["position"] < record.end)
        cursor.require(follows.any(), "is shorter than the footer says")
    # If an empty block lies where compressed data begin that no other block claims, then damage
    # has set its size to zero.
    for position in every_block["position"][is_empty].tolist():
        if position not in filled["position"]:
            first_byte = read_at(descriptor, position, 1)
            cursor.require(first_byte != _ZLIB_FIRST_BYTE, "omits a block")

    listed: StructuredArray = np.frombuffer(lists.get((BP, resolution), b""), LISTED_BLOCK)
    return listed.compress(listed["size"] != 0)


def _read_lists(cursor: Cursor) -> dict[tuple[bytes, int], bytes]:
    """Return the bytes of each list of blocks in a record, by its unit and resolution."""
    lists: dict[tuple[bytes, int], bytes] = {}
    for _ in range(cursor.count(RESOLUTION_HEADING.itemsize)):
        unit = read_unit(cursor)
        resolution = cursor.number(_ONLY_THE_RESOLUTION)
        cursor.require((unit, resolution) not in lists, f"has the resolution {resolution:,} twice")
        blocks = cursor.count(LISTED_BLOCK.itemsize)
        lists[unit, resolution] = cursor.take(blocks * LISTED_BLOCK.itemsize)
    return lists


def _require_apart(cursor: Cursor, blocks: StructuredArray) -> None:
    """Check that the blocks lie inside the file, and that none overlaps the next."""
    if len(blocks) == 0:
        return
    order = blocks["position"].argsort(kind="stable")
    positions = blocks["position"][order]
    sizes = blocks["size"][order]
    # The first check finds a negative position or size, and the second a block past the end.
    cursor.require_inside(int(positions[0]), int(sizes.min()))
    cursor.require_inside(int(positions[-1]), int(sizes[-1]))
    ends_before_next = np.diff(positions) >= sizes[:-1]
    cursor.require(ends_before_next.all(), "has blocks that overlap")
