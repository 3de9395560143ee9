"""What the inputs are called as samples or cells, and choosing cells by their names."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from hicbalance._errors import InputError, OptionError, flag, some
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, is_map
from hicbalance._formats.text.lines import LONGEST_LINE, is_remark, open_text
from hicbalance._jobs.runner import Runner

_ENDING = r"(?i)(\.(\w?cool|hic|pairs(am)?|matrix|txt|tsv|bg2|bedpe)|[._](all)?validpairs)?"
_PACKED = r"(\.(b?gz|bz2|xz|lz4))?$"
# pandas, R and spreadsheets put these above a column of cells.
_TITLE = re.compile(r"(?i)(cells?|barcodes?)?[ _.]?(names?|ids?)?|0|x|V1")


def name_of(address: Address) -> str:
    """Name an input after its cell, or else after its file."""
    group = address.group or ""
    name = group.rpartition("/")[2] if "/cells/" in group else address.path.name
    return "stdin" if name == "-" else re.sub(_ENDING + _PACKED, "", name) or name


def cell_names(addresses: Sequence[Address]) -> list[str]:
    """A cell keeps its name. Files that all have one name go by their folders."""
    names = [
        str(address.group).removeprefix("/cells/") if address.is_cell else name_of(address)
        for address in addresses
    ]
    are_files = not any(address.is_cell for address in addresses)
    if are_files and len(names) > 1 and len(set(names)) == 1:
        return [address.path.absolute().parent.name for address in addresses]
    return names


def with_cells(runner: Runner, addresses: Sequence[Address]) -> list[Address]:
    """Put the cells of each .scool in its place, and keep only those that --cells names."""
    inputs = [cell for address in addresses for cell in _cells_at(runner, address)]
    choice = runner.request.reading.cells
    if choice is None:
        return inputs
    names = cell_names(inputs)
    chosen = _chosen(choice, set(names))
    return [address for address, name in zip(inputs, names, strict=True) if name in chosen]


def _cells_at(runner: Runner, address: Address) -> list[Address]:
    """Return the cells below an address or, if it has none, the address itself."""
    if address.group not in (None, "/", "/cells") or not is_map(address.path):
        return [address]
    entries = find_matrices(address)
    if not all(Address(address.path, entry.group).is_cell for entry in entries):
        return [address]
    cells = []
    for entry in entries:
        cell = Address(address.path, entry.group)
        if entry.flaw:
            runner.progress.warn(f"{cell}: skipped, because it is {entry.state}: {entry.flaw}.")
        else:
            cells.append(cell)
    return cells


def _chosen(choice: Path | Sequence[str], known: Collection[str]) -> set[str]:
    is_file = isinstance(choice, Path)
    subject = choice if is_file else None
    given = _read_names(choice, known) if isinstance(choice, Path) else choice
    # cooler lists each cell by its group.
    names = [name if name in known else name.rpartition("/cells/")[2] for name in given]
    error = InputError if is_file else OptionError
    if not names:
        raise error(f"{flag('cells')} names no cell. Give one name on each line.", subject)
    unknown = [name for name in dict.fromkeys(names) if name not in known]
    if unknown:
        (nearest,) = get_close_matches(unknown[0], known, n=1, cutoff=0)
        raise error(
            f"no cell is named {some(unknown, 3, repr)}. Give {flag('cells')} only names, such as "
            f"{nearest!r}, one on each line.",
            subject,
        )
    return set(names)


def _read_names(path: Path, known: Collection[str]) -> list[str]:
    names = []
    with open_text(path) as text:
        for line in iter(lambda: text.readline(LONGEST_LINE), ""):
            name = line.strip().rstrip(",;").strip("\"'")
            if name in known or not is_remark(line):
                names.append(name)
    has_title = bool(names) and names[0] not in known and _TITLE.fullmatch(names[0])
    return names[1:] if has_title else names
