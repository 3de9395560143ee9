"""`hicbalance hic` on files that hictk wrote, checked with hictk's reader."""

import sys

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest

from hicbalance._contacts import budget

pytestmark = pytest.mark.hictkpy
LENGTHS = {"one": 3050, "two": 2000, "tiny": 7}


def write_hic(path, scale=1):
    import hictkpy

    rng = np.random.default_rng(0)
    i, j = np.triu_indices(52)
    pixels = pd.DataFrame(
        {"bin1_id": i, "bin2_id": j, "count": rng.integers(1, 30, len(i)) * scale}
    )
    writer = hictkpy.hic.FileWriter(
        path, LENGTHS, [100, 200, 5000], assembly="toy", chunk_size=10_000, compression_lvl=1
    )
    writer.add_pixels(pixels)
    writer.finalize()
    return path


@pytest.fixture(scope="module")
def hic(tmp_path_factory):
    return write_hic(tmp_path_factory.mktemp("hic") / "toy.hic")


def assert_converted(source, target, resolution):
    """Check the tables against hictkpy's, and return the matrix."""
    import hictkpy

    theirs = hictkpy.File(source, resolution)
    ours = cooler.Cooler(f"{target}::/resolutions/{resolution}")
    np.testing.assert_array_equal(ours.pixels()[:], theirs.fetch(count_type="float").to_df())
    columns = ["chrom", "start", "end"]
    np.testing.assert_array_equal(ours.bins()[:][columns], theirs.bins().to_df()[columns])
    assert ours.binsize == resolution
    return ours


def assert_balanced(target, resolution):
    import hictkpy

    matrix = hictkpy.File(target, resolution).fetch(normalization="weight").to_numpy()
    sums = np.nansum(np.triu(matrix, 2) + np.tril(matrix, -2), axis=0)
    kept = np.isfinite(hictkpy.File(target, resolution).weights("weight"))
    assert kept.mean() > 0.8
    np.testing.assert_allclose(sums[kept], 1, rtol=1e-7)


def test_every_resolution_is_converted_and_the_input_left_alone(hic, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "BAND_PIXELS", 600)
    before = hic.read_bytes()
    target = tmp_path / "out.mcool"
    ran = cli("hic", hic, "-o", target)
    assert ran.code == 0
    for resolution in (100, 200, 5000):
        assert assert_converted(hic, target, resolution).info["genome-assembly"] == "toy"
    assert_balanced(target, 100)
    assert_balanced(target, 200)
    assert f"warning: {target}::/resolutions/5000: no bin passes" in ran.err
    assert f"{target}::/resolutions/100" in ran.out
    assert "partial" not in ran.out + ran.err
    assert cooler.fileops.is_multires_file(str(target))
    assert hic.read_bytes() == before
    assert list(tmp_path.iterdir()) == [target]


def test_fractional_counts_are_converted_and_balancing_flags_apply(cli, tmp_path):
    source = write_hic(tmp_path / "in.hic", 0.25)
    target = tmp_path / "out.mcool"
    assert cli("hic", source, "-o", target, "-r", 100, "--chroms", "two", "--name", "w").code == 0
    bins = assert_converted(source, target, 100).bins()[:]
    assert set(bins.dropna().chrom) == {"two"}
    assert cooler.fileops.list_coolers(str(target)) == ["/resolutions/100"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fly_4dn_v9.hic", "human_straw_v8.hic"])
def test_real_files(name, corpus, cli, tmp_path):
    import hictkpy

    target = tmp_path / "out.mcool"
    assert cli("hic", corpus / name, "-o", target).code == 0
    (resolution,) = hictkpy.MultiResFile(corpus / name).resolutions()
    assert_converted(corpus / name, target, resolution)
    assert_balanced(target, resolution)


def test_cis_weights_match_juicers_kr(corpus, cli, tmp_path):
    import hictkpy

    source = corpus / "human_straw_v8.hic"
    target = tmp_path / "out.mcool"
    file = hictkpy.File(source, 2_500_000)
    bins = file.bins().to_df().assign(kr=file.weights("KR"))
    dropped = bins.loc[~(bins.kr > 0), ["chrom", "start", "end"]]
    dropped.to_csv(tmp_path / "dropped.bed", sep="\t", index=False)
    flags = ["--preset", "juicer", "--blacklist", tmp_path / "dropped.bed"]
    assert cli("hic", source, "-o", target, *flags).code == 0
    bins["ratio"] = bins.kr * cooler.Cooler(f"{target}::/resolutions/2500000").bins()["weight"][:]
    assert bins.ratio.notna().tolist() == (bins.kr > 0).tolist()
    factors = bins.groupby("chrom", observed=True).ratio.transform("median")
    assert (bins.ratio / factors - 1).abs().max() < 1e-6


def write_fan_c(path, _):
    h5py.File(path, "w").close()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (write_fan_c, "is HDF5, not Juicer's format"),
        (lambda path, data: None, "no such file"),
        (lambda path, data: path.write_bytes(b""), "is empty"),
        (lambda path, data: path.write_text("<html>"), "not a Juicer file"),
        (lambda path, data: path.write_bytes(b"\x1f\x8b" + data), "gzipped"),
        (lambda path, data: path.write_bytes(data[: len(data) // 2]), "cut short"),
        (lambda path, data: path.write_bytes(data[:600] + bytes(200) + data[800:]), "damaged"),
    ],
)
def test_other_files_are_refused_in_one_line(make, cause, hic, cli, tmp_path):
    source = tmp_path / "in.hic"
    make(source, hic.read_bytes())
    ran = cli("hic", source, "-o", tmp_path / "out.mcool", "-q")
    assert ran.code == 1
    assert ran.err.splitlines() == ran.errors
    assert ran.err.startswith(f"error: {source}:")
    assert cause in ran.err
    assert set(tmp_path.iterdir()) <= {source}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-r", 250], "Choose from 100, 200, 5000"),
        (["--memory", "1M"], "too little memory"),
        (["--chroms", "chr1"], "the map has 'one'"),
        (["-r", 5000], "out.mcool::/resolutions/5000: no bin passes"),
    ],
)
def test_a_failure_keeps_the_old_output(flags, cause, hic, cli, tmp_path):
    target = tmp_path / "out.mcool"
    target.write_text("old")
    ran = cli("hic", hic, "-o", target, "--force", *flags)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert cause in ran.errors[0]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_one_failed_level_leaves_the_others_balanced(hic, cli, tmp_path):
    target = tmp_path / "out.mcool"
    assert cli("hic", hic, "-o", target, "--convergence-policy", "error").code == 1
    assert_balanced(target, 100)


def test_the_output_cannot_be_the_input_or_a_group(hic, cli, tmp_path):
    assert "is also an input" in cli("hic", hic, "-o", hic, "--force").errors[0]
    assert cli("hic", hic, "-o", f"{tmp_path}/out.mcool::x").code == 2


def test_a_file_that_hictk_wrote_takes_vectors_without_hictkpy(hic, cli, tmp_path, monkeypatch):
    import hictkpy

    monkeypatch.setitem(sys.modules, "hictkpy", None)
    assert cli("hic", hic, "-o", tmp_path / "copy.hic").code == 0
    monkeypatch.undo()
    matrix = hictkpy.File(tmp_path / "copy.hic", 100).fetch(normalization="GW_NEWTON").to_numpy()
    sums = np.nansum(np.triu(matrix, 2) + np.tril(matrix, -2), axis=0)
    np.testing.assert_allclose(sums[sums > 0], sums.max(), rtol=1e-6)
    assert np.count_nonzero(sums) > 40
