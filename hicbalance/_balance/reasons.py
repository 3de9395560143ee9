"""Why a bin is masked."""

from enum import IntEnum

import numpy as np

from hicbalance._arrays import Bytes, Mask


class Reason(IntEnum):
    """Why a bin has no weight. The numbers are stored in files, and never change."""

    KEPT = 0
    EMPTY = 1
    FEW_PARTNERS = 2
    LOW_COUNT = 3
    MAD = 4
    BLACKLISTED = 5
    OUTSIDE = 6
    UNBALANCEABLE = 7
    NO_TARGET = 8
    NO_SOLUTION = 9
    IMPROBABLE = 10  # Only columns of formats 2 and 3 have this.
    SHARED = 11
    MAD_HIGH = 12
    UNRECORDED = 13  # This is never stored. It stands in where a column does not say why.
    OFF_TARGET = 14
    ABSENT = 15
    FAINT = 16

    @property
    def label(self) -> str:
        """The name used in tables and summaries, such as ``few_partners``."""
        return self.name.lower()


# These bins were left out on purpose, by the user or by the design of the experiment.
CHOSEN = (Reason.OUTSIDE, Reason.BLACKLISTED, Reason.NO_TARGET, Reason.OFF_TARGET)


def explain(kept: Mask, reasons: Bytes | None) -> Bytes:
    """Return reasons that say KEPT exactly where a bin has a weight.

    Another bin has its reason from `reasons`, or is UNRECORDED if that gives none.
    """
    explained = np.full(len(kept), Reason.UNRECORDED, np.uint8)
    if reasons is not None:
        np.copyto(explained, reasons, casting="unsafe", where=reasons != 0)
    explained[kept] = Reason.KEPT
    return explained


def count_masked(reasons: Bytes) -> dict[str, int]:
    """Count the masked bins by label, leaving out the reasons that no bin has."""
    counts = {}
    for reason in Reason:
        count = int(np.count_nonzero(reasons == reason.value))
        if count and reason is not Reason.KEPT:
            counts[reason.label] = count
    return counts
