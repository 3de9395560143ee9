"""Telling from a file's name which format it is meant to have."""

import re
from pathlib import Path

MAP_SUFFIXES = (".cool", ".mcool", ".scool", ".hic")
# These promise a cooler, but do not say whether it holds one matrix or several.
HDF5_SUFFIXES = (".h5", ".hdf5")
# 4DN's pipeline and early releases of cooler name an .mcool file *.multires.cool or *.multi.cool.
_BEFORE_MULTIRES_COOL = (".multires", ".multi")
# The suffixes of compressed files, text files and reports, which no map of ours can be.
_NO_MAP = re.compile(r"\.(b?gz|bz2|xz|zst|zip|pairs(am)?|matrix|txt|[ct]sv|bed\w*|html?|json)")


def known_suffix(path: Path) -> str:
    """Return the last suffix that names a format, or "". So `out.hic.part` is a .hic file."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    while suffixes:
        suffix = suffixes.pop()
        if suffix == ".cool" and suffixes and suffixes[-1] in _BEFORE_MULTIRES_COOL:
            return ".mcool"
        if suffix in MAP_SUFFIXES or suffix in HDF5_SUFFIXES or names_no_map(suffix):
            return suffix
    return ""


def names_no_map(suffix: str) -> bool:
    """Tell whether a suffix stands for a known format that is not a contact map."""
    return bool(_NO_MAP.fullmatch(suffix))
