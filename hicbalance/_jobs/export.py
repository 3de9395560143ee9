"""Exporting a stored column, whoever wrote it."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import Convention, row_sums
from hicbalance._balance.distances import Diagonals, valid_pairs
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.layout import Mode
from hicbalance._contacts.pixels import stream
from hicbalance._errors import InputError, OptionError, StorageError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.arrays import is_frame
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.files import find_matrices, find_one, is_map
from hicbalance._formats.record import Record
from hicbalance._formats.safe import staged
from hicbalance._formats.text.exports import EXPECTED_HEADER, WRITERS, Track, expected
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool


def export(
    source: Address | Sample,
    resolutions: Sequence[int] | None,
    name: str,
    form: str,
    threads: ThreadPool,
    *,
    stderr: bool = False,
    view: Any = None,
) -> Iterator[str]:
    """Yield the text in pieces. Whatever can be refused is refused before the first."""
    if stderr and form != "tsv":
        raise OptionError(
            f"{flag('stderr', True)} needs {flag('format', 'tsv')}: {form} has no place for it"
        )
    if view is not None and form != "expected":
        raise OptionError(f"{flag('view')} needs {flag('format', 'expected')}")
    if not (view is None or isinstance(view, Path) or is_frame(view)):
        raise OptionError("view must be a BED file, or a data frame of chrom, start and end")
    texts: list[Iterator[str]] = []
    for sample in _matrices(source, resolutions, several=form == "juicer"):
        with sample.open() as matrix:
            at, record = sample.address, require_column(matrix, name)
            if sample.result and sample.result.details.genome.names == ("",):
                raise InputError("a bare matrix has no coordinates: balance it with bins=")
            if form in ("expected", "juicer"):  # These take the pixels too.
                _require_fitting(sample, matrix, record, threads)
            if not record.kept.any():
                threads.progress.warn(f"{at}: no bin has a weight in '{name}'.")
            elif not record.converged:
                threads.progress.warn(f"{at}: '{name}' is recorded as not converged.")
            track = to_track(matrix, record, threads, keep_total=form == "juicer")
            track = replace(track, stderr=_require_stderr(record)) if stderr else track
            if form == "expected":
                texts.append(chain(*_expected(matrix, track, view, threads)))
            else:
                texts.append(WRITERS[form](track))
    if form == "juicer":
        threads.progress.warn(
            "addNorm in Juicer tools 2.20 and 2.24 destroys a version 8 file with these vectors, "
            "and gives version 9 wrong expected values. `hicbalance hic` stores vectors safely."
        )
    for pieces in texts:
        yield from pieces


def _require_fitting(sample: Sample, matrix: Matrix, record: Record, threads: ThreadPool) -> None:
    """Refuse a result whose file has got other pixels since."""
    touched = sample.result and sample.has_pixels and sample.stamp() != sample.result.home.stamp
    if touched and judge(matrix, matrix.genome(), record, None, threads).state == "stale":
        raise InputError("has changed, and the Result no longer fits it. Balance it again.")


def _expected(matrix: Matrix, track: Track, view: Any, threads: ThreadPool) -> list[Iterable[str]]:
    """Sum the diagonals of each chromosome, or of each region of a view."""
    genome, kept = track.genome, ~np.isnan(track.weights)
    if not genome.binsize:
        raise InputError("expected values need bins of one size.")
    regions = dict(zip(genome.names, pairwise(genome.offsets.tolist()), strict=True))
    if view is not None:
        from hicbalance._formats.text.bed import read_view

        regions = read_view(view, genome)
    owners, starts = np.full(genome.bins, -1), np.zeros(len(regions), np.int64)
    for k, (lo, hi) in enumerate(regions.values()):
        owners[lo:hi] = k  # As in cooltools, the later region gets the pixels of a shared bin.
    present, firsts = np.unique(owners, return_index=True)
    starts[present[present >= 0]] = firsts[present >= 0]
    sums = Diagonals(owners, starts, [kept * 1.0, np.nan_to_num(track.weights)], trans=False)
    threads.progress.stage("measuring expected values", (table := matrix.pixels(True)).size)
    stream(table, genome.bins, partial(sums.add, square=table.square), threads)
    texts: list[Iterable[str]] = [[EXPECTED_HEADER]]
    for k, (name, (lo, hi)) in enumerate(regions.items()):
        own = sums.weighted[lo:hi][owners[lo:hi] == k]
        diagonals = np.pad(own, ((0, hi - lo - len(own)), (0, 0))).T
        texts.append(expected(name, genome.binsize, valid_pairs(kept[lo:hi]), *diagonals))
    return texts


def save(pieces: Iterable[str], target: Path, *, force: bool, inputs: Sequence[Path]) -> None:
    """Write the text whole or not at all, gzipped if the name ends in .gz."""
    data = (piece.encode() for piece in pieces)
    with staged(target, force=force, inputs=inputs) as temporary, temporary.open("wb") as file:
        if is_map(target) or target.suffix.lower().endswith(("cool", ".hic")):
            raise StorageError("is a map, or is named like one. Choose another output.", target)
        if target.suffix.lower() == ".gz":
            # Digits hardly shrink more at a slower level. No name or time: equal runs, equal bytes.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                packed.writelines(data)
        else:
            file.writelines(data)


def _matrices(
    source: Address | Sample, resolutions: Sequence[int] | None, several: bool
) -> list[Sample]:
    """Return the only matrix or, if `several` will do, the one at each resolution."""
    if isinstance(source, Sample):
        return [source]
    if several:
        entries = [entry for entry in find_matrices(source, resolutions) if not entry.flaw]
        if len({entry.binsize for entry in entries}) == len(entries):
            return [Sample(Address(source.path, entry.group)) for entry in entries]
    return [Sample(find_one(source, resolutions))]


def require_column(matrix: Matrix, name: str) -> Record:
    require_room(None, matrix.bins, matrix.footprint)
    if record := matrix.record(name):
        return record
    columns = matrix.columns()
    advice = f"Use {flag('name')} with {' or '.join(columns)}" if columns else "Balance it first"
    raise InputError(f"there is no column of weights named '{name}'. {advice}.")


def _require_stderr(record: Record) -> Vector:
    if record.stderr is None:
        raise InputError(
            f"'{record.name}' has no standard errors. hicbalance cool --force stores them in a "
            f"cooler with whole counts, for {flag('method', 'exact')} and shrink."
        )
    return record.stderr


def to_track(matrix: Matrix, record: Record, threads: ThreadPool, *, keep_total: bool) -> Track:
    """Make the weights multiply. Pixels are read only for what the column does not record."""
    genome = Genomes().of(matrix)

    def sums(weights: Vector, mode: Mode = "genome") -> Vector:
        return row_sums(matrix.pixels(), genome, threads, weights, Convention(mode, 0))

    divisive, values = (
        record.divides(genome, sums),
        np.where(record.kept, record.weights, np.nan),
    )
    weights = 1 / values if divisive else values
    if keep_total and not record.in_hic:
        # The kept pixels are to sum as before: each chromosome's own, or all.
        cis = record.by_chromosome(divisive=divisive)
        blocks = genome.chromosome_ids() * cis
        raw, balanced = (
            np.bincount(blocks, sums(factors, "cis" if cis else "genome"))
            for factors in (record.kept.astype(np.float64), weights)
        )
        ratios = np.divide(raw, balanced, out=np.ones(len(raw)), where=balanced > 0)
        weights = weights * np.sqrt(ratios)[blocks]
    return Track(record.name, genome, weights, record.reasons)
