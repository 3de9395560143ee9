"""Turning the options that name regions, profiles or a prior into one value per bin."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hicbalance._arrays import Mask, Vector, unambiguous
from hicbalance._balance.genome import Genome
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.zoom import find_region
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.arrays import is_frame
from hicbalance._formats.base import Matrix
from hicbalance._formats.files import find_matrices, find_one, open_matrix
from hicbalance._formats.record import DIVISIVE_NAMES, Record
from hicbalance._jobs.export import to_track
from hicbalance._jobs.request import Request
from hicbalance._threads import ONE_THREAD

if TYPE_CHECKING:
    from hicbalance._formats.text.bed import Intervals

# If the targets span more than this factor, the balanceability test takes the smallest for 0.
MAX_TARGET_RATIO = 1e6
# The columns to take from a prior that has several: cooler's default, then ours in a .hic file.
USUAL_WEIGHT_NAMES = ("weight", "GW_NEWTON", "NEWTON")
# This many zeros and ones are more likely a mask of integers than the ids of the first two bins.
MIN_AMBIGUOUS_IDS = 10
# A message about an unknown chromosome lists this many of the known ones.
MAX_SHOWN_CHROMOSOMES = 5


class Regions:
    """The blacklist, the included regions, the targets and the prior of a request.

    Each BED or bedGraph file is read once, and can then be applied to any number of bin tables.
    """

    def __init__(self, request: Request, warn: Callable[[str], None]) -> None:
        self._options = request.options
        self._resources = request.resources
        self._prior = request.prior
        self._warn = warn
        self._warned: set[str] = set()
        self._last_problem: Problem | None = None

        # An option is given in one of three ways: as a file or data frame of intervals, as text
        # such as chr2:10M-15M, or as bin ids or values per bin.
        self._intervals: dict[str, Intervals] = {}
        self._typed: dict[str, list[str]] = {}
        self._by_bin: list[str] = []
        for name in ("blacklist", "include", "targets"):
            self._take_option(name)

        has_coordinates = bool(self._intervals or self._typed)
        has_chroms = self._options.chroms is not None
        # Whether any option names places, which a map's chromosomes may fail to match.
        self.given = has_coordinates or has_chroms or self._prior is not None

    def _take_option(self, name: str) -> None:
        value = getattr(self._options, name)
        is_empty_list = isinstance(value, list | tuple) and not value
        if value is None or is_empty_list:
            return
        typed = [] if name == "targets" else _typed_regions(value)
        if typed:
            self._typed[name] = typed
        elif isinstance(value, Path) or is_frame(value):
            self._intervals[name] = self._read_intervals(name, value)
        else:
            self._by_bin.append(name)

    def _read_intervals(self, name: str, source: Any) -> "Intervals":
        # Most runs have no such file, and need not wait for this import.
        from hicbalance._formats.text.bed import read_bed, read_bedgraph

        memory = self._resources.memory_bytes
        tmpdir = self._resources.spill_dir
        if name == "targets":
            return read_bedgraph(source, self._options.targets_column, memory, tmpdir)
        return read_bed(source, name, memory, tmpdir)

    @property
    def go_by_bin(self) -> bool:
        """Whether some option is given by bin, and so holds for one resolution only."""
        return bool(self._by_bin)

    def require_one_size(self, sizes: int) -> None:
        """Refuse an option that is given by bin, if the job has more than one resolution."""
        if sizes > 1 and self._by_bin:
            raise OptionError(
                f"{self._by_bin[0]} goes by bin, and a bin is another place at each of the {sizes} "
                "resolutions. Give coordinates, in a file or a data frame, or one resolution."
            )

    def require_other_prior(self, matrix: Address) -> None:
        """Refuse a matrix that is its own prior."""
        prior = self._prior
        if not (prior and prior.path.exists() and matrix.path.exists()):
            return
        if matrix.path.samefile(prior.path) and (matrix.group or "/") in self._prior_groups:
            raise InputError(
                f"is its own {flag('prior')}, so its contacts would count twice. Leave it out.",
                matrix,
            )

    @cached_property
    def _prior_groups(self) -> list[str]:
        assert self._prior
        return [entry.group for entry in find_matrices(self._prior)]

    def problem(self, genome: Genome) -> Problem:
        """Apply the options to a bin table. Cells share one, so the last answer is kept."""
        if self._last_problem is None or self._last_problem.genome is not genome:
            masks = self.masks(genome)
            targets = self._targets(genome)
            reference = _read_prior(self._prior, genome) if self._prior else None
            self._last_problem = replace(masks, targets=targets, reference=reference)
        return self._last_problem

    def masks(self, genome: Genome, options: Options | None = None) -> Problem:
        """Return the problem with the bins that are left out, but without targets or a prior."""
        included = self._named_bins("include", genome)
        on_chroms = self._bins_on_chroms(genome)
        if included is None:
            included = on_chroms
        elif on_chroms is not None:
            included = included & on_chroms
        blacklist = self._named_bins("blacklist", genome)
        memory = self._resources.memory_bytes
        return Problem(genome, options or self._options, blacklist, included, memory=memory)

    def _named_bins(self, name: str, genome: Genome) -> Mask | None:
        """Return the bins that the option `name` covers, or None if it is not given."""
        value = getattr(self._options, name)
        if value is None:
            return None
        if name in self._typed:
            covered = np.zeros(genome.bins, dtype=bool)
            with naming(f"{flag(name)} names no file, so it is read as regions"):
                for region in self._typed[name]:
                    bins = find_region(genome, region)
                    covered[bins.start : bins.stop] = True
            return covered
        if name in self._intervals:
            _require_coordinates(genome, name)
            covered = self._intervals[name].covered(genome)
            self._warn_of_unknown_chromosomes(name, genome)
            return covered
        return bin_mask(value, genome.bins, name)

    def _targets(self, genome: Genome) -> Vector | None:
        if self._options.targets is None:
            return None
        if "targets" in self._intervals:
            _require_coordinates(genome, "targets")
            targets = self._intervals["targets"].averaged(genome)
            self._warn_of_unknown_chromosomes("targets", genome)
        else:
            targets = bin_values(self._options.targets, genome.bins, "targets")
        too_small = (targets > 0) & (targets < targets.max() / MAX_TARGET_RATIO)
        if too_small.any():
            raise InputError(
                f"the target of bin {too_small.argmax()} is under {1 / MAX_TARGET_RATIO:g} of the "
                "largest, the limit. Make it 0 to mask the bin."
            )
        return targets

    def _warn_of_unknown_chromosomes(self, name: str, genome: Genome) -> None:
        warning = self._intervals[name].unknown(genome)
        if warning and warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)

    def _bins_on_chroms(self, genome: Genome) -> Mask | None:
        """Return the bins of the chromosomes that --chroms names, or None if it is not given."""
        chroms = self._options.chroms
        if chroms is None:
            return None
        names = chroms.split(",") if isinstance(chroms, str) else map(str, chroms)
        wanted = {name.strip() for name in names}
        wanted.discard("")
        unknown = wanted - set(genome.names)
        if unknown or not wanted:
            culprit = min(unknown, default="")
            known = ", ".join(map(repr, genome.names[:MAX_SHOWN_CHROMOSOMES]))
            if len(genome.names) > MAX_SHOWN_CHROMOSOMES:
                known += ", ..."
            raise InputError(f"{flag('chroms')} names {culprit!r}, but the map has {known}")
        is_wanted = [name in wanted for name in genome.names]
        return np.repeat(is_wanted, np.diff(genome.offsets))


def _require_coordinates(genome: Genome, option: str) -> None:
    if genome.names == ("",):
        raise InputError(f"a bare matrix has no coordinates: give it bins=, or {option} by bin")


def _typed_regions(value: Any) -> list[str]:
    """Return the regions in a list of strings, or in one string that cannot be a file's name."""
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return list(value)
    if not isinstance(value, Path) or os.path.lexists(value):
        return []
    words = re.findall(r"[^\s;]+", str(value))
    if any(_looks_like_file(word) for word in words):
        return []
    return words


def _looks_like_file(word: str) -> bool:
    """Tell whether a word has a folder, or a suffix that no `:start-end` follows."""
    return "/" in word or bool(re.search(r"\.[A-Za-z][^:]*$", word))


def _read_prior(address: Address, genome: Genome) -> Vector:
    """Return one over each weight of another map, at the bin size of `genome`. NaN is masked."""
    has_several = len(find_matrices(address)) > 1
    resolutions = [genome.binsize] if has_several and genome.binsize else None
    with open_matrix(find_one(address, resolutions)) as matrix:
        record = _weights_of_prior(matrix)
        if not (record and record.kept.any() and record.converged):
            raise InputError(
                f"{flag('prior')} needs converged weights in a column 'weight'. Balance it first."
            )
        track = to_track(matrix, record, ONE_THREAD, keep_total=False)
        if difference := track.genome.difference(genome):
            raise InputError(f"as {flag('prior')} it needs the sample's bins, but {difference}.")
    return 1 / track.weights


def _weights_of_prior(matrix: Matrix) -> Record | None:
    """Return the column with a usual name, or else a lone column that is known to hold weights."""
    columns = matrix.columns()
    for name in USUAL_WEIGHT_NAMES:
        if name in columns:
            return matrix.record(name)
    if len(columns) != 1:
        return None
    record = matrix.record(columns[0])
    if record is None:
        return None
    # A lone column may be anything, such as GC content, unless its name or attributes tell.
    has_juicer_name = record.name in (*DIVISIVE_NAMES, "SCALE")
    if record.in_hic or has_juicer_name or record.has_status:
        return record
    return None


def bin_mask(value: Any, bins: int, name: str) -> Mask:
    """Read the option `name`, which is given as bin ids or as one boolean per bin."""
    is_from_nonzero = (
        isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], np.ndarray)
    )
    if is_from_nonzero:
        (value,) = value
    if isinstance(value, set | frozenset):
        value = list(value)
    given = np.asarray(value)
    are_booleans = given.dtype.kind == "b"
    # A Series of ids may have any index, because the order of ids does not matter.
    if are_booleans or np.ma.is_masked(value):
        unambiguous(value, name)
    if are_booleans and given.shape == (bins,):
        return given.copy()

    mask = np.zeros(bins, dtype=bool)
    if not given.size:
        return mask
    are_integers = given.dtype.kind in "iu" and given.ndim <= 1
    if not are_integers or given.min() < 0 or given.max() >= bins:
        raise InputError(
            f"{name} must be bin ids below {bins:,} and not negative, one boolean per bin, "
            "regions such as chr2:10M-15M, or a BED path"
        )
    if given.max() <= 1 and given.size >= min(bins, MIN_AMBIGUOUS_IDS):
        raise InputError(f"{name} is all 0 and 1: mask or ids? Give booleans, or each id once.")
    mask[given] = True
    return mask


def bin_values(value: Any, bins: int, name: str) -> Vector:
    """Read the option `name`, which is given as one number per bin. NaN counts as 0."""
    given = np.asarray(unambiguous(value, name))
    if given.shape != (bins,) or given.dtype.kind not in "iufb":
        raise InputError(f"{name} must have one number for each of the {bins:,} bins")
    values = np.where(np.isnan(given), 0.0, given).astype(np.float64)
    invalid = (values < 0) | np.isinf(values)
    if invalid.any():
        first = invalid.argmax()
        raise InputError(
            f"{name} must be finite and not negative, and is {values[first]} at bin {first}"
        )
    return values
