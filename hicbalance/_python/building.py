"""`zoomify` and `convert`: the functions that write a new cooler."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from hicbalance._balance.result import Result
from hicbalance._errors import OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import is_hic
from hicbalance._jobs.convert import HICPRO_PRESETS, convert_hicpro
from hicbalance._jobs.juicer.job import plan_hic
from hicbalance._jobs.juicer.settings import options_for
from hicbalance._jobs.policy import Policy, Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.zoomify import default_output, parse_fields, plan_zoomify
from hicbalance._python.front import bin_sizes, collect, public, watching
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
    terms = [] if resolutions is None else _listed(resolutions)
    if resolutions is not None and not terms:
        raise OptionError("resolutions must name one or more levels")
    addresses = [Address.parse(uri) for uri in (path, *_listed(base_uris))]
    target = default_output(addresses[0]) if output is None else Path(output).expanduser()
    storing = Storing(name=name, force=force, convergence_policy=convergence_policy, output=target)
    with watching(progress) as watcher, Runner(dict(options), watcher) as runner:
        columns = parse_fields(_listed(fields))
        job = plan_zoomify(runner, storing, addresses, terms, columns, balance=balance, only=only)
        return collect(job, runner.progress)


@public
def convert(
    path: PathLike,
    output: PathLike,
    *,
    bins: PathLike | None = None,
    resolutions: int | str | Sequence[int | str] | None = None,
    preset: str | None = None,
    iced: PathLike | None = None,
    name: str = Storing.name,
    force: bool = Storing.force,
    convergence_policy: Policy = Storing.convergence_policy,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> dict[str, Result]:
    """Write a .hic file or HiC-Pro's matrix as a balanced cooler, as ``hic`` and ``hicpro`` do.

    Parameters
    ----------
    path
        A .hic file or, with `bins`, HiC-Pro's raw triplets. It is only read.
    output
        The cooler to write.
    bins
        HiC-Pro's _abs.bed file.
    resolutions
        The bin sizes to write. By default, those of the input. HiC-Pro's takes progressions too.
    preset
        ``juicer`` or ``hicpro``: start from the settings of the program that made the input.
    iced
        For HiC-Pro's later steps, also write the normalised triplets here, and the biases beside.
    name, force, convergence_policy, progress
        As for `balance_file`.

    Returns
    -------
    dict
        The `Result` of each matrix by its group.
    """
    address, target = Address.parse(path), Path(output).expanduser()
    storing = Storing(name=name, force=force, convergence_policy=convergence_policy, output=target)
    if target.suffix.lower() == ".hic":
        raise OptionError("convert writes a cooler. balance_file stores weights in a .hic file.")
    if bins is None:
        if iced or (address.path.is_file() and not is_hic(address.path)):
            raise OptionError(f"HiC-Pro's matrix needs {flag('bins')}. For a cooler, use zoomify.")
        settings = options_for(storing, options, preset)
    elif preset is None or preset in HICPRO_PRESETS:
        settings = {**HICPRO_PRESETS.get(preset or "", {}), **options}
    else:
        raise OptionError(f"{flag('preset')} must be hicpro for this input, not {preset!r}")
    with watching(progress) as watcher, Runner(settings, watcher) as runner:
        if bins is None:
            sizes = bin_sizes(resolutions)  # type: ignore[arg-type]  # It refuses text.
            return collect(plan_hic(runner, address, sizes, storing), watcher)
        terms = _listed(() if resolutions is None else resolutions)
        texts = Path(iced) if iced else None
        job = convert_hicpro(runner, storing, address.path, Path(bins), texts, terms)
        return collect(job, watcher)


def _listed(given: object) -> list[str]:
    """Take one value or several, and 1e4 for 10000."""
    values = np.ravel(np.array(given, dtype=object))
    return [str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in values]
