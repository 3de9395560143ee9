"""Samples that are unlike the rest of their group, or like another condition."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.limits import MIN_CONTACTS, Concern, is_cis_only
from hicbalance._jobs.quality.replicates import Agreement
from hicbalance._jobs.quality.specimens import Specimen

# A departure must also be this many robust standard deviations of the others, if there are enough
# of them to have one. Otherwise half of a plate of single cells would be named.
MIN_DEVIATIONS = 3
MIN_OTHERS_FOR_DEVIATION = 4
MAX_OTHERS = 500  # Enough for a median. Taking all would cost the square of the cells.
MAD_TO_DEVIATION = 1.4826
# However deep the samples are, a smaller gap in the SCC over its ceiling is no sign of a swap.
# It is a third of what parts the two closest HCT116 libraries of Rao et al. (2017) from a third.
MIN_SWAP_GAP = 0.005
SWAP_STANDARD_ERRORS = 2


class Figure(NamedTuple):
    """A figure of a library, and how much worse than the others' median it may be."""

    key: str
    of: Callable[[Specimen], float]
    phrase: str  # Holds the value, by `form`.
    form: str
    least_ratio: float | None = None  # Where less is worse.
    most_excess: float | None = None  # Where more is worse.
    follows_binsize: bool = False


def _is_whole(specimen: Specimen) -> bool:
    library = specimen.library
    return library.contacts >= MIN_CONTACTS and library.cis_share > 0


def _cis_share(specimen: Specimen) -> float:
    comparable = _is_whole(specimen) and not is_cis_only(specimen.library)
    return specimen.library.cis_share if comparable else math.nan


def _far_share_of_cis(specimen: Specimen) -> float:
    """Leave out the trans contacts, or the cis share would name the same failure again."""
    library = specimen.library
    return library.far_share / library.cis_share if _is_whole(specimen) else math.nan


def _slope(specimen: Specimen) -> float:
    return specimen.library.slope if _is_whole(specimen) else math.nan


def _duplicate_share(specimen: Specimen) -> float:
    """A list with no duplicate has had them removed, and does not tell how many there were."""
    share = specimen.rows.duplicate_share if specimen.rows else 0
    return share or math.nan


def _contacts(specimen: Specimen) -> float:
    return specimen.library.contacts


# No standard gives these margins. They are wide, so that they name a failure and not biology.
FIGURES = (
    Figure("cis_share", _cis_share, "{} of its contacts are in cis", ".0%", least_ratio=0.8),
    Figure(
        "cis_beyond_20kb",
        _far_share_of_cis,
        "{} of its cis contacts reach beyond 20 kb",
        ".0%",
        least_ratio=2 / 3,
    ),
    Figure(
        "slope",
        _slope,
        "its contact frequency has a slope of {}",
        ".2f",
        most_excess=0.3,
        follows_binsize=True,
    ),
    Figure(
        "duplicate_share", _duplicate_share, "{} of its rows are duplicates", ".0%", most_excess=0.2
    ),
    Figure("contacts", _contacts, "it has {} contacts", ",.0f", least_ratio=0.2),
)


def find_departures(group: Sequence[Specimen]) -> list[list[Concern]]:
    """Return each specimen's figures that are far worse than the median of the others."""
    found: list[list[Concern]] = [[] for _ in group]
    binsizes = np.array([specimen.library.binsize or 0 for specimen in group])
    for figure in FIGURES:
        values = np.array([figure.of(specimen) for specimen in group])
        known = np.flatnonzero(np.isfinite(values))
        sampled = known[:: 1 + len(known) // MAX_OTHERS]
        for k in known:
            peers = sampled[sampled != k]
            if figure.follows_binsize:
                peers = peers[binsizes[peers] == binsizes[k]]
            if not len(peers):
                continue
            if concern := _departure(figure, float(values[k]), values[peers]):
                found[k].append(concern)
    return found


def _departure(figure: Figure, value: float, others: Vector) -> Concern | None:
    median = float(np.median(others))
    scatter = 0.0
    if figure.least_ratio:
        if not value < figure.least_ratio * median:
            return None
        if len(others) >= MIN_OTHERS_FOR_DEVIATION:
            scatter = _scatter(np.log(np.maximum(others / median, np.finfo(float).tiny)))
        limit = median * min(figure.least_ratio, math.exp(-scatter))
        crossed = value < limit
    else:
        if len(others) >= MIN_OTHERS_FOR_DEVIATION:
            scatter = _scatter(others - median)
        limit = median + max(figure.most_excess or 0, scatter)
        crossed = value > limit
    if not crossed:
        return None
    source = "the other sample" if len(others) == 1 else f"the median of {len(others):,} others"
    own = figure.phrase.format(format(value, figure.form))
    message = f"{own}, against {median:{figure.form}} for {source} (limit {limit:{figure.form}})"
    return Concern("departs", figure.key, value, limit, source, message)


def _scatter(residuals: Vector) -> float:
    return float(MIN_DEVIATIONS * MAD_TO_DEVIATION * np.median(np.abs(residuals)))


def find_swaps(group: Sequence[Specimen], agreement: Agreement) -> list[list[Concern]]:
    """Find the specimens that agree better with another condition than with their own.

    The other condition must win on average, and hold a clearly better match. By its average
    alone, a swapped sample would drag the sound ones of its condition along.
    """
    likeness = agreement.square(agreement.likeness)
    errors = agreement.square(_standard_errors(agreement))
    conditions = np.array([specimen.condition or "" for specimen in group])
    # Random ligation hides what tells conditions apart, so a poor library is like any other.
    conditions[[specimen.grade.word == "poor" for specimen in group]] = ""
    figure = "scc" if np.isnan(agreement.ceiling).all() else "scc_over_ceiling"
    found: list[list[Concern]] = [[] for _ in group]
    for k, row in enumerate(likeness):
        comparable = np.isfinite(row) & (conditions != "")
        is_own = comparable & (conditions == conditions[k])
        if not is_own.any():
            continue
        is_rival = np.zeros(len(group), dtype=bool)
        for condition in set(conditions[comparable & ~is_own]):
            members = comparable & (conditions == condition)
            if row[members].mean() > row[is_own].mean():
                is_rival |= members
        if not is_rival.any():
            continue
        rival = int(np.where(is_rival, row, -np.inf).argmax())
        nearest = int(np.where(is_own, row, -np.inf).argmax())
        chance = SWAP_STANDARD_ERRORS * math.hypot(errors[k, rival], errors[k, nearest])
        limit = row[nearest] + max(MIN_SWAP_GAP, chance)
        if row[rival] > limit:
            measure = "SCC" if figure == "scc" else "SCC over its ceiling"
            message = (
                f"it agrees better with the condition {conditions[rival]} than with its own, "
                f"{conditions[k]}. Its {measure} is {row[rival]:.3f} with {group[rival].name}, "
                f"and {row[nearest]:.3f} with {group[nearest].name}"
            )
            source = "its best match in its own condition"
            found[k].append(Concern("swapped", figure, row[rival], limit, source, message))
    return found


def _standard_errors(agreement: Agreement) -> Vector:
    """Estimate the sampling error of each pair's SCC over its ceiling, as for any correlation."""
    scale = agreement.scale
    scored = np.isfinite(agreement.by_chromosome.scc).any(axis=1)
    bins = agreement.lengths[scored] / scale.resolution
    pixels = (bins * np.minimum(scale.diagonals, bins / 2)).sum()
    independent = max(1, pixels / (2 * scale.smoothing + 1) ** 2)
    ceiling = np.nan_to_num(agreement.ceiling, nan=1.0).clip(min=np.finfo(float).eps)
    return np.asarray((1 - ceiling**2) / ceiling / math.sqrt(independent))
