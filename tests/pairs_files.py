"""Writing small pairs files and converting them, in the current folder."""

from collections import Counter
from pathlib import Path

import cooler
import h5py

import hicbalance

LENGTHS = {"chr1": 100_000, "chr2": 64_321}
TITLES = "#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2 pair_type"


def header(lengths=LENGTHS, titles=TITLES):
    sizes = "".join(f"#chromsize: {name} {length}\n" for name, length in lengths.items())
    return f"## pairs format v1.0\n{sizes}{titles}\n"


def pair(a="chr1", x=5, b="chr1", y=25_000, rest="UU"):
    return f"r\t{a}\t{x}\t{b}\t{y}\t+\t-\t{rest}".rstrip("\t") + "\n"


def write_sizes(lengths=LENGTHS):
    Path("sizes").write_text("".join(f"{name}\t{length}\n" for name, length in lengths.items()))


def pixels_of(path, group="/"):
    with h5py.File(path) as file:
        table = file[group]["pixels"]
        i, j, counts = (table[name][:].tolist() for name in ("bin1_id", "bin2_id", "count"))
    return Counter(dict(zip(zip(i, j, strict=True), counts, strict=True)))


def convert(data, size=1000, **options):
    """Convert this text or these bytes to o.cool, and return its pixels."""
    Path("in").write_bytes(data if isinstance(data, bytes) else data.encode())
    hicbalance.convert("in", "o.cool", resolutions=size, balance=False, force=True, **options)
    return pixels_of("o.cool")


def account():
    """Return what the last `convert` recorded about its input's rows."""
    return cooler.Cooler("o.cool").info["metadata"]["inputs"][0]
