"""`scc`: how well samples agree."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from hicbalance._balance.zoom import bin_sizes
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.address import Address, require_distinct
from hicbalance._formats.files import find_matrices
from hicbalance._jobs.quality.replicates import Agreement, over_ceiling, score_replicates
from hicbalance._jobs.quality.specimens import Resolution, name_specimens, specimen_of
from hicbalance._jobs.request import Resources
from hicbalance._jobs.tasks import Sample, addresses_of
from hicbalance._python.front import public, watching
from hicbalance._threads import ThreadPool

if TYPE_CHECKING:
    import pandas as pd


@public
def scc(
    sources: Any,
    *,
    resolution: int | None = None,
    smoothing: int | None = None,
    max_distance: int | None = None,
    nproc: int | None = None,
    progress: bool = False,
) -> "pd.DataFrame":
    """Score every pair of samples by HiCRep's stratum-adjusted correlation, from raw counts.

    Parameters
    ----------
    sources
        Paths, ``path::group`` or `cooler.Cooler` objects, in a list or under their names in a
        dictionary. Each cell of an .scool is a sample. They need no weights.
    resolution
        The bin size: a stored one, or a multiple. By default it suits the genome.
    smoothing
        HiCRep's h: the mean filter is 2h + 1 bins wide. By default it suits the resolution.
    max_distance
        The largest distance of a contact that counts, in bp. By default 5 Mb for mammals.
    nproc, progress
        Threads, and whether to show progress bars.

    Returns
    -------
    pandas.DataFrame
        For each pair, ``sample1`` and ``sample2``, a row whose ``chrom`` is ``genome`` and then
        one for each chromosome that has a score. It gives the ``scc``, the ``ceiling`` that the
        two depths allow, ``scc_over_ceiling``, and the three settings.
    """
    if smoothing is not None and not (isinstance(smoothing, Integral) and smoothing >= 0):
        raise OptionError(f"smoothing must be a whole number of bins from 0 up, not {smoothing!r}")
    binsize = _one_length("resolution", resolution)
    reach = _one_length("max_distance", max_distance)
    samples = _find_samples(sources)
    if len(samples) < 2:
        raise InputError("an SCC needs two or more samples")
    with (
        watching(progress) as bars,
        ThreadPool(Resources(nproc=nproc).nproc, bars) as threads,
    ):
        agreement = score_replicates(list(samples.values()), threads, binsize, smoothing, reach)
    return _to_frame(list(samples), agreement)


def _one_length(name: str, given: object) -> int | None:
    if given is None:
        return None
    try:
        (length,) = bin_sizes(given)
    except (OptionError, ValueError):
        raise OptionError(f"{name} must be one length, such as 100000 or '100kb'") from None
    return length


def _find_samples(sources: Any) -> dict[Any, list[Resolution]]:
    """Return each sample's levels, under its name."""
    addresses = addresses_of(sources)
    require_distinct(addresses)
    keys = list(sources) if isinstance(sources, Mapping) else []
    levels: dict[Address, list[Resolution]] = {}
    chosen_names = {}
    for k, address in enumerate(addresses):
        entries = [entry for entry in find_matrices(address) if not entry.flaw]
        specimens = set()
        for entry in entries:
            matrix = Address(address.path, entry.group)
            specimens.add(specimen_of(matrix))
            level = Resolution(Sample(matrix), entry.binsize)
            levels.setdefault(specimen_of(matrix), []).append(level)
        if keys and len(specimens) > 1:
            raise InputError(f"holds {len(specimens):,} samples, so one name cannot do.", address)
        if keys:
            chosen_names[specimens.pop()] = keys[k]
    names = chosen_names or name_specimens(levels)
    return {names[specimen]: found for specimen, found in levels.items()}


def _to_frame(names: list[Any], agreement: Agreement) -> "pd.DataFrame":
    import pandas as pd

    # Each array has a row for each pair, and the genome in its first column.
    scores = np.vstack([agreement.scc, agreement.by_chromosome.scc]).T
    ceilings = np.vstack([agreement.ceiling, agreement.by_chromosome.ceiling]).T
    listed = np.isfinite(scores)
    listed[:, 0] = True
    pair, chromosome = np.nonzero(listed)
    first, second = np.array(agreement.pairs)[pair].T
    columns = {
        "sample1": [names[k] for k in first],
        "sample2": [names[k] for k in second],
        "chrom": np.array(["genome", *agreement.chromosomes], dtype=object)[chromosome],
        "scc": scores[listed],
        "ceiling": ceilings[listed],
        "scc_over_ceiling": over_ceiling(scores[listed], ceilings[listed]),
    }
    return pd.DataFrame(columns | agreement.scale._asdict())
