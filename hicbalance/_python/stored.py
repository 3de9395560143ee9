"""`load`, `check`, `export` and `report`: what can be done with stored weights."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hicbalance._balance.options import Options
from hicbalance._balance.result import Result
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.matrix import locate
from hicbalance._formats.files import staged_text
from hicbalance._formats.text.exports import WRITERS
from hicbalance._jobs import export as exporting
from hicbalance._jobs.check import check_file, file_passes
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.resources import Resources
from hicbalance._jobs.sources import is_array, to_sample
from hicbalance._progress import SILENT
from hicbalance._python.front import bin_sizes, public, watching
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
    _address(source)
    with to_sample(source, bin_sizes(resolution)).open() as matrix, ThreadPool() as threads:
        record = exporting.require_column(matrix, name)
        track = exporting.to_track(matrix, record, threads, SILENT, keep_total=False)
    return record.to_result(track.genome, track.weights)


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
    with watching(progress) as watcher, _thread_pool(nproc) as threads:
        for address in _addresses(sources):
            found = dict(check_file(address, bin_sizes(resolutions), name, rtol, threads, watcher))
            any_passed = any(file_passes([verdict]) for verdict in found.values())
            for matrix, each in found.items():
                passed = each.state == "ok" or (each.excused and any_passed)
                rows.append((str(matrix), each.kept, each.error, each.state, each.detail, passed))
                for message in each.warnings:
                    watcher.warn(f"{matrix}: {message}")
    return pd.DataFrame(rows, columns=["matrix", "kept", "row_error", "state", "detail", "passed"])


@public
def export(
    source: Any,
    output: PathLike,
    *,
    format: Literal["tsv", "bedgraph", "bed", "fithic", "juicer"] = "tsv",
    resolutions: int | Sequence[int] | None = None,
    name: str = Storing.name,
    stderr: bool = False,
    force: bool = False,
    nproc: int | None = None,
    progress: bool = False,
) -> None:
    """Write stored weights as text, as ``hicbalance export`` does.

    Parameters
    ----------
    source
        A path or ``path::group``, or a `cooler.Cooler`.
    output
        The file to write, gzipped if it ends in .gz.
    format
        What a line holds. Only ``juicer`` takes several resolutions.
    stderr
        Add each log weight's standard error to a ``tsv``.
    force
        Replace `output`.
    resolutions, name, nproc, progress
        As for `check`.
    """
    if format not in WRITERS:
        raise OptionError(f"format must be one of {', '.join(WRITERS)}, not {format!r}")
    address, sizes = _address(source), bin_sizes(resolutions)
    with watching(progress) as watcher, _thread_pool(nproc) as threads:
        pieces = exporting.export(address, sizes, name, format, threads, watcher, stderr=stderr)
        exporting.save(pieces, Path(output).expanduser(), force=force, source=address.path)


@public
def report(
    sources: Any,
    output: PathLike,
    *,
    resolutions: int | Sequence[int] | None = None,
    name: str = Storing.name,
    nproc: int | None = None,
    progress: bool = False,
) -> None:
    """Draw stored weights and their maps on one HTML page, as ``hicbalance report`` does.

    Parameters
    ----------
    output
        The page to write, or to replace.
    sources, resolutions, name, nproc, progress
        As for `check`.
    """
    from hicbalance._report.page import write_report

    addresses, sizes = _addresses(sources), bin_sizes(resolutions)
    with (
        watching(progress) as watcher,
        _thread_pool(nproc) as threads,
        staged_text(Path(output).expanduser(), [address.path for address in addresses]) as page,
    ):
        write_report(
            addresses, page, name=name, threads=threads, progress=watcher, resolutions=sizes
        )


def _thread_pool(nproc: int | None) -> ThreadPool:
    return ThreadPool(Resources(nproc=nproc).nproc)


def _address(source: Any) -> Address:
    if is_array(source):
        raise InputError(
            f"a {type(source).__name__} has no stored weights: give a path or a Cooler"
        )
    return Address.parse(source) if isinstance(source, str | os.PathLike) else locate(source)[0]


def _addresses(sources: Any) -> list[Address]:
    several = is_array(sources) and isinstance(sources, Iterable)
    if not (addresses := [_address(source) for source in (sources if several else [sources])]):
        raise InputError("give one source or more")
    return addresses
