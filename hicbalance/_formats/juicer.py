"""Convert Juicer's .hic files, through hictkpy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hicbalance._errors import HicBalanceError, InputError
from hicbalance._formats.create import Triplets, create_cooler, require_storable
from hicbalance._hic.genome import Genome

_BATCH_PIXELS = 1 << 20
_PIXEL = np.dtype([("bin1_id", np.int64), ("bin2_id", np.int64), ("count", np.float64)])


def convert_hic(source: Path, target: Path, resolutions: Sequence[int] = ()) -> None:
    """Write the raw counts at the given resolutions, or at all, to a new .mcool."""
    _require_hic(source)
    try:
        import hictkpy
    except ImportError:
        raise HicBalanceError(
            f"{source}: reading .hic files needs hictkpy. Run: pip install 'hicbalance[hic]'"
        ) from None
    with _decoding(source), hictkpy.MultiResFile(source) as container:
        present = sorted(map(int, container.resolutions()))
        lengths = container.chromosomes()
        assembly = container.attributes().get("assembly")
    require_storable(source, lengths)
    if not present:
        raise InputError(f"{source}: has no resolution in base pairs, and fragments are not read.")
    if absent := sorted(set(resolutions) - set(present)):
        raise InputError(
            f"{source}: has no resolution {absent[0]}. Choose from {', '.join(map(str, present))}."
        )
    with h5py.File(target, "w") as file:
        file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})
    for resolution in sorted(set(resolutions)) or present:
        with _decoding(source):
            level = hictkpy.File(source, resolution)
        with level:
            genome, pixels = _bins(lengths, resolution), partial(_pixels, source, level)
            create_cooler(target, f"/resolutions/{resolution}", genome, pixels, assembly)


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


def _bins(lengths: dict[str, int], resolution: int) -> Genome:
    sizes = np.array(list(lengths.values()), np.int64)
    bins = -(-sizes // resolution)
    offsets = np.r_[0, np.cumsum(bins)]
    starts = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], bins)) * resolution
    ends = np.minimum(starts + resolution, np.repeat(sizes, bins))
    return Genome(tuple(lengths), offsets, starts, ends, resolution)


def _pixels(source: Path, level: Any) -> Iterator[Triplets]:
    """Stream a level in order. hictkpy's faster methods would hold all of it in memory."""
    fields = attrgetter("bin1_id", "bin2_id", "count")
    with _decoding(source):
        stream = map(fields, level.fetch(count_type="float64"))
        while len(batch := np.fromiter(islice(stream, _BATCH_PIXELS), _PIXEL)):
            yield Triplets(batch["bin1_id"], batch["bin2_id"], batch["count"])
