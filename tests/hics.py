"""Small .hic files, written and taken apart by plain code that shares nothing with the package."""

import io
import struct
import zlib
from itertools import combinations_with_replacement

import numpy as np
import pytest

LENGTHS = {"one": 3050, "two": 2000, "three": 1730, "tiny": 7}
RESOLUTIONS = (200, 100)
SIDE = 12  # Of a block, in bins.


def offsets(resolution, lengths=LENGTHS):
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
    (c1, p1, c2, p2) = rows[:, :4].T.astype(int)
    upper = np.zeros((starts[-1], starts[-1]))
    np.add.at(upper, (starts[c1] + p1 // resolution, starts[c2] + p2 // resolution), rows[:, 4])
    return upper + np.triu(upper, 1).T


def text(word):
    return word.encode() + b"\0"


def block(cells, version, form):
    """`form` is "rows", "dense", or in version 9 "wide x", "wide y" or "wide x, wide y"."""
    data = struct.pack("<i", len(cells))
    if version == 6:
        return data + b"".join(struct.pack("<iif", *at, count) for at, count in cells.items())
    (x0, y0) = np.min(list(cells), axis=0)
    (x1, y1) = np.max(list(cells), axis=0)
    whole = all(count == int(count) < 32767 for count in cells.values())
    c, kind = ("h", int) if whole else ("f", float)
    x, y = ("i" if f"wide {axis}" in form else "h" for axis in "xy")
    data += struct.pack("<ii?", x0, y0, not whole) + bytes([x == "i", y == "i"]) * (version > 8)
    if form == "dense":
        grid = [(i, j) for j in range(y0, y1 + 1) for i in range(x0, x1 + 1)]
        values = [kind(cells.get(at, -32768 if whole else np.nan)) for at in grid]
        return data + struct.pack(f"<bih{len(grid)}{c}", 2, len(grid), x1 - x0 + 1, *values)
    rows = sorted({j for _, j in cells})
    data += struct.pack(f"<b{y}", 1, len(rows))
    for row in rows:
        columns = sorted(i for i, j in cells if j == row)
        data += struct.pack(f"<{y}{x}", row - y0, len(columns))
        data += b"".join(struct.pack(f"<{x}{c}", i - x0, kind(cells[i, row])) for i in columns)
    return data


def write_hic(
    path, rows=None, version=8, form="rows", *,
    bare=False, resolutions=RESOLUTIONS, lengths=LENGTHS, genome="toy", fragments=(),
):  # fmt: skip
    """Write a file with no vectors. A `bare` one ends after the raw expected values."""
    rows = contacts() if rows is None else rows
    (long, real) = "qf" if version > 8 else "id"
    out = bytearray(b"HIC\0" + struct.pack("<iq", version, 0) + text(genome))
    out += bytes(16) * (version > 8) + struct.pack("<i", 1) + text("graphs") + text("x" * 300)
    out += struct.pack("<i", len(lengths) + 1)
    for name, length in ({"All": 6} | lengths).items():
        out += text(name) + struct.pack(f"<{long}", length)
    for sizes in (resolutions, fragments):
        out += struct.pack(f"<{len(sizes) + 1}i", len(sizes), *sizes)
    out += bytes(4 * (len(lengths) + 1) * bool(fragments))  # No chromosome has a site.
    master = []
    for c1, c2 in combinations_with_replacement(range(len(lengths)), 2):
        if len(mine := rows[(rows[:, 0] == c1) & (rows[:, 2] == c2)]):
            record = struct.pack("<iii", c1 + 1, c2 + 1, len(resolutions))
            for number, resolution in enumerate(resolutions):
                listed = b""
                for key, cells in _blocks(mine, resolution, version > 8 and c1 == c2):
                    packed = zlib.compress(block(cells, version, form), 1)
                    listed += struct.pack("<iqi", key, len(out), len(packed))
                    out += packed
                sizes = resolution, SIDE, 4, len(listed) // 16
                record += text("BP") + struct.pack("<if12x4i", number, mine[:, 4].sum(), *sizes)
                record += listed
            master.append(text(f"{c1 + 1}_{c2 + 1}") + struct.pack("<qi", len(out), len(record)))
            out += record
    raw = struct.pack("<i", len(master)) + b"".join(master) + struct.pack("<i", len(resolutions))
    for resolution in resolutions:
        raw += text("BP") + struct.pack(f"<i{long}{real}i", resolution, 1, 1, 0)
    out[8:16] = struct.pack("<q", len(out))
    out += struct.pack(f"<{long}", len(raw)) + raw
    if version > 8 and not bare:
        out[17 + len(genome) : 33 + len(genome)] = struct.pack("<qq", len(out) + 4, 4)
    path.write_bytes(out + bytes(0 if bare else 8))
    return path


def _blocks(rows, resolution, rotated):
    blocks = {}
    for x, y, count in zip(*(rows[:, [1, 3]] // resolution).astype(int).T, rows[:, 4], strict=True):
        key = y // SIDE * 4 + x // SIDE
        if rotated:
            key = int(np.log2(1 + abs(x - y) / np.sqrt(2) / SIDE)) * 4 + (x + y) // 2 // SIDE
        cells = blocks.setdefault(key, {})
        cells[x, y] = cells.get((x, y), 0) + count
    return sorted(blocks.items())


class Norms:
    """A file's normalisations by name, unit, resolution and the header's chromosome number."""

    def __init__(self, path):
        self.path = path
        self._file = io.BytesIO(path.read_bytes())
        self.version, footer = self._read("4xiq")
        self._long, self._real = long, real = "qf" if self.version > 8 else "id"
        self._text()
        self._pointer = self._file.tell()
        self._file.seek(footer)
        self._end = self._file.seek(*self._read(long), 1)
        self.expected = {}
        self.vectors = {}
        if not self._file.getbuffer()[self._end :]:
            return
        for _ in range(*self._read("i")):
            key = (self._text(), self._text(), *self._read("i"))
            values = self._array()
            self.expected[key] = (
                values,
                dict(self._read(f"i{real}") for _ in range(*self._read("i"))),
            )
        places = {}
        for _ in range(*self._read("i")):
            name, chromosome, unit = self._text(), *self._read("i"), self._text()
            resolution, place, _ = self._read(f"iq{long}")
            places[name, unit, resolution, chromosome] = place
        for key, place in places.items():
            self._file.seek(place)
            self.vectors[key] = self._array()

    def joined(self, name, resolution, lengths=LENGTHS):
        sizes = enumerate(np.diff(offsets(resolution, lengths)), 1)
        return np.concatenate([self.vectors[name, "BP", resolution, k][:n] for k, n in sizes])

    def save(self):
        """Replace all that follows the raw expected values, as Juicer does."""
        long, real = self._long, self._real
        out = bytearray(self._file.getvalue()[: self._end]) + struct.pack("<i", len(self.expected))
        for (name, unit, resolution), (values, factors) in self.expected.items():
            out += text(name) + text(unit) + struct.pack("<i", resolution) + self._packed(values)
            out += struct.pack("<i", len(factors))
            out += b"".join(struct.pack(f"<i{real}", *pair) for pair in factors.items())
        size = 4 + sum(len(key[0] + key[1]) + 18 + struct.calcsize(long) for key in self.vectors)
        if self.version > 8:
            out[self._pointer : self._pointer + 16] = struct.pack("<qq", len(out), size)
        start = len(out) + size
        arrays = b""
        out += struct.pack("<i", len(self.vectors))
        for (name, unit, resolution, chromosome), values in self.vectors.items():
            out += text(name) + struct.pack("<i", chromosome) + text(unit)
            packed = self._packed(values)
            out += struct.pack(f"<iq{long}", resolution, start + len(arrays), len(packed))
            arrays += packed
        self.path.write_bytes(out + arrays)

    def _read(self, codes):
        return struct.unpack(f"<{codes}", self._file.read(struct.calcsize(f"<{codes}")))

    def _text(self):
        return b"".join(iter(lambda: self._file.read(1), b"\0")).decode()

    def _array(self):
        size = self._read(self._long)[0] * struct.calcsize(self._real)
        return np.frombuffer(self._file.read(size), self._real).astype(float)

    def _packed(self, values):
        return struct.pack(f"<{self._long}{len(values)}{self._real}", len(values), *values)


def matrix_levels(path):
    """Return (total, side, columns, block numbers) by the header's two numbers and the bin size."""
    data = path.read_bytes()
    levels = {}
    version, footer = struct.unpack_from("<ii", data, 4)
    at = footer + (8 if version > 8 else 4) + 4
    for _ in range(*struct.unpack_from("<i", data, at - 4)):
        at = data.index(0, at) + 1 + 12
        start, size = struct.unpack_from("<qi", data, at - 12)
        first, second, count = struct.unpack_from("<3i", data, start)
        place = start + 12
        for _ in range(count):
            total, resolution, side, columns, blocks = struct.unpack_from("<7xf12x4i", data, place)
            numbers = struct.unpack_from("<" + "i12x" * blocks, data, place + 39)
            levels[first, second, resolution] = total, side, columns, numbers
            place += 39 + 16 * blocks
        assert place == start + size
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
