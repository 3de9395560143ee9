"""Exporting a stored column, whoever wrote it."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from hicbalance._arrays import Vector
from hicbalance._contacts.layout import Mode
from hicbalance._errors import InputError
from hicbalance._formats.cooler.container import Address, find_matrices, find_one
from hicbalance._formats.cooler.tables import PixelTable, open_matrix, read_genome
from hicbalance._formats.safe import staged
from hicbalance._formats.text.exports import WRITERS, Track
from hicbalance._formats.weights import DIVISIVE_NAMES, Stored, read_stored
from hicbalance._hic.audit import Convention, has_weight, row_sums
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

_COORDINATES = {"chrom", "start", "end"}


def export(
    address: Address,
    resolutions: Sequence[int] | None,
    name: str,
    form: str,
    pool: ThreadPool,
    progress: Progress,
) -> Iterator[str]:
    """Yield the text in pieces. Whatever can be refused is refused before the first."""
    texts = []
    for matrix in _matrices(address, resolutions, several=form == "juicer"):
        with open_matrix(matrix) as group:
            stored = _require_column(group, name)
            column = _Column(group, stored, pool, progress)
            if not column.kept.any():
                progress.warn(f"{matrix}: no bin has a weight in '{name}'.")
            elif not np.all(stored.attrs.get("converged", True)):
                progress.warn(f"{matrix}: '{name}' is recorded as not converged.")
            track = column.track(keep_total=form == "juicer")
            texts.append(WRITERS[form](track))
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


def _require_column(group: h5py.Group, name: str) -> Stored:
    columns = sorted(set(group["bins"]) - _COORDINATES)
    if name in columns and (stored := read_stored(group, name)):
        return stored
    advice = f"Use --name with {' or '.join(columns)}" if columns else "Run hicbalance cool"
    raise InputError(f"there is no column of weights named '{name}'. {advice}.")


class _Column:
    """A stored column beside its pixels, which are read only for what it does not record."""

    def __init__(
        self, group: h5py.Group, stored: Stored, pool: ThreadPool, progress: Progress
    ) -> None:
        self._group, self._stored, self._pool, self._progress = group, stored, pool, progress
        self._genome = read_genome(group)
        self.kept = has_weight(stored.weights)

    def track(self, *, keep_total: bool) -> Track:
        stored, divisive = self._stored, self._divides()
        values = np.where(self.kept, stored.weights, np.nan)
        weights = 1 / values if divisive else values
        if keep_total:
            # Juicer's vectors record nothing, and are per chromosome unless their names say so.
            juicer_cis = divisive and not stored.name.startswith(("GW_", "INTER_"))
            weights = self._keeping_total(weights, bool(stored.attrs.get("cis_only", juicer_cis)))
        return Track(stored.name, self._genome, weights, stored.reasons)

    def _divides(self) -> bool:
        stored, kept = self._stored, self.kept
        if isinstance(recorded := stored.attrs.get("divisive_weights"), int):
            return bool(recorded)
        if stored.name == "weight":
            return False
        # Names settle nothing: converters have stored KR both ways up. Divisors rise with
        # coverage, within a chromosome, and multipliers fall.
        coverage = self._row_sums(kept.astype(np.float64), "genome")
        seen = kept & (coverage > 0)
        owners, logs = self._genome.chromosome_ids()[seen], np.log(coverage[seen])
        logs -= (np.bincount(owners, logs) / np.maximum(1, np.bincount(owners)))[owners]
        trend = float(logs @ np.log(stored.weights[seen]))
        return trend > 0 if abs(trend) > 1e-9 else stored.name in DIVISIVE_NAMES

    def _keeping_total(self, weights: Vector, cis: bool) -> Vector:
        """Rescale so that the kept pixels sum as before: each chromosome's own, or all."""
        mode: Mode = "cis" if cis else "genome"
        blocks = self._genome.chromosome_ids() * cis
        raw, balanced = (
            np.bincount(blocks, self._row_sums(values, mode))
            for values in (self.kept.astype(np.float64), weights)
        )
        ratios = np.divide(raw, balanced, out=np.ones(len(raw)), where=balanced > 0)
        return np.asarray(weights * np.sqrt(ratios)[blocks])

    def _row_sums(self, weights: Vector, mode: Mode) -> Vector:
        table, conventions = PixelTable(self._group), [Convention(mode, ignore_diags=0)]
        found = row_sums(table, self._genome, weights, conventions, self._pool, self._progress)
        return next(found)[1]
