"""Small .hic files, written and taken apart by plain code that shares nothing with the package."""

import io
import struct
import zlib
from itertools import combinations_with_replacement

import numpy as np
import pytest

LENGTHS = {"one": 3050, "two": 2000, "three": 1730, "tiny": 7}
RESOLUTIONS = (200, 100)
# A block is so many bins across, and a matrix so many blocks.
SIDE = 12
BLOCK_COLUMNS = 4
LISTED_BLOCK_BYTES = 16
RESOLUTION_HEADING_BYTES = 39


def offsets(resolution, lengths=LENGTHS):
    """Return the first bin of each chromosome, and then the number of bins."""
    return np.r_[0, np.cumsum([-(-length // resolution) for length in lengths.values()])]


def contacts(seed=0, scale=1, size=30_000):
    """Return (chromosome, position, chromosome, position, count) rows. One bin has none."""
    rng = np.random.default_rng(seed)
    starts = np.r_[0, np.cumsum(list(LENGTHS.values()))]
    first = rng.integers(0, starts[-2], size)
    second = (first + rng.geometric(0.001, size)) % starts[-2]
    visibility = rng.uniform(0.5, 1, starts[-1] // 100 + 1)
    visibility[[4, 5]] = 0
    seen = rng.random(size) < visibility[first // 100] * visibility[second // 100]
    ends = np.sort([first[seen], second[seen]], axis=0)
    owners = np.searchsorted(starts, ends, "right") - 1
    places = ends - starts[owners]
    return np.column_stack([owners[0], places[0], owners[1], places[1], np.full(seen.sum(), scale)])


def dense(rows, resolution):
    """Return the symmetric matrix of contacts that all lie within their chromosomes."""
    starts = offsets(resolution)
    c1, p1, c2, p2 = rows[:, :4].T.astype(int)
    upper = np.zeros((starts[-1], starts[-1]))
    np.add.at(upper, (starts[c1] + p1 // resolution, starts[c2] + p2 // resolution), rows[:, 4])
    return upper + np.triu(upper, 1).T


def text(word):
    return word.encode() + b"\0"


def type_codes(version):
    """Return the `struct` codes of a length and of a vector's value."""
    return ("q", "f") if version > 8 else ("i", "d")


def block(cells, version, form):
    """Encode the counts in `cells`, which are keyed by (x, y), as an uncompressed block.

    `form` is "rows", "dense", or in version 9 "wide x", "wide y" or "wide x, wide y".
    """
    data = struct.pack("<i", len(cells))
    if version == 6:
        return data + b"".join(struct.pack("<iif", *at, count) for at, count in cells.items())
    min_x, min_y = np.min(list(cells), axis=0)
    max_x, max_y = np.max(list(cells), axis=0)
    whole = all(count == int(count) < 32767 for count in cells.values())
    count_code = "h" if whole else "f"
    count_type = int if whole else float
    x_code = "i" if "wide x" in form else "h"
    y_code = "i" if "wide y" in form else "h"
    data += struct.pack("<ii?", min_x, min_y, not whole)
    if version > 8:
        data += bytes([x_code == "i", y_code == "i"])

    if form == "dense":
        empty = -32768 if whole else np.nan
        grid = [(x, y) for y in range(min_y, max_y + 1) for x in range(min_x, max_x + 1)]
        values = [count_type(cells.get(at, empty)) for at in grid]
        data += struct.pack("<bih", 2, len(grid), max_x - min_x + 1)
        return data + struct.pack(f"<{len(grid)}{count_code}", *values)

    rows = sorted({y for _, y in cells})
    data += struct.pack(f"<b{y_code}", 1, len(rows))
    for row in rows:
        columns = sorted(x for x, y in cells if y == row)
        data += struct.pack(f"<{y_code}{x_code}", row - min_y, len(columns))
        for x in columns:
            data += struct.pack(f"<{x_code}{count_code}", x - min_x, count_type(cells[x, row]))
    return data


def write_hic(
    path,
    rows=None,
    version=8,
    form="rows",
    *,
    bare=False,
    resolutions=RESOLUTIONS,
    lengths=LENGTHS,
    genome="toy",
    fragments=(),
):
    """Write a file with no vectors. A `bare` one ends after the raw expected values."""
    if rows is None:
        rows = contacts()
    long, real = type_codes(version)
    out = bytearray(b"HIC\0" + struct.pack("<iq", version, 0) + text(genome))
    index_pointer = len(out)
    if version > 8:
        out += struct.pack("<qq", 0, 0)
    out += struct.pack("<i", 1) + text("graphs") + text("x" * 300)
    out += struct.pack("<i", len(lengths) + 1)
    for name, length in ({"All": 6} | lengths).items():
        out += text(name) + struct.pack(f"<{long}", length)
    for sizes in (resolutions, fragments):
        out += struct.pack(f"<{len(sizes) + 1}i", len(sizes), *sizes)
    if fragments:
        # Each chromosome has an empty list of restriction sites.
        out += struct.pack("<i", 0) * (len(lengths) + 1)

    master = []
    for c1, c2 in combinations_with_replacement(range(len(lengths)), 2):
        of_pair = rows[(rows[:, 0] == c1) & (rows[:, 2] == c2)]
        if len(of_pair) == 0:
            continue
        record = struct.pack("<iii", c1 + 1, c2 + 1, len(resolutions))
        for place, resolution in enumerate(resolutions):
            blocks = _blocks(of_pair, resolution, along_diagonal=version > 8 and c1 == c2)
            record += text("BP") + struct.pack("<if12x", place, of_pair[:, 4].sum())
            record += struct.pack("<4i", resolution, SIDE, BLOCK_COLUMNS, len(blocks))
            for number, cells in blocks:
                packed = zlib.compress(block(cells, version, form), 1)
                record += struct.pack("<iqi", number, len(out), len(packed))
                out += packed
        master.append(text(f"{c1 + 1}_{c2 + 1}") + struct.pack("<qi", len(out), len(record)))
        out += record

    raw = struct.pack("<i", len(master)) + b"".join(master) + struct.pack("<i", len(resolutions))
    for resolution in resolutions:
        raw += text("BP") + struct.pack(f"<i{long}{real}i", resolution, 1, 1, 0)
    struct.pack_into("<q", out, 8, len(out))
    out += struct.pack(f"<{long}", len(raw)) + raw
    if not bare:
        # The normalised expected values and the index of vectors are two empty lists.
        out += struct.pack("<i", 0)
        if version > 8:
            struct.pack_into("<qq", out, index_pointer, len(out), 4)
        out += struct.pack("<i", 0)
    path.write_bytes(out)
    return path


def _blocks(rows, resolution, along_diagonal):
    """Return the number of each block, with its counts keyed by (x, y)."""
    blocks = {}
    xs, ys = (rows[:, [1, 3]] // resolution).astype(int).T
    for x, y, count in zip(xs, ys, rows[:, 4], strict=True):
        if along_diagonal:
            depth = int(np.log2(1 + abs(x - y) / np.sqrt(2) / SIDE))
            number = depth * BLOCK_COLUMNS + (x + y) // 2 // SIDE
        else:
            number = y // SIDE * BLOCK_COLUMNS + x // SIDE
        cells = blocks.setdefault(number, {})
        cells[x, y] = cells.get((x, y), 0) + count
    return sorted(blocks.items())


class Norms:
    """A file's normalisations by name, unit, resolution and the header's chromosome number."""

    def __init__(self, path):
        self.path = path
        self._file = io.BytesIO(path.read_bytes())
        self.version, footer = self._read("4xiq")
        self._long, self._real = type_codes(self.version)
        self._text()
        self._index_pointer = self._file.tell()
        self._file.seek(footer)
        raw_size = self._number(self._long)
        self._raw_end = self._file.seek(raw_size, io.SEEK_CUR)
        self.expected = {}
        self.vectors = {}
        if self._file.getbuffer()[self._raw_end :]:
            self._read_expected()
            self._read_vectors()

    def joined(self, name, resolution, lengths=LENGTHS):
        sizes = enumerate(np.diff(offsets(resolution, lengths)), 1)
        return np.concatenate([self.vectors[name, "BP", resolution, k][:n] for k, n in sizes])

    def save(self):
        """Replace all that follows the raw expected values, as Juicer does."""
        out = bytearray(self._file.getvalue()[: self._raw_end])
        out += struct.pack("<i", len(self.expected))
        for (name, unit, resolution), (values, factors) in self.expected.items():
            out += text(name) + text(unit) + struct.pack("<i", resolution) + self._packed(values)
            out += struct.pack("<i", len(factors))
            out += b"".join(struct.pack(f"<i{self._real}", *pair) for pair in factors.items())

        number_bytes = struct.calcsize(f"<iiq{self._long}")
        index_bytes = 4
        for name, unit, _, _ in self.vectors:
            index_bytes += len(text(name)) + len(text(unit)) + number_bytes
        if self.version > 8:
            struct.pack_into("<qq", out, self._index_pointer, len(out), index_bytes)
        start = len(out) + index_bytes
        arrays = b""
        out += struct.pack("<i", len(self.vectors))
        for (name, unit, resolution, chromosome), values in self.vectors.items():
            out += text(name) + struct.pack("<i", chromosome) + text(unit)
            packed = self._packed(values)
            out += struct.pack(f"<iq{self._long}", resolution, start + len(arrays), len(packed))
            arrays += packed
        self.path.write_bytes(out + arrays)

    def _read_expected(self):
        for _ in range(self._number("i")):
            name = self._text()
            unit = self._text()
            resolution = self._number("i")
            values = self._array()
            factors = dict(self._read(f"i{self._real}") for _ in range(self._number("i")))
            self.expected[name, unit, resolution] = values, factors

    def _read_vectors(self):
        positions = {}
        for _ in range(self._number("i")):
            name = self._text()
            chromosome = self._number("i")
            unit = self._text()
            resolution, position, _ = self._read(f"iq{self._long}")
            positions[name, unit, resolution, chromosome] = position
        for key, position in positions.items():
            self._file.seek(position)
            self.vectors[key] = self._array()

    def _read(self, codes):
        return struct.unpack(f"<{codes}", self._file.read(struct.calcsize(f"<{codes}")))

    def _number(self, code):
        return self._read(code)[0]

    def _text(self):
        return b"".join(iter(lambda: self._file.read(1), b"\0")).decode()

    def _array(self):
        size = self._number(self._long) * struct.calcsize(self._real)
        return np.frombuffer(self._file.read(size), self._real).astype(float)

    def _packed(self, values):
        return struct.pack(f"<{self._long}{len(values)}{self._real}", len(values), *values)


def matrix_levels(path):
    """Return (total, side, columns, block numbers) by the two chromosomes and the resolution."""
    data = path.read_bytes()
    version, footer = struct.unpack_from("<iq", data, 4)
    long, _ = type_codes(version)
    _, matrices = struct.unpack_from(f"<{long}i", data, footer)
    entry = footer + struct.calcsize(f"<{long}i")
    levels = {}
    for _ in range(matrices):
        after_key = data.index(0, entry) + 1
        start, size = struct.unpack_from("<qi", data, after_key)
        entry = after_key + struct.calcsize("<qi")
        first, second, resolutions = struct.unpack_from("<3i", data, start)
        at = start + struct.calcsize("<3i")
        for _ in range(resolutions):
            total, resolution, side, columns, blocks = struct.unpack_from("<7xf12x4i", data, at)
            at += RESOLUTION_HEADING_BYTES
            listed = data[at : at + LISTED_BLOCK_BYTES * blocks]
            numbers = tuple(number for number, _, _ in struct.iter_unpack("<iqi", listed))
            at += len(listed)
            levels[first, second, resolution] = total, side, columns, numbers
        assert at == start + size
    return levels


def with_hictkpy(path, chrom, resolution, name, kind="observed"):
    """Return a chromosome's upper triangle as {(row, column): value}."""
    import hictkpy

    with hictkpy.File(path, resolution, matrix_type=kind) as file:
        assert name == "NONE" or name in file.avail_normalizations()
        pixels = file.fetch(chrom, normalization=name, count_type="float").to_df()
        first = file.bins().get_id(chrom, 0)
    return {(i - first, j - first): value for i, j, value in pixels.itertuples(index=False)}


def with_straw(path, chrom, resolution, name, kind="observed"):
    straw = pytest.importorskip("hicstraw")
    # straw can hang on a name that it does not find.
    assert name == "NONE" or (name, "BP", resolution) in Norms(path).expected
    records = straw.straw(kind, name, str(path), chrom, chrom, "BP", resolution)
    return {(r.binX // resolution, r.binY // resolution): r.counts for r in records}


both_readers = pytest.mark.parametrize(
    "reader", [pytest.param(with_hictkpy, marks=pytest.mark.hictkpy), with_straw]
)
