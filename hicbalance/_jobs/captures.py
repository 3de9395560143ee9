"""Finding the captured regions of a map from a finer resolution than the one being balanced."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from hicbalance._balance.audit import Streamed
from hicbalance._balance.capture import (
    MIN_SCREEN_BINS,
    NOTHING_ENRICHED,
    Enrichment,
    may_be_enriched,
)
from hicbalance._balance.decision import enrichment_of
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._contacts.pixels import PixelSource
from hicbalance._errors import InputError
from hicbalance._jobs.regions import Regions
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool


def finer_enrichment(
    parts: Sequence[Sample], bins: int, regions: Regions, threads: ThreadPool
) -> Enrichment | None:
    """Judge the sum of some files by their finest resolution, if that has more than so many bins.

    None leaves it to the matrix at hand: nothing finer is stored, or that is damaged.
    """
    with suppress(InputError):
        resolutions = list(common_resolutions(parts).values())
        sizes = [_bins_of(samples[0]) for samples in resolutions]
        if not sizes or sizes[0] <= bins or regions.go_by_bin:
            return None
        coarser = zip(resolutions[1:], sizes[1:], strict=True)
        screens = [samples for samples, size in coarser if size >= MIN_SCREEN_BINS]
        if screens and not _gives_cause(screens[-1], regions, threads):
            return NOTHING_ENRICHED
        matrix, problem = _summed(resolutions[0], regions, threads)
        return enrichment_of(matrix, problem, matrix.coverage)
    return None


def common_resolutions(parts: Sequence[Sample]) -> dict[int | str, list[Sample]]:
    """Return the resolutions that every part's file has, finest first, with their matrices."""
    stored = []
    for part in parts:
        stored.append(part.resolutions())
        if not stored[-1]:
            return {}
    sizes = [size for size in stored[0] if all(size in other for other in stored)]
    return {size: [own[size] for own in stored] for size in sizes}


def _bins_of(sample: Sample) -> int:
    with sample.open() as matrix:
        return matrix.bins


def _gives_cause(samples: Sequence[Sample], regions: Regions, threads: ThreadPool) -> bool:
    # At a coarse resolution a region lies within the first diagonals, so they must count.
    matrix, _ = _summed(samples, regions, threads, Options(ignore_diags=0))
    return may_be_enriched(matrix.coverage.sums)


def _summed(
    samples: Sequence[Sample],
    regions: Regions,
    threads: ThreadPool,
    options: Options | None = None,
) -> tuple[Streamed, Problem]:
    with samples[0].open() as first:
        genome = first.genome()
    problem = regions.masks(genome, options)

    def tables() -> Iterator[PixelSource]:
        for sample in samples:
            with sample.open() as matrix:
                if sample is not samples[0] and matrix.genome().difference(genome):
                    raise InputError("has other bins than the rest")
                yield matrix.pixels(problem.options.cis_only)

    return Streamed(tables, problem.selection, threads), problem
