"""What the public functions share: their options, their wording, and running a job."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from functools import wraps
from textwrap import fill
from typing import ParamSpec, TypeVar

import numpy as np

from hicbalance._balance.options import Options, suggest
from hicbalance._balance.result import Result
from hicbalance._errors import HicBalanceError, HicBalanceWarning, OptionError
from hicbalance._jobs.outcome import Job, NoWeights, Outcome
from hicbalance._jobs.resources import Resources
from hicbalance._progress import Bars, Progress

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

OPTIONS = {item.name: item for item in (*fields(Options), *fields(Resources))}
_KEYWORDS = {name.replace("_", "-"): f"{name}=" for name in OPTIONS}
_KEYWORDS |= {name: f"{name}=" for name in ("name", "output", "format", "iced", "bins", "preset")}
_KEYWORDS |= {name: f"{name}=True" for name in ("force", "fill", "stderr", "pooled")}
_KEYWORDS |= {f"{side}-only": f"{side}_only=True" for side in ("cis", "trans")}
_KEYWORDS |= {
    "shared-mask": "shared_mask=True",
    "convergence-policy": "convergence_policy=",
    "no-balance": "balance=False",
    "field": "fields=",
    "o": "output=",
    "r": "resolutions=",
    "i": "base_uris=",
}
_CHOICES = [choice for item in OPTIONS.values() for choice in item.metadata["spec"].choices]
_WORDS = "|".join(sorted([*_CHOICES, "pooled", "tsv", "KR", "SCALE"], key=len, reverse=True))
# A flag, and the value behind it. One behind a command's name is part of that command.
_FLAG = re.compile(
    r"(?<![^\s(])(?<!hicbalance cool )--?(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"
    rf"(?: is (?P<number>\d[\d.e+-]*)(?<!\.)(?![\w.]\w*\w|M)| (?P<word>{_WORDS}|\d+M)\b)?"
)


def in_python(message: str) -> str:
    """Spell the flags in a message as keyword arguments."""

    def spell(found: re.Match[str]) -> str:
        keyword = _KEYWORDS.get(found["flag"])
        if keyword is None:
            return found[0]
        value = found["number"] or (found["word"] and f'"{found["word"]}"')
        if value and keyword.endswith("="):
            return keyword + value
        return keyword + found[0].lstrip("-").removeprefix(found["flag"])

    return _FLAG.sub(spell, message)


def reworded(result: Result) -> Result:
    texts = tuple(map(in_python, result.warnings))
    return replace(result, message=in_python(result.message), warnings=texts)


def public(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Word a function's errors for Python, and list its `**options` for help and completion."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    takes_options = len(own) < len(signature.parameters)
    known = [*(parameter.name for parameter in own), *(OPTIONS if takes_options else ())]

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if unknown := sorted(kwargs.keys() - set(known)):
            raise TypeError(suggest(unknown[0], known))
        try:
            return function(*args, **kwargs)
        except HicBalanceError as error:
            error.args = (in_python(str(error)),)
            raise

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
        text = in_python(item.metadata["spec"].help)
        lines += [name, fill(text, 92, initial_indent="    ", subsequent_indent="    ")]
    return "\n".join(lines)


class Warner(Bars):
    """Turns warnings into Python's, attributed to the caller's line."""

    def warn(self, message: str) -> None:
        self.close()
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals["__name__"].startswith("hicbalance."):
            frame, level = frame.f_back, level + 1
        warnings.warn(in_python(message), HicBalanceWarning, stacklevel=level)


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
    return {
        str(each.address.group): finish(each, reworded(each.result))
        for each in outcomes
        if each.result
    }


def bin_sizes(resolutions: int | Sequence[int] | None) -> list[int] | None:
    if resolutions is None:
        return None
    sizes = np.ravel(resolutions)
    if not (sizes.size and sizes.dtype.kind in "iuf" and all(float(s).is_integer() for s in sizes)):
        raise OptionError(f"resolutions must be one or more whole numbers, not {resolutions!r}")
    return [int(size) for size in sizes]
