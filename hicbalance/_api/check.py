"""Whether a stored column still balances its matrix."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.files import find_matrices, open_matrix
from hicbalance._formats.record import Record
from hicbalance._hic.audit import Convention, row_sums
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
        at = Address(address.path, entry.group)
        if entry.flaw:
            yield at, Verdict("half written", entry.flaw, excused=True)
            continue
        progress.matrix(str(at))
        try:
            with open_matrix(at) as matrix:
                genome = genomes.of(matrix)
                if record := matrix.record(name):
                    verdict = judge(matrix, genome, record, rtol, pool, progress)
                else:
                    verdict = Verdict("missing", f"there is no column '{name}'")
        except HicBalanceError as error:
            verdict = Verdict("unreadable", str(error).removeprefix(f"{at}: "))
        yield at, verdict


def file_passes(verdicts: Sequence[Verdict]) -> bool:
    states = {verdict.state for verdict in verdicts if not verdict.excused}
    return states == {"ok"}


def judge(
    matrix: Matrix,
    genome: Genome,
    record: Record,
    rtol: float | None,
    pool: ThreadPool,
    progress: Progress,
) -> Verdict:
    """Recompute the row sums. By default ours must meet their own `rtol`, and others 1%."""
    kept = record.kept
    size = int(kept.sum())
    if not size:
        if record.status == "empty":
            return Verdict("empty", "no bin could be balanced at this resolution", excused=True)
        return Verdict("empty", "every weight is NaN")
    if rtol is None:
        rtol = FOREIGN_RTOL if record.rtol is None else record.rtol + ROUNDING
    if record.has_targets and record.targets is None:
        return Verdict("stale", "the targets that it was balanced to are not in the file", size)
    table, conventions = matrix.pixels(), record.conventions
    fits = []
    for convention, sums in row_sums(table, genome, record.weights, conventions, pool, progress):
        # cooler leaves a weight on a bin whose partners are all masked. It multiplies nothing.
        judged = kept if record.ours else kept & (sums != 0)
        offsets = genome.offsets if convention.mode == "cis" else genome.offsets[[0, -1]]
        with np.errstate(all="ignore"):
            error = min(
                np.nan_to_num(np.abs(sums / level - 1)[judged], nan=np.inf, posinf=np.inf).max()
                if 2 * judged.sum() > size
                else np.inf
                for level in record.levels(convention, sums * judged, offsets, table.square)
            )
        fits.append((float(error), convention, size - int(judged.sum())))
    error, convention, stranded = min(fits, key=lambda fit: fit[0])
    detail = str(convention)
    if stranded:
        detail += f"; {stranded:,} bins have a weight but no kept partner"
    verdict = Verdict("ok", detail, size, error, convention)
    if not record.converged:
        return verdict._replace(state="unconverged", detail=f"recorded as not converged ({detail})")
    if error <= rtol:
        return verdict
    cause = "the rows do not have equal sums (nearest convention: "
    cause = "the pixels or weights have changed (" if record.ours else cause
    return verdict._replace(state="stale", detail=f"{cause}{detail})")
