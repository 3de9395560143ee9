"""Writing weights as the text that other programs read. docs/outputs.md states each convention.

A writer returns an iterator of text. It checks its input when it is called, and not when the text
is first asked for, so that a refusal comes before anything is written.
"""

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

# So many rows are turned into text at a time.
_BATCH = 1 << 16
_REASON_LABELS = np.array([reason.label for reason in Reason], dtype=object)
# Fit-Hi-C takes this bias to mean that a bin is masked.
_FITHIC_MASKED_BIAS = -1.0
# cooltools gives no expected count for so many diagonals.
_IGNORED_DIAGONALS = 2
EXPECTED_HEADER = (
    "region1\tregion2\tdist\tdist_bp\tcontact_frequency\tn_total\tn_valid\t"
    "count.sum\tbalanced.sum\tcount.avg\tbalanced.avg\n"
)


@dataclass(frozen=True, eq=False)
class Track:
    """A column of multiplicative weights, which are NaN for masked bins."""

    name: str
    genome: Genome
    weights: Vector
    reasons: Bytes | None  # Why each bin is masked. Other tools do not store that.
    stderr: Vector | None = None  # If it is given, the TSV has it as a further column.

    def codes(self) -> Bytes:
        """Return the `Reason` of each bin, which is 0 for one that is kept."""
        return explain(~np.isnan(self.weights), self.reasons)


def tsv(track: Track) -> Iterator[str]:
    """Write every bin with its weight and the reason for any mask."""
    genome = track.genome
    names = [_spreadsheet_cell(name) for name in _checked_names(genome, allow_spaces=True)]
    columns: dict[str, NDArray[Any]] = {
        "chrom": _per_bin(genome, names),
        "start": genome.starts,
        "end": genome.ends,
        "weight": track.weights,
        "reason": _REASON_LABELS[track.codes()],
    }
    if track.stderr is not None:
        columns["stderr"] = track.stderr
    header = "\t".join(columns) + "\n"
    return _lines(*columns.values(), header=header)


def bedgraph(track: Track) -> Iterator[str]:
    """Write the kept bins with their weights."""
    genome = track.genome
    kept = ~np.isnan(track.weights)
    chroms = _per_bin(genome, _checked_names(genome, allow_spaces=True))
    return _lines(chroms[kept], genome.starts[kept], genome.ends[kept], track.weights[kept])


def bed(track: Track) -> Iterator[str]:
    """Write the masked regions. Bins that touch and share a reason make one region."""
    genome = track.genome
    codes = track.codes()
    joins_next = np.diff(genome.chromosome_ids()) == 0
    joins_next &= codes[1:] == codes[:-1]
    joins_next &= genome.starts[1:] == genome.ends[:-1]
    is_masked = codes > 0
    is_first = is_masked & np.r_[True, ~joins_next]
    is_last = is_masked & np.r_[~joins_next, True]
    chroms = _per_bin(genome, _checked_names(genome, allow_spaces=True))
    labels = _REASON_LABELS[codes[is_first]]
    return _lines(chroms[is_first], genome.starts[is_first], genome.ends[is_last], labels)


def fithic(track: Track) -> Iterator[str]:
    """Write Fit-Hi-C's biases, which are divisive and have the mean 1."""
    genome = track.genome
    kept = ~np.isnan(track.weights)
    biases = np.full(genome.bins, _FITHIC_MASKED_BIAS)
    if kept.any():
        biases[kept] = 1 / track.weights[kept]
        biases[kept] /= biases[kept].mean()
    # Fit-Hi-C looks a bin up by its midpoint, and its scripts give a short last bin a full size.
    starts: Indices = genome.starts.astype(np.int64)
    if genome.binsize:
        midpoints = starts + genome.binsize // 2
    else:
        midpoints = starts + (genome.ends - starts) // 2
    chroms = _per_bin(genome, _checked_names(genome, allow_spaces=False))
    return _lines(chroms, midpoints, biases)


def juicer(track: Track) -> Iterator[str]:
    """Write one divisive vector per chromosome. Juicer expects weights that keep the total."""
    binsize = track.genome.binsize
    if not binsize:
        raise InputError(f"Juicer's vectors need bins of one size. Use {flag('format', 'tsv')}.")
    _require_one_field(track.name, "column", allow_spaces=False)
    names = _checked_names(track.genome, allow_spaces=False)
    return _juicer_vectors(track, names, binsize)


def _juicer_vectors(track: Track, names: list[str], binsize: int) -> Iterator[str]:
    genome = track.genome
    for name, (start, stop) in zip(names, pairwise(genome.offsets), strict=True):
        if start == stop:
            continue
        # Juicer has one more bin if the chromosome's length is a multiple of the bin size.
        length = genome.ends[stop - 1]
        extra_bins = [np.nan] if length % binsize == 0 else []
        biases = np.r_[1 / track.weights[start:stop], extra_bins]
        yield from _lines(biases, header=f"vector {track.name} {name} {binsize} BP\n")


def expected(
    name: str, binsize: int, valid: Indices, raw: Vector, balanced: Vector
) -> Iterator[str]:
    """Write one region's rows of cooltools' table of expected counts.

    For each diagonal, `valid` counts the unmasked pixels, and `raw` and `balanced` are its sums.
    """
    _require_one_field(name, "region", allow_spaces=True)
    distances = np.arange(len(valid))
    total = len(valid) - distances
    names = np.full(len(valid), name, object)
    is_ignored = distances < _IGNORED_DIAGONALS
    raw_sums = np.where(is_ignored, np.nan, raw)
    balanced_sums = np.where(is_ignored, np.nan, balanced)
    balanced_means = balanced_sums / np.where(valid > 0, valid, np.nan)
    return _lines(
        names,
        names,
        distances,
        distances * binsize,
        balanced_means,  # This is the contact frequency.
        total,
        valid,
        raw_sums,
        balanced_sums,
        raw_sums / total,
        balanced_means,
    )


WRITERS = {"tsv": tsv, "bedgraph": bedgraph, "bed": bed, "fithic": fithic, "juicer": juicer}
FORMS = (*WRITERS, "expected")


def _lines(*columns: NDArray[Any], header: str = "") -> Iterator[str]:
    """Yield batches of tab-separated lines, whose floats read back to the same bits."""
    yield header
    for start in range(0, len(columns[0]), _BATCH):
        texts = [_texts(column[start : start + _BATCH]) for column in columns]
        rows = zip(*texts, strict=True)
        yield "\n".join(map("\t".join, rows)) + "\n"


def _texts(values: NDArray[Any]) -> list[str]:
    texts = list(map(str, values.tolist()))
    if values.dtype.kind == "f":
        for place in np.flatnonzero(np.isnan(values)).tolist():
            texts[place] = "NaN"  # Java, R and pandas all read this spelling.
    return texts


def _per_bin(genome: Genome, names: list[str]) -> NDArray[np.object_]:
    """Repeat each chromosome's name for each of its bins."""
    return np.repeat(np.array(names, dtype=object), np.diff(genome.offsets))


def _checked_names(genome: Genome, *, allow_spaces: bool) -> list[str]:
    for name in genome.names:
        _require_one_field(name, "chromosome", allow_spaces=allow_spaces)
    return list(genome.names)


def _require_one_field(name: str, kind: str, *, allow_spaces: bool) -> None:
    has_forbidden_space = " " in name and not allow_spaces
    if not name or not name.isprintable() or has_forbidden_space:
        raise InputError(
            f"the {kind} name {name!r} would not be read as one field in this format. Rename it."
        )


def _spreadsheet_cell(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula, or its quotes for syntax."""
    if re.match(r" *[=+@-]", name):
        name = f"'{name}"
    if '"' not in name:
        return name
    escaped = name.replace('"', '""')
    return f'"{escaped}"'
