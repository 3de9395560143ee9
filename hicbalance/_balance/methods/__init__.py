"""The ways to find weights, and the choice among them."""

from dataclasses import replace
from typing import Any

from hicbalance._balance.advice import SHALLOW
from hicbalance._balance.methods.exact import EXACT
from hicbalance._balance.methods.shrink.method import SHRINK
from hicbalance._balance.methods.vanilla import vanilla
from hicbalance._balance.options import Options
from hicbalance._errors import OptionError, flag

METHODS = {"exact": EXACT, "shrink": SHRINK, "vc": vanilla(1.0), "vc-sqrt": vanilla(0.5)}
PARTNERS, MADS = 10, 5  # cooler's filters.


def make_options(named: dict[str, Any]) -> Options:
    """Refuse the options that the method has no use for. Those of `shrink` alone imply it."""
    options = Options(**named)
    given = {name for name in SHRINK.options if getattr(options, name) != getattr(Options, name)}
    if options.method == "auto":
        return replace(options, method="shrink") if given - {*EXACT.options} else options
    if name := min(given - {*METHODS[options.method].options}, default=None):
        takers = (flag("method", key) for key, other in METHODS.items() if name in other.options)
        raise OptionError(f"{flag(name)} needs {' or '.join(takers)}, not {options.method}")
    return options


def settle(options: Options, depth: float, whole_counts: bool) -> Options:
    """Decide what was left to the map, whose median non-empty bin has `depth` contacts."""
    method = options.method
    if method == "auto":
        method = "shrink" if depth < SHALLOW and whole_counts else "exact"
    # On a shallow map this filter would keep only the bins that were lucky.
    partners = 0 if method == "shrink" else PARTNERS
    return replace(
        options,
        method=method,
        min_nnz=partners if options.min_nnz is None else options.min_nnz,
        mad_max=MADS if options.mad_max is None else options.mad_max,
    )
