"""The header of a .hic file: its version, chromosomes and resolutions."""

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
from hicbalance._formats.juicer.cursor import Cursor, read_at
from hicbalance._formats.safe.access import shared

MAGIC = b"HIC\0"
READ_VERSIONS = range(6, 10)
MAX_CHROMOSOMES = 1 << 24
MAX_LENGTH = 1 << 48
MAX_LISTED = 1 << 16  # Attributes, or resolutions.


@dataclass(frozen=True)
class Header:
    version: int
    footer: int  # Its position.
    assembly: bytes
    index: int | None  # Where version 9 says that the index of vectors is.
    first: int  # The number of the first chromosome: 1, after the overview named All.
    lengths: dict[str, int]
    resolutions: list[int]  # In base pairs, finest first.
    fragments: Sequence[int] = ()  # The resolutions in restriction fragments.

    @property
    def long(self) -> str:
        """The type of a length, as a code for struct and NumPy."""
        return "q" if self.version > 8 else "i"

    @property
    def real(self) -> str:
        """The type of a value in a vector."""
        return "f" if self.version > 8 else "d"

    def rounded(self, values: Vector) -> Vector:
        """Round to the file's precision."""
        with np.errstate(over="ignore"):
            return values.astype(f"<{self.real}")

    def choose(self, wanted: Sequence[int] | None) -> list[int]:
        """Return the wanted resolutions, finest first. None stands for all."""
        if absent := sorted(set(wanted or ()) - set(self.resolutions)):
            present = ", ".join(map(str, self.resolutions))
            raise InputError(f"has no resolution {absent[0]}. Choose from {present}.")
        return sorted(set(wanted or self.resolutions))

    def whole_bins(self, resolution: int) -> Indices:
        return np.fromiter(self.lengths.values(), np.int64) // resolution

    def bins(self, resolution: int) -> Indices:
        """Count each chromosome's bins as a cooler would."""
        bins = -(-np.fromiter(self.lengths.values(), np.int64) // resolution)
        if bins.sum(dtype=np.float64) > MAX_BINS:
            raise InputError(f"has over {MAX_BINS:,} bins at {resolution:,} bp, the limit")
        return bins

    def genome(self, resolution: int, bins: Indices | None = None) -> Genome:
        """Make the bin table, with so many `bins` on each chromosome if they are given."""
        bins = self.bins(resolution) if bins is None else bins
        require_room(None, int(bins.sum()))
        return Genome.even(self.lengths, resolution, bins)


@contextmanager
def open_hic(path: Path) -> Iterator[tuple[int, Header]]:
    """Yield a descriptor and the header, and keep writers out."""
    with shared(path), path.open("rb", buffering=0) as file:
        with naming(path):
            header = parse_header(file.fileno())
        yield file.fileno(), header


def read_attribute(path: Path, key: str) -> bytes | None:
    with open_hic(path) as (descriptor, header), naming(path):
        cursor = Cursor(descriptor, len(MAGIC) + 12, "header")
        cursor.name()
        cursor.skip(16 if header.version > 8 else 0)
        for _ in range(cursor.count(2, most=MAX_LISTED)):
            is_wanted = cursor.name() == key.encode()
            start = cursor.position
            cursor.skip_text()
            if is_wanted:
                return read_at(descriptor, start, cursor.position - 1 - start)
    return None


def parse_header(descriptor: int) -> Header:
    cursor = Cursor(descriptor, 0, "header")
    _require_magic(cursor.take(min(4, cursor.left)))
    version, footer = cursor.numbers("iq")
    if version not in READ_VERSIONS:
        raise InputError(f"is a version {version} .hic file, and only versions 6 to 9 are read.")
    assembly = cursor.name()
    index = cursor.numbers("qq")[0] if version > 8 else None
    for _ in range(2 * cursor.count(2, most=MAX_LISTED)):
        cursor.skip_text()
    lengths, count = dict[str, int](), cursor.count(5, most=MAX_CHROMOSOMES)
    for _ in range(count):
        name = cursor.name().decode(errors="replace")
        (length,) = cursor.numbers("q" if version > 8 else "i")
        cursor.require(name not in lengths, f"lists the chromosome {name[:50]!r} twice")
        cursor.require(0 <= length <= MAX_LENGTH, f"gives {name[:50]!r} the length {length:,}")
        lengths[name] = length
    if (overview := next(iter(lengths), "")).upper() == "ALL":
        del lengths[overview]
    resolutions = sorted(set(cursor.numbers(f"{cursor.count(4, most=MAX_LISTED)}i")))
    fragments = cursor.numbers(f"{cursor.count(4, most=MAX_LISTED)}i")
    cursor.require(any(lengths.values()), "lists no chromosome")
    cursor.require(min(resolutions, default=1) > 0, "has a resolution below 1")
    cursor.require(footer >= cursor.position, "leads to no footer, as if Juicer had not finished")
    cursor.require_inside(footer, 8)
    if not resolutions:
        raise InputError("has no resolution in base pairs, and fragments are not read.")
    first = count - len(lengths)
    return Header(version, footer, assembly, index, first, lengths, resolutions, fragments)


def _require_magic(start: bytes) -> None:
    if start == MAGIC:
        return
    if start == b"\x89HDF":
        raise InputError(
            "is HDF5, not Juicer's format. Give a cooler to `hicbalance cool`; "
            "convert a FAN-C file with `fanc to-cooler` first."
        )
    if start.startswith(b"\x1f\x8b"):
        raise InputError("is gzipped. Unpack it first.")
    cause = "does not begin with 'HIC'" if start else "is empty"
    raise InputError(f"{cause}, so it is not a Juicer file. Check the path.")
