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
    IMPROBABLE = 10  # Only in columns of formats 2 and 3.
    SHARED = 11
    MAD_HIGH = 12
    UNRECORDED = 13  # Never stored: the column does not say why.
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
    """Return reasons that say KEPT exactly where a bin has a weight."""
    known = np.zeros(len(kept), np.uint8) if reasons is None else reasons
    return np.where(kept, 0, np.where(known, known, Reason.UNRECORDED)).astype(np.uint8)


def count_masked(reasons: Bytes) -> dict[str, int]:
    """Count the masked bins by label, leaving out the reasons that took none."""
    counts = {reason.label: int(np.count_nonzero(reasons == reason.value)) for reason in Reason}
    return {label: count for label, count in counts.items() if count and label != "kept"}
