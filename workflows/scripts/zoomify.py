"""Gather a sample's resolutions in a new .mcool, with `cooler zoomify` for those it lacks."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TextIO

import h5py

from hicbalance import HicBalanceError, InputError
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.files import find_matrices

if TYPE_CHECKING:
    snakemake: Any = None

# What each of cooler's processes takes to start, and for each pixel of a chunk.
PROCESS_MB, PIXEL_BYTES = 200, 200


def stored_levels(source: Address) -> dict[int, Address]:
    """Return the matrices by bin size. Variable bins count as size 1, as they do for cooler."""
    entries = [entry for entry in find_matrices(source) if not entry.flaw]
    levels = {entry.binsize or 1: Address(source.path, entry.group) for entry in entries}
    if len(levels) < len(entries):
        raise InputError(
            f"{source}: has several matrices at one resolution. "
            f"Give each a row of the sheet, with a path like {source.path}::{entries[0].group}"
        )
    return levels


def by_base(source: Address, stored: list[int], wanted: list[int]) -> dict[int, list[int]]:
    """Group the missing sizes by the coarsest stored size that divides them."""
    groups: dict[int, list[int]] = {}
    for size in sorted(set(wanted) - set(stored)):
        if not (bases := [base for base in stored if size % base == 0]):
            raise InputError(
                f"{source}: the resolution {size} is not a multiple of any that it has "
                f"({', '.join(map(str, stored))}). Ask for another."
            )
        groups.setdefault(max(bases), []).append(size)
    return groups


def zoomify(base: Address, sizes: list[int], target: Path, log: TextIO) -> None:
    threads, mem_mb = snakemake.threads, snakemake.resources.mem_mb
    pixels = (mem_mb // threads - PROCESS_MB) * 10**6 // PIXEL_BYTES
    command = [
        *(sys.executable, "-m", "cooler", "zoomify"),
        f"--nproc={threads}",
        f"--chunksize={min(max(pixels, 10**5), 10**7)}",
        f"--resolutions={','.join(map(str, sizes))}",
        f"--out={target}",
        *("--", str(base)),
    ]
    if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
        raise InputError(f"{base}: cooler zoomify failed, for the reason above.")


def gather(source: Address, wanted: list[int], target: Path, log: TextIO) -> None:
    levels = stored_levels(source)
    wanted = wanted or sorted(levels)
    with TemporaryDirectory(dir=target.parent) as scratch, h5py.File(target, "w") as file:
        for base, sizes in by_base(source, sorted(levels), wanted).items():
            built = Path(scratch, f"{base}.mcool")
            zoomify(levels[base], sizes, built, log)
            levels |= {size: Address(built, f"/resolutions/{size}") for size in sizes}
        for size in wanted:
            with open_cooler(levels[size]) as matrix:
                # A soft link, such as hictk's `weight`, would lead nowhere from its new place.
                file.copy(matrix.group, f"resolutions/{size}", expand_soft=True)
        file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})


with Path(snakemake.log[0]).open("w", encoding="utf-8") as log:
    try:
        address = Address.parse(f"{snakemake.input.map}::{snakemake.params.group}")
        gather(address, snakemake.params.resolutions, Path(snakemake.output.map), log)
    except (HicBalanceError, OSError) as error:
        print(f"error: {error}", file=log)
        sys.exit(1)
