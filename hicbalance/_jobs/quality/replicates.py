"""The SCC of every pair of some samples, at a resolution that suits their genome."""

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

# Under this ceiling, the SCC over it would be one noise divided by another.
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
        """The SCC over its ceiling, which does not follow depth, or else the SCC itself."""
        ceiling = self.ceiling
        return self.scc if np.isnan(ceiling).all() else over_ceiling(self.scc, ceiling)

    def square(self, values: Vector) -> Vector:
        """Lay out the pairs' values as a symmetric matrix, with NaN on its diagonal."""
        matrix = np.full((self.samples, self.samples), np.nan)
        first, second = np.triu_indices(self.samples, 1)
        matrix[first, second] = matrix[second, first] = values
        return matrix


def over_ceiling(scc: Vector, ceiling: Vector) -> Vector:
    return scc / np.where(ceiling >= MIN_CEILING, ceiling, np.nan)


def score_replicates(
    samples: Sequence[Sequence[Resolution]],
    threads: ThreadPool,
    resolution: int | None = None,
    smoothing: int | None = None,
    max_distance: int | None = None,
) -> Agreement:
    """Score samples, each given as its levels. Settings that are not given are chosen."""
    samples = [_evenly_binned(levels) for levels in samples]
    coarsest = max(samples[0], key=_binsize).sample
    with coarsest.open() as matrix:
        usual = usual_resolution(chromosome_lengths(matrix.genome()))
    scale = Scale.suited(resolution or _common_resolution(samples, usual), usual)
    if smoothing is not None:
        scale = scale._replace(smoothing=smoothing)
    if max_distance is not None:
        scale = scale._replace(max_distance=max_distance)
    if not scale.diagonals:
        raise OptionError(f"max_distance must be at least the resolution, {scale.resolution:,} bp")
    chosen = [_level_for(levels, scale.resolution) for levels in samples]
    strips: list[Strip] = []
    common: Genome | None = None
    for level in threads.progress.each("comparing", chosen, "samples"):
        threads.progress.matrix(str(level.sample.address))
        with level.sample.open() as matrix:
            genome, parents = merge_bins(matrix.genome(), scale.resolution // _binsize(level))
            common = common or genome
            if difference := genome.difference(common):
                raise InputError(
                    f"needs the bins of {chosen[0].sample.address} for an SCC, but {difference}."
                )
            table = matrix.pixels(cis_only=True)
            strips.append(Strip.read(table, genome, parents, scale.diagonals, threads))
    assert common
    scores = score(strips, common.offsets, scale, threads)
    return Agreement(len(strips), scale, common.names, chromosome_lengths(common), scores)


def _binsize(level: Resolution) -> int:
    return level.binsize or 0


def _evenly_binned(levels: Sequence[Resolution]) -> list[Resolution]:
    even = [level for level in levels if level.binsize]
    if not even:
        raise InputError(
            "has bins of several sizes, and an SCC needs one.", levels[0].sample.address
        )
    return even


def _common_resolution(samples: Sequence[Sequence[Resolution]], usual: int) -> int:
    """Return the bin size nearest to the usual one that every sample has, or can be summed to."""
    bases = {1}
    for levels in samples:
        bases = {math.lcm(base, _binsize(level)) for base in bases for level in levels}
    sizes = sorted(base * max(1, round(usual / base)) for base in bases)
    return min(sizes, key=lambda size: abs(math.log(size / usual)))


def _level_for(levels: Sequence[Resolution], resolution: int) -> Resolution:
    """Return the coarsest level that can be summed to a resolution, since it is the smallest."""
    dividing = [level for level in levels if resolution % _binsize(level) == 0]
    if not dividing:
        sizes = ", ".join(map(str, sorted(map(_binsize, levels))))
        raise InputError(
            f"cannot give a resolution of {resolution}. Choose from {sizes} and their multiples.",
            levels[0].sample.address.path,
        )
    return max(dividing, key=_binsize)
