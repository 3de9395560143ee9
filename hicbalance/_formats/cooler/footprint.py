"""The memory that a matrix's declared sizes call for, known before any of it is read."""

import math
from collections.abc import Iterator

import h5py

from hicbalance._formats.cooler.container import PIXEL_COLUMNS
from hicbalance._formats.cooler.tables import MAX_NAME, name_column

PER_CONTIG = 200  # A string, its places in tables, and a block of the solver.
PER_NAME_BYTE = 4  # Python widens a whole string to fit its widest character.
PER_CHUNK, PER_CHUNK_LISTING = 16, 48
CHUNK_COPIES = 5  # Stored and inflated, each once more when joined, and unshuffled.


def footprint(group: h5py.Group) -> int:
    """Count the names, chunk lists and attributes, and the dearest step in reading a column."""
    names, file_size = name_column(group), group.file.id.get_filesize()
    # Names of variable length lie in the file as they are.
    letters = min(len(names) * MAX_NAME, file_size) if names.dtype.hasobject else names.nbytes
    if not names.id.get_storage_size() and not names.is_virtual:
        letters = 0  # They are refused unread, and more memory would not help.
    kept, passing = PER_CONTIG * len(names) + PER_NAME_BYTE * letters, 0
    for data in _datasets(group):
        attributes = (data.attrs.get_id(name) for name in data.attrs)
        kept += 2 * sum(math.prod(a.shape or ()) * a.get_type().get_size() for a in attributes)
        if shape := data.chunks:
            grain = math.prod(shape)
            chunks = min(-(-data.size // grain), file_size)  # No file has more chunks than bytes.
            inflating = CHUNK_COPIES * grain * data.id.get_type().get_size()
            kept += PER_CHUNK * chunks
            passing = max(passing, PER_CHUNK_LISTING * chunks, inflating)
    return int(kept + passing)


def _datasets(group: h5py.Group) -> Iterator[h5py.Dataset]:
    """Yield every dataset that a job may read."""
    found = [group.get(f"pixels/{name}") for name in PIXEL_COLUMNS] + [group.get("chroms/name")]
    for table in (group.get("bins"), *_members(group.get("hicbalance"))):
        found += _members(table)
    return (data for data in found if isinstance(data, h5py.Dataset))


def _members(table: object) -> list[object]:
    return [table.get(name) for name in table] if isinstance(table, h5py.Group) else []
