"""Read a .hic file's pixels in order, to convert them."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from hicbalance._balance.genome import Genome
from hicbalance._contacts.layout import SHARD
from hicbalance._contacts.pixels import Triplets, read_checked
from hicbalance._formats.address import naming
from hicbalance._formats.cooler.create import require_storable
from hicbalance._formats.juicer.blocks import BlockTable, list_blocks
from hicbalance._formats.juicer.header import Header, open_hic
from hicbalance._formats.sorting import PixelSorter
from hicbalance._progress import SILENT

_BATCH_PIXELS = 1 << 20  # Small chromosomes are sorted together, up to about this many pixels.


@dataclass(frozen=True)
class HicFile:
    """A .hic file whose chromosomes a cooler can hold."""

    path: Path
    header: Header

    @property
    def resolutions(self) -> list[int]:
        return self.header.resolutions

    @property
    def assembly(self) -> str:
        return self.header.assembly.decode(errors="replace")

    def genome(self, resolution: int) -> Genome:
        with naming(self.path):
            return self.header.genome(resolution)

    def pixels(
        self,
        resolution: int,
        tmpdir: Path | None = None,
        warn: Callable[[str], None] = SILENT.warn,
    ) -> Iterator[Triplets]:
        """Stream a level in order. The rows of one chromosome at a time are sorted on disk."""
        with open_hic(self.path) as (descriptor, header), naming(self.path):
            offsets = np.r_[0, np.cumsum(header.bins(resolution))]
            blocks = list_blocks(descriptor, header, resolution, cis_only=False)
            table = BlockTable(descriptor, header, blocks, offsets)
            owners = np.minimum(table.blocks["x"], table.blocks["y"])
            starts = table.firsts[np.flatnonzero(np.diff(owners, prepend=-1))]
            cuts = starts[np.flatnonzero(np.diff(starts // _BATCH_PIXELS, prepend=-1))]
            for lo, hi in pairwise([*cuts.tolist(), table.size]):
                yield from _sorted(table, lo, hi, int(offsets[-1]), tmpdir)
        for message in table.warnings:
            warn(f"{self.path}: at {resolution:,} bp, {message}")


def read_header(source: Path) -> HicFile:
    """Check that the file is Juicer's, and read what it holds."""
    with open_hic(source) as (_, header):
        require_storable(source, header.lengths)
        return HicFile(source, header)


def _sorted(
    table: BlockTable, lo: int, hi: int, bins: int, tmpdir: Path | None
) -> Iterator[Triplets]:
    with tempfile.TemporaryFile(dir=tmpdir) as scratch:
        sorter, step = PixelSorter(scratch, bins, bins), max(SHARD, table.grain)
        for at in range(lo, hi, step):
            (rows, columns, counts, _), _ = read_checked(table, at, min(at + step, hi), bins)
            present = counts != 0
            sorter.add((rows.astype(np.int64) * bins + columns)[present], counts[present])
        for keys, counts in sorter.slabs():
            firsts = np.flatnonzero(np.diff(keys, prepend=-1))
            yield Triplets(*np.divmod(keys[firsts], bins), np.add.reduceat(counts, firsts))
