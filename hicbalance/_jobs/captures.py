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
    """Find the enriched regions in the sum of some files, at their finest common resolution.

    `bins` is the size of the matrix that is being balanced. None means that this matrix must show
    the regions itself, because nothing finer is stored or what is stored is damaged.
    """
    with suppress(InputError):
        resolutions = list(common_resolutions(parts).values())
        bin_counts = [_count_bins(samples[0]) for samples in resolutions]
        has_finer = bool(bin_counts) and bin_counts[0] > bins
        if not has_finer or regions.go_by_bin:
            return None
        # The finest resolution is slow to read, so the coarsest one that can show a capture is
        # screened first.
        coarser = zip(resolutions[1:], bin_counts[1:], strict=True)
        screens = [samples for samples, count in coarser if count >= MIN_SCREEN_BINS]
        if screens and not _may_be_capture(screens[-1], regions, threads):
            return NOTHING_ENRICHED
        matrix, problem = _summed(resolutions[0], regions, threads)
        return enrichment_of(matrix, problem, matrix.coverage)
    return None


def common_resolutions(parts: Sequence[Sample]) -> dict[int | str, list[Sample]]:
    """Return the resolutions that every part's file has, finest first, with their matrices."""
    files = []
    for part in parts:
        resolutions = part.resolutions()
        if not resolutions:
            return {}
        files.append(resolutions)
    common = {}
    for size in files[0]:
        if all(size in file for file in files):
            common[size] = [file[size] for file in files]
    return common


def _count_bins(sample: Sample) -> int:
    with sample.open() as matrix:
        return matrix.bins


def _may_be_capture(samples: Sequence[Sample], regions: Regions, threads: ThreadPool) -> bool:
    # At a coarse resolution a captured region lies within the first diagonals, so they must count.
    matrix, _ = _summed(samples, regions, threads, Options(ignore_diags=0))
    return may_be_enriched(matrix.coverage.sums)


def _summed(
    samples: Sequence[Sample],
    regions: Regions,
    threads: ThreadPool,
    options: Options | None = None,
) -> tuple[Streamed, Problem]:
    """Return the sum of some matrices, which is read as it is needed, and the problem for it."""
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
