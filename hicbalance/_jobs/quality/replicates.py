"""Scoring how well each pair of samples agrees, at a resolution that suits their genome.

The score is HiCRep's stratum-adjusted correlation coefficient (SCC). A pair's ceiling is the SCC
that perfect replicates of the same depths would have.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.distances import chromosome_lengths
from hicbalance._balance.genome import Genome
from hicbalance._balance.scc import Scale, Scores, Strip, genome_mean, score, usual_resolution
from hicbalance._balance.zoom import merge_bins
from hicbalance._errors import InputError, OptionError
from hicbalance._jobs.quality.specimens import Resolution
from hicbalance._threads import ThreadPool

# With a ceiling below this, dividing the SCC by it would only divide one noise by another.
MIN_CEILING = 0.1


class Agreement(NamedTuple):
    """The scores of each pair, in the order of `np.triu_indices`."""

    samples: int
    scale: Scale
    chromosomes: tuple[str, ...]
    lengths: Indices
    by_chromosome: Scores

    @property
    def pairs(self) -> list[tuple[int, int]]:
        first, second = np.triu_indices(self.samples, 1)
        return list(zip(first.tolist(), second.tolist(), strict=True))

    @property
    def scc(self) -> Vector:
        return genome_mean(self.by_chromosome.scc, self.lengths)

    @property
    def ceiling(self) -> Vector:
        return genome_mean(self.by_chromosome.ceiling, self.lengths)

    @property
    def likeness(self) -> Vector:
        """The SCC over its ceiling, which is independent of depth. Without ceilings, the SCC."""
        ceiling = self.ceiling
        if np.isnan(ceiling).all():
            return self.scc
        return over_ceiling(self.scc, ceiling)

    def square(self, values: Vector) -> Vector:
        """Lay out the pairs' values as a symmetric matrix, with NaN on its diagonal."""
        matrix = np.full((self.samples, self.samples), np.nan)
        first, second = np.triu_indices(self.samples, 1)
        matrix[first, second] = values
        matrix[second, first] = values
        return matrix


def over_ceiling(scc: Vector, ceiling: Vector) -> Vector:
    """Divide each SCC by its ceiling. The result is NaN where the ceiling is too low."""
    return scc / np.where(ceiling >= MIN_CEILING, ceiling, np.nan)


def score_replicates(
    samples: Sequence[Sequence[Resolution]],
    threads: ThreadPool,
    resolution: int | None = None,
    smoothing: int | None = None,
    max_distance: int | None = None,
) -> Agreement:
    """Score each pair of samples. A sample is given as the matrices that are stored for it.

    The settings that are not given are chosen to suit the genome.
    """
    samples = [_evenly_binned(matrices) for matrices in samples]
    scale = _choose_scale(samples, resolution, smoothing, max_distance)
    chosen = [_matrix_for(matrices, scale.resolution) for matrices in samples]
    strips: list[Strip] = []
    common: Genome | None = None
    for stored in threads.progress.each("comparing", chosen, "samples"):
        threads.progress.matrix(str(stored.sample.address))
        factor = scale.resolution // _binsize(stored)
        with stored.sample.open() as matrix:
            genome, parents = merge_bins(matrix.genome(), factor)
            if common is None:
                common = genome
            elif difference := genome.difference(common):
                raise InputError(
                    f"needs the bins of {chosen[0].sample.address} for an SCC, but {difference}."
                )
            table = matrix.pixels(cis_only=True)
            strips.append(Strip.read(table, genome, parents, scale.diagonals, threads))
    assert common
    scores = score(strips, common.offsets, scale, threads)
    return Agreement(len(strips), scale, common.names, chromosome_lengths(common), scores)


def _choose_scale(
    samples: Sequence[Sequence[Resolution]],
    resolution: int | None,
    smoothing: int | None,
    max_distance: int | None,
) -> Scale:
    coarsest = max(samples[0], key=_binsize)
    with coarsest.sample.open() as matrix:
        usual = usual_resolution(chromosome_lengths(matrix.genome()))
    if not resolution:
        resolution = _common_resolution(samples, usual)
    scale = Scale.suited(resolution, usual)
    if smoothing is not None:
        scale = scale._replace(smoothing=smoothing)
    if max_distance is not None:
        scale = scale._replace(max_distance=max_distance)
    if not scale.diagonals:
        raise OptionError(f"max_distance must be at least the resolution, {scale.resolution:,} bp")
    return scale


def _binsize(matrix: Resolution) -> int:
    """Return the bin size of a matrix that `_evenly_binned` has let through."""
    assert matrix.binsize
    return matrix.binsize


def _evenly_binned(matrices: Sequence[Resolution]) -> list[Resolution]:
    """Return a sample's matrices that have one bin size, and refuse a sample with none."""
    even = [matrix for matrix in matrices if matrix.binsize]
    if not even:
        address = matrices[0].sample.address
        raise InputError("has bins of several sizes, and an SCC needs one.", address)
    return even


def _common_resolution(samples: Sequence[Sequence[Resolution]], usual: int) -> int:
    """Return the bin size nearest to the usual one that every sample has, or can be summed to."""
    # A base is the least common multiple of one stored bin size from each sample.
    bases = {1}
    for matrices in samples:
        binsizes = [_binsize(matrix) for matrix in matrices]
        bases = {math.lcm(base, binsize) for base in bases for binsize in binsizes}
    candidates = []
    for base in bases:
        nearest_factor = max(1, round(usual / base))
        candidates.append(base * nearest_factor)
    return min(sorted(candidates), key=lambda size: abs(math.log(size / usual)))


def _matrix_for(matrices: Sequence[Resolution], resolution: int) -> Resolution:
    """Return the coarsest matrix that can be summed to a resolution, since it is the smallest."""
    dividing = [matrix for matrix in matrices if resolution % _binsize(matrix) == 0]
    if not dividing:
        binsizes = sorted(_binsize(matrix) for matrix in matrices)
        stored = ", ".join(map(str, binsizes))
        raise InputError(
            f"cannot give a resolution of {resolution}. Choose from {stored} and their multiples.",
            matrices[0].sample.address.path,
        )
    return max(dividing, key=_binsize)
