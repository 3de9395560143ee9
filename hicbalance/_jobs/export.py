"""Exporting a stored column, whoever wrote it."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import Convention, row_sums
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.layout import Mode
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.files import find_matrices, find_one, open_matrix
from hicbalance._formats.record import Record
from hicbalance._formats.safe import staged
from hicbalance._formats.text.exports import WRITERS, Track
from hicbalance._threads import ThreadPool


def export(
    address: Address,
    resolutions: Sequence[int] | None,
    name: str,
    form: str,
    threads: ThreadPool,
    *,
    stderr: bool = False,
) -> Iterator[str]:
    """Yield the text in pieces. Whatever can be refused is refused before the first."""
    if stderr and form != "tsv":
        raise OptionError(
            f"{flag('stderr', True)} needs {flag('format', 'tsv')}: {form} has no place for it"
        )
    texts = []
    for at in _matrices(address, resolutions, several=form == "juicer"):
        with open_matrix(at) as matrix:
            record = require_column(matrix, name)
            if not record.kept.any():
                threads.progress.warn(f"{at}: no bin has a weight in '{name}'.")
            elif not record.converged:
                threads.progress.warn(f"{at}: '{name}' is recorded as not converged.")
            track = to_track(matrix, record, threads, keep_total=form == "juicer")
            track = replace(track, stderr=_require_stderr(record)) if stderr else track
            texts.append(WRITERS[form](track))
    if form == "juicer":
        threads.progress.warn(
            "addNorm in Juicer tools 2.20 and 2.24 destroys a version 8 file with these vectors, "
            "and gives version 9 wrong expected values. `hicbalance hic` stores vectors safely."
        )
    for pieces in texts:
        yield from pieces


def save(pieces: Iterable[str], target: Path, *, force: bool, source: Path) -> None:
    """Write the text whole or not at all, gzipped if the name ends in .gz."""
    data = (piece.encode() for piece in pieces)
    with staged(target, force=force, inputs=[source]) as temporary, temporary.open("wb") as file:
        if target.suffix.lower() == ".gz":
            # Digits hardly shrink more at a slower level. No name or time: equal runs, equal bytes.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                packed.writelines(data)
        else:
            file.writelines(data)


def _matrices(address: Address, resolutions: Sequence[int] | None, several: bool) -> list[Address]:
    """Return the only matrix or, if `several` will do, the one at each resolution."""
    if several:
        entries = [entry for entry in find_matrices(address, resolutions) if not entry.flaw]
        if len({entry.binsize for entry in entries}) == len(entries):
            return [Address(address.path, entry.group) for entry in entries]
    return [find_one(address, resolutions)]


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
