"""The end of a run: its report, and what it has to say of its libraries."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hicbalance._balance.zoom import bin_sizes
from hicbalance._cli.console import Console
from hicbalance._cli.running import Account
from hicbalance._errors import OptionError
from hicbalance._formats.address import Address
from hicbalance._formats.files import staged_text
from hicbalance._jobs.quality.experiment import (
    Conditions,
    Experiment,
    assess,
    poor_library_warnings,
)
from hicbalance._jobs.quality.specimens import name_specimens
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.choice import stored_name


def judge_libraries(
    runner: Runner,
    account: Account,
    addresses: Sequence[Address],
    report: Path | None,
    inputs: Sequence[Path],
    conditions: Conditions,
) -> Experiment | None:
    """Judge the run's libraries. They are compared only for a report or a JSON summary."""
    if report:
        with staged_text(report, inputs) as page:
            experiment = _draw(runner, account, addresses, page, conditions)
    elif runner.request.storing.describes:
        names = name_specimens(account.addresses)
        experiment = assess(account.measured, names, conditions, runner.threads)
    else:
        account.console.end_warnings()
        account.console.warn_of_all(poor_library_warnings(account.measured))
        return None
    tell(experiment, account.console)
    return experiment


def _draw(
    runner: Runner,
    account: Account,
    addresses: Sequence[Address],
    page: Path,
    conditions: Conditions,
) -> Experiment:
    from hicbalance._report.page import Run, write_report

    request, sizes = runner.request, None
    with suppress(OptionError):  # A progression has made levels, and all are drawn.
        sizes = bin_sizes(request.reading.resolutions or None) if request.reading.only else None
    name = stored_name(addresses[0].path, request)
    libraries = {each.sample.address: each.library for each in account.measured if each.library}
    run = Run(account.messages, libraries)
    return write_report(addresses, page, name, runner.threads, sizes, conditions, run)


def tell(experiment: Experiment, console: Console) -> None:
    """Print how the replicates agree, and last of all which libraries need a look."""
    console.end_warnings()
    for _, members, agreement in experiment.replicates:
        scores = [value for value in agreement.scc if not math.isnan(value)]
        if not scores:
            continue
        extremes = dict.fromkeys(f"{value:.3f}" for value in (min(scores), max(scores)))
        resolution, smoothing, max_distance = agreement.scale
        console.note(
            f"SCC of {len(members)} samples: {' to '.join(extremes)}, at {resolution:,} bp with "
            f"h = {smoothing}, out to {max_distance:,} bp."
        )
    console.warn_of_all(experiment.warnings())
