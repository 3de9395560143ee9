"""What zoomify makes of an unusual input: extra content, bad counts and uneven bins."""

from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, rewrite_pixels, stored, write_cool
from scipy import sparse
from small_cooler import MATRIX, SIZES

pytestmark = [
    pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning"),
    pytest.mark.usefixtures("in_a_folder"),
]


@pytest.mark.parametrize("group", ["/", "/resolutions/1000"])
def test_zoomify_carries_over_or_names_all_content(cli, group):
    write_cool(f"in.h5::{group}", MATRIX, bins=bin_table(SIZES).assign(gc=0.4))
    described = ["pixels", "pixels/count", "pixels/score", "bins/start", "bins/gc", "chroms/name"]
    with h5py.File("in.h5", "r+") as file:
        level = file[group]
        file.attrs["lab"] = "ours"
        score = level["pixels/count"][:] / 2
        level["pixels/score"] = score
        level["pixels/label"] = np.full(len(score), b"x")
        level["loops"] = [1, 2]
        file["notes"] = [3]
        for name in described:
            level[name].attrs["unit"] = name
    ran = cli("zoomify", "in.h5", "-r", 2000, "-o", "out.mcool")
    assert ran.code == 0
    for name in ("pixels/label", "loops", "notes"):
        assert name in ran.err
    with h5py.File("out.mcool") as file:
        level = file["resolutions/1000"]
        np.testing.assert_array_equal(level["pixels/score"], score)
        assert [level[name].attrs["unit"] for name in described] == described
        assert file["resolutions/2000" if group == "/" else "/"].attrs["lab"] == "ours"
    ran = cli("zoomify", "in.h5", "-r", 2000, "--only", "-o", "out.cool")
    assert "bins/gc, pixels/score" in ran.err
    assert cooler.Cooler("out.cool").info["lab"] == "ours"


@pytest.mark.parametrize("count", [np.nan, -1.0])
def test_zoomify_does_not_sum_a_bad_count_away(cool, cli, count):
    rewrite_pixels(cool, lambda t: t.assign(count=t["count"].mask(t.index == 1, count)))
    ran = cli("zoomify", cool, "-r", 2000, "--only")
    assert ran.code == 1
    assert not Path("in.mcool").exists()
    assert "pixel 1 " in ran.errors[0]


def test_a_long_last_bin_leaves_each_resolution_its_bin_size(cli):
    bins = bin_table(SIZES)
    bins.loc[79, "end"] += 400
    write_cool("in.cool", MATRIX, bins=bins)
    assert cli("zoomify", "in.cool", "-r", "2000,10000,100000", "--no-balance").code == 0
    for size in (1000, 2000, 10_000, 100_000):
        assert cooler.Cooler(f"in.mcool::resolutions/{size}").binsize == size


def test_ignore_dist_works_where_each_contig_is_one_bin(cli):
    write_cool("in.cool", MATRIX, [2] * 40)
    assert cli("zoomify", "in.cool", "-r", 5000, "--ignore-dist", 3000).code == 0
    cooler.coarsen_cooler("in.cool", "theirs.cool", 5, 10**6)
    assert cli("cool", "theirs.cool", "--ignore-dist", 3000).code == 0
    np.testing.assert_allclose(stored("theirs.cool")[0], stored("in.mcool::resolutions/5000")[0])


@pytest.mark.parametrize("size", ["20000", "20kb", "4DN"])
def test_a_length_is_refused_as_a_resolution_of_variable_bins(cli, size):
    edges = np.arange(81) ** 2
    bins = pd.DataFrame({"chrom": "a", "start": edges[:-1], "end": edges[1:]})
    write_cool("in.cool", sparse.csr_array(MATRIX), bins=bins)
    (error,) = cli("zoomify", "in.cool", "-r", size).errors
    assert "the bins vary in size" in error
