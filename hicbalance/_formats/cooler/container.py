"""Finding the matrices in a .cool, .mcool or .scool file, by their structure."""

import re
from collections.abc import Iterator, Sequence

import h5py

from hicbalance._errors import InputError, some
from hicbalance._formats.address import Address, Entry, HalfWritten, naming
from hicbalance._formats.safe import reading
from hicbalance._formats.safe.foreign import describe_hdf5
from hicbalance._formats.safe.hdf5.direct import limit_cache

PIXEL_COLUMNS = ("bin1_id", "bin2_id", "count")
_PARTS = {
    "bins": ("chrom", "start", "end"),
    "chroms": ("name",),
    "pixels": PIXEL_COLUMNS,
    "indexes": (),
}
TABLES = tuple(_PARTS)


def find_coolers(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    """List the matrices at or below an address, in natural order; at least one is whole."""
    with naming(address.path), reading(address.path) as file:
        if not address.is_cell:
            limit_cache(file)
        top = file.get(address.group or "/")
        entries = list(_walk(top, address.group, set())) if isinstance(top, h5py.Group) else []
        if not entries:
            if not (others := coolers_in(file)):
                raise InputError(describe_hdf5(file))
            groups = [entry.group for entry in others]
            raise InputError(f"no matrix at {address.group}. It has {some(groups, 15)}.")
        if resolutions:
            entries = _at_resolutions(entries, resolutions)
        flaws = [entry.flaw for entry in entries if entry.flaw]
        if len(flaws) == len(entries):
            if entries[0].state == "unreadable":
                raise InputError(f"the matrix at {entries[0].group} cannot be read: {flaws[0]}")
            error = HalfWritten(f"the matrix at {entries[0].group} is half written: {flaws[0]}")
            error.flaw = flaws[0]
            raise error
    return sorted(entries, key=lambda entry: _natural(entry.group))


def coolers_in(file: h5py.File) -> list[Entry]:
    return sorted(_walk(file, None, set()), key=lambda entry: _natural(entry.group))


def binsize_of(group: h5py.Group) -> int | None:
    stored = group.attrs.get("bin-size")  # R writes a double, and some writers text.
    size = (stored.decode("latin-1") if isinstance(stored, bytes) else str(stored)).strip("[]")
    size = size.removesuffix(".0").removesuffix(".")
    return int(size) or None if size.isdecimal() else None


def _walk(group: h5py.Group, chosen: str | None, seen: set[object]) -> Iterator[Entry]:
    """Yield the matrices from `group` down; only `group` itself if it is one and was `chosen`."""
    # Not its id, which would keep every group open.
    status = h5py.h5g.get_objinfo(group.id)
    identity = status.fileno, status.objno
    if identity in seen:  # Links can lead to a group twice, or in a circle.
        return
    seen.add(identity)
    names = set(group)
    # The root of a .scool has bins of its own, and is no matrix.
    if "pixels" in names or ("bins" in names and "cells" not in names):
        flaw = _flaw(group)
        uncounted = flaw and _uncounted(group)
        if uncounted:
            yield Entry(group.name, binsize_of(group), uncounted, "unreadable")
        else:
            yield Entry(group.name, binsize_of(group), flaw)
        if chosen == group.name:
            return
        names.discard("hicbalance")
    for name in sorted(names - _PARTS.keys()):
        # A group in another file is that file's to balance.
        if isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            continue
        if isinstance(child := group.get(name), h5py.Group):
            yield from _walk(child, None, seen)


def _uncounted(group: h5py.Group) -> str | None:
    """Explain a pixel table whose values have another name, as cooler allows."""
    pixels = group.get("pixels")
    names = set(pixels) if isinstance(pixels, h5py.Group) else set()
    others = sorted(names - set(PIXEL_COLUMNS))
    if not others or set(PIXEL_COLUMNS) - names != {"count"}:
        return None
    target, source = (f"{pixels.name}/{name}" for name in ("count", others[0]))
    return (
        f"its pixels have no column 'count', only {', '.join(map(repr, others[:5]))}. "
        f"Link the one to balance to that name, in h5py: `file[{target!r}] = file[{source!r}]`"
    )


def _flaw(group: h5py.Group) -> str | None:
    lengths: dict[str, set[int]] = {}
    for part, columns in _PARTS.items():
        table = _member(group.id, part)
        if not isinstance(table, h5py.h5g.GroupID):
            return f"it has no {part}"
        missing = [name for name in columns if not table.links.exists(name.encode())]
        if missing:
            return f"it has no {part}/{min(missing)}"
        lengths[part] = {_size(_member(table, name)) for name in columns}
        if len(lengths[part]) > 1:
            return f"the columns of its {part} differ in length"
    declared, (pixels,) = str(group.attrs.get("nnz")), lengths["pixels"]
    if declared.isdecimal() and int(declared) > pixels:
        return f"it has {pixels:,} of its {int(declared):,} pixels"
    return None


def _member(group: h5py.h5g.GroupID, name: str) -> object:
    """Open an object by its id alone, which is several times as quick. A link can lead nowhere."""
    try:
        return h5py.h5o.open(group, name.encode())
    except KeyError:
        return None


def _size(member: object) -> int:
    if not isinstance(member, h5py.h5d.DatasetID):
        return 0
    return int(member.get_space().get_simple_extent_npoints())


def _at_resolutions(entries: list[Entry], resolutions: Sequence[int]) -> list[Entry]:
    """Choose by bin size, or else by name: variable bins are coarsened by a factor."""
    chosen: set[Entry] = set()
    for wanted in sorted(resolutions):
        found = [entry for entry in entries if (entry.binsize or level_of(entry)) == wanted]
        # cooler records a bin size wherever the few bins of a coarse level happen to fit one.
        found = found or [entry for entry in entries if level_of(entry) == wanted]
        if not found:
            present = sorted({level_of(entry) or entry.binsize or 0 for entry in entries} - {0})
            has = ", ".join(map(str, present)) or "only variable bins"
            raise InputError(f"no matrix has the resolution {wanted}. It has {has}.")
        chosen.update(found)
    return [entry for entry in entries if entry in chosen]


def level_of(entry: Entry) -> int | None:
    named = re.search(r"/resolutions/([0-9]{1,18})$", entry.group)
    return int(named[1]) if named else None


def _natural(name: str) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", name))]
