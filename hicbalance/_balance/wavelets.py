"""A preconditioner for deep maps, from how their contacts are spread over distances.

Changing one bin's weight by 1% changes its row sum by 1%. Changing the weights of a whole region
changes its row sums by up to 2%, since many partners of each bin lie in the same region. So the
Jacobian is stiffer along broad changes than along narrow ones, and a diagonal preconditioner cannot
know that.

Here the bins are joined in pairs, those in pairs again, and so on. In *tier* t, a group has 2ᵗ
bins. A change that raises one group and lowers the other of its pair is a Haar wavelet. Its
stiffness is 1, plus the share of the contacts that stay within a group, minus the share between
the two groups. The preconditioner divides each wavelet of a vector by that stiffness.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from hicbalance._arrays import Bytes, Indices, Vector
from hicbalance._contacts.base import Contacts
from hicbalance._contacts.kernels import bins_at, open_segment, value_at
from hicbalance._contacts.layout import FORM, KIND, TilePlaces
from hicbalance._contacts.log_passes import Batches
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._jit import kernel

# With fewer partners per bin, chance outweighs distance in deciding which bins are in contact, and
# the preconditioner saves no passes.
MIN_MEAN_PARTNERS = 100
# With fewer pixels than this, a pass takes less time than loading the kernels below.
MIN_PIXELS = 1 << 20
# One pixel in so many is sampled. That takes about a tenth of the time of a pass.
PIXELS_PER_SAMPLE = 127
# A stiffness is at most 2. With this floor, a map that is nothing like the model can need about
# twice the passes, but no more.
MIN_STIFFNESS = 0.5
# Raising all the weights of a block by 1% raises its row sums by 2%.
WHOLE_BLOCK_GAIN = 0.5
TIERS = MAX_BINS.bit_length()


def pays_off(partners: Vector) -> bool:
    """Tell whether a matrix whose bins have so many partners is worth this preconditioner."""
    entries = partners.sum()
    is_large = entries / 2 >= MIN_PIXELS
    return bool(is_large and entries >= MIN_MEAN_PARTNERS * np.count_nonzero(partners))


class WaveletPreconditioner:
    """The inverse stiffness at each tier. Each block of the problem has its own groups."""

    def __init__(self, shares: Vector, block_offsets: Indices) -> None:
        """`shares[t]` is the share of the contacts whose bins first meet in a group of tier t."""
        within_group = np.cumsum(shares)[:-1]
        between_pair = shares[1:]
        stiffness = np.maximum(1 + within_group - between_pair, MIN_STIFFNESS)
        self._gains = 1 / stiffness
        self._offsets = block_offsets

    @classmethod
    def measure(cls, contacts: Contacts, x: Vector, block_offsets: Indices) -> Self:
        """Sample the pixels, balanced by the weights x."""
        parts: Sequence[Vector] = contacts.ask(_sample_tiers, x)
        sums = np.sum(parts, axis=0)
        return cls(sums / (sums.sum() or 1.0), block_offsets)

    def apply(self, vector: Vector, x: Vector, eta: Vector, out: Vector) -> None:
        """Write an approximation of J⁻¹·vector to `out`. It is 0 at masked bins, where x is."""
        _divide_wavelets(vector, x, eta, self._gains, self._offsets, out)


def _sample_tiers(batches: Batches, x: Vector) -> Vector:
    """Sum the sampled pixels by the tier at which their bins meet. It is for `Contacts.ask`."""
    sums = np.zeros(TIERS + 1)
    skip = 0
    for batch in batches:
        skip = _add_samples(*batch, x, skip, sums)
    return sums


@kernel
def _add_samples(
    table: Indices,
    places: TilePlaces,
    narrow: Bytes,
    wide: Vector,
    x: Vector,
    skip: int,
    sums: Vector,
) -> int:
    """Begin after `skip` pixels, and return how many the next batch is to skip."""
    for segment in range(len(table)):
        first_place, size, corner, first_byte = open_segment(table, segment)
        form = table[segment, KIND] & FORM
        while skip < np.int64(size):
            k = np.uint64(skip)
            i, j = bins_at(places, first_place + k, corner)
            # Two bins first share a group at the tier above the highest bit in which they differ.
            tier = 0
            while np.int64(i ^ j) >> tier:
                tier += 1
            sums[tier] += x[i] * x[j] * value_at(narrow, wide, form, first_byte, k)
            skip += PIXELS_PER_SAMPLE
        skip -= np.int64(size)  # type: ignore[assignment]
    return skip


@kernel
def _divide_wavelets(
    vector: Vector, x: Vector, eta: Vector, gains: Vector, offsets: Indices, out: Vector
) -> None:
    """Multiply each wavelet of vector / √η by its gain, and divide the result by √η again.

    That is the same as giving each bin `gains[0]` times its own value and, for each further tier,
    the change in gain times the mean of its group. A group that is cut short counts as padded with
    zeros, which keeps the operator symmetric and positive.
    """
    # The groups of all tiers from 1 up lie here, one tier after another.
    groups = np.empty(len(vector) + len(gains))
    starts = np.empty(len(gains) + 1, np.int64)
    for i in range(len(vector)):
        out[i] = vector[i] / np.sqrt(eta[i]) if x[i] > 0 else 0.0

    for block in range(len(offsets) - 1):
        own = out[offsets[block] : offsets[block + 1]]
        if len(own) == 0:
            continue

        # Sum the groups, from the narrowest to the one that holds the whole block.
        finer = own
        top = 0
        starts[1] = 0
        while top == 0 or len(finer) > 1:
            top += 1
            starts[top + 1] = starts[top] + (len(finer) + 1) // 2
            coarser = groups[starts[top] : starts[top + 1]]
            coarser[-1] = finer[-1]
            for k in range(len(finer) // 2):
                coarser[k] = finer[2 * k] + finer[2 * k + 1]
            finer = coarser

        # Turn each sum into what its group and all wider ones add to a bin.
        coarser = groups[starts[top] : starts[top + 1]]
        coarser[0] *= (WHOLE_BLOCK_GAIN - gains[top - 1]) / (1 << top)
        for tier in range(top - 1, 0, -1):
            finer = groups[starts[tier] : starts[tier + 1]]
            factor = (gains[tier] - gains[tier - 1]) / (1 << tier)
            for k in range(len(finer)):
                finer[k] = factor * finer[k] + coarser[k >> 1]
            coarser = finer
        for k in range(len(own)):
            own[k] = gains[0] * own[k] + coarser[k >> 1]

    for i in range(len(vector)):
        out[i] = out[i] / np.sqrt(eta[i]) if x[i] > 0 else 0.0
