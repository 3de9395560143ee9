"""Planning a new file: which resolutions the inputs have, and which ones are to be written."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import expand, lineage, merge_bins
from hicbalance._contacts.budget import (
    BYTES_PER_BUILT_BIN,
    INDEX_BYTES_PER_BIN,
    overhead,
    require_room,
)
from hicbalance._contacts.level import load_compiler
from hicbalance._errors import InputError, OptionError, flag, some
from hicbalance._formats.address import Address, naming, require_distinct
from hicbalance._formats.cooler.loading import Taking, cooler_sources
from hicbalance._formats.files import is_hic, is_map
from hicbalance._formats.juicer.matrix import hic_sources
from hicbalance._formats.safe.foreign import may_be_pairs
from hicbalance._formats.sources import MapMetadata, Named, Source, Summed
from hicbalance._jobs.request import PAIRS_OPTIONS, Reading
from hicbalance._jobs.runner import Runner
from hicbalance._progress import SILENT

# Pairs have no bins of their own, so a progression of resolutions starts here for them.
PAIRS_BASE_RESOLUTION = 1000
MAX_LISTED_RESOLUTIONS = 20

# These are the pixel columns to sum, each with the type that was asked for it, if any.
Fields = Mapping[str, np.dtype[Any] | None]
_ONLY_COUNTS: Fields = {"count": None}


class Plan(NamedTuple):
    """What a new file is made from, and what it is to hold."""

    inputs: Sequence[Path]
    # These are the resolutions that can be read, by their bin sizes.
    stored: Mapping[int, Source]
    # These are the resolutions to write.
    sizes: set[int]
    fields: Fields
    # This decides between an .mcool and a .cool, where the output's name does not.
    nested: bool


class CommonBase(NamedTuple):
    """Several inputs, brought to the largest bin size that divides all the `sizes` to write."""

    binsize: int
    # Each input has a source, and the factor that coarsens that source to `binsize`.
    parts: list[tuple[Source, int]]
    sizes: set[int]


def make_plan(runner: Runner, addresses: Sequence[Address]) -> Plan:
    """Plan a conversion. Options that do not fit the inputs are refused now, before long work."""
    reading = runner.request.reading
    fields = parse_fields(reading.fields)
    if runner.request.storing.balance and "count" not in fields:
        raise OptionError(
            f"balancing needs the counts. Add {flag('fields', 'count')}, or "
            f"{flag('balance', False)}."
        )
    stored, sizes = _open_inputs(runner, addresses, fields)
    base = min(stored)
    # Any resolution of a .hic file gives its chromosomes, and the finest may not be wanted.
    heading_size = max(stored) if is_hic(addresses[0].path) else base
    heading = stored[heading_size].heading()

    _add_base_uris(runner, stored, addresses[0], heading, fields)
    if reading.assembly:
        stored = {size: Named(source, reading.assembly) for size, source in stored.items()}
    for source in stored.values():
        runner.regions.require_other_prior(source.address)
    if not sizes:
        sizes = _sizes_from_one_map(runner, set(stored), base, heading)
    runner.regions.require_one_size(len(sizes))
    _require_iced_fits(runner, len(addresses), base, sizes)

    finest = min(sizes)
    with naming(addresses[0].path):
        parents = lineage(stored, sizes)
        parent = parents[finest] or finest
        if min(parents) < parent:
            # The finest resolution that is read decides the memory, and its heading checks that.
            stored[min(parents)].heading()
        if parent != heading_size:
            heading = stored[parent].heading()
        _require_room_to_build(runner, heading.genome, resolutions=len(parents))
    _require_regions_fit(runner, heading.genome, factor=finest // parent)

    inputs = [address.path for address in addresses]
    nested = bool(reading.resolutions) or not reading.bins
    return Plan(inputs, stored, sizes, fields, nested)


def _open_inputs(
    runner: Runner, addresses: Sequence[Address], fields: Fields
) -> tuple[dict[int, Source], set[int]]:
    """Return the sources by bin size. For pairs and sums, also return the sizes to write."""
    pairs_inputs = _find_pairs_inputs(runner, addresses)
    if not pairs_inputs and len(addresses) == 1:
        return _sources(runner, addresses[0], fields), set()
    common = common_base(runner, addresses)
    if len(common.parts) > 1:
        return {common.binsize: Summed(common.parts)}, common.sizes
    source, _ = common.parts[0]
    return {common.binsize: source}, common.sizes


def _add_base_uris(
    runner: Runner, stored: dict[int, Source], main: Address, heading: MapMetadata, fields: Fields
) -> None:
    """Add the resolutions of any further coolers, which must have the chromosomes of `heading`."""
    for address in runner.request.reading.base_uris:
        more = _sources(runner, address, fields)
        repeated = stored.keys() & more.keys()
        if repeated:
            size = min(repeated)
            _require_same_matrix(stored[size].address, more[size].address)
        if _filled_chromosomes(more[min(more)].heading()) != _filled_chromosomes(heading):
            raise InputError(
                f"has other chromosomes than {main}. Give {flag('base_uris')} the same map.",
                address,
            )
        stored.update(more)


def _sizes_from_one_map(
    runner: Runner, stored: set[int], base: int, heading: MapMetadata
) -> set[int]:
    """Choose the resolutions to write from those that were asked for and those that it has."""
    reading = runner.request.reading
    terms = reading.resolutions
    if not terms and not reading.only:
        terms = ("B",)
    has_variable_bins = not heading.genome.binsize
    asked = expand(terms, base, heading.breadth(base), runner.progress.warn, has_variable_bins)
    if reading.only and asked:
        return asked
    return asked | stored


def _require_iced_fits(runner: Runner, inputs: int, base: int, sizes: set[int]) -> None:
    if not runner.request.storing.iced:
        return
    if inputs > 1:
        raise OptionError(f"{flag('iced')} is for one of HiC-Pro's matrices, and not for a sum")
    if not runner.request.reading.bins:
        raise OptionError(f"{flag('iced')} is for HiC-Pro's matrix, which needs {flag('bins')}")
    if base not in sizes:
        raise OptionError(
            f"{flag('iced')} needs the matrix's own resolution. Add {base} to "
            f"{flag('resolutions')}."
        )


def _require_room_to_build(runner: Runner, genome: Genome, *, resolutions: int) -> None:
    """Refuse a bin table that is too large for the memory, once the compiler has taken its part."""
    load_compiler()
    for_balancing = 0
    if runner.request.storing.balance:
        per_bin = BYTES_PER_BUILT_BIN if resolutions > 1 else INDEX_BYTES_PER_BIN
        for_balancing = overhead(genome.bins, per_bin)
    require_room(runner.resources.memory_bytes, genome.bins, for_balancing)


def _require_regions_fit(runner: Runner, genome: Genome, *, factor: int) -> None:
    """Try the blacklist and the other options for regions on the finest bins to be written."""
    if factor > 1:
        genome, _ = merge_bins(genome, factor)
    runner.regions.problem(genome)


def common_base(runner: Runner, addresses: Sequence[Address]) -> CommonBase:
    """Open pairs or several maps, and choose the resolutions that are to be made from them."""
    from hicbalance._formats.pairs.contigs import Binning
    from hicbalance._jobs.summands import Summands

    reading = runner.request.reading
    pairs_inputs = _find_pairs_inputs(runner, addresses)
    for option in ("fields", "base_uris"):
        if getattr(reading, option):
            raise OptionError(f"{flag(option)} is for one cooler, and not for pairs files or sums")
    # This comes before they are opened, since a pipe can be read only once.
    require_distinct(pairs_inputs)

    summands = Summands(runner)
    frames = {frame.address: frame for frame in reading.frames}
    pairs_addresses = set(pairs_inputs)
    for address in runner.progress.each("opening", addresses, "inputs"):
        if address in frames:
            summands.add_pairs(address, frames[address].open(with_mapq=bool(reading.min_mapq)))
        elif address in pairs_addresses:
            summands.add_pairs(address)
        else:
            summands.add_map(address, _sources(runner, address, _ONLY_COUNTS))
    summands.require_rows()
    matrices = []
    for sources in summands.maps.values():
        matrices += [source.address for source in sources.values()]
    require_distinct(matrices)

    sizes = _common_sizes(runner, summands.resolutions, summands.breadth)
    binsize = math.gcd(*sizes)
    binning = Binning(summands.lengths, binsize, sizes) if pairs_inputs else None
    parts = [summands.part(address, binsize, binning) for address in addresses]
    return CommonBase(binsize, parts, sizes)


def _common_sizes(runner: Runner, stored: Mapping[Address, set[int]], breadth: int) -> set[int]:
    """Choose the resolutions of a sum. `stored` has those of each input that has bins."""
    terms = runner.request.reading.resolutions
    warn = runner.progress.warn
    finest_of_each = [min(sizes) for sizes in stored.values()]
    base = math.lcm(*finest_of_each) if stored else PAIRS_BASE_RESOLUTION
    asked = expand(terms, base, breadth, warn)
    if asked:
        return asked
    if not stored:
        # A user who asked for no resolution gets no warning about the default ones.
        return expand(["4DN"], base, breadth, warn if terms else SILENT.warn)

    in_any = set.union(*stored.values())
    in_all = set.intersection(*stored.values())
    sizes = in_all or {base}
    if ".cool" not in runner.request.storing.suffixes:
        sizes |= {size for size in in_any if size % base == 0}
    left_out = sorted(in_any - sizes)
    if left_out:
        written = some(sorted(sizes), MAX_LISTED_RESOLUTIONS)
        warn(f"{_why_left_out(left_out, stored)} The output has {written}.")
    return sizes


def _why_left_out(left_out: Sequence[int], stored: Mapping[Address, set[int]]) -> str:
    noun = "resolutions" if len(left_out) > 1 else "resolution"
    opening = f"left out the {noun} {some(left_out, MAX_LISTED_RESOLUTIONS)}"
    finest = left_out[0]
    for address, sizes in stored.items():
        can_make_it = any(finest % size == 0 for size in sizes)
        if not can_make_it:
            return f"{opening}: {address} cannot give {finest}."
    return f"{opening}, which not every input has."


def _find_pairs_inputs(runner: Runner, addresses: Sequence[Address]) -> list[Address]:
    """Return the inputs that hold pairs. Refuse any option for text that no input can use."""
    reading = runner.request.reading
    if reading.frames:
        _require_options_fit_frames(reading)
    if reading.bins:
        # With a file of bins, every text input is a HiC-Pro matrix.
        pairs_inputs = []
        text_inputs = [address for address in addresses if not is_map(address.path)]
        if not text_inputs:
            raise OptionError(f"{flag('bins')} is for HiC-Pro's matrices, and no input is one")
    else:
        frames = {frame.address for frame in reading.frames}
        pairs_inputs = [each for each in addresses if each in frames or may_be_pairs(each.path)]
        text_inputs = pairs_inputs
    for address in text_inputs:
        if address.group not in (None, "/"):
            raise OptionError("is text, and has no ::GROUP.", address.path)
    if not pairs_inputs:
        _refuse_options_for_pairs(runner, addresses)
    return pairs_inputs


def _require_options_fit_frames(reading: Reading) -> None:
    for option in ("bins", "format", "columns"):
        if getattr(reading, option) is not None:
            raise OptionError(
                f"{flag(option)} is for text files, and an input is a data frame, whose columns "
                "are found by their names. Leave it out."
            )
    if not reading.chromsizes:
        raise OptionError(
            f"a data frame of pairs needs {flag('chromsizes')}, the length of each chromosome. "
            "Give a Series, a dict, or the path of a chrom.sizes file."
        )


def _refuse_options_for_pairs(runner: Runner, addresses: Sequence[Address]) -> None:
    """Refuse any option for reading pairs, since none of these inputs holds pairs."""
    reading = runner.request.reading
    for option in PAIRS_OPTIONS:
        is_given = getattr(reading, option) is not getattr(Reading, option)
        # The sizes also choose the chromosomes of a sum of maps.
        is_used = option == "chromsizes" and len(addresses) > 1
        if is_given and not is_used:
            # An input may be a pairs file that is missing, and opening it gives the better message.
            for address in addresses:
                _sources(runner, address, _ONLY_COUNTS)
            raise OptionError(f"{flag(option)} is for pairs files, and no input is one")


def _sources(runner: Runner, address: Address, fields: Fields) -> dict[int, Source]:
    """Return the resolutions that a map has, by their bin sizes. Variable bins have the size 1."""
    reading = runner.request.reading
    storing = runner.request.storing
    memory = runner.resources.memory_bytes
    if reading.fields and (reading.bins or is_hic(address.path)):
        raise OptionError(f"{flag('fields')} is for the columns of a cooler", address)
    if reading.bins and not is_map(address.path):
        from hicbalance._formats.text.hicpro import HicProSource

        source = HicProSource(address, reading.bins, memory, runner.resources.spill_dir)
        return {source.heading().genome.binsize or 1: source}
    if is_hic(address.path):
        return hic_sources(address, memory)

    stale_columns = {"weight", storing.name}
    taking = Taking(list(fields), not reading.fields, stale_columns, memory, storing.balance)
    sources: dict[int, Source] = {}
    for size, cooler in cooler_sources(address, taking, runner.progress):
        first = sources.setdefault(size, cooler)
        _require_same_matrix(first.address, cooler.address)
    return sources


def _require_same_matrix(first: Address, second: Address) -> None:
    """Refuse two different matrices that have the same resolution."""
    if first == second:
        return
    if first.is_cell and second.is_cell:
        raise InputError(
            f"holds several cells, where one sample is needed. Name one, as in {first}, or sum "
            "them with `hicbalance convert`.",
            second.path,
        )
    raise InputError(
        f"has the same resolution as {first}. Give one matrix for each, with a path like {first}",
        second,
    )


def _filled_chromosomes(heading: MapMetadata) -> list[tuple[str, int]]:
    """Return the name and length of each chromosome that has bins."""
    genome = heading.genome
    bin_counts = np.diff(genome.offsets)
    table = zip(genome.names, heading.chromosome_lengths, bin_counts, strict=True)
    return [(name, length) for name, length, bins in table if bins]


def default_output(address: Address) -> Path:
    """Return the name that `zoomify` gives to the .mcool of a .cool."""
    name = address.path.name.replace(".cool", ".mcool")
    if name == address.path.name:
        raise OptionError(
            f"is not named .cool, so name the output with {flag('output')}.", address.path
        )
    return address.path.with_name(name)


def parse_fields(specifiers: Sequence[str]) -> Fields:
    """Read cooler's ``name:dtype=TYPE,agg=sum``. Without any, only the counts are summed."""
    if not specifiers:
        return _ONLY_COUNTS
    fields: dict[str, np.dtype[Any] | None] = {}
    for specifier in specifiers:
        name, _, settings = specifier.partition(":")
        fields[name] = _asked_type(specifier, settings) if settings else None
    return fields


def _asked_type(specifier: str, settings: str) -> np.dtype[Any] | None:
    """Check the settings after a field's name, and return any type that they ask for."""
    dtype = None
    for setting in settings.split(","):
        key, _, value = setting.strip().partition("=")
        if key == "dtype":
            dtype = _number_type(specifier, value)
        elif key != "agg":
            raise OptionError(
                f"{flag('fields')} {specifier}: only dtype= and agg= may follow the name"
            )
        elif value != "sum":
            raise OptionError(
                f"{flag('fields')} {specifier}: agg={value} is not supported, only sum. "
                "`cooler zoomify` has the others."
            )
    return dtype


def _number_type(specifier: str, name: str) -> np.dtype[Any]:
    with suppress(TypeError, ValueError, SyntaxError):
        dtype = np.dtype(name)
        if dtype.kind in "iuf" and dtype.itemsize <= 8:
            return dtype.newbyteorder("=")
    raise OptionError(
        f"{flag('fields')} {specifier}: the dtype must be a number's, such as int64 or float"
    )
