"""`load`, `check`, `export` and `report`: the functions that read weights which exist already."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hicbalance._balance.options import Options
from hicbalance._balance.result import Result, weights_frame
from hicbalance._balance.zoom import bin_sizes
from hicbalance._errors import OptionError
from hicbalance._formats.address import Address, expanded
from hicbalance._formats.files import staged_text
from hicbalance._formats.text.exports import FORMS
from hicbalance._jobs import export as export_job
from hicbalance._jobs.check.files import check_file
from hicbalance._jobs.check.verdicts import which_pass
from hicbalance._jobs.request import Storing
from hicbalance._jobs.tasks import Sample, address_of, addresses_of, as_list
from hicbalance._progress import counted
from hicbalance._python.arguments import (
    Length,
    Lengths,
    PathLike,
    either_resolution,
    one_matrix,
    require_one_resolution,
    require_resolution_fits,
)
from hicbalance._python.front import public, start_threads
from hicbalance._python.returning import with_file
from hicbalance._threads import ThreadPool

if TYPE_CHECKING:
    import pandas as pd

# These exports have no line of titles, so their data frames get their column names from here.
_EXPORT_COLUMNS = {
    "bedgraph": ["chrom", "start", "end", "weight"],
    "bed": ["chrom", "start", "end", "reason"],
    "fithic": ["chrom", "midpoint", "bias"],
}
_EXPORT_TEXT_COLUMNS = ["chrom", "reason", "region1", "region2"]
_EXPORT_INTEGER_COLUMNS = ["start", "end", "midpoint", "dist", "dist_bp", "n_total", "n_valid"]


@public
def load(source: Any, *, resolution: Length | None = None, name: str = Storing.name) -> Result:
    """Read stored weights as a `Result`, whichever tool wrote them.

    This does not test whether they balance the matrix. `check` does.

    Parameters
    ----------
    source
        The path of a .cool, .mcool or .hic file, a URI (``path::group``), or a `cooler.Cooler`.
    resolution
        Which resolution of an .mcool or .hic file to read, such as ``10000`` or ``"10kb"``.
    name
        The column of weights. Weights that divide the counts, as Juicer's do, are inverted, so
        that those of a `Result` always multiply.
    """
    address_of(source)  # This refuses an array, which has no stored weights.
    sample = one_matrix(source, resolution)
    with sample.open() as matrix, ThreadPool() as threads:
        record = export_job.require_column(matrix, name)
        track = export_job.to_track(matrix, record, threads, keep_total=False)
    result = record.to_result(track.genome, track.weights)
    return with_file(result, sample.address)


@public
def check(
    sources: Any,
    *,
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    name: str = Storing.name,
    rtol: float | None = None,
    nproc: int | None = None,
    progress: bool = False,
) -> "pd.DataFrame":
    """Test whether stored weights really balance their matrices, as ``hicbalance check`` does.

    Parameters
    ----------
    sources
        A path, a URI (``path::group``) or a `cooler.Cooler`, or a list of them.
    resolution, resolutions
        Take only one resolution, such as ``"10kb"``, or only those in a list. By default, every
        matrix is taken.
    name
        The column of weights.
    rtol
        The largest relative error that a row sum may have. By default it is the tolerance that is
        stored with the weights, or 0.01 for another tool's weights.
    nproc
        The number of threads.
    progress
        Show progress bars.

    Returns
    -------
    pandas.DataFrame
        One row per matrix, with the columns ``matrix``, ``kept``, ``row_error``, ``state``,
        ``detail`` and ``passed``. The command succeeds when every row has passed.
    """
    import pandas as pd

    if rtol is not None:
        rtol = Options(rtol=rtol).rtol  # This refuses an invalid tolerance.
    sources = as_list(sources)
    addresses = addresses_of(sources)
    sizes = _chosen_sizes(sources, resolution, resolutions)
    rows = []
    with start_threads(nproc, progress=progress) as threads:
        for address in addresses:
            verdicts = dict(check_file(address, sizes, name, rtol, threads))
            passes = which_pass(verdicts.values())
            for matrix, passed in zip(verdicts, passes, strict=True):
                verdict = verdicts[matrix]
                row = {
                    "matrix": str(matrix),
                    "kept": verdict.kept,
                    "row_error": verdict.error,
                    "state": verdict.state,
                    "detail": verdict.detail,
                    "passed": passed,
                }
                rows.append(row)
                for message in verdict.warnings:
                    threads.progress.warn(f"{matrix}: {message}")
    return pd.DataFrame(rows)


@public
def export(
    source: Any,
    output: PathLike | None = None,
    *,
    format: Literal["tsv", "bedgraph", "bed", "fithic", "juicer", "expected"] = "tsv",
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    name: str = Storing.name,
    stderr: bool = False,
    view: Any = None,
    force: bool = False,
    nproc: int | None = None,
    progress: bool = False,
) -> Any:
    """Return weights as a data frame, or write them as text as ``hicbalance export`` does.

    Parameters
    ----------
    source
        A path, a URI (``path::group``), a `cooler.Cooler`, or a `Result`.
    output
        The text file to write. It is gzipped if its name ends in .gz. Leave it out to get a data
        frame instead.
    format
        ``tsv`` has every bin, with its weight and the reason why it is masked. ``bedgraph`` has the
        weights of the kept bins, and ``bed`` the masked regions. ``fithic`` has biases for
        Fit-Hi-C, and ``expected`` has the table of expected contacts for cooltools. ``juicer`` has
        vectors for Juicer's addNorm, and needs an `output`.
    resolution, resolutions
        Which resolution of an .mcool or .hic file to take. Only ``juicer`` takes several.
    stderr
        Add a column to ``tsv`` with the standard error of the logarithm of each weight.
    view
        The regions of ``expected``, as a BED file or a data frame. By default, they are the
        chromosomes.
    force
        Replace an existing `output`.
    name, nproc, progress
        As for `check`.

    Returns
    -------
    pandas.DataFrame or None
        The table, if no `output` is given.
    """
    if format not in FORMS:
        raise OptionError(f"format must be one of {', '.join(FORMS)}, not {format!r}")
    if output is None and format == "juicer":
        raise OptionError('format="juicer" is not a table, so it needs output=, a file to write')
    if output is None and force:
        raise OptionError("force=True replaces an output file, and no output= is given")
    weights = _find_weights(source)
    sizes = _chosen_sizes([source], resolution, resolutions)
    if not sizes and format != "juicer":
        require_one_resolution(source)
    inputs = [_path_of(weights)]
    if isinstance(view, str | os.PathLike):
        view = expanded(view)
        inputs.append(view)

    with start_threads(nproc, progress=progress) as threads:
        if output is None:
            (table,) = export_job.prepare_exports(
                weights, sizes, name, format, threads, stderr=stderr, view=view
            )
            return _export_frame(table, format)
        text = export_job.export(weights, sizes, name, format, threads, stderr=stderr, view=view)
        export_job.save(text, expanded(output), force=force, inputs=inputs)
    return None


@public
def report(
    sources: Any,
    output: PathLike,
    *,
    conditions: Mapping[Any, Any] | None = None,
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    name: str = Storing.name,
    nproc: int | None = None,
    progress: bool = False,
) -> None:
    """Write an HTML report on libraries, replicates and weights, as ``hicbalance report`` does.

    Parameters
    ----------
    sources
        A path, a URI (``path::group``), a `cooler.Cooler` or a `Result`, or a list of them. The
        `Result` of an array does not hold its contacts, so its report shows no map or coverage.
    output
        The HTML file to write. An earlier report of that name is replaced.
    conditions
        A dict that gives each sample's condition, under the sample's name or path.
    resolution, resolutions, name, nproc, progress
        As for `check`.
    """
    from hicbalance._report.page import write_report

    sources = as_list(sources)
    weights = [_find_weights(source) for source in sources]
    sizes = _chosen_sizes(sources, resolution, resolutions)
    labels = _condition_labels(conditions)
    inputs = [_path_of(each) for each in weights]
    with start_threads(nproc, progress=progress) as threads:
        with staged_text(expanded(output), inputs) as page:
            experiment = write_report(weights, page, name, threads, sizes, labels)
        for message in counted(experiment.warnings()):
            threads.progress.warn(message)


def _chosen_sizes(
    sources: Iterable[Any], resolution: Length | None, resolutions: Lengths | None
) -> Sequence[int]:
    """Return the resolutions to take from files. An empty list stands for all of them."""
    sizes = bin_sizes(either_resolution(resolution, resolutions))
    for source in sources:
        require_resolution_fits(source, resolution)
        if resolutions is not None and isinstance(source, Result):
            raise OptionError(
                "resolutions chooses among a file's matrices, and a Result has only one. Leave "
                "it out."
            )
    return sizes


def _find_weights(source: Any) -> Address | Sample:
    """Return where the weights are: in a file, or in a sample that carries a `Result`."""
    if isinstance(source, Result):
        return Sample.behind(source)
    return address_of(source)


def _path_of(weights: Address | Sample) -> Path:
    if isinstance(weights, Sample):
        return weights.address.path
    return weights.path


def _condition_labels(conditions: Mapping[Any, Any] | None) -> list[tuple[str, str]]:
    if conditions is None:
        return []
    if not hasattr(conditions, "items"):
        raise OptionError("conditions must map each sample to its condition")
    return [(str(sample), str(condition)) for sample, condition in conditions.items()]


def _export_frame(table: export_job.Export, form: str) -> "pd.DataFrame":
    """Return the rows that the exported file would have."""
    import pandas as pd

    track = table.track
    if form == "tsv":
        # The text of this format is slow to make, and guards names against spreadsheets.
        frame = weights_frame(track.genome, track.weights, track.codes())
        if track.stderr is not None:
            frame["stderr"] = track.stderr.astype(float)
        return frame

    # Every cell is read as text first. A chromosome may be named 1 or NA, and the parser of older
    # pandas gets the last digit of a float wrong.
    frame = pd.read_table(
        io.StringIO("".join(table.text)),
        names=_EXPORT_COLUMNS.get(form),
        dtype=str,
        na_filter=False,
        quoting=csv.QUOTE_NONE,
    )
    for column in frame.columns.difference(_EXPORT_TEXT_COLUMNS):
        kind = int if column in _EXPORT_INTEGER_COLUMNS else float
        frame[column] = frame[column].to_numpy(object).astype(kind)
    return frame
