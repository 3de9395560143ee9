"""Checking each matrix of a file, whatever the file's format."""

from collections.abc import Iterable, Iterator, Sequence

from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address, Entry
from hicbalance._formats.base import Genomes
from hicbalance._formats.files import find_matrices, is_hic, open_matrix
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.check.hic_check import judge_vectors
from hicbalance._jobs.check.verdicts import Verdict
from hicbalance._threads import ThreadPool


def check_file(
    address: Address,
    resolutions: Sequence[int] | None,
    name: str,
    rtol: float | None,
    threads: ThreadPool,
) -> Iterator[tuple[Address, Verdict]]:
    """Yield each matrix at an address, with the verdict on its weights `name`."""
    in_hic = is_hic(address.path)
    genomes = Genomes()
    found = find_matrices(address, resolutions)
    entries: Iterable[Entry] = found
    if Address(address.path, found[0].group).is_cell:
        entries = threads.progress.each("checking", found)

    for entry in entries:
        matrix = Address(address.path, entry.group)
        if entry.flaw:
            yield matrix, Verdict(entry.state, entry.flaw, excused=True)
            continue
        threads.progress.matrix(str(matrix))
        try:
            if in_hic:
                verdict = judge_vectors(matrix, name, rtol, threads)
            else:
                verdict = _judge_column(matrix, genomes, name, rtol, threads)
        except HicBalanceError as error:
            verdict = Verdict("unreadable", error.without(matrix))
        yield matrix, verdict


def _judge_column(
    address: Address, genomes: Genomes, name: str, rtol: float | None, threads: ThreadPool
) -> Verdict:
    with open_matrix(address) as matrix:
        genome = genomes.of(matrix)
        record = matrix.record(name)
        if record is None:
            return Verdict("missing", f"there is no column '{name}'")
        return judge(matrix, genome, record, rtol, threads)
