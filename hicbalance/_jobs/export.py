"""Exporting a stored column of weights as text, whichever tool wrote it."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.applying import has_coordinates
from hicbalance._balance.audit import Convention, row_sums
from hicbalance._balance.distances import Diagonals, valid_pairs
from hicbalance._balance.genome import Genome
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


class Export(NamedTuple):
    """The weights of one matrix, and their text. The text is made only as it is read."""

    track: Track
    text: Iterator[str]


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
    """Yield the text in pieces. Any error is raised before the first piece."""
    exports = prepare_exports(source, resolutions, name, form, threads, stderr=stderr, view=view)
    for each in exports:
        yield from each.text


def prepare_exports(
    source: Address | Sample,
    resolutions: Sequence[int] | None,
    name: str,
    form: str,
    threads: ThreadPool,
    *,
    stderr: bool,
    view: Any,
) -> list[Export]:
    """Read all that the text needs. Only the form "juicer" can have more than one matrix."""
    _require_options_fit(form, stderr=stderr, view=view)
    exports = []
    for sample in _samples_to_export(source, resolutions, several=form == "juicer"):
        with sample.open() as matrix:
            track = _read_track(sample, matrix, name, form, threads, stderr=stderr)
            if form == "expected":
                text = _expected_text(matrix, track, view, threads)
            else:
                text = WRITERS[form](track)
        exports.append(Export(track, text))
    if form == "juicer":
        threads.progress.warn(
            "addNorm in Juicer tools 2.20 and 2.24 destroys a version 8 file with these vectors, "
            "and gives version 9 wrong expected values. `hicbalance hic` stores vectors safely."
        )
    return exports


def _require_options_fit(form: str, *, stderr: bool, view: Any) -> None:
    if stderr and form != "tsv":
        raise OptionError(
            f"{flag('stderr', True)} needs {flag('format', 'tsv')}: {form} has no place for it"
        )
    if view is None:
        return
    if form != "expected":
        raise OptionError(f"{flag('view')} needs {flag('format', 'expected')}")
    if not (isinstance(view, Path) or is_frame(view)):
        raise OptionError("view must be a BED file, or a data frame of chrom, start and end")


def _samples_to_export(
    source: Address | Sample, resolutions: Sequence[int] | None, *, several: bool
) -> list[Sample]:
    """Return the only matrix or, if `several` are allowed, the one at each resolution."""
    if isinstance(source, Sample):
        return [source]
    if several:
        entries = [entry for entry in find_matrices(source, resolutions) if not entry.flaw]
        binsizes = {entry.binsize for entry in entries}
        if len(binsizes) == len(entries):
            return [Sample(Address(source.path, entry.group)) for entry in entries]
    return [Sample(find_one(source, resolutions))]


def _read_track(
    sample: Sample, matrix: Matrix, name: str, form: str, threads: ThreadPool, *, stderr: bool
) -> Track:
    """Read a column for export, and warn if its weights are of doubtful use."""
    record = require_column(matrix, name)
    if sample.result and not has_coordinates(sample.result.details.genome):
        raise InputError("a bare matrix has no coordinates: balance it with bins=")
    reads_pixels = form in ("expected", "juicer")
    if reads_pixels:
        _require_unchanged_pixels(sample, matrix, record, threads)
    if not record.kept.any():
        threads.progress.warn(f"{sample.address}: no bin has a weight in '{name}'.")
    elif not record.converged:
        threads.progress.warn(f"{sample.address}: '{name}' is recorded as not converged.")
    track = to_track(matrix, record, threads, keep_total=form == "juicer")
    if stderr:
        track = replace(track, stderr=_require_stderr(record))
    return track


def _require_unchanged_pixels(
    sample: Sample, matrix: Matrix, record: Record, threads: ThreadPool
) -> None:
    """Refuse a `Result` if the pixels in its file have changed since it was made."""
    if sample.result is None or not sample.has_pixels:
        return
    if sample.stamp() == sample.result.home.stamp:
        return
    verdict = judge(matrix, matrix.genome(), record, None, threads)
    if verdict.state == "stale":
        raise InputError("has changed, and the Result no longer fits it. Balance it again.")


def _expected_text(matrix: Matrix, track: Track, view: Any, threads: ThreadPool) -> Iterator[str]:
    """Sum the diagonals of each chromosome, or of each region of a view, into cooltools' table."""
    genome = track.genome
    if not genome.binsize:
        raise InputError("expected values need bins of one size.")
    regions = _regions_of(genome, view)
    is_kept = ~np.isnan(track.weights)

    # As in cooltools, a bin that two regions share gives its pixels to the later one.
    region_ids = np.full(genome.bins, -1)
    for region_id, (start, stop) in enumerate(regions.values()):
        region_ids[start:stop] = region_id
    present_ids, first_bins = np.unique(region_ids, return_index=True)
    is_region = present_ids >= 0
    region_starts = np.zeros(len(regions), np.int64)
    region_starts[present_ids[is_region]] = first_bins[is_region]

    # The first factors give the raw sums over the kept bins, and the second the balanced sums.
    factors = [is_kept.astype(np.float64), np.nan_to_num(track.weights)]
    diagonals = Diagonals(region_ids, region_starts, factors, trans=False)
    pixels = matrix.pixels(cis_only=True)
    threads.progress.stage("measuring expected values", pixels.size)
    stream(pixels, genome.bins, partial(diagonals.add, square=pixels.square), threads)

    texts: list[Iterable[str]] = [[EXPECTED_HEADER]]
    for region_id, (name, (start, stop)) in enumerate(regions.items()):
        is_own = region_ids[start:stop] == region_id
        sums = diagonals.weighted[start:stop][is_own]
        # A region that has lost bins to a later one has no contacts on its farthest diagonals.
        lost_bins = stop - start - len(sums)
        raw, balanced = np.pad(sums, ((0, lost_bins), (0, 0))).T
        valid = valid_pairs(is_kept[start:stop])
        texts.append(expected(name, genome.binsize, valid, raw, balanced))
    return chain.from_iterable(texts)


def _regions_of(genome: Genome, view: Any) -> dict[str, tuple[int, int]]:
    """Return the range of bins of each region in a view, or else of each chromosome."""
    if view is None:
        return dict(zip(genome.names, pairwise(genome.offsets.tolist()), strict=True))
    from hicbalance._formats.text.bed import read_view

    return read_view(view, genome)


def save(pieces: Iterable[str], target: Path, *, force: bool, inputs: Sequence[Path]) -> None:
    """Write the text whole or not at all, gzipped if the name ends in .gz."""
    suffix = target.suffix.lower()
    data = (piece.encode() for piece in pieces)
    with staged(target, force=force, inputs=inputs) as temporary, temporary.open("wb") as file:
        if is_map(target) or suffix.endswith(("cool", ".hic")):
            raise StorageError("is a map, or is named like one. Choose another output.", target)
        if suffix == ".gz":
            # Slower compression hardly shrinks digits any further. The header gets no name or
            # time, so that equal runs give equal bytes.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                packed.writelines(data)
        else:
            file.writelines(data)


def require_column(matrix: Matrix, name: str) -> Record:
    """Read a column of weights, or say which columns there are."""
    require_room(None, matrix.bins, matrix.footprint)
    record = matrix.record(name)
    if record:
        return record
    columns = matrix.columns()
    advice = f"Use {flag('name')} with {' or '.join(columns)}" if columns else "Balance it first"
    raise InputError(f"there is no column of weights named '{name}'. {advice}.")


def _require_stderr(record: Record) -> Vector:
    if record.stderr is None:
        raise InputError(
            f"'{record.name}' has no standard errors. They are stored only in coolers whose "
            f"counts are whole numbers, by {flag('method', 'exact')} and shrink. For such a file, "
            "run `hicbalance balance --force`."
        )
    return record.stderr


def to_track(matrix: Matrix, record: Record, threads: ThreadPool, *, keep_total: bool) -> Track:
    """Return a column as weights that multiply. Pixels are read only if the column leaves doubt.

    With `keep_total`, the weights are scaled as Juicer's are: the balanced contacts of the kept
    bins sum to their raw contacts.
    """
    genome = Genomes().of(matrix)

    def sum_rows(weights: Vector, mode: Mode = "genome") -> Vector:
        return row_sums(matrix.pixels(), genome, threads, weights, Convention(mode, 0))

    divisive = record.divides(genome, sum_rows)
    weights = np.where(record.kept, record.weights, np.nan)
    if divisive:
        weights = 1 / weights
    if keep_total and not record.in_hic:
        # Cis-only weights keep the total of each chromosome, and others that of the whole map.
        mode: Mode = "cis" if record.by_chromosome(divisive=divisive) else "genome"
        block_ids = genome.chromosome_ids() if mode == "cis" else np.zeros(genome.bins, np.int64)
        raw = np.bincount(block_ids, sum_rows(record.kept.astype(np.float64), mode))
        balanced = np.bincount(block_ids, sum_rows(weights, mode))
        ratios = np.divide(raw, balanced, out=np.ones(len(raw)), where=balanced > 0)
        weights = weights * np.sqrt(ratios)[block_ids]
    return Track(record.name, genome, weights, record.reasons)
