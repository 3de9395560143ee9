"""The ways to find weights, one file each."""

from hicbalance._hic.methods.exact import EXACT

METHODS = {"exact": EXACT}
