import zlib

import deflate
import numpy as np
import pytest

from hicbalance._formats.cooler.packing import CHUNK_VALUES, pack


def assert_inflates(values, dtype):
    """zlib, which HDF5 uses, refuses codes that libdeflate lets through."""
    chunks = pack(values, np.dtype(dtype))
    dtype = np.dtype(dtype)
    planes = [zlib.decompress(chunk) for chunk in chunks]
    assert planes == [
        deflate.zlib_decompress(chunk, CHUNK_VALUES * dtype.itemsize) for chunk in chunks
    ]
    found = np.frombuffer(b"".join(planes), np.uint8).reshape(-1, dtype.itemsize, CHUNK_VALUES)
    found = found.transpose(0, 2, 1).ravel().view(dtype)
    np.testing.assert_array_equal(
        found, np.r_[values, np.zeros(-len(values) % CHUNK_VALUES, dtype)]
    )


def stretch(rng, earlier):
    """Make noise, a run, a ramp, rare events, or a repeat of what came before."""
    size = int(2 ** rng.uniform(0, 14))
    top = int(2 ** rng.uniform(1, 30))
    at = rng.integers(len(earlier))
    return [
        rng.integers(top, size=size),
        np.full(size, top),
        top + np.arange(size),
        rng.geometric(rng.uniform(0.01, 0.99), size),
        np.repeat(rng.integers(top, size=size // 3), rng.integers(1, 7, size // 3)),
        earlier[at : at + size],
    ][rng.integers(6)]


@pytest.mark.parametrize("dtype", ["i8", "i4", "u2", "u1"])
def test_any_mixture_inflates_to_itself(dtype):
    rng = np.random.default_rng(0)
    for _ in range(5):
        values = np.zeros(1, np.int64)
        while len(values) < 2 * CHUNK_VALUES:
            values = np.r_[values, stretch(rng, values)]
        assert_inflates(values.astype(dtype).astype(np.int32), dtype)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([], "i8"), ([7], "i4"), ([-1, 5], "i2"), ([2**31, 1], "i8"), ([0.5, np.nan], "f4")],
)
def test_short_negative_large_and_fractional_values(values, dtype):
    assert_inflates(np.array(values, dtype), dtype)


@pytest.mark.parametrize("density", [0.001, 0.1, 0.99])
def test_ids_take_little_more_room_than_with_zlib(density):
    rng = np.random.default_rng(0)
    ids = np.nonzero(rng.random((int(CHUNK_VALUES / density / 2000), 5000)) < density)[1][
        : 2 * CHUNK_VALUES
    ]
    parts = ids.copy().view(np.uint8).reshape(-1, 4096, 8)
    theirs = sum(len(zlib.compress(part.T.tobytes(), 6)) for part in parts)
    assert sum(map(len, pack(ids, ids.dtype))) < 1.15 * theirs
