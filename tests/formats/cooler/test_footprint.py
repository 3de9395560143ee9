"""A small file that declares large things is refused before they are allocated."""

import tracemalloc
import zlib

import h5py
import numpy as np
import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance import InputError
from hicbalance._contacts.budget import resident_bytes
from hicbalance._formats.cooler.tables import PixelTable, footprint, read_genome

MB = 1 << 20


@pytest.fixture
def path(tmp_path):
    path = write_cool(tmp_path / "map.cool", random_map(60))
    hicbalance.balance_file(path)
    return path


def declare(path, name, shape=None, dtype=None, **storage):
    with h5py.File(path, "r+") as file:
        old = file.pop(name)
        new = file.create_dataset(
            name, shape or old.shape, dtype or old.dtype, maxshape=(None,), **storage
        )
        new.attrs.update(old.attrs)


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("chroms/name", {"shape": (2**24,), "dtype": "S1"}),
        ("chroms/name", {"dtype": "S1024", "chunks": (2**20,)}),
        *[
            (name, {"chunks": (2**28,)})
            for name in ("bins/end", "bins/weight", "pixels/count", "hicbalance/weight/reasons")
        ],
    ],
)
def test_declared_sizes_count_against_the_bound(path, cli, name, declared):
    declare(path, name, compression="gzip", **declared)
    ran = cli("cool", path, "--memory", resident_bytes() + 500 * MB)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert "too little memory" in ran.err


@pytest.mark.parametrize(("written", "cause"), [(0, "more values than it stores"), (1, "memory")])
def test_a_million_long_names(path, written, cause):
    declare(path, "chroms/name", (2**20,), "S1024", compression="gzip", fillvalue=b"x" * 1000)
    with h5py.File(path, "r+") as file:
        file["chroms/name"][:written] = b"chr1"
    with pytest.raises(InputError, match=cause):
        hicbalance.balance(path, memory=resident_bytes() + 500 * MB)


def test_long_lists_of_chunks_and_large_attributes_count(path):
    with h5py.File(path, "r+") as file:
        before = footprint(file)
        gc = file.create_dataset("bins/gc", (60,), "f4", track_order=True)
        gc.attrs["large"] = np.zeros(MB, np.uint8)
        assert MB < footprint(file) - before < 3 * MB
        before = footprint(file)
        file.create_dataset("bins/many", (10**5,), "u1", chunks=(1,))
        assert footprint(file) - before > 32 * 10**5


@pytest.mark.parametrize("letter", ["a", "\U0001f9ec"])
@pytest.mark.slow
def test_reading_names_stays_within_the_footprint(path, letter):
    names = np.char.add(letter.encode() + b"x" * 990, np.arange(20_000).astype("S"))
    declare(path, "chroms/name", names.shape, "S1024", chunks=(500,), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["chroms/name"][:] = names
    with h5py.File(path) as file:
        assert 20 * MB < peak(lambda: read_genome(file)) < footprint(file) + 20 * MB
        assert read_genome(file).names[-1] == names[-1].decode()


def test_reading_one_large_chunk_stays_within_the_footprint(path):
    with h5py.File(path) as file:
        counts = file["pixels/count"][:]
    declare(path, "pixels/count", chunks=(2**20,), compression="gzip", shuffle=True)
    with h5py.File(path, "r+") as file:
        file["pixels/count"][:] = counts
    with h5py.File(path) as file:
        table = PixelTable(file)
        np.testing.assert_array_equal(table.read(0, table.size).counts, counts)
        assert 8 * MB < peak(lambda: table.read(0, table.size)) < footprint(file)


def test_a_chunk_of_names_may_not_inflate_beyond_its_size(path):
    declare(path, "chroms/name", chunks=(1,), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["chroms/name"].id.write_direct_chunk((0,), zlib.compress(bytes(500_000)))
    with pytest.raises(InputError, match="name has a corrupt chunk"):
        hicbalance.balance(path)


@pytest.mark.parametrize(("length", "fits"), [(1024, True), (1025, False)])
def test_names_of_variable_length_have_the_same_limit(path, length, fits):
    declare(path, "chroms/name", dtype=h5py.string_dtype(), compression="gzip")
    with h5py.File(path, "r+") as file:
        name = "".ljust(length, "x")
        file["chroms/name"][0] = name
        if fits:
            assert read_genome(file).names == (name,)
        else:
            with pytest.raises(InputError, match="longer than 1,024 bytes"):
                read_genome(file)


def test_fill_values_do_not_make_a_pixel_table(path):
    for name in ("bin1_id", "bin2_id", "count"):
        declare(path, f"pixels/{name}", (2**36,), chunks=(1024,), fillvalue=1)
    with pytest.raises(InputError, match="declares more values than it stores"):
        hicbalance.balance(path)
