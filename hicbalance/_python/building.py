"""`convert`, `zoomify` and `match`: the functions that write new files."""

import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Unpack

from hicbalance._balance.result import Result
from hicbalance._jobs import building
from hicbalance._jobs import match as thinning
from hicbalance._jobs.inputs import default_output
from hicbalance._jobs.request import Policy, Reading, Storing
from hicbalance._jobs.tasks import address_of, addresses_of
from hicbalance._python.front import by_group, collect, public, running
from hicbalance._python.keywords import Keywords

PathLike = str | os.PathLike[str]


@public
def zoomify(
    path: PathLike,
    *,
    resolutions: int | str | Sequence[int | str] | None = None,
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
    """Write a cooler at several resolutions and balance each, as ``hicbalance zoomify`` does.

    Parameters
    ----------
    path
        A .cool or .mcool file, or ``path::group``. It is only read.
    resolutions
        Bin sizes and progressions, such as ``[5000, "10000N"]`` or ``"4DN"``. By default, ``"B"``.
    output
        The .mcool to write. By default, the name of a .cool with that ending.
    balance
        False only builds the levels.
    base_uris
        More coolers, of the same map at other resolutions, to take levels from.
    fields
        The pixel columns to sum, each as ``"name"`` or ``"name:dtype=float32"``. By default, count.
    only
        Leave out the input's resolutions unless they are listed.
    assembly, hic_version
        As for `convert`.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        The `Result` of each balanced level by its group, such as ``/resolutions/10000``.

    Raises
    ------
    HicBalanceError
        Where the command would exit with 1.
    """
    address = address_of(path)
    with running(
        progress, resolutions=resolutions, output=output or default_output(address),
        balance=balance, base_uris=base_uris, fields=fields, only=only, hic_version=hic_version,
        assembly=assembly,
        name=name, force=force, convergence_policy=convergence_policy, **options,
    ) as runner:  # fmt: skip
        return by_group(collect(building.convert(runner, [address]), runner.progress))


@public
def convert(
    path: PathLike | Sequence[PathLike],
    output: PathLike | Sequence[PathLike],
    *,
    resolutions: int | str | Sequence[int | str] | None = None,
    balance: bool = True,
    chromsizes: PathLike | None = None,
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
    """Sum the inputs and write them as a balanced map, as ``hicbalance convert`` does.

    Parameters
    ----------
    path
        A contact list, a cooler, a .hic file or HiC-Pro's matrix, or a list of them. An .scool
        stands for all its cells.
    output
        The .cool, .mcool or .hic file to write, or a list of them. An .scool takes each input as a
        cell, at one resolution.
    resolutions
        Bin sizes and progressions. By default ``"4DN"`` for a contact list, and a map's own.
    balance
        False only builds the levels.
    chromsizes, format, columns, zero_based, min_mapq, keep
        How to read a contact list, as for the command's flags.
    assembly
        The genome's name, such as ``"hg38"``, for every output. By default, that in the inputs.
    bins
        HiC-Pro's _abs.bed file.
    iced
        For HiC-Pro's later steps, also write the normalised triplets here, and the biases beside.
    cells
        Take only these cells: their names, or the path of a file with one on each line.
    hic_version
        That of a .hic output: 9 by default, or 8 for older programs.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        The `Result` of each matrix by its group.
    """
    with running(
        progress, True, output=output, resolutions=resolutions, balance=balance, bins=bins,
        iced=iced, cells=cells,
        chromsizes=chromsizes, columns=columns, zero_based=zero_based, min_mapq=min_mapq,
        format=format, keep=keep, assembly=assembly, hic_version=hic_version,
        name=name, force=force, convergence_policy=convergence_policy, **options,
    ) as runner:  # fmt: skip
        return by_group(collect(building.convert(runner, addresses_of(path)), runner.progress))


@public
def match(
    paths: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    resolutions: int | str | Sequence[int | str] | None = None,
    contacts: int | None = None,
    seed: int = Reading.seed,
    format: str | Sequence[str] = "mcool",
    hic_version: int | None = None,
    balance: bool = True,
    chromsizes: PathLike | None = None,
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
    """Thin samples to one depth and balance them under a shared mask, as ``hicbalance match`` does.

    Parameters
    ----------
    paths
        One input for each sample, of any kind that `convert` takes.
    output
        The folder that gets ``NAME.mcool`` or ``NAME.hic`` for each.
    contacts
        The depth to thin to. By default, that of the shallowest sample.
    seed
        Seeds the random draws.
    format
        ``"mcool"``, ``"hic"``, or a list of both. It may also name the format of the contact lists.
    resolutions, balance, assembly, hic_version, bins
        As for `convert`.
    chromsizes, columns, zero_based, min_mapq, keep
        How to read a contact list, as for `convert`.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        For the path of each sample's file, its results as `convert` returns them. With both
        formats, the paths are those of the first.
    """
    addresses = addresses_of(paths)
    asked = {**options, "balance": balance, "format": format, "hic_version": hic_version}
    given = thinning.matching(asked, len(addresses))
    with running(
        progress, True, output=output, resolutions=resolutions, contacts=contacts, seed=seed,
        chromsizes=chromsizes, columns=columns, zero_based=zero_based, min_mapq=min_mapq, bins=bins,
        keep=keep, assembly=assembly,
        name=name, force=force, convergence_policy=convergence_policy, **given,
    ) as runner:  # fmt: skip
        outcomes = collect(thinning.match(runner, addresses), runner.progress)
    by_file = groupby(outcomes, lambda outcome: str(outcome.address.path))
    return {path: by_group([*own]) for path, own in by_file}
