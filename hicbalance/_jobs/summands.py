"""Opening the inputs of a sum or a match one at a time, and bringing them onto the same contigs."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from hicbalance._balance.zoom import lineage
from hicbalance._errors import InputError, NoContacts, flag, some
from hicbalance._formats.address import Address, naming
from hicbalance._formats.cooler.sharing import SharedBins
from hicbalance._formats.pairs.contigs import Binning, read_sizes
from hicbalance._formats.pairs.detection import PairsOptions
from hicbalance._formats.pairs.source import EmptyPairsSource, PairsSource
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
    """The inputs so far. Add each with `add_pairs` or `add_map`, and then ask for its `part`.

    Adding an input refuses it if its contigs or its assembly do not fit the others'.
    """

    def __init__(self, runner: Runner) -> None:
        reading = runner.request.reading
        self._runner = runner
        # Where the sum's contigs come from, for messages.
        self._reference: object = "chromsizes"
        sizes = reading.chromsizes or {}
        if isinstance(sizes, Path):
            self._reference = sizes
            sizes = read_sizes(sizes)
        self._listing = PairsOptions(
            sizes=sizes,
            format=reading.format,
            columns=reading.columns,
            zero_based=reading.zero_based,
            min_mapq=reading.min_mapq,
            keep=reading.kept_rows,
            assembly=reading.assembly,
        )
        # The contigs of the sum: those of --chromsizes, or else those of the first input.
        self.lengths: Mapping[str, int] = self._listing.sizes
        # Each map's sources, by their resolution.
        self.maps: dict[Address, Mapping[int, Source]] = {}
        # The resolutions of each input that is binned already: a map, or a text table of pixels.
        self.resolutions: dict[Address, set[int]] = {}
        self._pairs_files: dict[Address, PairsSource] = {}
        self._empty_files: dict[Address, EmptyPairsSource] = {}
        self._shared_bins = SharedBins()
        # The breadth of the first map whose bins vary in size, if there is one.
        self._variable_bins_breadth = 0
        # The maps whose contigs are not those of the sum, or are in another order.
        self._to_rearrange: set[Address] = set()
        # The assembly of each input that names one.
        self._assemblies: dict[Address, str] = {}

    @property
    def breadth(self) -> int:
        """The resolution at which the whole sum would be one bin."""
        return self._variable_bins_breadth or sum(self.lengths.values())

    def add_pairs(self, address: Address, stream: BinaryIO | None = None) -> None:
        """Add a pairs file, or any other text file of contacts. A `stream` stands in for it."""
        storing = self._runner.request.storing
        try:
            source = PairsSource(address, self._listing, self._runner, stream)
        except NoContacts as error:
            # An empty file adds nothing to a sum, but a match has no use for an empty sample.
            is_match = bool(storing.output_formats)
            if is_match:
                raise
            self._empty_files[address] = EmptyPairsSource(address, error)
            return
        self._pairs_files[address] = source
        self._require_same_contigs(address, source.lengths)
        self._require_same_lengths(address, source.lengths)
        source.lengths = self.lengths
        is_first = len(self._pairs_files) == 1
        if is_first and storing.suffixes != [".hic"]:
            require_ascii(self._reference, self.lengths)
        if source.binsize:
            self.resolutions[address] = {source.binsize}
        self._note_assembly(address, source.assembly)

    def add_map(self, address: Address, levels: Mapping[int, Source]) -> None:
        """Add a cooler, a cell or a .hic file, given as its source at each resolution."""
        if address.is_cell:
            levels = {size: self._shared_bins.cell(source) for size, source in levels.items()}
        self.maps[address] = levels
        self.resolutions[address] = set(levels)
        coarsest = max(levels)
        heading = levels[coarsest].heading()
        if not heading.genome.binsize and not self._variable_bins_breadth:
            self._variable_bins_breadth = heading.breadth(coarsest)

        lengths = heading.chromosomes
        if self._listing.sizes:
            # --chromsizes picks the contigs, so a map may have more or fewer.
            self._require_same_lengths(address, lengths)
            if lengths.keys().isdisjoint(self.lengths):
                raise InputError(f"has none of the contigs in {self._reference}.", address)
        else:
            self._require_same_contigs(address, lengths)
        if list(lengths) != list(self.lengths):
            self._to_rearrange.add(address)
        self._note_assembly(address, known_assembly(heading.attributes.get(ASSEMBLY)))

    def require_rows(self) -> None:
        """Refuse the inputs if they are all pairs files without a row."""
        if not self._pairs_files and not self.maps:
            first = next(iter(self._empty_files.values()))
            raise first.error

    def part(self, address: Address, root: int, binning: Binning | None) -> tuple[Source, int]:
        """Return an input's source, and the factor that brings it to the resolution `root`."""
        # An input that names no assembly has the same contigs as those that do.
        first_named = next(iter(self._assemblies.values()), None)
        assembly = self._listing.assembly or self._assemblies.get(address, first_named)

        pairs_file = self._pairs_files.get(address) or self._empty_files.get(address)
        if pairs_file:
            assert binning
            pairs_file.binning = binning
            pairs_file.assembly = assembly
            return pairs_file, 1

        with naming(address.path):
            parents = lineage(self.maps[address], [root])
        # A resolution that is stored has no parent.
        size = parents[root] or root
        source = self.maps[address][size]
        self._runner.regions.require_other_prior(source.address)
        if address in self._to_rearrange:
            source = Rearranged(source, self.lengths)
        if assembly:
            source = Named(source, assembly)
        return source, root // size

    def _require_same_contigs(self, address: Address, lengths: Mapping[str, int]) -> None:
        """Refuse an input with other contigs than the sum. The first input sets those contigs."""
        if not self.lengths:
            self.lengths = lengths
            self._reference = address
        if lengths is self.lengths or lengths.keys() == self.lengths.keys():
            return
        extra = [name for name in lengths if name not in self.lengths]
        missing = [name for name in self.lengths if name not in lengths]
        if len(extra) == len(lengths):
            raise InputError(
                f"is not on the assembly of {self._reference}: its chromosome 1 is {extra[0]!r}, "
                f"not {missing[0]!r}, and they have none in common.",
                address,
            )
        self._require_same_lengths(address, lengths)
        differences = []
        if extra:
            differences.append(f"has {some(extra, 3, repr)}")
        if missing:
            differences.append(f"lacks {some(missing, 3, repr)}")
        raise InputError(
            f"{' and '.join(differences)}, unlike {self._reference}. List the contigs to keep in a "
            f"file of sizes, and give it as {flag('chromsizes')}.",
            address,
        )

    def _require_same_lengths(self, address: Address, lengths: Mapping[str, int]) -> None:
        """Refuse an input in which one of the sum's contigs has another length."""
        if lengths is self.lengths or lengths == self.lengths:
            return
        for name, length in lengths.items():
            expected = self.lengths.get(name, length)
            if length != expected:
                raise InputError(
                    f"is not on the assembly of {self._reference}: {name!r} has {length:,} bases, "
                    f"not {expected:,}.",
                    address,
                )

    def _note_assembly(self, address: Address, name: str | None) -> None:
        """Note the assembly that an input names, and object if an earlier one named another."""
        if not name or self._listing.assembly:
            return
        self._assemblies[address] = name
        first, first_name = next(iter(self._assemblies.items()))
        if name.lower() == first_name.lower():
            return
        message = (
            f"names the assembly {name!r}, and {first} names {first_name!r}. If they are one, give "
            f"its name as {flag('assembly')}."
        )
        # Two maps with equal bins agree, whatever their assemblies are called. The sizes of a
        # pairs file prove nothing, since they may come from any file.
        if address in self._pairs_files or first in self._pairs_files:
            raise InputError(message, address)
        self._runner.progress.warn(f"{address}: {message}")
