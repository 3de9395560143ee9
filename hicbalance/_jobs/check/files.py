"""Checking each matrix of a file."""

from collections.abc import Iterator, Sequence

from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes
from hicbalance._formats.files import find_matrices, is_hic, open_matrix
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.check.hic_check import judge_level
from hicbalance._jobs.check.verdicts import Verdict
from hicbalance._threads import ThreadPool


def check_file(
    address: Address,
    resolutions: Sequence[int] | None,
    name: str,
    rtol: float | None,
    threads: ThreadPool,
) -> Iterator[tuple[Address, Verdict]]:
    genomes = Genomes()

    def judge_column(at: Address, name: str, *how: object) -> Verdict:
        with open_matrix(at) as matrix:
            genome = genomes.of(matrix)
            if record := matrix.record(name):
                return judge(matrix, genome, record, rtol, threads)
        return Verdict("missing", f"there is no column '{name}'")

    judge_one = judge_level if is_hic(address.path) else judge_column
    entries = find_matrices(address, resolutions)
    are_cells = Address(address.path, entries[0].group).is_cell
    for entry in threads.progress.each("checking", entries) if are_cells else entries:
        at = Address(address.path, entry.group)
        if entry.flaw:
            yield at, Verdict(entry.state, entry.flaw, excused=True)
            continue
        threads.progress.matrix(str(at))
        try:
            verdict = judge_one(at, name, rtol, threads)
        except HicBalanceError as error:
            verdict = Verdict("unreadable", error.without(at))
        yield at, verdict
