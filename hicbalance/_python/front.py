"""What the public functions share: their options, their wording, and running a job."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from functools import wraps
from textwrap import fill
from typing import ParamSpec, TypeVar

import numpy as np

from hicbalance._balance.options import Options, suggest
from hicbalance._balance.result import Result
from hicbalance._errors import HicBalanceWarning, OptionError
from hicbalance._jobs.outcome import Job, NoWeights, Outcome
from hicbalance._jobs.resources import Resources
from hicbalance._progress import Bars, Progress

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

OPTIONS = {item.name: item for item in (*fields(Options), *fields(Resources))}


def public(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """List a function's `**options` for help and completion, and refuse unknown ones."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    takes_options = len(own) < len(signature.parameters)
    known = [*(parameter.name for parameter in own), *(OPTIONS if takes_options else ())]

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if unknown := sorted(kwargs.keys() - set(known)):
            raise TypeError(suggest(unknown[0], known))
        return function(*args, **kwargs)

    if takes_options:
        more = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=item.default)
            for name, item in OPTIONS.items()
        ]
        call.__signature__ = signature.replace(parameters=own + more)  # type: ignore[attr-defined]
        call.__doc__ = f"{inspect.getdoc(function)}\n\n{_describe_options()}"
    return call


def _describe_options() -> str:
    lines = ["Other Parameters", "----------------"]
    for name, item in OPTIONS.items():
        text = item.metadata["spec"].help
        lines += [name, fill(text, 92, initial_indent="    ", subsequent_indent="    ")]
    return "\n".join(lines)


class Warner(Bars):
    """Turns warnings into Python's, attributed to the caller's line."""

    def warn(self, message: str) -> None:
        self.close()
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals["__name__"].startswith("hicbalance."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, HicBalanceWarning, stacklevel=level)


@contextmanager
def watching(bars: bool) -> Iterator[Progress]:
    with closing(Warner(shown=bars)) as progress:
        yield progress


def collect(
    job: Job,
    progress: Progress,
    finish: Callable[[Outcome, Result], Result] = lambda _, result: result,
) -> dict[str, Result]:
    """Run a job to its end, and return each result by its group or raise the first error."""
    outcomes: list[Outcome] = []
    try:
        outcomes.extend(job.run())
    except NoWeights:
        if not any(outcome.error for outcome in outcomes):
            raise
    finally:
        # Only now, so that a filter that turns warnings into errors cannot stop the job.
        for outcome in outcomes:
            for message in outcome.warnings:
                progress.warn(f"{outcome.address}: {message}")
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error
    return {str(each.address.group): finish(each, each.result) for each in outcomes if each.result}


def bin_sizes(resolutions: int | Sequence[int] | None) -> list[int] | None:
    if resolutions is None:
        return None
    sizes = np.ravel(resolutions)
    if not (sizes.size and sizes.dtype.kind in "iuf" and all(float(s).is_integer() for s in sizes)):
        raise OptionError(f"resolutions must be one or more whole numbers, not {resolutions!r}")
    return [int(size) for size in sizes]
