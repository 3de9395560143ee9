"""Computing the vectors that Juicer's tools ask for by name: KR, SCALE, VC and VC_SQRT.

Each chromosome's vector is independent of the others. So a new file's matrix is solved in parts of
a few chromosomes, which fit the processor's cache and stop as soon as they have converged.
"""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Vector
from hicbalance._balance import pipeline
from hicbalance._balance.genome import Genome
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._contacts.budget import MAX_PIXEL_BYTES, SOLVER_BYTES_PER_BIN, spare_bytes
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._formats.juicer.names import FILLABLE, JUICERS
from hicbalance._jit import kernel
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample
from hicbalance._progress import SILENT

# The relative error of a row sum. Juicer's KR stops here too, and the single precision of a
# version 9 file holds little more.
KR_RTOL = 1e-6
# This turns off cooler's further criterion, a variance in counts squared, which on deep maps would
# be far stricter than KR_RTOL.
ANY_VARIANCE = 1e18
# Chromosomes with fewer pixels than this are solved together, to share the solver's overhead.
PART_PIXELS = 1 << 20


class _Solved(NamedTuple):
    coverage: Vector
    # These are NaN on a chromosome that has not converged, and `failure` then says why.
    weights: Vector
    failure: str = ""


def juicers_weights(runner: Runner, sample: Sample, names: Collection[str]) -> dict[str, Vector]:
    """Return the weights for some of Juicer's names. KR and SCALE share one array."""
    balance = any(name in FILLABLE for name in names)
    with sample.open() as matrix:
        genome = matrix.genome()
        table = matrix.pixels(cis_only=True)
        if isinstance(table, Level):
            parts = _solve_in_parts(runner, table, genome, balance)
        else:
            parts = [_solve(runner, table, genome, balance)]
    failures = [part.failure for part in parts if part.failure]
    if failures:
        runner.progress.warn(f"{sample.address}: KR and SCALE lack a chromosome: {failures[0]}")

    coverage = np.concatenate([part.coverage for part in parts])
    inverse_coverage = 1 / np.where(coverage > 0, coverage, np.nan)
    balanced = np.concatenate([part.weights for part in parts])
    weights = {
        "KR": balanced,
        "SCALE": balanced,
        "VC": inverse_coverage,
        "VC_SQRT": np.sqrt(inverse_coverage),
    }
    return {name: weights[name] for name in JUICERS if name in names}


def _solve_in_parts(runner: Runner, level: Level, genome: Genome, balance: bool) -> list[_Solved]:
    resources = runner.resources
    threads = runner.threads
    parts = _split(level, genome)
    parts_at_once = threads.size if _suit_one_thread_each(runner, level, parts) else 1
    request = make_request(
        nproc=threads.size // parts_at_once,
        chunksize=resources.chunksize,
        memory=resources.memory,
        tmpdir=resources.tmpdir,
    )

    def solve_part(part: _Part) -> _Solved:
        with Runner(request, SILENT) as own_runner:
            solved = _solve(own_runner, part, part.genome, balance)
        threads.progress.advance(part.size)
        return solved

    threads.progress.stage("solving Juicer's vectors", level.size)
    return threads.map(solve_part, parts, parts_at_once)


def _split(level: Level, genome: Genome) -> list["_Part"]:
    """Cut a matrix between chromosomes, into parts of about PART_PIXELS pixels or more."""
    first_pixels = level.offsets[genome.offsets[:-1]]
    # The chromosomes after the last pixel join the last part, since they may not even have bins.
    first_pixels = np.minimum(first_pixels, level.size - 1)
    _, first_chromosomes = np.unique(first_pixels // PART_PIXELS, return_index=True)
    bounds = [*first_chromosomes.tolist(), len(first_pixels)]
    return [_Part(level, genome, first, stop) for first, stop in pairwise(bounds)]


def _suit_one_thread_each(runner: Runner, level: Level, parts: list["_Part"]) -> bool:
    """Tell whether to solve several parts at once, instead of each in turn on all the threads."""
    # Each part plans as if it had all the memory, so all of them together must fit with ease.
    total_bytes = MAX_PIXEL_BYTES * level.size + SOLVER_BYTES_PER_BIN * level.bins
    all_fit = not runner.resources.memory and 2 * total_bytes < spare_bytes(None)
    # The other threads would wait for a part that is larger than one thread's share.
    largest = max(part.size for part in parts)
    are_even = largest * runner.threads.size <= level.size
    return all_fit and are_even


def _solve(runner: Runner, table: PixelSource, genome: Genome, balance: bool) -> _Solved:
    """Measure the cis coverage and, with `balance`, balance each chromosome as Juicer does."""
    options = make_request(preset="juicer", rtol=KR_RTOL, tol=ANY_VARIANCE).options
    problem = Problem(genome, options, memory=runner.resources.memory_bytes)
    with closing(runner.load(table, problem, None).contacts) as contacts:
        coverage = product(contacts, np.ones(genome.bins))
        if not balance:
            return _Solved(coverage, np.full(genome.bins, np.nan))
        result = pipeline.balance(contacts, problem, runner.threads, None)
    converged = result.details.blocks.converged[genome.chromosome_ids()]
    weights = np.where(converged, result.weights, np.nan)
    if result.status in ("unconverged", "impossible"):
        return _Solved(coverage, weights, failure=result.message)
    return _Solved(coverage, weights)


class _Part:
    """Consecutive chromosomes of a matrix, as a `PixelSource` whose bins are numbered from 0.

    `size` counts all the pixels in their rows, but `read` drops those whose column lies beyond.
    """

    square = False
    grain = 1
    distinct = True
    warnings = ()

    def __init__(self, level: Level, genome: Genome, first: int, stop: int) -> None:
        offsets = genome.offsets[first : stop + 1]
        first_bin = int(offsets[0])
        stop_bin = int(offsets[-1])
        self.genome = replace(
            genome,
            names=genome.names[first:stop],
            offsets=offsets - first_bin,
            starts=genome.starts[first_bin:stop_bin],
            ends=genome.ends[first_bin:stop_bin],
        )
        self._level = level
        self._first_bin = first_bin
        self._first_pixel = int(level.offsets[first_bin])
        self.size = int(level.offsets[stop_bin]) - self._first_pixel

    def read(self, lo: int, hi: int) -> Pixels:
        pixels = self._level.read(self._first_pixel + lo, self._first_pixel + hi)
        kept = _keep_within(
            pixels.rows, pixels.columns, pixels.counts, self._first_bin, self.genome.bins
        )
        # The type of the pixels says whether they still need checking, so it is kept.
        return type(pixels)(pixels.rows[:kept], pixels.columns[:kept], pixels.counts[:kept])

    def describe(self, index: int) -> str:
        return "a pixel"


@kernel
def _keep_within(rows: Ids, columns: Ids, counts: Vector, first_bin: int, bins: int) -> int:
    """Move the pixels among some bins to the front, renumbered, and return how many they are."""
    size = 0
    for k in range(len(rows)):
        row = rows[k] - first_bin
        column = columns[k] - first_bin
        # Every pixel is written, which avoids a branch. The next overwrites one that lies outside.
        at = np.uint64(size)
        rows[at] = row
        columns[at] = column
        counts[at] = counts[k]
        size += column < bins
    if not size:
        # A shard may not be empty, and a pixel with no count changes nothing.
        rows[0] = 0
        columns[0] = 0
        counts[0] = 0.0
        return 1
    return size
