"""Telling what kind of file an input is, so that a wrong one is refused with the right advice."""

import bz2
import lzma
import re
import shlex
import zlib
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import h5py

GZIP_SIGNATURE = b"\x1f\x8b"
# What the unpackers raise for damaged data. LZ4's raises a RuntimeError.
PACKING_ERRORS = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error)
# A file's kind is told from so many of its first bytes, after unpacking.
_START_BYTES = 2048
_READ_BYTES = 1 << 16

_PARSE_ALIGNMENTS = "Make pairs of its reads with `pairtools parse`, and convert those."


class FileKind(Enum):
    """What a file is. The value is the message for a place where that kind cannot be used."""

    HDF5 = "is an HDF5 file."
    JUICER = (
        "is a Juicer file, not a cooler. Use `hicbalance hic {path}`, with `-o out.mcool` to "
        "convert it."
    )
    PIPED_MAP = "is a map, which cannot be read from a pipe. Name its file."
    PAIRS = "is a pairs file, not a map. Use `hicbalance convert {path} -o out.mcool`."
    HICPRO_MATRIX = (
        "is a text matrix like HiC-Pro's. Use `hicbalance hicpro {path} --bins NAME_abs.bed -o "
        "out.cool`."
    )
    GRAAL_MATRIX = (
        "is a GRAAL matrix, as hicstuff writes it: its first line is not a pixel, and its ids "
        "count from 0. Make a cooler of it with `hicstuff convert`."
    )
    HICEXPLORER = (
        "is a HiCExplorer matrix, not a cooler. Convert it: `hicConvertFormat -m {path} "
        "--inputFormat h5 --outputFormat cool -o out.cool`."
    )
    FANC = (
        "is a FAN-C file, not a cooler. Convert it: `fanc to-cooler --uncorrected --no-multi "
        "{path} out.cool`."
    )
    NUMPY = "is a NumPy file. Load it in Python, and call hicbalance.balance."
    BAM = f"is a BAM file of alignments. {_PARSE_ALIGNMENTS}"
    CRAM = f"is a CRAM file of alignments. {_PARSE_ALIGNMENTS}"
    SAM = f"is a SAM file of alignments. {_PARSE_ALIGNMENTS}"
    FASTQ = "is a FASTQ file of reads. Align them, and make pairs with `pairtools parse`."
    DIP_C = (
        "is a dip-c contact file. Make pairs of it with dip-c's con_to_juicer_pre_short.sh, or "
        "take hickit's .pairs file."
    )
    GIT_LFS_POINTER = "is a Git LFS pointer. Fetch the file: `git lfs pull`."
    WEB_PAGE = "is a web page. Download the file again."
    ZSTD = "is packed by zstd. Unpack it: `unzstd {path}`."
    ZIP = "is a zip archive. Unpack it: `unzip {path}`."
    TAR = "is a tar archive. Unpack it: `tar -xf {path}`."
    UNKNOWN = "is not an HDF5 file, so not a cooler."

    def message(self, path: Path) -> str:
        return self.value.format(path=_quoted(path))


_MAP_KINDS = (FileKind.HDF5, FileKind.JUICER)
_MAP_SUFFIXES = ("cool", ".hic")
# The kinds that a pattern for the first bytes identifies.
_SIGNATURES = (
    (rb"\x93NUMPY", FileKind.NUMPY),
    (rb"BAM\x01", FileKind.BAM),
    (rb"CRAM[\x01-\x04]", FileKind.CRAM),
    (rb"@(HD|SQ|RG|PG|CO)\t", FileKind.SAM),
    (rb"\S+\t\d+\t\S+\t\d+\t\d+\t(\*|(\d+[MIDNSHP=X])+)\t", FileKind.SAM),  # It has no header.
    (rb"@.*\n[ACGTN]+\r?\n\+", FileKind.FASTQ),
    (rb"[^\s,]+,[\d.]+,[.01]\t[^\s,]+,[\d.]+,[.01]\s", FileKind.DIP_C),
    (rb"version https://git-lfs", FileKind.GIT_LFS_POINTER),
    (rb"(?i)\s*<(!doctype html|html|\?xml)", FileKind.WEB_PAGE),
    (rb"\x28\xb5\x2f\xfd", FileKind.ZSTD),
    (rb"PK\x03\x04", FileKind.ZIP),
    (rb"(?s).{257}ustar", FileKind.TAR),
)
_GRAAL_TITLE = b"id_frag"
_GRAAL_START = rb"(?P<bins>\d+)\t(?P=bins)\t\d+\r?\n(?P<row>\d+)\t(?P<column>\d+)\t"
_TRIPLET = rb"\d+[ \t]\d+[ \t][\d.]+\r?\n"
_HICPRO_NAME = r"(?i)\.matrix(\.gz)?$"
_PAIRS_HEADER = rb"(?i)(\xef\xbb\xbf)?## pairs format"
# A row of pairs has a few fields and a position, twice over.
_PAIRS_ROW = rb"(?m)^([^\s,;]+[ \t,;]+){1,4}\d+[ \t,;]+([^\s,;]+[ \t,;]+){1,3}\d+\b"


class Packing(NamedTuple):
    """A kind of compression that can be read."""

    name: str
    signature: bytes  # A pattern for the first bytes.
    unpacker: Callable[[], Any]  # It makes the decompressor for one stream.
    command: str  # What a user would unpack it with.


def _gzip_unpacker() -> Any:
    return zlib.decompressobj(wbits=31)  # This value makes zlib expect a gzip header.


def _lz4_unpacker() -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor()


_PACKINGS = (
    Packing("gzip", GZIP_SIGNATURE, _gzip_unpacker, "gunzip -c"),
    Packing("bzip2", rb"BZh[1-9]", bz2.BZ2Decompressor, "bunzip2 -c"),
    Packing("xz", rb"\xfd7zXZ", lzma.LZMADecompressor, "unxz -c"),
    Packing("LZ4", rb"\x04\x22\x4d\x18", _lz4_unpacker, "lz4 -dc"),
)


class _FileStart(NamedTuple):
    data: bytes  # The first bytes, unpacked. It is empty if they cannot be read.
    packing: Packing | None


def packing_of(start: bytes) -> Packing | None:
    for packing in _PACKINGS:
        if re.match(packing.signature, start):
            return packing
    return None


def kind_of(start: bytes, path: Path) -> FileKind:
    """Tell what a file is from its first bytes, unpacked, or else from its name."""
    start = start[:_START_BYTES]
    if start.startswith(b"\x89HDF"):
        return FileKind.HDF5
    if start.startswith(b"HIC\0"):
        return FileKind.JUICER
    if path.suffix.lower() == ".npz":
        return FileKind.NUMPY  # By its bytes it is only a zip archive.
    for signature, kind in _SIGNATURES:
        if re.match(signature, start):
            return kind
    if _begins_as_graal(start):
        return FileKind.GRAAL_MATRIX
    if re.match(_TRIPLET, start):
        return FileKind.HICPRO_MATRIX
    if _begins_as_pairs(start):
        return FileKind.PAIRS
    if re.search(_HICPRO_NAME, path.name):
        return FileKind.HICPRO_MATRIX
    return FileKind.UNKNOWN


def foreign_kind(start: bytes, path: Path) -> FileKind | None:
    """Return the kind of an input to the reader of pairs, if it is surely not a pairs file."""
    kind = kind_of(start, path)
    if kind in _MAP_KINDS:
        return FileKind.PIPED_MAP  # A map in a file would have gone to its own reader.
    if kind in (FileKind.PAIRS, FileKind.UNKNOWN):
        return None
    return kind


def may_be_pairs(path: Path) -> bool:
    """Tell whether an input goes to the reader of pairs files, which also refuses other kinds."""
    if not path.is_file():
        return str(path) == "-" or path.is_fifo()
    kind = kind_of(_read_start(path).data, path)
    if kind in _MAP_KINDS or h5py.is_hdf5(path):
        return False
    if kind is FileKind.PAIRS:
        return True
    # Any other file that is named like a map is best described as a damaged map.
    return not path.suffix.lower().endswith(_MAP_SUFFIXES)


def describe_other(path: Path) -> str:
    """Say what a file is that HDF5 cannot open, and what to do with it."""
    start = _read_start(path)
    kind = kind_of(start.data, path)
    may_be_map = kind in _MAP_KINDS or kind is FileKind.UNKNOWN
    if may_be_map and start.packing and start.data:
        output = "out.hic" if kind is FileKind.JUICER else "out.cool"
        command = f"{start.packing.command} < {_quoted(path)} > {output}"
        return f"is packed by {start.packing.name}. Unpack it: `{command}`."
    if kind is FileKind.HDF5:
        kind = FileKind.UNKNOWN  # Only the first half of its signature is sound.
    return kind.message(path)


def describe_hdf5(file: h5py.File) -> str:
    """Say what an HDF5 file is that holds no cooler."""
    names = set(file)
    path = Path(file.filename)
    if {"matrix", "intervals"} <= names:
        return FileKind.HICEXPLORER.message(path)
    if {"meta_information", "regions"} <= names:
        return FileKind.FANC.message(path)
    return "not a cooler file: no group has bins, pixels and indexes"


def looks_like_graal(path: Path) -> bool:
    """Tell whether a file is probably a GRAAL matrix. A pipe is left unread."""
    return path.is_file() and _begins_as_graal(_read_start(path).data)


def has_graal_titles(path: Path) -> bool:
    """Tell whether a file has the titles of an older GRAAL matrix. A pipe is left unread."""
    return path.is_file() and _read_start(path).data.startswith(_GRAAL_TITLE)


def _begins_as_pairs(start: bytes) -> bool:
    if b"\0" in start:
        return False
    return bool(re.match(_PAIRS_HEADER, start) or re.search(_PAIRS_ROW, start))


def _begins_as_graal(start: bytes) -> bool:
    """Look for titles, or a first line with the number of bins twice, which no bin id reaches."""
    found = re.match(_GRAAL_START, start)
    if found:
        greatest_id = max(int(found["row"]), int(found["column"]))
        return greatest_id < int(found["bins"])
    return start.startswith(_GRAAL_TITLE)


def _read_start(path: Path) -> _FileStart:
    packing = None
    with suppress(*PACKING_ERRORS), path.open("rb") as file:
        packing = packing_of(file.peek(8))
        if not packing:
            return _FileStart(file.read(_START_BYTES), None)
        unpacker = packing.unpacker()
        # Some unpackers give nothing until they have a whole block.
        while packed := file.read(_READ_BYTES):
            data = unpacker.decompress(packed, _START_BYTES)
            if data or unpacker.eof:
                return _FileStart(data, packing)
    return _FileStart(b"", packing)


def _quoted(path: Path) -> str:
    """Write a path so that a shell passes it on as one word, and no program takes it for a flag."""
    text = str(path)
    if text.startswith("-"):
        text = f"./{text}"
    return shlex.quote(text)
