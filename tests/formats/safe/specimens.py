"""Small coolers to store into, and a way to read them that does not use hicbalance."""

import zlib

import cooler
import h5py
import numpy as np
import pandas as pd

from hicbalance._formats.safe import WeightColumn, stamp

BINS = cooler.binnify(pd.Series({"chr1": 7000, "chr2": 5000}), 100)
SECTOR = 512
GROUPS = {
    "cool": ["/"],
    "mcool": ["/resolutions/100", "/resolutions/200"],
    "scool": ["/cells/a", "/cells/b"],
}


def create(path, kind):
    """Write a cooler with cooler. Containers get one matrix more than GROUPS names."""
    row, col = np.triu_indices(len(BINS))
    counts = np.random.default_rng(0).integers(1, 50, len(row))
    pixels = pd.DataFrame({"bin1_id": row, "bin2_id": col, "count": counts})
    if kind == "scool":
        cooler.create_scool(str(path), BINS, dict.fromkeys("abc", pixels), ordered=True)
    elif kind == "mcool":
        base = path.with_suffix(".base")
        cooler.create_cooler(str(base), BINS, pixels, ordered=True)
        cooler.zoomify_cooler(str(base), str(path), [100, 200, 500], chunksize=10**6)
        base.unlink()
    else:
        cooler.create_cooler(str(path), BINS, pixels, ordered=True)


def rebuild(source, target, **options):
    """Write the same contents, hard links included, with other h5py.File options."""
    copies = {}
    ordered = options.get("track_order")

    def fill(old, new):
        new.attrs.update(old.attrs)
        if not isinstance(old, h5py.Group):
            return
        for name, member in old.items():
            if member in copies:
                new[name] = copies[member]
                continue
            if isinstance(member, h5py.Group):
                copies[member] = new.create_group(name, track_order=ordered)
            else:
                copies[member] = new.create_dataset(name, data=member, compression="gzip")
            fill(member, copies[member])

    with h5py.File(source) as old, h5py.File(target, "w", **options) as new:
        fill(old["/"], new["/"])


def pad_to(file, place):
    """Make HDF5's next large block begin at this place within a sector."""
    name = f"padding{len(file)}"
    dataset = file.create_dataset(name, (9000,), "u1", chunks=(4500,), compression="gzip")
    dataset.id.write_direct_chunk((0,), zlib.compress(bytes(4500), 0))
    end = file.id.get_filesize()
    # Bytes after the stream are never inflated.
    stream = zlib.compress(bytes(4500), 0)
    dataset.id.write_direct_chunk((4500,), stream + bytes((place - end - len(stream)) % SECTOR))


def straddling(path, room, form):
    """Write a cooler at /m, whose group's header begins `room` bytes before a sector ends."""
    base = path.with_suffix(".base")
    create(base, "cool")
    options = {"libver": "latest"} if form == "newest" else {}
    # With blocks this small HDF5 puts each new header at the end of the file.
    with h5py.File(base) as old, h5py.File(path, "w", meta_block_size=1, **options) as file:
        pad_to(file, -room)
        matrix = file.create_group("m")
        assert (h5py.h5o.get_info(matrix.id).addr + room) % SECTOR == 0
        matrix.attrs.update(old.attrs)
        for name in old:
            old.copy(name, matrix)
    base.unlink()
    return path


def add_plain_weights(path, groups):
    """Store weights the way `cooler balance` does."""
    with h5py.File(path, "r+") as file:
        for group in groups:
            bins = file[group]["bins"]
            values = np.linspace(1, 2, len(bins["start"]))
            bins.create_dataset("weight", data=values, compression="gzip").attrs["tol"] = 1e-5


def columns(path, groups, seed, *, name="weight", targets=False, verify=None, **attrs):
    """Columns whose every part depends on the seed."""
    with h5py.File(path) as file:
        sizes = [len(file[group]["bins/start"]) for group in groups]
    rng = np.random.default_rng(seed)
    result = []
    for group, size in zip(groups, sizes, strict=True):
        extras = {"reasons": rng.integers(0, 8, size, dtype=np.uint8)}
        if targets:
            extras["targets"] = rng.random(size)
        # By default HDF5 would move more than eight attributes out of the header.
        numbers = {f"number{i}": rng.random() for i in range(6)}
        usual = {"divisive_weights": False, "cis_only": False, "scale": rng.random(2)}
        every = {**numbers, **usual, "mode": "genome-wide", "seed": str(seed), **attrs}
        check = verify or (lambda file: None)
        result.append(
            WeightColumn(group, name, rng.random(size), every, extras, stamp(path), check)
        )
    return result


def contents(path):
    """Every link, attribute and value in a file, by path."""
    found = {}

    def visit(where, member):
        data = plain(member[()]) if isinstance(member, h5py.Dataset) else "group"
        found[where] = (data, {key: plain(value) for key, value in member.attrs.items()})
        if isinstance(member, h5py.Dataset):
            return
        for name in member:
            link = member.get(name, getlink=True)
            if isinstance(link, h5py.HardLink):
                visit(f"{where}/{name}", member[name])
            else:
                found[f"{where}/{name}"] = (link.path, getattr(link, "filename", None))

    with h5py.File(path) as file:
        visit("", file["/"])
    return found


def plain(value):
    array = np.asarray(value)
    return array.dtype.str, array.shape, array.tobytes()


def with_columns(before, stored):
    """What `contents` must give once the columns are stored."""
    after = dict(before)
    for column in stored:
        group = column.group.rstrip("/")
        extras = f"{group}/hicbalance/{column.name}"
        after = {k: v for k, v in after.items() if not f"{k}/".startswith(f"{extras}/")}
        attrs = {key: plain(value) for key, value in column.attrs.items()}
        after[f"{group}/bins/{column.name}"] = (plain(column.weights), attrs)
        after.setdefault(f"{group}/hicbalance", ("group", {}))
        after[extras] = ("group", {})
        after.update({f"{extras}/{k}": (plain(v), {}) for k, v in column.extras.items()})
    return after


def assert_whole(path, before, stored):
    """Each matrix has its old column or all of its new one, and nothing else has changed."""
    now = contents(path)
    landed = []
    for column in stored:
        weights = now.get(f"{column.group.rstrip('/')}/bins/{column.name}")
        if weights and weights[0] == plain(column.weights):
            landed.append(column)
    assert now == with_columns(before, landed)
    assert set(cooler.Cooler(f"{path}::{stored[0].group}").bins().columns) >= set(BINS.columns)
    return len(landed)
