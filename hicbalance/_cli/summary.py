"""Running file jobs for a command, and the table that it ends with."""

import math
import re
from collections.abc import Callable, Iterable

from hicbalance._balance.filters import FILTERS, Cutoff
from hicbalance._cli.console import Console
from hicbalance._errors import HicBalanceError, flag
from hicbalance._jobs.outcome import Job, NoWeights, Outcome

_HEADER = ("matrix", "bins kept", "steps", "row error", "seconds", "result", "masked")
# Columns that only some runs have.
_FURTHER = ("costs the rest", "trust in prior")
_CUTOFF_HEADER = ("matrix", "filter", "cutoff", "non-empty bins beyond it")


def run_jobs(
    jobs: Iterable[Job],
    console: Console,
    observe: Callable[[Outcome], None] | None = None,
    *,
    cutoffs: bool = False,
    err: bool = False,
    retract: Callable[[], None] | None = None,
) -> list[str]:
    """Run every job, print the summary, and return the errors that were shown.

    Outcomes go to `observe` and are not kept, since thousands of cells have a lot of weights.
    Give `retract` for a job that writes a new file. It is called if no file comes of it.
    """
    rows: list[tuple[str, ...]] = [(*_HEADER, *_FURTHER)]
    filters: list[tuple[str, ...]] = [_CUTOFF_HEADER]
    errors: dict[str, None] = {}
    for job in jobs:
        before = len(errors)
        try:
            for outcome in job.run():
                for message in outcome.warnings:
                    console.warn(f"{outcome.address}: {message}")
                if outcome.error and str(outcome.error) not in errors:
                    errors[str(outcome.error)] = None
                    console.error(outcome.error)
                if outcome.result or job.several:
                    rows.append(_row(outcome))
                if cutoffs and outcome.result:
                    filters += [(str(outcome.address), *_cutoff(c)) for c in outcome.result.cutoffs]
                if observe:
                    observe(outcome)
        except HicBalanceError as error:
            if not (isinstance(error, NoWeights) and len(errors) > before):
                errors[str(error)] = None
                console.error(error)
        if retract and not job.succeeded:
            rows = [
                (*row[:5], re.sub("stored( NaN)?", "discarded", row[5]), *row[6:]) for row in rows
            ]
            retract()
    console.table(filters, "<<<>", err=err)
    further = [k for k in range(len(_HEADER), len(rows[0])) if any(row[k] for row in rows[1:])]
    order = [*range(6), *further, 6]
    table = [[row[k] for k in order] for row in rows]
    console.table(table, f"<>>>><{'>' * len(further)}<", err=err)
    return list(errors)


def show_error(error: float) -> str:
    return "-" if math.isnan(error) else f"{error:.1e}"


def _row(outcome: Outcome) -> tuple[str, ...]:
    result, seconds = outcome.result, f"{outcome.seconds:.2f}"
    if result is None:
        return str(outcome.address), "-", "-", "-", seconds, outcome.action, "", "", ""
    kept = f"{result.kept:,} of {len(result.weights):,}"
    verdict = outcome.action if result.converged else f"{result.status}, {outcome.action}"
    masked = ", ".join(f"{label} {count:,}" for label, count in result.masked.items())
    error = show_error(result.error)
    steps = "-" if outcome.action == "up to date" else str(result.steps)
    group, trust = result._membership, result._settings and result._settings.fitted.shrink_trust
    cost = "" if group is None or group.cost is None else f"{group.cost:,}"
    further = cost, "" if trust is None else f"{trust:g}"
    return str(outcome.address), kept, steps, error, seconds, verdict, masked, *further


def _cutoff(cutoff: Cutoff) -> tuple[str, str, str]:
    least, most = (
        f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        for value in (cutoff.least, cutoff.most)
    )
    amount = least if least == most else f"{least} to {most}"
    return flag(cutoff.option), f"{amount} {FILTERS[cutoff.option].unit}", f"{cutoff.removes:,}"
