"""The paths in the config and the sheet, and what kind of file each leads to."""

import os
import re
from pathlib import Path
from typing import NamedTuple

_HIC_SIGNATURE = b"HIC\0"
_HDF5_SIGNATURE = b"\x89HDF"
# An HDF5 file may begin with a block of its user's, whose size is this or a doubling of it.
_MIN_USER_BLOCK_BYTES = 512


class Location(NamedTuple):
    """A file and the part after its `::`, if any, which names a matrix inside it."""

    file: str
    inner: str = ""

    @classmethod
    def parse(cls, uri: str) -> "Location":
        file, _, inner = uri.partition("::")
        return cls(expand_home(file), inner)

    def moved_to(self, file: str) -> str:
        """Return the URI of the same matrix in `file`, which is where Snakemake has put it."""
        return f"{file}::{self.inner}" if self.inner else str(file)


def expand_home(path: str) -> str:
    if not path:
        return ""
    # Path's own method drops the ./ of ./~a.cool, and then fails to find the user.
    return str(Path(os.path.expanduser(path)))  # noqa: PTH111


def format_by_name(file: str) -> str | None:
    """Return "cooler" or "hic" if the name ends as those of that format do."""
    name = file.lower()
    if name.endswith((".cool", ".mcool", ".scool")):
        return "cooler"
    return "hic" if name.endswith(".hic") else None


def format_by_content(file: str) -> str | None:
    """Return "cooler", "hic" or "text". None is for a file that an earlier rule may yet write."""
    path = Path(file)
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as opened:
        start = opened.read(len(_HIC_SIGNATURE))
        if not start:
            return None
        if start == _HIC_SIGNATURE:
            return "hic"
        offset = _MIN_USER_BLOCK_BYTES
        while start:
            if start == _HDF5_SIGNATURE:
                return "cooler"
            opened.seek(offset)
            start = opened.read(len(_HDF5_SIGNATURE))
            offset *= 2
    return "text"


def map_format(file: str) -> str | None:
    """Return the format that the name of a map promises, unless the content belies it."""
    named = format_by_name(file)
    if named and format_by_content(file) in (named, None):
        return named
    return None


def may_be_pairs(location: Location) -> bool:
    """Tell whether an input may be a pairs file. Those have any name, so the content decides."""
    if location.inner:
        return False
    found = format_by_content(location.file) or format_by_name(location.file)
    return found in ("text", None)


def names_regions(value: str) -> bool:
    """Tell regions, such as chr1:0-9M, from the path of a BED file, as the command does."""
    if os.path.lexists(expand_home(value)):
        return False
    # A word with a folder or an ending, and no span, is a file that is not there yet.
    words = re.findall(r"[^\s;]+", value)
    return not any(re.search(r"\.[A-Za-z][^:]*$|/", word) for word in words)
