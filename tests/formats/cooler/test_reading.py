"""However the pixels are stored, the weights are the same, or the file is refused."""

import ctypes
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, random_map, rewrite_pixels, row_sums, write_cool

import hicbalance
from hicbalance import HicBalanceWarning, InputError
from hicbalance._formats.cooler.chunks import ChunkReader

pytestmark = pytest.mark.filterwarnings("ignore:.*mostly noise")  # The maps here are shallow.

SIZES = [60, 40]
MATRIX = random_map(100, depth=8)
GZIP = {"compression": "gzip", "shuffle": True, "chunks": (100,)}


@pytest.fixture
def path(tmp_path):
    return write_cool(tmp_path / "map.cool", MATRIX, SIZES)


@pytest.fixture
def expected(path):
    weights = hicbalance.balance(path).weights
    np.testing.assert_allclose(row_sums(MATRIX, weights), 1, rtol=1e-8)
    return weights


@pytest.mark.parametrize(
    "storage",
    [
        {"chunks": None},
        {"chunks": (64,)},
        {"compression": "gzip", "chunks": (77,)},
        {"compression": "lzf", "shuffle": True},
        GZIP | {"fletcher32": True},
        GZIP | {"scaleoffset": 0},
        GZIP | {"chunks": (100_000,), "maxshape": (None,)},
    ],
)
def test_any_storage_gives_the_same_bits(path, expected, storage):
    rewrite_pixels(path, **storage)
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)


@pytest.mark.parametrize("kind", ["u1", "i1", "i2", "u2", ">i4", "u4", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.slow
def test_any_type_gives_the_same_bits(path, expected, kind, shuffle):
    names = ["count"] if "f" in kind else ["bin1_id", "bin2_id", "count"]
    with h5py.File(path, "r+") as file:
        for name in names:
            values = file["pixels"].pop(name)[:].astype(kind)
            file["pixels"].create_dataset(name, data=values, **GZIP | {"shuffle": shuffle})
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)


@pytest.mark.parametrize("count", [255, 256, 65_536, 2**31, 2**40 + 1, 0.25, 255.5])
@pytest.mark.filterwarnings("ignore:the weights span")
def test_no_count_is_truncated(tmp_path, count):
    matrix = MATRIX.astype(type(count))
    matrix[5, 9] = matrix[9, 5] = count
    path = write_cool(tmp_path / "a.cool", matrix)
    result = hicbalance.balance(path)
    np.testing.assert_allclose(row_sums(matrix, result.weights), 1, rtol=1e-8)


def test_a_chunk_that_skipped_a_filter(path, expected):
    rewrite_pixels(path, **GZIP)
    with h5py.File(path, "r+") as file:
        counts = file["pixels/count"]
        counts.id.write_direct_chunk((100,), counts[100:200].tobytes(), filter_mask=0b11)
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)


def replace_counts(path, kind, plist=None):
    """Store the counts again through HDF5's own interface, shuffled and gzipped."""
    if plist is None:
        plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        plist.set_chunk((128,))
    plist.set_shuffle()
    plist.set_deflate(4)
    with h5py.File(path, "r+", libver="latest") as file:
        counts = file["pixels"].pop("count")[:]
        space = h5py.h5s.create_simple(counts.shape)
        h5py.Dataset(h5py.h5d.create(file["pixels"].id, b"count", kind, space, plist))[:] = counts


def is_plain(path, name="pixels/count"):
    with h5py.File(path) as file:
        return ChunkReader(file[name]).plain


def test_what_cooler_writes_is_plain(path):
    names = ["bins/chrom", "bins/end", "chroms/name", "pixels/bin1_id", "pixels/count"]
    assert all(is_plain(path, name) for name in names)


@pytest.mark.parametrize("oddity", ["offset", "padding", "exponent bias"])
def test_a_type_that_h5py_converts(path, expected, oddity):
    kind = (h5py.h5t.IEEE_F64LE if oddity == "exponent bias" else h5py.h5t.STD_I32LE).copy()
    if oddity == "exponent bias":
        kind.set_ebias(1020)
    else:
        kind.set_precision(16)
        kind.set_offset(8 * (oddity == "offset"))
        kind.set_pad(h5py.h5t.PAD_ZERO, int(oddity == "padding"))
    replace_counts(path, kind)
    assert not is_plain(path)
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)


def test_an_unfiltered_edge_chunk(path, expected):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((128,))
    # h5py does not wrap this call. Its module leads to the HDF5 library that it loaded.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(plist.id), 2) == 0
    replace_counts(path, h5py.h5t.STD_I32LE, plist)
    assert not is_plain(path)
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)


@pytest.mark.parametrize("storage", [GZIP, {"chunks": (100,)}, {}])
@pytest.mark.parametrize("fill", [1, None])
def test_unwritten_values_need_a_declared_fill_value(tmp_path, storage, fill):
    ones = (MATRIX > 0).astype(int)
    path = write_cool(tmp_path / "ones.cool", ones)
    with h5py.File(path, "r+") as file:
        shape = file["pixels"].pop("count").shape
        counts = file.create_dataset("pixels/count", shape, "i4", fillvalue=fill, **storage)
        if storage:
            counts[200:300] = 1
    if fill:
        weights = hicbalance.balance(path, method="exact").weights
        np.testing.assert_allclose(row_sums(ones, weights), 1, rtol=1e-8)
    else:
        with pytest.raises(InputError, match="count declares more values than it stores"):
            hicbalance.balance(path)


def test_a_virtual_column_needs_its_source(path, expected, tmp_path):
    with h5py.File(path, "r+") as file, h5py.File(tmp_path / "counts.h5", "w") as other:
        other["count"] = counts = file["pixels"].pop("count")[:]
        layout = h5py.VirtualLayout(counts.shape, counts.dtype)
        layout[:] = h5py.VirtualSource("counts.h5", "count", counts.shape)
        file.create_virtual_dataset("pixels/count", layout)
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)
    (tmp_path / "counts.h5").unlink()
    with pytest.raises(InputError, match=r"kept in counts\.h5, which is missing"):
        hicbalance.balance(path)


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_any_span_of_many_small_chunks(tmp_path, compression):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 2**20, 7000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(3,), compression=compression, shuffle=True)
    with h5py.File(tmp_path / "a.h5") as file:
        reader = ChunkReader(file["x"])
        for lo, hi in [(0, 7000), (5, 5), *np.sort(rng.integers(0, 7001, (6, 2))).tolist()]:
            found, checksum = reader.read(lo, hi, np.int32)
            np.testing.assert_array_equal(found, values[lo:hi])
            assert checksum == reader.checksum(lo, hi)


def test_a_file_with_a_user_block(path, expected, tmp_path):
    with h5py.File(path) as old, h5py.File(tmp_path / "b.cool", "w", userblock_size=512) as new:
        for name in old:
            old.copy(name, new)
    np.testing.assert_array_equal(hicbalance.balance(tmp_path / "b.cool").weights, expected)


@pytest.mark.parametrize("chunksize", [None, 300])
def test_unsorted_and_mirrored_pixels_and_a_stale_index(path, expected, chunksize):
    def disorder(table):
        table.loc[::3, ["bin1_id", "bin2_id"]] = table.loc[::3, ["bin2_id", "bin1_id"]].to_numpy()
        return table.sample(frac=1, random_state=0)

    rewrite_pixels(path, disorder)
    with h5py.File(path, "r+") as file:
        file["indexes/bin1_offset"][:] = 7
        file["indexes/chrom_offset"][1] = 10**6
    weights = hicbalance.balance(path, chunksize=chunksize).weights
    np.testing.assert_allclose(weights, expected, rtol=1e-7)


@pytest.mark.parametrize("in_order", [False, True])
def test_duplicates_are_summed_and_count_as_one_partner(path, tmp_path, in_order):
    doubled = hicbalance.balance(write_cool(tmp_path / "b.cool", 2 * MATRIX, SIZES), min_nnz=30)
    assert doubled.masked["few_partners"] > 3
    rewrite_pixels(
        path, lambda t: pd.concat([t, t]).sort_index() if in_order else pd.concat([t, t])
    )
    with pytest.warns(HicBalanceWarning, match=f"{np.count_nonzero(np.triu(MATRIX)):,} dupl"):
        result = hicbalance.balance(path, min_nnz=30, chunksize=500)
    np.testing.assert_allclose(result.weights, doubled.weights, rtol=1e-7)


def test_a_duplicate_on_the_border_of_two_shards(path):
    rewrite_pixels(path, lambda table: pd.concat([table[:500], table[499:]]))
    with pytest.warns(HicBalanceWarning, match="1 duplicate"):
        hicbalance.balance(path, ignore_diags=0, chunksize=500)


def test_square_storage(tmp_path, expected, cli):
    path = write_cool(tmp_path / "square.cool", MATRIX, SIZES, square=True)
    np.testing.assert_allclose(hicbalance.balance_file(path)["/"].weights, expected, rtol=1e-12)
    assert cli("check", path).code == 0
    lopsided = MATRIX.copy()
    lopsided[3, 40] += 1
    with pytest.raises(InputError, match="not symmetric"):
        hicbalance.balance(write_cool(tmp_path / "b.cool", lopsided, SIZES, square=True))


def test_variable_bins(tmp_path, expected):
    bins = bin_table(SIZES)
    bins.loc[4, "end"] = bins.loc[5, "start"] = 4100
    path = write_cool(tmp_path / "b.cool", MATRIX, bins=bins)
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)
    with pytest.raises(InputError, match="needs bins of one size"):
        hicbalance.balance(path, ignore_dist=5000)


def test_a_matrix_with_no_pixels(tmp_path, cli):
    ran = cli("cool", write_cool(tmp_path / "a.cool", 0 * MATRIX))
    assert ran.code == 1
    assert "has no contacts" in ran.errors[0]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *[("count", value) for value in (-1, np.nan, np.inf)],
        *[("bin1_id", value) for value in (-1, 100, 2**32 + 5)],
        ("bin2_id", -(2**40)),
    ],
)
def test_the_first_bad_pixel_is_named(path, cli, column, value):
    def spoil(table):
        table = table.astype({column: type(value)})
        table.loc[[1234, 1900], column] = value
        return table

    rewrite_pixels(path, spoil)
    before = Path(path).read_bytes()
    ran = cli("cool", path, "-c", 500)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert "pixel 1,234 " in ran.err
    assert f"{column} {value}" in ran.err
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("size", [792, 808])
def test_a_chunk_of_the_wrong_size_is_refused(path, size):
    rewrite_pixels(path, **GZIP)
    with h5py.File(path, "r+") as file:
        file["pixels/count"].id.write_direct_chunk((300,), zlib.compress(bytes(size)))
    with pytest.raises(InputError, match="corrupt chunk at value 300"):
        hicbalance.balance(path)


@pytest.mark.parametrize(
    ("table", "size", "message"),
    [
        ("pixels", 2**50, "the limit is"),
        ("pixels", 2**36, "declares more values than it stores"),
        ("bins", 2**40, "the limit is"),
        ("bins", 2**29, "too little memory"),
    ],
)
def test_declared_sizes_are_refused_before_any_allocation(path, table, size, message):
    with h5py.File(path, "r+") as file:
        for name in list(file[table]):
            del file[table][name]
            file[table].create_dataset(name, (size,), "i8", **GZIP)
    with pytest.raises(InputError, match=message):
        hicbalance.balance(path, memory="8G")


CORRUPTER = """
    import sys, h5py, numpy as np, hicbalance
    from pathlib import Path

    path, rng = Path(sys.argv[1]), np.random.default_rng(4)
    whole, right = path.read_bytes(), hicbalance.balance(path).weights
    spans = []
    with h5py.File(path) as file:
        for data in (*file["pixels"].values(), *file["indexes"].values(), file["bins/chrom"]):
            data.id.chunk_iter(lambda chunk: spans.append((chunk.byte_offset, chunk.size)))
    # HDF5's own index of the chunks: the used part of each B-tree node of type 1.
    nodes = [at for at in range(len(whole)) if whole.startswith(b"TREE\\x01", at)]
    spans += [(at, 24 + 32 * whole[at + 6]) for at in nodes] * 3
    refused = 0
    for _ in range(400):
        spoilt = bytearray(whole)
        for start, size in rng.choice(spans, rng.integers(1, 3)):
            spoilt[start + rng.integers(size)] ^= rng.integers(1, 256)
        path.write_bytes(spoilt)
        try:
            np.testing.assert_array_equal(hicbalance.balance(path).weights, right)
        except hicbalance.InputError as error:
            assert str(error).startswith(str(path))
            assert "\\n" not in str(error)
            refused += 1
    print(refused)
"""


@pytest.mark.slow
def test_random_corruption_gives_the_right_weights_or_a_refusal(path):
    command = [sys.executable, "-c", textwrap.dedent(CORRUPTER), path]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    assert 100 < int(ran.stdout) < 400
