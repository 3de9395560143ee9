"""Handing results to the caller: each knows its file, and several show as one table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from hicbalance._balance.display import html_table, text_table
from hicbalance._balance.result import Result, summary_row
from hicbalance._formats.address import Address
from hicbalance._formats.base import HeldMatrix, Origin
from hicbalance._formats.safe import stamp
from hicbalance._jobs.request import Policy
from hicbalance._jobs.run import run_tasks
from hicbalance._jobs.stores.choice import in_place
from hicbalance._jobs.tasks import Balanced, Outcome, Sample
from hicbalance._progress import SILENT
from hicbalance._python.front import run_to_end, start_runner

# An .scool may have thousands of cells. pandas cuts its tables at the same length.
MAX_SHOWN_RESULTS = 60


class _ShownAsTable:
    """Makes a container show one row per result, as text and in a notebook."""

    def _results(self) -> list[Result]:
        raise NotImplementedError

    def __repr__(self) -> str:
        if not self._results():
            return super().__repr__()
        return text_table(*self._table())

    def _repr_html_(self) -> str | None:
        if not self._results():
            return None
        return html_table(*self._table())

    def _table(self) -> tuple[list[dict[str, str]], str]:
        """Return the rows, and a note on any that are left out."""
        results = self._results()
        rows = [summary_row(result) for result in results[:MAX_SHOWN_RESULTS]]
        left_out = len(results) - len(rows)
        note = f"and {left_out:,} more" if left_out else ""
        return rows, note


class ResultsByGroup(_ShownAsTable, dict[str, Result]):
    """The results of one file, under groups such as ``/resolutions/10000``."""

    def _results(self) -> list[Result]:
        return list(self.values())


class ResultsByFile(_ShownAsTable, dict[str, dict[str, Result]]):
    """The results of several files, under their paths and then their groups."""

    def _results(self) -> list[Result]:
        results: list[Result] = []
        for by_group in self.values():
            results += by_group.values()
        return results


class ResultList(_ShownAsTable, list[Result]):
    """The results of several samples, in their order."""

    def _results(self) -> list[Result]:
        return list(self)


def results_by_group(outcomes: Iterable[Outcome]) -> ResultsByGroup:
    """Return the results of one file. Those of a dry run can still be stored."""
    results = ResultsByGroup()
    for outcome in outcomes:
        if outcome.result is None:
            continue
        if outcome.action == "dry run" and outcome.origin:
            balanced = Balanced(outcome.result, outcome.origin)
            result = make_storable(Sample(outcome.address), balanced)
        else:
            result = with_file(outcome.result, outcome.address)
        results[str(outcome.address.group)] = result
    return results


def results_by_file(outcomes: Sequence[Outcome]) -> ResultsByFile:
    by_path: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        by_path.setdefault(str(outcome.address.path), []).append(outcome)
    return ResultsByFile({path: results_by_group(own) for path, own in by_path.items()})


def make_storable(sample: Sample, balanced: Balanced) -> Result:
    """Return the result with a working `store` method, unless it is that of an array."""
    if isinstance(sample.held, HeldMatrix):
        return balanced.result
    result = with_file(balanced.result, sample.address)
    store_here = partial(store_result, result.home.source, balanced.origin)
    return replace(result, home=result.home._replace(store=store_here))


def with_file(result: Result, address: Address) -> Result:
    """Return the result with a note of the file that it belongs to."""
    # The caller may change the working directory before it uses the result.
    absolute = address._replace(path=address.path.absolute())
    # A Cooler may wrap a file that exists only in memory.
    file_stamp = stamp(address.path) if address.path.exists() else None
    return replace(result, home=result.home._replace(source=absolute, stamp=file_stamp))


def store_result(
    address: Address,
    origin: Origin,
    result: Result,
    name: str,
    force: bool,
    policy: Policy = "error",
) -> None:
    """Store weights that were computed earlier, by the same rules as any other run."""
    settings = result.details.settings
    assert settings
    # The caller has had the result's warnings already.
    ready = Balanced(replace(result, warnings=()), origin)
    keywords = {
        "name": name,
        "force": force,
        "convergence_policy": policy,
        # In a .hic file, these three decide which names the weights may have.
        "method": settings.used.method,
        "cis_only": settings.used.cis_only,
        "trans_only": settings.used.trans_only,
    }
    with (
        start_runner(keywords) as runner,
        in_place(runner, runner.request.storing, address, (), settings) as store,
    ):
        tasks = (task._replace(ready=ready) for task in store.tasks())
        job = (outcome for outcome in run_tasks(runner, tasks, store))
        progress = runner.progress if result.converged else SILENT
        run_to_end(job, progress)
