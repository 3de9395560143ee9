"""Naming the inputs as samples or cells, and choosing cells by their names."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from hicbalance._errors import HicBalanceError, InputError, OptionError, flag, some
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, is_map
from hicbalance._formats.text.lines import LONGEST_LINE, is_remark, open_text
from hicbalance._jobs.runner import Runner

# The end of a file's name that says its format and its compression, and not which sample it is.
_FORMAT_SUFFIX = r"\.(\w?cool|hic|pairs(am)?|matrix|txt|tsv|bg2|bedpe)|[._](all)?validpairs"
_COMPRESSION_SUFFIX = r"\.(b?gz|bz2|xz|lz4)"
_SUFFIXES = re.compile(f"({_FORMAT_SUFFIX})?({_COMPRESSION_SUFFIX})?$", re.IGNORECASE)
# pandas, R and spreadsheets put titles such as these above a column of cell names.
_COLUMN_TITLE = re.compile(r"(cells?|barcodes?)?[ _.]?(names?|ids?)?|0|x|V1", re.IGNORECASE)


def name_of(address: Address) -> str:
    """Name an input after its cell, or else after its file."""
    group = address.group or ""
    name = address.path.name
    if "/cells/" in group:
        name = group.rpartition("/")[2]
    if name == "-":
        return "stdin"
    return _SUFFIXES.sub("", name) or name


def cell_names(addresses: Sequence[Address]) -> list[str]:
    """Name the inputs as cells of an .scool.

    An input that is a cell keeps its name. If the inputs are files that all have the same name,
    each is named after its folder.
    """
    names = []
    for address in addresses:
        if address.is_cell:
            names.append(str(address.group).removeprefix("/cells/"))
        else:
            names.append(name_of(address))
    are_files = not any(address.is_cell for address in addresses)
    share_one_name = len(names) > 1 and len(set(names)) == 1
    if are_files and share_one_name:
        return [address.path.absolute().parent.name for address in addresses]
    return names


def with_cells(runner: Runner, addresses: Sequence[Address]) -> list[Address]:
    """Replace each .scool by its cells, and keep only the inputs that --cells names."""
    inputs = []
    for address in addresses:
        inputs += _cells_at(runner, address)
    choice = runner.request.reading.cells
    if choice is None:
        return inputs
    names = cell_names(inputs)
    chosen = _chosen_names(choice, set(names))
    return [address for address, name in zip(inputs, names, strict=True) if name in chosen]


def _cells_at(runner: Runner, address: Address) -> list[Address]:
    """Return the cells below an address or, if it has none, the address itself."""
    if address.group not in (None, "/", "/cells") or not is_map(address.path):
        return [address]
    entries = find_matrices(address)
    matrices = [Address(address.path, entry.group) for entry in entries]
    if not all(matrix.is_cell for matrix in matrices):
        return [address]
    cells = []
    for cell, entry in zip(matrices, entries, strict=True):
        if entry.flaw:
            runner.progress.warn(f"{cell}: skipped, because it is {entry.state}: {entry.flaw}.")
        else:
            cells.append(cell)
    return cells


def _chosen_names(choice: Path | Sequence[str], known: Collection[str]) -> set[str]:
    """Return the names that --cells gives, in a file or a list. Refuse any that is not known."""

    def refusal(message: str) -> HicBalanceError:
        if isinstance(choice, Path):
            return InputError(message, choice)
        return OptionError(message)

    given = _read_names(choice, known) if isinstance(choice, Path) else choice
    names = []
    for name in given:
        if name not in known:
            # cooler lists each cell by its group, such as /cells/a.
            name = name.rpartition("/cells/")[2]
        names.append(name)
    if not names:
        raise refusal(f"{flag('cells')} names no cell. Give one name on each line.")
    unknown = [name for name in dict.fromkeys(names) if name not in known]
    if unknown:
        (nearest,) = get_close_matches(unknown[0], known, n=1, cutoff=0)
        raise refusal(
            f"no cell is named {some(unknown, 3, repr)}. Give {flag('cells')} only names, such as "
            f"{nearest!r}, one on each line."
        )
    return set(names)


def _read_names(path: Path, known: Collection[str]) -> list[str]:
    """Read one name per line, without any quotes, comments or column title."""
    names = []
    with open_text(path) as text:
        while line := text.readline(LONGEST_LINE):
            name = line.strip().rstrip(",;").strip("\"'")
            if name in known or not is_remark(line):
                names.append(name)
    if names and names[0] not in known and _COLUMN_TITLE.fullmatch(names[0]):
        return names[1:]
    return names
