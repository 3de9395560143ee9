"""cooler's filters. Each sees the whole map, and none sees another's mask."""

import numpy as np

from hicbalance._arrays import Mask
from hicbalance._balance.filters import floors, mad
from hicbalance._balance.filters.base import Cutoff, Filter, Filtered
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Coverage

# By their options, in the order in which they give reasons.
FILTERS = {
    "min_nnz": Filter(floors.few_partners, Reason.FEW_PARTNERS, "lower", "partners"),
    "min_count": Filter(floors.low_count, Reason.LOW_COUNT, "lower"),
    "min_percentile": Filter(floors.low_percentile, Reason.LOW_COUNT, "lower"),
    "mad_max": Filter(mad.far_below, Reason.MAD, "raise"),
    "mad_high": Filter(mad.far_above, Reason.MAD_HIGH, "raise", side=1),
}


def apply_filters(coverage: Coverage, problem: Problem) -> Filtered:
    """Give each bin the first reason that applies: the user's own, then the filters in order."""
    occupied = coverage.sums > 0
    reasons = np.zeros(len(occupied), dtype=np.uint8)
    cutoffs = []

    def mask(bins: Mask, reason: Reason) -> None:
        reasons[bins & (reasons == 0)] = reason

    if problem.included is not None:
        mask(~problem.included, Reason.OUTSIDE)
    if problem.blacklist is not None:
        mask(problem.blacklist, Reason.BLACKLISTED)
    if problem.targets is not None:
        mask(problem.targets == 0, Reason.NO_TARGET)
    mask(~occupied, Reason.EMPTY)
    for option, rule in FILTERS.items() if occupied.any() else ():
        value = float(getattr(problem.options, option))
        if value and (cut := rule.cut(coverage, problem, value)):
            mask(cut[0], rule.reason)
            cutoffs.append(Cutoff(option, *cut[1:], int(np.count_nonzero(cut[0] & occupied))))
    if problem.excluded is not None:
        reasons = np.where(problem.excluded, problem.excluded, reasons)
    partners = mad.median(coverage.partners[occupied]) if occupied.any() else 0.0
    return Filtered(reasons, tuple(cutoffs), occupied, partners)
