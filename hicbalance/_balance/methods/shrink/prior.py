"""How far another map predicts the visibility of this one's bins.

The test is direct: balance this map with the other's weights, and see how much more even its rows
become. The part of their variance that comes from the sampling of contacts is left out.
"""

import math
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.methods.shrink.means import block_ratios, without_pile_ups
from hicbalance._balance.model import product
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks

# These powers of the other map's visibility are tried. The best one is the trust in that map.
TRUSTS = (0.25, 0.5, 0.75, 1.0)


class Prediction(NamedTuple):
    """What a trusted prior says of the bins that it `knows`."""

    knows: Mask
    visibility: Vector  # Its mean is 1 over the known bins, and it is 1 elsewhere.
    trust: float
    explained: float  # The prior removes this much of the variance of the relative row sums.
    unexplained: float  # It leaves this much.

    @property
    def pseudocounts(self) -> float:
        """The pseudocounts that it earns.

        Each one leaves a little of the unexplained visibility in the map. With this many, that
        is about the bias that one pseudocount causes without a prior, however good the prior is.
        """
        return self.explained / self.unexplained


class _Unevenness(NamedTuple):
    """Variances of the relative row sums: that of the bins themselves, and that of sampling."""

    real: float
    noise: float


def predict(
    contacts: Contacts,
    reference: Vector,
    allowed: Mask,
    targets: Vector,
    one_contact: float,
    blocks: Blocks,
) -> Prediction | None:
    """Return None if the reference earns no trust. It is a visibility, and NaN where masked."""
    knows = allowed & np.isfinite(reference) & (reference > 0)
    bins = np.count_nonzero(knows)
    if not bins:
        return None
    ones = np.ones(len(knows))
    capped = without_pile_ups(np.where(knows, reference, 1.0), ones, knows)
    visibilities = {}
    unevenness = {}
    for trust in (0.0, *TRUSTS):
        powers = capped**trust
        means = block_ratios(powers, ones, knows, blocks)
        visibilities[trust] = np.divide(powers, means, out=ones.copy(), where=knows)
        unevenness[trust] = _unevenness(
            contacts, visibilities[trust], knows, targets, one_contact, blocks
        )
    best = min(TRUSTS, key=lambda trust: unevenness[trust].real)
    raw = unevenness[0.0]
    left = unevenness[best]
    # One standard error is added to what is left. So an unrelated map explains nothing, and a
    # small or shallow map cannot show that nothing is left.
    doubt = math.sqrt(2 / bins) * (max(left.real, 0.0) + left.noise)
    unexplained = max(left.real, 0.0) + doubt
    explained = raw.real - unexplained
    if explained <= 0:
        return None
    return Prediction(knows, visibilities[best], best, explained, unexplained)


def _unevenness(
    contacts: Contacts,
    visibility: Vector,
    bins: Mask,
    targets: Vector,
    one_contact: float,
    blocks: Blocks,
) -> _Unevenness:
    """Measure the rows of some bins under the weights 1 / visibility."""
    weights = bins / visibility
    sums = product(contacts, weights) * bins
    if not sums.any():
        return _Unevenness(0.0, 0.0)
    shares = visibility * targets
    capped = without_pile_ups(sums, shares, sums > 0)
    means = block_ratios(capped, shares, bins, blocks)
    judged = bins & (means > 0) & (capped == sums)
    expected = (means * shares)[judged]
    noise = one_contact * product(contacts, weights**2)[judged]
    misses = (sums[judged] - expected) ** 2
    # Each bin counts by its expected contacts, since faint bins are mostly noise.
    total = expected.sum()
    return _Unevenness(
        real=float(((misses - noise) / expected).sum() / total),
        noise=float((noise / expected).sum() / total),
    )
