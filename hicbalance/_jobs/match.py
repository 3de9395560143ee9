"""Making samples comparable: they are downsampled to one depth, written, and balanced together."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hicbalance._contacts.storage import SegmentStore
from hicbalance._errors import InputError, OptionError, StorageError, cause, flag
from hicbalance._formats.address import Address, require_no_dash
from hicbalance._formats.sources import Summed
from hicbalance._jobs.building import ResolutionMaker, reopened
from hicbalance._jobs.downsampling import DepthRule, Downsampled
from hicbalance._jobs.files import balance_stores
from hicbalance._jobs.inputs import Plan, common_base
from hicbalance._jobs.request import split_formats
from hicbalance._jobs.run import run_tasks
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.sample_names import name_of
from hicbalance._jobs.stores.choice import new_file
from hicbalance._jobs.stores.new import NewFile, SeveralStores
from hicbalance._jobs.tasks import Job, Outcome

# Balanced cis values that differ by more than a tenth can be taken for biology.
MIN_CIS_RATIO = 0.9
# A sample that costs all the others more than half of their contacts is worth a warning.
MIN_DEPTH_RATIO = 0.5


def sharing_a_mask(given: dict[str, Any], samples: int) -> dict[str, Any]:
    """Add a shared mask to the given options, unless they ask for a pool or say otherwise."""
    uses_pool = given.get("pooled") or str(given.get("prior")) == "pooled"
    balances = given.get("balance", True)
    if samples > 1 and balances and not uses_pool:
        return {"shared_mask": True} | given
    return dict(given)


def matching(given: dict[str, Any], samples: int) -> dict[str, Any]:
    """Complete the given options for a match of so many samples."""
    formats = given.get("format")
    if formats is None:
        formats = "mcool"
    # A depth leaves out the ignored diagonals, so `downsample` allows the options that set them
    # even if nothing is balanced.
    return sharing_a_mask(given, samples) | split_formats(formats) | {"downsample": True}


def match(runner: Runner, addresses: Sequence[Address]) -> Job:
    """Write each sample into the output folder, at the common depth and in each format."""
    storing = runner.request.storing
    reading = runner.request.reading
    if len(storing.output) != 1:
        raise OptionError(f"{flag('output')} must name one folder")
    (folder,) = storing.output
    require_no_dash(folder)
    names = _distinct_names(addresses, storing.suffixes[0])
    if len(addresses) < 2 and not reading.contacts:
        raise OptionError(
            f"one sample has no other to match. Name a depth with {flag('contacts')}."
        )

    base_size, parts, sizes = common_base(runner, addresses)
    genome = Summed(parts).heading().genome
    runner.regions.require_one_size(len(sizes))
    rule = DepthRule.of(runner, genome, min(sizes) // base_size)
    samples = []
    for name, (source, factor) in zip(names, parts, strict=True):
        samples.append(Downsampled(source, factor, name, reading.seed))

    with _output_folder(folder), ExitStack() as stack:
        inputs = [address.path for address in addresses]
        outputs = []
        for sample in samples:
            plan = Plan(inputs, {base_size: sample}, sizes, fields={"count": None}, nested=True)
            outputs.append(_stage_files(runner, folder, sample.name, plan, stack))

        room = runner.room(genome.bins)
        with closing(SegmentStore(room.resident // 2, room.tmpdir)) as pixel_store:
            for sample in samples:
                sample.measure(runner, rule, pixel_store)
            depth = _common_depth(runner, samples)
            _warn_of_trans_shares(runner, samples)
            for sample, files in zip(samples, outputs, strict=True):
                sample.chance = depth / sample.depth
                yield from _write_pixels(runner, files)
                sample.close()

        # At a fine resolution, the solver needs all the memory that there is.
        del rule
        if storing.balance:
            yield from _balance_outputs(runner, outputs)


def _distinct_names(addresses: Sequence[Address], suffix: str) -> list[str]:
    """Name each sample after its file or cell, and refuse names that differ at most in case."""
    names = []
    seen: dict[str, Address] = {}
    for address in addresses:
        name = name_of(address)
        if other := seen.get(name.casefold()):
            raise OptionError(f"would be {name}{suffix}, as {other} would. Rename one.", address)
        seen[name.casefold()] = address
        names.append(name)
    return names


@contextmanager
def _output_folder(folder: Path) -> Iterator[None]:
    """Make the folder if it is missing, and remove it again if nothing has been written to it."""
    if folder.is_dir():
        yield
        return
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise StorageError(f"cannot be made a folder ({cause(error)}).", folder) from error
    try:
        yield
    finally:
        with suppress(OSError):
            folder.rmdir()


def _stage_files(
    runner: Runner, folder: Path, name: str, plan: Plan, stack: ExitStack
) -> list[NewFile]:
    """Stage one sample's files, one for each format. They get their names when `stack` ends."""
    without_weights = replace(runner.request.storing, balance=False)
    files = []
    for suffix in without_weights.suffixes:
        file = new_file(runner, without_weights, folder / f"{name}{suffix}", plan)
        files.append(stack.enter_context(file))
    return files


def _write_pixels(runner: Runner, files: Sequence[NewFile]) -> Job:
    """Write every resolution of a sample. The outcomes are final only if no balancing follows."""
    store = SeveralStores(*files)
    with closing(ResolutionMaker(runner, files[0].plan)) as levels:
        for outcome in run_tasks(runner, levels.tasks(store, files[0]), store):
            if not runner.request.storing.balance:
                yield outcome


def _balance_outputs(runner: Runner, outputs: Sequence[Sequence[NewFile]]) -> Job:
    """Balance each format's files as a group of their own, so that no sample counts twice.

    As in a conversion, the first format names the matrices. The others report only their failures.
    """
    files_by_format = zip(*outputs, strict=True)
    for position, files in enumerate(files_by_format):
        with ExitStack() as stack:
            drafts = [stack.enter_context(reopened(file)) for file in files]
            for event in balance_stores(runner, drafts):
                succeeded = isinstance(event, Outcome) and not event.error
                if position == 0 or not succeeded:
                    yield event


def _common_depth(runner: Runner, samples: Sequence[Downsampled]) -> int:
    """Return the depth that was asked for, or else that of the shallowest sample."""
    shallowest, *others = sorted(samples, key=lambda sample: sample.depth)
    if asked := runner.request.reading.contacts:
        if asked > shallowest.depth:
            raise InputError(
                f"has a depth of only {shallowest.depth:,} contacts. Lower {flag('contacts')}, or "
                "leave it out.",
                shallowest.address,
            )
        return asked
    ratio = shallowest.depth / others[0].depth
    if ratio < MIN_DEPTH_RATIO:
        runner.progress.warn(
            f"{shallowest.address}: its depth of {shallowest.depth:,} costs each of the others "
            f"{1 - ratio:.0%} of its contacts or more. Consider leaving it out."
        )
    return shallowest.depth


def _warn_of_trans_shares(runner: Runner, samples: Sequence[Downsampled]) -> None:
    """Warn if the samples' balanced cis values will differ, even though their depths are equal.

    Rows sum to 1 over the whole genome, so a sample with more in trans has less left for cis.
    """
    options = runner.options
    storing = runner.request.storing
    genome_wide = not options.cis_only and not options.trans_only
    # The vectors of a .hic file always keep the total count.
    rows_sum_to_one = options.scale == "unit" and set(storing.suffixes) != {".hic"}
    if not (storing.balance and genome_wide and rows_sum_to_one):
        return

    def cis_share_of_row(sample: Downsampled) -> float:
        return sample.depth / (sample.depth + sample.trans)

    lowest = min(samples, key=cis_share_of_row)
    highest = max(samples, key=cis_share_of_row)
    ratio = cis_share_of_row(lowest) / cis_share_of_row(highest)
    if ratio < MIN_CIS_RATIO:
        runner.progress.warn(
            f"{lowest.name} has {lowest.trans / lowest.total:.0%} of its contacts in trans, and "
            f"{highest.name} has {highest.trans / highest.total:.0%}. So its balanced cis values "
            f"will be about {1 - ratio:.0%} lower, even at one depth. To compare cis contacts, "
            f"use {flag('cis_only', True)}."
        )
