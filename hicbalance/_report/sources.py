"""From the arguments of `hicbalance.plot` to something to draw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hicbalance._balance.result import Result
from hicbalance._errors import InputError
from hicbalance._formats.arrays import array_matrix
from hicbalance._formats.base import Genomes
from hicbalance._formats.record import Record
from hicbalance._jobs.tasks import Sample, is_array
from hicbalance._report.subject import Subject
from hicbalance._threads import ThreadPool


@contextmanager
def open_subject(
    source: Any,
    result: Result | None,
    name: str | None,
    *,
    weighted: bool = True,
    pixels: bool = True,
) -> Iterator[Subject]:
    """Open a source for a plot that needs weights if `weighted`, and a file if `pixels`."""
    if isinstance(source, Result):
        if pixels:
            raise InputError("a Result holds no pixels: pass the map first, and then the Result")
        yield Subject(source.details.genome, Record.of(source, ""))
        return
    if not isinstance(result, Result | None):
        raise InputError("result must be a Result")
    sample = Sample.of(source)._replace(result=result)
    if result and is_array(source):  # The result knows the array's bins.
        sample = sample._replace(held=array_matrix(source, result.details.genome))
    with sample.open() as matrix, ThreadPool() as threads:
        record = matrix.record(name or "") if name or result else None
        if weighted and record is None:
            raise InputError(f"there is no column '{name}'. Balance the matrix, or give its name.")
        yield Subject(Genomes().of(matrix), record, matrix, threads=threads, sample=sample)
