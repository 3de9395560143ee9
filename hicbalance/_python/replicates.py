"""`scc`: how well replicates agree."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from hicbalance._errors import InputError, OptionError
from hicbalance._formats.address import Address, require_distinct
from hicbalance._formats.files import find_matrices
from hicbalance._jobs.quality.replicates import Agreement, over_ceiling, score_replicates
from hicbalance._jobs.quality.specimens import Resolution, name_specimens, specimen_of
from hicbalance._jobs.tasks import Sample, addresses_of
from hicbalance._python.arguments import Length, one_length
from hicbalance._python.front import public, start_threads

if TYPE_CHECKING:
    import pandas as pd


@public
def scc(
    sources: Any,
    *,
    resolution: Length | None = None,
    smoothing: int | None = None,
    max_distance: Length | None = None,
    nproc: int | None = None,
    progress: bool = False,
) -> "pd.DataFrame":
    """Compute HiCRep's stratum-adjusted correlation (SCC) for every pair of samples.

    It uses the raw counts, so the samples need no weights.

    Parameters
    ----------
    sources
        A list of paths, URIs (``path::group``) or `cooler.Cooler` objects. Give a dict to choose
        the samples' names. Each cell of an .scool counts as a sample.
    resolution
        The resolution to compare at, such as ``"100kb"``: one that the files have, or a multiple
        of one. By default, it is chosen from the size of the genome.
    smoothing
        HiCRep's h. Each map is smoothed with a mean filter that is 2h + 1 bins wide. By default,
        it is chosen from the resolution.
    max_distance
        Leave out the contacts that span more than this. The default is 5 Mb for mammals.
    nproc, progress
        As for `check`.

    Returns
    -------
    pandas.DataFrame
        For each pair (``sample1`` and ``sample2``), one row whose ``chrom`` is ``genome``, and then
        one row per chromosome that has a score. ``scc`` is the score, ``ceiling`` is the score that
        perfect replicates of these depths would get, and ``scc_over_ceiling`` is their ratio. The
        last three columns give the settings that were used.
    """
    if smoothing is not None and not (isinstance(smoothing, Integral) and smoothing >= 0):
        raise OptionError(f"smoothing must be a whole number of bins from 0 up, not {smoothing!r}")
    binsize = one_length("resolution", resolution)
    distance = one_length("max_distance", max_distance)
    samples = _find_samples(sources)
    if len(samples) < 2:
        raise InputError("an SCC needs two or more samples")
    with start_threads(nproc, progress=progress) as threads:
        agreement = score_replicates(list(samples.values()), threads, binsize, smoothing, distance)
    return _scores_frame(list(samples), agreement)


def _find_samples(sources: Any) -> dict[Any, list[Resolution]]:
    """Return the resolutions of each sample, under the sample's name."""
    addresses = addresses_of(sources)
    require_distinct(addresses)
    keys = list(sources) if isinstance(sources, Mapping) else []
    resolutions: dict[Address, list[Resolution]] = {}
    chosen_names = {}
    for number, address in enumerate(addresses):
        specimens = set()
        for entry in find_matrices(address):
            if entry.flaw:
                continue
            matrix = Address(address.path, entry.group)
            specimen = specimen_of(matrix)
            specimens.add(specimen)
            resolution = Resolution(Sample(matrix), entry.binsize)
            resolutions.setdefault(specimen, []).append(resolution)
        if not keys:
            continue
        if len(specimens) > 1:
            raise InputError(
                f"holds {len(specimens):,} samples, and a key can name only one. Give a list.",
                address,
            )
        chosen_names[specimens.pop()] = keys[number]
    names = chosen_names or name_specimens(resolutions)
    return {names[specimen]: own for specimen, own in resolutions.items()}


def _scores_frame(names: list[Any], agreement: Agreement) -> "pd.DataFrame":
    import pandas as pd

    # These arrays have one row per pair. Their first column is the genome, and each further
    # column is a chromosome.
    scores = np.vstack([agreement.scc, agreement.by_chromosome.scc]).T
    ceilings = np.vstack([agreement.ceiling, agreement.by_chromosome.ceiling]).T
    chromosomes = np.array(["genome", *agreement.chromosomes], dtype=object)
    is_shown = np.isfinite(scores)
    is_shown[:, 0] = True

    pair_ids, chromosome_ids = np.nonzero(is_shown)
    pairs = np.array(agreement.pairs)[pair_ids]
    columns = {
        "sample1": [names[sample] for sample in pairs[:, 0]],
        "sample2": [names[sample] for sample in pairs[:, 1]],
        "chrom": chromosomes[chromosome_ids],
        "scc": scores[is_shown],
        "ceiling": ceilings[is_shown],
        "scc_over_ceiling": over_ceiling(scores[is_shown], ceilings[is_shown]),
    }
    return pd.DataFrame(columns | agreement.scale._asdict())
