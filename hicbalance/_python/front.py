"""What the public functions share: their options, their warnings, and running a job."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial, wraps
from textwrap import fill
from typing import Any, ParamSpec, TypeVar

from hicbalance._balance.options import Options, declared, suggest
from hicbalance._balance.result import Result
from hicbalance._errors import HicBalanceError, HicBalanceWarning
from hicbalance._formats.address import Address
from hicbalance._formats.base import HeldMatrix, Origin
from hicbalance._formats.safe import stamp
from hicbalance._jobs.quality.experiment import poor_library_warnings, resolution_of
from hicbalance._jobs.request import Policy, Resources, Storing, make_request
from hicbalance._jobs.run import NoWeights, run
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.choice import in_place
from hicbalance._jobs.tasks import Balanced, Job, Outcome, Sample
from hicbalance._progress import SILENT, Bars, Progress, counted

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

OPTIONS = declared(Options, Resources)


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

    def show_warning(self, message: str) -> None:
        self.close()
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals["__name__"].startswith("hicbalance."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, HicBalanceWarning, stacklevel=level)


@contextmanager
def watching(bars: bool) -> Iterator[Progress]:
    with closing(Warner(shown=bars)) as progress:
        yield progress


@contextmanager
def running(bars: bool = False, together: bool = False, /, **given: Any) -> Iterator[Runner]:
    """Start a runner. The default name stands for the usual one, which a .hic file spells apart."""
    if given.get("name") == Storing.name:
        del given["name"]
    with (
        watching(bars) as progress,
        Runner(make_request(**given), progress, together=together) as runner,
    ):
        yield runner


def collect(job: Job, progress: Progress) -> list[Outcome]:
    """Run a job to its end, and return the outcomes or raise the first error."""
    events: list[Outcome | HicBalanceError] = []
    try:
        events.extend(job)
    except NoWeights as error:
        events.append(error)
    finally:
        # Only now, so that a filter that turns warnings into errors cannot stop the job.
        outcomes = [event for event in events if isinstance(event, Outcome)]
        own = [f"{each.address}: {message}" for each in outcomes for message in each.warnings]
        solved = [resolution_of(outcome) for outcome in outcomes if outcome.result]
        for message in counted([*own, *poor_library_warnings(solved)]):
            progress.warn(message)
    for event in events:
        if failure := event.error if isinstance(event, Outcome) else event:
            raise failure
    return outcomes


def by_group(outcomes: Sequence[Outcome]) -> dict[str, Result]:
    """Return the results. Those of a dry run can still store themselves."""
    return {
        str(each.address.group): (
            storable(Sample(each.address), Balanced(each.result, each.origin))
            if each.action == "dry run" and each.origin
            else located(each.result, each.address)
        )
        for each in outcomes
        if each.result
    }


def storable(sample: Sample, balanced: Balanced) -> Result:
    """Return the result for a caller, with the way back to its file if it has one."""
    if isinstance(sample.held, HeldMatrix):
        return balanced.result
    result = located(balanced.result, sample.address)
    store_here = partial(store, _absolute(sample.address), balanced.origin)
    return replace(result, home=result.home._replace(store=store_here))


def located(result: Result, address: Address) -> Result:
    mark = stamp(address.path) if address.path.exists() else None  # A Cooler's may be in memory.
    return replace(result, home=result.home._replace(source=_absolute(address), stamp=mark))


def _absolute(address: Address) -> Address:
    """The caller may change its directory before it uses a result."""
    return address._replace(path=address.path.absolute())


def store(
    address: Address,
    origin: Origin,
    result: Result,
    name: str,
    force: bool,
    policy: Policy = "error",
) -> None:
    """Store a result that is at hand, by the rules of any other run."""
    assert result.details.settings
    settings, ready = result.details.settings, Balanced(replace(result, warnings=()), origin)
    # In a .hic file these decide which names the weights may have.
    kind = {key: getattr(settings.used, key) for key in ("method", "cis_only", "trans_only")}
    with (
        running(name=name, force=force, convergence_policy=policy, **kind) as runner,
        in_place(runner, runner.request.storing, address, (), settings) as place,
    ):
        tasks = (task._replace(ready=ready) for task in place.tasks())
        outcomes = (each for each in run(runner, tasks, place))
        collect(outcomes, runner.progress if result.converged else SILENT)
