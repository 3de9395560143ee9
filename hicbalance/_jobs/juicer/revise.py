"""From one resolution's weights to the vectors and expected values that a .hic file keeps."""

from itertools import pairwise

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.problem import trans_factors
from hicbalance._balance.result import Result
from hicbalance._contacts.budget import PER_SHARD_PIXEL
from hicbalance._contacts.layout import SHARD
from hicbalance._contacts.machine import resident_bytes
from hicbalance._contacts.stream import READERS
from hicbalance._formats.juicer.expected import Expected, add_up, excess, expected_values
from hicbalance._formats.juicer.matrix import HicMatrix, Vectors
from hicbalance._formats.juicer.update import as_stored
from hicbalance._jobs.runner import Runner


def divisors(matrix: HicMatrix, result: Result, *, trans_only: bool) -> dict[int, Vector]:
    """Split the weights into Juicer's vectors, each with a value for a bin at its very end."""
    genome = result._genome
    # Juicer's trans-only vectors give equal sums as they are, and cooler's only with factors.
    values = (trans_factors(genome) if trans_only else 1) / result.weights
    lengths = matrix.header.whole_bins(matrix.resolution) + 1
    return {
        k: np.r_[values[lo:hi], np.nan][: lengths[k]]
        for k, (lo, hi) in enumerate(pairwise(genome.offsets))
    }


def complete(
    matrix: HicMatrix, new: Vectors, staying: Vectors, runner: Runner
) -> tuple[Vectors, Expected, tuple[str, ...]]:
    """Scale the `new` vectors to keep the total. Return them, the expected values, and warnings."""
    mode = runner.options.mode
    genome, values = matrix.lay_out({**staying, **new})
    table = matrix.pixels(mode == "cis", genome)
    weights = np.nan_to_num(1 / values, posinf=0)
    readers = min(READERS, runner.threads.size)
    if memory := runner.resources.memory_bytes:
        each = PER_SHARD_PIXEL * max(SHARD, 2 * table.grain)
        readers = max(1, min(readers, (memory - resident_bytes()) // (2 * each)))
    totals = add_up(table, genome, weights, readers, runner.threads, runner.progress)
    ratios = excess(totals, genome.offsets, mode)
    ratios[list(staying)] = 1
    diagonals = totals.diagonals / ratios[genome.chromosome_ids()]
    whole_bins = matrix.header.whole_bins(matrix.resolution)
    return (
        {k: as_stored(matrix.header, vector * np.sqrt(ratios[k])) for k, vector in new.items()},
        expected_values(diagonals, genome.offsets, whole_bins),
        table.warnings if genome.bins == matrix.bins else (),
    )


def agree(old: Vectors, new: Vectors, rtol: float) -> bool:
    """Tell whether the same bins have weights, and the same ones. Padding does not matter."""
    for k, ours in new.items():
        theirs, kept = old.get(k, np.zeros(0)), np.flatnonzero(has_weight(ours))
        if not np.array_equal(np.flatnonzero(has_weight(theirs)), kept):
            return False
        if not np.allclose(theirs[kept], ours[kept], rtol=rtol, atol=0):
            return False
    return True
