"""`balance`, `balance_together` and `balance_file`."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, Unpack

from hicbalance._balance.result import Result
from hicbalance._errors import InputError
from hicbalance._jobs.building import balance_or_convert
from hicbalance._jobs.groups import make_groups
from hicbalance._jobs.match import sharing_a_mask
from hicbalance._jobs.request import Policy, Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample, Spool, address_of, is_array
from hicbalance._python.front import by_group, collect, public, running, storable
from hicbalance._python.keywords import Keywords


@public
def balance(
    source: Any,
    *,
    resolution: int | None = None,
    bins: Any = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Result:
    """Balance one contact matrix. Nothing is written, until you call the result's `store`.

    Parameters
    ----------
    source
        A path or ``path::group`` with one matrix, a `cooler.Cooler`, a symmetric NumPy or SciPy
        matrix, or a pixel table with ``bin1_id``, ``bin2_id`` and ``count``.
    resolution
        The bin size to take from a .hic or .mcool file, or to cut chromosome sizes by.
    bins
        For a matrix or table: its bins, or each chromosome's size. Without, it is one chromosome.
    progress
        Show progress bars.

    Notes
    -----
    `blacklist` and `include` take a BED file, regions such as ``"chr2:10M-15M"``, a data frame of
    ``chrom``, ``start`` and ``end``, bin ids or booleans. `targets` takes a bedGraph file, such a
    frame with a column of numbers, or one number a bin.

    Returns
    -------
    Result
        If it is not converged, a `HicBalanceWarning` and its `message` say why.
    """
    sample = Sample.of(source, resolution, bins)
    with running(progress, **options) as runner:
        _mention_one_chromosome(runner, is_array(source) and bins is None)
        result = storable(sample, runner.balance(sample))
        for message in filter(None, (*result.warnings, result.message)):
            runner.progress.warn(message)
    return result


@public
def balance_together(
    sources: Iterable[Any],
    *,
    resolution: int | None = None,
    bins: Any = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> list[Result]:
    """Balance several samples over one bin table together. Nothing is written.

    They share a mask, unless `pooled` or ``prior="pooled"`` is given.

    Parameters
    ----------
    sources
        One matrix for each sample, each as for `balance`.
    resolution, bins, progress
        As for `balance`.

    Returns
    -------
    list
        A `Result` for each source, in their order.
    """
    if isinstance(sources, str | os.PathLike):
        raise InputError("give a list of sources. For the cells of one file, use balance_file.")
    sources = list(sources)
    samples = [
        Sample.of(each, resolution, bins, f"sample {k}") for k, each in enumerate(sources, 1)
    ]
    with (
        running(progress, True, **sharing_a_mask(dict(options), len(samples))) as runner,
        closing(Spool(runner.resources.spill_dir)) as spool,
    ):
        (group,) = make_groups(runner, [samples], spool)
        _mention_one_chromosome(runner, all(map(is_array, sources)) and bins is None)
        group.solve()
        results = [storable(sample, group[sample.address]) for sample in samples]
        for sample, result in zip(samples, results, strict=True):
            for message in filter(None, (*result.warnings, result.message)):
                runner.progress.warn(f"{sample.address}: {message}")
    return results


@public
def balance_file(
    path: str | os.PathLike[str],
    *,
    resolutions: int | Sequence[int] | None = None,
    output: str | os.PathLike[str] | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    dry_run: bool = Storing.dry_run,
    fill: bool = False,
    progress: bool = False,
    **options: Unpack[Keywords],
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
        Store nothing. Each result can still `store` itself.
    fill
        Add only the KR, SCALE, VC and VC_SQRT vectors that a .hic file lacks, or those of `name`.
    progress
        Show progress bars.

    Returns
    -------
    dict
        The `Result` of each matrix by its group, such as ``/resolutions/10000``.

    Raises
    ------
    HicBalanceError
        Where the command would exit with 1, once the other matrices are finished.
    """
    with running(
        progress, True, resolutions=resolutions, output=output, name=name, force=force,
        convergence_policy=convergence_policy, dry_run=dry_run, fill=fill, **options,
    ) as runner:  # fmt: skip
        return by_group(collect(balance_or_convert(runner, [address_of(path)]), runner.progress))


def _mention_one_chromosome(runner: Runner, bare: bool) -> None:
    if bare and runner.options.cis_only:
        runner.progress.warn(
            "cis_only changes nothing: without bins=, a matrix is taken as one chromosome."
        )
