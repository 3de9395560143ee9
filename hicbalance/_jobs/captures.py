"""Deciding once, for all the levels of a file, whether its map is a region capture."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.audit import Tally
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.stretches import (
    Stretch,
    find_capture,
    is_concentrated,
    stretches_of,
    touched,
)
from hicbalance._contacts.layout import Selection
from hicbalance._contacts.pixels import stream
from hicbalance._errors import InputError
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.files import find_matrices
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool

ENOUGH_BINS = 200  # To show whether the contacts are concentrated.


def captured_in(
    path: Path, threads: ThreadPool, built: Matrix | None = None
) -> list[Stretch] | None:
    """Judge by the finest level, but read it only if a coarse one gives cause.

    That may be one that was `built` from the file. None leaves it to each matrix: they are not
    the levels of one map, there is no finer one, or one is damaged.
    """

    def coverage(diagonals: int, bins: Mask | None = None) -> Vector:
        table = matrix.pixels()
        tally = Tally(Selection(genome.offsets, diagonals, "genome", bins), table.square)
        stream(table, genome.bins, tally.add, threads)
        return tally.coverage.sums

    with suppress(InputError):
        levels = [entry for entry in find_matrices(Address(path)) if not entry.flaw]
        # Bins of no fixed size are those of a coarse level, or else the names are in order already.
        levels.sort(key=lambda entry: entry.binsize or float("inf"))
        sizes = [entry.binsize for entry in levels if entry.binsize]
        finest, *coarser = (Sample(Address(path, entry.group)) for entry in levels)
        if built:
            is_coarser = sizes and sizes[0] < (built.genome().binsize or 0)
            coarser = [Sample(Address(path), built)] if is_coarser else []
        if not coarser or len(set(sizes)) < len(sizes):
            return None
        for sample in reversed(coarser):
            with sample.open() as matrix:
                if (genome := Genomes().of(matrix)).bins >= ENOUGH_BINS:
                    if not is_concentrated(coverage(0)):
                        return []
                    break
        with finest.open() as matrix:
            genome, diagonals = Genomes().of(matrix), Options.ignore_diags
            found = find_capture(coverage(diagonals), genome, lambda on: coverage(diagonals, on))
            return [] if found is None else stretches_of(found, genome)
    return None


def with_capture(problem: Problem, stretches: Sequence[Stretch]) -> Problem:
    """Settle a level's captured bins. Chromosomes that the user chose may lie outside them all."""
    captured = touched(stretches, problem.genome)
    applies = (captured if problem.included is None else captured & problem.included).any()
    return replace(problem, captured=captured | (not applies))
