"""`load`, `check`, `export` and `report`: what can be done with stored weights."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hicbalance._balance.options import Options
from hicbalance._balance.result import Result
from hicbalance._balance.zoom import bin_sizes
from hicbalance._errors import OptionError
from hicbalance._formats.address import Address, expanded
from hicbalance._formats.files import staged_text
from hicbalance._formats.text.exports import FORMS
from hicbalance._jobs import export as exporting
from hicbalance._jobs.check.files import check_file
from hicbalance._jobs.check.verdicts import which_pass
from hicbalance._jobs.request import Resources, Storing
from hicbalance._jobs.tasks import Sample, address_of, addresses_of, as_list
from hicbalance._progress import counted
from hicbalance._python.front import located, public, watching
from hicbalance._threads import ThreadPool

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]


@public
def load(source: Any, *, resolution: int | None = None, name: str = Storing.name) -> Result:
    """Read a stored column as a `Result`, whoever wrote it. `check` tells whether it holds.

    Parameters
    ----------
    source
        A path or ``path::group``, or a `cooler.Cooler`.
    resolution
        The bin size to take from a .hic or .mcool file.
    name
        The column. Its weights are made to multiply, even if it divides.
    """
    address_of(source)
    sample = Sample.of(source, resolution)
    with sample.open() as matrix, ThreadPool() as threads:
        record = exporting.require_column(matrix, name)
        track = exporting.to_track(matrix, record, threads, keep_total=False)
    return located(record.to_result(track.genome, track.weights), sample.address)


@public
def check(
    sources: Any,
    *,
    resolutions: int | Sequence[int] | None = None,
    name: str = Storing.name,
    rtol: float | None = None,
    nproc: int | None = None,
    progress: bool = False,
) -> "pd.DataFrame":
    """Recompute the row sums of stored weights, as ``hicbalance check`` does.

    Parameters
    ----------
    sources
        A path, ``path::group`` or `cooler.Cooler`, or a list of them.
    resolutions
        The bin sizes to check. By default, every matrix.
    name
        The column.
    rtol
        The largest relative error allowed. By default the column's own, or 0.01 for another tool's.
    nproc, progress
        Threads, and whether to show progress bars.

    Returns
    -------
    pandas.DataFrame
        A row a matrix: ``matrix``, ``kept``, ``row_error``, ``state``, ``detail`` and ``passed``.
        The command would succeed if all have passed.
    """
    import pandas as pd

    rtol, rows = None if rtol is None else Options(rtol=rtol).rtol, []
    with _reading(nproc, progress) as threads:
        for address in addresses_of(sources):
            found = dict(check_file(address, bin_sizes(resolutions), name, rtol, threads))
            passes = which_pass(found.values())
            for (matrix, each), passed in zip(found.items(), passes, strict=True):
                rows.append((str(matrix), each.kept, each.error, each.state, each.detail, passed))
                for message in each.warnings:
                    threads.progress.warn(f"{matrix}: {message}")
    return pd.DataFrame(rows, columns=["matrix", "kept", "row_error", "state", "detail", "passed"])


@public
def export(
    source: Any,
    output: PathLike,
    *,
    format: Literal["tsv", "bedgraph", "bed", "fithic", "juicer", "expected"] = "tsv",
    resolutions: int | Sequence[int] | None = None,
    name: str = Storing.name,
    stderr: bool = False,
    view: Any = None,
    force: bool = False,
    nproc: int | None = None,
    progress: bool = False,
) -> None:
    """Write weights as text, as ``hicbalance export`` does.

    Parameters
    ----------
    source
        A path or ``path::group``, a `cooler.Cooler`, or a `Result`.
    output
        The file to write, gzipped if it ends in .gz.
    format
        What a line holds. Only ``juicer`` takes several resolutions.
    stderr
        Add each log weight's standard error to a ``tsv``.
    view
        For ``expected``: the regions, as a BED file or a data frame. By default, the chromosomes.
    force
        Replace `output`.
    resolutions, name, nproc, progress
        As for `check`.
    """
    if format not in FORMS:
        raise OptionError(f"format must be one of {', '.join(FORMS)}, not {format!r}")
    sizes = bin_sizes(resolutions)
    source = _weights_in(source, sizes)
    files = [view := expanded(view)] if isinstance(view, str | os.PathLike) else []
    with _reading(nproc, progress) as threads:
        pieces = exporting.export(source, sizes, name, format, threads, stderr=stderr, view=view)
        exporting.save(pieces, expanded(output), force=force, inputs=[_path(source), *files])


@public
def report(
    sources: Any,
    output: PathLike,
    *,
    conditions: Mapping[Any, Any] | None = None,
    resolutions: int | Sequence[int] | None = None,
    name: str = Storing.name,
    nproc: int | None = None,
    progress: bool = False,
) -> None:
    """Judge libraries, replicates and weights on one page, as ``hicbalance report`` does.

    Parameters
    ----------
    sources
        As for `check`, or each a `Result`. That of an array holds no pixels, so its page has no
        maps and no coverage.
    output
        The page to write, or to replace.
    conditions
        The condition of each sample, by its name or path.
    resolutions, name, nproc, progress
        As for `check`.
    """
    from hicbalance._report.page import write_report

    sizes = bin_sizes(resolutions)
    found = [_weights_in(source, sizes) for source in as_list(sources)]
    if not (conditions is None or hasattr(conditions, "items")):
        raise OptionError("conditions must map each sample to its condition")
    given = () if conditions is None else conditions.items()
    labels = [(str(sample), str(condition)) for sample, condition in given]
    with _reading(nproc, progress) as threads:
        with staged_text(expanded(output), [*map(_path, found)]) as page:
            experiment = write_report(found, page, name, threads, sizes, labels)
        for message in counted(experiment.warnings()):
            threads.progress.warn(message)


def _weights_in(source: Any, sizes: Sequence[int]) -> Address | Sample:
    if not isinstance(source, Result):
        return address_of(source)
    if sizes:
        raise OptionError("resolutions chooses among a file's matrices, and a Result is of one")
    return Sample.behind(source)


def _path(source: Address | Sample) -> Path:
    return (source.address if isinstance(source, Sample) else source).path


@contextmanager
def _reading(nproc: int | None, bars: bool) -> Iterator[ThreadPool]:
    with watching(bars) as progress, ThreadPool(Resources(nproc=nproc).nproc, progress) as threads:
        yield threads
