"""Turning the options that name regions, profiles or a prior into one value a bin."""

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
from hicbalance._formats.files import find_matrices, find_one, open_matrix
from hicbalance._formats.record import DIVISIVE_NAMES
from hicbalance._jobs.export import to_track
from hicbalance._jobs.request import Request
from hicbalance._threads import ONE_THREAD

if TYPE_CHECKING:
    from hicbalance._formats.text.bed import Intervals

TARGET_RANGE = 1e6  # Beyond this the balanceability test cannot tell a target from zero.
# The columns to take from a prior that has several: cooler's default, then ours in a .hic file.
USUAL_NAMES = ("weight", "GW_NEWTON", "NEWTON")


class Regions:
    """Reads each file once, and applies it to any number of bin tables."""

    def __init__(self, request: Request, warn: Callable[[str], None]) -> None:
        self._options, self._prior, self._warn = request.options, request.prior, warn
        self._memory = request.resources.memory_bytes
        self._warned: set[str] = set()
        self._files: dict[str, Intervals] = {}
        self._typed: dict[str, list[str]] = {}
        self._by_bin: list[str] = []
        limits = request.resources.memory_bytes, request.resources.spill_dir
        for name in ("blacklist", "include", "targets"):
            value = getattr(self._options, name)
            if name != "targets" and (typed := _typed_regions(value)):
                self._typed[name] = typed
            elif isinstance(value, Path) or is_frame(value):
                from hicbalance._formats.text.bed import read_bed, read_bedgraph

                if name == "targets":
                    self._files[name] = read_bedgraph(value, self._options.targets_column, *limits)
                else:
                    self._files[name] = read_bed(value, name, *limits)
            elif value is not None and (not isinstance(value, list | tuple) or value):
                self._by_bin.append(name)
        named = self._files or self._typed or self._prior
        self.given = bool(named) or self._options.chroms is not None
        self._last: Problem | None = None

    def require_one_size(self, sizes: int) -> None:
        if sizes > 1 and self._by_bin:
            raise OptionError(
                f"{self._by_bin[0]} goes by bin, and a bin is another place at each of the {sizes} "
                "resolutions. Give coordinates, in a file or a data frame, or one resolution."
            )

    def require_other_prior(self, matrix: Address) -> None:
        path, prior = matrix.path, self._prior
        same_file = prior and path.exists() and prior.path.exists() and path.samefile(prior.path)
        if same_file and (matrix.group or "/") in self._prior_groups:
            raise InputError(
                f"is its own {flag('prior')}, so its contacts would count twice. Leave it out.",
                matrix,
            )

    @cached_property
    def _prior_groups(self) -> list[str]:
        return [entry.group for entry in find_matrices(self._prior)] if self._prior else []

    def problem(self, genome: Genome) -> Problem:
        if self._last is None or self._last.genome is not genome:
            masks = self.masks(genome)
            targets = self._targets(genome)
            reference = _read_prior(self._prior, genome) if self._prior else None
            self._last = replace(masks, targets=targets, reference=reference)
        return self._last

    def masks(self, genome: Genome, options: Options | None = None) -> Problem:
        """Return the problem with only the bins that are left out, and no profile or prior."""
        included, chosen = self._bins("include", genome), self._chromosomes(genome)
        if chosen is not None:
            included = chosen if included is None else included & chosen
        blacklist = self._bins("blacklist", genome)
        return Problem(genome, options or self._options, blacklist, included, memory=self._memory)

    @property
    def go_by_bin(self) -> bool:
        """Whether some are given as bin ids, which hold for one resolution only."""
        return bool(self._by_bin)

    def _intervals(self, name: str, genome: Genome) -> "Intervals":
        intervals = self._files[name]
        if genome.names == ("",):
            raise InputError(f"a bare matrix has no coordinates: give it bins=, or {name} by bin")
        return intervals

    def _mention_unknown(self, name: str, genome: Genome) -> None:
        if (warning := self._files[name].unknown(genome)) and warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)

    def _bins(self, name: str, genome: Genome) -> Mask | None:
        if (value := getattr(self._options, name)) is None:
            return None
        if name in self._typed:
            covered = np.zeros(genome.bins, dtype=bool)
            with naming(f"{flag(name)} names no file, so it is read as regions"):
                for region in self._typed[name]:
                    bins = find_region(genome, region)
                    covered[bins.start : bins.stop] = True
            return covered
        if name not in self._files:
            return bin_mask(value, genome.bins, name)
        covered = self._intervals(name, genome).covered(genome)
        self._mention_unknown(name, genome)
        return covered

    def _targets(self, genome: Genome) -> Vector | None:
        if self._options.targets is None:
            return None
        if "targets" in self._files:
            targets = self._intervals("targets", genome).averaged(genome)
            self._mention_unknown("targets", genome)
        else:
            targets = bin_values(self._options.targets, genome.bins, "targets")
        if (faint := (targets > 0) & (targets < targets.max() / TARGET_RANGE)).any():
            raise InputError(
                f"the target of bin {faint.argmax()} is under {1 / TARGET_RANGE:g} of the "
                "largest, the limit. Make it 0 to mask the bin."
            )
        return targets

    def _chromosomes(self, genome: Genome) -> Mask | None:
        if (names := self._options.chroms) is None:
            return None
        listed = names.split(",") if isinstance(names, str) else map(str, names)
        wanted = {name.strip() for name in listed} - {""}
        if not wanted or (wanted - set(genome.names)):
            asked = min(wanted - set(genome.names), default="")
            known = ", ".join(map(repr, genome.names[:5])) + ", ..." * (len(genome.names) > 5)
            raise InputError(f"{flag('chroms')} names {asked!r}, but the map has {known}")
        return np.repeat([name in wanted for name in genome.names], np.diff(genome.offsets))


def _typed_regions(value: Any) -> list[str]:
    """Return the regions in a list of texts, or in one that cannot be meant as a file's name."""
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return list(value)
    if not isinstance(value, Path) or os.path.lexists(value):
        return []
    regions = re.findall(r"[^\s;]+", str(value))
    # A word with a folder or an ending, and no span, is a file that is missing.
    return [] if any(re.search(r"/|\.[A-Za-z][^:]*$", each) for each in regions) else regions


def _read_prior(address: Address, genome: Genome) -> Vector:
    """Return one over each weight of another map, at the bin size of `genome`. NaN is masked."""
    several = len(find_matrices(address)) > 1
    at = find_one(address, [genome.binsize] if several and genome.binsize else None)
    with open_matrix(at) as matrix:
        columns = matrix.columns()
        usual = [name for name in USUAL_NAMES if name in columns]
        record = matrix.record((usual or columns)[0]) if usual or len(columns) == 1 else None
        # A lone column may be anything, such as GC content, unless its name or record tells.
        known = record and (
            usual or record.in_hic or record.name in (*DIVISIVE_NAMES, "SCALE") or record.has_status
        )
        if not (record and known and record.kept.any() and record.converged):
            raise InputError(
                f"{flag('prior')} needs converged weights in a column 'weight'. Balance it first."
            )
        track = to_track(matrix, record, ONE_THREAD, keep_total=False)
        if difference := track.genome.difference(genome):
            raise InputError(f"as {flag('prior')} it needs the sample's bins, but {difference}.")
    return 1 / track.weights


def bin_mask(value: Any, bins: int, name: str) -> Mask:
    """Read bin ids, or one boolean a bin."""
    if isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], np.ndarray):
        (value,) = value  # What np.nonzero returns.
    given = np.asarray(list(value) if isinstance(value, set | frozenset) else value)
    if given.dtype.kind == "b" or np.ma.is_masked(value):  # The order of ids does not matter.
        unambiguous(value, name)
    if given.dtype.kind == "b" and given.shape == (bins,):
        return given.copy()
    mask = np.zeros(bins, dtype=bool)
    if given.size:
        if given.dtype.kind not in "iu" or given.ndim > 1 or given.min() < 0 or given.max() >= bins:
            raise InputError(
                f"{name} must be bin ids below {bins:,} and not negative, one boolean a bin, "
                "regions such as chr2:10M-15M, or a BED path"
            )
        if given.max() <= 1 and given.size >= min(bins, 10):
            raise InputError(f"{name} is all 0 and 1: mask or ids? Give booleans, or each id once.")
        mask[given] = True
    return mask


def bin_values(value: Any, bins: int, name: str) -> Vector:
    """Read one number a bin, taking NaN as 0."""
    given = np.asarray(unambiguous(value, name))
    if given.shape != (bins,) or given.dtype.kind not in "iufb":
        raise InputError(f"{name} must have one number for each of the {bins:,} bins")
    values = np.where(np.isnan(given), 0.0, given).astype(np.float64)
    if (bad := (values < 0) | np.isinf(values)).any():
        raise InputError(
            f"{name} must be finite and not negative, and is {values[bad][0]} at bin {bad.argmax()}"
        )
    return values
