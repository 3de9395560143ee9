"""Find the matrices in a .cool, .mcool or .scool file.

They are recognised by their tables, because real files often lack the attribute `format`.
"""

import re
from collections.abc import Iterator, Sequence

import h5py

from hicbalance._errors import InputError, some
from hicbalance._formats.address import Address, Entry, HalfWritten, naming
from hicbalance._formats.safe import reading
from hicbalance._formats.safe.foreign import describe_hdf5
from hicbalance._formats.safe.hdf5.direct import limit_cache
from hicbalance._formats.safe.hdf5.weight_column import EXTRAS_GROUP

PIXEL_COLUMNS = ("bin1_id", "bin2_id", "count")
# A matrix has these tables, each with at least these columns.
_REQUIRED_COLUMNS = {
    "bins": ("chrom", "start", "end"),
    "chroms": ("name",),
    "pixels": PIXEL_COLUMNS,
    "indexes": (),
}
TABLES = tuple(_REQUIRED_COLUMNS)

# A number of at most 18 digits fits an int64.
_RESOLUTION_GROUP = re.compile(r"/resolutions/([0-9]{1,18})$")
_MAX_GROUPS_IN_MESSAGE = 15
_MAX_COLUMNS_IN_MESSAGE = 5


def find_coolers(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    """List the matrices at or below an address, in natural order. At least one is usable."""
    with naming(address.path), reading(address.path) as file:
        if not address.is_cell:
            limit_cache(file)
        top = file.get(address.group or "/")
        entries = []
        if isinstance(top, h5py.Group):
            entries = list(_walk(top, address.group, set()))
        if not entries:
            raise _no_matrix_error(file, address)
        if resolutions:
            entries = _at_resolutions(entries, resolutions)
        if all(entry.flaw for entry in entries):
            raise _flaw_error(entries[0])
    return sorted(entries, key=_natural_order)


def coolers_in(file: h5py.File) -> list[Entry]:
    """List all the matrices of an open file, in natural order."""
    return sorted(_walk(file, None, set()), key=_natural_order)


def binsize_of(group: h5py.Group) -> int | None:
    """Return the bin size that a matrix records, or None if its bins vary in size."""
    # Besides an integer, it may be a double from R, text, or an array of one value.
    stored = group.attrs.get("bin-size")
    text = stored.decode("latin-1") if isinstance(stored, bytes) else str(stored)
    digits = text.strip("[]").removesuffix(".0").removesuffix(".")
    if not digits.isdecimal() or int(digits) == 0:
        return None
    return int(digits)


def resolution_of(entry: Entry) -> int | None:
    """Return the resolution in the name of a matrix's group, if the name has one."""
    match = _RESOLUTION_GROUP.search(entry.group)
    return int(match[1]) if match else None


def _no_matrix_error(file: h5py.File, address: Address) -> InputError:
    groups = [entry.group for entry in coolers_in(file)]
    if not groups:
        return InputError(describe_hdf5(file))
    present = some(groups, _MAX_GROUPS_IN_MESSAGE)
    return InputError(f"no matrix at {address.group}. It has {present}.")


def _flaw_error(entry: Entry) -> InputError:
    assert entry.flaw
    if entry.state == "unreadable":
        return InputError(f"the matrix at {entry.group} cannot be read: {entry.flaw}")
    error = HalfWritten(f"the matrix at {entry.group} is half written: {entry.flaw}")
    error.flaw = entry.flaw
    return error


def _walk(group: h5py.Group, chosen: str | None, seen: set[object]) -> Iterator[Entry]:
    """Yield the matrices at and below a group.

    If the group is a matrix and the user has `chosen` it by name, yield only that one.
    """
    # Links can lead to a group twice, or in a circle. A group is remembered by its place in the
    # file, because its id would keep it open.
    status = h5py.h5g.get_objinfo(group.id)
    identity = (status.fileno, status.objno)
    if identity in seen:
        return
    seen.add(identity)

    names = set(group)
    _require_utf8(group, names)
    # The root of an .scool file has bins of its own, but is not a matrix.
    is_matrix = "pixels" in names or ("bins" in names and "cells" not in names)
    if is_matrix:
        yield _entry(group)
        if chosen == group.name:
            return
        names.discard(EXTRAS_GROUP)
    for name in sorted(names - set(TABLES)):
        # A group in another file is balanced by running on that file.
        if isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            continue
        child = group.get(name)
        if isinstance(child, h5py.Group):
            yield from _walk(child, None, seen)


def _require_utf8(group: h5py.Group, names: set[str | bytes]) -> None:
    """Refuse a name that h5py gives as bytes. It is not UTF-8, and so no address can hold it."""
    for name in names:
        if isinstance(name, bytes):
            raise InputError(
                f"the name {name!r} in {group.name} is not UTF-8. "
                f"Rename it, in h5py: `file[{group.name!r}].move({name!r}, NEW_NAME)`"
            )


def _entry(group: h5py.Group) -> Entry:
    binsize = binsize_of(group)
    flaw = _flaw(group)
    if flaw:
        explanation = _explain_missing_counts(group)
        if explanation:
            return Entry(group.name, binsize, explanation, "unreadable")
    return Entry(group.name, binsize, flaw)


def _explain_missing_counts(group: h5py.Group) -> str | None:
    """Explain a pixel table whose values are not called `count`, as cooler allows."""
    pixels = group.get("pixels")
    if not isinstance(pixels, h5py.Group):
        return None
    names = set(pixels)
    missing = set(PIXEL_COLUMNS) - names
    others = sorted(names - set(PIXEL_COLUMNS))
    if missing != {"count"} or not others:
        return None
    present = ", ".join(repr(name) for name in others[:_MAX_COLUMNS_IN_MESSAGE])
    new_link = f"{pixels.name}/count"
    existing = f"{pixels.name}/{others[0]}"
    return (
        f"its pixels have no column 'count', only {present}. "
        f"Link the one to balance to that name, in h5py: `file[{new_link!r}] = file[{existing!r}]`"
    )


def _flaw(group: h5py.Group) -> str | None:
    """Say what shows that a matrix was not written to the end, or return None."""
    rows: dict[str, int] = {}
    for table_name, columns in _REQUIRED_COLUMNS.items():
        table = _open_member(group.id, table_name)
        if not isinstance(table, h5py.h5g.GroupID):
            return f"it has no {table_name}"
        missing = [name for name in columns if not table.links.exists(name.encode())]
        if missing:
            return f"it has no {table_name}/{min(missing)}"
        lengths = {_length(_open_member(table, name)) for name in columns}
        if len(lengths) > 1:
            return f"the columns of its {table_name} differ in length"
        rows[table_name] = max(lengths, default=0)
    declared = str(group.attrs.get("nnz"))
    if declared.isdecimal() and int(declared) > rows["pixels"]:
        return f"it has {rows['pixels']:,} of its {int(declared):,} pixels"
    return None


def _open_member(group: h5py.h5g.GroupID, name: str) -> object:
    """Return the id of a group's member, or None if there is no such link or it leads nowhere.

    This is several times as fast as having h5py wrap the id in an object.
    """
    try:
        return h5py.h5o.open(group, name.encode())
    except KeyError:
        return None


def _length(member: object) -> int:
    if not isinstance(member, h5py.h5d.DatasetID):
        return 0
    return int(member.get_space().get_simple_extent_npoints())


def _at_resolutions(entries: list[Entry], resolutions: Sequence[int]) -> list[Entry]:
    """Keep the matrices that have one of the resolutions, and raise if a resolution is absent.

    A matrix with variable bins has no bin size. It goes by the number in its group's name, which is
    the factor by which it was coarsened.
    """
    chosen: set[Entry] = set()
    for wanted in sorted(resolutions):
        found = [entry for entry in entries if (entry.binsize or resolution_of(entry)) == wanted]
        # cooler records a bin size even for variable bins, if they are few and happen to fit one.
        if not found:
            found = [entry for entry in entries if resolution_of(entry) == wanted]
        if not found:
            present = _list_resolutions(entries)
            raise InputError(f"no matrix has the resolution {wanted}. It has {present}.")
        chosen.update(found)
    return [entry for entry in entries if entry in chosen]


def _list_resolutions(entries: list[Entry]) -> str:
    resolutions = set()
    for entry in entries:
        resolution = resolution_of(entry) or entry.binsize
        if resolution:
            resolutions.add(resolution)
    if not resolutions:
        return "only variable bins"
    return ", ".join(map(str, sorted(resolutions)))


def _natural_order(entry: Entry) -> list[str | int]:
    """Return a key that sorts the numbers in names by their values, so that 2 comes before 10."""
    # Splitting leaves the runs of digits at the odd places.
    parts = re.split(r"([0-9]+)", entry.group)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
