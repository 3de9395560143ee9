"""Whether a stored column still balances its matrix."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import h5py
import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._contacts.budget import require_room
from hicbalance._errors import HicBalanceError
from hicbalance._formats.cooler.container import Address, find_matrices
from hicbalance._formats.cooler.tables import Genomes, PixelTable, count_bins, open_matrix
from hicbalance._formats.weights import Stored, read_stored
from hicbalance._hic.audit import Convention, has_weight, possible_conventions, row_sums
from hicbalance._hic.genome import Genome
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

# cooler's default tolerance leaves the rows of a sound sparse map up to about 1% off.
FOREIGN_RTOL = 1e-2
ROUNDING = 1e-11  # Our sums here are added in another order than the solver's.


class Verdict(NamedTuple):
    """`excused` marks what is only a warning if another matrix of the file passes."""

    state: Literal["ok", "missing", "empty", "unconverged", "stale", "unreadable", "half written"]
    detail: str
    kept: int = 0
    error: float = np.nan
    convention: Convention | None = None
    excused: bool = False


def check_file(
    address: Address,
    resolutions: Sequence[int] | None,
    name: str,
    rtol: float | None,
    pool: ThreadPool,
    progress: Progress,
) -> Iterator[tuple[Address, Verdict]]:
    genomes = Genomes()
    for entry in find_matrices(address, resolutions):
        matrix = Address(address.path, entry.group)
        if entry.flaw:
            yield matrix, Verdict("half written", entry.flaw, excused=True)
            continue
        progress.matrix(str(matrix))
        try:
            with open_matrix(matrix) as group:
                require_room(None, count_bins(group))
                if stored := read_stored(group, name):
                    verdict = judge(group, genomes.read(group), stored, rtol, pool, progress)
                else:
                    verdict = Verdict("missing", f"there is no column '{name}'")
        except HicBalanceError as error:
            verdict = Verdict("unreadable", str(error).removeprefix(f"{matrix}: "))
        yield matrix, verdict


def file_passes(verdicts: Sequence[Verdict]) -> bool:
    states = {verdict.state for verdict in verdicts if not verdict.excused}
    return states == {"ok"}


def judge(
    group: h5py.Group,
    genome: Genome,
    stored: Stored,
    rtol: float | None,
    pool: ThreadPool,
    progress: Progress,
) -> Verdict:
    """Recompute the row sums. By default ours must meet their own `rtol`, and others 1%."""
    kept = has_weight(stored.weights)
    size = int(kept.sum())
    if not size:
        if stored.ours and stored.attrs.get("status") == "empty":
            return Verdict("empty", "no bin could be balanced at this resolution", excused=True)
        return Verdict("empty", "every weight is NaN")
    if rtol is None:
        rtol = stored.attrs["rtol"] + ROUNDING if stored.ours else FOREIGN_RTOL
    if stored.ours and stored.attrs["targets_digest"] and stored.targets is None:
        return Verdict("stale", "the targets that it was balanced to are not in the file", size)
    table = PixelTable(group)
    conventions = possible_conventions(stored.attrs, stored.ours)
    fits = []
    for convention, sums in row_sums(table, genome, stored.weights, conventions, pool, progress):
        # cooler leaves a weight on a bin whose partners are all masked. It multiplies nothing.
        judged = kept if stored.ours else kept & (sums != 0)
        offsets = genome.offsets if convention.mode == "cis" else genome.offsets[[0, -1]]
        with np.errstate(all="ignore"):
            error = min(
                np.nan_to_num(np.abs(sums / level - 1)[judged], nan=np.inf, posinf=np.inf).max()
                if 2 * judged.sum() > size
                else np.inf
                for level in _levels(stored, convention, sums * judged, offsets, table.square)
            )
        fits.append((float(error), convention, size - int(judged.sum())))
    error, convention, stranded = min(fits, key=lambda fit: fit[0])
    detail = str(convention)
    if stranded:
        detail += f"; {stranded:,} bins have a weight but no kept partner"
    if not np.all(stored.attrs.get("converged", True)):
        return Verdict(
            "unconverged", f"recorded as not converged ({detail})", size, error, convention
        )
    if error <= rtol:
        return Verdict("ok", detail, size, error, convention)
    cause = (
        "the pixels or weights have changed" if stored.ours else "the rows do not have equal sums"
    )
    nearest = "" if stored.ours else "nearest convention: "
    return Verdict("stale", f"{cause} ({nearest}{detail})", size, error, convention)


def _levels(
    stored: Stored, convention: Convention, sums: Vector, offsets: Indices, square: bool
) -> Iterator[Vector | float]:
    """Yield the row sums that the column may have aimed at."""
    sizes, scale = np.diff(offsets), np.ravel(stored.attrs.get("scale", ()))
    scaled = (
        np.repeat(scale, sizes) if len(scale) == len(sizes) and scale.dtype.kind == "f" else None
    )
    if stored.ours:
        targets = 1.0 if stored.targets is None else stored.targets
        yield targets if stored.attrs["rescaled"] or scaled is None else targets * scaled
    elif scaled is not None and not convention.divisive:
        yield from (1.0, scaled)
        if square:  # cooler counts each of its pixels twice.
            yield 0.5
    else:
        parts = (sums[lo:hi] for lo, hi in pairwise(offsets))
        yield np.repeat([np.median(p[p > 0]) if (p > 0).any() else 1 for p in parts], sizes)
