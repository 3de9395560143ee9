"""Weights as the text that other programs read. docs/outputs.md states each convention."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.reasons import Reason, explain
from hicbalance._errors import InputError, flag

_BATCH = 1 << 16  # Rows turned into text at a time.
_LABELS = np.array([reason.label for reason in Reason], dtype=object)


@dataclass(frozen=True, eq=False)
class Track:
    """A column of multiplicative weights, NaN where masked. Only ours have reasons."""

    name: str
    genome: Genome
    weights: Vector
    reasons: Bytes | None
    stderr: Vector | None = None  # A further column of the TSV.

    def codes(self) -> Bytes:
        return explain(~np.isnan(self.weights), self.reasons)


# Each writer refuses a track when it is called, so before any text is written.


def tsv(track: Track) -> Iterator[str]:
    genome = track.genome
    chroms = _per_bin(genome, [_cell(name) for name in _names(genome, spaces=True)])
    columns = chroms, genome.starts, genome.ends, track.weights, _LABELS[track.codes()]
    header = "chrom\tstart\tend\tweight\treason"
    if track.stderr is None:
        return _rows(*columns, header=f"{header}\n")
    return _rows(*columns, track.stderr, header=f"{header}\tstderr\n")


def bedgraph(track: Track) -> Iterator[str]:
    genome, kept = track.genome, ~np.isnan(track.weights)
    chroms = _per_bin(genome, _names(genome, spaces=True))
    return _rows(chroms[kept], genome.starts[kept], genome.ends[kept], track.weights[kept])


def bed(track: Track) -> Iterator[str]:
    """List the masked regions, joining bins that touch and share a reason."""
    genome, codes = track.genome, track.codes()
    joined = (np.diff(genome.chromosome_ids()) == 0) & (codes[1:] == codes[:-1])
    joined &= genome.starts[1:] == genome.ends[:-1]
    first, last = (codes > 0) & np.r_[True, ~joined], (codes > 0) & np.r_[~joined, True]
    chroms = _per_bin(genome, _names(genome, spaces=True))
    return _rows(chroms[first], genome.starts[first], genome.ends[last], _LABELS[codes[first]])


def fithic(track: Track) -> Iterator[str]:
    genome, kept = track.genome, ~np.isnan(track.weights)
    biases = np.full(genome.bins, -1.0)
    if kept.any():
        biases[kept] = 1 / track.weights[kept]
        biases[kept] /= biases[kept].mean()
    # Fit-Hi-C looks a bin up by its midpoint, and its scripts give a short last bin a full size.
    starts: Indices = genome.starts.astype(np.int64)
    middles = starts + (genome.binsize or genome.ends - starts) // 2
    return _rows(_per_bin(genome, _names(genome, spaces=False)), middles, biases)


def juicer(track: Track) -> Iterator[str]:
    """Write one vector a chromosome. Juicer expects weights that keep the total count."""
    genome = track.genome
    if not (size := genome.binsize):
        raise InputError(f"Juicer's vectors need bins of one size. Use {flag('format', 'tsv')}.")
    _require_field(track.name, "column", spaces=False)
    spans = zip(_names(genome, spaces=False), pairwise(genome.offsets), strict=True)
    return (
        text
        for chrom, (lo, hi) in spans
        if hi > lo
        for text in _rows(
            # Juicer has a bin more where a length is a multiple of the bin size.
            np.r_[1 / track.weights[lo:hi], [np.nan] * int(genome.ends[hi - 1] % size == 0)],
            header=f"vector {track.name} {chrom} {size} BP\n",
        )
    )


def expected(
    name: str, binsize: int, valid: Indices, raw: Vector, balanced: Vector
) -> Iterator[str]:
    """Write one region's rows of cooltools' table, from its sums along each diagonal."""
    _require_field(name, "region", spaces=True)
    distances = np.arange(len(valid))
    total, names = len(valid) - distances, np.full(len(valid), name, object)
    raw, balanced = (np.where(distances < IGNORED, np.nan, sums) for sums in (raw, balanced))
    average = balanced / np.where(valid > 0, valid, np.nan)
    places = names, names, distances, distances * binsize
    return _rows(*places, average, total, valid, raw, balanced, raw / total, average)


IGNORED = 2  # Diagonals, as cooltools has it.
EXPECTED_HEADER = (
    "region1\tregion2\tdist\tdist_bp\tcontact_frequency\tn_total\tn_valid\t"
    "count.sum\tbalanced.sum\tcount.avg\tbalanced.avg\n"
)
WRITERS = {writer.__name__: writer for writer in (tsv, bedgraph, bed, fithic, juicer)}
FORMS = (*WRITERS, "expected")


def _rows(*columns: NDArray[Any], header: str = "") -> Iterator[str]:
    """Yield tab-separated lines, whose floats read back to the same bits."""
    yield header
    for lo in range(0, len(columns[0]), _BATCH):
        fields = [_texts(column[lo : lo + _BATCH]) for column in columns]
        yield "\n".join(map("\t".join, zip(*fields, strict=True))) + "\n"


def _texts(values: NDArray[Any]) -> list[str]:
    texts = list(map(str, values.tolist()))
    if values.dtype.kind == "f":
        for place in np.flatnonzero(np.isnan(values)).tolist():
            texts[place] = "NaN"  # The spelling that Java, R and pandas all read.
    return texts


def _per_bin(genome: Genome, names: list[str]) -> NDArray[np.object_]:
    return np.repeat(np.array(names, dtype=object), np.diff(genome.offsets))


def _names(genome: Genome, *, spaces: bool) -> list[str]:
    for name in genome.names:
        _require_field(name, "chromosome", spaces=spaces)
    return list(genome.names)


def _require_field(name: str, kind: str, *, spaces: bool) -> None:
    if not name or not name.isprintable() or (" " in name and not spaces):
        raise InputError(
            f"the {kind} name {name!r} would not be read as one field in this format. Rename it."
        )


def _cell(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula, or its quotes for syntax."""
    name = re.sub(r"^(?= *[=+@-])", "'", name)
    return '"' + name.replace('"', '""') + '"' if '"' in name else name
