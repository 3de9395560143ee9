"""The inputs of a sum or a match, opened one at a time and brought onto the same contigs."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from hicbalance._balance.zoom import lineage
from hicbalance._errors import InputError, NoContacts, flag, some
from hicbalance._formats.address import Address, naming
from hicbalance._formats.cooler.sharing import SharedBins
from hicbalance._formats.lists.choice import Listing
from hicbalance._formats.lists.contigs import Binning, read_sizes
from hicbalance._formats.lists.source import EmptyList, ListSource
from hicbalance._formats.sources import (
    ASSEMBLY,
    Named,
    Rearranged,
    Source,
    known_assembly,
    require_ascii,
)
from hicbalance._jobs.runner import Runner


class Summands:
    """`lengths` are the contigs of --chromsizes, or else those of the first input."""

    def __init__(self, runner: Runner) -> None:
        self._runner, reading = runner, runner.request.reading
        self._owner: object = "chromsizes"  # Where the lengths come from.
        sizes = reading.chromsizes or {}
        if isinstance(sizes, Path):
            self._owner = sizes
            sizes = read_sizes(sizes)
        self._listing = Listing(
            sizes=sizes,
            format=reading.format,
            columns=reading.columns,
            zero_based=reading.zero_based,
            min_mapq=reading.min_mapq,
            keep=reading.kept_rows,
            assembly=reading.assembly,
        )
        self.lengths: Mapping[str, int] = self._listing.sizes
        self._lists: dict[Address, ListSource] = {}
        self._empty: dict[Address, EmptyList] = {}
        self.maps: dict[Address, Mapping[int, Source]] = {}
        self.levels: dict[Address, set[int]] = {}  # Of maps, and of tables of pixels.
        self._shared_bins = SharedBins()
        self._map_breadth = 0
        self._rearranged: set[Address] = set()
        self._assemblies: dict[Address, str] = {}  # Of the inputs that name one.

    @property
    def breadth(self) -> int:
        """The size at which the whole sum would be one bin."""
        return self._map_breadth or sum(self.lengths.values())

    def add_list(self, address: Address, stream: BinaryIO | None = None) -> None:
        try:
            source = ListSource(address, self._listing, self._runner, stream)
        except NoContacts as error:
            if self._runner.request.storing.output_formats:  # A match has no use for such a sample.
                raise
            self._empty[address] = EmptyList(address, error)
            return
        self._lists[address] = source
        self._require_same_contigs(address, source.lengths)
        self._require_same_lengths(address, source.lengths)
        source.lengths = self.lengths
        if len(self._lists) == 1 and self._runner.request.storing.suffixes != [".hic"]:
            require_ascii(self._owner, self.lengths)
        if source.binsize:
            self.levels[address] = {source.binsize}
        self._note_assembly(address, source.assembly)

    def add_map(self, address: Address, levels: Mapping[int, Source]) -> None:
        if address.is_cell:
            levels = {size: self._shared_bins.cell(source) for size, source in levels.items()}
        self.maps[address] = levels
        self.levels[address] = set(levels)
        heading = levels[max(levels)].heading()
        own = heading.chromosomes
        if not heading.genome.binsize:
            self._map_breadth = self._map_breadth or heading.breadth(max(levels))
        if self._listing.sizes:
            self._require_same_lengths(address, own)
            if own.keys().isdisjoint(self.lengths):
                raise InputError(f"has none of the contigs in {self._owner}.", address)
        else:
            self._require_same_contigs(address, own)
        if list(own) != list(self.lengths):
            self._rearranged.add(address)
        self._note_assembly(address, known_assembly(heading.attributes.get(ASSEMBLY)))

    def require_rows(self) -> None:
        """Refuse the inputs if they are all lists without rows."""
        if not (self._lists or self.maps):
            raise next(iter(self._empty.values())).error

    def part(self, address: Address, root: int, binning: Binning | None) -> tuple[Source, int]:
        """Return an input's source, and the factor that brings it to the bin size `root`."""
        # An input that names no assembly has the same contigs as those that do.
        first = next(iter(self._assemblies.values()), None)
        assembly = self._listing.assembly or self._assemblies.get(address, first)
        listed = self._lists.get(address) or self._empty.get(address)
        if listed:
            assert binning
            listed.binning, listed.assembly = binning, assembly
            return listed, 1
        with naming(address.path):
            size = lineage(self.maps[address], [root])[root] or root
        source = self.maps[address][size]
        self._runner.regions.require_other_prior(source.address)
        if address in self._rearranged:
            source = Rearranged(source, self.lengths)
        if assembly:
            source = Named(source, assembly)
        return source, root // size

    def _require_same_contigs(self, address: Address, own: Mapping[str, int]) -> None:
        if not self.lengths:
            self.lengths, self._owner = own, address
        if own is self.lengths or own.keys() == self.lengths.keys():
            return
        extra = [name for name in own if name not in self.lengths]
        missing = [name for name in self.lengths if name not in own]
        if len(extra) == len(own):
            raise InputError(
                f"is not on the assembly of {self._owner}: its chromosome 1 is {extra[0]!r}, not "
                f"{missing[0]!r}, and they have none in common.",
                address,
            )
        self._require_same_lengths(address, own)
        differences = [f"has {some(extra, 3, repr)}"] if extra else []
        differences += [f"lacks {some(missing, 3, repr)}"] if missing else []
        raise InputError(
            f"{' and '.join(differences)}, unlike {self._owner}. List the contigs to keep in a "
            f"file of sizes, and give it as {flag('chromsizes')}.",
            address,
        )

    def _require_same_lengths(self, address: Address, own: Mapping[str, int]) -> None:
        if own is self.lengths or own == self.lengths:
            return
        for name, length in own.items():
            if self.lengths.get(name, length) != length:
                raise InputError(
                    f"is not on the assembly of {self._owner}: {name!r} has {length:,} bases, not "
                    f"{self.lengths[name]:,}.",
                    address,
                )

    def _note_assembly(self, address: Address, name: str | None) -> None:
        if not name or self._listing.assembly:
            return
        self._assemblies[address] = name
        first, expected = next(iter(self._assemblies.items()))
        if name.lower() == expected.lower():
            return
        message = (
            f"names the assembly {name!r}, and {first} names {expected!r}. If they are one, give "
            f"its name as {flag('assembly')}."
        )
        # Equal bins show that maps agree. A list's sizes may come from any file.
        if address in self._lists or first in self._lists:
            raise InputError(message, address)
        self._runner.progress.warn(f"{address}: {message}")
