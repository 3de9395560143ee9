"""`balance`, `balance_together` and `balance_file`: the functions that balance existing maps."""

import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Unpack

from hicbalance._balance.result import Result
from hicbalance._errors import InputError
from hicbalance._jobs.building import balance_or_convert
from hicbalance._jobs.groups import make_groups
from hicbalance._jobs.match import sharing_a_mask
from hicbalance._jobs.request import Policy, Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.spool import Spool
from hicbalance._jobs.tasks import address_of, is_array
from hicbalance._python.arguments import (
    Length,
    Lengths,
    PathLike,
    either_resolution,
    one_matrix,
    require_resolution_fits,
)
from hicbalance._python.front import public, run_to_end, start_runner
from hicbalance._python.keywords import Keywords
from hicbalance._python.returning import ResultList, make_storable, results_by_group


@public
def balance(
    source: Any,
    *,
    resolution: Length | None = None,
    bins: Any = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Result:
    """Compute the weights of one contact matrix. Nothing is written until you call `Result.store`.

    Parameters
    ----------
    source
        The path of a .cool, .mcool or .hic file, a URI (``path::group``), or a `cooler.Cooler`.
        It may also be a symmetric NumPy or SciPy matrix, or a data frame of pixels with the
        columns ``bin1_id``, ``bin2_id`` and ``count``.
    resolution
        Which resolution of an .mcool or .hic file to balance, such as ``10000`` or ``"10kb"``.
        If `bins` holds chromosome sizes, it is the bin size of your matrix.
    bins
        The bins of a matrix or a frame of pixels: a data frame of ``chrom``, ``start`` and
        ``end``, or a Series or dict of chromosome sizes. Without it, the whole matrix is taken as
        one chromosome.
    progress
        Show progress bars.

    Notes
    -----
    `blacklist` and `include` take a BED file, regions such as ``"chr2:10M-15M"``, a data frame of
    ``chrom``, ``start`` and ``end``, a list of bin ids, or one boolean per bin. `targets` takes a
    bedGraph file, such a data frame with a column of numbers, or one number per bin.

    Returns
    -------
    Result
        The weights. If they did not converge, a `HicBalanceWarning` and the result's `message`
        say why.
    """
    sample = one_matrix(source, resolution, bins)
    with start_runner(options, progress=progress) as runner:
        if is_array(source) and bins is None:
            _warn_if_cis_only(runner)
        result = make_storable(sample, runner.balance(sample))
        for message in _messages_of(result):
            runner.progress.warn(message)
    return result


@public
def balance_together(
    sources: Iterable[Any],
    *,
    resolution: Length | None = None,
    bins: Any = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> list[Result]:
    """Compute the weights of several samples that have the same bins. Nothing is written.

    A bin that is masked in one sample is masked in all, unless you give ``pooled=True`` or
    ``prior="pooled"``.

    Parameters
    ----------
    sources
        One matrix per sample, each of any kind that `balance` takes.
    resolution, bins, progress
        As for `balance`.

    Returns
    -------
    list
        One `Result` per sample, in the order of `sources`.
    """
    if isinstance(sources, str | os.PathLike):
        raise InputError("give a list of sources. For the cells of one file, use balance_file.")
    sources = list(sources)
    samples = []
    for number, source in enumerate(sources, 1):
        samples.append(one_matrix(source, resolution, bins, f"sample {number}"))
    keywords = sharing_a_mask(dict(options), len(samples))
    with (
        start_runner(keywords, progress=progress, together=True) as runner,
        closing(Spool(runner.resources.spill_dir)) as spool,
    ):
        (group,) = make_groups(runner, [samples], spool)
        if bins is None and all(is_array(source) for source in sources):
            _warn_if_cis_only(runner)
        group.solve()
        results = ResultList()
        for sample in samples:
            result = make_storable(sample, group[sample.address])
            results.append(result)
            for message in _messages_of(result):
                runner.progress.warn(f"{sample.address}: {message}")
    return results


@public
def balance_file(
    path: PathLike,
    *,
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    output: PathLike | None = None,
    assembly: str | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    dry_run: bool = Storing.dry_run,
    fill: bool = False,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> dict[str, Result]:
    """Balance every matrix of a file and store the weights in it, as ``hicbalance balance`` does.

    Parameters
    ----------
    path
        A .cool, .mcool, .scool or .hic file, or a URI (``path::group``).
    resolution, resolutions
        Balance only one resolution, such as ``"10kb"``, or only those in a list.
    output
        Write a balanced copy to this path, and leave the input unchanged. A .hic file is converted
        to a cooler, unless `output` also ends in .hic.
    assembly
        The name of the genome, such as ``"hg38"``, to record when a .hic file is converted.
    name
        The name of the column that gets the weights. In a .hic file the default name becomes
        NEWTON, GW_NEWTON or INTER_NEWTON, and any other name is put in upper case.
    force
        Replace an existing column of that name, or an existing `output`.
    convergence_policy
        What to do with weights that do not converge: ``auto``, ``error``, ``store_final``,
        ``store_nan`` or ``discard``.
    dry_run
        Compute the weights but store nothing. You can still call `store` on each result.
    fill
        For a .hic file: add only those of Juicer's vectors KR, SCALE, VC and VC_SQRT that it
        lacks, or only the vector that `name` gives.
    progress
        Show progress bars.

    Returns
    -------
    dict
        The `Result` of each matrix, under its group, such as ``"/resolutions/10000"``. It prints
        as one table.

    Raises
    ------
    HicBalanceError
        If a matrix cannot be balanced or stored. The other matrices are finished first.
    """
    address = address_of(path)
    keywords = {
        "resolutions": either_resolution(resolution, resolutions),
        "output": output,
        "assembly": assembly,
        "name": name,
        "force": force,
        "convergence_policy": convergence_policy,
        "dry_run": dry_run,
        "fill": fill,
        **options,
    }
    require_resolution_fits(path, resolution)
    with start_runner(keywords, progress=progress, together=True) as runner:
        outcomes = run_to_end(balance_or_convert(runner, [address]), runner.progress)
    return results_by_group(outcomes)


def _messages_of(result: Result) -> list[str]:
    """Return a result's warnings and, if it did not converge, the reason."""
    messages = list(result.warnings)
    if result.message:
        messages.append(result.message)
    return messages


def _warn_if_cis_only(runner: Runner) -> None:
    """Warn that `cis_only` has no effect, for matrices that were given without their bins."""
    if runner.options.cis_only:
        runner.progress.warn(
            "cis_only changes nothing: without bins=, a matrix is taken as one chromosome."
        )
