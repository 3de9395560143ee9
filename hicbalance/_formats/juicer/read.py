"""Read Juicer's .hic files, through hictkpy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from pathlib import Path

import numpy as np

from hicbalance._contacts.pixels import Triplets
from hicbalance._errors import HicBalanceError, InputError
from hicbalance._formats.cooler.create import require_storable
from hicbalance._hic.genome import Genome

_BATCH_PIXELS = 1 << 18


@dataclass(frozen=True)
class HicFile:
    """The header of a .hic file."""

    path: Path
    lengths: dict[str, int]
    resolutions: list[int]
    assembly: str | None

    def genome(self, resolution: int) -> Genome:
        sizes = np.array(list(self.lengths.values()), np.int64)
        bins = -(-sizes // resolution)
        offsets = np.r_[0, np.cumsum(bins)]
        starts = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], bins)) * resolution
        ends = np.minimum(starts + resolution, np.repeat(sizes, bins))
        return Genome(tuple(self.lengths), offsets, starts, ends, resolution)

    def choose(self, wanted: Sequence[int] | None) -> list[int]:
        """Return the wanted resolutions, finest first. None stands for all."""
        if absent := sorted(set(wanted or ()) - set(self.resolutions)):
            present = ", ".join(map(str, self.resolutions))
            raise InputError(f"{self.path}: has no resolution {absent[0]}. Choose from {present}.")
        return sorted(set(wanted or self.resolutions))

    def pixels(self, resolution: int) -> Iterator[Triplets]:
        """Stream a level in order. hictkpy's faster methods would hold all of it in memory."""
        import hictkpy

        fields = attrgetter("bin1_id", "bin2_id", "count")
        with _decoding(self.path), hictkpy.File(self.path, resolution) as level:
            stream = map(fields, level.fetch(count_type="float64"))
            while len(batch := np.fromiter(islice(stream, _BATCH_PIXELS), "i8, i8, f8")):
                yield Triplets(batch["f0"], batch["f1"], batch["f2"])


def read_header(source: Path) -> HicFile:
    """Check that the file is Juicer's, and read what it holds."""
    _require_hic(source)
    try:
        import hictkpy
    except ImportError:
        raise HicBalanceError(
            f"{source}: reading .hic files needs hictkpy. Install hicbalance's `hic` extra."
        ) from None
    with _decoding(source), hictkpy.MultiResFile(source) as container:
        present = sorted(map(int, container.resolutions()))
        lengths = container.chromosomes()
        assembly = container.attributes().get("assembly")
    require_storable(source, lengths)
    if not present:
        raise InputError(f"{source}: has no resolution in base pairs, and fragments are not read.")
    return HicFile(source, lengths, present, assembly)


def _require_hic(source: Path) -> None:
    try:
        with source.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise InputError(f"{source}: cannot be read ({error.strerror}).") from None
    if start.startswith(b"HIC\0"):
        return
    if start.startswith(b"\x89HDF"):
        raise InputError(
            f"{source}: is HDF5, not Juicer's format. Give a cooler to `hicbalance cool`; "
            "convert a FAN-C file with `fanc to-cooler` first."
        )
    if start.startswith(b"\x1f\x8b"):
        raise InputError(f"{source}: is gzipped. Unpack it first.")
    cause = "does not begin with 'HIC'" if start else "is empty"
    raise InputError(f"{source}: {cause}, so it is not a Juicer file. Check the path.")


@contextmanager
def _decoding(source: Path) -> Iterator[None]:
    """Turn whatever hictk's C++ throws into one line."""
    try:
        yield
    except (RuntimeError, ValueError, IndexError, OverflowError, MemoryError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{source}: cannot be decoded ({cause}). It may be damaged or cut short; copy it again."
        ) from error
