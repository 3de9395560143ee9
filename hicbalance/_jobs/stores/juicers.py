"""The vectors that Juicer's tools ask for by name.

Each chromosome's are independent of the others'. So a new level is solved a few chromosomes at a
time: those fit the processor's cache, and stop as soon as they have converged.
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
from hicbalance._contacts.budget import PER_BIN, WIDEST_PIXEL, spare_bytes
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._formats.juicer.names import FILLABLE, JUICERS
from hicbalance._jit import kernel
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample
from hicbalance._progress import SILENT

# The relative error of a row sum. Juicer's KR stops here too, and version 9 keeps little more.
KR_RTOL = 1e-6
ANY_VARIANCE = 1e18  # cooler's further criterion, in counts squared, would undo that on deep maps.
PART_PIXELS = 1 << 20  # Chromosomes with fewer are solved together, to share the solver's overhead.


class _Solved(NamedTuple):
    coverage: Vector
    weights: Vector  # NaN on a chromosome that has not converged.
    failure: str = ""


def juicers_weights(runner: Runner, sample: Sample, names: Collection[str]) -> dict[str, Vector]:
    """Find those of KR, SCALE, VC and VC_SQRT that are named. KR and SCALE share one array."""
    solves = any(name in FILLABLE for name in names)
    with sample.open() as matrix:
        genome = matrix.genome()
        table = matrix.pixels(cis_only=True)
        if isinstance(table, Level):
            parts = _solve_in_parts(runner, table, genome, solves)
        else:
            parts = [_solve(runner, table, genome, solves)]
    if failures := [part.failure for part in parts if part.failure]:
        runner.progress.warn(f"{sample.address}: KR and SCALE lack a chromosome: {failures[0]}")
    coverage = np.concatenate([part.coverage for part in parts])
    vanilla = 1 / np.where(coverage > 0, coverage, np.nan)
    weights = {"VC": vanilla, "VC_SQRT": np.sqrt(vanilla)}
    weights |= dict.fromkeys(FILLABLE, np.concatenate([part.weights for part in parts]))
    return {name: weights[name] for name in JUICERS if name in names}


def _solve_in_parts(runner: Runner, level: Level, genome: Genome, solves: bool) -> list[_Solved]:
    resources, threads = runner.resources, runner.threads
    # The chromosomes after the last pixel join the last part, since they may not even have bins.
    starts = np.minimum(level.offsets[genome.offsets[:-1]], level.size - 1)
    _, cuts = np.unique(starts // PART_PIXELS, return_index=True)
    parts = [_Part(level, genome, *span) for span in pairwise([*cuts.tolist(), len(starts)])]
    # Each part plans as if it had all the memory, so several run at once only if all would fit.
    everything = WIDEST_PIXEL * level.size + PER_BIN * level.bins
    fits = not resources.memory and 2 * everything < spare_bytes(None)
    # With a large part, the other threads would wait for it. They do better to share each one.
    even = max(part.size for part in parts) * threads.size <= level.size
    at_once = threads.size if fits and even else 1
    request = make_request(
        nproc=threads.size // at_once,
        chunksize=resources.chunksize,
        memory=resources.memory,
        tmpdir=resources.tmpdir,
    )

    def solve(part: _Part) -> _Solved:
        with Runner(request, SILENT) as own_runner:
            solved = _solve(own_runner, part, part.genome, solves)
        threads.progress.advance(part.size)
        return solved

    threads.progress.stage("solving Juicer's vectors", level.size)
    return threads.map(solve, parts, at_once)


def _solve(runner: Runner, table: PixelSource, genome: Genome, solves: bool) -> _Solved:
    options = make_request(preset="juicer", rtol=KR_RTOL, tol=ANY_VARIANCE).options
    problem = Problem(genome, options, memory=runner.resources.memory_bytes)
    with closing(runner.load(table, problem, None).contacts) as contacts:
        coverage = product(contacts, np.ones(genome.bins))
        if not solves:
            return _Solved(coverage, np.full(genome.bins, np.nan))
        result = pipeline.balance(contacts, problem, runner.threads, None)
    converged = result.details.blocks.converged[genome.chromosome_ids()]
    failure = result.message if result.status in ("unconverged", "impossible") else ""
    return _Solved(coverage, np.where(converged, result.weights, np.nan), failure)


class _Part:
    """A run of a level's chromosomes, as a `PixelSource` whose bins count from the first of them.

    `size` counts all the pixels in their rows, and `read` leaves out those that lead elsewhere.
    """

    square, grain, distinct = False, 1, True
    warnings = ()

    def __init__(self, level: Level, genome: Genome, first: int, stop: int) -> None:
        offsets = genome.offsets[first : stop + 1]
        bins = slice(offsets[0], offsets[-1])
        self.genome = replace(
            genome,
            names=genome.names[first:stop],
            offsets=offsets - offsets[0],
            starts=genome.starts[bins],
            ends=genome.ends[bins],
        )
        self._level = level
        self._origin = int(offsets[0])
        self._start = int(level.offsets[offsets[0]])
        self.size = int(level.offsets[offsets[-1]]) - self._start

    def read(self, lo: int, hi: int) -> Pixels:
        pixels = self._level.read(self._start + lo, self._start + hi)
        size = _keep_within(*pixels[:3], self._origin, self.genome.bins)
        return type(pixels)(pixels.rows[:size], pixels.columns[:size], pixels.counts[:size])

    def describe(self, index: int) -> str:
        return "a pixel"


@kernel
def _keep_within(rows: Ids, columns: Ids, counts: Vector, origin: int, bins: int) -> int:
    """Move the pixels among some bins to the front, renumbered, and return how many they are."""
    size = 0
    for k in range(len(rows)):
        row = rows[k] - origin
        column = columns[k] - origin
        at = np.uint64(size)
        rows[at] = row
        columns[at] = column
        counts[at] = counts[k]
        size += column < bins
    if not size:  # A shard may not be empty, and a pixel with no count changes nothing.
        rows[0], columns[0], counts[0] = 0, 0, 0.0
        return 1
    return size
