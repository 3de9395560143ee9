"""Read the header of a .hic file, which has these fields in a row.

1. `MAGIC`, the version, and the position of the footer.
2. The name of the assembly.
3. In version 9 only, the position and the size of the index of normalisation vectors.
4. The attributes, as pairs of strings.
5. The name and the length of each chromosome.
6. The resolutions in base pairs, and then those in restriction fragments.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._errors import InputError
from hicbalance._formats.address import naming
from hicbalance._formats.juicer.cursor import LIST_COUNT_BYTES, Cursor, read_at
from hicbalance._formats.safe.access import shared

MAGIC = b"HIC\0"
READ_VERSIONS = range(6, 10)
FOOTER_POINTER_OFFSET = 8
ASSEMBLY_OFFSET = 16
INDEX_POINTER_BYTES = 16
# The first "chromosome" stands for the whole genome, which Juicebox shows as an overview.
OVERVIEW_NAME = "All"

# No real file comes near these limits. They keep a damaged number from taking all the memory.
MAX_CHROMOSOMES = 1 << 24
MAX_CHROMOSOME_BASES = 1 << 48
MAX_ATTRIBUTES = 1 << 16
MAX_RESOLUTIONS = 1 << 16

# An attribute is at least two empty strings, and a chromosome an empty name and an int32.
_MIN_ATTRIBUTE_BYTES = 2
_MIN_CHROMOSOME_BYTES = 5
_RESOLUTION_BYTES = 4
# A footer has at least its own size, and the number of its matrices.
_MIN_FOOTER_BYTES = 2 * LIST_COUNT_BYTES
# A damaged name can be very long, so a message quotes only this much of it.
_QUOTED_NAME_CHARACTERS = 50
_HDF5_START = b"\x89HDF"
_GZIP_START = b"\x1f\x8b"


@dataclass(frozen=True)
class Header:
    version: int
    footer_position: int
    assembly: bytes
    # Only version 9 says where the index of normalisation vectors is.
    index_position: int | None
    # The file gives its first real chromosome this number. It is 1 if the overview comes before.
    first_number: int
    # These are the lengths of the real chromosomes, in base pairs.
    lengths: dict[str, int]
    # These are in base pairs, finest first.
    resolutions: list[int]
    fragment_resolutions: Sequence[int] = ()

    @property
    def length_code(self) -> str:
        """The `struct` and NumPy code for the type of a length or a size."""
        return _length_code(self.version)

    @property
    def value_code(self) -> str:
        """The `struct` and NumPy code for the type of the values in a vector."""
        return "f" if self.version >= 9 else "d"

    def rounded(self, values: Vector) -> Vector:
        """Round values to the precision in which the file stores them."""
        with np.errstate(over="ignore"):
            return values.astype(f"<{self.value_code}")

    def choose(self, wanted: Sequence[int] | None) -> list[int]:
        """Return the wanted resolutions, finest first. None stands for all of them."""
        if not wanted:
            return sorted(set(self.resolutions))
        absent = set(wanted) - set(self.resolutions)
        if absent:
            present = ", ".join(map(str, self.resolutions))
            raise InputError(f"has no resolution {min(absent)}. Choose from {present}.")
        return sorted(set(wanted))

    def length_array(self) -> Indices:
        return np.fromiter(self.lengths.values(), np.int64)

    def whole_bins(self, resolution: int) -> Indices:
        """Count the bins of each chromosome, without a shorter last one."""
        return self.length_array() // resolution

    def bins(self, resolution: int) -> Indices:
        """Count the bins of each chromosome as a cooler would, with a shorter last one."""
        bins = (self.length_array() + resolution - 1) // resolution
        if bins.sum(dtype=np.float64) > MAX_BINS:
            raise InputError(f"has over {MAX_BINS:,} bins at {resolution:,} bp, the limit")
        return bins

    def genome(self, resolution: int, bins: Indices | None = None) -> Genome:
        """Make the bin table. `bins` may give the chromosomes other numbers of bins than usual."""
        if bins is None:
            bins = self.bins(resolution)
        require_room(None, int(bins.sum()))
        return Genome.even(self.lengths, resolution, bins)


@contextmanager
def open_hic(path: Path) -> Iterator[tuple[int, Header]]:
    """Yield a file descriptor and the header, and keep writers out meanwhile."""
    with shared(path), path.open("rb", buffering=0) as file:
        with naming(path):
            header = parse_header(file.fileno())
        yield file.fileno(), header


def read_attribute(path: Path, key: str) -> bytes | None:
    """Return the value of one of the header's attributes, or None if it has no such one."""
    with open_hic(path) as (descriptor, header), naming(path):
        cursor = Cursor(descriptor, ASSEMBLY_OFFSET, "header")
        cursor.name()
        if header.version >= 9:
            cursor.skip(INDEX_POINTER_BYTES)
        for _ in range(cursor.count(_MIN_ATTRIBUTE_BYTES, limit=MAX_ATTRIBUTES)):
            stored_key = cursor.name()
            value_start = cursor.position
            cursor.skip_text()
            if stored_key == key.encode():
                value_end = cursor.position - 1
                return read_at(descriptor, value_start, value_end - value_start)
    return None


def parse_header(descriptor: int) -> Header:
    cursor = Cursor(descriptor, 0, "header")
    _require_magic(cursor.peek(len(MAGIC)))
    cursor.skip(len(MAGIC))
    version, footer_position = cursor.numbers("iq")
    if version not in READ_VERSIONS:
        raise InputError(f"is a version {version} .hic file, and only versions 6 to 9 are read.")
    assembly = cursor.name()
    index_position = None
    if version >= 9:
        index_position, _index_size = cursor.numbers("qq")
    _skip_attributes(cursor)

    lengths = _read_chromosomes(cursor, version)
    first_number = 0
    first_name = next(iter(lengths), "")
    if first_name.upper() == OVERVIEW_NAME.upper():
        del lengths[first_name]
        first_number = 1
    resolutions = sorted(set(_read_resolutions(cursor)))
    fragment_resolutions = _read_resolutions(cursor)

    cursor.require(any(lengths.values()), "lists no chromosome")
    cursor.require(min(resolutions, default=1) > 0, "has a resolution below 1")
    cursor.require(
        footer_position >= cursor.position, "leads to no footer, as if Juicer had not finished"
    )
    cursor.require_inside(footer_position, _MIN_FOOTER_BYTES)
    if not resolutions:
        raise InputError("has no resolution in base pairs, and fragments are not read.")
    return Header(
        version=version,
        footer_position=footer_position,
        assembly=assembly,
        index_position=index_position,
        first_number=first_number,
        lengths=lengths,
        resolutions=resolutions,
        fragment_resolutions=fragment_resolutions,
    )


def _length_code(version: int) -> str:
    return "q" if version >= 9 else "i"


def _skip_attributes(cursor: Cursor) -> None:
    attributes = cursor.count(_MIN_ATTRIBUTE_BYTES, limit=MAX_ATTRIBUTES)
    strings = 2 * attributes
    for _ in range(strings):
        cursor.skip_text()


def _read_chromosomes(cursor: Cursor, version: int) -> dict[str, int]:
    """Return the length of each chromosome, and of the overview if there is one."""
    lengths: dict[str, int] = {}
    length_code = _length_code(version)
    for _ in range(cursor.count(_MIN_CHROMOSOME_BYTES, limit=MAX_CHROMOSOMES)):
        name = cursor.name().decode(errors="replace")
        length = cursor.number(length_code)
        quoted = repr(name[:_QUOTED_NAME_CHARACTERS])
        cursor.require(name not in lengths, f"lists the chromosome {quoted} twice")
        cursor.require(0 <= length <= MAX_CHROMOSOME_BASES, f"gives {quoted} the length {length:,}")
        lengths[name] = length
    return lengths


def _read_resolutions(cursor: Cursor) -> tuple[int, ...]:
    count = cursor.count(_RESOLUTION_BYTES, limit=MAX_RESOLUTIONS)
    return cursor.numbers(f"{count}i")


def _require_magic(start: bytes) -> None:
    if start == MAGIC:
        return
    if start == _HDF5_START:
        raise InputError(
            "is HDF5, not Juicer's format. Give a cooler to `hicbalance cool`; "
            "convert a FAN-C file with `fanc to-cooler` first."
        )
    if start.startswith(_GZIP_START):
        raise InputError("is gzipped. Unpack it first.")
    flaw = "does not begin with 'HIC'" if start else "is empty"
    raise InputError(f"{flaw}, so it is not a Juicer file. Check the path.")
