"""Files that are taken for coolers and are not: what each is, and what makes a cooler of it."""

import gzip
import re
import shlex
import zlib
from contextlib import suppress
from pathlib import Path

import h5py

_UNKNOWN = "is not an HDF5 file, so not a cooler."
_GZIP = b"\x1f\x8b"
_LIST = "a contact list", "Use `hicbalance convert {} -o out.mcool`"
# A pattern for the first bytes, one for the name, what such a file is, and the way out.
_KINDS = (
    (
        rb"HIC\0",
        None,
        "a Juicer file",
        "Use `hicbalance hic {}`, with `-o out.mcool` to convert it",
    ),
    (
        rb"BAM\x01|CRAM|@HD\t|@SQ\t",
        None,
        "a file of alignments",
        "Make pairs of them, and bin those",
    ),
    (rb"version https://git-lfs", None, "a Git LFS pointer", "Fetch the file: `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html|\?xml)", None, "a web page", "Download the file again"),
    (rb"BZh[1-9]", None, "packed by bzip2", "Unpack it: `bunzip2 -k {}`"),
    (rb"\xfd7zXZ", None, "packed by xz", "Unpack it: `unxz -k {}`"),
    (rb"\x28\xb5\x2f\xfd", None, "packed by zstd", "Unpack it: `unzstd {}`"),
    (rb"\x93NUMPY", r"\.npz", "a NumPy file", "Load it in Python, and call hicbalance.balance"),
    (rb"PK\x03\x04", None, "a zip archive", "Unpack it: `unzip {}`"),
    (rb"(?s).{257}ustar", None, "a tar archive", "Unpack it: `tar -xf {}`"),
    (rb"\x04\x22\x4d\x18", None, "packed by LZ4", "Unpack it: `lz4 -d {}`"),
    (rb"[^\s,]+,[\d.]+,[.01]\t", None, "a dip-c list", "Give four columns, with whole positions"),
    (rb"## pairs format", r"(\.pairs|validpairs)", *_LIST),
    (
        rb"\d+\t\d+\t[\d.]+\r?\n",
        r"\.matrix",
        "a text matrix like HiC-Pro's",
        "Use `hicbalance hicpro {} --bins NAME_abs.bed -o out.cool`",
    ),
)


def may_be_list(path: Path) -> bool:
    """Tell whether an input is a pipe, or a file that is nothing else that we know."""
    if not path.is_file():
        return str(path) == "-" or path.is_fifo()
    if h5py.is_hdf5(path) or path.suffix.lower().endswith(("cool", ".hic")):
        return False
    return path.stat().st_size > 0 and describe_other(path).startswith((f"is {_LIST[0]}", _UNKNOWN))


def describe_other(path: Path) -> str:
    """Say what a file is that HDF5 does not know."""
    start, packed = b"", False
    with suppress(OSError, EOFError, zlib.error), path.open("rb") as file:
        packed = file.peek(2).startswith(_GZIP)
        start = (gzip.GzipFile(fileobj=file) if packed else file).read(512)
    quoted = _quoted(path)
    if packed and start.startswith((b"\x89HDF", b"HIC\0")):
        name = "out.hic" if start.startswith(b"HIC") else "out.cool"
        return f"is gzipped. Unpack it: `gunzip -c < {quoted} > {name}`."
    for signature, suffix, kind, remedy in _KINDS:
        named = suffix and re.search(rf"{suffix}(\.gz)?$", path.name, re.IGNORECASE)
        if named or (signature and re.match(signature, start)):
            return f"is {kind}, not a cooler. {remedy.format(quoted)}."
    return _UNKNOWN


def describe_hdf5(file: h5py.File) -> str:
    """Say what an HDF5 file is that holds no cooler."""
    names, quoted = set(file), _quoted(Path(file.filename))
    if {"matrix", "intervals"} <= names:
        return (
            "is a HiCExplorer matrix, not a cooler. Convert it: `hicConvertFormat "
            f"-m {quoted} --inputFormat h5 --outputFormat cool -o out.cool`."
        )
    if {"meta_information", "regions"} <= names:
        return (
            "is a FAN-C file, not a cooler. Convert it: "
            f"`fanc to-cooler --uncorrected --no-multi {quoted} out.cool`."
        )
    return "not a cooler file: no group has bins, pixels and indexes"


def _quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
