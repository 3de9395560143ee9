"""Whole .hic files that we write, as other readers see them."""

import shutil
import struct
import tracemalloc
import zlib
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from hics import Norms, both_readers, matrix_levels, write_hic
from maps import bin_table, random_map, write_cool

import hicbalance
from hicbalance._formats.address import Address
from hicbalance._formats.juicer import block_grid, create, matrix_records
from hicbalance._formats.juicer.matrix import open_resolution
from hicbalance._jobs.stores import juicers

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
SIZES = [150, 1, 90, 60]
MATRIX = random_map(sum(SIZES), depth=40).astype(np.int32)
NAMES = ["KR", "SCALE", "VC", "VC_SQRT", "GW_NEWTON"]
both_versions = pytest.mark.parametrize("version", [8, 9])


@pytest.fixture(autouse=True)
def small_stripes_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # With stripes this small, cis blocks have several depths.
    monkeypatch.setattr(block_grid, "STRIPE_PIXELS", 3000)


def written(matrix=MATRIX, sizes=SIZES, **options):
    write_cool("a.cool", matrix, sizes)
    hicbalance.convert("a.cool", "a.hic", **{"resolutions": "1kb,3kb", "force": True} | options)
    return Path("a.hic")


def by_straw(path, clr, a, b, size):
    """Return a rectangle of the map. `a` and `b` are a name, a start and an end."""
    straw = pytest.importorskip("hicstraw")
    places = (f"{name}:{lo}:{hi - 1}" for name, lo, hi in (a, b))
    found = np.zeros([len(clr.bins().fetch(region)) for region in (a, b)])
    a_name, a_start, a_end = a
    b_name, b_start, b_end = b
    for record in straw.straw("observed", "NONE", str(path), *places, "BP", size):
        positions = {(record.binX, record.binY)}
        if a_name == b_name:
            positions.add((record.binY, record.binX))
        for x, y in positions:
            if a_start <= x < a_end and b_start <= y < b_end:
                found[(x - a_start) // size, (y - b_start) // size] += record.counts
    return found


def by_hictkpy(path, clr, a, b, size):
    import hictkpy

    with hictkpy.File(path, size) as file:
        places = (f"{name}:{lo}-{hi}" for name, lo, hi in (a, b))
        return file.fetch(*places, count_type="float").to_numpy()


READERS = [pytest.param(by_hictkpy, marks=pytest.mark.hictkpy), by_straw]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("scale", [1, 40_000, 0.25], ids=["short", "large", "fractional"])
@both_versions
def test_readers_find_every_pixel_in_cis_in_trans_and_in_regions(read, scale, version):
    path = written(MATRIX * scale, balance=False, hic_version=version)
    clr = cooler.Cooler("a.cool")
    whole = [(name, 0, int(length)) for name, length in clr.chromsizes.items()]
    queries = [(a, b) for k, a in enumerate(whole) for b in whole[k:]]
    queries += [(("chr1", 10_000, 30_000), ("chr1", lo, lo + 25_000)) for lo in (20_000, 120_000)]
    queries += [(("chr1", 33_000, 70_000), ("chr3", 15_000, 52_000))]
    for a, b in queries:
        expected = clr.matrix(balance=False).fetch(a, b)
        np.testing.assert_array_equal(read(path, clr, a, b, 1000), expected)


@pytest.mark.parametrize("read", READERS)
@both_versions
def test_a_full_block_of_ones_and_spans_beyond_16_bits(read, version, monkeypatch):
    monkeypatch.setattr(block_grid, "STRIPE_PIXELS", 1 << 19)
    path = written(np.ones((500, 500), np.int32), [500], hic_version=version)
    region = "chr1", 0, 500_000
    assert (read(path, cooler.Cooler("a.cool"), region, region, 1000) == 1).all()
    with open_resolution(Address(path, "/resolutions/1000")) as matrix:
        for position, size, *_ in matrix.pixels().blocks.tolist():
            assert len(zlib.decompress(path.read_bytes()[position : position + size])) < 10 * size
    pixels = pd.DataFrame({"bin1_id": [3, 5, 90_000], "bin2_id": [4, 99_000, 90_001], "count": 7})
    cooler.create_cooler("wide.cool", bin_table([100_000]), pixels)
    hicbalance.convert("wide.cool", "wide.hic", balance=False, hic_version=version)
    a = ("chr1", 0, 10_000)
    b = ("chr1", 98_995_000, 99_005_000)
    assert read("wide.hic", cooler.Cooler("wide.cool"), a, b, 1000)[5, 5] == 7


def random_assembly(seed):
    """Write a.cool with contigs of very different lengths, in any order, and some with no pixel."""
    rng = np.random.default_rng(seed)
    lengths = rng.permutation(np.r_[700, 2000, (10 ** rng.uniform(3, 5.6, 8)).astype(int)])
    sizes = pd.Series(lengths, [f"c{k}" for k in range(len(lengths))])
    bins = cooler.binnify(sizes, 1000)
    live = np.flatnonzero(bins["chrom"] != rng.choice(sizes.index))
    ends = np.unique(np.sort(rng.choice(live, (20_000, 2))), axis=0)
    pixels = pd.DataFrame(ends, columns=["bin1_id", "bin2_id"])
    pixels["count"] = rng.geometric(0.5, len(ends))
    cooler.create_cooler("a.cool", bins, pixels)
    return lengths, cooler.Cooler("a.cool")


@both_versions
@pytest.mark.parametrize("seed", range(3))
def test_the_blocks_cover_each_matrix_and_little_more(version, seed, monkeypatch):
    """Juicebox takes side × columns for the length of a chromosome."""
    monkeypatch.setattr(block_grid, "STRIPE_PIXELS", 300 * 10**seed)
    monkeypatch.setattr(matrix_records, "BLOCKS_AT_ONCE", 20)
    lengths, clr = random_assembly(seed)
    hicbalance.convert("a.cool", "a.hic", resolutions="1kb,5kb", hic_version=version, balance=False)
    dense = clr.matrix(balance=False)[:]
    offsets = np.r_[0, np.cumsum(-(-lengths // 1000))]
    levels = matrix_levels(Path("a.hic"))
    assert len(levels) > 50
    for (a, b, size), (total, side, columns, numbers) in levels.items():
        if a == 0:
            bins = lengths.sum() // 1000 // size + 1
        else:
            bins = max(lengths[a - 1], lengths[b - 1]) // size + 1
        assert bins <= side * columns <= max(2, 1.05 * bins)
        assert side > 1  # With a side of 1, hictk never returns.
        assert list(numbers) == sorted(set(numbers))
        if a and size == 1000:
            assert total == dense[offsets[a - 1] : offsets[a], offsets[b - 1] : offsets[b]].sum()


@pytest.mark.parametrize("read", READERS)
@both_versions
@pytest.mark.parametrize("seed", range(2))
def test_readers_find_every_pixel_of_contigs_in_any_order_of_length(read, version, seed):
    lengths, clr = random_assembly(seed)
    hicbalance.convert("a.cool", "a.hic", hic_version=version, balance=False)
    whole = [(f"c{k}", 0, int(length)) for k, length in enumerate(lengths)]
    for first, second, size in matrix_levels(Path("a.hic")):
        if first:
            a = whole[first - 1]
            b = whole[second - 1]
            expected = clr.matrix(balance=False).fetch(a, b)
            np.testing.assert_array_equal(read("a.hic", clr, a, b, size), expected)
    hicbalance.convert("a.hic", "b.cool", balance=False)
    np.testing.assert_array_equal(cooler.Cooler("b.cool").pixels()[:], clr.pixels()[:])


@both_readers
def test_a_bin_with_next_to_no_contacts_spoils_no_expected_values(reader):
    def convert(last_bin):
        matrix = random_map(120, depth=2000)
        matrix[69] = matrix[:, 69] = 0
        matrix[69, [5, 30]] = matrix[[5, 30], 69] = last_bin
        return written(matrix, [70, 50], resolutions=1000)

    clean = reader(convert(0), "chr2", 1000, "KR", "oe")
    path = convert(1)
    assert reader(path, "chr2", 1000, "KR", "oe") == pytest.approx(clean, rel=1e-5)
    assert np.flatnonzero(np.isnan(Norms(path).vectors["KR", "BP", 1000, 1][:70])).tolist() == [69]


@pytest.mark.parametrize("mode", [{}, {"cis_only": False}, {"trans_only": True}])
@pytest.mark.parametrize(("share", "masked"), [(0.007, [9]), (0.014, [])])
def test_the_preset_masks_a_bin_whose_divisor_is_below_a_hundredth(mode, share, masked):
    visibility = np.ones(90)
    visibility[9] = share
    write_cool("a.cool", 100 * np.outer(visibility, visibility), [30, 30, 30])
    result = hicbalance.balance("a.cool", preset="juicer", **mode)
    assert result.converged
    assert np.flatnonzero(np.isnan(result.weights)).tolist() == masked


@both_readers
@both_versions
def test_observed_over_expected_works_under_each_name(reader, version):
    path = written(hic_version=version)
    assert Norms(path).version == version
    for name in ["NONE", *NAMES]:
        ratios = np.array([*reader(path, "chr1", 3000, name, "oe").values()])
        assert 0.7 < np.nanmean(ratios) < 1.5


@both_versions
def test_the_vectors_are_those_that_a_fill_and_a_run_in_place_give(cli, version, monkeypatch):
    monkeypatch.setattr(juicers, "PART_PIXELS", 1)  # Each chromosome is solved on its own.
    ours = Norms(written(hic_version=version))
    for name in NAMES:
        assert cli("check", "a.hic", "--name", name).code == 0
    bare = written(balance=False, hic_version=version)
    assert Norms(bare).vectors == {}
    assert Norms(bare).expected == {}
    other = shutil.copy(bare, "b.hic")
    assert cli("hic", bare, other, "--fill").code == 0
    assert cli("hic", bare).code == 0
    before = bare.read_bytes()
    assert cli("hic", bare, "--fill").out.count("up to date") == 2
    assert bare.read_bytes() == before
    later = Norms(bare)
    assert ours.vectors.keys() == later.vectors.keys()
    for key, vector in ours.vectors.items():
        np.testing.assert_allclose(vector, later.vectors[key], rtol=1e-6)
    for key, (values, _) in ours.expected.items():
        np.testing.assert_allclose(values, later.expected[key][0], rtol=1e-5)
    block = MATRIX[:150, :150].sum(axis=1)
    coverage = ours.vectors["VC", "BP", 1000, 1][:150]
    np.testing.assert_allclose(coverage / coverage[0], block / block[0], rtol=1e-6)


@pytest.mark.parametrize("square", [False, True])
def test_two_outputs_at_once_convert_back_to_the_same_pixels(cli, square):
    write_cool("a.cool", MATRIX, SIZES, square=square)
    assert cli("convert", "a.cool", "-r", "1kb,2kb", "-o", "b.mcool", "-o", "b.hic").code == 0
    assert cli("convert", "b.hic", "-o", "c.mcool", "--no-balance").code == 0
    for size in (1000, 2000):
        first, second = (cooler.Cooler(f"{name}.mcool::/resolutions/{size}") for name in "bc")
        if not square or size == 1000:
            np.testing.assert_array_equal(*(c.matrix(balance=False)[:] for c in (first, second)))
    assert cli("check", "b.hic").code == 0
    assert cli("check", "b.mcool").code == 0


@pytest.mark.parametrize("command", ["convert", "zoomify"])
def test_the_version_is_for_a_new_hic_file_alone(cli, command):
    write_cool("a.cool", MATRIX, SIZES)
    assert cli(command, "a.cool", "-o", "a.hic", "--hic-version", 8).code == 0
    assert Norms(Path("a.hic")).version == 8
    assert "no output is one" in cli(command, "a.cool", "-o", "a.mcool", "--hic-version", 8).err
    assert "from 8 to 9" in cli(command, "a.cool", "-o", "b.hic", "--hic-version", 7).err


def test_the_bytes_depend_on_neither_threads_nor_memory(monkeypatch):
    monkeypatch.setattr(juicers, "PART_PIXELS", 1)
    first = written(nproc=1).read_bytes()
    assert written(nproc=3).read_bytes() == first
    monkeypatch.setattr("hicbalance._contacts.budget.spare_bytes", lambda _: 0)
    assert written(nproc=2).read_bytes() == first


def test_the_whole_genome_matrix_comes_first_and_has_every_contact():
    data = written(balance=False).read_bytes()
    (position,) = struct.unpack_from("<q", data, data.rindex(b"0_0\0") + 4)
    a, b, levels, unit, total, size = struct.unpack_from("<3i3s4xf12xi", data, position)
    assert a == 0
    assert b == 0
    assert levels == 1
    assert unit == b"BP\0"
    assert size == 1
    assert total == MATRIX.sum()
    assert position < len(data) / 2


def test_a_draft_assemblys_file_grows_with_its_contacts_and_not_with_its_pairs_of_contigs():
    ids = np.arange(3000)
    pixels = pd.DataFrame({"bin1_id": ids, "bin2_id": ids, "count": 3})
    cooler.create_cooler("a.cool", bin_table([2] * 1500), pixels)
    hicbalance.convert("a.cool", "a.hic", balance=False)
    assert Path("a.hic").stat().st_size < 1500 * 250


@pytest.mark.slow
def test_the_writer_holds_nothing_for_each_pair_of_contigs(monkeypatch):
    monkeypatch.setattr(matrix_records, "BLOCKS_AT_ONCE", 1000)
    monkeypatch.setattr(create, "MAX_HELD_BYTES", 1000)
    held = []
    finish = create.HicWriter.finish

    def measured_finish(writer):
        writers = tracemalloc.Filter(True, str(Path(create.__file__).with_name("*")))
        held.extend(tracemalloc.take_snapshot().filter_traces([writers]).traces)
        finish(writer)

    # This run loads the kernels.
    written(np.ones((201, 201), np.int32), [2] + [1] * 199, resolutions=1000, balance=False)
    monkeypatch.setattr(create.HicWriter, "finish", measured_finish)
    tracemalloc.start()
    try:
        hicbalance.convert("a.cool", "b.hic", balance=False)
    finally:
        tracemalloc.stop()
    pairs = len(matrix_levels(Path("b.hic")))
    assert pairs > 20_000
    assert sum(trace.size for trace in held) < 5 * pairs


def test_version_8_refuses_vectors_whose_size_it_cannot_state(cli, monkeypatch):
    monkeypatch.setattr(create, "MAX_BINS_IN_VERSION_8", 100)
    write_cool("a.cool", MATRIX, SIZES)
    assert "or version 9" in cli("convert", "a.cool", "-o", "a.hic", "--hic-version", 8).errors[0]
    assert cli("convert", "a.cool", "-o", "a.hic").code == 0


def test_a_resolution_without_weights_may_come_before_one_with_them():
    path = written(resolutions="1kb,30kb", min_nnz=0, min_count=1.5 * MATRIX.sum(axis=1).max())
    assert np.isnan(Norms(path).vectors["GW_NEWTON", "BP", 1000, 1]).all()
    assert np.isfinite(Norms(path).vectors["GW_NEWTON", "BP", 30_000, 1]).any()


@pytest.mark.parametrize(
    ("names", "ends", "assembly", "words"),
    [
        ("aaa", [10, 25, 30], None, "bins of one size"),
        ("aaa", [10, 20, 95], None, "bins of one size"),
        ("abc", [500, 700, 10], None, "bins of one size"),
        (["", "", "b"], [10, 20, 10], None, "a name for each"),
        (["small", "small", "b"], [10, 20, 10], None, "for the whole genome"),
        (["chr1", "chr1", "1"], [10, 20, 10], "hg19", "would confuse 'chr1' and '1'"),
        (["chrX", "chrX", "x"], [10, 20, 10], "HG19", "would confuse 'chrX' and 'x'"),
        (["M", "M", "MT"], [10, 20, 10], None, "would confuse 'M' and 'MT'"),
    ],
)
def test_what_juicer_cannot_read_is_refused(cli, names, ends, assembly, words):
    bins = pd.DataFrame({"chrom": [*names], "end": ends})
    bins["start"] = bins.groupby("chrom")["end"].shift(fill_value=0)
    pixels = pd.DataFrame({"bin1_id": [0], "bin2_id": [1], "count": 1})
    cooler.create_cooler("a.cool", bins, pixels, assembly=assembly)
    ran = cli("convert", "a.cool", "-o", "b.mcool", "-o", "b.hic")
    assert ran.code == 1
    assert words in ran.errors[0]
    assert "or write an .mcool" in ran.err
    assert [path.name for path in Path().iterdir()] == ["a.cool"]


def test_attributes_of_a_fixed_length_are_written_as_their_text():
    write_cool("a.cool", MATRIX, SIZES)
    with h5py.File("a.cool", "r+") as file:
        file.attrs.update({"genome-assembly": np.bytes_("mm10"), "metadata": np.bytes_('{"a": 1}')})
    hicbalance.convert("a.cool", "a.hic", balance=False)
    data = Path("a.hic").read_bytes()
    assert data[16:21] == b"mm10\0"
    assert b'metadata\0{"a": 1}\0' in data


def test_a_chromosome_too_long_for_juicer_is_refused(cli):
    Path("list").write_text(f"#chromsize: a {2**31}\na 1 a 2\n")
    assert "too many for Juicer" in cli("convert", "list", "-r", "1Mb", "-o", "a.hic").errors[0]


@pytest.mark.parametrize(("scale", "warnings"), [(0.1, 1), (0.5, 0)])
def test_counts_that_single_precision_rounds_get_a_warning(cli, scale, warnings):
    write_cool("a.cool", MATRIX * scale, SIZES)
    assert cli("zoomify", "a.cool", "-r", 2000, "-fo", "a.hic").err.count("rounded") == warnings


def test_hic_balances_several_files_as_a_group(cli):
    paths = [write_hic(Path("a.hic")), write_hic(Path("b.hic"), version=9)]
    assert cli("hic", *paths, "--pooled").code == 0
    np.testing.assert_allclose(*(Norms(p).joined("GW_NEWTON", 100) for p in paths), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.hictkpy
@pytest.mark.parametrize(
    "name", ["yeast_10kb.cool", "human_gm12878_2mb.cool", "mouse_capture_midbrain_1kb.cool"]
)
def test_real_maps(corpus, monkeypatch, name):
    import hictkpy

    monkeypatch.setattr(block_grid, "STRIPE_PIXELS", 50_000)
    if "capture" in name:
        # KR converges slowly on so sparse a map, and a rough vector has the same layout.
        monkeypatch.setattr(juicers, "KR_RTOL", 0.5)
    hicbalance.convert(corpus / name, "a.hic")
    clr = cooler.Cooler(str(corpus / name))
    with hictkpy.File("a.hic", clr.binsize) as file:
        np.testing.assert_array_equal(file.fetch().to_df(), clr.pixels()[:])
        assert sorted(file.avail_normalizations()) == sorted(NAMES)
    assert hicbalance.check("a.hic")["passed"].all()
