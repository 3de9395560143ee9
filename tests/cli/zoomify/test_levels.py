"""Which resolutions zoomify writes, and what they hold."""

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cooler.cli.zoomify import zoomify as cooler_zoomify
from maps import random_map, rewrite_pixels, write_contigs, write_cool
from scipy import sparse
from zooms import BINS, LENGTHS, contacts, level_of, sizes

import hicbalance
from hicbalance._contacts import budget
from hicbalance._formats.cooler.chunks import ChunkReader

PROVENANCE = {"creation-date", "generated-by", "genome-assembly", "metadata"}


def theirs(*arguments):
    """Run `cooler zoomify`, and return the name of its output."""
    ran = CliRunner().invoke(cooler_zoomify, [*map(str, arguments), "-o", "theirs.mcool"])
    assert ran.exit_code == 0, ran.exception
    return "theirs.mcool"


def datasets(group):
    names = []
    group.visit(names.append)
    return {name: group[name] for name in names if isinstance(group[name], h5py.Dataset)}


def datasets_without_weights(group):
    return {name: data for name, data in datasets(group).items() if "weight" not in name}


def assert_same(ours, reference, levels=None, *, types=True):
    """Compare every table and attribute, apart from the weights and their record."""
    if levels is None:
        levels = sizes(reference)
        assert sizes(ours) == levels
    with h5py.File(ours) as a, h5py.File(reference) as b:
        assert dict(b.attrs).items() <= dict(a.attrs).items()  # cooler drops the input's own.
        for size in levels:
            found = a[f"resolutions/{size}"]
            expected = b[f"resolutions/{size}"]
            mine = datasets_without_weights(found)
            other = datasets_without_weights(expected)
            assert mine.keys() == other.keys()
            for name, data in other.items():
                if types:
                    assert mine[name].dtype == data.dtype, (size, name)
                assert mine[name].compression == "gzip"
                assert not mine[name].fletcher32
                if data.dtype.kind == "f":
                    rtol = 1e-12 if data.dtype == float else 1e-6
                    np.testing.assert_allclose(mine[name], data, rtol, err_msg=name)
                else:
                    np.testing.assert_array_equal(mine[name], data, name)
            for key in expected.attrs.keys() - PROVENANCE:
                value = expected.attrs[key]
                if key.startswith("bin-") and expected.attrs["nbins"] == expected.attrs["nchroms"]:
                    # cooler forgets the size where each chromosome is one bin. Factors are small.
                    value = {"bin-size": size, "bin-type": "fixed"}[key] if size >= 1000 else value
                value = pytest.approx(value) if isinstance(value, np.floating) else value
                assert found.attrs[key] == value, (size, key)


@pytest.mark.filterwarnings("ignore:Creating a non-symmetric matrix")
@pytest.mark.parametrize("kind", ["fixed", "variable", "float", "float32", "square"])
@pytest.mark.slow
def test_every_resolution_equals_coolers(kind, cli):
    rng = np.random.default_rng(0)
    matrix = contacts()
    bins = BINS.copy()
    unit = 1 if kind == "variable" else 1000
    if kind == "variable":
        bins["end"] = (
            pd.Series(rng.integers(1, 900, len(bins)))
            .groupby(bins["chrom"], observed=True)
            .cumsum()
        )
        bins["start"] = bins.groupby("chrom", observed=True)["end"].shift(fill_value=0)
    elif kind == "square":
        matrix = matrix * rng.integers(3, size=matrix.shape, dtype=np.int32)
    elif kind != "fixed":
        matrix = (matrix / 3).astype(kind)
    bins["gc"] = rng.random(len(bins))
    write_cool("in.cool", matrix, bins=bins, square=kind == "square")
    listed = ",".join(str(unit * factor) for factor in (6, 2, 3, 7, 100))
    ran = cli("zoomify", "in.cool", "-r", listed, "--no-balance")
    assert ran.code == 0
    assert ran.out.count("built") == 6
    assert_same("in.mcool", theirs("in.cool", "-r", listed))


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (None, [1, 2, 4, 8, 16]),
        ("n", [1, 2, 5, 10, 20]),
        ("4DN", [1, 2, 5, 10]),
        ("3000B, 7000", [1, 3, 6, 7, 12]),
        ("2000N,50000", [1, 2, 4, 10, 20, 50]),
    ],
)
def test_progressions_stop_where_the_map_fits_a_tile(listed, expected):
    write_contigs("in.cool", sparse.identity(5120, np.int32), 512)  # 256 bins of 20 kb.
    assert hicbalance.zoomify("in.cool", resolutions=listed, balance=False) == {}
    assert sizes("in.mcool") == [1000 * size for size in expected]


def test_fields_and_their_types(cool, cli):
    with h5py.File(cool, "r+") as file:
        counts = file["pixels/count"][:]
        file["pixels/score"] = np.where(counts % 7, counts / -3, np.nan)
        file["pixels/other"] = counts % 2
    line = [cool, "-r", "2000,4000", "--field", "count:dtype=float32,agg=sum"]
    assert cli("zoomify", *line).code == 0
    assert_same("in.mcool", theirs(*line))
    # cooler loses other fields in its new levels, so pandas is the reference.
    table = cooler.Cooler(cool).pixels(join=True)[:]
    keys = [table["chrom1"], table["start1"] // 4000, table["chrom2"], table["start2"] // 4000]
    for names in (["count", "score"], ["other"]):
        ran = cli("zoomify", cool, "-fr", "2000,4000", *(f"--field={name}" for name in names))
        assert ran.code == 0
        assert ("nothing is balanced" in ran.err) == ("count" not in names)
        found = level_of("in.mcool", 4000).pixels()[:].drop(columns=["bin1_id", "bin2_id"])
        expected = table.groupby(keys, observed=True)[names].sum().reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "value", "field", "wider"),
    [
        ("int32", 2**31 - 1, "count", "int64"),
        ("uint8", 200, "count", "int32"),
        ("int64", 2**53 + 1, "count", "int64"),
        ("int64", 2**62, "count", "float64"),
        ("uint64", 2**63, "count", "float64"),
        ("float32", 2.0**127, "count", "float64"),
        ("int32", 100, "count:dtype=int8", "int32"),
        ("float64", 0.25, "count:dtype=int32", "float64"),
    ],
)
@pytest.mark.slow
def test_a_sum_that_outgrows_its_type_widens(dtype, value, field, wider, cli):
    write_cool("in.cool", np.ones((4, 4), np.int32))
    rewrite_pixels("in.cool", lambda t: t.assign(count=np.array(value, dtype)), compression="gzip")
    ran = cli("zoomify", "in.cool", "-r", "2000,4000", "--no-balance", "--field", field)
    assert ran.code == 0
    assert (f"stored as {wider}" in ran.err) == ("dtype" in field)
    for size, multiples in {2000: [3, 4, 3], 4000: [10]}.items():
        clr = level_of("in.mcool", size)
        counts = clr.pixels()["count"][:]
        assert counts.dtype == wider
        assert counts.tolist() == [value * k for k in multiples]
        assert clr.info["sum"] == 10 * value


@pytest.mark.parametrize("flaw", ["shuffled", "split", "mirrored", "index", "lzf", "contiguous"])
@pytest.mark.slow
def test_a_flawed_pixel_table_gives_the_same_output_as_a_clean_one(flaw, cool, cli, monkeypatch):
    monkeypatch.setattr(budget, "BAND_PIXELS", 700)
    reference = theirs(cool, "-r", 3000)
    swap = {"bin1_id": "bin2_id", "bin2_id": "bin1_id"}
    changes = {
        "shuffled": lambda t: t.sample(frac=1, random_state=0),
        "split": lambda t: pd.concat([t.assign(count=t["count"] - 1), t.assign(count=np.int32(1))]),
        "mirrored": lambda t: pd.concat([t[:-50], t[-50:].rename(columns=swap)]),
    }
    storage = {"lzf": {"compression": "lzf"}, "contiguous": {"chunks": None}}.get(flaw, {})
    rewrite_pixels(cool, changes.get(flaw), **storage)
    with h5py.File(cool, "r+") as file:
        file["indexes/bin1_offset"][5:] = file["indexes/chrom_offset"][1:] = file.attrs["sum"] = 3
    ran = cli("zoomify", cool, "-r", 3000)
    assert ran.code == 0
    assert ("had to be sorted" in ran.err) == (flaw in changes)
    assert_same("in.mcool", reference)


def test_a_map_without_pixels_and_a_contig_without_bins(cli):
    write_cool("in.cool", np.zeros((8, 8), np.int32), [5, 3])
    with h5py.File("in.cool", "r+") as file:
        del file["chroms"]
        file["chroms/name"] = [b"chr1", b"chr2", b"none"]
        file["chroms/length"] = [5000, 3000, 9]
    assert "no matrix got weights" in cli("zoomify", "in.cool", "-r", 2000).errors[0]
    assert cli("zoomify", "in.cool", "-r", 2000, "--no-balance").code == 0
    clr = level_of("in.mcool", 2000)
    assert clr.matrix(balance=False)[:].tolist() == [[0] * 5] * 5
    assert clr.chromsizes.to_dict() == {"chr1": 5000, "chr2": 3000, "none": 9}


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_a_chromosome_over_2_gb_is_not_wrapped(dtype):
    write_cool("in.cool", np.ones((50, 50), np.int32))
    with h5py.File("in.cool", "r+") as file:
        edges = np.arange(51) * 10**8
        file.attrs["bin-size"] = 10**8
        columns = {"bins/start": edges[:-1], "bins/end": edges[1:], "chroms/length": edges[-1:]}
        for name, values in columns.items():
            del file[name]
            file[name] = values.astype(dtype)
    hicbalance.zoomify("in.cool", resolutions=2e8, balance=False)
    for factor in (1, 2):
        clr = level_of("in.mcool", factor * 10**8)
        assert clr.bins()["end"][:].tolist() == edges[factor::factor].tolist()
        assert clr.chromsizes.tolist() == [5 * 10**9]


def test_old_weights_go_and_the_rest_stays(cool, cli):
    assert cli("cool", cool).code == 0
    assert cli("cool", cool, "--name", "cis", "--cis-only").code == 0
    with h5py.File(cool, "r+") as file:
        file.attrs.update({"genome-assembly": "toy", "metadata": '{"lab": "ours"}'})
    assert cli("zoomify", cool, "-r", "2000,4000", "--no-balance").code == 0
    for size in (1000, 2000, 4000):
        clr = level_of("in.mcool", size)
        assert list(clr.bins().columns[3:]) == (["cis"] if size == 1000 else [])
        assert clr.info["genome-assembly"] == "toy"
        assert clr.info["metadata"] == {"lab": "ours"}
    rerun = cli("cool", "in.mcool", "-r", 1000, "--name", "cis", "--cis-only")
    assert "up to date" in rerun.out


@pytest.mark.slow
def test_an_mcool_keeps_its_resolutions_unless_only_some_are_wanted(cool, cli):
    reference = theirs(cool, "-r", "2000,3000,5000,6000")
    hicbalance.zoomify(cool, resolutions=[2000, 5000], balance=False)
    assert "name the output with -o" in cli("zoomify", "in.mcool").errors[0]
    assert cli("zoomify", "in.mcool", "-r", "3000,6000", "-o", "all.mcool").code == 0
    assert_same("all.mcool", reference)
    for flags, expected in {("-r", "3000,5000"): [3000, 5000], (): [1000, 2000, 5000]}.items():
        assert cli("zoomify", "in.mcool", "--only", *flags, "-fo", "some.mcool").code == 0
        assert sizes("some.mcool") == expected
        assert_same("some.mcool", reference, expected)
    with h5py.File("in.mcool", "r+") as file:
        pixels = file["resolutions/2000/pixels"]
        score = pixels["count"][:] / 2
        pixels["score"] = score
        del file["resolutions/5000/indexes"]
    ran = cli("zoomify", "in.mcool", "-r", 5000, "-o", "mended.mcool")
    assert ran.code == 0
    assert "5000: skipped, because it is half written" in ran.err
    assert_same("mended.mcool", reference, [5000])
    np.testing.assert_array_equal(level_of("mended.mcool", 2000).pixels()["score"][:], score)


def test_a_further_base_supplies_the_multiples_of_its_resolution(cool, cli):
    write_cool("other.cool", np.full((81, 81), 2, np.int32), bins=cooler.binnify(LENGTHS, 1500))
    ran = cli("zoomify", cool, "-i", "other.cool", "-r", "2000,4500", "--no-balance")
    assert ran.code == 0
    assert "sum to 6,642 at resolution 1500" in ran.err
    assert sizes("in.mcool") == [1000, 1500, 2000, 4500]
    assert_same("in.mcool", theirs("other.cool", "-r", 4500), [1500, 4500])
    write_cool("alien.cool", np.ones((4, 4), np.int32), bins=cooler.binnify(LENGTHS[3:4], 10**4))
    assert "other chromosomes" in cli("zoomify", cool, "-f", "-i", "alien.cool").errors[0]


def stored_chunks(group):
    return {
        name: [data.id.read_direct_chunk((lo,)) for lo in range(0, len(data), data.chunks[0])]
        for name, data in datasets(group).items()
        if "pixels" in name
    }


def test_the_base_is_inflated_once_and_no_byte_depends_on_the_resources(monkeypatch):
    write_cool("in.cool", random_map(600, depth=60) / 4)
    counted = []
    read = ChunkReader.read

    def counting(self, lo, hi, dtype):
        counted.append((hi - lo) * ("pixels" in self.name))
        return read(self, lo, hi, dtype)

    monkeypatch.setattr(ChunkReader, "read", counting)
    hicbalance.zoomify("in.cool", resolutions=[2000, 30_000], nproc=1)
    assert sum(counted) == 3 * cooler.Cooler("in.cool").info["nnz"]
    monkeypatch.setattr(budget.Room, "of", lambda *_, **__: budget.Room(9000, None, 3, 20_000))
    hicbalance.zoomify("in.cool", resolutions=[2000, 30_000], nproc=3, output="spilled.mcool")
    with h5py.File("in.cool") as base, h5py.File("in.mcool") as a, h5py.File("spilled.mcool") as b:
        assert stored_chunks(a) == stored_chunks(b)
        assert stored_chunks(a["resolutions/1000"]) == stored_chunks(base)


@pytest.mark.slow
@pytest.mark.parametrize(
    "uri",
    [
        "human_gm12878_2mb.cool",
        "yeast_hicberg_2kb.cool",
        "caulobacter.mcool::/resolutions/10000",
        "human_hic2cool070.mcool::/resolutions/1000000",
        "human_ubr4_1nt_legacy.mcool::/0",
        "mouse_sc_20cells_1mb.scool::/cells/Diploid_1_CGTACTAG_AAGGAGTA_R1fastqgz",
        "mouse_float_2500kb.cool",
    ],
)
def test_real_files(uri, corpus, cli, monkeypatch):
    monkeypatch.setattr(budget, "BAND_PIXELS", 1 << 15)
    uri = f"{corpus}/{uri}"
    levels = [cooler.Cooler(uri).binsize * factor for factor in (1, 2, 5)]
    listed = ",".join(map(str, levels))
    ran = cli("zoomify", uri, "-r", listed, "-o", "ours.mcool", "--no-balance")
    unsorted = "ubr4" in uri
    assert ran.code == 0
    assert ("had to be sorted" in ran.err) == unsorted
    # cooler leaves an unsorted base as it is, so that resolution cannot be compared.
    comparable = levels[1:] if unsorted else levels
    assert_same("ours.mcool", theirs(uri, "-r", listed), comparable, types=False)


@pytest.mark.slow
@pytest.mark.hictkpy
def test_hic_builds_a_resolution_that_its_input_lacks(corpus, cli):
    source = corpus / "human_chr22_9levels.hic"
    assert cli("hic", source, "-r", "500000", "-o", "stored.mcool").code == 0
    assert cli("hic", source, "-r", "1500000", "-o", "built.mcool").code == 0
    assert sizes("built.mcool") == [1_500_000]
    reference = theirs("stored.mcool::/resolutions/500000", "-r", 1_500_000)
    assert_same("built.mcool", reference, [1_500_000])


def test_an_output_is_what_its_suffix_says(cool, cli):
    assert "a .cool holds one resolution" in cli("zoomify", cool, "-r", 2000, "-o", "a.cool").err
    assert cli("zoomify", cool, "-r", 2000, "--only", "-o", "a.cool").code == 0
    assert cooler.Cooler("a.cool").binsize == 2000
    assert cli("zoomify", cool, "-o", "a.scool").code == 2
    for suffix in (".mcool", ".hic"):
        assert "a copy of a whole .cool file" in cli("cool", cool, "-o", f"b{suffix}").errors[0]
