"""`convert`, `zoomify` and `match`: the functions that write new files."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from hicbalance._balance.result import Result
from hicbalance._formats.pairs.frame import naming_rows
from hicbalance._jobs import building as building_job
from hicbalance._jobs import match as match_job
from hicbalance._jobs.inputs import default_output
from hicbalance._jobs.request import Policy, Reading, Storing
from hicbalance._jobs.tasks import address_of
from hicbalance._python.arguments import (
    Length,
    Lengths,
    PathLike,
    either_resolution,
    read_chromsizes,
    read_inputs,
)
from hicbalance._python.front import public, run_to_end, start_runner
from hicbalance._python.keywords import Keywords
from hicbalance._python.returning import results_by_file, results_by_group


@public
def zoomify(
    path: PathLike,
    *,
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    output: PathLike | None = None,
    balance: bool = True,
    base_uris: PathLike | Sequence[PathLike] = (),
    fields: str | Sequence[str] = (),
    only: bool = False,
    assembly: str | None = None,
    hic_version: int | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> dict[str, Result]:
    """Make a balanced multi-resolution file from a cooler, as ``hicbalance zoomify`` does.

    Parameters
    ----------
    path
        A .cool or .mcool file, or a URI (``path::group``). It is not changed.
    resolution, resolutions
        One resolution to add to those of the input, or several. `resolutions` also takes cooler's
        progressions, as in ``[5000, "10000N"]`` or ``"4DN"``. The default is ``"B"``, which
        doubles the bin size again and again.
    output
        The file to write. By default, it is the input's name with .mcool in place of .cool.
    balance
        Give False to write the contacts without weights.
    base_uris
        Further coolers of the same map at other resolutions, to take resolutions from.
    fields
        The pixel columns to sum, each as ``"name"`` or ``"name:dtype=float32"``. The default is
        ``"count"``.
    only
        Write only the resolutions that you ask for, and not also those of the input.
    assembly, hic_version
        As for `convert`.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        The `Result` of each resolution, under its group, such as ``"/resolutions/10000"``. It
        prints as one table.

    Raises
    ------
    HicBalanceError
        If the input cannot be read, or a resolution cannot be balanced or written.
    """
    address = address_of(path)
    keywords = {
        "resolutions": either_resolution(resolution, resolutions),
        "output": output or default_output(address),
        "balance": balance,
        "base_uris": base_uris,
        "fields": fields,
        "only": only,
        "assembly": assembly,
        "hic_version": hic_version,
        "name": name,
        "force": force,
        "convergence_policy": convergence_policy,
        **options,
    }
    with start_runner(keywords, progress=progress) as runner:
        outcomes = run_to_end(building_job.convert(runner, [address]), runner.progress)
    return results_by_group(outcomes)


@public
def convert(
    path: Any,
    output: PathLike | Sequence[PathLike],
    *,
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    balance: bool = True,
    chromsizes: Any = None,
    format: str | None = None,
    columns: str | Sequence[int] | None = None,
    zero_based: bool = False,
    min_mapq: int | None = None,
    keep: str | Sequence[str] | None = None,
    assembly: str | None = None,
    bins: PathLike | None = None,
    iced: PathLike | None = None,
    cells: PathLike | Iterable[str] | None = None,
    hic_version: int | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> dict[str, Result]:
    """Make a balanced map from pairs or from other maps, as ``hicbalance convert`` does.

    Parameters
    ----------
    path
        A pairs file, a data frame of pairs, a cooler, a .hic file or a HiC-Pro matrix. Give a list
        of them to get their sum. An .scool stands for all of its cells. A data frame needs the
        columns ``chrom1``, ``pos1``, ``chrom2`` and ``pos2``, and also needs `chromsizes`.
    output
        The .cool, .mcool or .hic file to write, or a list of them. If it is an .scool, each input
        becomes one cell instead of being summed. Give data frames in a dict to name their cells.
    resolution, resolutions
        The one resolution to write, such as ``"10kb"``, or several. `resolutions` also takes
        cooler's progressions. By default, pairs get the ``"4DN"`` set and a map keeps its own.
    balance
        Give False to write the contacts without weights.
    chromsizes
        The chromosomes to keep, in order, with their lengths: the path of a chrom.sizes file, a
        Series or a dict. By default, they are taken from the header of the pairs file.
    format, columns
        The format of a pairs file and the numbers of its columns, if they are not recognised.
    zero_based
        Positions count from 0. By default they count from 1, as in pairtools.
    min_mapq
        Drop the pairs in which either read has a lower mapping quality.
    keep
        Keep pairs that are dropped by default: ``"duplicate"``, ``"same-fragment"`` or both.
    assembly
        The name of the genome, such as ``"hg38"``. By default, it is taken from the inputs.
    bins
        The _abs.bed file that belongs to a HiC-Pro matrix.
    iced
        Also write the normalised matrix in HiC-Pro's format to this path, with its biases beside
        it, for HiC-Pro's later steps.
    cells
        Take only these cells: a list of names, or the path of a file with one name per line.
    hic_version
        The version of a .hic output: 9 by default, or 8 for older programs.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        The `Result` of each matrix, under its group, such as ``"/resolutions/10000"``. It prints
        as one table.
    """
    inputs = read_inputs(path)
    keywords = {
        "frames": inputs.frames,
        "output": output,
        "resolutions": either_resolution(resolution, resolutions),
        "balance": balance,
        "chromsizes": read_chromsizes(chromsizes),
        "format": format,
        "columns": columns,
        "zero_based": zero_based,
        "min_mapq": min_mapq,
        "keep": keep,
        "assembly": assembly,
        "bins": bins,
        "iced": iced,
        "cells": cells,
        "hic_version": hic_version,
        "name": name,
        "force": force,
        "convergence_policy": convergence_policy,
        **options,
    }
    with (
        start_runner(keywords, progress=progress, together=True) as runner,
        naming_rows(inputs.frames),
    ):
        if ".scool" in runner.request.storing.suffixes:
            inputs.require_names()
        outcomes = run_to_end(building_job.convert(runner, inputs.addresses), runner.progress)
    return results_by_group(outcomes)


@public
def match(
    paths: Any,
    output: PathLike,
    *,
    resolution: Length | None = None,
    resolutions: Lengths | None = None,
    contacts: int | None = None,
    seed: int = Reading.seed,
    format: str | Sequence[str] = "mcool",
    hic_version: int | None = None,
    balance: bool = True,
    chromsizes: Any = None,
    columns: str | Sequence[int] | None = None,
    zero_based: bool = False,
    min_mapq: int | None = None,
    keep: str | Sequence[str] | None = None,
    assembly: str | None = None,
    bins: PathLike | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> dict[str, dict[str, Result]]:
    """Downsample samples to one depth and balance them with one mask, as ``hicbalance match`` does.

    Parameters
    ----------
    paths
        One input per sample, of any kind that `convert` takes. A sample is named after its file.
        Give data frames in a dict, whose keys name them.
    output
        The folder in which each sample gets a file, ``NAME.mcool`` or ``NAME.hic``.
    contacts
        The depth to downsample to, counted in cis contacts outside the ignored diagonals. By
        default, it is the depth of the shallowest sample.
    seed
        The seed of the random draws. The same seed gives the same files.
    format
        The files to write: ``"mcool"``, ``"hic"``, or a list of both. The list may also name the
        format of the pairs files.
    resolution, resolutions, balance, assembly, hic_version, bins
        As for `convert`.
    chromsizes, columns, zero_based, min_mapq, keep
        How to read pairs, as for `convert`.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        Under the path of each new file, its results as `convert` returns them. It prints as one
        table. If you write both formats, it has the paths of the first.
    """
    inputs = read_inputs(paths)
    inputs.require_names()
    asked = {
        "frames": inputs.frames,
        "output": output,
        "resolutions": either_resolution(resolution, resolutions),
        "contacts": contacts,
        "seed": seed,
        "format": format,
        "hic_version": hic_version,
        "balance": balance,
        "chromsizes": read_chromsizes(chromsizes),
        "columns": columns,
        "zero_based": zero_based,
        "min_mapq": min_mapq,
        "keep": keep,
        "assembly": assembly,
        "bins": bins,
        "name": name,
        "force": force,
        "convergence_policy": convergence_policy,
        **options,
    }
    keywords = match_job.matching(asked, len(inputs.addresses))
    with (
        start_runner(keywords, progress=progress, together=True) as runner,
        naming_rows(inputs.frames),
    ):
        outcomes = run_to_end(match_job.match(runner, inputs.addresses), runner.progress)
    return results_by_file(outcomes)
