"""What all the public functions share: their options, their warnings, and running a job."""

import inspect
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from hicbalance._balance.options import Options, declared, suggest
from hicbalance._errors import HicBalanceError, HicBalanceWarning
from hicbalance._jobs.quality.experiment import poor_library_warnings, resolution_of
from hicbalance._jobs.request import Resources, Storing, make_request
from hicbalance._jobs.run import NoWeights
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Job, Outcome
from hicbalance._progress import Bars, Progress, counted
from hicbalance._threads import ThreadPool

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

OPTIONS = declared(Options, Resources)
DOCSTRING_WIDTH = 92


def public(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make a function refuse unknown keywords, and suggest the one that was meant.

    If it takes `**options`, they are also listed for `help` and tab completion.
    """
    signature = inspect.signature(function)
    parameters: list[inspect.Parameter] = []
    takes_options = False
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            takes_options = True
            parameters.extend(_option_parameters())
        else:
            parameters.append(parameter)
    known = [parameter.name for parameter in parameters]

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        unknown = kwargs.keys() - set(known)
        if unknown:
            raise TypeError(suggest(min(unknown), known))
        return function(*args, **kwargs)

    if takes_options:
        call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call.__doc__ = f"{inspect.getdoc(function)}\n\n{_describe_options()}"
    return call


def _option_parameters() -> Iterator[inspect.Parameter]:
    for name, option in OPTIONS.items():
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)


def _describe_options() -> str:
    """Return the section of a NumPy-style docstring that lists the options."""
    lines = ["Other Parameters", "----------------"]
    indent = "    "
    for name, option in OPTIONS.items():
        text = option.metadata["spec"].help
        lines.append(name)
        lines += textwrap.wrap(
            text, DOCSTRING_WIDTH, initial_indent=indent, subsequent_indent=indent
        )
    return "\n".join(lines)


class PythonProgress(Bars):
    """Progress whose warnings are Python warnings, attributed to the line that called us."""

    def show_warning(self, message: str) -> None:
        self.close()
        frame = sys._getframe()
        stacklevel = 1
        while frame.f_back and _is_internal(frame):
            frame = frame.f_back
            stacklevel += 1
        warnings.warn(message, HicBalanceWarning, stacklevel=stacklevel)


def _is_internal(frame: FrameType) -> bool:
    """Tell our own stack frames, between which those of `contextlib` lie in a `with` statement."""
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith("hicbalance.") or module == "contextlib"


@contextmanager
def start_threads(nproc: int | None, *, progress: bool) -> Iterator[ThreadPool]:
    """Start the threads of a function that only reads."""
    with (
        closing(PythonProgress(shown=progress)) as bars,
        ThreadPool(Resources(nproc=nproc).nproc, bars) as threads,
    ):
        yield threads


@contextmanager
def start_runner(
    keywords: Mapping[str, Any], *, progress: bool = False, together: bool = False
) -> Iterator[Runner]:
    """Start the runner of a function that balances. `together` allows options for groups."""
    given = dict(keywords)
    # The default name counts as not given, since a .hic file has default names of its own.
    if given.get("name") == Storing.name:
        del given["name"]
    with (
        closing(PythonProgress(shown=progress)) as bars,
        Runner(make_request(**given), bars, together=together) as runner,
    ):
        yield runner


def run_to_end(job: Job, progress: Progress) -> list[Outcome]:
    """Run a whole job. Return its outcomes, or raise the first of its errors."""
    outcomes: list[Outcome] = []
    errors: list[HicBalanceError] = []
    try:
        for event in job:
            if isinstance(event, Outcome):
                outcomes.append(event)
                if event.error:
                    errors.append(event.error)
            else:
                errors.append(event)
    except NoWeights as error:
        errors.append(error)
    finally:
        # Warnings wait until now, so that a filter that makes them errors cannot stop the job.
        _warn_about(outcomes, progress)
    if errors:
        raise errors[0]
    return outcomes


def _warn_about(outcomes: Sequence[Outcome], progress: Progress) -> None:
    messages = []
    for outcome in outcomes:
        messages += [f"{outcome.address}: {message}" for message in outcome.warnings]
    solved = [resolution_of(outcome) for outcome in outcomes if outcome.result]
    messages += poor_library_warnings(solved)
    for message in counted(messages):
        progress.warn(message)
