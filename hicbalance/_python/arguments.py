"""Reading the arguments that several public functions share: resolutions, inputs and sizes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hicbalance._balance.result import Result
from hicbalance._balance.zoom import bin_sizes
from hicbalance._errors import HicBalanceError, InputError, OptionError, flag, some
from hicbalance._formats.address import Address
from hicbalance._formats.arrays import is_frame, is_size_table, read_size_table
from hicbalance._formats.cooler.matrix import is_cooler
from hicbalance._formats.files import find_matrices
from hicbalance._formats.pairs.frame import PairsFrame
from hicbalance._jobs.tasks import Sample, address_of, as_list, is_array

PathLike = str | os.PathLike[str]
Length = int | str  # A length is a number of base pairs, or text such as "10kb".
Lengths = Length | Sequence[Length]

MAX_RESOLUTIONS_IN_MESSAGE = 20


def one_length(keyword: str, given: object) -> int | None:
    """Read one length in base pairs, such as 10000 or "10kb"."""
    if given is None:
        return None
    try:
        (length,) = bin_sizes(given)
    except (OptionError, ValueError):
        raise OptionError(
            f"{keyword} must be one length, such as 100000 or '100kb', and not {given!r}"
        ) from None
    return length


def either_resolution(resolution: Length | None, resolutions: Lengths | None) -> Lengths | None:
    """Return whichever of the two keywords was given."""
    if resolution is None:
        return resolutions
    if resolutions is not None:
        raise OptionError("give resolution= for one or resolutions= for several, and not both")
    return one_length("resolution", resolution)


def require_resolution_fits(source: Any, resolution: Length | None) -> None:
    """Refuse `resolution=` for an array, and for a source that is at another resolution.

    A plain path passes, since the reader of its file says which resolutions that has.
    """
    size = one_length("resolution", resolution)
    if size is None:
        return
    if isinstance(source, Result):
        _require_same_size(size, source.details.genome.binsize, "the Result")
    elif is_cooler(source):
        _require_same_size(size, source.binsize, "the Cooler")
    elif is_array(source):
        raise OptionError(
            "resolution= chooses among the matrices of a file, and this is an array. Leave it out."
        )
    else:
        _require_uri_fits(Address.parse(source), size)


def _require_uri_fits(address: Address, size: int) -> None:
    if address.group in (None, "/"):
        return
    entries = []
    with suppress(HicBalanceError):  # The job itself reports a file that cannot be read.
        entries = find_matrices(address)
    # With bins of variable size, the number in a group's name serves as its resolution.
    if len(entries) == 1 and not entries[0].group.endswith(f"/resolutions/{size}"):
        _require_same_size(size, entries[0].binsize, str(address))


def _require_same_size(asked: int, own: int | None, subject: str) -> None:
    if asked == own:
        return
    has = f"the resolution {own}" if own else "no fixed resolution"
    raise OptionError(
        f"{flag('resolution', asked)} contradicts {subject}, which has {has}. Leave the keyword "
        "out, or give the plain path of a file."
    )


def require_one_resolution(source: Any) -> None:
    """Refuse the path of a file with several resolutions, and name the keyword that picks one."""
    if not isinstance(source, str | os.PathLike):
        return
    address = Address.parse(source)
    entries = [entry for entry in find_matrices(address) if not entry.flaw]
    sizes = {entry.binsize for entry in entries if entry.binsize}
    if len(sizes) == len(entries) > 1:
        raise InputError(
            f"names {len(sizes)} matrices where one is needed. Choose one with resolution=, from "
            f"{some(sorted(sizes), MAX_RESOLUTIONS_IN_MESSAGE)}.",
            address,
        )


def one_matrix(
    source: Any, resolution: Length | None, bins: Any = None, label: str = "the matrix"
) -> Sample:
    """Return the single matrix that a source and a resolution stand for."""
    size = one_length("resolution", resolution)
    if is_array(source):
        # Here a resolution does not choose a matrix. It cuts the chromosome sizes in `bins`.
        return Sample.of(source, size, bins, label)
    if size is None:
        require_one_resolution(source)
    require_resolution_fits(source, size)
    if is_cooler(source):
        return Sample.of(source, None, bins)
    return Sample.of(source, size, bins)


def read_chromsizes(chromsizes: Any) -> PathLike | dict[str, int] | None:
    """Return a path as it is, and a Series or a mapping as a plain dict."""
    if chromsizes is None or isinstance(chromsizes, str | os.PathLike):
        return chromsizes
    if not is_size_table(chromsizes):
        raise OptionError(
            "chromsizes must be a path, or a Series or dict of lengths by chromosome name, and "
            f"not a {type(chromsizes).__name__}"
        )
    lengths = read_size_table(chromsizes, "chromsizes")
    for name in lengths:
        if not name.strip() or not name.isprintable():
            raise OptionError(f"chromsizes has {name!r}, which cannot be a chromosome's name")
    return lengths


class ConversionInputs(NamedTuple):
    """The inputs of `convert` or `match`. Each of the `frames` is also among the `addresses`."""

    addresses: list[Address]
    frames: tuple[PairsFrame, ...]
    frames_are_named: bool

    def require_names(self) -> None:
        """Refuse frames without names, where each input becomes a file or a cell of its own."""
        if self.frames and not self.frames_are_named:
            raise OptionError(
                "each data frame becomes a sample or a cell here, so it needs a name. Give a "
                "dict, as in {'control': frame1, 'treated': frame2}."
            )


def read_inputs(sources: Any) -> ConversionInputs:
    """Read paths, Coolers and frames of pairs: one, a list, or a dict whose keys name frames."""
    items = [sources] if is_frame(sources) else as_list(sources)
    keys = list(sources) if isinstance(sources, Mapping) else []
    _require_distinct_frames(items)
    addresses = []
    frames = []
    for number, item in enumerate(items):
        if not is_frame(item):
            addresses.append(address_of(item))
            continue
        if keys:
            label = Path("<data frame>", _valid_frame_name(keys[number]))
        elif len(items) > 1:
            label = Path(f"<data frame {number + 1}>")
        else:
            label = Path("<data frame>")
        addresses.append(Address(label))
        frames.append(PairsFrame(item, Address(label)))
    return ConversionInputs(addresses, tuple(frames), frames_are_named=bool(keys))


def _require_distinct_frames(items: Iterable[Any]) -> None:
    identities = [id(item) for item in items if is_frame(item)]
    if len(set(identities)) < len(identities):
        raise OptionError("a data frame is given twice, and would count twice")


def _valid_frame_name(key: object) -> str:
    """Refuse a key that could not be the name of a file in the output folder."""
    name = str(key)
    is_path = "/" in name or "::" in name or name in ("", ".", "..")
    if is_path or not name.isprintable():
        raise OptionError(f"a data frame cannot be named {name!r}. Choose another key.")
    return name
