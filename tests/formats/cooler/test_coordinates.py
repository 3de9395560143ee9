"""Chromosomes past 2³¹ bases, whose coordinates cooler stores wrapped around."""

import io

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance import InputError
from hicbalance._balance.zoom import find_region
from hicbalance._formats.cooler.tables import read_genome

BINS = cooler.binnify(pd.Series({"chr1": 3 * 10**9, "chr2": 10**9}), 50_000_000)
MATRIX = random_map(len(BINS))


@pytest.fixture
def path(tmp_path):
    path = write_cool(tmp_path / "wheat.cool", MATRIX, bins=BINS)
    with h5py.File(path, "r+") as file:
        for name in ("start", "end"):  # As cooler does it, whatever its version.
            file["bins"][name][:] = BINS[name].to_numpy().astype(np.int32)
    return path


@pytest.fixture
def blacklist(tmp_path):
    (tmp_path / "a.bed").write_text("chr1 2500000000 2600000000\n")
    return tmp_path / "a.bed"


def test_regions_fall_on_the_true_bins(path, blacklist):
    by_file, by_bin = (hicbalance.balance(path, blacklist=x).weights for x in (blacklist, [50, 51]))
    assert np.isfinite(hicbalance.balance(path).weights[50:52]).all()
    np.testing.assert_array_equal(by_file, by_bin)


def test_frames_and_exports_have_the_true_coordinates(path, cli):
    frame = hicbalance.balance_file(path)["/"].to_frame()
    exported = pd.read_table(io.StringIO(cli("export", path).out))
    for table in (frame, exported):
        np.testing.assert_array_equal(table[["start", "end"]], BINS[["start", "end"]])


def test_a_plot_finds_a_region_past_the_wrap(path):
    with h5py.File(path) as file:
        assert find_region(read_genome(file), "chr1:2500M-2600M") == range(50, 52)


@pytest.mark.parametrize("kind", ["i4", "u4", "i8"])
@pytest.mark.parametrize("seed", range(4))
def test_variable_bins_with_gaps_that_wrap_many_times(seed, kind):
    rng = np.random.default_rng(seed)
    edges = rng.integers(1, 2**30, (3, 60)).cumsum(axis=1).reshape(-1, 2)
    wrapped = edges.astype("u4" if kind == "u4" else "i4").astype(kind)
    with h5py.File(io.BytesIO(), "w") as file:
        file["chroms/name"] = [b"a", b"b", b"c"]
        file["bins/chrom"] = np.repeat([0, 1, 2], 30)
        file["bins/start"], file["bins/end"] = wrapped.T
        genome = read_genome(file)
    np.testing.assert_array_equal(np.c_[genome.starts, genome.ends], edges)


@pytest.mark.parametrize("fault", ["cut off", "backwards"])
def test_lost_coordinates_stop_only_what_needs_them(path, blacklist, cli, fault):
    expected = hicbalance.balance(path).weights
    with h5py.File(path, "r+") as file:
        for name in ("start", "end"):
            values = BINS[name].to_numpy()
            cut = np.minimum(values, 2**31 - 1)
            backwards = values[::-1].astype(np.int32)
            file["bins"][name][:] = cut if fault == "cut off" else backwards
    assert cli("cool", path).code == 0
    assert cli("check", path).code == 0
    np.testing.assert_array_equal(hicbalance.balance(path).weights, expected)
    with pytest.raises(InputError, match="coordinates of 'chr1' cannot be recovered"):
        hicbalance.balance(path, blacklist=blacklist)
    ran = cli("export", path)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert "cannot be recovered" in ran.err
