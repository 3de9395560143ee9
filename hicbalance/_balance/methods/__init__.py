"""The ways to find weights, and the options that each takes."""

from dataclasses import replace
from typing import Any

from hicbalance._balance.methods.exact import EXACT
from hicbalance._balance.methods.shrink.method import SHRINK
from hicbalance._balance.methods.vanilla import vanilla
from hicbalance._balance.options import Options
from hicbalance._errors import OptionError, flag

METHODS = {"exact": EXACT, "shrink": SHRINK, "vc": vanilla(1.0), "vc-sqrt": vanilla(0.5)}


def make_options(named: dict[str, Any]) -> Options:
    """Refuse the options that the method has no use for.

    An option that only `shrink` takes chooses that method, unless another has been named.
    """
    options = Options(**named)
    # `shrink` takes every option that any method takes.
    given = {name for name in SHRINK.options if getattr(options, name) != getattr(Options, name)}
    if options.method == "auto":
        if given - set(EXACT.options):
            return replace(options, method="shrink")
        return options
    useless = given - set(METHODS[options.method].options)
    if useless:
        name = min(useless)
        takers = [flag("method", key) for key, method in METHODS.items() if name in method.options]
        raise OptionError(f"{flag(name)} needs {' or '.join(takers)}, not {options.method}")
    return options
