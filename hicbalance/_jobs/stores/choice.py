"""Which store a file gets. An output is what its suffix says, or is refused."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hicbalance._balance.settings import Settings
from hicbalance._errors import HicBalanceError, OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, is_hic, is_map, open_matrix
from hicbalance._jobs.inputs import Plan
from hicbalance._jobs.request import Request, Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import InPlace
from hicbalance._jobs.stores.cooler_store import CoolerStore
from hicbalance._jobs.stores.fill import Fill
from hicbalance._jobs.stores.hic_store import HicStore, vector_name
from hicbalance._jobs.stores.new import New, NewCooler, NewHic
from hicbalance._jobs.suffixes import MAP_SUFFIXES, known_suffix, names_no_map


def needs_converting(path: Path, storing: Storing) -> bool:
    """Tell whether the output is to be a cooler, for an input that is none."""
    copies = storing.dry_run or all(suffix == ".hic" for suffix in storing.suffixes)
    return is_hic(path) and not copies


def stored_name(path: Path, request: Request) -> str:
    return vector_name(request) if is_hic(path) else request.storing.name


def in_place(
    runner: Runner, storing: Storing, address: Address,
    sizes: Sequence[int] = (), settings: Settings | None = None,
) -> InPlace:  # fmt: skip
    for output in () if storing.dry_run else storing.output:
        suffix, own = _output_suffix(output), _suffix(address.path)
        if suffix in MAP_SUFFIXES and suffix not in (own, known_suffix(address.path)):
            raise OptionError(
                f"would be a copy of a whole {own} file. End its name so, or use "
                "`hicbalance convert`.",
                output,
            )
    if not is_hic(address.path):
        return CoolerStore(runner, storing, address, sizes, settings)
    return (Fill if storing.fill else HicStore)(runner, storing, address, sizes, settings)


def new_file(runner: Runner, storing: Storing, target: Path, plan: Plan) -> New:
    suffix = _output_suffix(target)
    require_no_group(target)
    if suffix == ".cool" and len(plan.sizes) > 1:
        raise OptionError(
            f"a .cool holds one resolution, and this would have {len(plan.sizes)}. Name it "
            f".mcool, or choose one with {flag('resolutions')}"
            + ("." if runner.request.reading.only else f" and {flag('only', True)}."),
            target,
        )
    source = plan.stored[max(plan.stored)].address
    sums_cells = source.is_cell and len(plan.inputs) > 1
    if runner.request.storing.balance and target == storing.output[0] and not sums_cells:
        _mention_a_lost_group(runner, source)
    return (NewHic if suffix == ".hic" else NewCooler)(runner, storing, target, plan)


def require_no_group(output: Path) -> None:
    if "::" in str(output.resolve()):
        raise OptionError(f"{flag('output')} takes a file, and no ::GROUP")


def _mention_a_lost_group(runner: Runner, source: Address) -> None:
    """A conversion balances one sample, whose input may have been balanced with others."""
    if is_hic(source.path) or not is_map(source.path):
        return
    with suppress(HicBalanceError), open_matrix(source) as matrix:  # Old weights are not needed.
        record = matrix.record(runner.request.storing.name)
        if record and record.membership:
            runner.progress.warn(
                f"{source.path}: its weights were made with other samples, and the new ones get "
                "neither their shared mask nor their pool. Balance the new files together, or "
                "have `hicbalance match` write them: it takes --format hic."
            )


def _output_suffix(output: Path) -> str:
    suffix = known_suffix(output)
    if names_no_map(suffix):
        raise OptionError(f"would be no {suffix} file. Name it .cool, .mcool or .hic.", output)
    return suffix


def _suffix(path: Path) -> str:
    if is_hic(path):
        return ".hic"
    group = find_matrices(Address(path))[0].group
    return ".cool" if group == "/" else ".scool" if group.startswith("/cells/") else ".mcool"
