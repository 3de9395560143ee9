"""Choosing the store for a file. An output has the format that its suffix says, or is refused."""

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
from hicbalance._jobs.stores.new import NewCooler, NewFile, NewHic
from hicbalance._jobs.suffixes import MAP_SUFFIXES, known_suffix, names_no_map


def needs_converting(path: Path, storing: Storing) -> bool:
    """Tell whether the input is a .hic file and some output is to be a cooler."""
    only_hic_outputs = all(suffix == ".hic" for suffix in storing.suffixes)
    return is_hic(path) and not storing.dry_run and not only_hic_outputs


def stored_name(path: Path, request: Request) -> str:
    """Return the name that a request's weights have in a file."""
    return vector_name(request) if is_hic(path) else request.storing.name


def in_place(
    runner: Runner,
    storing: Storing,
    address: Address,
    sizes: Sequence[int] = (),
    settings: Settings | None = None,
) -> InPlace:
    """Return the store that adds weights to a file that exists, or to a copy of it."""
    if not storing.dry_run:
        for output in storing.output:
            _require_same_format(address.path, output)
    if not is_hic(address.path):
        return CoolerStore(runner, storing, address, sizes, settings)
    if storing.fill:
        return Fill(runner, storing, address, sizes, settings)
    return HicStore(runner, storing, address, sizes, settings)


def new_file(runner: Runner, storing: Storing, target: Path, plan: Plan) -> NewFile:
    """Return the store that writes a new file, with its pixels and its weights."""
    suffix = _output_suffix(target)
    require_no_group(target)
    if suffix == ".cool" and len(plan.sizes) > 1:
        choosing = flag("resolutions")
        if not runner.request.reading.only:
            choosing += f" and {flag('only', True)}"
        raise OptionError(
            f"a .cool holds one resolution, and this would have {len(plan.sizes)}. Name it "
            f".mcool, or choose one with {choosing}.",
            target,
        )

    source = plan.stored[max(plan.stored)].address
    sums_cells = source.is_cell and len(plan.inputs) > 1
    is_first_output = target == storing.output[0]
    if runner.request.storing.balance and is_first_output and not sums_cells:
        _warn_if_balanced_in_group(runner, source)
    if suffix == ".hic":
        return NewHic(runner, storing, target, plan)
    return NewCooler(runner, storing, target, plan)


def require_no_group(output: Path) -> None:
    if "::" in str(output.resolve()):
        raise OptionError(f"{flag('output')} takes a file, and no ::GROUP")


def _warn_if_balanced_in_group(runner: Runner, source: Address) -> None:
    """Warn if an input was balanced with other samples, since a conversion balances it alone."""
    if is_hic(source.path) or not is_map(source.path):
        return
    # The conversion does not need the old weights, so damage to them must not stop it.
    with suppress(HicBalanceError), open_matrix(source) as matrix:
        record = matrix.record(runner.request.storing.name)
        if record and record.membership:
            runner.progress.warn(
                f"{source.path}: its weights were made with other samples, and the new ones get "
                "neither their shared mask nor their pool. Balance the new files together, or "
                "have `hicbalance match` write them: it takes --format hic."
            )


def _require_same_format(source: Path, copy: Path) -> None:
    """Refuse a name for a copy that promises another format than the source's content or name."""
    promised = _output_suffix(copy)
    actual = _suffix_by_content(source)
    if promised in MAP_SUFFIXES and promised not in (actual, known_suffix(source)):
        raise OptionError(
            f"would be a copy of a whole {actual} file. End its name in {actual}, or use "
            "`hicbalance convert`.",
            copy,
        )


def _output_suffix(output: Path) -> str:
    """Return an output's suffix, and refuse one such as .txt or .gz."""
    suffix = known_suffix(output)
    if names_no_map(suffix):
        raise OptionError(f"would be no {suffix} file. Name it .cool, .mcool or .hic.", output)
    return suffix


def _suffix_by_content(path: Path) -> str:
    if is_hic(path):
        return ".hic"
    first_group = find_matrices(Address(path))[0].group
    if first_group == "/":
        return ".cool"
    if first_group.startswith("/cells/"):
        return ".scool"
    return ".mcool"
