"""The ways to find weights."""

from typing import Any

from hicbalance._balance.methods.exact import EXACT
from hicbalance._balance.methods.shrink.method import SHRINK
from hicbalance._balance.methods.vanilla import vanilla
from hicbalance._balance.options import Options
from hicbalance._errors import OptionError, flag

METHODS = {"exact": EXACT, "shrink": SHRINK, "vc": vanilla(1.0), "vc-sqrt": vanilla(0.5)}


def make_options(named: dict[str, Any]) -> Options:
    """Fill in the method's own defaults, and refuse the options that it has no use for."""
    method = METHODS[Options(**named).method]
    options = Options(**{**method.defaults, **named})
    for name in sorted({name for other in METHODS.values() for name in other.options}):
        if name not in method.options and getattr(options, name) != getattr(Options, name):
            takers = " or ".join(
                flag("method", key) for key, other in METHODS.items() if name in other.options
            )
            raise OptionError(f"{flag(name)} needs {takers}, not {options.method}")
    return options
