"""The end of a run: drawing its report, and printing what is known about its libraries."""

import math
from collections.abc import Sequence
from pathlib import Path

from hicbalance._balance.zoom import bin_sizes
from hicbalance._cli.account import Account
from hicbalance._cli.console import Console
from hicbalance._errors import OptionError
from hicbalance._formats.address import Address
from hicbalance._jobs.quality.experiment import (
    Conditions,
    Experiment,
    assess,
    poor_library_warnings,
)
from hicbalance._jobs.quality.specimens import name_specimens
from hicbalance._jobs.request import Reading
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.choice import stored_name


def draw_report(
    runner: Runner,
    account: Account,
    addresses: Sequence[Address],
    page: Path,
    conditions: Conditions,
) -> Experiment:
    """Write the HTML report on these maps, and return the comparison of their libraries."""
    # Matplotlib is slow to import, and only a report needs it.
    from hicbalance._report.page import Run, write_report

    name = stored_name(addresses[0].path, runner.request)
    resolutions = _resolutions_to_draw(runner.request.reading)
    libraries = {}
    for measured in account.measured:
        if measured.library:
            libraries[measured.sample.address] = measured.library
    run = Run(account.messages, libraries)
    return write_report(addresses, page, name, runner.threads, resolutions, conditions, run)


def _resolutions_to_draw(reading: Reading) -> list[int] | None:
    """Return the resolutions that the run has balanced, or None if that is all of them."""
    if not reading.only or not reading.resolutions:
        return None
    try:
        return bin_sizes(reading.resolutions)
    except OptionError:
        # A series such as 1000N is only for a new file, in which every resolution is this run's.
        return None


def compare_libraries(runner: Runner, account: Account, conditions: Conditions) -> Experiment:
    """Judge the run's libraries and compare them with each other, without drawing a report."""
    names = name_specimens(account.addresses)
    return assess(account.measured, names, conditions, runner.threads)


def warn_of_poor_libraries(account: Account) -> None:
    """Judge each library on its own, which is much quicker than comparing them."""
    account.console.end_warnings()
    account.console.warn_of_all(poor_library_warnings(account.measured))


def print_findings(experiment: Experiment, console: Console) -> None:
    """Print how well the replicates agree, and last of all which libraries need a look."""
    console.end_warnings()
    for _, members, agreement in experiment.replicates:
        scores = [score for score in agreement.scc if not math.isnan(score)]
        if not scores:
            continue
        lowest = f"{min(scores):.3f}"
        highest = f"{max(scores):.3f}"
        span = lowest if lowest == highest else f"{lowest} to {highest}"
        resolution, smoothing, max_distance = agreement.scale
        console.note(
            f"SCC of {len(members)} samples: {span}, at {resolution:,} bp with "
            f"h = {smoothing}, out to {max_distance:,} bp."
        )
    console.warn_of_all(experiment.warnings())
