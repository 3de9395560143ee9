"""Targets as whole numbers, so that a flow can tell when two sets of them are tied."""

from fractions import Fraction

import numpy as np

from hicbalance._arrays import Ids, Mask, Vector

# Unequal targets are counted in units of about 2⁻³⁰ of the largest, and sets whose totals
# agree to a few units are taken as tied.
UNITS = 1 << 30
CRUMB = 16
LEAST = 64 * CRUMB


def in_units(kept: Mask, targets: Vector | None) -> tuple[Ids, int]:
    """Return each index's amount, and the largest load that is only rounding error."""
    amounts = kept.astype(np.int32)
    if targets is None:
        return amounts, 0
    shares = targets[kept] / targets[kept].max(initial=1e-300)
    units = UNITS - UNITS % _denominator(shares)
    amounts[kept] = np.maximum(np.rint(shares * units), LEAST)
    return amounts, CRUMB


def _denominator(shares: Vector) -> int:
    """Find a small common denominator, or return 1.

    Copy numbers and counts have one. Rounded without it, thousands of them would err the same
    way, by more than a crumb in all.
    """
    common, most = 1, UNITS // LEAST
    while True:
        scaled = shares * common
        uneven = scaled[np.abs(scaled - np.rint(scaled)) > 1e-13 * common]
        if not len(uneven):
            return common
        factor = Fraction(uneven[0]).limit_denominator(most // common).denominator
        if factor == 1:
            return 1
        common *= factor
