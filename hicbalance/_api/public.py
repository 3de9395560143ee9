"""`balance` and `balance_file`."""

import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from hicbalance._api.juicer.job import plan_hic
from hicbalance._api.juicer.settings import options_for, storing_for
from hicbalance._api.outcome import Job, NoWeights, Outcome
from hicbalance._api.policy import Policy, Storing
from hicbalance._api.runner import Runner, Sample
from hicbalance._api.together.group import Group
from hicbalance._api.together.job import plan_files, require_company
from hicbalance._api.together.spool import Spool
from hicbalance._errors import HicBalanceWarning, InputError, OptionError
from hicbalance._formats.address import Address, naming
from hicbalance._formats.arrays import ArrayMatrix, ArrayTable
from hicbalance._formats.cooler.matrix import is_cooler, locate
from hicbalance._formats.files import find_one, is_hic
from hicbalance._hic.genome import Genome
from hicbalance._hic.result import Result
from hicbalance._progress import Progress


class Warner(Progress):
    """Turns warnings into Python's, attributed to the caller's line."""

    def warn(self, message: str) -> None:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals["__name__"].startswith("hicbalance."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, HicBalanceWarning, stacklevel=level)


def balance(source: Any, *, resolution: int | None = None, **options: Any) -> Result:
    """Balance one contact matrix. Nothing is written.

    Parameters
    ----------
    source
        A path or ``path::group`` with one matrix, a `cooler.Cooler`, or a symmetric NumPy or
        SciPy matrix, which is taken as one chromosome.
    resolution
        The bin size to take from a .hic or .mcool file.
    **options
        The flags of ``hicbalance cool``, with underscores and the same defaults: `method`,
        `shrink_strength`, `scale`, `cis_only`,
        `trans_only`, `ignore_diags`, `ignore_dist`, `min_nnz`, `min_count`, `min_percentile`,
        `mad_max`, `blacklist`, `include`, `chroms`, `targets`,
        `targets_column`, `rtol`, `tol`, `max_iters`,
        `nproc`, `chunksize`, `memory`, `tmpdir` and `scheduler`, or a Dask `client`.
        `blacklist` and `include` also take bin ids or a mask, and `targets` one number a bin.

    Returns
    -------
    Result
        If it is not converged, a `HicBalanceWarning` and its `message` say why.
    """
    with Runner(options, Warner()) as runner:
        if isinstance(source, str | os.PathLike):
            chosen = None if resolution is None else _bin_sizes(resolution)
            result = runner.balance_stored(find_one(Address.parse(source), chosen)).result
        elif resolution is not None:
            raise OptionError("resolution chooses a matrix of a file, so it needs a path")
        elif is_cooler(source):
            result = runner.balance_stored(*locate(source)).result
        else:
            table = ArrayTable(source)
            if runner.options.cis_only:
                runner.progress.warn(
                    "cis_only changes nothing: a bare matrix is taken as one chromosome."
                )
            result = runner.balance_table(table, runner.regions.problem(Genome.unnamed(table.bins)))
    for message in filter(None, (*result.warnings, result.message)):
        runner.progress.warn(message)
    return result


def balance_together(
    sources: Iterable[Any], *, resolution: int | None = None, **options: Any
) -> list[Result]:
    """Balance several samples over one bin table together. Nothing is written.

    Parameters
    ----------
    sources
        One matrix for each sample, each as for `balance`.
    resolution
        The bin size to take from .hic or .mcool files.
    **options
        As for `balance`, with `shared_mask`, `pooled` or ``prior="pooled"``. If none of these is
        given, the mask is shared.

    Returns
    -------
    list
        A `Result` for each source, in their order.
    """
    if isinstance(sources, str | os.PathLike):
        raise InputError("give a list of sources. For the cells of one file, use balance_file.")
    samples = [_sample(each, resolution, f"sample {k}") for k, each in enumerate(sources, 1)]
    if len({sample.address for sample in samples}) < len(samples):
        raise InputError("a source is named twice, and would count twice")
    if not (options.get("pooled") or options.get("prior") == "pooled"):
        options = {"shared_mask": True} | options
    with (
        Runner(options, Warner(), together=True) as runner,
        closing(Spool(runner.resources.spill_dir)) as spool,
    ):
        require_company(runner, len(samples))
        Group(runner, samples, spool).solve()
        results = [spool[sample.address].result for sample in samples]
    for sample, result in zip(samples, results, strict=True):
        for message in filter(None, (*result.warnings, result.message)):
            runner.progress.warn(f"{sample.address}: {message}")
    return results


def _sample(source: Any, resolution: int | None, label: str) -> Sample:
    if isinstance(source, str | os.PathLike):
        chosen = None if resolution is None else _bin_sizes(resolution)
        return Sample(find_one(Address.parse(source), chosen))
    if resolution is not None:
        raise OptionError("resolution chooses a matrix of a file, so it needs a path")
    if is_cooler(source):
        return Sample(*locate(source))
    with naming(label):
        return Sample(Address(Path(label)), ArrayMatrix(source))


def balance_file(
    path: str | os.PathLike[str],
    *,
    resolutions: int | Sequence[int] | None = None,
    output: str | os.PathLike[str] | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    dry_run: bool = Storing.dry_run,
    preset: str | None = None,
    fill: bool = False,
    **options: Any,
) -> dict[str, Result]:
    """Balance the matrices of a file and store their weights, as ``cool`` and ``hic`` do.

    Parameters
    ----------
    path
        A .cool, .mcool, .scool or .hic file, or ``path::group``.
    resolutions
        The bin sizes to balance. By default, every matrix.
    output
        Balance a copy at this path, and leave the input alone. A .hic file is converted to an
        .mcool unless this also ends in .hic.
    name
        The column to store. In a .hic file the default stands for NEWTON, GW_NEWTON or
        INTER_NEWTON, and other names are put in upper case.
    force
        Replace an existing column, or `output`.
    convergence_policy
        ``auto``, ``error``, ``store_final``, ``store_nan`` or ``discard``.
    dry_run
        Store nothing.
    preset
        ``juicer`` starts from Juicer's settings for KR.
    fill
        Add only the KR or SCALE vectors that a .hic file lacks.
    **options
        As for `balance`.

    Returns
    -------
    dict
        The `Result` of each matrix by its group, such as ``/resolutions/10000``.

    Raises
    ------
    HicBalanceError
        Where the command would exit with 1, once the other matrices are finished.
    """
    address = Address.parse(path)
    storing = storing_for(
        from_hic=(from_hic := is_hic(address.path)),
        fill=fill,
        name=name,
        force=force,
        convergence_policy=convergence_policy,
        dry_run=dry_run,
        output=None if output is None else Path(output),
    )
    chosen = None if resolutions is None else _bin_sizes(resolutions)
    with Runner(options_for(storing, options, preset), Warner(), together=not from_hic) as runner:
        if from_hic:
            return collect(plan_hic(runner, address, chosen, storing), runner.progress)
        (job,) = plan_files(runner, [address], chosen, storing)
        return collect(job, runner.progress)


def collect(job: Job, progress: Progress) -> dict[str, Result]:
    """Run a job to its end, and return each result by its group or raise the first error."""
    outcomes: list[Outcome] = []
    try:
        outcomes.extend(job.run())
    except NoWeights:
        if not any(outcome.error for outcome in outcomes):
            raise
    finally:
        # Only now, so that a filter that turns warnings into errors cannot stop the job.
        for outcome in outcomes:
            for message in outcome.warnings:
                progress.warn(f"{outcome.address}: {message}")
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error
    return {str(outcome.address.group): outcome.result for outcome in outcomes if outcome.result}


def _bin_sizes(resolutions: int | Sequence[int]) -> list[int]:
    sizes = np.ravel(resolutions)
    if (
        not sizes.size
        or sizes.dtype.kind not in "iuf"
        or not all(s.is_integer() for s in sizes.astype(float))
    ):
        raise OptionError(f"resolutions must be one or more whole numbers, not {resolutions!r}")
    return [int(size) for size in sizes]
