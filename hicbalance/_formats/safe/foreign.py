"""Files that are taken for maps or lists and are not: what each is, and what makes one of it."""

import bz2
import lzma
import re
import shlex
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py

GZIP = b"\x1f\x8b"
PACKING_ERRORS = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error)  # LZ4's is Runtime.
GRAAL = (
    "is a GRAAL matrix, as hicstuff writes it: its first line is no pixel, and its ids count from "
    "0. Make a cooler of it with `hicstuff convert`."
)
_GRAAL_TITLE = b"id_frag"
_MAPS = (b"\x89HDF", b"HIC\0")
_START_BYTES = 2048
_PARSE = "Make pairs of its reads with `pairtools parse`, and convert those"
_LIST_START = rb"(?i)(\xef\xbb\xbf)?## pairs format"
_ROW = rb"(?m)^([^\s,;]+[ \t,;]+){1,4}\d+[ \t,;]+([^\s,;]+[ \t,;]+){1,3}\d+\b"


class Packing(NamedTuple):
    name: str
    signature: bytes
    unpacker: Callable[[], Any]  # For one stream.
    command: str


def _lz4_unpacker() -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor()


_PACKINGS = (
    Packing("gzip", GZIP, lambda: zlib.decompressobj(31), "gunzip -c"),
    Packing("bzip2", rb"BZh[1-9]", bz2.BZ2Decompressor, "bunzip2 -c"),
    Packing("xz", rb"\xfd7zXZ", lzma.LZMADecompressor, "unxz -c"),
    Packing("LZ4", rb"\x04\x22\x4d\x18", _lz4_unpacker, "lz4 -dc"),
)
# A pattern for the first bytes, what such a file is, and the way out.
_KINDS = (
    (rb"BAM\x01", "a BAM file of alignments", _PARSE),
    (rb"CRAM[\x01-\x04]", "a CRAM file of alignments", _PARSE),
    (rb"@(HD|SQ|RG|PG|CO)\t", "a SAM file of alignments", _PARSE),
    (rb"\S+\t\d+\t\S+\t\d+\t\d+\t(\*|(\d+[MIDNSHP=X])+)\t", "a SAM file of alignments", _PARSE),
    (
        rb"@.*\n[ACGTN]+\r?\n\+",
        "a FASTQ file of reads",
        "Align them, and make pairs with `pairtools parse`",
    ),
    (
        rb"[^\s,]+,[\d.]+,[.01]\t[^\s,]+,[\d.]+,[.01]\s",
        "a dip-c list",
        "Make pairs of it with dip-c's con_to_juicer_pre_short.sh, or take hickit's .pairs file",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file: `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html|\?xml)", "a web page", "Download the file again"),
    (rb"\x28\xb5\x2f\xfd", "packed by zstd", "Unpack it: `unzstd {}`"),
    (rb"PK\x03\x04", "a zip archive", "Unpack it: `unzip {}`"),
    (rb"(?s).{257}ustar", "a tar archive", "Unpack it: `tar -xf {}`"),
)
_TRIPLETS = (
    "is a text matrix like HiC-Pro's. Use `hicbalance hicpro {} --bins NAME_abs.bed -o out.cool`."
)


def packing_of(start: bytes) -> Packing | None:
    return next((packing for packing in _PACKINGS if re.match(packing.signature, start)), None)


def may_be_list(path: Path) -> bool:
    """Tell whether an input is for the reader of lists, which also says what else a file is."""
    if not path.is_file():
        return str(path) == "-" or path.is_fifo()
    start = _read_start(path)[0]
    if start.startswith(_MAPS) or h5py.is_hdf5(path):
        return False
    # A file that is named as a map and holds no list is best described as a damaged map.
    return _is_list(start) or not path.suffix.lower().endswith(("cool", ".hic"))


def describe_other(path: Path) -> str:
    """Say what a file is that HDF5 does not know."""
    start, packing = _read_start(path)
    quoted = _quoted(path)
    is_map = start.startswith(_MAPS)
    other = None if is_map else describe_start(start, path)
    if other:
        return other
    if _is_list(start):
        return f"is a contact list, not a map. Use `hicbalance convert {quoted} -o out.mcool`."
    if packing and start:
        name = "out.hic" if start.startswith(b"HIC") else "out.cool"
        return f"is packed by {packing.name}. Unpack it: `{packing.command} < {quoted} > {name}`."
    if start.startswith(b"HIC\0"):
        return (
            f"is a Juicer file, not a cooler. Use `hicbalance hic {quoted}`, with `-o out.mcool` "
            "to convert it."
        )
    return "is not an HDF5 file, so not a cooler."


def describe_start(start: bytes, path: Path) -> str | None:
    """Say what a file is, from its first unpacked bytes, if it is known to be no list."""
    start = start[:_START_BYTES]
    if start.startswith(_MAPS):
        return "is a map, which cannot be read from a pipe. Name its file."
    if start.startswith(b"\x93NUMPY") or path.suffix.lower() == ".npz":
        return "is a NumPy file. Load it in Python, and call hicbalance.balance."
    for signature, kind, remedy in _KINDS:
        if re.match(signature, start):
            return f"is {kind}. {remedy.format(_quoted(path))}."
    if _is_graal(start):
        return GRAAL
    if re.match(rb"\d+[ \t]\d+[ \t][\d.]+\r?\n", start):
        return _TRIPLETS.format(_quoted(path))
    if re.search(r"(?i)\.matrix(\.gz)?$", path.name) and not _is_list(start):
        return _TRIPLETS.format(_quoted(path))
    return None


def is_graal(path: Path, *, titled: bool = False) -> bool:
    """Tell a likely GRAAL matrix, or only one that is `titled` so. A pipe is left unread."""
    start = _read_start(path)[0] if path.is_file() else b""
    return start.startswith(_GRAAL_TITLE) if titled else _is_graal(start)


def _is_list(start: bytes) -> bool:
    return bool(re.match(_LIST_START, start) or re.search(_ROW, start)) and b"\0" not in start


def _is_graal(start: bytes) -> bool:
    """Its first line has the number of bins twice, which no id reaches. Older ones have titles."""
    sized = re.match(rb"(\d+)\t\1\t\d+\r?\n(\d+)\t(\d+)\t", start)
    if sized:
        return max(int(sized[2]), int(sized[3])) < int(sized[1])
    return start.startswith(_GRAAL_TITLE)


def _read_start(path: Path) -> tuple[bytes, Packing | None]:
    packing = None
    with suppress(*PACKING_ERRORS), path.open("rb") as file:
        packing = packing_of(file.peek(8))
        if not packing:
            return file.read(_START_BYTES), None
        unpacker = packing.unpacker()
        # Some formats give nothing until they have a whole block.
        for data in iter(lambda: file.read(1 << 16), b""):
            start = unpacker.decompress(data, _START_BYTES)
            if start or unpacker.eof:
                return start, packing
    return b"", packing


def describe_hdf5(file: h5py.File) -> str:
    """Say what an HDF5 file is that holds no cooler."""
    names = set(file)
    quoted = _quoted(Path(file.filename))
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
