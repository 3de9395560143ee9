"""The true coordinates of bins past 2³¹, which cooler stores wrapped around in 32 bits."""

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError

_LARGEST, _PERIOD = (1 << 31) - 1, 1 << 32


class _Unplaced(Genome):
    """Bins whose coordinates are lost. Balancing needs none, so only asking for them fails."""

    _lost: str

    def __init__(self, stored: Genome, lost: str) -> None:
        vars(self).update(vars(stored), _lost=lost)

    @property
    def starts(self) -> Indices:
        raise InputError(
            f"the coordinates of {self._lost!r} cannot be recovered: they run backwards, or were "
            "cut off at 2,147,483,647. Store bins/start and bins/end again, as 64-bit integers."
        )

    @property
    def ends(self) -> Indices:
        return self.starts


def unwrapped(stored: Genome) -> Genome:
    """Restore each chromosome that overflowed, from the steps between its bins."""
    starts, ends = stored.starts, stored.ends
    # HDF5, unlike NumPy, cuts a value off at the largest that fits.
    cut = (starts == _LARGEST) & (ends == _LARGEST)
    suspect = (starts < 0) | (ends < starts) | cut
    if not suspect.any():
        return stored
    starts, ends = starts.astype(np.int64), ends.astype(np.int64)
    for k in np.unique(stored.chromosome_ids()[suspect]):
        span = slice(stored.offsets[k], stored.offsets[k + 1])
        steps: Indices = np.diff(starts[span], prepend=0) % _PERIOD
        widths = (ends[span] - starts[span]) % _PERIOD
        # A longer step might as well be one backwards, or have gone round more than once.
        if cut[span].any() or max(steps.max(), widths.max()) > max(_LARGEST, stored.binsize or 0):
            return _Unplaced(stored, stored.names[k])
        starts[span] = np.cumsum(steps)
        ends[span] = starts[span] + widths
    return Genome(stored.names, stored.offsets, starts, ends, stored.binsize)
