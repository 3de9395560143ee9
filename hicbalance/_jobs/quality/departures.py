"""Finding the samples that are unlike the rest of their group, or like another condition."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.limits import MIN_CONTACTS, Concern, is_cis_only
from hicbalance._jobs.quality.replicates import Agreement
from hicbalance._jobs.quality.specimens import Specimen

# A figure that departs must also lie this many robust standard deviations from the others, if
# there are enough of them to have one. Otherwise half of a plate of single cells would be named.
MIN_DEVIATIONS = 3
MIN_OTHERS_FOR_DEVIATION = 4
# About this many others are enough for a median. Taking all would cost the square of the cells.
MAX_OTHERS = 500
# This turns a median absolute deviation into the standard deviation of a normal distribution.
MAD_TO_DEVIATION = 1.4826
# However deep the samples are, a smaller gap in the SCC over its ceiling is no sign of a swap.
# It is a third of the gap between the two closest HCT116 libraries of Rao et al. (2017) and a
# third library.
MIN_SWAP_GAP = 0.005
# The gap must also be this many standard errors, or shallow samples would be named by chance.
SWAP_STANDARD_ERRORS = 2


class Figure(NamedTuple):
    """A figure of a library, and how much worse than the median of the others it may be."""

    key: str
    # Returns the figure, or NaN for a specimen that has none to compare.
    measure: Callable[[Specimen], float]
    # A clause with a place for the value, and the format of that value.
    phrase: str
    number_format: str
    # If less is worse: the smallest allowed ratio to the median.
    min_ratio: float | None = None
    # If more is worse: the largest allowed difference from the median.
    max_excess: float | None = None
    # Whether only samples of the same bin size can be compared.
    depends_on_binsize: bool = False


def _has_enough_contacts(specimen: Specimen) -> bool:
    library = specimen.library
    return library.contacts >= MIN_CONTACTS and library.cis_share > 0


def _cis_share(specimen: Specimen) -> float:
    if not _has_enough_contacts(specimen) or is_cis_only(specimen.library):
        return math.nan
    return specimen.library.cis_share


def _far_share_of_cis(specimen: Specimen) -> float:
    if not _has_enough_contacts(specimen):
        return math.nan
    # As a share of all the contacts, it would name a sample with a low cis share a second time.
    return specimen.library.far_share / specimen.library.cis_share


def _slope(specimen: Specimen) -> float:
    if not _has_enough_contacts(specimen):
        return math.nan
    return specimen.library.slope


def _duplicate_share(specimen: Specimen) -> float:
    # A pairs file without duplicates has had them removed, and does not tell how many there were.
    if not specimen.rows or not specimen.rows.duplicate_share:
        return math.nan
    return specimen.rows.duplicate_share


def _contacts(specimen: Specimen) -> float:
    return specimen.library.contacts


# No standard gives these margins. They are wide, so that they name a failure and not biology.
FIGURES = (
    Figure(
        key="cis_share",
        measure=_cis_share,
        phrase="{} of its contacts are in cis",
        number_format=".0%",
        min_ratio=0.8,
    ),
    Figure(
        key="cis_beyond_20kb",
        measure=_far_share_of_cis,
        phrase="{} of its cis contacts reach beyond 20 kb",
        number_format=".0%",
        min_ratio=2 / 3,
    ),
    Figure(
        key="slope",
        measure=_slope,
        phrase="its contact frequency has a slope of {}",
        number_format=".2f",
        max_excess=0.3,
        depends_on_binsize=True,
    ),
    Figure(
        key="duplicate_share",
        measure=_duplicate_share,
        phrase="{} of its rows are duplicates",
        number_format=".0%",
        max_excess=0.2,
    ),
    Figure(
        key="contacts",
        measure=_contacts,
        phrase="it has {} contacts",
        number_format=",.0f",
        min_ratio=0.2,
    ),
)


def find_departures(group: Sequence[Specimen]) -> list[list[Concern]]:
    """Return, for each specimen, its figures that are far worse than the median of the others."""
    concerns: list[list[Concern]] = [[] for _ in group]
    binsizes = np.array([specimen.library.binsize or 0 for specimen in group])
    for figure in FIGURES:
        values = np.array([figure.measure(specimen) for specimen in group])
        measured = np.flatnonzero(np.isfinite(values))
        step = 1 + len(measured) // MAX_OTHERS
        compared = measured[::step]
        for position in measured:
            others = compared[compared != position]
            if figure.depends_on_binsize:
                others = others[binsizes[others] == binsizes[position]]
            if not len(others):
                continue
            if concern := _departure(figure, float(values[position]), values[others]):
                concerns[position].append(concern)
    return concerns


def _departure(figure: Figure, value: float, others: Vector) -> Concern | None:
    """Return a concern if a value is beyond both the figure's margin and the others' scatter."""
    median = float(np.median(others))
    if figure.min_ratio:
        # This comes first because it also rules out a median of 0, which cannot be divided by.
        if value >= figure.min_ratio * median:
            return None
        ratios = np.maximum(others / median, np.finfo(float).tiny)
        chance_ratio = math.exp(-_scatter(np.log(ratios)))
        limit = median * min(figure.min_ratio, chance_ratio)
        departs = value < limit
    else:
        assert figure.max_excess
        limit = median + max(figure.max_excess, _scatter(others - median))
        departs = value > limit
    if not departs:
        return None

    def shown(number: float) -> str:
        return format(number, figure.number_format)

    source = "the other sample" if len(others) == 1 else f"the median of {len(others):,} others"
    clause = figure.phrase.format(shown(value))
    message = f"{clause}, against {shown(median)} for {source} (limit {shown(limit)})"
    return Concern("departs", figure.key, value, limit, source, message)


def _scatter(residuals: Vector) -> float:
    """Return how far from the median a value may lie by chance, or 0 if too few can tell."""
    if len(residuals) < MIN_OTHERS_FOR_DEVIATION:
        return 0.0
    return float(MIN_DEVIATIONS * MAD_TO_DEVIATION * np.median(np.abs(residuals)))


def find_swaps(group: Sequence[Specimen], agreement: Agreement) -> list[list[Concern]]:
    """Return, for each specimen, a concern if it is more like another condition than its own.

    The other condition must agree better on average, and also hold a clearly better match. By the
    averages alone, one swapped sample would get the sound ones of its condition named too.
    """
    likeness = agreement.square(agreement.likeness)
    errors = agreement.square(_standard_errors(agreement))
    conditions = np.array([_trusted_condition(specimen) for specimen in group])
    if np.isnan(agreement.ceiling).all():
        key = "scc"
        measure = "SCC"
    else:
        key = "scc_over_ceiling"
        measure = "SCC over its ceiling"

    concerns: list[list[Concern]] = [[] for _ in group]
    for position, scores in enumerate(likeness):
        condition = conditions[position]
        is_comparable = np.isfinite(scores) & (conditions != "")
        in_own = is_comparable & (conditions == condition)
        if not in_own.any():
            continue
        own_mean = scores[in_own].mean()
        in_better = np.zeros(len(group), dtype=bool)
        for other_condition in set(conditions[is_comparable & ~in_own]):
            in_other = is_comparable & (conditions == other_condition)
            if scores[in_other].mean() > own_mean:
                in_better |= in_other
        if not in_better.any():
            continue

        best_other = _best_among(scores, in_better)
        best_own = _best_among(scores, in_own)
        gap_error = math.hypot(errors[position, best_other], errors[position, best_own])
        limit = scores[best_own] + max(MIN_SWAP_GAP, SWAP_STANDARD_ERRORS * gap_error)
        score = scores[best_other]
        if score > limit:
            message = (
                f"it agrees better with the condition {conditions[best_other]} than with its own, "
                f"{condition}. Its {measure} is {score:.3f} with {group[best_other].name}, "
                f"and {scores[best_own]:.3f} with {group[best_own].name}"
            )
            source = "its best match in its own condition"
            concerns[position].append(Concern("swapped", key, score, limit, source, message))
    return concerns


def _trusted_condition(specimen: Specimen) -> str:
    """Return a specimen's condition, or "" if it is to take no part in the search for swaps."""
    # Random ligation hides what tells conditions apart, so a poor library is like any other.
    if specimen.grade.word == "poor":
        return ""
    return specimen.condition or ""


def _best_among(scores: Vector, candidates: Mask) -> int:
    return int(np.where(candidates, scores, -np.inf).argmax())


def _standard_errors(agreement: Agreement) -> Vector:
    """Estimate the sampling error of each pair's SCC over its ceiling, as for any correlation."""
    scale = agreement.scale
    is_scored = np.isfinite(agreement.by_chromosome.scc).any(axis=1)
    bins = agreement.lengths[is_scored] / scale.resolution
    pixels = (bins * np.minimum(scale.diagonals, bins / 2)).sum()
    # Smoothing makes the pixels within one window depend on each other.
    window_pixels = (2 * scale.smoothing + 1) ** 2
    independent_pixels = max(1, pixels / window_pixels)
    ceiling = np.nan_to_num(agreement.ceiling, nan=1.0)
    ceiling = ceiling.clip(min=np.finfo(float).eps)
    return np.asarray((1 - ceiling**2) / ceiling / math.sqrt(independent_pixels))
