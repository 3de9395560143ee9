"""Finding the matrices in a .cool, .mcool or .scool file, by their structure."""

import re
from collections.abc import Iterator, Sequence

import h5py

from hicbalance._errors import InputError
from hicbalance._formats.address import Address, Entry, HalfWritten, naming
from hicbalance._formats.safe import reading

PIXEL_COLUMNS = ("bin1_id", "bin2_id", "count")
_PARTS = {
    "bins": ("chrom", "start", "end"),
    "chroms": ("name",),
    "pixels": PIXEL_COLUMNS,
    "indexes": (),
}


def find_coolers(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    """List the matrices at or below an address, in natural order; at least one is whole."""
    with naming(address.path), reading(address.path) as file:
        top = file.get(address.group or "/")
        entries = list(_walk(top, address.group, set())) if isinstance(top, h5py.Group) else []
        if not entries:
            if not (others := list(_walk(file, None, set()))):
                raise InputError("not a cooler file: no group has bins, pixels and indexes")
            raise InputError(f"no matrix at {address.group}. It has {list_groups(others)}.")
        if resolutions:
            entries = _at_resolutions(entries, resolutions)
        flaws = [entry.flaw for entry in entries if entry.flaw]
        if len(flaws) == len(entries):
            error = HalfWritten(f"the matrix at {entries[0].group} is half written: {flaws[0]}")
            error.flaw = flaws[0]
            raise error
    return sorted(entries, key=lambda entry: _natural(entry.group))


def list_groups(entries: Sequence[Entry]) -> str:
    names = sorted((entry.group for entry in entries), key=_natural)
    return ", ".join(names[:15]) + (f" and {len(names) - 15:,} more" if len(names) > 15 else "")


def binsize_of(group: h5py.Group) -> int | None:
    size = str(group.attrs.get("bin-size"))
    return int(size) or None if size.isdecimal() else None


def _walk(group: h5py.Group, chosen: str | None, seen: set[object]) -> Iterator[Entry]:
    """Yield the matrices from `group` down; only `group` itself if it is one and was `chosen`."""
    if group.id in seen:  # Links can lead to a group twice, or in a circle.
        return
    seen.add(group.id)
    names = set(group)
    # The root of a .scool has bins of its own, and is no matrix.
    if "pixels" in names or ("bins" in names and "cells" not in names):
        yield Entry(group.name, binsize_of(group), _flaw(group))
        if chosen == group.name:
            return
        names.discard("hicbalance")
    for name in sorted(names - _PARTS.keys()):
        # A group in another file is that file's to balance.
        if isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            continue
        if isinstance(child := group.get(name), h5py.Group):
            yield from _walk(child, None, seen)


def _flaw(group: h5py.Group) -> str | None:
    lengths: dict[str, set[int]] = {}
    for part, columns in _PARTS.items():
        if not isinstance(table := group.get(part), h5py.Group):
            return f"it has no {part}"
        if missing := set(columns) - set(table):
            return f"it has no {part}/{min(missing)}"
        lengths[part] = {getattr(table.get(name), "size", 0) or 0 for name in columns}
        if len(lengths[part]) > 1:
            return f"the columns of its {part} differ in length"
    declared, (pixels,) = str(group.attrs.get("nnz")), lengths["pixels"]
    if declared.isdecimal() and int(declared) > pixels:
        return f"it has {pixels:,} of its {int(declared):,} pixels"
    return None


def _at_resolutions(entries: list[Entry], resolutions: Sequence[int]) -> list[Entry]:
    present = {entry.binsize for entry in entries if entry.binsize}
    if missing := set(resolutions) - present:
        has = ", ".join(map(str, sorted(present))) or "only variable bins"
        raise InputError(f"no matrix has the resolution {min(missing)}. It has {has}.")
    return [entry for entry in entries if entry.binsize in resolutions]


def _natural(name: str) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", name))]
